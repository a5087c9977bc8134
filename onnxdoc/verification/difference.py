"""Compares tensors, relative to their own scale."""

import math
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from onnxdoc.analysis.index import Index
from onnxdoc.protos import Array, is_float
from onnxdoc.text import dims_text

FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 1e-2
BFLOAT16_TOLERANCE = 5e-2
# Masks hold huge sentinels, which must not set the scale for the values beside them.
_SENTINEL = 1e8


def tolerance_for(*models: Index) -> float:
    """The tolerance of the coarsest float type that the models compute in."""
    types = set()
    for index in models:
        types |= {value.tensor.data_type for value in index.values() if value.tensor}
        types |= {value.type.tensor_type.elem_type for value in index.graph.proto.input}
        types |= {node.attr("to") for node in index.nodes_of("Cast")}
    if TensorProto.BFLOAT16 in types:
        return BFLOAT16_TOLERANCE
    return FLOAT16_TOLERANCE if TensorProto.FLOAT16 in types else FLOAT32_TOLERANCE


@dataclass(frozen=True)
class Difference:
    relative: float
    """Floats: the largest |a - b| / (|a| + mean |a|). Others: the share of unequal elements."""
    absolute: float = 0.0
    description: str = ""
    is_float: bool = False
    typical: float = 0.0
    """The mean of what `relative` is the largest of. A rare rounding flip hardly moves it."""

    def within(self, tolerance: float) -> bool:
        return self.relative <= (tolerance if self.is_float else 0)


def difference(expected: Array, actual: Array, *, check_type: bool = True) -> Difference:
    if expected.shape != actual.shape:
        shapes = f"has shape {dims_text(actual.shape)} instead of {dims_text(expected.shape)}"
        return Difference(math.inf, math.inf, shapes)
    if check_type and expected.dtype != actual.dtype:
        return Difference(
            math.inf, math.inf, f"has type {actual.dtype} instead of {expected.dtype}"
        )
    if np.array_equal(expected, actual):
        return Difference(0)
    if not is_float(expected.dtype):
        unequal = int(np.sum(expected != actual))
        numeric = expected.dtype.kind in "biu"
        gap = float(np.max(np.abs(expected.astype(float) - actual.astype(float)))) if numeric else 1
        share = unequal / expected.size
        return Difference(
            share, gap, f"differs in {unequal} of {expected.size} elements", False, share
        )
    wanted, got = _wide(expected).ravel(), _wide(actual).ravel()
    finite = np.isfinite(wanted)
    if not finite.all() or not np.isfinite(got).all():
        same_gaps = np.array_equal(wanted[~finite], got[~finite], equal_nan=True)
        if not same_gaps or not np.isfinite(got[finite]).all():
            return Difference(math.inf, math.inf, "has NaN or infinity in other places")
        wanted, got = wanted[finite], got[finite]
    magnitude = np.abs(wanted)
    ordinary = magnitude[magnitude < _SENTINEL]
    scale = float(ordinary.mean(dtype=np.float64)) if ordinary.size else 0.0
    with np.errstate(over="ignore"):
        gaps = np.abs(wanted - got)
        shares = gaps / (magnitude + max(scale, 1e-30))
        relative, typical = float(np.max(shares, initial=0)), float(np.sum(shares, dtype=float))
    gap = float(np.max(gaps, initial=0))
    description = f"differs by up to {gap:.2g} on values near {scale:.2g}"
    return Difference(relative, gap, description, True, typical / max(shares.size, 1))


def _wide(array: Array) -> Array:
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float32)


def is_informative(array: Array) -> bool:
    """Two results that are empty, all zero or all NaN agree without showing anything."""
    if is_float(array.dtype):
        wide = _wide(array)
        return bool(np.any(np.isfinite(wide) & (wide != 0)))
    return bool(array.size) and (array.dtype.kind not in "biu" or bool(array.any()))


def ordinary(expected: Array, actual: Array) -> tuple[Array, Array]:
    """Both in float64. A sentinel, or what is not finite, counts only by its share of error."""
    wanted, got = np.asarray(expected, np.float64), np.asarray(actual, np.float64)
    is_finite = np.isfinite(wanted)
    scale = np.where(is_finite & (np.abs(wanted) >= _SENTINEL), np.abs(wanted), 1)
    return np.where(is_finite, wanted / scale, 0), np.where(is_finite, got / scale, 0)


def similarity(expected: Array, actual: Array) -> float:
    """The cosine of the angle between two tensors of one shape."""
    one, other = ordinary(expected, actual)
    lengths = float(np.linalg.norm(one) * np.linalg.norm(other))
    return min(float((one * other).sum()) / lengths, 1) if lengths else float((one == other).all())
