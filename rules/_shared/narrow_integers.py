"""Regions that compute in 8-bit or 16-bit integers, and the same computation in float32.

float32 holds every such value exactly, and every version of TensorRT computes in it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from onnxdoc.kit import (
    Adapter,
    Array,
    CannotFixError,
    Expr,
    Index,
    Node,
    Patch,
    Target,
    Value,
    Versions,
    is_float,
    lower,
    lowering_fix,
    operators,
    protos,
)

from .operands import cast_value

_WRAPPING = operators.names("Abs Add Mul Neg Sub")
_ORDERING = operators.COMPARISONS | operators.names("ArgMax ArgMin Shape Size")
_VALUE_KEEPING = operators.MOVEMENT | operators.names("""
    Clip Max MaxPool Min Pad ReduceMax ReduceMin Relu Resize ScatterElements ScatterND Sign TopK
    Trilu Upsample Where
""")
_IN_FLOAT = _WRAPPING | _ORDERING | _VALUE_KEEPING | {"Cast", "Div"}
OLD_RTX = Versions(None, rtx_before="1.5")
_QUANTIZED = ("DequantizeLinear", "QuantizeLinear")


@dataclass(frozen=True)
class Region:
    dtype: np.dtype[np.generic]
    values: list[Value]
    nodes: list[Node]
    """Every node that reads or makes one of the values, in order."""

    @property
    def boundary(self) -> list[Value]:
        return [v for v in self.values if v.is_input or (v.is_output and v.graph.owner is None)]


def regions(model: Index, *types: type) -> Iterator[Region]:
    """Quantized tensors are left out, and so are UINT8 constants, which the parser widens."""
    for dtype in map(np.dtype, types):
        live = _live_values(model, dtype)
        order = {node: position for position, node in enumerate(model.nodes)} if live else {}
        seen: set[Value] = set()
        for seed in live:
            if seed in seen:
                continue
            seen.add(seed)
            values = [seed]
            nodes: set[Node] = set()
            for value in values:
                for node in _neighbours(value):
                    nodes.add(node)
                    for linked in filter(None, [*node.inputs, *node.outputs]):
                        if linked in live and linked not in seen:
                            seen.add(linked)
                            values.append(linked)
            yield Region(dtype, values, sorted(nodes, key=order.__getitem__))


def _neighbours(value: Value) -> list[Node]:
    if value.is_literal:
        return [user for user in value.consumers if _computes(user)]
    return list(filter(None, [value.producer, *value.consumers]))


def _computes(node: Node) -> bool:
    """As opposed to a quantized operator or a plugin, which gives the integers another meaning."""
    quantized = node.op in _QUANTIZED or "QLinear" in node.op or node.op.endswith("Integer")
    return not quantized and operators.schema_of(node.op, node.graph.index.opset) is not None


def _live_values(model: Index, dtype: np.dtype[np.generic]) -> dict[Value, None]:
    seeds = [*model.inputs]
    if dtype != np.uint8:
        seeds += [
            v for v in model.values() if v.is_literal and v.dtype == dtype and _is_computed_with(v)
        ]
    live = {value: None for value in seeds if value.dtype == dtype}
    if live or any(node.attr("to") == protos.onnx_type(dtype) for node in model.nodes_of("Cast")):
        for node in model.nodes:
            # PyTorch writes a Cast to INT8 between a quantizer and its dequantizer.
            narrows = node.op == "Cast" and (dtype == np.uint8 or node.input().dtype != dtype)
            if narrows or (_computes(node) and any(value in live for value in node.inputs)):
                live |= {value: None for value in node.results if value.dtype == dtype}
    return live


def _is_computed_with(constant: Value) -> bool:
    """A bound of a Clip on a quantized tensor, or a table that is dequantized, is not."""
    for user in filter(_computes, constant.consumers):
        sources = [v.producer for v in user.inputs if v and v.dtype == constant.dtype]
        readers = user.output.consumers if user.output.dtype == constant.dtype else []
        if not any(node and node.op in _QUANTIZED for node in (*sources, *readers)):
            return True
    return False


def refused_nodes(region: Region, target: Target) -> list[Node]:
    values = set(region.values)
    accepts = {"uint8": _takes_uint8, "int8": _takes_int8}.get(region.dtype.name)
    return [node for node in region.nodes if not (accepts and accepts(node, values, target))]


def _takes_int8(node: Node, values: set[Value], target: Target) -> bool:
    if not _computes(node) or node.op in ("Shape", "Size"):
        return True
    has_constant = any(value in values and value.is_literal for value in node.inputs if value)
    if target in OLD_RTX:
        return False
    if target.is_rtx:
        return bool(node.optional_input(1)) if node.op == "Clip" else not has_constant
    inner = any(v in values and not v.is_output for v in node.results)
    return node.op in ("Cast", "Identity") and not has_constant and not inner


def _takes_uint8(node: Node, values: set[Value], target: Target) -> bool:
    if node.op in ("Shape", "Size") or not _computes(node):
        return True
    if any(v in values and not (v.is_output and v.graph.owner is None) for v in node.results):
        return False
    if node.op == "Cast":
        other = node.output.dtype if node.input().dtype == np.uint8 else node.input().dtype
        if target.is_rtx:
            return other != np.int64 or target not in OLD_RTX
        return str(other) in ("float32", "float16", "float64", "uint8")
    both_live = all(value in values for value in node.inputs)
    passes = ("Identity", "Flatten", "Equal") if target.is_rtx else ("Identity",)
    return node.op in passes and both_live and not (node.op == "Equal" and target in OLD_RTX)


def obstacle(region: Region, target: Target) -> str | None:
    """Why the region cannot be computed in float32."""
    for node in region.nodes:
        interpolates = (
            node.op in ("Resize", "Upsample") and node.attr("mode", "nearest") != "nearest"
        )
        accumulates = node.attr("reduction", "none") in ("add", "mul")
        unknown = node.op not in _IN_FLOAT and isinstance(lowering_fix(node, target), str)
        if interpolates or accumulates or unknown:
            return f"{node.op} on {region.dtype.name.upper()} has no exact float form here"
    if any(value.is_output and value.graph.owner for value in region.values):
        return f"a subgraph returns the {region.dtype.name.upper()} value"
    return None


def lower_unsupported(region: Region, patch: Patch) -> bool:
    """Lower the nodes that have no float form. If there were any, the region is met again."""
    others = [node for node in region.nodes if node.op not in _IN_FLOAT]
    for node in others:
        lower(node, patch)
    return bool(others)


def compute_in_float(
    region: Region, root: Patch, given: Mapping[Value, Expr] = {}
) -> dict[Value, Expr]:
    """Return the float form of each value. `given` holds those of inputs that already have one."""
    if any(node.op not in _IN_FLOAT for node in region.nodes):
        raise CannotFixError("one of its operators has no float form")
    floats, members = dict(given), set(region.values)

    def in_float(value: Value, patch: Patch) -> Expr:
        if value not in floats:
            floats[value] = cast_value(value, np.float32, root)
        return patch.expr(floats[value], np.float32)

    for node in region.nodes:
        patch = root.inside(node.graph)
        operands = {
            slot: in_float(value, patch)
            for slot, value in enumerate(node.inputs)
            if value and value.dtype == region.dtype and (node.op != "Cast" or value in members)
        }
        results = _results(node, operands, region, patch)
        for value, result in zip(node.outputs, results, strict=True):
            if value in members:
                floats[value] = result
            elif value:
                patch.replace(value, result)
    return floats


def _results(node: Node, operands: dict[int, Expr], region: Region, patch: Patch) -> list[Expr]:
    if node.op == "Cast" and not operands:
        if _is_level(node.input(), region):
            return [patch.expr(node.input())]
        return [_narrowed(patch.expr(node.input()), region)]
    if node.op == "Cast" and str(node.output.dtype) in ("float32", region.dtype.name):
        return [operands[0]]
    if node.op == "Cast" and not is_float(node.output.dtype) and node.output.dtype != bool:
        # From a float, a value beyond the new type's range would be undefined.
        whole, wanted = operands[0].cast(np.int32), patch.expr(node.output).dtype
        return [whole.cast(wanted)]
    if node.op == "Mul" and region.dtype.itemsize > 1:
        # The whole product is too long for float32, so one factor is taken a byte at a time.
        a, b = operands.values()
        high = (b / 256).floor()
        product = (a * high).modulo(256) * 256 + (a * (b - high * 256)).modulo(65536)
        return [_wrapped(product, region)]
    results = patch.copy(node, operands)
    if node.op == "Div":
        return [_narrowed(results[0], region)]
    return [_wrapped(results[0], region)] if node.op in _WRAPPING else results


def _is_level(value: Value, region: Region) -> bool:
    """Whether it was rounded and clamped to the type's range, as a quantizer in float does."""
    clip, limits = value.producer, np.iinfo(region.dtype.name)
    if value.dtype != np.float32 or clip is None or clip.op != "Clip":
        return False
    bounds = clip.param("min", 1), clip.param("max", 2)
    return bounds == ([limits.min], [limits.max]) and _is_whole(clip.input())


