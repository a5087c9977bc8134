"""Arithmetic on tensors, written as Python expressions.

Operations on constants are done on the spot. Sizes are constants when they are static, so one
piece of code serves static and dynamic shapes, and leaves shape arithmetic only for the latter.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

from onnxdoc.errors import CannotFixError
from onnxdoc.model import folding, protos
from onnxdoc.model.index import Value
from onnxdoc.model.protos import Array, DType
from onnxdoc.surgery.scratch import SLICE_END, Operand, Scratch, ints

Term: TypeAlias = "Expr | Array | float"

_BOOL, _INT64 = np.dtype(bool), np.dtype(np.int64)


class Expr:
    """A tensor of known type. Python numbers take the type of the tensor that they meet."""

    __array_ufunc__ = None  # so that `array * expr` comes here

    def __init__(self, scratch: Scratch, operand: Operand, dtype: npt.DTypeLike | None = None):
        self.scratch = scratch
        self.shape = operand.shape if isinstance(operand, Value | np.ndarray) else None
        if self.shape is None and isinstance(operand, Value):
            self.shape = operand.solved_shape
        found = operand.dtype if dtype is None else np.dtype(dtype)  # type: ignore[union-attr]
        if found is None:
            raise CannotFixError("the type of an operand is not known")
        self.dtype: DType = found
        self.operand = operand

    @property
    def constant(self) -> Array | None:
        """The contents, if they are known and small."""
        operand = self.operand
        if isinstance(operand, Value):
            return operand.graph.index.folded(operand)
        return operand if isinstance(operand, np.ndarray) else None

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise CannotFixError("the rank of an operand is not known")
        return len(self.shape)

    def like(self, term: Term, dtype: npt.DTypeLike | None = None) -> Expr:
        if isinstance(term, Expr):
            return term
        return Expr(self.scratch, np.asarray(term).astype(self.dtype if dtype is None else dtype))

    def op(
        self, op: str, *others: Term | None, dtype: npt.DTypeLike | None = None, **attributes: Any
    ) -> Expr:
        """Apply an operator. Arrays keep their own type, and the result has this one's."""
        inputs = [self] + [
            other if other is None else self.like(other, getattr(other, "dtype", None))
            for other in others
        ]
        constants = [each.constant if each else None for each in inputs]
        if op in folding.FOLDABLE and not any(c is None for c in constants):
            result = folding.fold(onnx.helper.make_node(op, [], [], **attributes), constants)
            if result is not None:
                return Expr(self.scratch, result)
        operands = [each.operand if each else None for each in inputs]
        result = self.scratch.op(op, *operands, **attributes)
        return Expr(self.scratch, result, self.dtype if dtype is None else dtype)

    def is_all(self, number: float) -> bool:
        """Whether every element is known to be this number."""
        constant = self.constant
        return constant is not None and bool(np.all(constant == number))

    def _is(self, number: int) -> bool:
        return self.shape == () and self.is_all(number)

    def __add__(self, other: Term) -> Expr:
        term = self.like(other)
        return self if term._is(0) else self.op("Add", term)

    def __sub__(self, other: Term) -> Expr:
        term = self.like(other)
        return self if term._is(0) else self.op("Sub", term)

    def __mul__(self, other: Term) -> Expr:
        term = self.like(other)
        return self if term._is(1) else self.op("Mul", term)

    def __truediv__(self, other: Term) -> Expr:
        """For integers, this rounds towards zero."""
        term = self.like(other)
        return self if term._is(1) else self.op("Div", term)

    def __matmul__(self, other: Term) -> Expr:
        return self.op("MatMul", self.like(other))

    def __radd__(self, other: Term) -> Expr:
        return self + other

    def __rmul__(self, other: Term) -> Expr:
        return self * other

    def __rsub__(self, other: Term) -> Expr:
        return self.like(other).op("Sub", self)

    def __rtruediv__(self, other: Term) -> Expr:
        return self.like(other).op("Div", self)

    def __neg__(self) -> Expr:
        return self.op("Neg")

    def __abs__(self) -> Expr:
        return self.op("Abs")

    def __lt__(self, other: Expr | float) -> Expr:
        return self.op("Less", self.like(other), dtype=_BOOL)

    def __gt__(self, other: Expr | float) -> Expr:
        return self.op("Greater", self.like(other), dtype=_BOOL)

    def equals(self, other: Term) -> Expr:
        return self.op("Equal", self.like(other), dtype=_BOOL)

    def __and__(self, other: Expr) -> Expr:
        return self.op("And", other)

    def __or__(self, other: Expr) -> Expr:
        return self.op("Or", other)

    def __invert__(self) -> Expr:
        return self.op("Not")

    def where(self, then: Term, otherwise: Term) -> Expr:
        """Choose by this condition. At least one choice must be an Expr."""
        typed = then if isinstance(then, Expr) else otherwise
        assert isinstance(typed, Expr)
        return self.op("Where", typed.like(then), typed.like(otherwise), dtype=typed.dtype)

    def at_least(self, bound: Term) -> Expr:
        # Max and Min take integers only from opset 12.
        if protos.is_float(self.dtype):
            return self.op("Max", self.like(bound))
        return (self < self.like(bound)).where(bound, self)

    def at_most(self, bound: Term) -> Expr:
        if protos.is_float(self.dtype):
            return self.op("Min", self.like(bound))
        return (self > self.like(bound)).where(bound, self)

    def floor(self) -> Expr:
        return self.op("Floor")

    def modulo(self, divisor: Term) -> Expr:
        """For a positive divisor: the remainder that is never negative."""
        if protos.is_float(self.dtype):
            return self - (self / divisor).floor() * divisor
        rest = self - self / divisor * divisor
        return (rest < 0).where(rest + divisor, rest)

    def cast(self, dtype: npt.DTypeLike) -> Expr:
        if self.dtype == dtype:
            return self
        result = self.op("Cast", dtype=dtype, to=protos.onnx_type(dtype))
        result.shape = self.shape
        return result

    def size(self, axis: int) -> Expr:
        """The size of an axis, as one INT64 of rank 1."""
        dim = self.shape[axis] if self.shape is not None else None
        if isinstance(dim, int):
            return Expr(self.scratch, ints([dim]))
        place = axis if axis >= 0 else axis + self.rank
        return Expr(self.scratch, self.scratch.sizes(self.operand, [place]), _INT64)

    def sizes(self) -> list[Expr]:
        return [self.size(axis) for axis in range(self.rank)]

    def product(self, sizes: Sequence[Expr]) -> Expr:
        return reduce(Expr.__mul__, sizes) if sizes else Expr(self.scratch, ints([1]))

    def dims(self, sizes: Sequence[Expr | int]) -> Expr:
        """Join sizes into a shape."""
        parts = [
            each if isinstance(each, Expr) else self.like(ints([each]), _INT64) for each in sizes
        ]
        return parts[0].concat(parts[1:], 0) if parts else Expr(self.scratch, ints([]))

    def range(self) -> Expr:
        """For a size: 0, 1, ... up to it."""
        return self.like(0).op("Range", self.squeeze(0), 1)

    def reshape(self, *sizes: Expr | int) -> Expr:
        return self.op("Reshape", self.dims(sizes))

    def along(self, axis: int, rank: int) -> Expr:
        """Lay a vector along one axis of a larger rank."""
        return self.reshape(*(-1 if at == axis % rank else 1 for at in range(rank)))

    def expand(self, *sizes: Expr | int) -> Expr:
        # Never folded, as that would store every element.
        result = self.scratch.op("Expand", self.operand, self.dims(sizes).operand)
        return Expr(self.scratch, result, self.dtype)

    def transpose(self, perm: Sequence[int]) -> Expr:
        return self if list(perm) == sorted(perm) else self.op("Transpose", perm=list(perm))

    def concat(self, others: Sequence[Expr], axis: int) -> Expr:
        return self.op("Concat", *others, axis=axis) if others else self

    def gather(self, indices: Expr | Array | int, axis: int = 0) -> Expr:
        return self.op("Gather", self.like(indices, _INT64), axis=axis)

    def _with_axes(self, op: str, axes: Sequence[int], input_since: int, **attributes: Any) -> Expr:
        if not axes:
            return self
        if self.scratch.opset < input_since:
            return self.op(op, axes=list(axes), **attributes)
        return self.op(op, ints(axes), **attributes)

    def unsqueeze(self, *axes: int) -> Expr:
        return self._with_axes("Unsqueeze", axes, 13)

    def squeeze(self, *axes: int) -> Expr:
        return self._with_axes("Squeeze", axes, 13)

    def reduce(self, kind: str, axes: Sequence[int], keep: bool = False) -> Expr:
        """`kind` completes the operator's name: 'Sum', 'Max' and so on."""
        since = 13 if kind == "Sum" else 18
        return self._with_axes(f"Reduce{kind}", axes, since, keepdims=int(keep))

    def softmax(self, axis: int, flattens: bool = False) -> Expr:
        """Along one axis, or with `flattens` over every axis from there on, as before opset 13."""
        last = self.rank - 1
        axis %= self.rank
        if axis == last or flattens == (self.scratch.opset < 13):
            return self.op("Softmax", axis=axis)
        if flattens:
            return self.op("Flatten", axis=axis).op("Softmax", axis=1).reshape(*self.sizes())
        swap = [last if at == axis else axis if at == last else at for at in range(self.rank)]
        return self.transpose(swap).op("Softmax", axis=last).transpose(swap)

    def slice(self, axis: int, start: Expr | int, end: Expr | int = SLICE_END) -> Expr:
        return self.op("Slice", self.dims([start]), self.dims([end]), ints([axis]))
