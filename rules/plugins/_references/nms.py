"""The NMS plugins. They compute in float32, and break ties by position."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from onnx import NodeProto

from onnxdoc.kit import Array, Detections, emulates

from .._contract import has_meaning
from .._settings import Settings
from .nms_inputs import overlapping_boxes

Overlaps = Callable[[Array, Array], Array]
_EFFICIENT_CANDIDATES = 5000


def overlaps(box: Array, others: Array, pixel: float = 0, adds_to_overlap: bool = False) -> Array:
    """IoU. `pixel` is added to each side of a box, and in Caffe's way also to their overlap."""
    low, high = np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])
    lows, highs = np.minimum(others[:, :2], others[:, 2:]), np.maximum(others[:, :2], others[:, 2:])
    sides = np.minimum(high, highs) - np.maximum(low, lows)
    sides[(sides < 0).any(1)] = 0
    shared = (sides + np.float32(pixel * adds_to_overlap)).prod(1)
    extra = np.float32(pixel)
    union = (high - low + extra).prod() + (highs - lows + extra).prod(1) - shared
    return np.asarray(
        np.where((shared > 0) & (union > 0), shared / np.where(union > 0, union, 1), 0)
    )


def _sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x.astype(np.float64))), np.float32)


def _corners(centred: Array) -> Array:
    half = centred[..., 2:] / 2
    return np.concatenate([centred[..., :2] - half, centred[..., :2] + half], -1)


def _ordered(boxes: Array) -> Array:
    return np.sort(boxes.reshape(*boxes.shape[:-1], 2, 2), -2).reshape(boxes.shape)


def efficient_picks(
    boxes: Array,
    scores: Array,
    passes: Array,
    iou: float,
    limit: int,
    agnostic: bool = False,
    measure: Overlaps = overlaps,
) -> list[tuple[int, int]]:
    """(box, class) for one image, best first. Boxes are [B, C, 4], and the rest [B, C]."""
    rows, classes = np.nonzero(passes)
    order = np.argsort(-scores[rows, classes], kind="stable")[:_EFFICIENT_CANDIDATES]
    rows, classes = rows[order], classes[order]
    picks: list[tuple[int, int]] = []
    while len(rows) and len(picks) < limit:
        picks.append((rows[0], classes[0]))
        covered = measure(boxes[rows[0], classes[0]], boxes[rows, classes]) >= np.float32(iou)
        stays = ~(covered & (agnostic | (classes == classes[0])))
        stays[0] = False
        rows, classes = rows[stays], classes[stays]
    return picks


def _counted(results: Sequence[Array]) -> int:
    return int(results[0].sum())


_FOUR_OUTPUTS = Detections({1: 1, 2: 1, 3: 1}, (2, 0), _counted, overlapping_boxes)


