"""Rewrites a ConvTranspose as one with even pads, followed by a crop or a pad."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxdoc.kit import SLICE_END, CannotFixError, Expr, Operand, Patch, Versions, ints, static

from ._geometry import Geometry


def make_plain(geometry: Geometry, patch: Patch, *, undilate: bool = False) -> None:
    node, rank, crops = geometry.node, len(geometry.kernel), geometry.crops
    inputs: dict[int, Operand] = {}
    attributes: dict[str, Any] = dict.fromkeys(["auto_pad", "output_padding", "output_shape"])
    if undilate:
        inputs[1] = _spread_kernel(geometry, patch)
        attributes |= {"dilations": None, "kernel_shape": dilated_kernel(geometry)}

    if crops is None:
        [result] = patch.copy(node, inputs | {2: None}, pads=None, **attributes)
        result = _add_bias(geometry, patch, _crop_at_run_time(geometry, patch, result))
        patch.replace(node.output, result)
        return

    even = [max(min(first, last), 0) for first, last in zip(*crops, strict=True)]
    begin, end = ([crop - pad for crop, pad in zip(side, even, strict=True)] for side in crops)
    added = [max(-crop, 0) for crop in end]
    if any(added):
        inputs[2] = None  # the added cells need the bias too, so it comes last
    [result] = patch.copy(node, inputs, pads=even * 2, **attributes)
    if any(added):
        result = _add_bias(geometry, patch, _pad_end(patch, result, added))
    if axes := [axis for axis in range(rank) if begin[axis] or end[axis] > 0]:
        ends = [-end[axis] if end[axis] > 0 else SLICE_END for axis in axes]
        result = result.slice([axis + 2 for axis in axes], [begin[axis] for axis in axes], ends)
    patch.replace(node.output, result)


def _pad_end(patch: Patch, x: Expr, added: Sequence[int]) -> Expr:
    if len(added) == 3 and added[0] and patch.target in Versions(before="8.2"):
        # These versions pad only the last two axes.
        swap = (0, 1, 4, 3, 2)
        x = _pad_end(patch, x.transpose(swap), [0, 0, added[0]]).transpose(swap)
        added = [0, *added[1:]]
    return x.pad([0] * (len(added) + 4) + list(added)) if any(added) else x


def _add_bias(geometry: Geometry, patch: Patch, x: Expr) -> Expr:
    bias = geometry.node.optional_input(2)
    return x + patch.expr(bias).along(1, len(geometry.kernel) + 2) if bias else x


def _crop_at_run_time(geometry: Geometry, patch: Patch, x: Expr) -> Expr:
    """With `output_shape` and dynamic sizes, the crop depends on the input."""
    if patch.opset < 10:
        raise CannotFixError("a crop that depends on the input's size needs opset 10")
    axes, wanted = ints(range(2, 2 + len(geometry.kernel))), ints(geometry.output_shape)
    excess = patch.shape_of(x).gather(axes) - (wanted - geometry.output_padding)
    twice_clamped = excess + abs(excess)  # no integer Max before opset 12
    begin = (twice_clamped + 2 * (geometry.auto_pad != "SAME_UPPER")) / 4
    room = np.add(geometry.strides, geometry.output_padding).tolist()
    return _pad_end(patch, x, room).op("Slice", begin, begin + wanted, axes)


def dilated_kernel(geometry: Geometry) -> list[int]:
    return [
        (size - 1) * gap + 1 for size, gap in zip(geometry.kernel, geometry.dilations, strict=True)
    ]


def _spread_kernel(geometry: Geometry, patch: Patch) -> Operand:
    """The weights with zeros between their taps."""
    weights, kernel = geometry.node.input(1), dilated_kernel(geometry)
    if kernel == geometry.kernel:
        return weights
    if (constant := weights.constant) is not None:
        patch.require_room(math.prod([*constant.shape[:2], *kernel]) * constant.itemsize)
        spread = np.zeros((*constant.shape[:2], *kernel), constant.dtype)
        spread[tuple(slice(None, None, gap) for gap in [1, 1, *geometry.dilations])] = constant
        return spread
    shape = list(static(weights.shape) or ())
    if not shape:
        raise CannotFixError("the shape of the weights is not known")
    result = patch.expr(weights)
    for axis, gap in enumerate(geometry.dilations, start=2):
        if gap > 1 and shape[axis] > 1:
            taps = result.reshape(int(np.prod(shape[: axis + 1])), 1, -1)
            shape[axis] *= gap
            result = taps.pad([0, 0, 0, 0, gap - 1, 0]).reshape(*shape)
            shape[axis] -= gap - 1
            result = result.slice(axis, 0, shape[axis])
    return result
