"""Operators that read a shape, make a tensor of a given shape, or change one."""

from dataclasses import replace

import numpy as np

from onnxdoc.kit import SLICE_END, Expr, Node, Value, ints, symbols

from .limits import Size
from .rows import Padded, Rows, choose, number
from .scope import Scope, handles, unsupported


def _rearranged(scope: Scope, node: Node, rows: dict[int, Rows], **changed: Expr) -> Padded:
    """For an operator that leaves each row in its slot."""
    x, others = scope[node.input()], {1: changed["shape"]} if changed else {}
    result = x.moved(lambda each: scope.copy(node, {0: each} | others)[0], rows)
    if x.pointer and result.pointer and list(rows.values()).count(x.pointer.own) == 1:  # type: ignore[arg-type]
        return replace(result, pointer=replace(result.pointer, own=x.pointer.own))
    return result


@handles("Shape Size")
def _shape(scope: Scope, node: Node) -> Padded:
    x, part = scope[node.input()], slice(node.attr("start"), node.attr("end"))
    axes = [scope.rows(node.input(), axis) for axis in range(x.data.rank)][part]

    def joined(sizes: list[Expr]) -> Expr:
        return x.data.dims(sizes) if node.op == "Shape" else x.data.product(sizes).squeeze(0)

    return Padded(joined([r.count for r in axes]), at_bounds=joined([r.slots for r in axes]))


def _target(scope: Scope, node: Node, sizes: Value) -> tuple[list[Expr], dict[int, Rows]]:
    """The slots and the rows for each element of a shape operand."""
    dims, rows = [], {}
    for at, size in enumerate(scope.limits.elements(sizes)):
        if scope.limits.follows_data([size]):
            rows[at] = scope.sized(node, size, scope.element(sizes, at))
        dims.append(rows[at].slots if at in rows else scope.plain_element(sizes, at))
    return dims, rows


@handles("ConstantOfShape")
def _constant(scope: Scope, node: Node) -> Padded:
    dims, rows = _target(scope, node, node.input())
    return Padded(scope.copy(node, {0: scope.size(0).dims(dims)})[0], rows)


@handles("Expand")
def _expand(scope: Scope, node: Node) -> Padded:
    x, (dims, wanted) = scope[node.input()], _target(scope, node, node.input(1))
    shape, sizes = scope.shape(node.input()), scope.limits.elements(node.input(1))
    rank = max(len(shape), len(dims))
    rows = {at + rank - len(dims): each for at, each in wanted.items()}
    for axis, own in enumerate(shape):
        at = axis - len(shape) + len(dims)
        if own == 1 or not (axis in x.rows or at in wanted):
            continue
        if at >= 0 and sizes[at] != own and (at in wanted or scope.limits.most(sizes[at]) != 1):
            raise unsupported(node)
        rows[axis + rank - len(shape)] = x.rows[axis]
        if at >= 0:
            dims[at] = x.rows[axis].slots
    return _rearranged(scope, node, rows, shape=x.data.dims(dims))


@handles("Range")
def _range(scope: Scope, node: Node) -> Padded:
    limits, (first, last, step) = scope.limits, (node.input(slot) for slot in range(3))
    [start], [end], [delta] = map(limits.elements, (first, last, step))
    if delta != 1 or scope[first].data.dtype.kind != "i":
        raise unsupported(node)
    size = end - start
    size = size if limits.is_size(size) else limits.symbol("range", [size], [size])
    rows = scope.sized(node, size, (scope.element(last) - scope.element(first)).at_least(0))
    begin = scope[first].data
    return Padded(rows.ranks.cast(begin.dtype) + begin, {0: rows})


@handles("Transpose")
def _transpose(scope: Scope, node: Node) -> Padded:
    x = scope[node.input()]
    perm = node.attr("perm", list(range(x.data.rank))[::-1])
    return _rearranged(scope, node, {perm.index(axis): rows for axis, rows in x.rows.items()})


@handles("Unsqueeze")
def _unsqueeze(scope: Scope, node: Node) -> Padded:
    x, axes = scope[node.input()], scope.param(node, "axes", 1)
    rank = x.data.rank + len(axes)
    old = [axis for axis in range(rank) if axis not in axes and axis - rank not in axes]
    return _rearranged(scope, node, {old[axis]: rows for axis, rows in x.rows.items()})


@handles("Squeeze")
def _squeeze(scope: Scope, node: Node) -> Padded:
    x, shape = scope[node.input()], scope.shape(node.input())
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    axes = [axis % len(shape) for axis in scope.param(node, "axes", 1, ones)]
    rows = {at - sum(a < at for a in axes): each for at, each in x.rows.items() if at not in axes}
    if node.has_param("axes", 1) and x.rows.keys().isdisjoint(axes):
        return _rearranged(scope, node, rows)
    for axis in x.rows.keys() & axes:
        x = x.laid_out(axis, x.rows[axis], scope.whole(1, scope.size(1)))
    return x.moved(lambda each: each.squeeze(*axes), rows)


