"""Reads constants for a rewrite, and stores what it computes from them."""

import numpy as np

from onnxdoc.kit import Array, CannotFixError, Expr, Value, constant_sources, evaluate


def is_readable(value: Value | None) -> bool:
    """Whether `contents` will work. It reads no large weight."""
    return value is None or constant_sources(value) is not None


def contents(value: Value) -> Array:
    """In FP32, so that arithmetic on FP16 weights rounds only once."""
    array = evaluate(value)
    if array is None:
        raise CannotFixError("a constant could not be computed")
    return array.astype(np.float32, copy=False)


def weights_for(x: Expr, array: Array) -> Array:
    with np.errstate(over="ignore"):
        stored = np.asarray(array).astype(x.dtype, copy=False)
    if not np.isfinite(stored).all():
        raise CannotFixError(f"the new weights are not finite in {x.dtype}")
    return stored
