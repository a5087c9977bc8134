"""Brings a Q or DQ node into a form that TensorRT takes: symmetric INT8, or else float."""

from dataclasses import replace
from functools import partial

import numpy as np

from onnxdoc.kit import (
    Array,
    CannotFixError,
    Expr,
    Fix,
    Node,
    Operand,
    Patch,
    Target,
    Value,
    constant_sources,
    evaluate,
    rewriting,
    static,
)

from ..lowerings.levels import (
    INT8_IS_LOST,
    as_float,
    clipped,
    combined,
    level_range,
    parameters,
    to_levels,
    to_real,
)
from .hoisting import can_hoist, hoist
from .nodes import is_dequantizer, is_quantizer, quantized_value

_EIGHT_BITS = ("int8", "uint8")
_IN_FLOAT = f"{INT8_IS_LOST}, or try --allow-lossy"


def _zero_points(node: Node) -> Array | None:
    zero = node.optional_input(2)
    return np.zeros(1) if zero is None else evaluate(zero)


def _is_shifted_int8(node: Node) -> bool:
    """UINT8 around 128 has the very levels of INT8 around 0."""
    zeros = _zero_points(node)
    return (
        quantized_value(node).dtype == np.uint8 and zeros is not None and bool((zeros == 128).all())
    )


def _can_rescale(node: Node) -> bool:
    scale = evaluate(node.input(1))
    is_plain = str(quantized_value(node).dtype) in _EIGHT_BITS and not node.attr("block_size")
    is_positive = scale is not None and bool((scale > 0).all())
    return is_plain and is_positive and _zero_points(node) is not None


def repair(node: Node, target: Target, allow_lossy: bool = False) -> Fix | str:
    """The best fix for a Q or DQ node, which also mends the nodes that it is paired with."""
    source = node.input().producer
    if is_quantizer(node):
        return _repair_pair(node, target, allow_lossy)
    if source and is_quantizer(source):
        return _repair_pair(source, target, allow_lossy)
    stays_int8 = _can_rescale(node) and (allow_lossy or _is_shifted_int8(node))
    if constant_sources(node.input()):
        if node.input().dtype == np.int32:
            return rewriting("fold it into a float constant; INT8 stays", _dequantize)(node, target)
        if stays_int8 and node.input().rank:
            return _keeping_int8([node], partial(_rescale_weights, node))
        return rewriting("store the weights as floats", _dequantize, _IN_FLOAT)(node, target)
    if can_hoist(node):
        symmetric = node.input().dtype == np.int8 and not any(node.param("zero_point", 2) or ())
        rewrite = partial(hoist, requantize=stays_int8 or symmetric)
        return rewriting("dequantize first, and move the floats", rewrite)(node, target)
    # Its producer may yet become a quantizer.
    return _waiting(rewriting("dequantize in float", _dequantize, INT8_IS_LOST)(node, target))


def _waiting(fix: Fix | str) -> Fix | str:
    return fix if isinstance(fix, str) else replace(fix, last_resort=True)


def _repair_pair(quantizer: Node, target: Target, allow_lossy: bool) -> Fix | str:
    users = quantizer.output.consumers
    readers = [user for user in users if is_dequantizer(user) and user.input() is quantizer.output]
    if not readers:
        return _waiting(rewriting("quantize in float", _quantize, INT8_IS_LOST)(quantizer, target))
    nodes = [quantizer, *readers]
    fix: Fix | str
    if all(map(_can_rescale, nodes)) and (
        all(map(_is_shifted_int8, nodes))
        or (allow_lossy and all(_undoes(each, quantizer) for each in readers))
    ):
        fix = _keeping_int8(nodes, partial(_rescale_pair, quantizer, readers))
    else:
        cost = _IN_FLOAT if _can_rescale(quantizer) else INT8_IS_LOST
        offer = rewriting("round and clamp in float", partial(_pair_in_float, readers), cost)
        fix = offer(quantizer, target)
    return fix if len(readers) == len(users) else _waiting(fix)


def _undoes(reader: Node, quantizer: Node) -> bool:
    nodes = (reader, quantizer)
    scales, zeros = [evaluate(each.input(1)) for each in nodes], list(map(_zero_points, nodes))
    same_axis = reader.input(1).size == 1 or reader.attr("axis", 1) == quantizer.attr("axis", 1)
    return same_axis and all(np.array_equal(np.ravel(a), np.ravel(b)) for a, b in (scales, zeros))  # type: ignore[arg-type]


def _keeping_int8(nodes: list[Node], rewrite: partial[None]) -> Fix:
    if all(map(_is_shifted_int8, nodes)):
        return Fix.exact("write UINT8 around 128 as symmetric INT8", rewrite)
    return Fix.lossy(
        "rescale to symmetric INT8", rewrite, cost="the levels are up to twice as coarse"
    )


