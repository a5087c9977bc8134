"""Operators that read an image between its pixels. They use plain Gather, which every version has."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, lowers, static

from ..layout import to_channels_first, to_channels_last
from ..operands import operands, optional
from .elementwise import in_float32
from .indexing import flat_index, is_outside
from .padding import mirrored
from .pooling import geometry
from .resize import cubic_weight

# Along one axis: the pixels that are read, each with its weight.
_Taps = list[tuple[Expr, Expr]]
_FARTHEST = 2.0**62


def _corners(
    pixels: Expr, sizes: Sequence[Expr], image: Expr, axes: Sequence[_Taps]
) -> Iterator[Expr]:
    """Each weighted corner, channels last. `pixels` is [images * pixels, channels]."""
    for corner in itertools.product(*axes):
        index = flat_index([image, *(pixel for pixel, _ in corner)], [sizes[0], *sizes])
        weight = reduce(Expr.__mul__, (weight for _, weight in corner))
        yield pixels.gather(index) * weight.unsqueeze(-1).cast(pixels.dtype)


def _pixel_rows(x: Expr, rank: int, channels: Expr) -> Expr:
    return x.transpose(to_channels_last(rank)).reshape(-1, channels)


def taps(
    place: Expr, size: Expr, mode: str = "linear", padding: str = "zeros", aligned: bool = False
) -> _Taps:
    length = size.cast(place.dtype)
    if mode == "nearest":
        found = [(place.op("Round"), place.like(1))]
    else:
        low, reach = place.floor(), 2 if "cubic" in mode else 1
        distances = [(low + at, abs(place - low - at)) for at in range(1 - reach, 1 + reach)]
        found = [(at, cubic_weight(d, -0.75) if reach == 2 else 1 - d) for at, d in distances]
    result = []
    for at, weight in found:
        if padding == "zeros":
            weight = is_outside(at, length).where(0, weight)
        elif padding == "reflection":
            at = mirrored(at, length, repeat_edge=not aligned)
        result.append((at.clamp(0, length - 1).cast(np.int64), weight))
    return result


@lowers(
    "GridSample", cost="it gathers the input once for each corner: 4 times, 8 in 3-D, 16 for cubic"
)
def grid_sample(node: Node, patch: Patch) -> Expr:
    x, grid = operands(node, patch, 2)
    rank, sizes = x.rank, x.sizes()[2:]
    mode, padding = node.attr("mode", "linear"), node.attr("padding_mode", "zeros")
    aligned = bool(node.attr("align_corners"))
    axes = []
    for at, size in enumerate(sizes):
        unit = in_float32(grid).gather(rank - 3 - at, rank - 1) + 1  # the grid lists x first
        length = size.cast(unit.dtype)
        place = unit / 2 * (length - 1) if aligned else (unit * length - 1) / 2
        # A NaN would make a wild index. onnxruntime reads the first pixel for it.
        place = (abs(place) < _FARTHEST).where(place, 0)
        axes.append(taps(place, size, mode, padding, aligned))
    image = x.size(0).range().along(0, rank - 1)
    corners = _corners(_pixel_rows(x, rank, x.size(1)), sizes, image, axes)
    return reduce(Expr.__add__, corners).transpose(to_channels_first(rank))


@lowers("DeformConv", cost="the samples of every kernel tap are held in memory at once")
def deformed(node: Node, patch: Patch) -> Expr:
    x, weights, offsets = operands(node, patch, 3)
    bias, mask = optional(node, patch, 3), optional(node, patch, 4)
    shape = static(weights.shape)
    if shape is None:
        raise CannotFixError("the shape of its weights must be fixed")
    rank, kernel, groups = len(shape), shape[2:], node.attr("offset_group", 1)
    count, points, channels = len(kernel), math.prod(kernel), shape[1] * node.attr("group", 1)
    sizes, out = ([each.size(at + 2) for at in range(count)] for each in (x, offsets))
    strides, gaps, pads = geometry(node, count)
    # Each offset group counts as an image of its own: [images, taps, *out].
    shifts = in_float32(offsets).reshape(-1, points, count, *out)
    axes = []
    for at, size in enumerate(sizes):
        tap_places = np.indices(kernel)[at].ravel() * gaps[at]
        starts = out[at].range() * strides[at] - pads[at]
        regular = starts.along(at + 2, rank) + tap_places.reshape(-1, *[1] * count)
        axes.append(taps(shifts.gather(at, 2) + regular.cast(shifts.dtype), size))
    per_group = x.dims([channels // groups])
    pixels = _pixel_rows(x.reshape(-1, per_group, *sizes), rank, per_group)
    image = (x.size(0) * groups).range().along(0, rank)
    samples = reduce(Expr.__add__, _corners(pixels, sizes, image, axes))
    if mask is not None:
        samples *= mask.reshape(-1, points, *out, 1)
    columns = samples.transpose(to_channels_first(rank + 1)).reshape(-1, channels * points, *out)
    pointwise = weights.reshape(shape[0], -1, *[1] * count)
    return columns.op("Conv", pointwise, bias, group=node.attr("group", 1))


class _Rois:
    """One axis of the regions of a RoiAlign, as [regions, bins]."""

    def __init__(self, node: Node, rois: Expr, size: Expr, column: int, bins: int) -> None:
        default = "half_pixel" if node.graph.index.opset >= 16 else "output_half_pixel"
        half_pixel = node.attr("coordinate_transformation_mode", default) == "half_pixel"
        scale, shift = node.attr("spatial_scale", 1.0), 0.5 * half_pixel
        start, end = (
            in_float32(rois).slice(1, at, at + 1) * scale - shift for at in (column, column + 2)
        )
        self.size, self.length = size, size.cast(start.dtype)
        self.bin_size: Expr = (end - start if half_pixel else (end - start).at_least(1)) / bins
        self.bin_starts: Expr = start + self.bin_size * np.arange(bins)

    def _clamped(self, place: Expr) -> tuple[Expr, Expr]:
        """A sample just outside the map reads its edge, and one further out is zero."""
        inside = (~((place < -1) | (place > self.length))).cast(place.dtype)
        return place.clamp(0, self.length - 1), inside

    def taps(self, ratio: int, layout: Sequence[int]) -> _Taps:
        step = self.bin_size.unsqueeze(2) / ratio
        place = self.bin_starts.unsqueeze(2) + step * (np.arange(ratio) + 0.5)
        place, inside = self._clamped(place.unsqueeze(*layout))
        return [(at, weight * inside) for at, weight in taps(place, self.size, padding="border")]

    def weights(self) -> Expr:
        """Each pixel's share in each bin's mean, with one sample for each pixel of the bin's size.

        Samples then lie more than half a pixel apart, so six in a row cover a pixel's reach.
        """
        count = self.bin_size.op("Ceil").unsqueeze(2, 3)
        step = (self.bin_size.unsqueeze(2, 3) / count.at_least(1)).at_least(1e-20)
        starts = self.bin_starts.unsqueeze(2, 3)
        pixel = self.size.range().cast(step.dtype).unsqueeze(1)
        sample = ((pixel - 1 - starts) / step - 0.5).floor().at_least(0) + np.arange(6)
        place, inside = self._clamped(starts + (sample + 0.5) * step)
        share = (sample < count).where((1 - abs(place - pixel)).at_least(0) * inside, 0)
        return (share / count.at_least(1)).reduce("Sum", [3])


@lowers("RoiAlign", cost="with sampling_ratio 0, each region is a product with the whole map")
def align_regions(node: Node, patch: Patch) -> Expr:
    x, rois, images = operands(node, patch, 3)
    images = images.cast(np.int64)
    batch, channels, height, width = (x.size(axis) for axis in range(4))
    bins = node.attr("output_height", 1), node.attr("output_width", 1)
    rows, columns = _Rois(node, rois, height, 1, bins[0]), _Rois(node, rois, width, 0, bins[1])
    ratio, is_max = node.attr("sampling_ratio", 0), node.attr("mode") == "max"
    if ratio > 0:
        # Samples are [regions, bin row, sample row, bin column, sample column].
        axes = [rows.taps(ratio, (3, 4)), columns.taps(ratio, (1, 2))]
        corners = _corners(_pixel_rows(x, 4, channels), [height, width], images.along(0, 5), axes)
        samples = reduce(Expr.at_least if is_max else Expr.__add__, corners)
        return samples.reduce("Max" if is_max else "Mean", [2, 4]).transpose(to_channels_first(4))
    if is_max:
        raise CannotFixError("in max mode, sampling_ratio must be fixed above 0")
    own_image = images.along(0, 4).equals(batch.range().along(2, 4)).cast(x.dtype)
    down = (rows.weights().cast(x.dtype).unsqueeze(2) * own_image).reshape(-1, batch * height)
    lines = down @ x.transpose([0, 2, 1, 3]).reshape(batch * height, -1)
    across = columns.weights().cast(x.dtype).transpose([0, 2, 1])
    result = lines.reshape(-1, channels * bins[0], width) @ across
    return result.reshape(-1, bins[0], channels, bins[1]).transpose([0, 2, 1, 3])