@handles("Flatten Reshape")
def _reshape(scope: Scope, node: Node) -> Padded:
    x, before, after = scope[node.input()], scope.shape(node.input()), scope.shape(node.output)
    ragged = [axis for axis, size in enumerate(after) if scope.limits.follows_data([size])]
    rows = _landed(scope, x, before, after, ragged)

    def dims(rows: dict[int, Rows]) -> list[Expr]:
        return [
            rows[axis].slots
            if axis in rows
            else scope.size(size)
            if isinstance(size, int)
            else scope.plain_element(node.input(1), axis)
            for axis, size in enumerate(after)
        ]

    if rows is not None and node.op == "Flatten":
        return _rearranged(scope, node, rows)
    if rows is not None and 0 in after:  # to Reshape, a 0 copies a size
        return Padded(x.data.like(0).expand(*dims(rows)), rows)
    if rows is not None:
        return _rearranged(scope, node, rows, shape=x.data.dims(dims(rows)))
    # Otherwise the elements are packed into one line, and dealt out anew.
    line = _landed(scope, x, before, (symbols.product(before),), [0])
    width = symbols.product(after[len(ragged) :])
    if not line or ragged not in ([], [0]) or not isinstance(width, int) or not width:
        raise unsupported(node)
    spare = (line[0].slots + width - 1) / width
    first = scope.sized(node, after[0], line[0].count / width, spare).packed if ragged else None
    wanted = scope.repeated(1, first, width) if first else scope.whole(width, scope.size(width))
    flat, rows = x.moved(lambda each: each.reshape(-1), line), {0: first} if first else {}
    return flat.laid_out(0, line[0], wanted).moved(lambda each: each.reshape(*dims(rows)), rows)


def _landed(
    scope: Scope, x: Padded, before: tuple[Size, ...], after: tuple[Size, ...], ragged: list[int]
) -> dict[int, Rows] | None:
    """The rows of the result, if reshaping the slots is all that it takes."""
    if len(ragged) != len(x.rows):
        return None
    rows = {}
    for old, new in zip(sorted(x.rows), ragged, strict=True):
        outer, inner = (
            1 if mine == theirs else symbols.exact_quotient(mine, theirs)
            for mine, theirs in (
                (symbols.product(before[:old]), symbols.product(after[:new])),
                (symbols.product(before[old + 1 :]), symbols.product(after[new + 1 :])),
            )
        )
        if not (isinstance(outer, int) and isinstance(inner, int)):
            return None
        rows[new] = scope.repeated(outer, x.rows[old], inner)
    return rows


@handles("Tile")
def _tile(scope: Scope, node: Node) -> Padded:
    x, repeats = scope[node.input()], scope.limits.elements(node.input(1))
    shape, (dims, rows) = scope.shape(node.input()), _target(scope, node, node.input(1))
    if any(shape[axis] != 1 for axis in rows):
        raise unsupported(node)
    for axis, each in x.rows.items():
        if not isinstance(times := repeats[axis], int):
            raise unsupported(node)
        rows[axis] = scope.repeated(times, each, 1)
    return _rearranged(scope, node, rows, shape=x.data.dims(dims))


@handles("Concat")
def _concat(scope: Scope, node: Node) -> Padded:
    values = [v for v in node.inputs if v and scope.shape(v) != (0,)] or [node.input()]
    axis = node.attr("axis") % len(scope.shape(values[0]))
    values = [value for value in values if scope.shape(value)[axis] != 0] or values[:1]
    given = {value: scope[value] for value in values}
    if len(values) == 1:
        return given[values[0]]
    others = sorted({at for x in given.values() for at in x.rows} - {axis})
    rows = {at: scope.line_up([(value, at) for value in given], given) for at in others}
    if any(axis in x.rows for x in given.values()):
        parts = tuple(scope.rows(value, axis, given[value]) for value in values)
        rows[axis] = scope.interned(parts, _joined(parts))
    first, *rest = (given[value].data for value in values)
    return Padded(first.concat(rest, axis), rows)


def _joined(parts: tuple[Rows, ...]) -> Rows:
    def live() -> Expr:
        return parts[0].live.concat([each.live for each in parts[1:]], 0)

    slots = sum((each.slots for each in parts[1:]), parts[0].slots)
    is_limited = all(each.is_limited for each in parts)
    return Rows(sum(each.size for each in parts), slots, live, is_limited=is_limited)


