"""Does the work of a selection on every row, and keeps the results of the selected ones."""

import numpy as np

from onnxdoc.kit import (
    Array,
    CannotFixError,
    Expr,
    Node,
    Operand,
    Patch,
    Value,
    folding,
    is_float,
    operators,
    protos,
)

from ._rows import REDUCED, Place, Rows

_REARRANGING = operators.names(
    "Cast Expand Flatten Identity Max Reshape Squeeze Transpose Unsqueeze"
)


class Densifier:
    def __init__(self, rows: Rows, patch: Patch) -> None:
        self._rows, self._patch = rows, patch
        self._dense: dict[Value, Expr] = {}
        # For values that only hold coordinates: their NonZero, and which axes one row holds.
        self._coordinates: dict[Value, tuple[Node, Array]] = {}
        mask = patch.expr(rows.selection.mask)
        self._is_selected = mask.cast(bool).reshape(-1)
        self._length = mask.product(mask.sizes())

    def write(self) -> None:
        for node in self._rows.nodes:
            if node in self._rows.ends:
                self._patch.replace(node.output, self._end(node))
            else:
                self._track_coordinates(node)
                pairs = zip(node.outputs, self._on_all_rows(node), strict=True)
                self._dense |= {value: result for value, result in pairs if value}

    def _expr(self, value: Value) -> Expr:
        dtype, shape, _ = self._rows.known[value]
        if value not in self._dense:
            return self._patch.expr(value, dtype)
        x = self._patch.expr(self._dense[value].operand, dtype)
        x.shape = None if shape is None else protos.fixed_sizes(shape)
        return x

    def _live(self, value: Value) -> Expr:
        """Which elements of a value belong to selected rows, ready to broadcast over it."""
        x, place = self._expr(value), self._rows.places[value]
        return self._repeated(place, x.size(place.axis)).along(place.axis, x.rank)

    def _repeated(self, place: Place, total: Expr) -> Expr:
        if place.width == 1:
            return self._is_selected
        width = place.width if isinstance(place.width, int) else total / self._length.at_least(1)
        return self._is_selected.unsqueeze(1).expand(self._length, width).reshape(-1)

    def _on_all_rows(self, node: Node) -> list[Expr]:
        rows, patch = self._rows, self._patch
        if node.op == "NonZero":
            return [_every_position(patch.expr(node.input()))]
        if node in rows.selection.counters:
            mask, like = patch.expr(node.input()), patch.expr(node.output)
            return [mask.product(mask.sizes()).cast(like.dtype).reshape(*[1] * like.rank)]
        if node in rows.prefixes:
            live = self._repeated(rows.places[node.output], self._expr(node.input(2))).cast(
                np.int32
            )
            # The zero that is appended serves the unselected rows, even if the source is empty.
            source = patch.expr(node.input())
            padded = source.like(np.zeros(1)).concat([source], 0)
            return [padded.gather(live.op("CumSum", np.array(0, np.int64)) * live)]
        if node.op == "GatherND" and (rank := self._covered_axes(node)):
            data = patch.expr(node.input())
            return [data.reshape(data.product(data.sizes()[:rank]), *data.sizes()[rank:])]
        operands: dict[int, Operand] = {}
        for slot, value in enumerate(node.inputs):
            steers = node.output in rows.sizes or slot in operators.SHAPE_SLOTS.get(node.op, ())
            if value in self._dense and (steers or value in rows.found or value in rows.places):
                operands[slot] = self._harmless(node, slot, value)
        return patch.copy(node, operands)

    def _harmless(self, node: Node, slot: int, value: Value) -> Expr:
        """Unselected rows may hold anything, and must not index out of range or divide by 0."""
        x = self._expr(value)
        if slot != 1 or value not in self._rows.places:
            return x
        if node.op.startswith("Gather"):
            return self._live(value).where(x, 0)
        divides = node.op in ("Div", "Mod") and not is_float(x.dtype)
        return self._live(value).where(x, 1) if divides else x

    def _track_coordinates(self, node: Node) -> None:
        known = self._rows.known
        if node.op == "NonZero":
            rank = len(known[node.input()].shape or ())
            self._coordinates[node.output] = node, np.arange(rank)[:, None]
            return
        data = node.inputs if node.op in ("Concat", "Max") else node.inputs[:1]
        sources = [self._coordinates.get(value) if value else None for value in data]
        finders = {source and source[0] for source in sources}
        if None in finders or len(finders) != 1 or node.output not in self._rows.places:
            return
        arrays = [source[1] for source in sources if source]
        results: list[Array | None] = []
        if node.op in ("Concat", "Gather", "Slice"):
            others = [
                known[value].constant if value else None for value in node.inputs[len(arrays) :]
            ]
            results = [folding.fold(node.proto, [*arrays, *others])]
        elif node.op == "Split":
            ends = np.cumsum([(known[v].shape or ())[node.attr("axis", 0)] for v in node.results])
            results = list(np.split(arrays[0], ends[:-1], node.attr("axis", 0)))
        elif (
            node.op in _REARRANGING
            and len(arrays) == 1
            and str(known[node.output].dtype) in ("int32", "int64")
        ):
            results = [arrays[0]]
        for value, result in zip(node.results, results, strict=False):
            shape = list(known[value].shape or ())
            shape[self._rows.places[value].axis] = 1
            is_flat = sum(size != 1 for size in shape) <= 1 and all(
                isinstance(n, int) for n in shape
            )
            if result is not None and is_flat and result.size == max(shape):  # type: ignore[type-var]
                self._coordinates[value] = finders.copy().pop(), result.reshape(shape)  # type: ignore[assignment,arg-type]

    def _covered_axes(self, node: Node) -> int:
        """If the indices list every position of the data's first axes, in order: how many axes."""
        finder, axes = self._coordinates.get(node.input(1), (None, np.empty(0)))
        if finder is None:
            return 0
        mask, data = (self._rows.known[each.input()].shape or () for each in (finder, node))
        in_order = (
            axes.tolist() == [list(range(len(mask)))] and self._rows.places[node.input(1)].axis == 0
        )
        return len(mask) if in_order and data[: len(mask)] == mask else 0

    def _end(self, node: Node) -> Operand:
        result = self._rows.known[node.output]
        if result.constant is not None:
            return result.constant
        if result.contents is not None:
            dense = {slot: self._dense[v] for slot, v in enumerate(node.inputs) if v in self._dense}
            return self._patch.copy(node, dense)[0]
        if node.op in REDUCED:
            return self._reduced(node)
        data, indices, updates = (self._expr(node.input(slot)) for slot in range(3))
        overwrites = node.op == "ScatterND" and node.attr("reduction", "none") == "none"
        if overwrites and (rank := self._covered_axes(node)):
            mask = self._patch.expr(self._coordinates[node.input(1)][0].input()).cast(bool)
            return mask.unsqueeze(*range(rank, data.rank)).where(
                updates.reshape(*data.sizes()), data
            )
        # Unselected rows write to a spare place at the front, which is cut off again.
        axis = node.attr("axis", 0) % data.rank
        is_moved = indices.like(1)
        if node.op == "ScatterND":
            is_moved = indices.size(-1).range().equals(0).cast(indices.dtype)
        indices = self._live(node.input(1)).where(
            indices + (indices > -1).cast(indices.dtype) * is_moved, 0
        )
        spare = data.like(0).expand(
            *(1 if at == axis else size for at, size in enumerate(data.sizes()))
        )
        [written] = self._patch.copy(node, {0: spare.concat([data], axis), 1: indices, 2: updates})
        return written.slice(axis, 1)

    def _reduced(self, node: Node) -> Expr:
        x, live = self._expr(node.input()), self._live(node.input())
        neutral = REDUCED[node.op]
        if not is_float(x.dtype) and node.op not in ("ReduceSum", "ReduceProd"):
            raise CannotFixError(f"'{node.label}' reduces integers, which have no neutral value")
        axes, keep = self._rows.reduced_axes(node), node.attr("keepdims", 1)
        if node.op != "ReduceMean":
            return live.where(x, neutral).reduce(node.op.removeprefix("Reduce"), axes, keep)
        wide = x.cast(np.promote_types(x.dtype, np.float32))
        counts = live.cast(wide.dtype).expand(*x.sizes()).reduce("Sum", axes, keep)
        return (live.where(wide, 0).reduce("Sum", axes, keep) / counts.at_least(1)).cast(x.dtype)


def _every_position(mask: Expr) -> Expr:
    """What NonZero would return if no element were zero."""
    sizes = mask.sizes()
    flat = mask.product(sizes).range().unsqueeze(0)
    rows = []
    for axis, size in enumerate(sizes):
        steps = flat / mask.product(sizes[axis + 1 :]).at_least(1)
        rows.append(steps - steps / size.at_least(1) * size if axis else steps)
    return rows[0].concat(rows[1:], 0)
