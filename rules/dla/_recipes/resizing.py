"""Resize and ConvTranspose, in the forms that DLA takes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from onnxdoc.kit import Array, Fix, Node, Patch

from ..._shared.resize import resize_parameter
from .._dla import Dla, size_refusal
from .._layers import resize_modes, scales_refusal
from .._weights import is_readable
from .._windows import Window, deconv_refusal
from .common import NEEDS_MAPS, map_sizes

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}
_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")


def _scales(node: Node) -> list[float] | None:
    """Those that hold for every input of the model."""
    name, slot = resize_parameter(node)
    if name == "scales" and (given := node.param(name, slot)):
        by_axis = dict(zip((at % 4 for at in node.attr("axes", range(4))), given, strict=False))
        return [by_axis.get(axis, 1) for axis in range(4)]
    source, result = map_sizes(node.input()), map_sizes(node.output)
    if name == "scales" or not source or not result or 0 in source:
        return None
    batches = [(value.shape or [None])[0] for value in (node.input(), node.output)]
    if batches[0] is None or batches[0] != batches[1]:
        return None
    return [1, *(after / before for before, after in zip(source, result, strict=True))]


def _repeats_cells(transformation: str, rounding: str, scale: int) -> bool:
    """Whether nearest interpolation by a whole number gives each cell that many times."""
    shifts = dict.fromkeys(_HALF_PIXEL, (0.5, 0.5))
    shifts |= {"asymmetric": (0, 0), "tf_half_pixel_for_nn": (0.5, 0)}
    if transformation not in shifts or rounding not in _ROUNDINGS:
        return False
    before, after = shifts[transformation]
    return not _ROUNDINGS[rounding]((np.arange(scale) + before) / scale - after).any()


def by_scales(node: Node, dla: Dla) -> Fix | str:
    scales = _scales(node) if len(dla.sizes(node.input())) == 4 else None
    if scales is None:
        return NEEDS_MAPS
    mode, transformation, rounding = resize_modes(node, dla)
    if reason := scales_refusal(dla, mode, scales) or size_refusal(dla.sizes(node.output)):
        return reason
    if mode == "linear":
        is_same = transformation in _HALF_PIXEL
        modes = {"coordinate_transformation_mode": "half_pixel"}
    else:
        is_same = all(_repeats_cells(transformation, rounding, int(each)) for each in scales[2:])
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if not is_same or dla.model.opset < 11:
        return "DLA's forms of it give other results"
    if node.attr("keep_aspect_ratio_policy", "stretch") != "stretch" or node.attr("antialias"):
        return "it keeps the aspect ratio, or antialiases"

    def rewrite(patch: Patch) -> None:
        x = patch.expr(node.input())
        region = np.zeros(0, np.float32) if patch.opset < 13 else None
        resized = x.op("Resize", region, np.array(scales, np.float32), mode=mode, **modes)
        patch.replace(node.output, resized)

    return Fix.exact("resize by scales, in DLA's own form", rewrite)


def unpadded(node: Node, dla: Dla) -> Fix | str:
    result = map_sizes(node.output)
    if not result or not map_sizes(node.input()):
        return NEEDS_MAPS
    if not all(map(is_readable, node.inputs[1:])):
        return "its weights are not constant"
    window = Window.of(node, dla)
    if reason := deconv_refusal(replace(window, pads=[0] * 4), node.attr("group", 1)):
        return reason
    if min(window.pads) < 0:
        return "its result is larger than the kernel covers"
    if not dla.since("8.4"):
        return "the rewrite needs a Slice, which DLA has from TensorRT 8.4"
    begins, ends = window.pads[:2], window.pads[2:]
    stops = [begin + size for begin, size in zip(begins, result[1:], strict=True)]
    whole = [stop + end for stop, end in zip(stops, ends, strict=True)]
    if reason := size_refusal((*dla.sizes(node.output)[:2], *whole)):
        return reason

    def rewrite(patch: Patch) -> None:
        x = patch.expr(node.input())
        full = x.op("ConvTranspose", *node.inputs[1:], strides=window.strides)
        patch.replace(node.output, full.slice([2, 3], begins, stops))

    return Fix.exact("compute it without padding, and crop the result", rewrite)
