"""Elementwise operators, and the integer forms of those that TensorRT has only for floats."""

import math
from functools import reduce

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, is_float, lowers

from ..operands import operands, optional

_MAX_INTEGER_POWER = 64


def in_float32(x: Expr) -> Expr:
    """Half types are too coarse for sums and coordinates."""
    return x if x.dtype == np.float64 else x.cast(np.float32)


@lowers("Mod")
def mod(node: Node, patch: Patch) -> Expr:
    a, b = operands(node, patch, 2)
    dtype = a.dtype
    if is_float(dtype):
        a, b = in_float32(a), in_float32(b)
        dividend, divisor = abs(a), abs(b)
        # The quotient may round across a whole number, and an infinite divisor leaves all of it.
        rest = dividend.modulo(divisor)
        rest = (rest < 0).where(rest + divisor, (rest < divisor).where(rest, rest - divisor))
        rest = (dividend < divisor).where(a, (a < 0).where(-rest, rest))
    else:
        if dtype.itemsize < 4:
            a, b = a.cast(np.int32), b.cast(np.int32)
        rest = a - a / b * b
    if not node.attr("fmod"):
        rest = (((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))).where(rest + b, rest)
    return rest.cast(dtype)


@lowers("Round")
def round_half_to_even(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    low = x.floor()
    fraction, is_odd = x - low, low.modulo(2) > 0
    return ((fraction > 0.5) | (fraction.equals(0.5) & is_odd)).where(low + 1, low)


@lowers("Sign")
def sign(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    return (x > 0).where(x.like(1), (x < 0).where(-1, x))


@lowers("Xor")
def xor(node: Node, patch: Patch) -> Expr:
    a, b = operands(node, patch, 2)
    return (a | b) & ~(a & b)


@lowers("GreaterOrEqual LessOrEqual")
def or_equal(node: Node, patch: Patch) -> Expr:
    a, b = operands(node, patch, 2)
    return (a > b if node.op == "GreaterOrEqual" else a < b) | a.equals(b)


@lowers("IsNaN")
def is_nan(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    return ~((x > 0) | (x < 1))  # an optimizer might take Equal(x, x) for true


@lowers("IsInf")
def is_inf(node: Node, patch: Patch) -> Expr:
    x = in_float32(*operands(node, patch, 1))
    largest = float(np.finfo(x.dtype).max)
    above = x > (largest if node.attr("detect_positive", 1) else np.inf)
    return above | (x < (-largest if node.attr("detect_negative", 1) else -np.inf))


@lowers("CastLike")
def cast_like(node: Node, patch: Patch) -> Expr:
    x, like = operands(node, patch, 2)
    return x.cast(like.dtype)


@lowers("Celu")
def celu(node: Node, patch: Patch) -> Expr:
    [x], alpha = operands(node, patch, 1), float(node.attr("alpha", 1.0))
    return (x > 0).where(x, ((x / alpha).op("Exp") - 1) * alpha)


def gelu_formula(x: Expr, approximate: bool) -> Expr:
    if approximate:
        return x * 0.5 * ((x * (x * x * 0.044715 + 1) * math.sqrt(2 / math.pi)).op("Tanh") + 1)
    return x * 0.5 * ((x / math.sqrt(2)).op("Erf") + 1)


@lowers("Gelu")
def gelu(node: Node, patch: Patch) -> Expr:
    return gelu_formula(patch.expr(node.input()), node.attr("approximate") == "tanh")


@lowers("Shrink")
def shrink(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    limit, bias = float(node.attr("lambd", 0.5)), float(node.attr("bias", 0.0))
    real = x if is_float(x.dtype) else x.cast(np.float32)
    return (real < -limit).where(real + bias, (real > limit).where(real - bias, 0)).cast(x.dtype)


@lowers("Mean")
def mean(node: Node, patch: Patch) -> Expr:
    terms = operands(node, patch)
    return reduce(Expr.__add__, terms) / len(terms)


@lowers("Relu")
def relu(node: Node, patch: Patch) -> Expr:
    return patch.expr(node.input()).at_least(0)


@lowers("PRelu")
def prelu(node: Node, patch: Patch) -> Expr:
    x, slope = operands(node, patch, 2)
    return (x < 0).where(x * slope, x)


@lowers("Max Min")
def extreme(node: Node, patch: Patch) -> Expr:
    pick = Expr.at_least if node.op == "Max" else Expr.at_most
    return reduce(pick, operands(node, patch))


@lowers("Clip")
def clip(node: Node, patch: Patch) -> Expr:
    x, low, high = patch.expr(node.input()), optional(node, patch, 1), optional(node, patch, 2)
    x = x if low is None else x.at_least(low)
    return x if high is None else x.at_most(high)


@lowers("Pow")
def power(node: Node, patch: Patch) -> Expr:
    base, exponent = operands(node, patch, 2)
    if is_float(base.dtype):
        return base.op("Pow", exponent.cast(base.dtype))
    known = exponent.constant
    if known is None or known.size != 1 or known.item() not in range(1, _MAX_INTEGER_POWER):
        raise CannotFixError("an integer base needs one constant, positive, whole exponent")
    result = base
    for bit in f"{int(known.item()):b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result * np.ones(known.shape)


@lowers("Dropout")
def dropout(node: Node, patch: Patch) -> list[Expr]:
    if node.param("ratio", 1, [0.5]) != [0] and node.param("training_mode", 2, [False]) != [False]:
        raise CannotFixError("in training mode it is random; export the model in eval mode")
    [x] = operands(node, patch, 1)
    return [x, x.like(1, np.int32).expand(x.op("Shape")) > 0]
