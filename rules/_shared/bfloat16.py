"""Computes in FP32 what a model computes in BF16, which has the same range and fewer digits."""

from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from onnxdoc.kit import (
    Adapter,
    Array,
    CannotFixError,
    Expr,
    Fix,
    Index,
    Node,
    Patch,
    Value,
    fp16,
    listing,
)

from .subgraph_types import pass_in_wider_type


def widening(model: Index) -> Fix:
    boundary = [v for v in dict.fromkeys([*model.inputs, *model.outputs]) if v.dtype == fp16.BFLOAT]
    if not boundary:
        return Fix.exact("compute in FP32 in place of BF16", partial(_widen, model))
    names = listing(repr(value.name) for value in boundary)
    description = f"compute in FP32 in place of BF16, and make {names} FP32"
    return Fix.interface(description, partial(_widen, model))


def _passes_on(node: Node) -> bool:
    inner = (v for graph in node.subgraphs.values() for v in (*graph.inputs, *graph.outputs))
    return any(value.dtype == fp16.BFLOAT for value in inner)


def _widen(model: Index, root: Patch) -> None:
    if owner := next(filter(_passes_on, model.nodes), None):
        pass_in_wider_type(owner, fp16.BFLOAT, fp16.SINGLE, root)
        return
    wide: dict[Value, Expr] = {}
    for value in (each for each in model.inputs if each.dtype == fp16.BFLOAT):
        wide[value] = root.swap_input(value, fp16.SINGLE)
        root.adapt(Adapter.for_input(value.name, _single, lambda x: x.astype(fp16.BFLOAT)))

    def widened(value: Value) -> Expr:
        if value not in wide:
            wide[value] = root.inside(value.graph).expr(_single(np.asarray(value.constant)))
        return wide[value]

    for node in model.nodes:
        narrow = {slot: v for slot, v in enumerate(node.inputs) if v and v.dtype == fp16.BFLOAT}
        if node.op == "Constant" or not (
            narrow or any(v.dtype == fp16.BFLOAT for v in node.results)
        ):
            continue
        patch = root.inside(node.graph)
        if node.is_unused:
            patch.discard(node)
            continue
        operands = {slot: patch.expr(widened(value), fp16.SINGLE) for slot, value in narrow.items()}
        for old, new in zip(node.outputs, patch.copy(node, operands, **_types(node)), strict=True):
            if old and old.dtype == fp16.BFLOAT:
                wide[old] = new
            elif old:
                patch.replace(old, new)
    for value in (each for each in model.outputs if each.dtype == fp16.BFLOAT):
        root.swap_output(value, root.expr(widened(value), fp16.SINGLE).op("Identity"), fp16.SINGLE)
        root.adapt(Adapter.for_output(value.name, _single))


def _single(array: Array) -> Array:
    return array.astype(np.float32)


def _types(node: Node) -> dict[str, Any]:
    """The attributes that name BF16, in FP32."""
    if node.op == "BitCast":
        raise CannotFixError(f"'{node.label}' reads the bits of a BF16")
    names = ("to", "dtype", "output_dtype", "stash_type", "softmax_precision")
    changed: dict[str, Any] = {
        n: TensorProto.FLOAT for n in names if node.attr(n) == TensorProto.BFLOAT16
    }
    if node.op == "ConstantOfShape" and node.output.dtype == fp16.BFLOAT:
        changed["value"] = numpy_helper.from_array(
            _single(numpy_helper.to_array(node.attr("value")))
        )
    return changed
