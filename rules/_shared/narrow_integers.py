"""Regions that compute in integers that TensorRT lacks, and the same computation in a wider type.

For 8 and 16 bits that is float32, which holds every such value exactly, and in which every version
of TensorRT computes. For UINT32 and UINT64 it is INT64.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from onnx import numpy_helper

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
from .subgraph_types import pass_in_wider_type

_WRAPPING = operators.names("Abs Add Mul Neg Sub")
_ORDERING = operators.COMPARISONS | operators.names("ArgMax ArgMin Shape Size")
_VALUE_KEEPING = operators.MOVEMENT | operators.names("""
    Clip Max MaxPool Min Pad ReduceMax ReduceMin Relu Resize ScatterElements ScatterND Sign TopK
    Trilu Upsample Where
""")
_IN_WIDE_TYPE = (
    _WRAPPING | _ORDERING | _VALUE_KEEPING | operators.CASTS | {"ConstantOfShape", "Div"}
)
_IN_INT64 = operators.names("""
    BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CumSum MatMul Mod ReduceL1 ReduceProd ReduceSum
    ReduceSumSquare
""")
OLD_RTX = Versions(None, rtx_before="1.5")
_MAKERS = ("Cast", "CastLike", "ConstantOfShape", "EyeLike")
_QUANTIZED = ("DequantizeLinear", "QuantizeLinear")


class Region(NamedTuple):
    dtype: np.dtype[np.generic]
    values: list[Value]
    nodes: list[Node]
    """Every node that reads or makes one of the values, in order."""

    @property
    def boundary(self) -> list[Value]:
        return [v for v in self.values if v.is_input or (v.is_output and v.graph.owner is None)]

    @property
    def wide(self) -> np.dtype[np.generic]:
        return np.dtype(np.float32 if self.dtype.itemsize < 4 else np.int64)

    @property
    def control_flow(self) -> list[Node]:
        """The nodes that pass one of the values into or out of a subgraph."""
        passed = (v for v in self.values if v.is_output or v in v.graph.input_set)
        owners = [value.graph.owner for value in passed if value.graph.owner]
        return owners + [node for node in self.nodes if node.subgraphs]


def regions(model: Index, *types: type) -> Iterator[Region]:
    """Quantized tensors are left out, and so are UINT8 constants that the parser may widen."""
    for dtype in map(np.dtype, types):
        live = _live_values(model, dtype)
        order = {node: position for position, node in enumerate(model.nodes)} if live else {}
        seen: set[Value] = set()
        for seed in live:
            if seed in seen or not seed.graph.is_parsed:
                continue
            seen.add(seed)
            values = [seed]
            nodes: set[Node] = set()
            for value in values:
                for node in _neighbours(value):
                    nodes.add(node)
                    for linked in filter(None, [*_operands(node), *node.outputs]):
                        if linked in live and linked not in seen:
                            seen.add(linked)
                            values.append(linked)
            yield Region(dtype, values, sorted(nodes, key=order.__getitem__))


def _operands(node: Node) -> list[Value | None]:
    """Of CastLike's second input, only the type is read."""
    return node.inputs[:1] if node.op == "CastLike" else node.inputs


def _readers(value: Value) -> list[Node]:
    return [user for user in value.consumers if value in _operands(user)]


def is_read(value: Value) -> bool:
    return value.is_output or bool(_readers(value))


def _neighbours(value: Value) -> list[Node]:
    if value.is_literal:
        return [user for user in _readers(value) if _computes(user)]
    return list(filter(None, [value.producer, *_readers(value)]))


def _computes(node: Node) -> bool:
    """As opposed to a quantized operator or a plugin, which gives the integers another meaning."""
    quantized = node.op in _QUANTIZED or "QLinear" in node.op or node.op.endswith("Integer")
    return not quantized and operators.schema_of(node.op, node.graph.index.opset) is not None


def _live_values(model: Index, dtype: np.dtype[np.generic]) -> dict[Value, None]:
    if dtype not in model.types:
        return {}
    constants = [v for v in model.values() if v.is_literal and v.dtype == dtype]
    counts = _must_stay_narrow if dtype == np.uint8 else _is_computed_with
    seeds = [*model.inputs, *filter(counts, constants)]
    live = {value: None for value in seeds if value.dtype == dtype}
    makers = {node for node in model.nodes_of(*_MAKERS) if _makes(node, dtype)}
    for node in model.nodes if live or makers else ():
        if node in makers or (_computes(node) and any(v in live for v in _operands(node))):
            live |= {value: None for value in node.results if value.dtype == dtype}
        inner = [value for graph in node.subgraphs.values() for value in graph.inputs]
        if node.subgraphs:
            live |= {value: None for value in (*inner, *node.results) if value.dtype == dtype}
    return live


