"""The NMS plugins, with their outputs' shapes, types and padding."""

import math
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch

from ..._shared.suppression import (
    OUT,
    Overlap,
    best,
    corners_of,
    has_standard_nms,
    shaped,
    stepwise,
    stepwise_rotated,
    survivors,
    taken,
    width,
)
from .._settings import Settings
from .registry import replaces

COST = "its speed on a GPU has not been measured"
_EFFICIENT_CANDIDATES = 5000


class _Found(NamedTuple):
    """[images, results]. Only the rows that are valid mean anything."""

    is_valid: Expr
    scores: Expr
    boxes: Expr
    labels: Expr
    positions: Expr | None = None

    @property
    def total(self) -> Expr:
        return self.is_valid.cast(np.float32).reduce("Sum", [1], keep=True).cast(np.int32)

    def padded(self, label: int) -> list[Expr]:
        rows = self.is_valid
        boxes = rows.unsqueeze(2).where(self.boxes, 0)
        return [boxes, rows.where(self.scores, 0), rows.where(self.labels, label)]


def _sorted_corners(boxes: Expr) -> Expr:
    first, second = boxes.slice(3, 0, 2), boxes.slice(3, 2, 4)
    return first.at_most(second).concat([first.at_least(second)], 3)


def _floats(node: Node, patch: Patch, slot: int) -> Expr:
    x = patch.expr(node.input(slot))
    return x.cast(np.float32)


def _scores(node: Node, patch: Patch) -> Expr:
    """[images, boxes, classes]."""
    scores = _floats(node, patch, 1)
    return scores if scores.rank == 3 else shaped(scores.squeeze(3), *(scores.shape or ())[:3])


def _foreground(passes: Expr, scores: Expr, background: int) -> Expr:
    """The scores, with OUT for those that fail and for the background."""
    if background >= 0:
        passes = passes & ~scores.size(2).range().equals(background)
    return shaped(passes.where(scores, OUT), *scores.shape or ())


def across_classes(
    boxes: Expr, scores: Expr, overlap: Overlap, count: int, agnostic: bool, patch: Patch
) -> _Found:
    """EfficientNMS' way. Boxes are [images, boxes, 1 or classes, 4], or 5 with an angle."""
    classes, (_, rows, columns) = scores.size(2), scores.shape or ()
    total = rows * columns if isinstance(rows, int) and isinstance(columns, int) else None
    flat = shaped(scores.reshape(0, -1), None, total)
    top = best(flat, min(total or _EFFICIENT_CANDIDATES, _EFFICIENT_CANDIDATES), patch)
    positions = top.positions / classes
    labels, own = top.positions - positions * classes, boxes.size(2)
    is_per_class = own.constant is not None and not own.is_all(1)
    entries = top.positions if is_per_class else positions * own + labels.at_most(own - 1)
    columns = 5 if boxes.size(3).is_all(5) else 4
    table = boxes.reshape(0, -1, columns)
    candidates = taken(table, positions if own.is_all(1) else entries, columns)
    tags, steps = None if agnostic else labels, classes.dims([count])
    if columns == 5:
        assert isinstance(overlap.threshold, float)
        picks = stepwise_rotated(candidates, top.scores, tags, overlap.threshold, steps, patch)
        candidates = candidates.slice(2, 0, 4)
    elif has_standard_nms(patch, overlap):
        left = survivors(
            candidates, top.scores, None if agnostic else (labels, classes), overlap, count
        )
        picks = best(left, count, patch)
    else:
        picks = stepwise(candidates, top.scores, tags, overlap, steps, patch)
    at = picks.positions
    kept = taken(candidates, at, 4), taken(labels, at), taken(positions, at)
    return _Found(picks.scores > OUT, picks.scores, *kept)


