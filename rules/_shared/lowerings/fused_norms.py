"""onnxruntime's layer normalizations, with the sums and embeddings that it fuses into them."""

import numpy as np

from onnxdoc.kit import Expr, Fact, Node, Operands, Patch, infers, lowers

from ..operands import in_onnxruntime, operands, optional
from .elementwise import in_float32
from .levels import as_float, to_real
from .normalization import trailing_axes

_EPSILON = 1e-12


def _normalized(x: Expr, axes: list[int], epsilon: float, centres: bool) -> tuple[Expr, Expr, Expr]:
    """The result, the mean and the inverse deviation."""
    wide = in_float32(x)
    mean = wide.reduce("Mean", axes, keep=True) if centres else wide.like(0)
    centred = wide - mean
    deviation = ((centred * centred).reduce("Mean", axes, keep=True) + epsilon).op("Sqrt")
    return (centred / deviation).cast(x.dtype), mean, 1 / deviation


def _layer_norm(x: Expr, scale: Expr, bias: Expr | None, node: Node, patch: Patch) -> list[Expr]:
    epsilon, centres = node.attr("epsilon", _EPSILON), "Simplified" not in node.op
    y, mean, inverse = _normalized(x, [-1], epsilon, centres)
    if centres and patch.opset >= 17 and "LayerNormalization" in patch.target.operators:
        y = x.op("LayerNormalization", scale, bias, axis=-1, epsilon=epsilon)
    else:
        y = y * scale + (bias or 0)
    return [y, (mean if centres else inverse * 0).cast(np.float32), inverse.cast(np.float32)]


@lowers("SimplifiedLayerNormalization")
def simplified_layer_norm(node: Node, patch: Patch) -> list[Expr]:
    x, scale = operands(node, patch, 2)
    y, _, inverse = _normalized(x, list(trailing_axes(node, x)), node.attr("epsilon", 1e-5), False)
    return [y.cast(scale.dtype) * scale, inverse.cast(np.float32)]


@lowers(in_onnxruntime("SkipLayerNormalization SkipSimplifiedLayerNormalization"))
def skip_layer_norm(node: Node, patch: Patch) -> list[Expr]:
    x, skip, scale = operands(node, patch, 3)
    simplified = "Simplified" in node.op
    total = x + skip + (optional(node, patch, 3 if simplified else 4) or 0)
    bias = None if simplified else optional(node, patch, 3)
    return [*_layer_norm(total, scale, bias, node, patch), total]


@lowers(in_onnxruntime("EmbedLayerNormalization QEmbedLayerNormalization"))
def embed_layer_norm(node: Node, patch: Patch) -> list[Expr]:
    quantized = node.proto.op_type.startswith("Q")

    def weights(slot: int) -> Expr:
        if not quantized:
            return patch.expr(node.input(slot))
        return to_real(*(as_float(node.input(slot + step), patch) for step in (0, 6, 11)))

    tokens = patch.expr(node.input())
    positions = None if quantized else optional(node, patch, 8)
    total = weights(2).gather(tokens) + weights(3).gather(positions or tokens.size(1).range())
    if segments := optional(node, patch, 1):
        total = total + weights(4).gather(segments)
    mask = optional(node, patch, 7)
    lengths = (
        mask.equals(1).cast(np.int32).reduce("Sum", [1])
        if mask
        else tokens.like(0).expand(tokens.size(0))
    )
    return [_layer_norm(total, weights(5), weights(6), node, patch)[0], lengths, total]


def _statistics(x: Operands) -> Fact:
    kept = x.shape()[: x.node.attr("axis", -1)]
    return Fact(np.dtype(np.float32), (*kept, *(1,) * (len(x.shape()) - len(kept))))


# onnxruntime also writes LayerNormalization into models of opsets that lack it.
@infers(
    f"LayerNormalization {in_onnxruntime('SkipLayerNormalization SkipSimplifiedLayerNormalization')}"
)
def _norm_shapes(x: Operands) -> list[Fact]:
    return [x.like(x.shape()), _statistics(x), _statistics(x), x.like(x.shape())]


@infers("SimplifiedLayerNormalization")
def _simplified_shapes(x: Operands) -> list[Fact]:
    return [x.like(x.shape(), 1), _statistics(x)]


@infers(in_onnxruntime("EmbedLayerNormalization QEmbedLayerNormalization"))
def _embedding_shapes(x: Operands) -> list[Fact]:
    embedded = x.like((*x.shape(), x.shape(2)[1]), 8 if x.node.proto.op_type.startswith("Q") else 2)
    return [embedded, Fact(np.dtype(np.int32), x.shape()[:1]), embedded]
