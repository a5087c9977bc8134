"""What an attached NMS should return, worked out in NumPy from the raw head."""

from collections.abc import Sequence

import numpy as np

from onnxdoc.kit import Array, NmsRequest, Tensors

from ._raw_head import Part, RawHead
from ._references.nms import Overlaps, efficient_picks, overlaps

_SLACK = 1e-2


def _columns(results: Tensors, part: Part) -> Array:
    array = results[part.value.name]
    table = array.reshape(*array.shape[:2], array.shape[-1])
    return (table.swapaxes(1, 2) if part.is_transposed else table)[..., part.start : part.end]


def boxes_and_scores(head: RawHead, results: Tensors) -> list[Array]:
    boxes, scores = _columns(results, head.boxes), _columns(results, head.scores)
    scores = scores * _columns(results, head.objectness) if head.objectness else scores
    return [boxes, scores.astype(boxes.dtype)]


def misreading(head: RawHead, results: Tensors, is_given: bool) -> str | None:
    """Made-up samples say nothing of scores that are themselves an input."""
    if head.scores.value.name not in results or (head.are_scores_given and not is_given):
        return None
    for part in filter(None, (head.objectness, head.scores)):
        scores = _columns(results, part).astype(np.float32)
        outside = (scores < -_SLACK) | (scores > 1 + _SLACK)
        if outside.any():
            column = part.start + int(outside.any((0, 1)).argmax())
            return (
                f"column {column} of '{part.value.name}' was read as a score, but the scores lie "
                f"between {np.nanmin(scores):.3g} and {np.nanmax(scores):.3g}, not 0 and 1"
            )
    return None


def with_extras(head: RawHead, request: NmsRequest, results: Tensors) -> Sequence[Array]:
    """The count, boxes, scores and classes, and then the further columns of each box that is kept."""
    assert head.extras
    (boxes, scores), extras = boxes_and_scores(head, results), _columns(results, head.extras.part)
    dtype, boxes, scores = boxes.dtype, boxes.astype(np.float32), scores.astype(np.float32)
    if head.is_centred:
        half = boxes[..., 2:] / 2
        boxes = np.concatenate([boxes[..., :2] - half, boxes[..., :2] + half], -1)
    measure: Overlaps = _gaussian_overlaps if head.is_rotated else overlaps
    shapes = np.concatenate([boxes, extras], -1) if head.is_rotated else boxes
    images, most = len(boxes), request.max_detections
    found, labels = np.zeros((images, 1), np.int32), np.zeros((images, most), np.int32)
    kept, confidence = np.zeros((images, most, 4), dtype), np.zeros((images, most), dtype)
    carried = np.zeros((images, most, extras.shape[-1]), dtype)
    for n in range(images):
        table = np.broadcast_to(shapes[n, :, None], (*scores[n].shape, shapes.shape[-1]))
        passes = scores[n] >= np.float32(request.score_threshold)
        limits = request.iou_threshold, most, request.class_agnostic
        picks = efficient_picks(table, scores[n], passes, *limits, measure)
        found[n] = len(picks)
        for row, (box, label) in enumerate(picks):
            kept[n, row], confidence[n, row] = boxes[n, box], scores[n, box, label]
            labels[n, row], carried[n, row] = label, extras[n, box]
    return [found, kept, confidence, labels, carried.reshape(images, most, *head.extras.shape)]


def _gaussian_overlaps(box: Array, others: Array) -> Array:
    """ProbIoU: one minus the Hellinger distance of the Gaussians that the boxes stand for."""
    table = np.concatenate([box[None], others]).astype(np.float64)
    centres, sides = (table[:, :2] + table[:, 2:4]) / 2, table[:, 2:4] - table[:, :2]
    cos, sin = np.cos(table[:, 4]), np.sin(table[:, 4])
    turns = np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)
    spreads = turns * (np.maximum(abs(sides), 1e-6) ** 2 / 12)[:, None] @ turns.swapaxes(1, 2)
    mean, apart = (spreads[:1] + spreads[1:]) / 2, centres[1:] - centres[:1]
    sizes = np.linalg.det(spreads).clip(1e-60)
    distance = np.einsum("ni,nij,nj->n", apart, np.linalg.pinv(mean), apart) / 8
    distance += np.log(np.linalg.det(mean).clip(1e-60) / np.sqrt(sizes[0] * sizes[1:])) / 2
    return np.asarray(1 - np.sqrt(1 - np.exp(-distance.clip(0))))