@replaces("EfficientNMS_TRT", COST)
def efficient_nms(node: Node, patch: Patch, s: Settings) -> list[Expr]:
    boxes, scores = _floats(node, patch, 0), _scores(node, patch)
    own = (boxes.shape or ())[2] if boxes.rank == 4 else 1
    boxes = boxes if boxes.rank == 4 else boxes.unsqueeze(2)
    if node.optional_input(2):
        anchors = _floats(node, patch, 2).unsqueeze(2)
        if s["box_coding"]:
            sizes = anchors.slice(3, 2, 4)
            centres = boxes.slice(3, 0, 2) * sizes + anchors.slice(3, 0, 2)
            boxes = centres.concat([boxes.slice(3, 2, 4).op("Exp") * sizes], 3)
        else:
            boxes = _sorted_corners(boxes) + _sorted_corners(anchors)
    boxes = shaped(corners_of(boxes, 3) if s["box_coding"] else boxes, None, None, own, 4)
    threshold = s["score_threshold"]
    if s["score_activation"]:
        threshold = (
            -OUT if threshold >= 1 else math.log(threshold / (1 - threshold)) if threshold else OUT
        )
    scores = _foreground(~(scores < threshold), scores, s["background_class"])
    overlap = Overlap(s["iou_threshold"], is_inclusive=True)
    found = across_classes(
        boxes, scores, overlap, s["max_output_boxes"], bool(s["class_agnostic"]), patch
    )
    if s["score_activation"]:
        found = found._replace(scores=found.scores.op("Sigmoid"))
    return [found.total, *found.padded(0)]


def compacted(rows: Expr, is_valid: Expr) -> tuple[Expr, Expr]:
    """The valid ones of [n, 3], in order and followed by zeros, with their number."""
    flags, total = is_valid.cast(np.float32), rows.size(0)
    places = flags.op("CumSum", np.array(0, np.int64)).cast(np.int64) - 1
    # The others all go to one more row, which is cut off.
    spare = rows.like(0).expand(total + 1, 3)
    packed = spare.op("ScatterND", is_valid.where(places, total).unsqueeze(1), rows)
    return packed.slice(0, 0, total), flags.reduce("Sum", [0], keep=True).cast(np.int64)


@replaces("EfficientNMS_ONNX_TRT", COST)
def efficient_nms_indices(node: Node, patch: Patch, s: Settings) -> Expr:
    boxes, scores = _floats(node, patch, 0).unsqueeze(2), _scores(node, patch)
    boxes = shaped(corners_of(boxes, 3) if s["center_point_box"] else boxes, None, None, 1, 4)
    scores = _foreground(~(scores < s["score_threshold"]), scores, -1)
    overlap = Overlap(s["iou_threshold"], is_inclusive=True)
    found = across_classes(boxes, scores, overlap, s["max_output_boxes_per_class"], False, patch)
    assert found.positions is not None
    images = found.labels * 0 + scores.size(0).range().unsqueeze(1)
    rows = images.unsqueeze(2).concat([found.labels.unsqueeze(2), found.positions.unsqueeze(2)], 2)
    packed, count = compacted(rows.reshape(-1, 3), found.is_valid.reshape(-1))
    repeating = packed.gather(packed.size(0).range().at_most((count - 1).at_least(0)))
    return (count > 0).where(repeating, -1)


def _class_by_class(
    boxes: Expr, scores: Expr, overlap: Overlap, s: Settings, patch: Patch
) -> _Found:
    """BatchedNMS' way. Boxes are [images, boxes, 1 or classes, 4]."""
    classes, count, length = s["numClasses"], s["keepTopK"], width(scores)
    limit = min(s["topK"], length or s["topK"])
    by_class = shaped(scores.transpose([0, 2, 1]).reshape(-1, scores.size(1)), None, length)
    top = best(by_class, limit, patch)
    labels = patch.expr(np.arange(classes, dtype=np.int64).repeat(limit)[None])
    positions = top.positions.reshape(-1, classes * limit)
    entries = positions if s["shareLocation"] else positions * classes + labels
    candidates = taken(boxes.reshape(0, -1, 4), entries, 4)
    if has_standard_nms(patch, overlap):
        left = survivors(candidates.reshape(-1, limit, 4), top.scores, None, overlap, count)
        picks = best(shaped(left.reshape(-1, classes * limit), None, classes * limit), count, patch)
    else:
        tags = labels.expand(scores.size(0), 1)
        flat = top.scores.reshape(-1, classes * limit)
        picks = stepwise(candidates, flat, tags, overlap, tags.dims([count]), patch)
    kept = taken(candidates, picks.positions, 4)
    return _Found(picks.scores > OUT, picks.scores, kept, picks.positions / limit)


