"""Float arithmetic on sizes, done exactly in integers."""

from fractions import Fraction
from functools import reduce
from math import lcm
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import Array, CannotFixError, Expr, Node, Patch, Value, is_float, operators

# A float such as 0.1 is no such fraction, and its product with a size rounds in its own way.
_MAX_DENOMINATOR = 1024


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


def _of_constant(contents: Array, patch: Patch) -> _Ratio:
    if not np.isfinite(contents).all():
        raise CannotFixError("it computes with an infinite number")
    bottom = lcm(*(Fraction(float(each)).denominator for each in contents.flat))
    if bottom > _MAX_DENOMINATOR:
        raise CannotFixError("it computes with a float that is no simple fraction")
    top = patch.expr(np.asarray(contents.astype(np.float64) * bottom).astype(np.int64))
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