def _makes(node: Node, dtype: np.dtype[np.generic]) -> bool:
    """Whether it makes a tensor of this type from something else."""
    if node.op == "Cast" and node.attr("to") != protos.onnx_type(dtype):
        return False
    if node.op == "CastLike" and dtype == np.uint8 and _is_widened(node.input(1)):
        return node.output.dtype == dtype and _must_stay_narrow(node.output)
    # PyTorch writes a Cast to INT8 between a quantizer and its dequantizer.
    return node.output.dtype == dtype and (dtype == np.uint8 or node.input().dtype != dtype)


def _is_widened(value: Value) -> bool:
    return value.dtype == np.uint8 and value.is_constant


def _must_stay_narrow(start: Value) -> bool:
    """For UINT8 that the parser holds as INT32: whether it is returned, or may wrap around."""
    seen, pending = {start}, [start]
    while pending:
        value = pending.pop()
        readers = [node for node in _readers(value) if _computes(node)]
        if value.is_output or any(node.op in _WRAPPING - {"Abs"} for node in readers):
            return True
        fresh = {v for node in readers for v in node.results if v.dtype == np.uint8} - seen
        seen |= fresh
        pending += fresh
    return False


def _is_computed_with(constant: Value) -> bool:
    """A bound of a Clip on a quantized tensor, or a table that is dequantized, is not."""
    for user in filter(_computes, _readers(constant)):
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
    has_constant = any(value in values and value.is_literal for value in _operands(node) if value)
    if target in OLD_RTX:
        return False
    if node.op == "ConstantOfShape" or (node.op == "MaxPool" and node.input().rank == 5):
        return False
    if target.is_rtx:
        return (
            bool(node.optional_input(1))
            if node.op == "Clip"
            else not (has_constant and node.is_live)
        )
    inner = any(v in values and not v.is_output for v in node.results)
    return node.op in (*operators.CASTS, "Identity") and not has_constant and not inner


def _takes_uint8(node: Node, values: set[Value], target: Target) -> bool:
    if node.op in ("Shape", "Size") or not _computes(node):
        return True
    if any(v in values and not (v.is_output and v.graph.owner is None) for v in node.results):
        return False
    if node.op == "CastLike" and _is_widened(node.input(1)):
        return False
    if node.op in operators.CASTS and not _is_widened(node.input()):
        other = node.output.dtype if node.input().dtype == np.uint8 else node.input().dtype
        if target.is_rtx:
            return other != np.int64 or target not in OLD_RTX
        return str(other) in ("float32", "float16", "float64", "uint8")
    both_live = all(value in values and not value.is_literal for value in node.inputs if value)
    if node.op == "Flatten":
        return target.is_rtx and both_live and node.input().shape == node.output.shape
    passes = ("Identity", "Equal") if target.is_rtx else ("Identity",)
    return node.op in passes and both_live and not (node.op == "Equal" and target in OLD_RTX)


def _has_wide_form(node: Node, region: Region) -> bool:
    if region.wide == np.int64 and node.op in _IN_INT64:
        return True
    return node.op in _IN_WIDE_TYPE and node.attr("reduction", "none") not in ("add", "mul")


def obstacle(region: Region, target: Target) -> str | None:
    """Why the region cannot be computed in the wide type."""
    for node in region.nodes:
        interpolates = (
            node.op in ("Resize", "Upsample") and node.attr("mode", "nearest") != "nearest"
        )
        is_known = _has_wide_form(node, region) or node.subgraphs
        unknown = not is_known and isinstance(lowering_fix(node, target), str)
        if interpolates or unknown:
            return f"{node.op} on {region.dtype.name.upper()} has no exact form in a wider type"
    return None


def lower_unsupported(region: Region, patch: Patch) -> bool:
    """Lower the nodes that have no wide form. If there were any, the region is met again."""
    if owner := next(iter(region.control_flow), None):
        pass_in_wider_type(owner, region.dtype, region.wide, patch)
        return True
    others = [node for node in region.nodes if not _has_wide_form(node, region)]
    for node in others:
        lower(node, patch)
    return bool(others)


