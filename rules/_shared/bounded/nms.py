"""NonMaxSuppression, with a fixed number of slots."""

import numpy as np

from onnxdoc.kit import SLICE_END, CannotFixError, Expr, Node, Value, Versions, ints, operators

from ..suppression import Overlap, corners_of, stepwise
from .rows import Padded, Pointer, Rows, extreme, number
from .scope import Scope, handles, unsupported

_OUT = extreme(np.dtype(np.float32), True)


@handles("NonMaxSuppression")
def _suppress(scope: Scope, node: Node) -> Padded:
    first, second = node.input(0), node.input(1)
    given = {first: scope[first], second: scope[second]}
    if given[first].rows.keys() - {1} or given[second].rows.keys() - {2}:
        raise unsupported(node)
    source = scope.line_up([(first, 1), (second, 2)], given)
    boxes, scores = scope.ragged(given[first]).filled(0), scope.ragged(given[second])
    limit = _limit(scope, node)
    steps = source.slots.at_most(limit or SLICE_END)
    groups = scores.data.size(0) * scores.data.size(1)
    is_single, slots = number(groups) == 1, groups * steps
    has_own = scope.patch.target in Versions("8.5") and node.op in scope.patch.target.operators
    scope.is_uncapped |= not (limit or has_own)
    columns, live = (_by_operator if has_own else _by_loop)(scope, node, boxes, scores, steps)
    if has_own and not scope.is_whole(source):
        live = live & source.live.gather(columns[2])
    most = number(slots) or (limit if is_single else None)
    made = Rows(scope.limits.count(most), slots, lambda: live, None, is_single, bool(limit))
    rows = scope.interned(node, made)
    numbers = columns[2] if source.is_packed else source.ranks.gather(columns[2])
    result = Padded(columns[0].stack([columns[1], numbers], 1), {0: rows})
    for user in filter(_takes_boxes, node.output.consumers):
        kept = columns[2] if len(user.output.shape or ()) == 1 else columns[2].unsqueeze(1)
        scope.pointers[user.output] = Pointer(source, kept)
    return result


def _limit(scope: Scope, node: Node) -> int | None:
    """The most rows that a class needs to keep."""
    [own] = scope.param(node, "max_output_boxes_per_class", 2, [0])
    if own < 1:
        raise CannotFixError("max_output_boxes_per_class must be a constant above 0")
    stated = [each for each in (own, _demand(node.output)) if each < SLICE_END]
    scope.is_capped |= bool(scope.cap and not stated)
    return min(stated, default=scope.cap)


def _demand(value: Value) -> int:
    """How many of its first rows are ever read, as after `keep[:300]`."""
    most, owner = 0, value.graph.owner
    if value.is_output:
        if not owner or owner.op != "If":
            return SLICE_END
        pairs = zip(value.graph.outputs, owner.outputs, strict=True)
        most = max(_demand(outer) if outer else 0 for inner, outer in pairs if inner is value)
    for user, slot in value.uses:
        if user.op == "Slice" and not slot and user.param("axes", 3, [0]) == [0]:
            is_head = user.param("starts", 1) == [0] and user.param("steps", 4, [1]) == [1]
            [end] = user.param("ends", 2) or [-1]
            most = max(most, end if is_head and end > 0 else SLICE_END)
        else:
            most = max(most, _demand(user.output) if _keeps_rows(user, slot) else SLICE_END)
    return most


def _keeps_rows(node: Node, slot: int) -> bool:
    """Whether each row of the result comes from the same row of this operand."""
    rank = node.input().rank
    if node.op == "Gather":
        return bool(rank) and (node.attr("axis", 0) % (rank or 1) == 0) == (slot == 1)
    if node.op in ("Slice", "Squeeze", "Unsqueeze") and not slot:
        axes = node.param("axes", 3 if node.op == "Slice" else 1)
        return bool(axes) and all(axis > 0 or (axis == -1 and rank != 1) for axis in axes)
    if node.op == "Reshape" and not slot:
        return node.param("shape", 1) == [-1] and (node.input().shape or ())[1:] == (1,)
    return node.op in operators.UNARY and not slot


def _takes_boxes(node: Node) -> bool:
    """Whether it picks the last column of the result, which numbers the boxes."""
    if node.op == "Gather":
        is_last = node.param("indices", 1) in ([2], [-1]) and node.input(1).rank in (0, 1)
        return is_last and node.attr("axis") in (1, -1)
    if node.op != "Slice" or node.param("axes", 3) not in ([1], [-1]):
        return False
    is_last = node.param("starts", 1) in ([2], [-1]) and (node.param("ends", 2) or [0])[0] >= 3
    return is_last and node.param("steps", 4, [1]) == [1]


def _by_operator(
    scope: Scope, node: Node, boxes: Expr, scores: Padded, steps: Expr
) -> tuple[list[Expr], Expr]:
    """Spare slots score lowest, so they suppress no real box, and come last if they are kept."""
    keys = scores.keys(2, True) if scores.rows else scores.data
    most = ints([number(steps) or _limit(scope, node) or SLICE_END])
    [found] = scope.copy(node, {0: boxes, 1: keys, 2: scope.patch.expr(most)})
    count = scope.patch.shape_of(found).gather(ints([0]))
    places = (keys.size(0) * keys.size(1) * steps).range()
    table = found.concat([found.like(np.zeros((1, 3)))], 0).gather(places.at_most(count))
    return [table.gather(column, 1) for column in range(3)], places < count


def _by_loop(
    scope: Scope, node: Node, boxes: Expr, scores: Padded, steps: Expr
) -> tuple[list[Expr], Expr]:
    iou, least = (
        scope[value].data.reshape() if value and value.size != 0 else None
        for value in map(node.optional_input, (3, 4))
    )
    keys = scores.keys(2, True)
    keys = keys if least is None else (scores.data > least).where(keys, _OUT)
    classes, length = scores.data.size(1), scores.data.size(2)
    groups = scores.data.size(0) * classes
    if node.attr("center_point_box"):
        # Corners may come in either order, but a negative width or height makes an empty box.
        boxes = corners_of(boxes.slice(2, 0, 2).concat([boxes.slice(2, 2, 4).at_least(0)], 2), 2)
    if not classes.is_all(1):
        boxes = boxes.unsqueeze(1).expand(classes, 1, 1).reshape(groups, length, 4)
    overlap = Overlap(0 if iou is None else iou)
    picks = stepwise(boxes, keys.reshape(groups, length), None, overlap, steps, scope.patch, _OUT)
    slots = groups * steps
    group = slots.range() / steps.at_least(1)
    columns = [group / classes, group - group / classes * classes, picks.positions.reshape(slots)]
    return columns, (picks.scores > _OUT).reshape(slots)
