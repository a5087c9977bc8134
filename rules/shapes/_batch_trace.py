"""Follows the batch through a graph, and finds the constants that hold its size.

Shapes are propagated twice, at the frozen size and at a multiple of it. The axis that grows
holds the batch, and a node whose result does not grow as it should needs a repair.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import (
    Array,
    CannotFixError,
    Expr,
    Index,
    Node,
    Operand,
    Patch,
    Propagation,
    ShapeConflictError,
    Value,
    inputs,
    ints,
    is_float,
    operators,
    static,
)

_GROWTH = 7
# The batch axis of inputs that must have as many rows as the node's first one.
_PER_SAMPLE_SLOTS = {
    "LSTM": {4: 0, 5: 1, 6: 1},
    "GRU": {4: 0, 5: 1},
    "RNN": {4: 0, 5: 1},
    "GridSample": {1: 0},
}


class Place(NamedTuple):
    """The batch is a factor of `axis`, which is laid out as [outer, batch, the rest]."""

    axis: int
    outer: int = 1


class Repair(NamedTuple):
    at_larger_batch: Array | tuple[int, ...]
    """The operand's contents, or its shape, for the second propagation."""
    build: Callable[[Patch, Expr], Operand]
    """Makes the new operand from the run-time batch size."""


class BatchTrace:
    def __init__(self, model: Index, axes: dict[Value, int], batch: int) -> None:
        self.batch = batch
        self.places = {value: Place(axis) for value, axis in axes.items()}
        self.repairs: dict[Node, dict[int, Repair]] = {}
        self.base = Propagation(model, sizes_at(model, axes, batch))
        self.large = Propagation(model, sizes_at(model, axes, batch * _GROWTH))
        for node in model.graph.nodes:
            try:
                self.base.step(node)
                self._visit(node)
            except ShapeConflictError as error:
                raise CannotFixError(f"'{node.label}' works for one batch size only") from error

    def _visit(self, node: Node) -> None:
        sources = [value for value in node.inputs if value in self.places]
        place = self.places[sources[0]] if sources and sources[0] else None
        repairs: dict[int, Repair] = {}
        if node.op == "Reshape" and node.input() in self.places and place:
            place, repairs = self._reshape(node, place)
        elif self._indexes_one_batch(node):
            repairs = {1: self._index_repair(node)}
        elif sources:
            repairs = dict(self._operand_repairs(node))
        if place and self._runs_along_batch(node):
            raise CannotFixError(f"'{node.label}' mixes the samples of a batch")
        if repairs:
            self.repairs[node] = repairs
        self.large.step(node, {slot: each.at_larger_batch for slot, each in repairs.items()})

        for value in node.results:
            before, after = self.base.shape(value), self.large.shape(value)
            if before is None or after is None:
                if (place or node.subgraphs) and node.op not in ("Shape", "Size"):
                    self.places[value] = Place(0)  # a guess, which verification tests
                continue
            grown = [at for at, (a, b) in enumerate(zip(before, after, strict=False)) if a != b]
            if len(grown) == 1 and after == _grown(before, grown[0]):
                self.places[value] = Place(grown[0], place.outer if place else 1)
            elif before != after or (place and node.op not in ("Shape", "Size", "CastLike")):
                raise CannotFixError(f"'{node.label}' mixes or drops the samples of a batch")

    def _reshape(self, node: Node, place: Place) -> tuple[Place, dict[int, Repair]]:
        data, result = self.base.shape(node.input()), self.base.shape(node.output)
        target = self.base.contents(node.input(1))
        if data is None or result is None or target is None:
            guess = guessed_target(node, self.batch)
            return Place(0), {} if guess is None else {1: Repair(guess, lambda *_: guess)}
        candidates = self._landing_places(math.prod(data[: place.axis]) * place.outer, result)
        if not candidates:
            raise CannotFixError(f"'{node.label}' mixes the samples of a batch")
        with suppress(ShapeConflictError):
            self.large.step(node)
            # A computed target knows where the batch goes; a -1 may swallow it by accident.
            follows = not self._is_frozen(node.input(1))
            has_own_axis = result[candidates[0].axis] == self.batch
            for candidate in candidates if follows or not has_own_axis else candidates[:1]:
                if self.large.shape(node.output) == _grown(result, candidate.axis):
                    return candidate, {}
        axis = candidates[0].axis
        grown = ints(_grown(result, axis))
        constant, shape = node.input(1).constant, node.output.shape or ()
        if constant is not None:
            new = constant.copy()
            copies = axis == place.axis and data[axis] == result[axis] == self.batch
            others = [at for at in np.flatnonzero(new == -1) if at != axis]
            if copies and not node.attr("allowzero"):
                new[axis] = 0
                return candidates[0], {1: Repair(grown, lambda *_: new)}
            if all(at < len(shape) and isinstance(shape[at], int) for at in others):
                new[others], new[axis] = [result[at] for at in others], -1
                return candidates[0], {1: Repair(grown, lambda *_: new)}
        if target[axis] <= 0:
            raise CannotFixError(f"the size that '{node.label}' freezes cannot be told apart")
        return candidates[0], {1: Repair(grown, partial(self._scaled, node.input(1), axis))}

    def _is_frozen(self, sizes: Value) -> bool:
        before, after = self.base.contents(sizes), self.large.contents(sizes)
        return before is not None and after is not None and np.array_equal(before, after)

    def _landing_places(self, preceding: int, result: tuple[int, ...]) -> list[Place]:
        """Where a batch that follows `preceding` elements can lie in a shape, likeliest first."""
        places = []
        for axis, size in enumerate(result):
            outer, left_over = divmod(preceding, math.prod(result[:axis]) or 1)
            if outer and not left_over and size % (outer * self.batch) == 0:
                places.append(Place(axis, outer))

        # With a batch of 1 there are several. An axis of its own is best, and features worst.
        def rank(place: Place) -> tuple[bool, bool, bool]:
            is_features = place.axis == len(result) - 1
            return result[place.axis] != self.batch, is_features, place.outer > 1

        return sorted(places, key=rank)

    def _operand_repairs(self, node: Node) -> Iterator[tuple[int, Repair]]:
        slot, source = next((s, v) for s, v in enumerate(node.inputs) if v and v in self.places)
        shape, result = self.base.shape(source), self.base.shape(node.output)
        if shape is None or result is None:
            return
        axis = self.places[source].axis
        from_end = axis - len(shape)
        if node.op in ("Resize", "Expand") and slot == 0:
            slot = 1 if node.op == "Expand" else 3
            sizes = node.optional_input(slot)
            frozen = self.base.contents(sizes) if sizes else None
            if sizes and frozen is not None and -from_end <= frozen.size and not node.attr("axes"):
                entry = frozen.size + from_end
                if self._is_frozen(sizes) and (node.op == "Resize" or frozen[entry] > 1):
                    grown = ints(_grown(tuple(frozen), entry))
                    yield slot, Repair(grown, partial(self._scaled, sizes, entry))
            return
        broadcasts = node.op in operators.BROADCASTING
        if broadcasts or (node.op == "Concat" and node.attr("axis") % len(shape) != axis):
            wanted = dict.fromkeys(range(len(node.inputs)), from_end)
        else:
            wanted = _PER_SAMPLE_SLOTS.get(node.op, {})
        for slot, at in wanted.items():
            value = node.optional_input(slot)
            sizes_now = self.base.shape(value) if value and value not in self.places else None
            if value and sizes_now and -at <= len(sizes_now) and sizes_now[at] > broadcasts:
                at %= len(sizes_now)
                build = partial(self._spread, value, sizes_now, at)
                yield slot, Repair(_grown(sizes_now, at), build)

    def _runs_along_batch(self, node: Node) -> bool:
        """These keep their shape, so only their axis shows it."""
        x = node.optional_input(0)
        if x is None or x not in self.places or not (shape := self.base.shape(x)):
            return False
        axes = node.param("axis", 1, []) if node.op == "CumSum" else []
        if node.op in ("Hardmax", "LogSoftmax", "LpNormalization", "Softmax"):
            axes = [node.attr("axis", -1)]
        return any(axis % len(shape) == self.places[x].axis for axis in axes or ())

    def _indexes_one_batch(self, node: Node) -> bool:
        """A gather along the batch, whose indices do not count the samples."""
        if node.op not in ("Gather", "GatherND") or node.attr("batch_dims"):
            return False
        shape, indices = self.base.shape(node.input()), self.base.shape(node.input(1))
        if not shape or len(indices or ()) <= (node.op == "GatherND"):
            return False
        if self.places.get(node.input()) != Place(node.attr("axis", 0) % len(shape)):
            return False

        def passes(user: Node, slot: int) -> bool:
            is_size = slot in operators.SHAPE_SLOTS.get(user.op, ())
            return not is_size and not is_float(user.input(slot).dtype)

        sources = inputs.upstream(node.input(1), passes)
        counts = any(v.producer and v.producer.op == "Range" and v in self.places for v in sources)
        return not counts and self.places.get(node.input(1), Place(0)).outer == 1

    def _index_repair(self, node: Node) -> Repair:
        """Each sample's indices are moved to that sample's share of the data."""
        value, place = node.input(1), self.places.get(node.input(1))
        shape, axis = self.base.shape(value) or (), place.axis if place else 0
        rows = (self.base.shape(node.input()) or ())[node.attr("axis", 0)] // self.batch
        if shape[axis] % self.batch:
            raise CannotFixError(f"'{node.label}' picks samples of a batch by their number")

        def build(patch: Patch, batch: Expr) -> Expr:
            x = patch.expr(value) if place else self._spread(value, shape, axis, patch, batch)
            share = shape[axis] // self.batch
            sample = ((batch * share).range() / share).cast(x.dtype).along(axis, len(shape))
            moved: Expr = x.modulo(rows) + sample * rows
            if node.op == "Gather":
                return moved
            is_first: Expr = patch.expr(np.arange(shape[-1]) == 0)
            return is_first.where(moved, x)

        return Repair(_grown(shape, axis), build)

    def _scaled(self, sizes: Value, entry: int, patch: Patch, batch: Expr) -> Expr:
        """A list of sizes in which one entry follows the batch."""
        whole = patch.expr(sizes, np.int64)
        before = [whole.slice(0, 0, entry)] if entry else []
        after = (
            [whole.slice(0, entry + 1)] if entry + 1 < (self.base.shape(sizes) or (0,))[0] else []
        )
        return whole.dims([*before, whole.slice(0, entry, entry + 1) * batch / self.batch, *after])

    def _spread(
        self, value: Value, shape: tuple[int, ...], axis: int, patch: Patch, batch: Expr
    ) -> Expr:
        """One sample's share of an operand, repeated for every sample."""
        rows, x = shape[axis] // self.batch, patch.expr(value)
        one = x.slice(axis, 0, rows) if self.batch > 1 else x
        repeats = x.dims([batch if at == axis else 1 for at in range(len(shape))])
        return one.op("Expand" if rows == 1 else "Tile", repeats)


def sizes_at(model: Index, axes: dict[Value, int], batch: int) -> dict[str, list[int]]:
    """Every input's sizes at one batch size, with usual sizes for other dynamic axes."""
    usual = inputs.completed_profile(model, {})
    sizes = {}
    for value in model.inputs:
        shape = usual[value.name].opt if value.name in usual else static(value.shape)
        if shape is not None:
            sizes[value.name] = [
                batch if at == axes.get(value) else n for at, n in enumerate(shape)
            ]
    return sizes


def guessed_target(node: Node, batch: int) -> Array | None:
    """For a Reshape whose input's shape is not known: a leading size that is the batch's."""
    target, shape = node.input(1).constant, node.input().shape
    leading = shape[0] if shape else None
    is_batch = leading == batch or not isinstance(leading, int)
    if target is None or target.size < 2 or target[0] != batch or not is_batch:
        return None
    if node.input().is_constant or node.attr("allowzero") or node.input().rank in (0, 1):
        return None
    return ints([0, *target[1:]])


def _grown(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], shape[axis] * _GROWTH, *shape[axis + 1 :])
