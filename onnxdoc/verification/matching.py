"""Compares a detector's results as detections: by class and overlap, whatever their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.postprocessing import suppresses
from onnxdoc.protos import Array, is_float
from onnxdoc.text import count
from onnxdoc.verification.runtime.adapter import Tensors

_LEAST_OVERLAP = 0.5
# Rounding moves a score that is this near the lowest one across the threshold, or the cut-off.
_MARGIN = 0.05
# In reduced precision, a near tie between two boxes changes what each of them suppresses.
_STRAY_SHARE = 0.1
_MOST_ROWS = 5000


def selects_boxes(*models: Index) -> bool:
    return any(
        model.nodes_of("TopK") or any(map(suppresses, model.graph.nodes)) for model in models
    )


@dataclass(frozen=True)
class _Group:
    """Outputs with a row for each detection. Rows of rank 3 are by image."""

    boxes: str
    scores: str
    labels: str | None
    members: list[str]
    is_batched: bool

    def read(self, results: Tensors) -> list["_Image"]:
        table = results[self.boxes]
        scores = table[..., 4] if self.scores == self.boxes else results[self.scores]
        labels = results[self.labels] if self.labels else scores * 0
        labels = table[..., 5] if self.labels == self.boxes else labels
        arrays = [
            x.astype(float) if self.is_batched else x.astype(float)[None]
            for x in (table, scores, labels)
        ]
        return [_Image(a[:, :4], b, c) for a, b, c in zip(*arrays, strict=True)]

    def is_in(self, results: Tensors, like: Tensors) -> bool:
        if not all(
            name in results and results[name].ndim == like[name].ndim for name in self.members
        ):
            return False
        lead = 1 + self.is_batched
        shapes = [(results[name].shape, like[name].shape) for name in self.members]
        is_alike = all(a[: lead - 1] + a[lead:] == b[: lead - 1] + b[lead:] for a, b in shapes)
        return is_alike and len({a[:lead] for a, _ in shapes}) == 1


class _Image(NamedTuple):
    """A row whose score is not above 0 is padding."""

    boxes: Array
    scores: Array
    labels: Array


def _groups(results: Tensors, outputs: Sequence[str]) -> Iterator[_Group]:
    """Boxes beside scores and classes, or one table of all three. A batch may have a group for each image."""
    names = [name for name in outputs if name in results]
    tables = [name for name in names if _holds_boxes(results[name])]
    heads = [name for name in tables if results[name].shape[-1] == 4] or tables
    for head, following in zip(heads, [*heads[1:], None], strict=False):
        start = 0 if head == heads[0] else names.index(head)
        own, table = names[start : names.index(following) if following else None], results[head]
        lead = table.shape[:-1]
        members = [name for name in own if results[name].shape[: len(lead)] == lead]
        flat = [name for name in members if results[name].shape == lead]
        named = [name for name in flat if "label" in name.lower() or "class" in name.lower()]
        labels = next(iter(named + [n for n in flat if results[n].dtype.kind in "iu"]), None)
        floats = [name for name in flat if name != labels and is_float(results[name].dtype)]
        scores = head if table.shape[-1] > 4 else next(iter(floats), None)
        if scores and lead[-1] <= _MOST_ROWS and (labels or table.shape[-1] != 5):
            yield _Group(
                head, scores, head if table.shape[-1] > 5 else labels, members, len(lead) == 2
            )


def _holds_boxes(array: Array) -> bool:
    if not is_float(array.dtype) or array.ndim not in (2, 3) or array.shape[-1] < 4:
        return False
    scores, labels = array[..., 4:5].astype(float), array[..., 5:6].astype(float)
    return bool(((scores >= 0) & (scores <= 1)).all() and (labels == labels.round()).all())


def overlaps(box: Array, others: Array) -> Array:
    """With a little added to each side, so that a box with no area matches itself."""
    table = np.concatenate([box[None], others])
    slack = 1e-3 * np.nan_to_num(abs(box)).max() + 1e-9
    lows, highs = (
        np.minimum(table[:, :2], table[:, 2:]),
        np.maximum(table[:, :2], table[:, 2:]) + slack,
    )
    shared = (np.minimum(highs[0], highs[1:]) - np.maximum(lows[0], lows[1:])).clip(0).prod(1)
    areas = (highs - lows).prod(1)
    return np.asarray(np.nan_to_num(shared / (areas[0] + areas[1:] - shared)))


def _pairs(wanted: _Image, got: _Image) -> dict[int, int]:
    """For each wanted row that has a match, its row. The closest pairs are made first."""
    candidates = []
    for row in np.flatnonzero(wanted.scores > 0).tolist():
        alike = np.flatnonzero((got.scores > 0) & (got.labels == wanted.labels[row]))
        overlap = overlaps(wanted.boxes[row], got.boxes[alike])
        gaps = 1 - overlap + abs(got.scores[alike] - wanted.scores[row])
        near = overlap >= _LEAST_OVERLAP
        candidates += [
            (gap, abs(row - other), row, other)
            for gap, other in zip(gaps[near].tolist(), alike[near].tolist(), strict=True)
        ]
    pairs: dict[int, int] = {}
    taken = set()
    for *_, row, other in sorted(candidates):
        if row not in pairs and other not in taken:
            pairs[row] = other
            taken.add(other)
    return pairs


@dataclass
class Tally:
    """The detections of all samples so far. `outputs` are the names to look for them in."""

    outputs: Sequence[str]
    images: int = 0
    empty_images: int = 0
    expected: int = 0
    matched: int = 0
    extra: int = 0
    strays: int = 0
    """The unmatched ones on either side that the threshold does not explain."""
    names: set[str] = field(default_factory=set)

    def add(self, expected: Tensors, actual: Tensors, ties: float | None = None) -> Tensors:
        """Return `actual` with its rows in the expected order; with `ties`, only those that tie."""
        actual = dict(actual)
        for group in _groups(expected, self.outputs):
            if not group.is_in(actual, expected):
                continue
            self.names.update(group.members)
            sides = list(zip(group.read(expected), group.read(actual), strict=True))
            orders = [_order(*each, self._counted(*each), ties) for each in sides]
            for name in group.members if orders else ():
                images = actual[name] if group.is_batched else actual[name][None]
                moved = np.stack([x[order] for x, order in zip(images, orders, strict=True)])
                actual[name] = moved if group.is_batched else moved[0]
        return actual

    def _counted(self, wanted: _Image, got: _Image) -> dict[int, int]:
        with np.errstate(all="ignore"):
            pairs = _pairs(wanted, got)
        real = [side.scores[side.scores > 0] for side in (wanted, got)]
        left = np.concatenate(
            [np.delete(wanted.scores, [*pairs]), np.delete(got.scores, [*pairs.values()])]
        )
        lowest = min((each.min() for each in real if each.size), default=0)
        self.images += 1
        self.empty_images += not real[0].size
        self.expected += real[0].size
        self.matched += len(pairs)
        self.extra += real[1].size - len(pairs)
        self.strays += int((left > lowest * (1 + _MARGIN)).sum())
        return pairs

    @property
    def is_empty(self) -> bool:
        """It is a detector, and neither side has found anything."""
        return bool(self.images) and not self.expected + self.extra

    @property
    def nearly_agrees(self) -> bool:
        """As well as reduced precision can."""
        return self.strays <= _STRAY_SHARE * 2 * self.expected and self.extra <= max(
            self.expected / 2, 2
        )

    def __str__(self) -> str:
        if self.is_empty:
            return "nothing is detected on these samples"
        text = f"{self.matched} of {count(self.expected, 'detection')} match by class and overlap"
        text += f", and {self.extra} more appear" * bool(self.extra)
        blank = count(self.empty_images, "image has", "images have")
        return text + f" ({blank} none)" * bool(self.empty_images)


def _order(wanted: _Image, got: _Image, pairs: dict[int, int], ties: float | None) -> list[int]:
    rows = list(range(len(got.scores)))
    if len(wanted.scores) != len(rows):
        return rows
    if ties is not None and not np.allclose(got.scores, wanted.scores, ties, 0):
        return rows
    spare = iter(sorted(set(rows) - {*pairs.values()}))
    return [pairs[row] if row in pairs else next(spare) for row in rows]
