"""A tensor of fixed size that stands for one whose size depends on data.

Along such an axis it has more *slots* than the original has *rows*. The live slots hold the rows,
in order, and the others hold anything. Rows are *packed* if their slots come first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from onnxdoc.kit import DType, Expr, is_float, symbols


def number(size: Expr) -> int | None:
    constant = size.constant
    return None if constant is None else int(constant.item())


def choose(condition: Expr, then: Expr, otherwise: Expr | float) -> Expr:
    """Where, for truth values too."""
    if then.dtype == bool:
        return (condition & then) | (~condition & then.like(otherwise))
    return condition.where(then, otherwise)


def extreme(dtype: DType, is_lowest: bool) -> float:
    """Finite, and for integers within INT32, as old versions narrow to that."""
    if is_float(dtype):
        return (-1 if is_lowest else 1) * min(float(np.finfo(dtype).max), 1e38)
    kind = np.iinfo(dtype if dtype.itemsize < 4 else np.int32)
    return kind.min + 1 if is_lowest else kind.max


@dataclass(eq=False)
class Rows:
    size: symbols.Size
    """The number of rows, as a formula."""
    slots: Expr
    """It never depends on data."""
    _live: Callable[[], Expr] | None = None
    _count: Expr | None = None
    is_packed: bool = False
    is_limited: bool = False
    """The graph states a limit for them, as opposed to only having so many candidates."""

    @staticmethod
    def counted(size: symbols.Size, slots: Expr, count: Expr, is_limited: bool = False) -> Rows:
        return Rows(size, slots, None, count, True, is_limited)

    @cached_property
    def positions(self) -> Expr:
        return self.slots.range()

    @cached_property
    def live(self) -> Expr:
        return self._live() if self._live else self.positions < self.count

    @cached_property
    def count(self) -> Expr:
        if self._count is not None:
            return self._count
        return self.live.cast(np.int32).reduce("Sum", [0], keep=True).cast(np.int64)

    @cached_property
    def ranks(self) -> Expr:
        """The place that packing moves each slot to: for a live one, the number of its row."""
        if self.is_packed:
            return self.positions
        seen = self.live.cast(np.int32).op("CumSum", np.array(0, np.int64)).cast(np.int64)
        return self.live.where(seen - 1, self.count + self.positions - seen)

    @cached_property
    def _order(self) -> Expr:
        return self.positions.op("ScatterElements", self.ranks, self.positions, axis=0)

    def slots_of(self, rows: Expr) -> Expr:
        """For any number, some slot; for that of a row, its own."""
        inside = rows.cast(np.int64).clamp(0, (self.slots - 1).squeeze(0))
        return inside if self.is_packed else self._order.gather(inside)

    @cached_property
    def packed(self) -> Rows:
        if self.is_packed:
            return self
        return Rows.counted(self.size, self.slots, self.count, self.is_limited)


@dataclass(frozen=True)
class Pointer:
    """For a tensor of row numbers: their slots, which spares packing what they index."""

    into: Rows
    slots: Expr
    own: Rows | None = None
    """Along these rows, each element holds its own slot."""


@dataclass(frozen=True)
class Padded:
    data: Expr
    rows: Mapping[int, Rows] = field(default_factory=dict)
    """By axis. The other axes are as in the original."""
    pointer: Pointer | None = None
    at_bounds: Expr | None = None
    """For a tensor of sizes: its contents if every slot were live, which needs no data."""

    def live(self, axis: int) -> Expr:
        return self.rows[axis].live.along(axis, self.data.rank)

    def filled(self, fill: float, axes: list[int] | None = None) -> Expr:
        """With this in the spare slots of some axes, or of all."""
        x = self.data
        for axis in (each for each in self.rows if axes is None or each in axes):
            x = choose(self.live(axis), x, fill)
        return x

    def keys(self, axis: int, is_largest: bool) -> Expr:
        """To rank the rows by: every spare slot loses to every live one."""
        worst = extreme(self.data.dtype, is_largest)
        next_best = (
            worst * 0.999 if is_float(self.data.dtype) else worst + (1 if is_largest else -1)
        )
        inside = self.data.at_least(next_best) if is_largest else self.data.at_most(next_best)
        return self.live(axis).where(inside, worst) if axis in self.rows else inside

    def moved(self, move: Callable[[Expr], Expr], rows: Mapping[int, Rows]) -> Padded:
        """After an operation that only rearranges the elements."""
        pointer = self.pointer and Pointer(self.pointer.into, move(self.pointer.slots))
        return Padded(move(self.data), rows, pointer)

    def taken(self, axis: int, source: Rows, picks: Expr, result: Rows) -> Padded:
        """`result` has these rows of `source`, which lies along the axis."""
        slots = source.slots_of(picks)
        return self.moved(lambda x: x.gather(slots, axis), {**self.rows, axis: result})

    def laid_out(self, axis: int, source: Rows, result: Rows) -> Padded:
        """The same rows in the slots of `result`, or as many as fit."""
        have, wanted = number(source.slots), number(result.slots)
        rows = {**self.rows, axis: result}
        if source is result:
            return replace(self, rows=rows)
        if not (source.is_packed and result.is_packed and have and wanted and wanted <= have):
            return self.taken(axis, source, result.ranks, result)
        return self.moved(lambda x: x if wanted == have else x.slice(axis, 0, wanted), rows)

    def packed(self, axis: int) -> Padded:
        rows = self.rows.get(axis)
        return self.laid_out(axis, rows, rows.packed) if rows else self
