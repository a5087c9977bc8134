"""The plugins that are ordinary layers."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from onnxdoc.kit import Expr, Node, Patch

from ..._shared.lowerings import sampling
from ..._shared.lowerings.elementwise import in_float32
from ..._shared.operands import operands
from .._settings import Settings
from .registry import replaces


@replaces("Clip_TRT")
def clip(node: Node, patch: Patch, s: Settings) -> Expr:
    return patch.expr(node.input()).op("Clip", s["clipMin"], s["clipMax"])


@replaces("LReLU_TRT")
def leaky_relu(node: Node, patch: Patch, s: Settings) -> Expr:
    return patch.expr(node.input()).op("LeakyRelu", alpha=s["negSlope"])


@replaces("Normalize_TRT")
def normalize(node: Node, patch: Patch, s: Settings) -> Expr:
    x, weights = in_float32(patch.expr(node.input())), np.array(s.each("weights"))
    factors = x.like(weights.reshape(-1, 1, 1))
    squares = (x * x).reduce("Sum", [1, 2, 3] if s["acrossSpatial"] else [1], keep=True)
    unit: Expr = x / (squares + s["eps"]).op("Sqrt")
    # The kernel really does divide in this one case.
    return unit / factors if s["acrossSpatial"] and not s["channelShared"] else unit * factors


@replaces("FlattenConcat_TRT")
def flatten_concat(node: Node, patch: Patch, s: Settings) -> Expr:
    first, *others = (x.op("Flatten", axis=1) for x in operands(node, patch, len(node.inputs)))
    rows, images = first.concat(others, 1), patch.expr(node.input()).size(0)
    if s["ignoreBatch"] and not images.is_all(1):
        rows = rows.slice(0, 0, 1).expand(images, 1)
    return rows.unsqueeze(*(axis for axis in (1, 2, 3) if axis != s["axis"]))


@replaces("ResizeNearest_TRT")
def resize_nearest(node: Node, patch: Patch, s: Settings) -> Expr:
    region = np.zeros(0, np.float32) if patch.opset < 13 else None
    scales = np.array([1, 1, s["scale"], s["scale"]], np.float32)
    form: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return patch.expr(node.input()).op("Resize", region, scales, mode="nearest", **form)


@replaces("Reorg_TRT")
def reorg(node: Node, patch: Patch, s: Settings) -> Expr:
    x, step = patch.expr(node.input()), s["stride"]
    _, channels, height, width = x.sizes()
    blocks = x.reshape(0, channels / step**2, height, step, width, step).transpose(
        [0, 3, 5, 1, 2, 4]
    )
    return blocks.reshape(0, channels * step**2, height / step, width / step)


@replaces("InstanceNormalization_TRT")
def instance_norm(node: Node, patch: Patch, s: Settings) -> Expr:
    x = patch.expr(node.input())
    scales, bias = (x.like(np.array(s.each(name))) for name in ("scales", "bias"))
    y = x.op("InstanceNormalization", scales, bias, epsilon=s["epsilon"])
    return y.op("LeakyRelu", alpha=s["alpha"]) if s["relu"] > 0 else y


@replaces("GroupNormalizationPlugin")
def group_norm(node: Node, patch: Patch, s: Settings) -> Expr:
    x, gamma, beta = map(in_float32, operands(node, patch, 3))
    groups = x.reshape(0, s["num_groups"], -1)
    centred = groups - groups.reduce("Mean", [2], keep=True)
    deviation = ((centred * centred).reduce("Mean", [2], keep=True) + s["eps"]).op("Sqrt")
    unit: Expr = (centred / deviation).reshape(*x.sizes())
    return unit * gamma.along(1, x.rank) + beta.along(1, x.rank)


def _read_as(op: str, node: Node, slots: Sequence[int], **attributes: Any) -> Node:
    """The plugin as the standard operator that it equals, for that operator's lowering."""
    standard = Node(helper.make_node(op, [], [], **attributes), node.graph, node.position)
    standard.inputs = [node.optional_input(slot) for slot in slots]
    return standard


@replaces("ROIAlign_TRT", cost="with sampling_ratio 0, each region is a product with the whole map")
def roi_align(node: Node, patch: Patch, s: Settings) -> Expr:
    same = ("output_height", "output_width", "sampling_ratio", "spatial_scale")
    transform = "half_pixel" if s["coordinate_transformation_mode"] else "output_half_pixel"
    attributes = {name: s[name] for name in same} | {"coordinate_transformation_mode": transform}
    attributes["mode"] = "avg" if s["mode"] else "max"
    if patch.opset >= 16 and "RoiAlign" in patch.target.operators:
        x, rois, images = operands(node, patch, 3)
        return x.op("RoiAlign", rois, images.cast(np.int64), **attributes)
    return sampling.align_regions(_read_as("RoiAlign", node, range(3), **attributes), patch)


@replaces(
    "ModulatedDeformConv2d", cost="the samples of every kernel tap are held in memory at once"
)
def deform_conv(node: Node, patch: Patch, s: Settings) -> Expr:
    # The plugin has the width first in each pair.
    strides, pads, dilations = (s.each(name)[::-1] for name in ("stride", "padding", "dilation"))
    window = {"strides": strides, "pads": pads * 2, "dilations": dilations}
    groups = {"group": s["group"], "offset_group": s["deformable_group"]}
    standard = _read_as("DeformConv", node, (0, 3, 1, 4, 2), **window, **groups)
    return sampling.deformed(standard, patch)


@replaces(
    "MultiscaleDeformableAttnPlugin_TRT", cost="every sample is held in memory, four times over"
)
def deformable_attention(node: Node, patch: Patch, _: Settings) -> Expr:
    """All levels are read at once from the flat values, so their sizes need not be constant."""
    value, levels, starts, places, weights = operands(node, patch, 5)
    # Each of these is laid along its axis of [image, query, head, level, point].
    height, width = (levels.cast(np.int64).gather(at, 1).unsqueeze(1) for at in (0, 1))
    first = value.size(0).range().along(0, 5) * value.size(1) + starts.cast(np.int64).unsqueeze(1)
    head, entries = value.size(2).range().along(2, 5), value.reshape(-1, value.size(3))
    places = in_float32(places)
    rows, columns = (
        sampling.taps(places.gather(at, 5) * size.cast(places.dtype) - 0.5, size)
        for at, size in ((1, height), (0, width))
    )
    corners = (
        entries.gather((first + row * width + column) * value.size(2) + head)
        * ((down * across).cast(weights.dtype) * weights).unsqueeze(5)
        for row, down in rows
        for column, across in columns
    )
    return reduce(Expr.__add__, corners).reduce("Sum", [3, 4])
