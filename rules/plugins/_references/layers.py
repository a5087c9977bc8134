"""The plugins that are ordinary layers."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from onnx import NodeProto

from onnxdoc.kit import Array, emulates

from .._contract import has_meaning
from .._settings import Settings

_Layer = Callable[..., Array]


def _layer(op: str) -> Callable[[_Layer], _Layer]:
    """The function takes the settings and the inputs, with floats as float64."""

    def register(function: _Layer) -> _Layer:
        def compute(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
            wide = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in inputs]
            return [function(Settings(node), *wide).astype(inputs[0].dtype)]

        emulates(op, has_meaning)(compute)
        return function

    return register


@_layer("Clip_TRT")
def clip(s: Settings, x: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(x, s["clipMin"]), s["clipMax"]))


@_layer("LReLU_TRT")
def leaky_relu(s: Settings, x: Array) -> Array:
    return np.where(x > 0, x, x * s["negSlope"])


@_layer("Normalize_TRT")
def normalize(s: Settings, x: Array) -> Array:
    axes = (1, 2, 3) if s["acrossSpatial"] else 1
    weights = np.reshape(s.each("weights"), (-1, 1, 1))
    unit = x / np.sqrt((x**2).sum(axes, keepdims=True) + s["eps"])
    return np.asarray(
        unit / weights if s["acrossSpatial"] and not s["channelShared"] else unit * weights
    )


@_layer("FlattenConcat_TRT")
def flatten_concat(s: Settings, *inputs: Array) -> Array:
    rows = np.array([np.concatenate([x[n].ravel() for x in inputs]) for n in range(len(inputs[0]))])
    if s["ignoreBatch"]:
        rows[1:] = rows[0]
    return rows.reshape(len(rows), *(-1 if axis == s["axis"] else 1 for axis in (1, 2, 3)))


@_layer("ResizeNearest_TRT")
def resize_nearest(s: Settings, x: Array) -> Array:
    scale = np.float32(s["scale"])
    for axis in (2, 3):
        places = np.arange(int(np.float32(x.shape[axis]) * scale), dtype=np.float32) / scale
        x = x.take(places.astype(int), axis, mode="clip")
    return x


@_layer("Reorg_TRT")
def reorg(s: Settings, x: Array) -> Array:
    """Darknet's shuffle, which reads the input as if it had fewer channels and a larger image."""
    (images, channels, height, width), step = x.shape, s["stride"]
    channel, row, column = np.indices((channels, height, width))
    shift, source = np.divmod(channel, channels // step**2)
    line = row * step + shift // step + height * step * source
    places = column * step + shift % step + width * step * line
    return x.reshape(images, -1)[:, places].reshape(images, -1, height // step, width // step)


def _standardized(x: Array, groups: int, epsilon: float) -> Array:
    rows = x.reshape(len(x), groups, -1)
    centred = rows - rows.mean(2, keepdims=True)
    return np.asarray(centred / np.sqrt(rows.var(2, keepdims=True) + epsilon)).reshape(x.shape)


def _by_channel(values: object, x: Array) -> Array:
    return np.asarray(values).reshape(-1, *[1] * (x.ndim - 2))


@_layer("InstanceNormalization_TRT")
def instance_norm(s: Settings, x: Array) -> Array:
    y = _standardized(x, x.shape[1], s["epsilon"]) * _by_channel(s.each("scales"), x)
    y += _by_channel(s.each("bias"), x)
    return np.where(y > 0, y, y * s["alpha"]) if s["relu"] > 0 else np.asarray(y)


@_layer("GroupNormalizationPlugin")
def group_norm(s: Settings, x: Array, gamma: Array, beta: Array) -> Array:
    y = _standardized(x, s["num_groups"], s["eps"])
    return np.asarray(y * _by_channel(gamma, x) + _by_channel(beta, x))


def _corner_terms(maps: Array, y: Array, x: Array) -> Iterator[Array]:
    """The four weighted corners of each sample of [C, H, W], which are 0 outside it."""
    top, left = np.floor(y).astype(int), np.floor(x).astype(int)
    for row, column in ((top, left), (top, left + 1), (top + 1, left), (top + 1, left + 1)):
        inside = (row >= 0) & (row < maps.shape[1]) & (column >= 0) & (column < maps.shape[2])
        weight = (1 - np.abs(y - row)) * (1 - np.abs(x - column)) * inside
        yield maps[:, np.where(inside, row, 0), np.where(inside, column, 0)] * weight


def _bilinear(maps: Array, y: Array, x: Array) -> Array:
    return np.asarray(sum(_corner_terms(maps, y, x)))


@_layer("ROIAlign_TRT")
def roi_align(s: Settings, x: Array, rois: Array, images: Array) -> Array:
    bins, half_pixel = (s["output_height"], s["output_width"]), s["coordinate_transformation_mode"]
    result = np.zeros((len(rois), x.shape[1], *bins))
    for region, (x1, y1, x2, y2) in enumerate(rois * s["spatial_scale"] - 0.5 * half_pixel):
        axes = []
        for start, end, count in ((y1, y2, bins[0]), (x1, x2, bins[1])):
            size = (end - start if half_pixel else max(end - start, 1)) / count
            samples = s["sampling_ratio"] or max(math.ceil(size), 0)
            places = np.arange(count)[:, None] + (np.arange(samples) + 0.5) / max(samples, 1)
            axes.append(start + size * places)
        down, across = np.broadcast_arrays(axes[0][:, None, :, None], axes[1][None, :, None, :])
        if not down.size:
            continue
        height, width = x.shape[2:]
        inside = (down >= -1) & (down <= height) & (across >= -1) & (across <= width)
        corners = _corner_terms(
            x[images[region]], down.clip(0, height - 1), across.clip(0, width - 1)
        )
        terms = np.array(list(corners)) * inside
        result[region] = terms.sum(0).mean((3, 4)) if s["mode"] else terms.max((0, 4, 5))
    return result


@_layer("ModulatedDeformConv2d")
def deform_conv(
    s: Settings, x: Array, offsets: Array, mask: Array, weights: Array, *bias: Array
) -> Array:
    # In each pair the width comes first.
    (step_x, step_y), (pad_x, pad_y), (gap_x, gap_y) = map(
        s.each, ("stride", "padding", "dilation")
    )
    filters, depth, tall, wide = weights.shape
    rows, columns = np.indices(offsets.shape[2:])
    result = np.zeros((len(x), filters, *rows.shape))
    share, per_group = x.shape[1] // s["deformable_group"], filters // s["group"]
    for n, i, j in np.ndindex(len(x), tall, wide):
        parts = []
        for group in range(s["deformable_group"]):
            tap = (group * tall + i) * wide + j
            down = rows * step_y - pad_y + i * gap_y + offsets[n, 2 * tap]
            across = columns * step_x - pad_x + j * gap_x + offsets[n, 2 * tap + 1]
            parts.append(
                _bilinear(x[n, group * share : (group + 1) * share], down, across) * mask[n, tap]
            )
        samples = np.concatenate(parts)
        for group in range(s["group"]):
            own = slice(group * per_group, (group + 1) * per_group)
            result[n, own] += np.tensordot(
                weights[own, :, i, j], samples[group * depth : (group + 1) * depth], 1
            )
    return result + _by_channel(bias[0], x) if bias else result


@_layer("MultiscaleDeformableAttnPlugin_TRT")
def deformable_attention(
    _: Settings, value: Array, levels: Array, starts: Array, places: Array, weights: Array
) -> Array:
    result = np.zeros((*places.shape[:3], value.shape[3]))
    for n, head, level in np.ndindex(len(value), value.shape[2], len(levels)):
        (height, width), start = levels[level], starts[level]
        maps = value[n, start : start + height * width, head].T.reshape(-1, height, width)
        x, y = np.moveaxis(places[n, :, head, level], -1, 0)
        samples = _bilinear(maps, y * height - 0.5, x * width - 0.5)
        result[n, :, head] += (samples * weights[n, :, head, level]).sum(2).T
    return result
