"""Layers that make, move and pick elements."""

import math
from typing import Any

import numpy as np

from onnxdoc.replay.kernels import Doubtful, FaultError, along, doubtful_if, given, kernel
from onnxdoc.replay.network import Array, Layer, UnreadableError

_OUT_OF_RANGE = "an index is out of range"


@kernel("CONSTANT")
def _constant(layer: Layer) -> Array:
    return layer.weights("weights").reshape(layer["shape"])


@kernel("SHAPE")
def _shape(layer: Layer, x: Array) -> Array:
    return np.array(x.shape, np.int64)


@kernel("FILL")
def _fill(layer: Layer, shape: Array | None = None, start: Any = None, steps: Any = None) -> Array:
    if layer["operation"] != "LINSPACE":
        raise UnreadableError("it draws random numbers")
    sizes = given(layer, "shape", shape)
    start = layer["alpha"] if start is None else start
    steps = np.reshape(layer["beta"] if steps is None else steps, -1)
    result = np.full(sizes, start)
    for axis, step in enumerate(steps):
        result = result + along(np.arange(sizes[axis]).astype(steps.dtype) * step, axis, len(sizes))
    return result


def _permuted(x: Array, order: tuple[int, ...]) -> Array:
    return x.transpose(order[: x.ndim])  # the rest of a permutation is junk


@kernel("SHUFFLE")
def _shuffle(layer: Layer, x: Array, shape: Array | None = None) -> Array:
    x = _permuted(x, layer["first_transpose"])
    if (sizes := given(layer, "reshape_dims", shape)) is not None:
        copies = layer["zero_is_placeholder"]
        sizes = [
            x.shape[at] if n == 0 and copies and at < x.ndim else n for at, n in enumerate(sizes)
        ]
        known = math.prod(size for size in sizes if size != -1)
        if x.size != known and not (-1 in sizes and known and x.size % known == 0):
            raise FaultError(f"{x.shape} cannot be reshaped to {tuple(sizes)}")
        x = x.reshape([size if size != -1 or known else 0 for size in sizes])
    return _permuted(x, layer["second_transpose"])


@kernel("SQUEEZE")
def _squeeze(layer: Layer, x: Array, axes: Array | None = None) -> Array:
    if axes is None:  # only the sizes that are 1 whatever the input
        assert layer.inputs[0] and layer.inputs[0].shape is not None
        axes = np.flatnonzero(np.array(layer.inputs[0].shape) == 1)
    if any(x.shape[axis] != 1 for axis in axes.flat):
        raise FaultError(f"the axes {axes.tolist()} of {x.shape} cannot be squeezed")
    return x.squeeze(tuple(axes.flat))


@kernel("UNSQUEEZE")
def _unsqueeze(layer: Layer, x: Array, axes: Array) -> Array:
    return np.expand_dims(x, tuple(axes.flat))


