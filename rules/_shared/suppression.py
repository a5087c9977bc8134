"""Greedy non-maximum suppression with results of a fixed size.

Everything here has one row for each image, or for each class of each image, and is float32.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import Expr, Patch, Versions, ints, protos

# The score of a box that is out. It is finite in FP16, which a builder may choose.
OUT = -60000.0
_TOP_K_LIMIT = 3840


class Picks(NamedTuple):
    """[rows, count], best first. A place that is left over has the score OUT."""

    scores: Expr
    positions: Expr


class Overlap(NamedTuple):
    """When a box that is kept removes another."""

    threshold: float | Expr
    is_inclusive: bool = False
    pixel: float = 0
    """Added to each side of a box."""
    is_caffe: bool = False
    """The pixel is added to the sides of an overlap too, even of one that is empty."""


def shaped(x: Expr, *dims: object) -> Expr:
    x.shape = protos.fixed_sizes(dims)
    return x


def width(x: Expr) -> int | None:
    size = x.shape[1] if x.shape else None
    return size if isinstance(size, int) else None


def corners_of(boxes: Expr, axis: int) -> Expr:
    centres, half_sizes = boxes.slice(axis, 0, 2), boxes.slice(axis, 2, 4) / 2
    return (centres - half_sizes).concat([centres + half_sizes], axis)


def taken(table: Expr, positions: Expr, *tail: int) -> Expr:
    """For each row of [rows, n, *tail], the entries at that row's positions."""
    offsets = (table.size(0).range() * table.size(1)).unsqueeze(1)
    return table.reshape(-1, *tail).gather(positions + offsets)


def best(scores: Expr, count: int, patch: Patch) -> Picks:
    """Exactly `count` places, however few scores there are."""
    length = scores.size(1)
    is_short = (width(scores) or 0) < count
    if is_short:
        scores = scores.concat([scores.like(OUT).expand(scores.size(0), count)], 1)
    parts = []
    for start in range(0, count, _TOP_K_LIMIT):
        wanted = min(count - start, _TOP_K_LIMIT)
        part = Picks(*patch.add("TopK", scores, ints([wanted]), outputs=2, axis=1))
        parts.append(part)
        if start + wanted < count and "ScatterElements" in patch.target.operators:
            gone = scores.like(OUT).expand(scores.size(0), wanted)
            scores = scores.op("ScatterElements", part.positions, gone, axis=1)
        elif start + wanted < count:  # this drops a score that ties with the last one
            scores = (scores < part.scores.slice(1, wanted - 1)).where(scores, OUT)
    values, positions = (first.concat(others, 1) for first, *others in zip(*parts, strict=True))
    positions = positions.at_most(length - 1) if is_short else positions
    return Picks(shaped(values, None, count), shaped(positions, None, count))


def has_standard_nms(patch: Patch, overlap: Overlap) -> bool:
    """Before 8.5 NonMaxSuppression means something else, and it never adds a pixel."""
    has_operator = "NonMaxSuppression" in patch.target.operators
    return has_operator and patch.target in Versions("8.5") and not overlap.pixel


def survivors(
    boxes: Expr, scores: Expr, labels: tuple[Expr, Expr] | None, overlap: Overlap, count: int
) -> Expr:
    """By NonMaxSuppression: the scores, which are sorted, with OUT for each box that is removed.

    `labels` gives each box's class, and the number of classes. Nothing relies on the order of the
    operator's rows, which TensorRT changes.
    """
    length = width(scores) or 0
    # Ranks in place of scores settle ties, and keep clear of TensorRT's own thresholds.
    ranks = (scores > OUT).where(scores.like(np.linspace(2, 1, length)), 0).unsqueeze(1)
    if labels:
        ranks = labels[0].unsqueeze(1).equals(labels[1].range().unsqueeze(1)).where(ranks, 0)
    threshold = np.float32(overlap.threshold)  # type: ignore[arg-type]
    threshold = np.nextafter(threshold, np.float32(0)) if overlap.is_inclusive else threshold
    limits = ints([count]), np.array([threshold]).clip(0, 1), np.array([0.5], np.float32)
    rows = boxes.op("NonMaxSuppression", ranks, *limits, dtype=np.int64)
    places = rows.gather(ints([0, 2]), 1)
    ones = scores.like(1).expand(places.size(0))
    marks = scores.like(0).expand(scores.size(0), length).op("ScatterND", places, ones)
    return shaped((marks > 0).where(scores, OUT), None, length)


