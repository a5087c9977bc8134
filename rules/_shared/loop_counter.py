"""Gives a Loop a counter of its own, as a value that it carries."""

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from onnxdoc.kit import Expr, Node, Patch, Value, protos, rewriting

# An example for table rules.
COUNTING = """float[4,3] x <int64 n = {4}, bool go = {1}, int64 last = {3},
    float[3] start, int64[1] flat = {3}> :
    sum = Loop(n, go, start) <body = step (int64 i, bool c, float[3] v) => (bool more, float[3] w) {
        row = Gather(x, i) w = Add(v, row) more = Less(i, last) }> y = Reshape(sum, flat)"""


def counter_of(loop: Node) -> Value:
    return loop.subgraphs["body"].inputs[0]


def _with_own_counter(loop: Node, patch: Patch) -> list[Expr]:
    body, carried = GraphProto(), max(len(loop.inputs) - 2, 0)
    body.CopyFrom(loop.subgraphs["body"].proto)
    count = body.input[0].name
    body.input[0].name, one, following = (
        patch.names.fresh(each) for each in (count, "one", "next")
    )
    step = numpy_helper.from_array(np.array(1, np.int64))
    body.node.append(helper.make_node("Constant", [], [one], value=step))
    body.node.append(helper.make_node("Add", [count, one], [following]))
    formal, result = (
        helper.make_tensor_value_info(n, TensorProto.INT64, []) for n in (count, following)
    )
    body.input.append(formal)
    protos.replace_items(
        body.output, [*body.output[: carried + 1], result, *body.output[carried + 1 :]]
    )
    given = [*map(loop.optional_input, range(carried + 2)), np.array(0, np.int64)]
    results = patch.add("Loop", *given, outputs=len(loop.outputs) + 1, body=body)
    return [*results[:carried], *results[carried + 1 :]]


own_counter = rewriting("carry a counter as a value of its own", _with_own_counter)