def _is_whole(value: Value, depth: int = 4) -> bool:
    node = value.producer
    if value.size == 1 and value.constant is not None:
        return float(value.constant.item()).is_integer()
    if node and node.op in ("Add", "Clip") and depth:
        return all(_is_whole(each, depth - 1) for each in node.inputs if each)
    return node is not None and node.op == "Round"


def _narrowed(x: Expr, region: Region) -> Expr:
    """The float form of a Cast to the region's type."""
    if is_float(x.dtype):
        # Out of range ONNX leaves it undefined; onnxruntime truncates, then wraps.
        x = x.cast(np.float32).cast(np.int32)
    if x.dtype.kind == "b" or x.dtype == region.dtype:
        return x.cast(np.float32)
    if x.dtype.itemsize >= 4:  # too wide for float32, so shed the high bits first
        modulus = 256**region.dtype.itemsize
        x = x - x / modulus * modulus
    return _wrapped(x.cast(np.float32), region)


def _wrapped(x: Expr, region: Region) -> Expr:
    lowest = int(np.iinfo(region.dtype.name).min)
    return (x - lowest).modulo(256**region.dtype.itemsize) + lowest


def cast_first(region: Region, root: Patch) -> None:
    """Compute in float32, keeping the types of the model's inputs and outputs."""
    if lower_unsupported(region, root):
        return
    floats = compute_in_float(region, root)
    for value in region.boundary:
        if value.producer:
            root.replace(value, root.expr(floats[value], np.float32).cast(region.dtype))


def widen_interface(region: Region, patch: Patch, wide: type) -> None:
    """Compute in float32, and give the inputs and outputs a type that the target can bind."""

    def widened(array: Array) -> Array:
        return array.astype(wide)

    if lower_unsupported(region, patch):
        return
    inputs = {v: patch.swap_input(v, wide).cast(np.float32) for v in region.boundary if v.is_input}
    floats = compute_in_float(region, patch, inputs)
    for value in region.boundary:
        if value.is_input:
            patch.adapt(Adapter.for_input(value.name, widened, lambda x: x.astype(region.dtype)))
        else:
            result = patch.expr(floats[value], np.float32).cast(wide)
            patch.swap_output(value, result.op("Identity"), wide)
            patch.adapt(Adapter.for_output(value.name, widened))
