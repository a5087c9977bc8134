"""The arithmetic of quantization, in float32, which holds every 16-bit level exactly."""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, Value, evaluate, folding

from ..operands import scalar

INT8_IS_LOST = (
    "INT8 speed is lost; to get it back, quantize the float model again as symmetric INT8 Q/DQ "
    "(see docs/quantized-models.md)"
)
_BITS = {"int2": 2, "int4": 4, "int8": 8, "int16": 16}


def level_range(dtype: object) -> tuple[int, int]:
    name = str(dtype)
    bits = _BITS.get(name.removeprefix("u"))
    if bits is None:
        raise CannotFixError(f"rounding to {name} has no float form here")
    return (0, 2**bits - 1) if name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def as_float(value: Value | None, patch: Patch) -> Expr:
    """A constant is converted at once, whatever its size. An omitted input is 0."""
    if value is None:
        return patch.expr(np.zeros((), np.float32))
    is_large = (value.size or 0) > folding.MAX_ELEMENTS
    constant = None if patch.is_rehearsal and is_large else evaluate(value)
    if constant is None:
        return patch.expr(value).cast(np.float32)
    return patch.expr(constant.astype(np.float32))


def combined(op: str, a: Expr, b: Expr) -> Expr:
    """Sub or Mul, which is folded even for weights too large for ordinary folding."""
    if isinstance(a.operand, np.ndarray) and isinstance(b.operand, np.ndarray):
        return a.like({"Sub": np.subtract, "Mul": np.multiply}[op](a.operand, b.operand))
    return a - b if op == "Sub" else a * b


def spread(parameter: Expr, x: Expr, axis: int = 1, block: int = 0) -> Expr:
    """Make a scale or a zero point broadcast over the tensor that it belongs to."""
    if parameter.shape is not None and all(size == 1 for size in parameter.shape):
        return scalar(parameter)
    if not block:
        return parameter.along(axis, x.rank)
    length = x.size(axis)
    if isinstance(parameter.operand, np.ndarray) and length.constant is not None:
        blocks = np.arange(length.constant.item()) // block
        return parameter.like(parameter.operand.take(blocks, axis))
    return parameter.gather(length.range() / block, axis)


def parameters(node: Node, patch: Patch, x: Expr) -> tuple[Expr, Expr]:
    """The scale and the zero point of a Q or DQ node, ready to broadcast over its input."""
    axis, block = node.attr("axis", 1), node.attr("block_size", 0)
    scale, zero = (as_float(node.optional_input(slot), patch) for slot in (1, 2))
    return spread(scale, x, axis, block), spread(zero, x, axis, block)


def clipped(x: Expr, low: Expr | float, high: Expr | float) -> Expr:
    low, high = x.like(low), x.like(high)
    if all(bound.constant is not None and bound.constant.ndim == 0 for bound in (low, high)):
        return x.op("Clip", low, high)
    return x.clamp(low, high)


def to_levels(x: Expr, scale: Expr, zero: Expr, dtype: object) -> Expr:
    return clipped((x.cast(np.float32) / scale).op("Round") + zero, *level_range(dtype))


def to_real(levels: Expr, scale: Expr, zero: Expr) -> Expr:
    return combined("Mul", combined("Sub", levels, zero), scale)