@handles("Split")
def _split(scope: Scope, node: Node) -> list[Padded]:
    x, axis, sizes = scope[node.input()], scope.axis(node), node.optional_input(1)
    widths = scope.limits.elements(sizes) if sizes else []
    if axis not in x.rows and not scope.limits.follows_data(widths):
        if len(node.outputs) == 1:
            return [x]
        return [Padded(result, x.rows) for result in scope.copy(node)]
    if not sizes:
        raise unsupported(node)
    source, start, results = scope.rows(node.input(), axis), scope.size(0), []
    for at, width in enumerate(widths):
        rows = scope.sized(node, width, scope.element(sizes, at), source.slots)
        results.append(x.taken(axis, source, rows.ranks + start, rows))
        start = start + rows.count
    return results


@handles("Slice")
def _slice(scope: Scope, node: Node) -> Padded:
    x, limits = scope[node.input()], scope.limits
    starts, ends = (limits.elements(node.input(slot)) for slot in (1, 2))
    axes = scope.param(node, "axes", 3, range(len(starts)))
    steps = scope.param(node, "steps", 4, [1] * len(starts))
    for at, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        axis %= x.data.rank
        window = [scope.element(node.input(slot), at) for slot in (1, 2)]
        if axis in x.rows or limits.follows_data([starts[at], ends[at]]):
            source = scope.rows(node.input(), axis, x)
            x = _cut(scope, node, x, axis, source, (starts[at], ends[at], step), *window)
        else:
            cut = [
                *(scope.plain_element(node.input(n), at) for n in (1, 2)),
                ints([axis]),
                ints([step]),
            ]
            x = x.moved(lambda each, cut=cut: each.op("Slice", *cut), x.rows)  # type: ignore[misc]
    return x


def _cut(
    scope: Scope,
    node: Node,
    x: Padded,
    axis: int,
    source: Rows,
    window: tuple[Size, Size, int],
    start: Expr,
    end: Expr,
) -> Padded:
    limits, (first, last, step), total = scope.limits, window, source.count
    is_open = isinstance(last, int) and last >= SLICE_END
    if step == 1 and limits.is_size(first) and limits.is_size(last):
        stop = source.size if is_open else limits.smallest([source.size, last])
        if first == 0 and stop == source.size:
            source.is_limited |= not is_open and isinstance(last, int)
            return x
        size = stop - first
        if not limits.is_size(size):
            size = limits.symbol("slice", [size], [size])
    else:
        is_tail = step == 1 and isinstance(first, int) and first < 0
        size = limits.symbol(
            ("slice", step), [source.size, first, last], [-first if is_tail else source.size]
        )
    back = int(step < 0)
    start = (start < 0).where(start + total, start).clamp(0, total - back)
    end = (end < 0).where(end + total, end).clamp(-back, total - back)
    length = (start - end if back else end - start).at_least(0).at_most(total)
    rows = scope.sized(node, size, (length + (abs(step) - 1)) / abs(step), source.slots)
    if first == 0 and step == 1:
        return x.laid_out(axis, source, rows)
    return x.taken(axis, source, rows.ranks * step + start, rows)


@handles("Pad")
def _pad(scope: Scope, node: Node) -> Padded:
    x, pads, limits = scope[node.input()], node.input(1), scope.limits
    amounts, rank = limits.elements(pads), x.data.rank
    axes = [axis % rank for axis in scope.param(node, "axes", 3, range(rank))]
    plain = [scope.size(0)] * len(amounts)
    value = node.optional_input(2)
    fill = scope[value].data.reshape() if value and value.size != 0 else 0
    for at, axis in enumerate(axes):
        before, after = amounts[at], amounts[at + len(axes)]
        if axis not in x.rows and not limits.follows_data([before, after]):
            for side in (at, at + len(axes)):
                plain[side] = scope.plain_element(pads, side)
        elif before != 0 or after != 0:
            if node.attr("mode", "constant") != "constant":
                raise unsupported(node)
            source, offset = scope.rows(node.input(), axis, x), scope.element(pads, at)
            count = source.count + offset + scope.element(pads, at + len(axes))
            added = before + after
            slots = source.slots + max(added, 0) if isinstance(added, int) else None
            rows = scope.sized(node, source.size + added, count, slots)
            picks = rows.ranks - offset
            x = x.taken(axis, source, picks, rows)
            is_inside = (picks > -1) & (picks < source.count)
            x = Padded(choose(is_inside.along(axis, rank), x.data, fill), x.rows)
    if all(number(each) == 0 for each in plain):
        return x
    return Padded(scope.copy(node, {0: x.data, 1: x.data.dims(plain).cast(np.int64)})[0], x.rows)
