"""Moves a dequantizer above the operators that only pick and order its levels."""

import numpy as np

from onnxdoc.kit import Expr, Node, Operand, Patch, Value, inputs, operators

from .nodes import is_dequantizer

_PICKING = operators.MOVEMENT | operators.names(
    "Clip Max MaxPool Min Pad ReduceMax ReduceMin Relu Resize Where"
)


def _picks(node: Node, dtype: object) -> bool:
    if node.op == "Resize":
        crops = "crop" in node.attr("coordinate_transformation_mode", "")
        return node.attr("mode", "nearest") == "nearest" and not crops
    return node.op in _PICKING or (node.op == "Cast" and node.input().dtype == dtype)


def can_hoist(dequantizer: Node) -> bool:
    levels, scale = dequantizer.input(), dequantizer.param("scale", 1)
    is_positive = scale is not None and len(scale) == 1 and scale[0] > 0
    return is_positive and levels.producer is not None and _picks(levels.producer, levels.dtype)


def hoist(dequantizer: Node, patch: Patch, requantize: bool) -> None:
    """`requantize` ends with a Q/DQ pair, by which TensorRT knows to run the next layer in INT8."""
    levels = dequantizer.input()

    def moves(node: Node, slot: int) -> bool:
        return _picks(node, levels.dtype) and node.input(slot).dtype == levels.dtype

    def dequantized(operand: Operand) -> Expr:
        return patch.copy(dequantizer, {0: operand})[0]

    values = list(inputs.upstream(levels, moves))
    movers = {v.producer for v in values if v.producer and _picks(v.producer, levels.dtype)}
    sources = [value for value in values if value.producer not in movers]
    real: dict[Value | None, Expr] = {value: dequantized(value) for value in sources}
    zero = np.zeros((), levels.dtype)  # the level, which need not stand for 0
    for node in (node for node in levels.graph.index.nodes if node in movers):
        given = {slot: real[v] for slot, v in enumerate(node.inputs) if v and v in real}
        if node.op == "Pad" and 2 not in given and node.attr("mode", "constant") == "constant":
            given[2] = dequantized(zero)
        if node.op == "Relu":
            results = [given[0].op("Max", dequantized(zero))]
        else:
            results = [given[0]] if node.op == "Cast" else patch.copy(node, given)
        real.update(zip(node.outputs, results, strict=True))
    result = real[levels]
    if requantize and not all(value.is_literal for value in sources):
        zero_point = dequantizer.optional_input(2) or zero
        result = dequantized(result.op("QuantizeLinear", dequantizer.input(1), zero_point))
    for twin in levels.consumers:
        if is_dequantizer(twin) and twin.inputs == dequantizer.inputs and twin.graph is patch.graph:
            patch.replace(twin.output, result)