def _quantize(node: Node, patch: Patch) -> Expr:
    x, dtype = patch.expr(node.input()), patch.expr(node.output).dtype
    return to_levels(x, *parameters(node, patch, x), dtype).cast(dtype)


def _dequantize(node: Node, patch: Patch) -> Expr:
    levels, dtype = as_float(node.input(), patch), patch.expr(node.output).dtype
    real = to_real(levels, *parameters(node, patch, levels))
    return (
        real.like(real.operand, dtype) if isinstance(real.operand, np.ndarray) else real.cast(dtype)
    )


def _pair_in_float(readers: list[Node], quantizer: Node, patch: Patch) -> None:
    x = patch.expr(quantizer.input())
    scale, zero = parameters(quantizer, patch, x)
    low, high = level_range(quantizer.output.dtype)
    steps = clipped((x.cast(np.float32) / scale).op("Round"), low - zero, high - zero)
    for reader in readers:
        scope = patch.inside(reader.graph)
        own_scale, own_zero = parameters(reader, scope, scope.expr(quantizer.input()))
        centred = scope.expr(steps)
        if not (shift := own_zero - zero).is_all(0):
            centred = centred - shift
        scope.replace(reader.output, (centred * own_scale).cast(scope.expr(reader.output).dtype))


def _bounds(node: Node) -> tuple[Array, Array, Array]:
    """The scale, and how many steps lie below and above zero."""
    scale, zeros = evaluate(node.input(1)), _zero_points(node)
    assert scale is not None and zeros is not None
    offsets = np.broadcast_to(zeros.astype(np.float32).ravel(), scale.size).reshape(scale.shape)
    low, high = level_range(quantized_value(node).dtype)
    return scale, low - offsets, high - offsets


def _symmetric(node: Node, patch: Patch, x: Operand, scale: Value | Array) -> Expr:
    zero = np.zeros(static(node.input(1).shape) or (), np.int8)
    axis = node.attr("axis") if zero.size > 1 else None
    return patch.expr(x).op(node.proto.op_type, scale, zero, axis=axis)


def _rescale_pair(quantizer: Node, readers: list[Node], patch: Patch) -> None:
    x, wider = patch.expr(quantizer.input()), None
    if not _is_shifted_int8(quantizer):
        scale, low, high = _bounds(quantizer)
        wider = (scale * np.maximum(-low, high) / 127).astype(scale.dtype)
        # Quantizers stand in for the Relu or Clip that they made redundant, so keep the range.
        if not low.any():
            x = x.op("Relu")
        elif scale.size == 1:
            x = clipped(x, (low * scale).item(), (high * scale).item())
        else:
            axis = quantizer.attr("axis", 1)
            x = clipped(x, *(x.like(each * scale).along(axis, x.rank) for each in (low, high)))
    levels = _symmetric(quantizer, patch, x, quantizer.input(1) if wider is None else wider)
    for reader in readers:
        scope = patch.inside(reader.graph)
        own = reader.input(1) if wider is None else wider.reshape(reader.input(1).shape)
        scope.replace(reader.output, _symmetric(reader, scope, levels, own))


def _rescale_weights(node: Node, patch: Patch) -> None:
    levels = as_float(node.input(), patch)
    centred = np.asarray(combined("Sub", levels, parameters(node, patch, levels)[1]).operand)
    scale = _bounds(node)[0]
    axis = node.attr("axis", 1) % centred.ndim if scale.size > 1 else None
    others = tuple(each for each in range(centred.ndim) if each != axis)
    low, high = (extreme(centred, others, keepdims=True) for extreme in (np.min, np.max))
    stretch = np.maximum(1, np.maximum(low / -128, high / 127))
    wider = (scale * stretch.reshape(scale.shape)).astype(scale.dtype)
    patch.replace(
        node.output, _symmetric(node, patch, np.rint(centred / stretch).astype(np.int8), wider)
    )


def dequantized(value: Value, patch: Patch) -> Array:
    """The contents of constant weights, after the Q and DQ nodes that they pass through."""
    node = value.producer
    if node is None or not (is_quantizer(node) or is_dequantizer(node)):
        if (contents := evaluate(value)) is None:
            raise CannotFixError("its weights depend on the inputs")
        return contents
    x = dequantized(node.input(), patch).astype(np.float32)
    scale, zero = (each.constant for each in parameters(node, patch, patch.expr(x)))
    if scale is None or zero is None:
        raise CannotFixError("the scales of its weights are not constant")
    if is_quantizer(node):
        return np.asarray(np.clip(np.rint(x / scale) + zero, *level_range(value.dtype)))
    return np.asarray((x - zero) * scale, value.dtype)
