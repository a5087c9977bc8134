"""Operators that compute: on each element, along an axis, or on each row by itself."""

import numpy as np

from onnxdoc.kit import Expr, Node, is_float, operators

from .rows import Padded, Pointer, Rows, extreme
from .scope import Scope, handles, unsupported

_NEUTRAL = {"ReduceLogSumExp": -np.inf, "ReduceMax": -np.inf, "ReduceMin": np.inf, "ReduceProd": 1}
_FROM_AXIS = operators.names("LayerNormalization RMSNormalization")


@handles(*operators.UNARY, "CastLike Dropout")
def _unary(scope: Scope, node: Node) -> list[Padded]:
    x = scope[node.input()]
    if node.op == "Identity":
        return [x]
    dtype = scope.limits.known[node.output].dtype
    pointer = x.pointer if node.op in operators.CASTS and dtype in (np.int32, np.int64) else None
    return [Padded(result, x.rows, pointer) for result in scope.copy(node)]


@handles(*operators.BROADCASTING)
def _broadcast(scope: Scope, node: Node) -> Padded:
    given = {value: scope[value] for value in node.inputs if value}
    rank, rows = max(x.data.rank for x in given.values()), {}
    for back in sorted({x.data.rank - axis for x in given.values() for axis in x.rows}):
        places = [(v, x.data.rank - back) for v, x in given.items() if back <= x.data.rank]
        spread = [(value, axis) for value, axis in places if scope.shape(value)[axis] != 1]
        rows[rank - back] = scope.line_up(spread, given)
    changed = {slot: given[value].data for slot, value in enumerate(node.inputs) if value}
    if node.op in ("Div", "Mod") and not is_float(changed[1].dtype):
        changed[1] = given[node.input(1)].filled(1)
    return Padded(scope.copy(node, changed)[0], rows)


def _without(rows: dict[int, Rows], axes: list[int], keep: bool) -> dict[int, Rows]:
    left = {axis: each for axis, each in rows.items() if axis not in axes}
    return left if keep else {at - sum(a < at for a in axes): each for at, each in left.items()}


def _masked(x: Padded, fill: float, axes: list[int]) -> Expr:
    dtype = x.data.dtype
    if np.isinf(fill) and not is_float(dtype):
        fill = fill > 0 if dtype.kind == "b" else extreme(dtype, fill < 0)
    return x.filled(fill, axes)


@handles(*operators.REDUCTIONS)
def _reduce(scope: Scope, node: Node) -> Padded:
    x, keep = scope[node.input()], bool(node.attr("keepdims", 1))
    everything = [] if node.attr("noop_with_empty_axes") else range(x.data.rank)
    axes = [axis % x.data.rank for axis in scope.param(node, "axes", 1) or everything]
    masked, rows = _masked(x, _NEUTRAL.get(node.op, 0), axes), _without(dict(x.rows), axes, keep)
    if node.op != "ReduceMean" or x.rows.keys().isdisjoint(axes):
        return Padded(scope.copy(node, {0: masked})[0], rows)
    wide = masked.cast(np.promote_types(masked.dtype, np.float32))
    count = wide.product([scope.rows(node.input(), axis).count for axis in axes])
    mean = wide.reduce("Sum", axes, keep) / count.at_least(1).squeeze(0).cast(wide.dtype)
    return Padded(mean.cast(masked.dtype), rows)


@handles("ArgMax ArgMin")
def _arg(scope: Scope, node: Node) -> Padded:
    x, axis = scope[node.input()], scope.axis(node)
    rows = _without(dict(x.rows), [axis], bool(node.attr("keepdims", 1)))
    if axis not in x.rows:
        return Padded(scope.copy(node)[0], rows)
    [slots] = scope.copy(node, {0: x.keys(axis, node.op == "ArgMax")})
    return Padded(x.rows[axis].ranks.gather(slots), rows, Pointer(x.rows[axis], slots))


@handles("Hardmax LogSoftmax Softmax LpNormalization", *_FROM_AXIS)
def _normalize(scope: Scope, node: Node) -> Padded:
    x, is_old = scope[node.input()], "max" in node.op and scope.patch.opset < 13
    axis = scope.axis(node, 1 if is_old else -1)
    axes = list(range(axis, x.data.rank)) if is_old or node.op in _FROM_AXIS else [axis]
    if len(node.results) > 1 or (node.op in _FROM_AXIS and not x.rows.keys().isdisjoint(axes)):
        raise unsupported(node)
    fill = extreme(x.data.dtype, True) if "max" in node.op else 0
    return Padded(scope.copy(node, {0: x.filled(fill, axes)})[0], x.rows)


