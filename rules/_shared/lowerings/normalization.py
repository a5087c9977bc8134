"""Normalizations. Statistics are taken in float32, where squares do not overflow."""

from collections.abc import Sequence

import numpy as np

from onnxdoc.kit import Expr, Node, Patch, lowers

from ..operands import operands, or_zero
from .elementwise import in_float32


class Normalized:
    """A tensor's statistics over some axes, and as `y` the normalized tensor, all in float32."""

    def __init__(self, x: Expr, axes: Sequence[int], epsilon: float, centres: bool = True) -> None:
        wide = in_float32(x)
        self.mean = wide.reduce("Mean", axes, keep=True) if centres else wide.like(0)
        centred = wide - self.mean
        self.variance = (centred * centred).reduce("Mean", axes, keep=True)
        deviation = (self.variance + epsilon).op("Sqrt")
        self.y, self.inverse_deviation = centred / deviation, (1 / deviation).cast(np.float32)


def _epsilon(node: Node) -> float:
    return float(node.attr("epsilon", 1e-5))


def _trailing_axes(node: Node, x: Expr) -> range:
    axis = node.attr("axis", -1)
    return range(axis if axis < 0 else axis - x.rank, 0)


@lowers("LayerNormalization")
def layer_norm(node: Node, patch: Patch) -> list[Expr]:
    x, scale = operands(node, patch, 2)
    norm = Normalized(x, _trailing_axes(node, x), _epsilon(node))
    if "LayerNormalization" in patch.target.operators:  # only its statistics are missing
        [y] = patch.copy(node, outputs=1)
    else:
        y = norm.y.cast(x.dtype) * scale + or_zero(node, patch, 2)
    return [y, norm.mean.cast(np.float32), norm.inverse_deviation]


@lowers("RMSNormalization SimplifiedLayerNormalization")
def rms_norm(node: Node, patch: Patch) -> list[Expr]:
    """Only onnxruntime's SimplifiedLayerNormalization has the second output."""
    x, scale = operands(node, patch, 2)
    norm = Normalized(x, _trailing_axes(node, x), _epsilon(node), centres=False)
    return [norm.y.cast(scale.dtype) * scale, norm.inverse_deviation]


@lowers("GroupNormalization")
def group_norm(node: Node, patch: Patch) -> Expr:
    x, scale, bias = operands(node, patch, 3)
    groups = in_float32(x).reshape(0, node.attr("num_groups"), -1)
    y = Normalized(groups, [2], _epsilon(node)).y.cast(x.dtype)
    if node.graph.index.opset < 21:  # one weight for each group
        return (y * scale.along(1, 3) + bias.along(1, 3)).reshape(*x.sizes())
    return y.reshape(*x.sizes()) * scale.along(1, x.rank) + bias.along(1, x.rank)


@lowers("BatchNormalization InstanceNormalization")
def channel_norm(node: Node, patch: Patch) -> list[Expr]:
    """BatchNormalization is taken to be in training mode, and updates its running statistics."""
    x, scale, bias, *running = operands(node, patch)
    batch = [0] if node.op == "BatchNormalization" else []
    norm = Normalized(x, [*batch, *range(2, x.rank)], _epsilon(node))
    scale, bias = (each.cast(x.dtype).along(1, x.rank) for each in (scale, bias))
    results, momentum = [norm.y.cast(x.dtype) * scale + bias], node.attr("momentum", 0.9)
    for old, new in zip(running, (norm.mean, norm.variance), strict=False):
        results.append(old * momentum + new.reshape(-1).cast(old.dtype) * (1 - momentum))
    return results


@lowers("LpNormalization")
def lp_normalization(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    wide = in_float32(x)
    norm = wide.reduce(f"L{node.attr('p', 2)}", [node.attr("axis", -1)], keep=True)
    return (norm > 0).where(wide / norm, 0).cast(x.dtype)


@lowers("MeanVarianceNormalization")
def mean_variance_norm(node: Node, patch: Patch) -> Expr:
    """ONNX's function body subtracts the squared mean from the mean square, which cancels."""
    [x] = operands(node, patch, 1)
    norm = Normalized(x, node.attr("axes", [0, 2, 3]), 0)
    return ((in_float32(x) - norm.mean) / (norm.variance.op("Sqrt") + 1e-9)).cast(x.dtype)
