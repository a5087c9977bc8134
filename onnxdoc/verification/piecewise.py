"""Compares each rewritten part on the values that reach it in the model before the rewrite.

In a quantized or FP16 model, one rounding that tips the other way grows from layer to layer, so
the outputs cannot tell a right rewrite from a wrong one. A part that is fed the old values can.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from onnxdoc import protos
from onnxdoc.analysis.fp16 import HALF, SINGLE
from onnxdoc.analysis.index import Index
from onnxdoc.graph.index import Value
from onnxdoc.protos import Array
from onnxdoc.verification.changes import changed_nodes, estimated_elements
from onnxdoc.verification.difference import FLOAT32_TOLERANCE, Difference, difference
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.quantized import rounds, with_rounding_moved
from onnxdoc.verification.runtime.runner import Runner
from onnxdoc.verification.runtime.wide_floats import widened_feeds, with_fp16_widened

_GROUP_ELEMENTS = 1 << 26
# onnxruntime looks some functions up in tables, which are now and then one level off.
_TABLE_SHARE = 0.01
_LEVEL_TYPES = ("int8", "uint8", "int16", "uint16")


@dataclass(frozen=True)
class Piece:
    name: str
    gap: Difference
    matches: bool


def pieces(old: Index, new: Index, samples: Sequence[Tensors], tolerance: float) -> Iterator[Piece]:
    """One for each sample and each value that `new` computes in another way."""
    twins = old.graph.values
    cuts = [
        value
        for node in changed_nodes(old.graph, new.graph)
        for value in node.results
        if value.name in twins and twins[value.name].producer and _is_portable(value)
    ]
    for group in _groups(cuts):
        model, fed = _cut_open(new, cuts, group)
        wanted = list(dict.fromkeys(value.name for value in (*group, *fed)))
        whole = Runnable(old).model(wanted)
        protos.prune(whole.graph)
        whole, model = with_fp16_widened(whole), with_fp16_widened(model)
        before = Runner(whole, old.model.weights, lenient=True)
        after = Runner(model, new.model.weights, lenient=True)
        tipped = [
            Runner(with_rounding_moved(model, share), new.model.weights, lenient=True)
            for share in (FLOAT32_TOLERANCE, -FLOAT32_TOLERANCE)
            if any(str(value.dtype) in _LEVEL_TYPES for value in group)
            and rounds(protos.op_types(model.graph))
        ]
        for sample in map(widened_feeds, samples):
            expected = before(sample)
            feeds = sample | {
                v.name: expected[v.name].astype(SINGLE if v.dtype == HALF else v.dtype) for v in fed
            }
            results = [run(feeds).values() for run in (after, *tipped)]
            for value, *found in zip(group, *results, strict=True):
                yield _piece(value.name, expected[value.name], found, tolerance)


def _is_portable(value: Value) -> bool:
    return value.dtype is not None and value.dtype.isbuiltin == 1


def _groups(cuts: list[Value]) -> Iterator[list[Value]]:
    group: list[Value] = []
    total = 0
    for value in cuts:
        total += estimated_elements(value)
        if group and total > _GROUP_ELEMENTS:
            yield group
            group, total = [], estimated_elements(value)
        group.append(value)
    if group:
        yield group


def _cut_open(
    index: Index, cuts: list[Value], group: list[Value]
) -> tuple[ModelProto, list[Value]]:
    """A model that returns the group, and takes as inputs the cuts that it needs for that."""
    model = Runnable(index).model([value.name for value in index.outputs])
    graph, names = model.graph, protos.Names(index.graph.proto)
    own = {value.name: names.fresh(value.name) for value in cuts}
    for node in graph.node:
        protos.replace_items(node.output, [own.get(name, name) for name in node.output])
    protos.replace_items(graph.output, [ValueInfoProto(name=own[value.name]) for value in group])
    protos.prune(graph)
    read = {name for node in graph.node for name in protos.reads(node)}
    fed = [value for value in cuts if value.name in read]
    for value in fed:
        assert value.dtype is not None
        kind = protos.onnx_type(value.dtype)
        graph.input.append(helper.make_tensor_value_info(value.name, kind, None))
    return model, fed


def _piece(name: str, expected: Array, found: list[Array], tolerance: float) -> Piece:
    """`found` is the new value, and what it is when every tie rounds up, and down."""
    gap = difference(expected, found[0], check_type=False)
    if gap.within(tolerance) or expected.dtype.name not in _LEVEL_TYPES or gap.absolute > 1:
        return Piece(name, gap, gap.within(tolerance))
    unexplained = np.logical_and.reduce([expected != each for each in found])
    return Piece(name, gap, float(unexplained.mean()) <= _TABLE_SHARE)
