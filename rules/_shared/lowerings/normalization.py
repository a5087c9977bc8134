"""Normalizations. Statistics are taken in float32, where squares do not overflow."""

from collections.abc import Sequence

import numpy as np

from onnxdoc.kit import Expr, Node, Patch, lowers

from ..operands import operands, optional, required
from .elementwise import in_float32


def _moments(x: Expr, axes: Sequence[int]) -> tuple[Expr, Expr, Expr]:
    """The mean, the centred tensor and the variance."""
    mean = x.reduce("Mean", axes, keep=True)
    centred = x - mean
    return mean, centred, (centred * centred).reduce("Mean", axes, keep=True)


def _deviation(variance: Expr, node: Node) -> Expr:
    return (variance + float(node.attr("epsilon", 1e-5))).op("Sqrt")


def trailing_axes(node: Node, x: Expr) -> range:
    axis = node.attr("axis", -1)
    return range(axis if axis < 0 else axis - x.rank, 0)


@lowers("LayerNormalization")
def layer_norm(node: Node, patch: Patch) -> list[Expr]:
    (x, scale), bias = operands(node, patch, 2), optional(node, patch, 2)
    mean, centred, variance = _moments(in_float32(x), trailing_axes(node, x))
    deviation = _deviation(variance, node)
    if "LayerNormalization" in patch.target.operators:  # only its statistics are missing
        y = patch.expr(patch.redo(node, outputs=1)[0], x.dtype)
    else:
        y = (centred / deviation).cast(x.dtype) * scale + (bias or 0)
    return [y, mean.cast(np.float32), (1 / deviation).cast(np.float32)]


@lowers("RMSNormalization")
def rms_norm(node: Node, patch: Patch) -> Expr:
    x, scale = operands(node, patch, 2)
    wide = in_float32(x)
    mean_square = (wide * wide).reduce("Mean", trailing_axes(node, x), keep=True)
    return (wide / _deviation(mean_square, node)).cast(scale.dtype) * scale


@lowers("GroupNormalization")
def group_norm(node: Node, patch: Patch) -> Expr:
    x, scale, bias = operands(node, patch, 3)
    _, centred, variance = _moments(in_float32(x).reshape(0, node.attr("num_groups"), -1), [2])
    y = (centred / _deviation(variance, node)).cast(x.dtype)
    if node.graph.index.opset < 21:  # one weight for each group
        return (y * scale.along(1, 3) + bias.along(1, 3)).reshape(*x.sizes())
    return y.reshape(*x.sizes()) * scale.along(1, x.rank) + bias.along(1, x.rank)


@lowers("InstanceNormalization")
def instance_norm(node: Node, patch: Patch) -> Expr:
    x, scale, bias = operands(node, patch, 3)
    _, centred, variance = _moments(in_float32(x), range(2, x.rank))
    scale, bias = (each.cast(x.dtype).along(1, x.rank) for each in (scale, bias))
    return (centred / _deviation(variance, node)).cast(x.dtype) * scale + bias


@lowers("BatchNormalization")
def training_batch_norm(node: Node, patch: Patch) -> list[Expr]:
    x, scale, bias, *running = operands(node, patch, 5)
    mean, centred, variance = _moments(in_float32(x), [0, *range(2, x.rank)])
    scale, bias = (each.cast(x.dtype).along(1, x.rank) for each in (scale, bias))
    y = (centred / _deviation(variance, node)).cast(x.dtype) * scale + bias
    momentum = node.attr("momentum", 0.9)
    pairs = zip(running, (mean, variance), strict=True)
    return [
        y,
        *(old * momentum + new.reshape(-1).cast(old.dtype) * (1 - momentum) for old, new in pairs),
    ]


@lowers("LpNormalization")
def lp_normalization(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    wide = in_float32(x)
    norm = wide.reduce(f"L{node.attr('p', 2)}", [node.attr("axis", -1)], keep=True)
    return (norm > 0).where(wide / norm, 0).cast(x.dtype)


@lowers("ReduceLogSumExp")
def log_sum_exp(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    axes = required(node, "axes", 1, []) or range(x.rank)
    largest = float(np.finfo(x.dtype).max)
    top = x.reduce("Max", axes, keep=True).at_least(-largest).at_most(largest)
    result = (x - top).op("Exp").reduce("Sum", axes, keep=True).op("Log") + top
    return result if node.attr("keepdims", 1) else result.squeeze(*axes)
