"""Draws subgraphs and local functions, and grows a draft by one operator."""

from contextlib import suppress

import numpy as np
import onnx
from onnx import helper

from benchmarks.random_graphs.draft import Draft, RejectedError, Tensor
from benchmarks.random_graphs.operators import RECIPES, draws

_NESTED = ("If", "Loop", "Scan", "Call")
_ATTEMPTS = 12


def grow(d: Draft, op: str | None = None) -> list[Tensor]:
    """Add one operator, with the nodes that its operands need."""
    names = [*RECIPES, *["Cast", "Add", "Reshape", *_NESTED] * 2]
    names = [name for name in names if d.depth < 2 or name not in _NESTED]
    chosen = op or d.one_of(*names)
    for attempt in range(_ATTEMPTS):
        marks = len(d.nodes), len(d.initializers)
        with suppress(RejectedError):
            made = RECIPES[chosen](d, chosen)
            results = [made] if isinstance(made, Tensor) else made
            d.pool += results
            return results
        del d.nodes[marks[0] :], d.initializers[marks[1] :]
        chosen = op or (d.one_of(*names) if attempt % 2 else chosen)
    raise RejectedError


def _like(d: Draft, model: Tensor) -> Tensor:
    """Grow the body, and return a new tensor of this one's type and shape."""
    for _ in range(d.between(1, 3)):
        grow(d)
    made = {name for node in d.nodes for name in node.output}
    fitting = [
        x for x in d.pool if x.name in made and x.dtype == model.dtype and x.dims == model.dims
    ]
    if fitting:
        return fitting[-1]
    last = d.node("Cast", d.pool[-1], to=1)
    summary = d.node(
        "Cast",
        d.node("Sigmoid", d.node("ReduceMax", last, keepdims=0)),
        to=model.declared().type.tensor_type.elem_type,
    )
    return d.node("Xor" if model.dtype.kind == "b" else "Add", model, summary)


def _graph(d: Draft, inputs: list[Tensor], outputs: list[Tensor]) -> onnx.GraphProto:
    returned = [
        d.node("Identity", x) if d.chance(0.3) or outputs.count(x) > 1 else x for x in outputs
    ]
    declared = [[x.declared() for x in each] for each in (inputs, returned)]
    return helper.make_graph(
        d.nodes, f"g{next(d.numbers)}", declared[0], declared[1], d.initializers
    )


@draws("If")
def _if(d: Draft, op: str) -> Tensor:
    x, kind = d.pick(), d.between(0, 5)
    if kind == 0:
        condition = d.constant(d.chance())
    elif kind == 1:
        condition = d.node("Greater", d.node("Size", x), d.ints(x.arrays[0].size))
    else:
        mean = d.node("ReduceMean", d.node("Cast", x, to=1), keepdims=0)
        condition = d.node("Greater", mean, d.constant(0.01, np.float32))
    branches = [d.inner([*d.pool, x]) for _ in range(2)]
    then, otherwise = (_graph(branch, [], [_like(branch, x)]) for branch in branches)
    return d.node(op, condition, then_branch=then, else_branch=otherwise)


@draws("Loop")
def _loop(d: Draft, op: str) -> list[Tensor]:
    x = d.pick()
    counter, go = (d.named([np.array(each)] * 2, "a") for each in (np.int64(1), True))
    state = d.named(x.arrays, "a")
    body = d.inner([*[counter] * d.chance(0.3), *d.pool[-2:], state])
    following, scans = _like(body, state), d.chance(0.4)
    stops = not scans and d.chance(0.3)
    more = body.node("Less", counter, body.ints(1)) if stops else body.node("Identity", go)
    trips = d.ints(d.between(1, 3))
    if x.rank and d.chance(0.2):
        trips = d.node("Gather", d.node("Shape", x), d.ints(0))
    graph = _graph(
        body,
        [counter, go, state],
        [more, following, *[body.node("Identity", body.pool[-1])] * scans],
    )
    return d.add(
        op, [trips, d.constant(True) if stops or d.chance(0.8) else None, x], 1 + scans, body=graph
    )


@draws("Scan")
def _scan(d: Draft, op: str) -> list[Tensor]:
    x = d.pick(lambda x: x.rank)
    axis = d.between(0, x.rank - 1) * d.chance(0.3)
    start = d.node("Gather", x, d.ints(0), axis=axis)
    state, item = d.named(start.arrays, "a"), d.named(start.arrays, "a")
    body = d.inner([state, item])
    body.pool.append(body.node("Xor" if x.dtype.kind == "b" else "Add", state, item))
    following = _like(body, state)
    graph = _graph(body, [state, item], [following, body.node("Identity", body.pool[-1])])
    options = {
        f"scan_{each}": [1]
        for each in ("input_directions", "output_directions", "output_axes")
        if d.chance(0.2)
    }
    return d.add(
        op,
        [start, x],
        2,
        body=graph,
        num_scan_inputs=1,
        scan_input_axes=[axis] if axis else None,
        **options,
    )


@draws("Call")
def _call(d: Draft, op: str) -> Tensor:
    x = d.pick()
    formal = d.named(x.arrays, "a")
    body, given = d.inner([formal], is_function=True), []
    for _ in range(d.between(1, 3)):
        result = grow(body)[0]
    for attribute in (
        each for node in body.nodes if node.op_type != "Constant" for each in node.attribute
    ):
        if not attribute.HasField("g") and d.chance(0.25):  # pass it by reference
            given.append(onnx.AttributeProto())
            given[-1].CopyFrom(attribute)
            given[-1].name = f"p{next(d.numbers)}"
            attribute.CopyFrom(
                onnx.AttributeProto(
                    name=attribute.name, type=attribute.type, ref_attr_name=given[-1].name
                )
            )
    name, opsets = (
        f"F{next(d.numbers)}",
        [helper.make_opsetid("", d.opset), helper.make_opsetid("local", 1)],
    )
    attributes = {each.name: helper.get_attribute_value(each) for each in given}
    d.functions.append(
        helper.make_function(
            "local", name, [formal.name], [result.name], body.nodes, opsets, list(attributes)
        )
    )
    return d.node(f"local.{name}", x, **attributes)
