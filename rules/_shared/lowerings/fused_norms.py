"""onnxruntime's layer normalizations, with the sums and embeddings that it fuses into them."""

import numpy as np

from onnxdoc.kit import Expr, Fact, Node, Operands, Patch, infers, lowers

from ..operands import in_onnxruntime, operands, optional, or_zero
from .levels import as_float, to_real
from .normalization import Normalized

_EPSILON = 1e-12
_SKIP_NORMS = in_onnxruntime("SkipLayerNormalization SkipSimplifiedLayerNormalization")


def _layer_norm(x: Expr, scale: Expr, bias: Expr | None, node: Node, patch: Patch) -> list[Expr]:
    epsilon, centres = node.attr("epsilon", _EPSILON), "Simplified" not in node.op
    norm = Normalized(x, [-1], epsilon, centres)
    if centres and patch.opset >= 17 and "LayerNormalization" in patch.target.operators:
        y = x.op("LayerNormalization", scale, bias, axis=-1, epsilon=epsilon)
    else:
        y = norm.y.cast(x.dtype) * scale + (0 if bias is None else bias)
    inverse = norm.inverse_deviation
    return [y, norm.mean.cast(np.float32) if centres else inverse * 0, inverse]


@lowers(_SKIP_NORMS)
def skip_layer_norm(node: Node, patch: Patch) -> list[Expr]:
    x, skip, scale = operands(node, patch, 3)
    simplified = "Simplified" in node.op
    total = x + skip + or_zero(node, patch, 3 if simplified else 4)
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
    positions = tokens.size(1).range() if positions is None else positions
    total = weights(2).gather(tokens) + weights(3).gather(positions)
    if (segments := optional(node, patch, 1)) is not None:
        total = total + weights(4).gather(segments)
    if (mask := optional(node, patch, 7)) is None:
        lengths = tokens.like(0).expand(tokens.size(0))
    else:
        lengths = mask.equals(1).cast(np.int32).reduce("Sum", [1])
    return [_layer_norm(total, weights(5), weights(6), node, patch)[0], lengths, total]


def _statistics(x: Operands) -> Fact:
    kept = x.shape()[: x.node.attr("axis", -1)]
    return Fact(np.dtype(np.float32), (*kept, *(1,) * (len(x.shape()) - len(kept))))


# onnxruntime also writes LayerNormalization into models of opsets that lack it.
@infers(f"LayerNormalization {_SKIP_NORMS}")
def _norm_shapes(x: Operands) -> list[Fact]:
    return [x.like(x.shape()), _statistics(x), _statistics(x), x.like(x.shape())]


@infers("SimplifiedLayerNormalization")
def _simplified_shapes(x: Operands) -> list[Fact]:
    return [x.like(x.shape(), 1), _statistics(x)]


@infers(in_onnxruntime("EmbedLayerNormalization QEmbedLayerNormalization"))
def _embedding_shapes(x: Operands) -> list[Fact]:
    embedded = x.like((*x.shape(), x.shape(2)[1]), 8 if x.node.proto.op_type.startswith("Q") else 2)
    return [embedded, Fact(np.dtype(np.int32), x.shape()[:1]), embedded]