@handles("CumSum")
def _running_sum(scope: Scope, node: Node) -> Padded:
    x, [axis] = scope[node.input()], scope.param(node, "axis", 1)
    return Padded(scope.copy(node, {0: x.filled(0, [axis % x.data.rank])})[0], x.rows)


@handles("Trilu")
def _triangle(scope: Scope, node: Node) -> Padded:
    x = scope[node.input()]
    x = x.packed(x.data.rank - 2).packed(x.data.rank - 1)
    return Padded(scope.copy(node, {0: x.data})[0], x.rows)


@handles("Gemm MatMul")
def _product(scope: Scope, node: Node) -> Padded:
    left, right, bias = node.input(0), node.input(1), node.optional_input(2)
    a, b = scope[left], scope[right]
    ranks = a.data.rank, b.data.rank
    if (bias and scope[bias].rows) or (min(ranks) == 1 and max(ranks) > 2):
        raise unsupported(node)

    def lined_up(first: int, second: int) -> Rows:
        nonlocal a, b
        parts = [(a, first, scope.rows(left, first, a)), (b, second, scope.rows(right, second, b))]
        moved, rows = scope.aligned(parts)
        a, b = map(scope.ragged, moved)
        return rows

    inner_a = 0 if node.attr("transA") else ranks[0] - 1
    inner_b = 1 if node.attr("transB") else max(ranks[1] - 2, 0)
    if inner_a in a.rows or inner_b in b.rows:
        lined_up(inner_a, inner_b)
    rank, rows = max(ranks) - (min(ranks) == 1), dict[int, Rows]()
    for back in range(3, rank + 1):
        first, second = ranks[0] - back, ranks[1] - back
        found = a.rows.get(first) or b.rows.get(second)
        if found and min(first, second) >= 0:
            is_spread = 1 in (scope.shape(left)[first], scope.shape(right)[second])
            found = found if is_spread else lined_up(first, second)
        rows |= {rank - back: found} if found else {}
    for x, inner, place in ((a, inner_a, max(rank - 2, 0)), (b, inner_b, rank - 1)):
        for axis in x.rows.keys() & {x.data.rank - 2, x.data.rank - 1} - {inner}:
            rows[place] = x.rows[axis]
    return Padded(scope.copy(node, {0: a.filled(0, [inner_a]), 1: b.filled(0, [inner_b])})[0], rows)


@handles(*operators.CHANNELS_FIRST, "GridSample")
def _each_image(scope: Scope, node: Node) -> Padded:
    given = {value: scope[value] for value in node.inputs if value}
    images = node.inputs[: 1 + (node.op == "GridSample")]
    is_plain = all(x.rows.keys() <= ({0} if v in images else set()) for v, x in given.items())
    if not is_plain or node.attr("training_mode") or len(node.results) > 1:
        raise unsupported(node)
    rows = scope.line_up([(value, 0) for value in images if value], given)
    changed = {slot: given[value].data for slot, value in enumerate(images) if value}
    return Padded(scope.copy(node, changed)[0], {0: rows})


@handles("Resize")
def _resize(scope: Scope, node: Node) -> Padded:
    """Only of the last axes, as for the masks of several detections."""
    x, sizes = scope[node.input()], node.optional_input(3)
    if not sizes or sizes.size == 0:
        scales = scope.limits.known[node.input(2)].elements
        if node.attr("axes") or not scales or any(scales[axis] != 1 for axis in x.rows):
            raise unsupported(node)
        return Padded(scope.copy(node)[0], x.rows)
    wanted = scope.limits.elements(sizes)
    kept = {axis for axis, size in enumerate(wanted) if scope.limits.follows_data([size])}
    if kept != x.rows.keys() or any(wanted[axis] != x.rows[axis].size for axis in kept):
        raise unsupported(node)
    dims = [
        x.rows[axis].slots if axis in kept else scope.plain_element(sizes, axis)
        for axis in range(len(wanted))
    ]
    return Padded(scope.copy(node, {3: x.data.dims(dims)})[0], x.rows)


@handles("RoiAlign")
def _regions(scope: Scope, node: Node) -> Padded:
    given = {value: scope[value] for value in node.inputs if value}
    if given[node.input()].rows:
        raise unsupported(node)
    rows = scope.line_up([(node.input(1), 0), (node.input(2), 0)], given)
    changed = {slot: given[node.input(slot)].filled(0) for slot in (1, 2)}
    return Padded(scope.copy(node, changed)[0], {0: rows})