@emulates("EfficientNMS_TRT", has_meaning, _FOUR_OUTPUTS)
def efficient_nms(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
    settings, dtype = Settings(node), inputs[0].dtype
    boxes, scores, *anchors = (each.astype(np.float32) for each in inputs)
    images, count, classes = scores.shape[:3]
    boxes, scores = boxes.reshape(images, count, -1, 4), scores.reshape(images, count, classes)
    for anchor in (each[:, :, None] for each in anchors):
        if settings["box_coding"]:
            centre = boxes[..., :2] * anchor[..., 2:] + anchor[..., :2]
            boxes = np.concatenate([centre, anchor[..., 2:] * np.exp(boxes[..., 2:])], -1)
        else:
            boxes = _ordered(boxes) + _ordered(anchor)
    boxes = np.broadcast_to(
        _corners(boxes) if settings["box_coding"] else boxes, (*scores.shape, 4)
    )
    threshold, limit = settings["score_threshold"], settings["max_output_boxes"]
    if settings["score_activation"]:  # the plugin compares logits
        beyond = math.copysign(math.inf, threshold - 0.5)
        threshold = math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else beyond
    passes = (scores >= np.float32(threshold)) & (
        np.arange(classes) != settings["background_class"]
    )
    shown = _sigmoid(scores) if settings["score_activation"] else scores
    found, labels = np.zeros((images, 1), np.int32), np.zeros((images, limit), np.int32)
    kept, confidence = np.zeros((images, limit, 4), dtype), np.zeros((images, limit), dtype)
    for n in range(images):
        iou, agnostic = settings["iou_threshold"], bool(settings["class_agnostic"])
        picks = efficient_picks(boxes[n], scores[n], passes[n], iou, limit, agnostic)
        found[n] = len(picks)
        for row, pick in enumerate(picks):
            kept[n, row], confidence[n, row] = boxes[n][pick], shown[n][pick]
            labels[n, row] = pick[1]
    return [found, kept, confidence, labels]


@emulates(
    "EfficientNMS_ONNX_TRT",
    has_meaning,
    Detections(
        {},
        (0, 0),
        lambda results: len(np.unique(results[0][results[0][:, 0] >= 0], axis=0)),
        overlapping_boxes,
    ),
)
def efficient_nms_indices(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
    settings = Settings(node)
    boxes, scores = (each.astype(np.float32) for each in inputs)
    corners = _corners(boxes) if settings["center_point_box"] else boxes
    boxes = np.broadcast_to(corners[:, :, None], (*scores.shape, 4))
    limit = settings["max_output_boxes_per_class"]
    passes = scores >= np.float32(settings["score_threshold"])
    iou, images = settings["iou_threshold"], range(len(scores))
    picks = [efficient_picks(boxes[n], scores[n], passes[n], iou, limit) for n in images]
    rows = [(n, label, box) for n in images for box, label in picks[n]]
    spare = rows[-1:] or [(-1, -1, -1)]
    return [np.array(rows + spare * (len(scores) * limit - len(rows)), np.int32)]


def _class_by_class(
    boxes: Array, scores: Array, passes: Array, settings: Settings, iou: float, caffe: bool
) -> Iterator[tuple[int, int, int, int]]:
    """(image, row, box, class). Boxes are [N, B, C, 4], and the rest [N, B, C]."""
    overlap = partial(overlaps, pixel=0 if settings["isNormalized"] else 1, adds_to_overlap=caffe)
    for n, table in enumerate(scores):
        picks = []
        for label in range(table.shape[1]):
            if label == settings["backgroundLabelId"]:
                continue
            left = np.flatnonzero(passes[n, :, label])
            left = left[np.argsort(-table[left, label], kind="stable")][: settings["topK"]]
            for _ in range(settings["keepTopK"]):
                if not len(left):
                    break
                best, left = left[0], left[1:]
                picks.append((best, label))
                left = left[
                    ~(overlap(boxes[n, best, label], boxes[n, left, label]) > np.float32(iou))
                ]
        picks.sort(key=lambda pick: -table[pick])
        for row, (box, label) in enumerate(picks[: settings["keepTopK"]]):
            yield n, row, box, label


@emulates("BatchedNMS_TRT BatchedNMSDynamic_TRT", has_meaning, _FOUR_OUTPUTS)
def batched_nms(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
    settings, dtype = Settings(node), inputs[0].dtype
    scores = inputs[1].astype(np.float32).reshape(inputs[1].shape[:3])
    boxes = np.broadcast_to(inputs[0].astype(np.float32), (*scores.shape, 4))
    shape = (len(scores), settings["keepTopK"])
    found = np.zeros((len(scores), 1) if "Dynamic" in node.op_type else len(scores), np.int32)
    kept, confidence = np.zeros((*shape, 4), dtype), np.zeros(shape, dtype)
    labels = np.full(shape, -1, dtype)
    passes = scores > np.float32(settings["scoreThreshold"])
    for n, row, box, label in _class_by_class(
        boxes, scores, passes, settings, settings["iouThreshold"], settings["caffeSemantics"]
    ):
        found[n] += 1
        kept[n, row], confidence[n, row] = boxes[n, box, label], scores[n, box, label]
        labels[n, row] = label
    return [found, kept.clip(0, 1) if settings["clipBoxes"] else kept, confidence, labels]


def _ssd_boxes(shifts: Array, priors: Array, variances: Array, code: int) -> Array:
    sizes = priors[..., 2:] - priors[..., :2]
    if code == 0:
        return np.asarray(priors + variances * shifts)
    if code == 2:
        return np.asarray(priors + variances * shifts * np.tile(sizes, 2))
    scaled = variances * (shifts[..., [1, 0, 3, 2]] if code == 3 else shifts)
    centres = (priors[..., :2] + priors[..., 2:]) / 2 + scaled[..., :2] * sizes
    return _corners(np.concatenate([centres, sizes * np.exp(scaled[..., 2:])], -1))


@emulates(
    "NMS_TRT NMSDynamic_TRT",
    has_meaning,
    Detections(
        {0: 2}, (0, 2), lambda results: int((results[0][..., 1] >= 0).sum()), overlapping_boxes, 1
    ),
)
def detection_output(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
    settings, dtype = Settings(node), inputs[0].dtype
    shifts, scores, table = (
        inputs[slot].astype(np.float32) for slot in settings.each("inputOrder")
    )
    images, count, code = len(shifts), table.shape[2] // 4, settings["codeType"]
    if settings["isBatchAgnostic"] and "Dynamic" not in node.op_type:
        table = table[:1]
    priors, variances = (table[:, at].reshape(-1, count, 1, 4) for at in (0, 1))
    if settings["varianceEncodedInTarget"] and code != 3:
        variances = np.ones_like(variances)
    scores = scores.reshape(images, count, settings["numClasses"])
    boxes = _ssd_boxes(shifts.reshape(images, count, -1, 4), priors, variances, code)
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    shown = _sigmoid(scores) if settings["confSigmoid"] else scores
    rows = np.zeros((images, 1, settings["keepTopK"], 7), dtype)
    rows[..., 0], rows[..., 1] = np.arange(images).reshape(-1, 1, 1), -1
    found = np.zeros((images, 1, 1, 1), np.int32)
    passes = shown > np.float32(settings["confidenceThreshold"])
    for n, row, box, label in _class_by_class(
        boxes, scores, passes, settings, settings["nmsThreshold"], True
    ):
        found[n] += 1
        rows[n, 0, row, 1:] = label, shown[n, box, label], *boxes[n, box, label].clip(0, 1)
    return [rows, found.view(np.float32)]