def stepwise(
    boxes: Expr,
    scores: Expr,
    labels: Expr | None,
    overlap: Overlap,
    steps: Expr,
    patch: Patch,
    out: float = OUT,
) -> Picks:
    """By a Loop: each step takes the best box that is left, and removes those that it covers."""
    first, second = boxes.slice(2, 0, 2), boxes.slice(2, 2, 4)
    lows, highs = first.at_most(second), first.at_least(second)
    areas = _area(highs - lows + overlap.pixel)

    def covers(chosen: Expr) -> Expr:
        sides = chosen.slice(2, 2, 4).at_most(highs) - chosen.slice(2, 0, 2).at_least(lows)
        if overlap.pixel and overlap.is_caffe:
            shared = (sides.reduce("Min", [2]) < 0).where(1, _area(sides + overlap.pixel))
        else:
            shared = _area(sides.at_least(0))
        iou = (shared > 0).where(shared / (chosen.gather(4, 2) + areas - shared), 0)
        return ~(iou < overlap.threshold) if overlap.is_inclusive else iou > overlap.threshold

    table = lows.concat([highs, areas.unsqueeze(2)], 2)
    return _greedy(table, 5, covers, scores, labels, steps, patch, out)


def stepwise_rotated(
    boxes: Expr, scores: Expr, labels: Expr | None, threshold: float, steps: Expr, patch: Patch
) -> Picks:
    """For corners and an angle. The overlap is ProbIoU, that of the Gaussians in the boxes."""
    x0, y0, x1, y1, angle = (boxes.gather(column, 2) for column in range(5))
    wide, high = (abs(side).at_least(1e-6) for side in (x1 - x0, y1 - y0))
    along, across, cos, sin = wide * wide / 12, high * high / 12, angle.op("Cos"), angle.op("Sin")
    own = [
        (x0 + x1) / 2,
        (y0 + y1) / 2,
        along * cos * cos + across * sin * sin,
        along * sin * sin + across * cos * cos,
        (along - across) * cos * sin,
        wide * high / 12,
    ]
    # ProbIoU falls as the Bhattacharyya distance grows, so the threshold is put on that.
    farthest = -math.log(1 - (1 - threshold) ** 2)

    def covers(chosen: Expr) -> Expr:
        x, y, a, b, c, root = (chosen.gather(column, 2) for column in range(6))
        dx, dy, a, b, c = x - own[0], y - own[1], a + own[2], b + own[3], c + own[4]
        both = (a * b - c * c).at_least(1e-30)
        apart = (a * dy * dy + b * dx * dx - c * dx * dy * 2) / both / 4
        return ~(apart + (both / (root * own[5] * 4)).op("Log") / 2 > farthest)

    return _greedy(own[0].stack(own[1:], 2), 6, covers, scores, labels, steps, patch, OUT)


def _greedy(
    table: Expr,
    columns: int,
    covers: Callable[[Expr], Expr],
    scores: Expr,
    labels: Expr | None,
    steps: Expr,
    patch: Patch,
    out: float,
) -> Picks:
    """`covers` takes the chosen box's entry of the table, and says which boxes it removes."""
    tags = None if labels is None else labels.cast(np.float32)
    table = table if tags is None else table.concat([tags.unsqueeze(2)], 2)
    entries, length = table.reshape(-1, columns + (tags is not None)), scores.size(1)
    offsets, places = (scores.size(0).range() * length).unsqueeze(1), length.range()

    body = patch.body()
    _, go_on, left = (body.argument(*kind) for kind in ((np.int64, 0), (bool, 0), (np.float32, 2)))
    score, position = body.add("TopK", left, ints([1]), outputs=2, axis=1)
    chosen = body.expr(entries).gather(position + offsets)
    covered = covers(chosen)
    if tags is not None:
        covered = covered & chosen.gather(columns, 2).equals(tags)
    remaining = (covered | position.equals(places)).where(out, left)
    graph = body.returning(go_on, remaining, score.squeeze(1), position.squeeze(1))
    _, *picks = patch.add("Loop", steps.squeeze(0), np.array(True), scores, outputs=3, body=graph)
    return Picks(*(each.transpose([1, 0]) for each in picks))


def _area(sides: Expr) -> Expr:
    return sides.gather(0, 2) * sides.gather(1, 2)
