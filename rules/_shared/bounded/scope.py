"""What the rewrites of single operators share: their operands, and the rows known so far."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Graph, Node, Patch, Value, ints, protos

from .limits import Limits, Size
from .rows import Padded, Pointer, Rows, number

Handler = Callable[["Scope", Node], Padded | Sequence[Padded]]
HANDLERS: dict[str, Handler] = {}
_H = TypeVar("_H", bound=Handler)


def handles(*ops: str) -> Callable[[_H], _H]:
    """Register what computes a node's results when an operand is padded."""

    def register(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(" ".join(ops).split(), handler))
        return handler

    return register


def unsupported(node: Node) -> CannotFixError:
    return CannotFixError(f"'{node.label}' ({node.op}) would mix the padding into the real rows")


class Scope:
    def __init__(self, graph: Graph, patch: Patch, cap: int | None) -> None:
        self.patch, self.limits = patch, Limits(graph)
        self.values: dict[Value, Padded] = {}
        self.pointers: dict[Value, Pointer] = {}
        """For results that are still to come."""
        self.cap = cap
        """The user's limit, for rows that have none."""
        self.is_capped = False
        self.is_uncapped = False
        """An NMS has as many steps as there are boxes."""
        self._by_size: dict[Size, Rows] = {}
        self._interned: dict[Hashable, Rows] = {}
        self._whole: set[Rows] = set()

    def __getitem__(self, value: Value) -> Padded:
        if value in self.values:
            return self.values[value]
        dtype, shape, _ = self.limits.known[value]
        is_inlined = value.is_literal and value.graph not in self.patch.graph.lineage()
        x = self.patch.expr(value.constant if is_inlined else value, dtype)
        if shape is not None:
            x.shape = protos.fixed_sizes(shape)
        return Padded(x)

    def operands(self, node: Node) -> list[Padded]:
        return [self[value] for value in node.inputs if value]

    def copy(self, node: Node, changed: dict[int, Expr] = {}, **attributes: object) -> list[Expr]:  # noqa: B006
        given = {slot: self[value].data for slot, value in enumerate(node.inputs) if value}
        return self.patch.copy(node, given | changed, None, **attributes)

    def shape(self, value: Value) -> tuple[Size, ...]:
        shape = self.limits.known[value].shape
        if shape is None:
            raise CannotFixError(f"the rank of '{value.name}' is not known")
        return shape

    def axis(self, node: Node, default: int = 0) -> int:
        return int(node.attr("axis", default) % len(self.shape(node.input())))

    def param(self, node: Node, name: str, slot: int, default: Sequence[int] = ()) -> list[int]:
        value = node.optional_input(slot)
        found = self.limits.elements(value) if value else node.attr(name, default)
        if not all(isinstance(each, int) for each in found):
            raise CannotFixError(f"'{node.label}' needs constant {name}")
        return list(found)  # type: ignore[arg-type]

    def size(self, size: int) -> Expr:
        return self.patch.expr(ints([size]))

    def element(self, value: Value, at: int = 0) -> Expr:
        """One number of a small tensor when the model runs, as a size."""
        known = self.limits.elements(value)[at]
        if isinstance(known, int):
            return self.size(int(np.clip(known, -(2**31) + 1, 2**31 - 1)))
        return self[value].data.cast(np.int64).reshape(-1).gather(ints([at]))

    def plain_element(self, value: Value, at: int) -> Expr:
        """Likewise one that follows no data, though the others beside it may."""
        sizes, known = self[value].at_bounds, self.limits.elements(value)
        if isinstance(known[at], int) or not self.limits.follows_rows(known):
            return self.element(value, at)
        if sizes is None:
            raise CannotFixError(f"the sizes in '{value.name}' cannot be told apart")
        return sizes.cast(np.int64).reshape(-1).gather(ints([at]))

    def interned(self, key: Hashable, rows: Rows) -> Rows:
        """Tensors line up with no further work if their rows are one object."""
        if key not in self._interned:
            self._interned[key] = rows
            self._by_size.setdefault(rows.size, rows)
        return self._interned[key]

    def selected(self, key: Hashable, among: Rows, mask: Callable[[], Expr]) -> Rows:
        def live() -> Expr:
            return mask() if self.is_whole(among) else mask() & among.live

        most = self.limits.most(among.size)
        size = self.limits.count(number(among.slots) if most is None else most)
        return self.interned(key, Rows(size, among.slots, live, is_limited=among.is_limited))

    def rows(self, value: Value, axis: int, x: Padded | None = None) -> Rows:
        """Those of any axis. In an ordinary one every slot is live."""
        x = x or self[value]
        if axis in x.rows:
            return x.rows[axis]
        return self.whole(self.shape(value)[axis], x.data.size(axis))

    def whole(self, size: Size, slots: Expr) -> Rows:
        rows = self._interned.setdefault(("whole", size), Rows.counted(size, slots, slots))
        self._whole.add(rows)
        return rows

    def is_whole(self, rows: Rows) -> bool:
        return rows in self._whole

    def ragged(self, x: Padded) -> Padded:
        """Without the axes that turned out to be ordinary."""
        return replace(x, rows={at: rows for at, rows in x.rows.items() if not self.is_whole(rows)})

    def sized(self, node: Node, size: Size, count: Expr, slots: Expr | None = None) -> Rows:
        """The rows for a size that the graph computes. `slots` are enough in any case."""
        if isinstance(size, int):
            return self.whole(size, self.size(size))
        if size in self._by_size:
            return self._by_size[size]
        most, is_limited = self.limits.most(size), True
        if most is None and slots is None and self.cap:
            most, count, self.is_capped = self.cap, count.at_most(self.cap), True
        if most is not None:
            slots = self.size(max(most, 1))
        elif slots is not None:
            is_limited = False
        else:
            raise CannotFixError(
                f"the graph gives no bound for the size of '{node.label}'; give --max-detections"
            )
        rows = Rows.counted(size, slots, count, is_limited)
        return self.interned(size, rows)

    def repeated(self, outer: int, rows: Rows, inner: int) -> Rows:
        """The rows of three axes that are merged into one."""
        if outer == inner == 1:
            return rows

        def live() -> Expr:
            return rows.live.unsqueeze(0, 2).expand(outer, rows.slots, inner).reshape(-1)

        times, is_packed = outer * inner, rows.is_packed and outer == 1
        size, slots, count = rows.size * times, rows.slots * times, rows.count * times
        made = Rows(size, slots, live, count, is_packed, rows.is_limited)
        return self.interned((outer, rows, inner), made)

    def aligned(self, parts: Sequence[tuple[Padded, int, Rows]]) -> tuple[list[Padded], Rows]:
        """Tensors that have as many rows along an axis of each, or only one, in the same slots."""
        distinct = list(dict.fromkeys(rows for *_, rows in parts))
        if len({rows.size for rows in distinct}) == 1:
            return [x.laid_out(axis, rows, distinct[0]) for x, axis, rows in parts], distinct[0]
        common = next((rows for rows in distinct if isinstance(rows.size, int)), None)
        if common is None:
            slots, count = distinct[0].slots, distinct[0].count
            for rows in distinct[1:]:
                slots, count = slots.at_least(rows.slots), count.equals(1).where(rows.count, count)
            is_limited = all(rows.is_limited for rows in distinct)
            made = Rows.counted(self.limits.count(number(slots)), slots, count, is_limited)
            common = self.interned(frozenset(distinct), made)
        return [
            x.laid_out(axis, rows, common)
            if rows is common
            else x.taken(axis, rows, common.positions.at_most(rows.count - 1), common)
            for x, axis, rows in parts
        ], common

    def line_up(self, places: Sequence[tuple[Value, int]], given: dict[Value, Padded]) -> Rows:
        """`aligned` for operands, which are updated in `given`."""
        parts = [(given[v], axis, self.rows(v, axis, given[v])) for v, axis in places]
        moved, rows = self.aligned(parts)
        given.update((value, x) for (value, _), x in zip(places, moved, strict=True))
        return rows
