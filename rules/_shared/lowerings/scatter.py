"""Scatters: small ones by comparing every position with every index, and others by sorting."""

from collections.abc import Callable

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, Value, is_float, lowers

from ..operands import operands
from ..segments import MERGES, grouped, neutral, reduced_windows
from .indexing import flat_index, from_start, have_same_size, last_size, positions_along
from .padding import pad_axis

_Scatter = Callable[[Node, Patch, Expr, Expr, Expr], Expr]
_MAX_COMPARISONS = 1 << 28
_FEW_COMPARISONS = 1 << 20
_KINDS = {"add": "Sum", "mul": "Prod", "max": "Max", "min": "Min"}


def _cost(node: Node) -> str:
    if node.attr("reduction", "none") == "none":
        return "work and memory grow with the number of positions times the number of indices"
    return (
        "unless it is small, it sorts its indices in a Loop, and its memory is that of the updates"
    )


def _should_sort(reduction: str, patch: Patch, *factors: Expr) -> bool:
    """The factors give the size of the dense form."""
    total = factors[0].product(factors).constant
    can_sort = reduction != "none" and "ScatterElements" in patch.target.operators
    return can_sort and (total is None or total.item() > _FEW_COMPARISONS)


def _by_sorting(table: Expr, targets: Expr, updates: Expr, reduction: str, patch: Patch) -> Expr:
    """Row `targets[n]` of the table takes in row n of the updates."""
    order, starts, lengths = grouped(targets.cast(np.int64), table.size(0), patch)
    kind = _KINDS[reduction]
    return MERGES[kind](table, reduced_windows(updates.gather(order), starts, lengths, kind, patch))


def _require_affordable(*factors: Expr) -> None:
    total = factors[0].product(factors).constant
    if total is not None and total.item() > _MAX_COMPARISONS:
        raise CannotFixError(f"its dense form would need {total.item():,} elements")


def _last_writer(hit: Expr, writers: Expr, axis: int) -> Expr:
    return hit.where(writers.cast(np.int32), -1).reduce("Max", [axis], keep=True).cast(np.int64)


def _in_a_type_that_reduces(scatter: _Scatter) -> Callable[[Node, Patch], Expr]:
    """Narrow integers wrap around alike in INT32, and for BOOL a sum is Or, and a product And."""

    def lower(node: Node, patch: Patch) -> Expr:
        data, indices, updates = operands(node, patch, 3)
        if is_float(data.dtype) or data.dtype.itemsize >= 4:
            return scatter(node, patch, data, indices, updates)
        wide = scatter(node, patch, data.cast(np.int32), indices, updates.cast(np.int32))
        return wide > 0 if data.dtype == bool else wide.cast(data.dtype)

    return lower


@lowers("ScatterND", cost=_cost)
@_in_a_type_that_reduces
def scatter_nd(node: Node, patch: Patch, data: Expr, indices: Expr, updates: Expr) -> Expr:
    reduction, sizes, depth = node.attr("reduction", "none"), data.sizes(), last_size(indices)
    count = data.product(indices.sizes()[:-1])
    rows, width = data.product(sizes[:depth]), data.product(sizes[depth:])
    by_matmul = reduction == "add" and is_float(data.dtype)
    factors = [rows, count, *([] if by_matmul or reduction == "none" else [width])]
    listed = indices.reshape(count, depth)
    targets = [from_start(listed.gather(axis, 1), sizes[axis]) for axis in range(depth)]
    targets_flat = flat_index(targets, sizes[:depth])
    updates, table = updates.reshape(count, width), data.reshape(rows, width)
    if _should_sort(reduction, patch, *factors):
        return _by_sorting(table, targets_flat, updates, reduction, patch).reshape(*sizes)
    _require_affordable(*factors)
    if by_matmul or reduction == "none":
        hit = rows.range().unsqueeze(1).equals(targets_flat)
        if by_matmul:
            return (table + hit.cast(data.dtype) @ updates).reshape(*sizes)
        writer = _last_writer(hit, count.range(), 1)
        written = updates.gather(writer.at_least(0).squeeze(1))
        return (writer < 0).where(table, written).reshape(*sizes)
    hit = rows.range().unsqueeze(1, 2).equals(targets_flat.unsqueeze(1))
    folded = hit.where(updates, neutral(_KINDS[reduction], data, patch)).reduce(
        _KINDS[reduction], [1]
    )
    return MERGES[_KINDS[reduction]](table, folded).reshape(*sizes)


@lowers("Scatter ScatterElements", cost=_cost)
@_in_a_type_that_reduces
def scatter_elements(node: Node, patch: Patch, data: Expr, indices: Expr, updates: Expr) -> Expr:
    reduction, rank = node.attr("reduction", "none"), data.rank
    axis = node.attr("axis", 0) % rank
    count = indices.size(axis)
    if _should_sort(reduction, patch, *data.sizes(), count):
        return _elements_by_sorting(node, patch, data, indices, updates)
    _require_affordable(*data.sizes(), count)
    targets = from_start(indices, data.size(axis))
    # On the other axes the indices may cover only the start of the data.
    for other in range(rank):
        if other != axis and not have_same_size(data, indices, other):
            size = indices.size(other)
            gap = (size.like(np.zeros(1)), data.size(other) - size)
            targets = pad_axis(targets, other, size, gap, fill=-1)
            updates = pad_axis(updates, other, size, gap, fill=0)
    hit = positions_along(data, axis, rank + 1).equals(targets.unsqueeze(axis))
    if reduction != "none":
        spread = hit.where(updates.unsqueeze(axis), neutral(_KINDS[reduction], data, patch))
        return MERGES[_KINDS[reduction]](data, spread.reduce(_KINDS[reduction], [axis + 1]))
    writers = count.range().along(axis + 1, rank + 1)
    writer = _last_writer(hit, writers, axis + 1)
    written = writers.equals(writer).where(updates.unsqueeze(axis), 0).reduce("Sum", [axis + 1])
    return (writer.squeeze(axis + 1) < 0).where(data, written)


def _elements_by_sorting(
    node: Node, patch: Patch, data: Expr, indices: Expr, updates: Expr
) -> Expr:
    reduction, rank = node.attr("reduction"), data.rank
    axis = node.attr("axis", 0) % rank
    targets, others = from_start(indices, data.size(axis)), [at for at in range(rank) if at != axis]
    is_whole = all(have_same_size(data, indices, at) for at in others)
    if is_whole and _is_alike_across(
        node.input(1), others
    ):  # whole rows move, as in a graph network
        line = targets.slice(others, [0] * len(others), [1] * len(others)) if others else targets
        table, rows = data.swap_axes(0, axis), updates.swap_axes(0, axis)
        return _by_sorting(table, line.reshape(-1), rows, reduction, patch).swap_axes(0, axis)
    places = [targets if at == axis else positions_along(indices, at, rank) for at in range(rank)]
    flat = flat_index([each.cast(np.int64) for each in places], data.sizes()).reshape(-1)
    return _by_sorting(data.reshape(-1), flat, updates.reshape(-1), reduction, patch).reshape(
        *data.sizes()
    )


def _is_alike_across(indices: Value, axes: list[int]) -> bool:
    node, rank = indices.producer, indices.rank or 0
    shape = (node.input() if node and node.op in ("Expand", "Tile") else indices).shape
    return shape is not None and all(((1,) * rank + shape)[at - rank] == 1 for at in axes)
