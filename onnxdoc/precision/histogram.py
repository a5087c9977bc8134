"""The magnitudes that a tensor takes, gathered a sample at a time, and the range to quantize."""

import math
from collections.abc import Callable

import numpy as np

from onnxdoc.analysis import fp16
from onnxdoc.analysis.int8 import LEVELS
from onnxdoc.protos import Array

PERCENTILE = 99.999
_ENTROPY_BINS, _ENTROPY_STEP = 2048, 16


class Histogram:
    """A bin is a value of bfloat16, so no range must be known first, and order plays no part."""

    def __init__(self) -> None:
        self.peak = 0.0
        self._counts = np.zeros(0)
        self._first = self._samples = 0

    def add(self, array: Array, elements: int = 1 << 16) -> None:
        """Of a larger array, about so many evenly spaced elements are counted. The peak is exact."""
        flat = array.ravel()
        self.peak = max(self.peak, fp16.peak(flat))
        stride = _stride(array.size, elements)
        counted = abs(flat[self._samples % stride :: stride].astype(np.float32, copy=False))
        self._samples += 1
        # Zeros are exact at any scale, and no scale serves an infinity.
        bins = counted[(counted > 0) & (counted < np.inf)].view(np.uint32) >> 16
        if not bins.size:
            return
        low, high = int(bins.min()), int(bins.max()) + 1
        start = self._first if self._counts.size else low
        self._first = min(start, low)
        growth = start - self._first, max(high - start - self._counts.size, 0)
        self._counts = np.pad(self._counts, growth) if any(growth) else self._counts
        self._counts[low - self._first : high - self._first] += stride * np.bincount(bins - low)

    def range(self, method: str) -> float:
        if not self._counts.size:
            return self.peak
        bits = np.arange(self._first, self._first + self._counts.size + 1, dtype=np.uint32) << 16
        edges = np.minimum(bits.view(np.float32).astype(float), self.peak)
        return min(METHODS[method](edges, self._counts, self.peak), self.peak)


def _stride(size: int, elements: int) -> int:
    """It shares no factor with a size, so that no channel or column is passed over."""
    stride = max(size // elements, 1)
    while stride > 1 and math.gcd(stride, size) > 1:
        stride += 1
    return stride


def _percentile(edges: Array, counts: Array, peak: float) -> float:
    totals = counts.cumsum()
    return float(edges[np.searchsorted(totals, totals[-1] * PERCENTILE / 100) + 1])


def _entropy(edges: Array, counts: Array, peak: float) -> float:
    """The range whose levels lose the least information, by Kullback-Leibler divergence."""
    marks = np.linspace(0, peak, _ENTROPY_BINS + 1)
    linear = np.diff(np.interp(marks, edges, np.append(0, counts.cumsum())))
    linear[0] = linear[1]

    def divergence(end: int) -> float:
        clipped = linear[:end].copy()
        clipped[-1] += linear[end:].sum()
        level, is_used = np.arange(end) * (LEVELS + 1) // end, clipped > 0
        means = np.bincount(level, linear[:end]) / np.bincount(level, is_used).clip(1)
        real, rounded = clipped[is_used], means[level][is_used].clip(1e-9)
        real, rounded = real / real.sum(), rounded / rounded.sum()
        return float((real * np.log(real / rounded)).sum())

    # A range that clips much of the tensor loses little by this measure, and ruins the model.
    least = np.searchsorted(linear.cumsum(), 0.99 * linear.sum())
    ends = range(_ENTROPY_BINS, min(max(int(least), LEVELS), _ENTROPY_BINS - 1), -_ENTROPY_STEP)
    return float(marks[min(ends, key=divergence)])


def _squared_error(edges: Array, counts: Array, peak: float) -> float:
    """The range at which rounding and clipping together err least."""
    is_used = counts > 0
    middles, counts = ((edges[1:] + edges[:-1]) / 2)[is_used], counts[is_used]
    ends = peak * np.geomspace(1, 1 / 32, 96)[:, None]
    rounding = np.minimum(middles**2, (ends / LEVELS) ** 2 / 12)
    errors = np.maximum(rounding, (middles - ends).clip(0) ** 2) @ counts
    return float(ends[errors.argmin(), 0])


METHODS: dict[str, Callable[[Array, Array, float], float]] = {
    "max": lambda edges, counts, peak: peak,
    "percentile": _percentile,
    "entropy": _entropy,
    "mse": _squared_error,
}
