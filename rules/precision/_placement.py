"""Where Q/DQ nodes go, after NVIDIA's recommendations for explicit quantization.

The inputs of weighted layers are quantized, and not their outputs, which TensorRT fuses with what
follows. So is the shortcut of a residual Add, and the input of an average pool.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxdoc.kit import Index, Node, Value, fp16, operators

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_POOLS = ("AveragePool", "GlobalAveragePool")
# Their results are among their input's elements, so its scale serves.
_KEEPS_RANGE = (operators.MOVEMENT - {"Concat", "Gather"}) | {"Cast", "MaxPool"}


class Site(NamedTuple):
    """A node, the slots that take an activation's scale, and the slots that hold weights."""

    node: Node
    activations: list[int]
    weights: list[int]

    def lacking(self, scales: Mapping[str, float]) -> list[Value]:
        values = map(self.node.input, self.activations)
        return [value for value in values if scale_of(value, scales) is None]


def sites(model: Index) -> Iterator[Site]:
    """The places that are not quantized yet."""
    for node in model.nodes:
        if node.op in LAYERS and len(node.inputs) > 1:
            slots = [0, 1]
        elif node.op in _POOLS:
            slots = [0]
        elif node.op == "Add" and (shortcut := _shortcut(node)) is not None:
            slots = [shortcut]
        else:
            continue
        operands = {slot: node.optional_input(slot) for slot in slots}
        if all(value and _is_plain_float(value) for value in operands.values()):
            weights = [slot for slot in slots if weight_of(node.input(slot))]
            if activations := [slot for slot in slots if slot not in weights]:
                yield Site(node, activations, weights)


def _is_plain_float(value: Value) -> bool:
    source = value.producer
    return fp16.is_retypable(value) and not (source and source.op == "DequantizeLinear")


def weight_of(value: Value) -> Value | None:
    """The literal that the value is, or is a rearrangement of."""
    while value.producer and value.producer.op in ("Identity", "Transpose", "Reshape", "Cast"):
        value = value.producer.input()
    return value if value.is_literal else None


def _convolution_before(value: Value | None) -> Node | None:
    node = value.producer if value and len(value.uses) == 1 else None
    if node and node.op == "BatchNormalization":
        return _convolution_before(node.inputs[0])
    return node if node and node.op == "Conv" else None


def _shortcut(add: Node) -> int | None:
    """The slot that is not the later convolution's, with which the Add is fused."""
    if len(add.inputs) != 2 or not all(value and not weight_of(value) for value in add.inputs):
        return None
    depths = [_depth(value) for value in add.inputs]
    return depths.index(min(depths)) if any(depths) else None


def _depth(value: Value | None) -> int:
    """0 after no convolution, 1 after one whose input is shared, and 2 after the main path's."""
    node = _convolution_before(value)
    return 0 if node is None else 1 if len(node.input().uses) > 1 else 2


def scale_of(value: Value, scales: Mapping[str, float]) -> float | None:
    """A scale that is zero or infinite is of no use."""
    while not 0 < scales.get(value.name, 0) < math.inf:
        node = value.producer
        if node is None or node.op not in _KEEPS_RANGE:
            return None
        value = node.input()
    return scales[value.name]


def has_strange_names(model: Index, scales: Mapping[str, float]) -> bool:
    """Whether most of the cache's names are not the model's."""
    names = {value.name for value in model.values()}
    named = [name for name in scales if not name.startswith(("(Unnamed Layer", "ONNXTRT_"))]
    is_quantized = bool(model.nodes_of("QuantizeLinear"))
    return 2 * sum(name in names for name in named) <= len(named) and not is_quantized


def is_foreign_cache(model: Index, scales: Mapping[str, float]) -> bool:
    """Whether, besides, most layers find no scale."""
    found = [not site.lacking(scales) for site in sites(model)]
    return has_strange_names(model, scales) and 2 * sum(found) <= len(found)
