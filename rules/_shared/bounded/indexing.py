"""Gathers and scatters. Spare slots must neither index out of range nor write anywhere."""

from dataclasses import replace

import numpy as np

from onnxdoc.kit import Expr, Node

from .rows import Padded, Pointer, Rows, choose
from .scope import Scope, handles, unsupported


def _slots(scope: Scope, indices: Padded, rows: Rows) -> Expr:
    """The slots of the rows that are indexed."""
    if indices.pointer and indices.pointer.into is rows:
        return indices.pointer.slots
    if scope.is_whole(rows):
        return indices.filled(0)
    x = indices.data.cast(np.int64)
    return rows.slots_of((x < 0).where(x + rows.count.squeeze(0), x))


def _lists_all(indices: Padded, rows: Rows, axis: int) -> bool:
    """Whether the indices along this axis are the slots of `rows` in turn."""
    pointer = indices.pointer
    own = indices.rows.get(axis)
    return bool(pointer and own and pointer.into is rows and pointer.own is own)


def gathered(scope: Scope, x: Padded, axis: int, source: Rows, indices: Padded) -> Padded:
    shift = indices.data.rank - 1
    rows = {at + shift * (at > axis): each for at, each in x.rows.items() if at != axis}
    rows |= {axis + at: each for at, each in indices.rows.items()}
    pointer = x.pointer
    if not shift and _lists_all(indices, source, 0):
        own = rows[axis] if pointer and pointer.own is source else None
        return Padded(x.data, rows, pointer and replace(pointer, own=own))
    slots = _slots(scope, indices, source)
    if pointer and pointer.own is source and x.data.rank == 1:  # a list of all slots
        slots = slots.cast(np.int64)
        is_plain = pointer.into.is_packed
        found = slots.cast(x.data.dtype) if is_plain else x.data.gather(slots)
        return Padded(found, rows, Pointer(pointer.into, slots))
    return x.moved(lambda each: each.gather(slots, axis), rows)


@handles("Gather")
def _gather(scope: Scope, node: Node) -> Padded:
    axis, (x, indices) = scope.axis(node), scope.operands(node)
    return gathered(scope, x, axis, scope.rows(node.input(), axis), indices)


def _columns(scope: Scope, node: Node, indices: Padded) -> list[Padded]:
    """The coordinates of a GatherND or a ScatterND, one tensor for each axis."""
    depth, last = scope.shape(node.input(1))[-1], indices.data.rank - 1
    if not isinstance(depth, int) or node.attr("batch_dims"):
        raise unsupported(node)
    if depth > 1:
        return [Padded(indices.data.gather(at, last), indices.rows) for at in range(depth)]
    column = indices.moved(lambda each: each.squeeze(last), indices.rows)
    if indices.pointer and column.pointer:
        column = replace(column, pointer=replace(column.pointer, own=indices.pointer.own))
    return [column]


@handles("GatherND")
def _gather_nd(scope: Scope, node: Node) -> Padded:
    x, indices = scope.operands(node)
    columns = _columns(scope, node, indices)
    sources = [scope.rows(node.input(), axis) for axis in range(len(columns))]
    if len(columns) == 1:
        return gathered(scope, x, 0, sources[0], columns[0])
    first, *others = (_slots(scope, *each) for each in zip(columns, sources, strict=True))
    shift = first.rank - len(columns)
    rows = {at + shift: each for at, each in x.rows.items() if at >= len(columns)}
    return Padded(x.data.op("GatherND", first.stack(others, first.rank)), rows | dict(indices.rows))


def _beside(scope: Scope, node: Node, x: Padded, indices: Padded, axis: int) -> Padded:
    """Off its axis, an element-wise gather or scatter pairs each row with that of the same number."""
    for at in sorted({*x.rows, *indices.rows} - {axis}):
        x = x.laid_out(at, scope.rows(node.input(), at, x), scope.rows(node.input(1), at, indices))
    return x


@handles("GatherElements")
def _gather_elements(scope: Scope, node: Node) -> Padded:
    axis, (x, indices) = scope.axis(node), scope.operands(node)
    slots = _slots(scope, indices, scope.rows(node.input(), axis))
    x = _beside(scope, node, x, indices, axis)
    return Padded(scope.copy(node, {0: x.data, 1: slots})[0], indices.rows)


def _diverted(slots: Expr, indices: Padded, source: Rows, spares: Expr) -> Expr:
    """For a tensor with some more slots in front, to the first of which the spare rows write."""
    slots = slots.cast(np.int64)
    moved = (slots < 0).where(slots + source.slots.squeeze(0), slots) + spares.squeeze(0)
    return Padded(moved, indices.rows).filled(0)


def _with_spares(x: Expr, axis: int, spares: Expr) -> Expr:
    sizes = [spares if at == axis else size for at, size in enumerate(x.sizes())]
    return x.like(0).expand(*sizes).concat([x], axis)


@handles("ScatterElements")
def _scatter_elements(scope: Scope, node: Node) -> Padded:
    axis, (x, indices, updates) = scope.axis(node), scope.operands(node)
    shape, source = scope.shape(node.input()), scope.rows(node.input(), axis)
    for at in sorted({*updates.rows, *indices.rows}):
        own, wanted = scope.rows(node.input(2), at), scope.rows(node.input(1), at)
        updates = updates.laid_out(at, own, wanted)
    others = [at for at in range(len(shape)) if at != axis]
    covers = all(scope.shape(node.input(1))[at] == shape[at] for at in others)
    if not covers and any(at in x.rows or at in indices.rows for at in others):
        raise unsupported(node)
    x = _beside(scope, node, x, indices, axis)
    if covers and _lists_all(indices, source, axis) and node.attr("reduction", "none") == "none":
        return Padded(choose(indices.live(axis), updates.data, x.data), x.rows)
    spares = indices.data.size(axis)  # TensorRT takes no more indices than data along any axis
    slots = _diverted(_slots(scope, indices, source), indices, source, spares)
    [result] = scope.copy(node, {0: _with_spares(x.data, axis, spares), 1: slots, 2: updates.data})
    return Padded(result.slice(axis, spares), x.rows)


@handles("ScatterND")
def _scatter_nd(scope: Scope, node: Node) -> Padded:
    x, indices, updates = scope.operands(node)
    columns, leading = _columns(scope, node, indices), indices.data.rank - 1
    sources = [scope.rows(node.input(), axis) for axis in range(x.data.rank)]
    wanted = [*(scope.rows(node.input(1), at) for at in range(leading)), *sources[len(columns) :]]
    for at, rows in enumerate(wanted):
        if at in updates.rows or not scope.is_whole(rows):
            updates = updates.laid_out(at, scope.rows(node.input(2), at, updates), rows)
    is_plain = len(columns) == leading == 1 and node.attr("reduction", "none") == "none"
    if is_plain and _lists_all(columns[0], sources[0], 0):
        return Padded(choose(updates.live(0), updates.data, x.data), x.rows)
    first, *others = (_slots(scope, *each) for each in zip(columns, sources, strict=False))
    slots = _diverted(first, columns[0], sources[0], scope.size(1)).stack(others, leading)
    [result] = scope.copy(
        node, {0: _with_spares(x.data, 0, scope.size(1)), 1: slots, 2: updates.data}
    )
    return Padded(result.slice(0, 1), x.rows)
