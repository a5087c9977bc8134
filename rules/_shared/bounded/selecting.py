"""The operators that choose rows by their contents: NonZero, Compress and TopK."""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, Value, ints, symbols

from ..identity import identity
from .indexing import gathered
from .rows import Padded, Pointer, Rows, extreme, number
from .scope import Scope, handles, unsupported


def _line(scope: Scope, node: Node, value: Value) -> Rows:
    """The rows of a tensor's elements, taken in one line."""
    x, shape = scope[value], scope.shape(value)
    if len(shape) == 1:
        return scope.rows(value, 0)
    if not x.rows:
        return scope.whole(symbols.product(shape), x.data.product(x.data.sizes()))
    [axis, *others] = x.rows
    outer, inner = symbols.product(shape[:axis]), symbols.product(shape[axis + 1 :])
    if others or not (isinstance(outer, int) and isinstance(inner, int)):
        raise unsupported(node)
    return scope.repeated(outer, x.rows[axis], inner)


def _chosen(scope: Scope, mask: Value, among: Rows) -> Rows:
    x = scope[mask].data
    return scope.selected(identity(mask), among, lambda: x.cast(bool).reshape(among.slots))


@handles("NonZero")
def _non_zero(scope: Scope, node: Node) -> Padded:
    mask = node.input()
    if not scope.shape(mask):
        raise unsupported(node)
    among = _line(scope, node, mask)
    rows, axes = _chosen(scope, mask, among), range(len(scope.shape(mask)))
    if len(axes) == 1:
        pointer = Pointer(among, among.positions.unsqueeze(0), rows)
        return Padded(among.ranks.unsqueeze(0), {1: rows}, pointer)
    sizes = scope[mask].data.sizes()
    coordinates = []
    for axis in axes:
        own = scope.rows(mask, axis).ranks.along(axis, len(axes))
        coordinates.append(own.expand(*sizes).reshape(1, among.slots))
    return Padded(coordinates[0].concat(coordinates[1:], 0), {1: rows})


@handles("Compress")
def _compress(scope: Scope, node: Node) -> Padded:
    x, mask, is_flat = scope[node.input()], node.input(1), node.attr("axis") is None
    axis, among = 0 if is_flat else scope.axis(node), scope.rows(mask, 0)
    source = _line(scope, node, node.input()) if is_flat else scope.rows(node.input(), axis)
    x = x.moved(lambda each: each.reshape(-1), {0: source}) if is_flat else x
    rows = _chosen(scope, mask, among)
    # The mask may be shorter than the axis, or longer and false there.
    picks = among.ranks.at_most(source.slots - 1)
    return gathered(
        scope, x, axis, source, Padded(picks, {0: rows}, Pointer(among, among.positions, rows))
    )


def top(x: Padded, axis: int, count: int, is_largest: bool, patch: Patch) -> tuple[Expr, Expr]:
    """The values and slots of the first `count` places, however few rows there are."""
    keys, length = x.keys(axis, is_largest), x.data.size(axis)
    is_short = (number(length) or 0) < count
    if is_short:
        sizes = [count if at == axis else size for at, size in enumerate(keys.sizes())]
        keys = keys.concat([keys.like(extreme(keys.dtype, is_largest)).expand(*sizes)], axis)
    _, slots = patch.add("TopK", keys, ints([count]), outputs=2, axis=axis, largest=int(is_largest))
    source = x.data
    if is_short and number(length):
        slots = slots.at_most(length - 1)
    elif is_short:  # it may be empty
        source = source.concat([keys.slice(axis, -count)], axis)
    if source.rank == 1:
        return source.gather(slots), slots
    return source.op("GatherElements", slots, axis=axis), slots


@handles("TopK")
def _top_k(scope: Scope, node: Node) -> list[Padded]:
    x, axis, limits = scope[node.input()], scope.axis(node, -1), scope.limits
    [wanted] = limits.elements(node.input(1))
    if axis not in x.rows and not limits.follows_data([wanted]):
        count = scope.plain_element(node.input(1), 0)
        return [Padded(each, x.rows) for each in scope.copy(node, {1: count})]
    source = scope.rows(node.input(), axis)
    rows = scope.sized(node, wanted, scope.element(node.input(1)), source.slots).packed
    if (most := number(rows.slots)) is None:
        if not (most := limits.most(rows.size)):
            raise CannotFixError(f"the graph gives no fixed bound for the K of '{node.label}'")
        rows = Rows.counted(rows.size, scope.size(most), rows.count, rows.is_limited)
    values, slots = top(x, axis, most, bool(node.attr("largest", 1)), scope.patch)
    slots = slots if number(source.slots) else slots.at_most(source.slots - 1)
    numbers = slots if source.is_packed else source.ranks.gather(slots)
    axes = {**x.rows, axis: rows}
    return [Padded(values, axes), Padded(numbers.cast(np.int64), axes, Pointer(source, slots))]