def compute_wide(
    region: Region, root: Patch, given: Mapping[Value, Expr] = {}
) -> dict[Value, Expr]:
    """Return the wide form of each value. `given` holds those of inputs that already have one."""
    if not all(_has_wide_form(node, region) for node in region.nodes):
        raise CannotFixError("one of its operators has no form in a wider type")
    wide, members = dict(given), set(region.values)

    def widened(value: Value, patch: Patch) -> Expr:
        if value not in wide:
            wide[value] = cast_value(value, region.wide, root)
        return patch.expr(wide[value], region.wide)

    for node in region.nodes:
        patch = root.inside(node.graph)
        if node.is_unused:
            patch.discard(node)
            continue
        operands = {
            slot: widened(value, patch)
            for slot, value in enumerate(_operands(node))
            if value
            and value.dtype == region.dtype
            and (node.op not in operators.CASTS or value in members)
        }
        results = _results(node, operands, region, patch)
        for value, result in zip(node.outputs, results, strict=True):
            if value in members:
                wide[value] = result
            elif value:
                patch.replace(value, result)
    # What reads only the type of a value would keep it alive.
    for node in dict.fromkeys(user for value in region.values for user in value.consumers):
        if node.op == "CastLike" and node not in region.nodes:
            lower(node, root)
    return wide


def _results(node: Node, operands: dict[int, Expr], region: Region, patch: Patch) -> list[Expr]:
    if node.op == "ConstantOfShape":
        fill = numpy_helper.to_array(node.attr("value")).astype(region.wide)
        return patch.copy(node, value=numpy_helper.from_array(fill))
    if node.op in operators.CASTS:
        return [_cast(node, operands.get(0), region, patch)]
    if node.op == "Mul" and region.dtype.itemsize == 2:
        # The whole product is too long for float32, so one factor is taken a byte at a time.
        a, b = operands.values()
        high = (b / 256).floor()
        product = (a * high).modulo(256) * 256 + (a * (b - high * 256)).modulo(65536)
        return [_wrapped(product, region)]
    results = patch.copy(node, operands)
    if node.op == "Div":
        return [_narrowed(results[0], region)]
    return [_wrapped(results[0], region)] if node.op in _WRAPPING | _IN_INT64 else results


def _cast(node: Node, source: Expr | None, region: Region, patch: Patch) -> Expr:
    """Into the region if there is no `source`, and otherwise within it or out of it."""
    if source is None:
        x = patch.expr(node.input())
        return x if _is_level(node.input(), region) else _narrowed(x, region)
    wanted = patch.expr(node.output).dtype
    if wanted == region.dtype:
        return source
    # From a float, a value beyond the new type's range would be undefined.
    is_undefined = is_float(source.dtype) and wanted.kind in "iu"
    return (source.cast(np.int32) if is_undefined else source).cast(wanted)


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
    """The wide form of a Cast to the region's type."""
    if region.wide == np.int64:
        return _wrapped(x.cast(np.int64), region)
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
    if region.dtype == np.uint64:
        return x  # INT64 wraps around to the same bits
    lowest = int(np.iinfo(region.dtype.name).min)
    return (x - lowest).modulo(256**region.dtype.itemsize) + lowest


def cast_first(region: Region, root: Patch) -> None:
    """Compute in the wide type, keeping the types of the model's inputs and outputs."""
    if lower_unsupported(region, root):
        return
    wide, main = compute_wide(region, root), root.inside(root.graph.index.graph)
    for value in region.boundary:
        if value.producer:
            main.replace(value, main.expr(wide[value], region.wide).cast(region.dtype))


def widen_interface(region: Region, root: Patch, wide: type) -> None:
    """Compute in the wide type, and give the inputs and outputs one that the target can bind."""

    def widened(array: Array) -> Array:
        return array.astype(wide)

    if lower_unsupported(region, root):
        return
    patch = root.inside(root.graph.index.graph)
    inputs = {v: patch.swap_input(v, wide).cast(region.wide) for v in region.boundary if v.is_input}
    computed = compute_wide(region, patch, inputs)
    for value in region.boundary:
        if value.is_input:
            patch.adapt(Adapter.for_input(value.name, widened, lambda x: x.astype(region.dtype)))
        else:
            result = patch.expr(computed[value], region.wide).cast(wide)
            patch.swap_output(value, result.op("Identity"), wide)
            patch.adapt(Adapter.for_output(value.name, widened))
