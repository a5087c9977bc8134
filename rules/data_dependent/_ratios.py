"""Float arithmetic on sizes, done exactly in integers."""

from fractions import Fraction
from functools import reduce
from math import lcm
from typing import Any, NamedTuple

import numpy as np

from onnxdoc.kit import Array, CannotFixError, Expr, Node, Patch, Value, ints, is_float, operators

_MAX_DENOMINATOR = 1024
_SIZES = np.arange(1 << 14)


class _Ratio(NamedTuple):
    top: Expr
    bottom: Expr
    """Never negative."""

    def floor(self) -> Expr:
        return (
            (self.top - self.top.modulo(self.bottom)) / self.bottom
            if not self.is_whole
            else self.top
        )

    @property
    def is_whole(self) -> bool:
        return self.bottom.is_all(1) and self.bottom.shape == ()


def _whole(x: Expr) -> _Ratio:
    return _Ratio(x, x.like(1))


def _fraction(number: np.floating[Any]) -> Fraction:
    """0.6 stands for 3/5 only if every size times it is rounded down to the same number."""
    if np.isfinite(number):
        simple = Fraction(float(number)).limit_denominator(_MAX_DENOMINATOR)
        in_floats = np.floor(_SIZES.astype(number.dtype) * number)
        is_exact = simple == float(number)
        if is_exact or np.array_equal(in_floats, _SIZES * simple.numerator // simple.denominator):
            return simple
    raise CannotFixError(f"it computes with {number:g}, which rounds unlike any simple fraction")


def _of_constant(contents: Array, patch: Patch) -> _Ratio:
    fractions = [_fraction(each) for each in contents.flat]
    bottom = lcm(*(each.denominator for each in fractions))
    top = patch.expr(ints([int(each * bottom) for each in fractions]).reshape(contents.shape))
    return _Ratio(top, top.like(bottom))


def _combined(op: str, a: _Ratio, b: _Ratio) -> _Ratio:
    if op == "Mul":
        return _Ratio(a.top * b.top, a.bottom * b.bottom)
    if op == "Div":
        sign = (b.top < 0).where(b.top.like(-1), 1)
        return _Ratio(a.top * b.bottom * sign, a.bottom * b.top * sign)
    merge = {"Add": Expr.__add__, "Sub": Expr.__sub__, "Max": Expr.at_least, "Min": Expr.at_most}
    return _Ratio(merge[op](a.top * b.bottom, b.top * a.bottom), a.bottom * b.bottom)


def _ratio(value: Value, patch: Patch) -> _Ratio:
    node = value.producer
    if not is_float(value.dtype):
        return _whole(patch.expr(value).cast(np.int64))
    if (contents := value.constant) is not None:
        return _of_constant(contents, patch)
    assert node
    parts = [
        _ratio(v, patch) for v in node.inputs if v and (is_float(v.dtype) or node.op == "Cast")
    ]
    if node.op in ("Cast", "Identity"):
        return parts[0]
    if node.op in ("Add", "Div", "Max", "Min", "Mul", "Sub"):
        return reduce(lambda a, b: _combined(node.op, a, b), parts)
    if node.op == "Floor":
        return _whole(parts[0].floor())
    if node.op == "Ceil":
        return _whole(0 - _Ratio(0 - parts[0].top, parts[0].bottom).floor())
    if node.op not in operators.MOVEMENT:
        raise CannotFixError(f"{node.op} has no exact form in integers")
    slot = node.outputs.index(value)
    tops = patch.copy(node, {at: each.top for at, each in enumerate(parts)})[slot]
    if all(each.is_whole for each in parts):
        return _whole(tops)
    spread = {at: each.top * 0 + each.bottom for at, each in enumerate(parts)}
    return _Ratio(tops, patch.copy(node, spread)[slot])


def in_integers(node: Node, patch: Patch) -> Expr:
    """For a node that ends the arithmetic: a Cast, a comparison, or a unary operator on integers."""
    x = patch.expr(node.input())
    if node.op == "Abs":
        return x.at_least(0 - x)
    if node.op == "Not":
        return x.cast(np.int32).equals(0)
    if node.op in operators.COMPARISONS:
        a, b = (_ratio(node.input(slot), patch) for slot in (0, 1))
        return patch.copy(node, {0: a.top * b.bottom, 1: b.top * a.bottom})[0]
    if node.op != "Cast":
        raise CannotFixError(f"{node.op} has no exact form in integers")
    top, bottom = _ratio(node.input(), patch)
    wanted = patch.expr(node.output).dtype
    return (top if wanted.kind == "b" else top / bottom).cast(wanted)
