"""Scatters, by comparing every position with every index."""

from collections.abc import Callable

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, is_float, lowers

from ..operands import operands
from .indexing import flat_index, from_start, have_same_size, last_size, positions_along
from .padding import pad_axis

_Scatter = Callable[[Node, Patch, Expr, Expr, Expr], Expr]
_MAX_COMPARISONS = 1 << 28
_COST = "work and memory grow with the number of positions times the number of indices"
_KINDS = {"add": "Sum", "mul": "Prod", "max": "Max", "min": "Min"}
_MERGES = {"add": Expr.__add__, "mul": Expr.__mul__, "max": Expr.at_least, "min": Expr.at_most}


def _identity(reduction: str, x: Expr, patch: Patch) -> float:
    if reduction not in ("max", "min"):
        return int(reduction == "mul")
    if is_float(x.dtype):
        return np.inf if reduction == "min" else -np.inf
    narrowed = x.dtype == np.int64 and not patch.target.has_int64
    limits = np.iinfo(np.int32 if narrowed else x.dtype)
    return int(limits.max if reduction == "min" else limits.min)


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


@lowers("ScatterND", cost=f"{_COST}; with 'add', one infinite update spoils its whole column")
@_in_a_type_that_reduces
def scatter_nd(node: Node, patch: Patch, data: Expr, indices: Expr, updates: Expr) -> Expr:
    reduction, sizes, depth = node.attr("reduction", "none"), data.sizes(), last_size(indices)
    count = data.product(indices.sizes()[:-1])
    rows, width = data.product(sizes[:depth]), data.product(sizes[depth:])
    by_matmul = reduction == "add" and is_float(data.dtype)
    _require_affordable(rows, count, *([] if by_matmul or reduction == "none" else [width]))
    listed = indices.reshape(count, depth)
    targets = [from_start(listed.gather(axis, 1), sizes[axis]) for axis in range(depth)]
    targets_flat = flat_index(targets, sizes[:depth])
    updates, table = updates.reshape(count, width), data.reshape(rows, width)
    if by_matmul or reduction == "none":
        hit = rows.range().unsqueeze(1).equals(targets_flat)
        if by_matmul:
            return (table + hit.cast(data.dtype) @ updates).reshape(*sizes)
        writer = _last_writer(hit, count.range(), 1)
        written = updates.gather(writer.at_least(0).squeeze(1))
        return (writer < 0).where(table, written).reshape(*sizes)
    hit = rows.range().unsqueeze(1, 2).equals(targets_flat.unsqueeze(1))
    folded = hit.where(updates, _identity(reduction, data, patch)).reduce(_KINDS[reduction], [1])
    return _MERGES[reduction](table, folded).reshape(*sizes)


@lowers("Scatter ScatterElements", cost=_COST)
@_in_a_type_that_reduces
def scatter_elements(node: Node, patch: Patch, data: Expr, indices: Expr, updates: Expr) -> Expr:
    reduction, rank = node.attr("reduction", "none"), data.rank
    axis = node.attr("axis", 0) % rank
    count = indices.size(axis)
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
        spread = hit.where(updates.unsqueeze(axis), _identity(reduction, data, patch))
        return _MERGES[reduction](data, spread.reduce(_KINDS[reduction], [axis + 1]))
    writers = count.range().along(axis + 1, rank + 1)
    writer = _last_writer(hit, writers, axis + 1)
    written = writers.equals(writer).where(updates.unsqueeze(axis), 0).reduce("Sum", [axis + 1])
    return (writer.squeeze(axis + 1) < 0).where(data, written)
