"""What a loss of precision costs in the terms of the task: labels, detections or masks.

No model says what it is for, so the task is read from the shapes and ranges of the outputs.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxdoc.protos import Array, is_float
from onnxdoc.text import count
from onnxdoc.verification.matching import Tally, overlaps
from onnxdoc.verification.runtime.adapter import Tensors

_LEAST_SCORE, _MOST_OVERLAP, _MOST_CANDIDATES = 0.25, 0.45, 1000
_LEAST_SIDE, _LEAST_ANCHORS = 4, 16
_FEATURES = ("embed", "feat", "hidden", "pool", "present", "state")
_DECODED = "detections"

# From all the outputs to boxes and scores by class, each with the image and the row first.
_Head = Callable[[Tensors], tuple[Array, Array]]


class Agreement(NamedTuple):
    name: str
    """'top1_agreement', 'matched_detections' or 'mask_overlap'."""
    share: float | None
    """None if the samples show nothing to agree on."""
    cases: int
    text: str


class Tasks:
    """`selects` is for a model that ends in an NMS or a TopK."""

    def __init__(self, outputs: Sequence[str], selects: bool) -> None:
        self._outputs = outputs
        self._final, self._raw = Tally(outputs if selects else ()), Tally([_DECODED])
        self._labels: dict[str, Counter[bool]] = {}
        self._masks: dict[str, tuple[Counter[int], Counter[int]]] = {}

    def add(self, expected: Tensors, actual: Tensors) -> None:
        self._final.add(expected, actual)
        if self._final.images:
            return
        alike = {n: expected[n] for n in self._outputs if expected[n].shape == actual[n].shape}
        if head := _head_in(alike):
            for wanted, got in zip(
                _detections(*head(expected)), _detections(*head(actual)), strict=True
            ):
                self._raw.add({_DECODED: wanted}, {_DECODED: got})
            return
        for name, array in alike.items():
            if not array.size or any(word in name.lower() for word in _FEATURES):
                continue
            if to_mask := _mask_reading(array):
                self._add_masks(name, to_mask(array), to_mask(actual[name]))
            elif to_labels := _label_reading(name, array):
                agrees = to_labels(array) == to_labels(actual[name])
                self._labels.setdefault(name, Counter()).update(agrees.ravel().tolist())

    def _add_masks(self, name: str, wanted: Array, got: Array) -> None:
        shared, either = self._masks.setdefault(name, (Counter(), Counter()))
        for label in np.union1d(wanted, got).tolist() if wanted.dtype != bool else [True]:
            shared[label] += int(((wanted == label) & (got == label)).sum())
            either[label] += int(((wanted == label) | (got == label)).sum())

    def agreements(self) -> Iterator[Agreement]:
        for tally in (each for each in (self._final, self._raw) if each.images):
            total = tally.expected + tally.extra
            # A detection at the very threshold comes and goes with any rounding.
            share = max(tally.matched / total, 1 - tally.strays / total) if total else None
            decoded = f" (scores over {_LEAST_SCORE}, after an NMS)" * (tally is self._raw)
            yield Agreement("matched_detections", share, total, f"{tally}{decoded}")
        for name, counts in self._labels.items():
            share, total = counts[True] / counts.total(), counts.total()
            text = f"top-1 agreement {share:.1%} ({counts[True]} of {total} in '{name}')"
            yield Agreement("top1_agreement", share, total, text)
        for name, (shared, either) in self._masks.items():
            # A class with a few stray pixels would count as much as one that fills the image.
            labels = [label for label, size in either.items() if size > either.total() / 1000]
            if not labels:
                yield Agreement("mask_overlap", None, 0, f"the masks in '{name}' are empty")
                continue
            share = float(np.mean([shared[label] / either[label] for label in labels]))
            over = f"mean IoU of {count(len(labels), 'class', 'classes')}"
            text = f"mask overlap {share:.1%} ({over}, reading '{name}' as masks)"
            yield Agreement("mask_overlap", share, either.total(), text)


def _is_probability(array: Array) -> bool:
    return bool(((array >= 0) & (array <= 1.001)).all())


def _label_reading(name: str, array: Array) -> Callable[[Array], Array] | None:
    if not is_float(array.dtype):
        return np.asarray if array.ndim <= 2 and array.dtype.kind in "iu" else None
    if array.ndim > 1 and array.shape[1] > 1 and array.size == len(array) * array.shape[1]:
        return lambda scores: scores.argmax(1)
    return (
        (lambda scores: scores.argmax(-1)) if array.ndim == 3 and "logit" in name.lower() else None
    )


def _mask_reading(array: Array) -> Callable[[Array], Array] | None:
    if not is_float(array.dtype):
        return np.asarray if array.ndim in (3, 4) and array.dtype.kind in "biu" else None
    if array.ndim != 4:
        return None
    # Of the three sizes, the odd one out counts the classes.
    _, first, middle, last = array.shape
    axis = 3 if abs(first - middle) < abs(last - middle) and last < first else 1
    if min(np.delete(array.shape, [0, axis])) < _LEAST_SIDE:
        return None
    if array.shape[axis] > 1:
        return lambda scores: scores.argmax(axis)
    threshold = 0.5 if _is_probability(array) else 0
    return lambda scores: scores > threshold


def _head_in(results: Tensors) -> _Head | None:
    """A detector's output before its NMS: one table as YOLO's, or boxes beside scores as DETR's."""
    tables = {n: a for n, a in results.items() if a.ndim == 3 and is_float(a.dtype) and a.size}
    for boxes in (name for name, array in tables.items() if array.shape[2] == 4):
        for name, array in tables.items():
            if name != boxes and array.shape[:2] == tables[boxes].shape[:2]:
                return _beside(boxes, name, results)
    for name, array in tables.items():
        for is_by_column in (array.shape[1] < array.shape[2], array.shape[1] >= array.shape[2]):
            rows = array.swapaxes(1, 2) if is_by_column else array
            if (
                rows.shape[2] > 4
                and rows.shape[1] >= _LEAST_ANCHORS
                and _is_probability(rows[..., 4])
            ):
                return _in_table(name, rows, is_by_column)
    return None