@replaces("BatchedNMS_TRT BatchedNMSDynamic_TRT", COST)
def batched_nms(node: Node, patch: Patch, s: Settings) -> list[Expr]:
    scores = _scores(node, patch)
    scores = _foreground(scores > s["scoreThreshold"], scores, s["backgroundLabelId"])
    overlap = Overlap(
        s["iouThreshold"], pixel=0 if s["isNormalized"] else 1, is_caffe=bool(s["caffeSemantics"])
    )
    found = _class_by_class(_floats(node, patch, 0), scores, overlap, s, patch)
    if s["clipBoxes"]:
        found = found._replace(boxes=found.boxes.op("Clip", 0, 1))
    return [found.total if "Dynamic" in node.op else found.total.squeeze(1), *found.padded(-1)]


def _decoded(shifts: Expr, table: Expr, s: Settings) -> Expr:
    """`table` is [images, 2, priors, 1, 4]."""
    priors, code = table.gather(0, 1), s["codeType"]
    if code == 3:
        shifts = shifts.gather(np.array([1, 0, 3, 2], np.int64), 3)
    if code == 3 or not s["varianceEncodedInTarget"]:
        shifts = shifts * table.gather(1, 1)
    lows, highs = priors.slice(3, 0, 2), priors.slice(3, 2, 4)
    sizes = highs - lows
    if code in (0, 2):
        return priors + (shifts * sizes.concat([sizes], 3) if code else shifts)
    centres = (lows + highs) / 2 + shifts.slice(3, 0, 2) * sizes
    return corners_of(centres.concat([shifts.slice(3, 2, 4).op("Exp") * sizes], 3), 3)


@replaces("NMS_TRT NMSDynamic_TRT", COST)
def detection_output(node: Node, patch: Patch, s: Settings) -> list[Expr]:
    shifts, scores, table = (_floats(node, patch, slot) for slot in s.each("inputOrder"))
    if table.rank != 4:
        raise CannotFixError("its priors are not of rank 4")
    classes, count = s["numClasses"], table.size(2) / 4
    if s["isBatchAgnostic"] and "Dynamic" not in node.op and not table.size(0).is_all(1):
        table = table.slice(0, 0, 1)
    shifts = shifts.reshape(0, count, 1 if s["shareLocation"] else classes, 4)
    boxes = _decoded(shifts, table.reshape(-1, 2, count, 1, 4), s)
    length = None if count.constant is None else int(count.constant.item())
    scores = shaped(scores.reshape(0, count, classes), None, length, classes)
    shown = scores.op("Sigmoid") if s["confSigmoid"] else scores
    scores = _foreground(shown > s["confidenceThreshold"], scores, s["backgroundLabelId"])
    overlap = Overlap(s["nmsThreshold"], pixel=0 if s["isNormalized"] else 1, is_caffe=True)
    found = _class_by_class(boxes, scores, overlap, s, patch)
    confidence = found.scores.op("Sigmoid") if s["confSigmoid"] else found.scores
    kept, confidence, labels = found._replace(
        boxes=found.boxes.op("Clip", 0, 1), scores=confidence
    ).padded(-1)
    images = (labels * 0 + scores.size(0).range().unsqueeze(1)).cast(np.float32)
    first, *others = (each.unsqueeze(2) for each in (images, labels.cast(np.float32), confidence))
    # The count is a float that holds the bits of an INT32. Arithmetic might flush those to 0.
    bits = patch.expr(np.arange(s["keepTopK"] + 1, dtype=np.int32).view(np.float32))
    detections = first.concat([*others, kept], 2).unsqueeze(1)
    return [detections, bits.gather(found.total).reshape(-1, 1, 1, 1)]
