"""Operators that select elements by their position."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from onnxdoc.kit import SLICE_END, CannotFixError, Expr, Node, Patch, lowers

from ..operands import operands, optional, or_zero, required


def from_start(indices: Expr, size: Expr) -> Expr:
    """Resolve indices that count from the end."""
    indices = indices.cast(np.int64)
    return (indices < 0).where(indices + size.squeeze(0), indices)


def flat_index(coordinates: Sequence[Expr], sizes: Sequence[Expr]) -> Expr:
    """The row-major position of an element."""
    flat = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=True):
        flat = flat * size.squeeze(0) + coordinate
    return flat


def last_size(x: Expr, refusal: str = "the last size of its indices must be fixed") -> int:
    size = x.shape[-1] if x.shape else None
    if not isinstance(size, int):
        raise CannotFixError(refusal)
    return size


def positions_along(x: Expr, axis: int, rank: int) -> Expr:
    """0, 1, ... for an axis of the tensor, laid along the same axis of this rank."""
    return x.size(axis).range().along(axis, rank)


def have_same_size(a: Expr, b: Expr, axis: int) -> bool:
    """Two unknown sizes may differ."""
    return bool(a.shape and b.shape and a.shape[axis] == b.shape[axis] is not None)


def is_outside(index: Expr, size: Expr) -> Expr:
    return (index < 0) | (index > size - 1)


def entries(vector: Expr, count: int) -> list[Expr]:
    """The first elements, each with rank 1, as sizes have."""
    return [vector.slice(0, at, at + 1) for at in range(count)]


def gather_flat(data: Expr, coordinates: Sequence[Expr]) -> Expr:
    """Index the first axes with one tensor each, by a plain Gather."""
    sizes, depth = data.sizes(), len(coordinates)
    index = flat_index(coordinates, sizes[:depth])
    if any(size.is_all(0) for size in sizes[depth:]):  # to Reshape, a 0 means "copy the size"
        return data.like(np.zeros(1)).expand(index.op("Shape"), *sizes[depth:])
    return (data.reshape(-1, *sizes[depth:]) if depth > 1 else data).gather(index)


def _offsets(x: Expr) -> Expr:
    """Column minus row, for the last two axes."""
    return x.size(-1).range().unsqueeze(0) - x.size(-2).range().unsqueeze(1)


@lowers("Trilu")
def trilu(node: Node, patch: Patch) -> Expr:
    [x], diagonal = operands(node, patch, 1), or_zero(node, patch, 1)
    dropped = _offsets(x) < diagonal if node.attr("upper", 1) else _offsets(x) > diagonal
    return x & ~dropped if x.dtype == bool else dropped.where(0, x)


@lowers("EyeLike")
def eye_like(node: Node, patch: Patch) -> Expr:
    on_diagonal = _offsets(patch.expr(node.input())).equals(node.attr("k", 0))
    return on_diagonal.cast(patch.expr(node.output).dtype)


@lowers("OneHot")
def one_hot(node: Node, patch: Patch) -> Expr:
    indices, depth, values = operands(node, patch, 3)
    depth, axis = depth.cast(np.int64).reshape(1), node.attr("axis", -1)
    classes = depth.range().along(axis, indices.rank + 1)
    hot = from_start(indices, depth).unsqueeze(axis).equals(classes)
    return hot.where(values.gather(1), values.gather(0))


def _extreme_position(x: Expr, kind: str, axis: int, last: bool) -> Expr:
    """The first or last position of the extreme, keeping the axis. It needs no float ArgMax."""
    size = x.size(axis)
    positions, hit = size.range().along(axis, x.rank), x.equals(x.reduce(kind, [axis], keep=True))
    found = hit.where(positions, -1 if last else size.squeeze(0))
    # Old opsets reduce INT32, and every version of TensorRT does.
    return found.cast(np.int32).reduce("Max" if last else "Min", [axis], keep=True).cast(np.int64)


@lowers("ArgMax ArgMin")
def arg_extreme(node: Node, patch: Patch) -> Expr:
    [x], axis = operands(node, patch, 1), node.attr("axis", 0)
    found = _extreme_position(x, node.op[3:], axis, bool(node.attr("select_last_index")))
    return found if node.attr("keepdims", 1) else found.squeeze(axis)


@lowers("Hardmax")
def hardmax(node: Node, patch: Patch) -> Expr:
    [x], is_old = operands(node, patch, 1), node.graph.index.opset < 13
    axis = node.attr("axis", 1 if is_old else -1) % x.rank
    if is_old and axis != x.rank - 1:
        sizes = x.sizes()
        flat = x.reshape(x.product(sizes[:axis]), x.product(sizes[axis:])).op("Hardmax", axis=1)
        return flat.reshape(*x.sizes())
    positions = positions_along(x, axis, x.rank)
    return positions.equals(_extreme_position(x, "Max", axis, last=False)).cast(x.dtype)


@lowers("GatherElements")
def gather_elements(node: Node, patch: Patch) -> Expr:
    (data, indices), axis = operands(node, patch, 2), node.attr("axis", 0)
    coordinates = [positions_along(indices, at, data.rank) for at in range(data.rank)]
    coordinates[axis] = from_start(indices, data.size(axis))
    return gather_flat(data, coordinates)


@lowers("GatherND")
def gather_nd(node: Node, patch: Patch) -> Expr:
    (data, indices), batch = operands(node, patch, 2), node.attr("batch_dims", 0)
    coordinates = [positions_along(data, axis, indices.rank - 1) for axis in range(batch)]
    for at in range(last_size(indices)):
        coordinates.append(from_start(indices.gather(at, indices.rank - 1), data.size(batch + at)))
    return gather_flat(data, coordinates)


@lowers("ReverseSequence")
def reverse_sequence(node: Node, patch: Patch) -> Expr:
    (x, lengths), time_axis = operands(node, patch, 2), node.attr("time_axis", 0)
    coordinates = [positions_along(x, axis, 2) for axis in (0, 1)]
    steps, ends = coordinates[time_axis], lengths.along(1 - time_axis, 2)
    coordinates[time_axis] = (steps < ends).where(ends - 1 - steps, steps)
    return gather_flat(x, coordinates)


def _cumulative_cost(node: Node) -> str | None:
    shape, axis = node.input().shape, node.param("axis", 1)
    is_fixed = shape and axis and isinstance(shape[axis[0]], int)
    return None if is_fixed else "memory grows with the square of the dynamic axis' length"


@lowers("CumProd CumSum", cost=_cumulative_cost)
def cumulative(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    axis, kind = required(node, "axis", 1)[0] % x.rank, node.op[3:]
    identity, size = int(kind == "Prod"), x.size(axis)
    direction, exclusive = -1 if node.attr("reverse") else 1, node.attr("exclusive", 0)
    positions = size.range()
    if size.constant is None:
        behind = positions.along(axis, x.rank + 1) - positions.along(axis + 1, x.rank + 1)
        is_left_out = behind * direction < int(exclusive)
        return is_left_out.where(identity, x.unsqueeze(axis)).reduce(kind, [axis + 1])

    def shifted(y: Expr, distance: int) -> Expr:
        source = positions - distance * direction
        outside = is_outside(source, size).along(axis, x.rank)
        return outside.where(identity, y.gather(source.clamp(0, size - 1), axis))

    # Each step doubles the run that an element has combined.
    result, distance = shifted(x, 1) if exclusive else x, 1
    while distance < size.constant.item():
        result = result.op("Mul" if identity else "Add", shifted(result, distance))
        distance *= 2
    return result


@lowers("TensorScatter")
def tensor_scatter(node: Node, patch: Patch) -> Expr:
    (cache, update), starts = operands(node, patch, 2), optional(node, patch, 2)
    axis = node.attr("axis", -2) % cache.rank
    *leading, step = (positions_along(cache, at, axis + 1) for at in range(axis + 1))
    step -= 0 if starts is None else starts.along(0, axis + 1)
    if node.attr("mode") == "circular":
        step = step.modulo(cache.size(axis))
    length = update.size(axis)
    moved = gather_flat(update, [*leading, step.clamp(0, length - 1)])
    step = step.unsqueeze(*range(axis + 1, cache.rank))
    return ((step > -1) & (step < length)).where(moved, cache)


@lowers("Shape")
def shape_part(node: Node, patch: Patch) -> Expr:
    [whole] = patch.copy(node, start=None, end=None)
    return whole.slice(0, node.attr("start", 0), node.attr("end", SLICE_END))


def split_sizes(node: Node, patch: Patch) -> Expr:
    """The sizes that `num_outputs` implies: equal parts, rounded up, and a smaller last one."""
    x, parts = patch.expr(node.input()), len(node.outputs)
    size = x.size(node.attr("axis", 0))
    each = (size + (parts - 1)) / parts
    return x.dims([each] * (parts - 1) + [size - each * (parts - 1)])


@lowers("Split")
def split(node: Node, patch: Patch) -> list[Expr]:
    x, axis, listed = patch.expr(node.input()), node.attr("axis", 0), node.attr("split")
    sizes = x.dims(listed) if listed else optional(node, patch, 1)
    sizes = split_sizes(node, patch) if sizes is None else sizes
    return chunks(x, axis, entries(sizes, len(node.outputs)))


def chunks(x: Expr, axis: int, sizes: Sequence[Expr]) -> list[Expr]:
    bounds = pairwise(accumulate(sizes, initial=x.dims([0])))
    return [x.slice(axis, start, end) for start, end in bounds]


@lowers("SpaceToDepth")
def space_to_depth(node: Node, patch: Patch) -> Expr:
    [x], block = operands(node, patch, 1), node.attr("blocksize")
    batch, channels, height, width = x.sizes()
    tiles = x.reshape(batch, channels, height / block, block, width / block, block)
    order = (0, 1, 3, 5, 2, 4) if node.attr("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    return tiles.transpose(order).reshape(batch, channels * block**2, height / block, width / block)
