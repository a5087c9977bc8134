"""Layers that slide over, or sample from, an image."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from onnxdoc.replay.kernels import Doubtful, FaultError, along, doubtful_if, given, kernel
from onnxdoc.replay.network import Array, Layer

# Up to this many inputs to one output, the taps are gathered into a single product.
_GATHERED_DEPTH = 256


class _Windows:
    """Where a kernel lands on the last axes of a tensor."""

    def __init__(self, layer: Layer, image: Sequence[int], size: Sequence[int]) -> None:
        self.size, self.strides = size, layer["stride_nd"]
        self.gaps, mode = layer.get("dilation_nd", [1] * len(size)), layer["padding_mode"]
        self.pads = list(zip(layer["pre_padding"], layer["post_padding"], strict=True))
        self.counts, self.overhangs = [], []
        for at, length in enumerate(image[-len(size) :]):
            stride, reach = self.strides[at], (size[at] - 1) * self.gaps[at] + 1
            if mode.startswith("SAME"):
                self.pads[at] = _split(
                    max((length - 1) // stride * stride + reach - length, 0), mode
                )
            room = length + sum(self.pads[at]) - reach
            steps = -(-room // stride) if mode.endswith("ROUND_UP") else room // stride
            if steps < 0:
                raise FaultError(f"an axis of size {length} is smaller than the window")
            self.counts.append(steps + 1)
            self.overhangs.append(max(steps * stride - room, 0))

    def padded(self, x: Array, fill: Any, beyond: Any) -> Array:
        """`beyond` fills what a window that was rounded up overhangs."""
        leading = [(0, 0)] * (x.ndim - len(self.size))
        if any(map(any, self.pads)):
            x = np.pad(x, leading + self.pads, constant_values=fill)
        if any(self.overhangs):
            x = np.pad(x, leading + [(0, n) for n in self.overhangs], constant_values=beyond)
        return x

    def taps(self, padded: Array) -> Iterator[Array]:
        for tap in product(*map(range, self.size)):
            yield padded[_strided(tap, self.gaps, self.strides, self.counts)]


def _strided(tap: Sequence[int], *per_axis: Sequence[int]) -> Any:
    axes = zip(tap, *per_axis, strict=True)
    return ..., *(slice(at * gap, at * gap + (n - 1) * s + 1, s) for at, gap, s, n in axes)


def _split(total: int, mode: str) -> tuple[int, int]:
    before = (total + (mode == "SAME_LOWER")) // 2
    return before, total - before


def _parameters(layer: Layer, x: Array, weights: Array | None, bias: Array | None) -> list[Array]:
    stored = [
        layer.weights(n) if each is None else each
        for n, each in (("kernel", weights), ("bias", bias))
    ]
    return [each.astype(x.dtype, copy=False) for each in stored]


def _biased(y: Array, bias: Array) -> Array:
    if bias.size:
        y += along(bias, 1, y.ndim)
    return y


@kernel("CONVOLUTION")
def _convolution(layer: Layer, x: Array, weights: Any = None, bias: Any = None) -> Array:
    weights, bias = _parameters(layer, x, weights, bias)
    size, groups, maps = layer["kernel_size_nd"], layer["num_groups"], layer["num_output_maps"]
    windows, depth, taps = _Windows(layer, x.shape, size), x.shape[1] // groups, math.prod(size)
    if weights.size != maps * depth * taps:
        raise FaultError(f"its weights do not fit {x.shape[1]} channels")
    weights, pixels = (
        weights.reshape(groups, maps // groups, depth, taps),
        math.prod(windows.counts),
    )
    y = np.zeros((len(x), groups, maps // groups, pixels), x.dtype)
    for image, result in zip(x, y, strict=True):
        views = windows.taps(windows.padded(image, 0, 0))
        if taps > 1 and depth * taps <= _GATHERED_DEPTH and depth > 1:
            columns = np.stack(list(views), 1).reshape(groups, depth * taps, pixels)
            result += weights.reshape(groups, -1, depth * taps) @ columns
            continue
        for tap, view in enumerate(views):
            matrix, columns = (
                np.ascontiguousarray(weights[..., tap]),
                view.reshape(groups, depth, pixels),
            )
            result += matrix * columns if depth == 1 else matrix @ columns
    return _biased(y.reshape(len(x), maps, *windows.counts), bias)


@kernel("DECONVOLUTION")
def _deconvolution(layer: Layer, x: Array, weights: Any = None, bias: Any = None) -> Array:
    weights, bias = _parameters(layer, x, weights, bias)
    size, groups, maps = layer["kernel_size_nd"], layer["num_groups"], layer["num_output_maps"]
    strides, gaps, image = layer["stride_nd"], layer["dilation_nd"], x.shape[2:]
    reaches = [(n - 1) * gap + 1 for n, gap in zip(size, gaps, strict=True)]
    whole = [(n - 1) * s + reach for n, s, reach in zip(image, strides, reaches, strict=True)]
    y, depth = np.zeros((len(x), maps, *whole), x.dtype), x.shape[1] // groups
    weights = weights.reshape(groups, depth, maps // groups, -1)
    columns = x.reshape(len(x), groups, depth, math.prod(image))
    for number, tap in enumerate(product(*map(range, size))):
        part = np.ascontiguousarray(weights[..., number].swapaxes(1, 2)) @ columns
        y[_strided(tap, gaps, strides, image)] += part.reshape(len(x), maps, *image)
    crops = list(zip(layer["pre_padding"], layer["post_padding"], strict=True))
    if (mode := layer["padding_mode"]).startswith("SAME"):
        crops = [_split(max(r - s, 0), mode) for r, s in zip(reaches, strides, strict=True)]
    y = np.pad(y, [(0, 0)] * 2 + [(max(-a, 0), max(-b, 0)) for a, b in crops])
    kept = [slice(max(a, 0), n - max(b, 0)) for (a, b), n in zip(crops, y.shape[2:], strict=True)]
    return _biased(y[(slice(None), slice(None), *kept)], bias)


@kernel("POOLING")
def _pooling(layer: Layer, x: Array) -> Any:
    windows = _Windows(layer, x.shape, layer["window_size_nd"])
    if layer["type"] == "MAX":
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return reduce(np.maximum, windows.taps(windows.padded(x, lowest, lowest)))
    cells = np.ones(x.shape[-len(windows.size) :], x.dtype)
    counted = windows.padded(cells, not layer["average_count_excludes_padding"], 0)
    return sum(windows.taps(windows.padded(x, 0, 0))) / sum(windows.taps(counted))


def _cubic(distance: Array, a: float) -> Any:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)


def _taps(places: Array, mode: str, coefficient: float) -> list[tuple[Array, Array]]:
    """For linear or cubic interpolation: the neighbours, each with its weight."""
    reach = 2 if mode == "CUBIC" else 1
    cells = [np.floor(places) + offset for offset in range(1 - reach, 1 + reach)]
    distances = [abs(places - cell) for cell in cells]
    weights = [_cubic(each, coefficient) if reach == 2 else 1 - each for each in distances]
    return [(cell.astype(np.int64), weight) for cell, weight in zip(cells, weights, strict=True)]


_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "HALF_UP": lambda places: np.floor(places + 0.5),
    "HALF_DOWN": lambda places: np.ceil(places - 0.5),
}


@kernel("RESIZE")
def _resize(layer: Layer, x: Array, shape: Array | None = None) -> Array | Doubtful:
    is_rounded = x.dtype.kind != "f" and layer["resize_mode"] != "NEAREST"
    scales = np.array(layer.get("scales", ()) if shape is None else (), np.float32)
    sizes = (
        (scales * np.array(x.shape, np.float32)).astype(int)
        if scales.size
        else given(layer, "shape", shape)
    )
    for axis, (old, new) in enumerate(zip(x.shape, sizes, strict=True)):
        scale = scales[axis] if scales.size else np.float32(new) / np.float32(old)
        if scale == 1:
            continue
        places = _source_places(layer, old, new, scale)
        if layer["resize_mode"] == "NEAREST":
            nearest = _ROUNDINGS[layer["nearest_rounding"]](places)
            x = x.take(nearest.astype(np.int64), axis, mode="clip")
            continue
        taps = _taps(places, layer["resize_mode"], layer.get("cubic_coeff", -0.75))
        if layer.get("exclude_outside"):
            taps = [(cell, weight * ((cell >= 0) & (cell < old))) for cell, weight in taps]
            taps = [(cell, weight / sum(each for _, each in taps)) for cell, weight in taps]
        terms = (x.take(cell, axis, mode="clip") * along(w, axis, x.ndim) for cell, w in taps)
        x = reduce(np.add, terms)
    return doubtful_if(is_rounded, x, "runtimes round interpolated integers in different ways")


def _source_places(layer: Layer, old: int, new: int, scale: Any) -> Any:
    """In float32, since the rounding of a place on a boundary decides the pixel."""
    cells, transform = np.arange(new, dtype=np.float32), layer["coordinate_transformation"]
    if new == 1 and (transform == "ALIGN_CORNERS" or layer["selector_for_single_pixel"] == "UPPER"):
        return cells
    if transform == "ALIGN_CORNERS":
        return cells * np.float32(old - 1) / np.float32(new - 1)
    return cells / scale if transform == "ASYMMETRIC" else (cells + 0.5) / scale - 0.5


@kernel("GRID_SAMPLE")
def _grid_sample(layer: Layer, x: Array, grid: Array) -> Any:
    image, rank = x.shape[2:], x.ndim - 2
    axes = [_grid_taps(layer, grid[..., rank - 1 - at], size) for at, size in enumerate(image)]
    pixels, batch = np.moveaxis(x, 1, -1), along(np.arange(len(x)), 0, rank + 1)
    total = np.zeros((*grid.shape[:-1], x.shape[1]), x.dtype)
    for corner in product(*axes):
        cells, weights = zip(*corner, strict=True)
        total += pixels[(batch, *cells)] * reduce(np.multiply, weights)[..., None]
    return np.moveaxis(total, -1, 1)


def _grid_taps(layer: Layer, coordinates: Array, size: int) -> list[tuple[Array, Array]]:
    mode, edge, margin = (
        layer["interpolation_mode"],
        layer["sample_mode"],
        0.5 * (not layer["align_corners"]),
    )
    span = size - 1 + 2 * margin

    def inside(places: Array) -> Array:
        if edge == "REFLECT" and span:
            places = span - abs((places + margin) % (2 * span) - span) - margin
        return places if edge == "FILL" else places.clip(0, size - 1)

    places = (coordinates + 1) / 2 * span - margin
    if mode == "NEAREST":
        taps = [(np.rint(inside(places)), np.ones_like(places))]
    else:
        taps = _taps(places if mode == "CUBIC" else inside(places), mode, -0.75)
    cells = [(np.rint(inside(cell)).astype(np.int64), weight) for cell, weight in taps]
    return [(at.clip(0, size - 1), weight * ((at >= 0) & (at < size))) for at, weight in cells]