def _corners(boxes: Array, like: Array) -> Array:
    if (like[..., 2:] >= like[..., :2]).mean() > 0.99:
        return boxes
    return np.concatenate(
        [boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1
    )


def _beside(boxes: str, scores: str, like: Tensors) -> _Head:
    def read(results: Tensors) -> tuple[Array, Array]:
        found = results[scores].astype(np.float32)
        if not _is_probability(like[scores]):
            # Under a softmax the last class is 'no object', which most rows are.
            if (like[scores].argmax(-1) == found.shape[-1] - 1).mean() > 0.5 and found.shape[
                -1
            ] > 1:
                powers = np.exp(found - found.max(-1, keepdims=True))
                found = (powers / powers.sum(-1, keepdims=True))[..., :-1]
            else:
                found = (1 + np.tanh(found / 2)) / 2
        return _corners(results[boxes], like[boxes]), found

    return read


def _in_table(name: str, like: Array, is_by_column: bool) -> _Head:
    """Keypoints and mask coefficients follow the scores. Tables by row start with objectness."""
    columns = range(4, like.shape[2])
    end = next((at for at in columns if not _is_probability(like[..., at])), like.shape[2])

    def read(results: Tensors) -> tuple[Array, Array]:
        rows = results[name].swapaxes(1, 2) if is_by_column else results[name]
        has_objectness = not is_by_column and end > 5
        scores = rows[..., 5:end] * rows[..., 4:5] if has_objectness else rows[..., 4:end]
        return _corners(rows[..., :4], like[..., :4]), scores

    return read


def _detections(boxes: Array, scores: Array) -> Iterator[Array]:
    """For each image: rows of a box, a score and a class."""
    for own, by_class in zip(boxes, scores, strict=True):
        table = np.column_stack([own, by_class.max(1).clip(0, 1), by_class.argmax(1)]).astype(float)
        table = table[np.argsort(-table[:, 4], kind="stable")[:_MOST_CANDIDATES]]
        table, kept = table[table[:, 4] > _LEAST_SCORE], []
        while len(table):
            kept.append(best := table[0])
            is_apart = overlaps(best[:4], table[1:, :4]) <= _MOST_OVERLAP
            table = table[1:][is_apart | (table[1:, 5] != best[5])]
        yield np.reshape(kept, (-1, 6))
