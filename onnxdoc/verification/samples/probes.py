"""Variants of a sample with the values that expose a misread, and that plain noise lacks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnxdoc.graph.index import Value
from onnxdoc.protos import Array, is_float
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.samples.values import Use, use_of

_BEYOND_FLOAT32 = 2**24 + 1


def probes(inputs: Sequence[Value], sample: Tensors) -> Iterator[Tensors]:
    """The model may refuse any of them."""
    random, uses = np.random.default_rng(1), {value.name: use_of(value) for value in inputs}
    for change in (_ties, _extremes, _small):
        yield {
            name: x if uses[name].sets_shape else np.asarray(change(x, uses[name], random), x.dtype)
            for name, x in sample.items()
        }


def _ties(x: Array, use: Use, random: np.random.Generator) -> Any:
    """Zeros, halves and equal neighbours; the other branch; indices from the end."""
    if is_float(x.dtype) and use.limit is None:
        return np.round(x * -3) / 2
    if x.dtype.kind == "i" and use.limit:
        return x - use.limit
    return ~x if x.dtype == bool else x


def _extremes(x: Array, use: Use, random: np.random.Generator) -> Any:
    """Floats that reach clips and thresholds, and integers that float32 cannot hold."""
    if is_float(x.dtype) and use.limit is None:
        return x * 12
    is_data = use.limit is None and not (use.length or use.mask)
    return x + _BEYOND_FLOAT32 if x.dtype.kind == "i" and x.dtype.itemsize > 2 and is_data else x


def _small(x: Array, use: Use, random: np.random.Generator) -> Any:
    """Floats beside which an epsilon counts, and lengths below the maximum."""
    if is_float(x.dtype) and use.limit is None:
        return x / 50
    return random.integers(1, 4, x.shape) if x.dtype.kind in "iu" and use.limit is None else x