@kernel("CONCATENATION")
def _concatenation(layer: Layer, *parts: Array) -> Array:
    axis = layer["axis"]
    if len({(*part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}) > 1:
        raise FaultError(f"{' and '.join(str(part.shape) for part in parts)} cannot be joined")
    return np.concatenate(parts, axis)


@kernel("SLICE")
def _slice(layer: Layer, x: Array, *optional: Array | None) -> Array:
    """It also pads, tiles and expands, through its mode and a stride of 0."""
    start, shape, stride, fill, axes = (*optional, *[None] * 5)[:5]
    windows = zip(
        given(layer, "axes", axes) or range(x.ndim),
        given(layer, "start", start),
        given(layer, "shape", shape),
        given(layer, "stride", stride),
        strict=False,
    )
    mode = layer["mode"]
    for axis, first, count, step in windows:
        size, last = x.shape[axis], first + (count - 1) * step
        if count < 0:
            raise FaultError(f"a slice has the size {count}")
        if not count or (step > 0 and first >= 0 and last < size):
            window = slice(first, last + 1, step) if count else slice(0)
            x = x[(*[slice(None)] * (axis % x.ndim), window)]
        else:
            x = _sampled(x, axis % x.ndim, first + np.arange(count) * step, mode, fill)
    return x


def _sampled(x: Array, axis: int, places: Array, mode: str, fill: Array | None) -> Array:
    size = x.shape[axis]
    outside = (places < 0) | (places >= size)
    if mode == "FILL":
        spare = np.full(
            [*x.shape[:axis], 1, *x.shape[axis + 1 :]], 0 if fill is None else fill.item(), x.dtype
        )
        return np.concatenate([x, spare], axis).take(np.where(outside, size, places), axis)
    if outside.any() and (not size or mode in ("STRICT_BOUNDS", "DEFAULT")):
        raise FaultError(f"a slice reads {places[outside][0]} of an axis of size {size}")
    if mode == "REFLECT":
        period = max(2 * size - 2, 1)
        places = np.minimum(places % period, period - places % period) % size
    return x.take(places % size if mode == "WRAP" else places.clip(0, size - 1), axis)


@kernel("PADDING")
def _padding(layer: Layer, x: Array) -> Array:
    pads = zip(layer["pre_padding_nd"], layer["post_padding_nd"], strict=True)
    for axis, (before, after) in enumerate(pads, x.ndim - 2):
        x = _sampled(x, axis, np.arange(-before, x.shape[axis] + after), "FILL", None)
    return x


def _places(layer: Layer, data: Array, indices: Array) -> tuple[tuple[Any, ...], bool]:
    """The NumPy index for a gather or a scatter of elements or of slices, and whether it strays."""
    if layer["mode"] == "ELEMENT":
        places: list[Any] = list(np.indices(indices.shape, sparse=True))
        places[layer["axis"]] = indices
    else:
        batch = layer.get("num_elementwise_dims", 0)
        leading = np.indices(indices.shape[:-1], sparse=True)[:batch]
        places = [*leading, *np.moveaxis(indices, -1, 0)]
    pairs = list(zip(places, data.shape, strict=False))
    strays = any(np.any((each < -size) | (each >= size)) for each, size in pairs)
    return tuple(each % max(size, 1) for each, size in pairs), strays


@kernel("GATHER")
def _gather(layer: Layer, data: Array, indices: Array) -> Array | Doubtful:
    if layer.get("mode", "DEFAULT") != "DEFAULT":
        places, strays = _places(layer, data, indices)
        return doubtful_if(strays, data[places], _OUT_OF_RANGE)
    if layer["num_elementwise_dims"]:
        raise UnreadableError("its elementwise dimensions are not evaluated")
    size = data.shape[layer["axis"]]
    strays = bool(np.any((indices < -size) | (indices >= size)))
    return doubtful_if(strays, data.take(indices % max(size, 1), layer["axis"]), _OUT_OF_RANGE)


@kernel("SCATTER")
def _scatter(layer: Layer, data: Array, indices: Array, updates: Array) -> Array | Doubtful:
    (places, strays), result = _places(layer, data, indices), data.copy()
    result[places] = updates
    collides = not np.array_equal(result[places], updates)
    reason = _OUT_OF_RANGE if strays else "two updates go to one place"
    return doubtful_if(strays or collides, result, reason)


@kernel("ONE_HOT")
def _one_hot(layer: Layer, indices: Array, values: Array, depth: Array) -> Any:
    count, axis = int(depth.item()), layer["axis"] % (indices.ndim + 1)
    chosen = np.expand_dims(np.where(indices < 0, indices + count, indices), axis)
    return np.where(chosen == along(np.arange(count), axis, chosen.ndim), values[1], values[0])


@kernel("NON_ZERO")
def _non_zero(layer: Layer, x: Array) -> Array:
    return np.argwhere(x).T


@kernel("REVERSE_SEQUENCE")
def _reverse_sequence(layer: Layer, x: Array, lengths: Array) -> Array:
    axis = layer["sequence_axis"]
    steps, ends = (
        along(np.arange(x.shape[axis]), axis, x.ndim),
        along(lengths, layer["batch_axis"], x.ndim),
    )
    return np.take_along_axis(x, np.where(steps < ends, ends - 1 - steps, steps), axis)
