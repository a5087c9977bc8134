"""Moves a dequantizer above the operators that only pick and order its levels."""

import numpy as np

from onnxdoc.kit import Node, Operand, Patch, Value, operators

from .nodes import is_dequantizer

_PICKING = operators.MOVEMENT | operators.names(
    "Clip Max MaxPool Min Pad ReduceMax ReduceMin Relu Resize Where"
)


def _picks(node: Node, dtype: object) -> bool:
    if node.op == "Resize":
        return node.attr("mode", "nearest") == "nearest" and "crop" not in node.attr(
            "coordinate_transformation_mode", ""
        )
    return node.op in _PICKING or (node.op == "Cast" and node.input().dtype == dtype)


def can_hoist(dequantizer: Node) -> bool:
    source, scale = dequantizer.input().producer, dequantizer.param("scale", 1)
    return (
        source is not None
        and _picks(source, dequantizer.input().dtype)
        and dequantizer.input(1).size == 1
        and scale is not None
        and scale[0] > 0
    )


def hoist(dequantizer: Node, patch: Patch, requantize: bool) -> None:
    """`requantize` ends with a Q/DQ pair, by which TensorRT knows to run the next layer in INT8."""
    levels = dequantizer.input()
    movers: set[Node] = set()
    sources: dict[Value, None] = {}
    pending = [levels]
    while pending:
        value = pending.pop()
        node = value.producer
        if node is None or not _picks(node, levels.dtype):
            sources[value] = None
        elif node not in movers:
            movers.add(node)
            pending += [each for each in node.inputs if each and each.dtype == levels.dtype]

    def dequantized(operand: Operand) -> Operand:
        return patch.redo(dequantizer, {0: operand})[0]

    real: dict[Value | None, Operand] = {value: dequantized(value) for value in sources}
    for node in (node for node in levels.graph.index.nodes if node in movers):
        given = {
            slot: real[value] for slot, value in enumerate(node.inputs) if value in real and value
        }
        zero = np.zeros((), levels.dtype)  # the level, which need not stand for 0
        if node.op == "Pad" and 2 not in given and node.attr("mode", "constant") == "constant":
            given[2] = dequantized(zero)
        if node.op == "Relu":
            results = [patch.op("Max", given[0], dequantized(zero))]
        else:
            results = [given[0]] if node.op == "Cast" else patch.redo(node, given)
        real.update(zip(node.outputs, results, strict=True))
    result = real[levels]
    if requantize and not all(value.is_literal for value in sources):
        zero_point = dequantizer.optional_input(2) or np.zeros((), levels.dtype)
        result = dequantized(patch.op("QuantizeLinear", result, dequantizer.input(1), zero_point))
    for twin in levels.consumers:
        if is_dequantizer(twin) and twin.inputs == dequantizer.inputs and twin.graph is patch.graph:
            patch.replace(twin.output, result)
