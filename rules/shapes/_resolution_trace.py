"""Follows an image's height and width through a graph, and finds the constants that hold them.

Shapes are propagated at the frozen size and at another. A Reshape, a Resize or a pool that was
written for the frozen one is repaired, and any other constant that does not fit is named.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from onnxdoc.kit import (
    SLICE_END,
    CannotFixError,
    Expr,
    Fact,
    Index,
    Node,
    Patch,
    Propagation,
    ShapeConflictError,
    Value,
    dims_text,
    inputs,
    ints,
)

Sizes = Mapping[str, list[int]]


class Extent(NamedTuple):
    """A size as the product of some axes of a tensor, times a factor."""

    value: Value
    axes: tuple[int, ...]
    factor: int = 1

    def expr(self, patch: Patch) -> Expr:
        shape = patch.shape_of(patch.expr(self.value))
        return shape.product([shape.gather(ints([axis])) for axis in self.axes]) * self.factor


class ResolutionTrace:
    def __init__(self, model: Index, before: Sizes, after: Sizes, frozen: str) -> None:
        self.old, self.new = Propagation(model, before), Propagation(model, after)
        self.repairs: dict[Node, Callable[[Patch], None]] = {}
        self._frozen = frozen
        self._maps: dict[tuple[int, ...], tuple[Value, int]] = {}
        """For each height and width seen so far, a tensor that has them, and the axis of the height."""
        for value in model.inputs:
            self._note(value)
        for node in model.graph.nodes:
            try:
                self.old.step(node)
            except ShapeConflictError as error:
                raise CannotFixError(f"'{node.label}' does not run as it is ({error})") from error
            try:
                self._visit(node)
            except ShapeConflictError as error:
                raise self._refusal(node) from error
            for value in node.results:
                self._note(value)
        for node in self.new.conflicts.keys() - self.old.conflicts.keys():
            raise self._refusal(node)

    def changed(self, value: Value) -> list[int]:
        pairs = zip(self.old.shape(value) or (), self.new.shape(value) or (), strict=False)
        return [axis for axis, (a, b) in enumerate(pairs) if a != b]

    def _note(self, value: Value) -> None:
        shape = self.old.shape(value) or ()
        if len(shape) == 4 and self.changed(value) in ([1, 2], [2, 3]):
            axis = self.changed(value)[0]
            self._maps.setdefault(shape[axis : axis + 2], (value, axis))

    def _is_frozen(self, value: Value | None) -> bool:
        before, after = (value and each[value].elements for each in (self.old, self.new))
        return before is not None and before == after

    def _visit(self, node: Node) -> None:
        x = node.optional_input(0)
        changed = self.changed(x) if x else []
        slot = {"Reshape": 1, "Resize": 3}.get(node.op)
        if slot and self._is_frozen(node.optional_input(slot)) and self.old.shape(node.output):
            extents = dict(self._reshape(node) if node.op == "Reshape" else self._resize(node))
            if extents:
                self._resized(node, slot, extents)
                return
        if x and changed == [2, 3] and self._pools_everything(node):
            self.repairs[node] = lambda patch: patch.replace(
                node.output, patch.expr(x).op(f"Global{node.op}")
            )
            batch, channels, *_ = self.new[x].shape or ()
            self.new.facts[node.output] = Fact(self.new[x].dtype, (batch, channels, 1, 1))
            return
        if changed and self._picks_fixed_places(node, changed):
            raise self._refusal(node)
        self.new.step(node)

    def _pools_everything(self, node: Node) -> bool:
        is_pool = node.op in ("AveragePool", "MaxPool") and len(node.results) == 1
        is_whole = node.attr("kernel_shape") == list((self.old.shape(node.input()) or ())[2:])
        return is_pool and is_whole and not any(node.attr("pads", ()))

    def _picks_fixed_places(self, node: Node, changed: list[int]) -> bool:
        """These would still run, on the wrong part of the map."""
        shape = self.old.shape(node.input()) or ()
        if node.op == "Gather" and node.attr("axis", 0) % len(shape) in changed:
            return node.input(1).is_constant and (node.input(1).size or 0) > 1
        if node.op != "Slice" or not self._is_frozen(node.optional_input(2)):
            return False
        ends = self.old[node.input(2)].elements or []
        axes = node.param("axes", 3, range(len(ends))) or ()
        pairs = zip(axes, ends, strict=False)
        return any(axis % len(shape) in changed and 1 < end < SLICE_END for axis, end in pairs)

    def _reshape(self, node: Node) -> Iterator[tuple[int, Extent]]:
        x, changed = node.input(), self.changed(node.input())
        before, after = self.old.shape(x) or (), self.old.shape(node.output) or ()
        for sources, axes in _groups(before, after) if changed else ():
            moving = [axis for axis in sources if axis in changed]
            if not moving:
                continue
            steady = math.prod(before[axis] for axis in sources if axis not in changed)
            pairs = [at for at in axes[:-1] if after[at : at + 2] in self._maps]
            pairs = [
                at
                for at in pairs
                if math.prod(after[a] for a in axes) == steady * after[at] * after[at + 1]
            ]
            if len(axes) == 1:
                yield axes[0], Extent(x, tuple(sources))
            elif pairs:
                value, first = self._maps[after[pairs[-1] : pairs[-1] + 2]]
                yield from ((pairs[-1] + n, Extent(value, (first + n,))) for n in (0, 1))
            elif len(moving) == 1 and (
                same := [at for at in axes if after[at] == before[moving[0]]]
            ):
                yield same[-1], Extent(x, tuple(moving))
            else:
                raise self._refusal(node)

    def _resize(self, node: Node) -> Iterator[tuple[int, Extent]]:
        before, after = self.old.shape(node.input()) or (), self.old.shape(node.output) or ()
        changed = self.changed(node.input())
        first = changed[0] if len(changed) == 2 else 2
        if node.attr("axes") and (changed or after[2:] in self._maps):
            raise self._refusal(node)
        if after[first : first + 2] in self._maps:
            value, axis = self._maps[after[first : first + 2]]
            yield from ((first + n, Extent(value, (axis + n,))) for n in (0, 1))
        elif all(after[axis] % before[axis] == 0 for axis in changed):
            yield from (
                (at, Extent(node.input(), (at,), after[at] // before[at])) for at in changed
            )

    def _resized(self, node: Node, slot: int, extents: dict[int, Extent]) -> None:
        written = self.old[node.input(slot)].elements or []
        sizes = list(self.old.shape(node.output) or ())
        for axis, (value, axes, factor) in extents.items():
            sizes[axis] = math.prod((self.new.shape(value) or ())[at] for at in axes) * factor
        with suppress(ShapeConflictError):  # as with a -1 in the right place
            self.new.step(node)
            if self.new.shape(node.output) == tuple(sizes):
                return
        self.new.step(node, {slot: ints(sizes)})

        def repair(patch: Patch) -> None:
            given = patch.expr(node.input(slot))
            dims = [
                extents[at].expr(patch) if at in extents else given.gather(ints([at]))
                for at in range(len(written))
            ]
            patch.update(node, {slot: given.dims(dims)})

        self.repairs[node] = repair

    def _refusal(self, node: Node) -> CannotFixError:
        fixed = inputs.independent_of_data(Index.of(node))
        steady = [
            v
            for v in node.inputs
            if v and (v.is_literal or v.producer in fixed) and not self.changed(v)
        ]
        sources = (
            each
            for value in steady
            for each in inputs.upstream(value, lambda n, _: n.op != "Shape")
        )
        stored = max((v for v in sources if v.is_literal), key=lambda v: v.size or 0, default=None)
        if stored is None:
            return CannotFixError(
                f"'{node.label}' ({node.op}) cannot take that size; try a multiple of the model's stride"
            )
        return CannotFixError(
            f"the constant '{stored.name}' ({dims_text(stored.shape)}), which '{node.label}' "
            f"({node.op}) reads, was made for {self._frozen}"
        )


def _groups(
    before: tuple[int, ...], after: tuple[int, ...]
) -> Iterator[tuple[list[int], list[int]]]:
    """The runs of axes that a Reshape turns into each other, without those of size 1."""
    left, right = (
        [axis for axis, size in enumerate(each) if size != 1] for each in (before, after)
    )
    while left and right:
        sources, axes = [left.pop(0)], [right.pop(0)]
        while (a := math.prod(before[at] for at in sources)) != (
            b := math.prod(after[at] for at in axes)
        ):
            (sources if a < b else axes).append((left if a < b else right).pop(0))
        yield sources, axes
