"""Regions that compute in UINT8, and the same computation in float32.

float32 holds every UINT8 value, and every product of two, exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from onnxdoc.kit import (
    CannotFixError,
    Index,
    Node,
    Operand,
    Patch,
    Target,
    Tensor,
    Value,
    is_float,
    operators,
)

_WRAPPING = operators.names("Add Mul Sub")
_ORDERING = operators.COMPARISONS | operators.names("ArgMax ArgMin Shape Size")
_VALUE_KEEPING = operators.MOVEMENT | operators.names("""
    Abs Clip Max MaxPool Min Pad ReduceMax ReduceMin Resize ScatterElements ScatterND Upsample Where
""")


@dataclass
class Region:
    values: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    """Every node that reads or makes one of the values, in order."""


def _is_uint8(value: Value | None) -> bool:
    return value is not None and value.dtype == np.uint8


def regions(model: Index) -> Iterator[Region]:
    """Quantized tensors and constants are left out: the parser gives them another type."""
    live = _live_values(model)
    order = {node: position for position, node in enumerate(model.nodes)} if live else {}
    seen: set[Value] = set()
    for seed in live:
        if seed in seen:
            continue
        seen.add(seed)
        values = [seed]
        nodes: set[Node] = set()
        for value in values:
            for node in filter(None, [value.producer, *value.consumers]):
                nodes.add(node)
                for linked in filter(None, [*node.inputs, *node.outputs]):
                    if linked in live and linked not in seen:
                        seen.add(linked)
                        values.append(linked)
        yield Region(values, sorted(nodes, key=order.__getitem__))


def _live_values(model: Index) -> dict[Value, None]:
    live = dict.fromkeys(filter(_is_uint8, model.inputs))
    if live or any(node.attr("to") == 2 for node in model.nodes_of("Cast")):
        for node in model.nodes:
            if node.op == "Cast" or any(value in live for value in node.inputs):
                live |= {value: None for value in node.outputs if value and _is_uint8(value)}
    return live


def refused_nodes(region: Region, target: Target) -> list[Node]:
    values = set(region.values)
    return [node for node in region.nodes if not _is_accepted(node, values, target)]


def _is_accepted(node: Node, values: set[Value], target: Target) -> bool:
    if node.op in ("Shape", "Size"):
        return True
    if any(v in values and not (v.is_output and v.graph.owner is None) for v in node.outputs if v):
        return False
    if node.op == "Cast":
        other = node.output.dtype if _is_uint8(node.input()) else node.input().dtype
        if target.is_rtx:
            return other != np.int64 or not target.rtx_before("1.5")
        return str(other) in ("float32", "float16", "float64", "uint8")
    both_live = all(value in values for value in node.inputs)
    passes = ("Identity", "Flatten", "Equal") if target.is_rtx else ("Identity",)
    return node.op in passes and both_live and not (node.op == "Equal" and target.rtx_before("1.5"))


def obstacle(region: Region) -> str | None:
    """Why the region cannot be computed in float32."""
    for node in region.nodes:
        interpolates = (
            node.op in ("Resize", "Upsample") and node.attr("mode", "nearest") != "nearest"
        )
        known = node.op in _VALUE_KEEPING | _WRAPPING | _ORDERING | {"Cast", "Div"}
        if interpolates or not known or node.attr("reduction", "none") in ("add", "mul"):
            return f"{node.op} on UINT8 has no exact float form here"
    if any(value.is_output and value.graph.owner for value in region.values):
        return "a subgraph returns the UINT8 value"
    return None


def compute_in_float(
    region: Region, root: Patch, floats: dict[Value, Operand] | None = None
) -> dict[Value, Operand]:
    """Return the float form of each value. `floats` gives those of inputs that already have one."""
    if reason := obstacle(region):
        raise CannotFixError(reason)
    floats = dict(floats or {})
    members = set(region.values)

    def in_float(value: Value) -> Operand:
        if value not in floats:
            constant = value.constant
            floats[value] = (
                root.inside(value.graph).cast(value, np.float32)
                if constant is None
                else constant.astype(np.float32)
            )
        return floats[value]

    for node in region.nodes:
        patch = root.inside(node.graph)
        if node.op == "Cast":
            results = [
                _cast(patch, node, in_float(node.input()) if node.input() in members else None)
            ]
        else:
            operands = {s: in_float(v) for s, v in enumerate(node.inputs) if v and _is_uint8(v)}
            results = patch.redo(node, operands)
            if node.op in _WRAPPING:
                results = [_wrapped(patch, results[0])]
            elif node.op == "Div":
                results = [patch.op("Floor", results[0])]
        for value, result in zip(node.outputs, results, strict=True):
            if value in members:
                floats[value] = result
            elif value:
                patch.replace(value, result)
    return floats


def _cast(patch: Patch, node: Node, source: Operand) -> Operand:
    """`source` is the float form of a UINT8 input, and None for an input of another type."""
    wanted, given = node.output.dtype, node.input().dtype
    if source is not None:
        stays = str(wanted) in ("float32", "uint8")
        return source if stays else patch.redo(node, {0: source})[0]
    x: Operand = node.input()
    if is_float(given):
        # Out of range ONNX leaves it undefined; onnxruntime truncates, then wraps.
        x = x if given == np.float32 else patch.cast(x, np.float32)
        return _wrapped(patch, patch.cast(patch.cast(x, np.int32), np.float32))
    if given is None or given.kind == "b" or given == np.uint8:
        return patch.cast(x, np.float32)
    if given.itemsize >= 4:  # too wide for float32, so shed the high bits first
        modulus = np.array(256, given)
        x = patch.op("Sub", x, patch.op("Mul", patch.op("Div", x, modulus), modulus))
    return _wrapped(patch, patch.cast(x, np.float32))


def _wrapped(patch: Patch, x: Tensor) -> Tensor:
    modulus = np.array(256, np.float32)
    return patch.op(
        "Sub", x, patch.op("Mul", patch.op("Floor", patch.op("Div", x, modulus)), modulus)
    )
