"""Operators expressed in other operators, for the rules of every family to share."""

from . import (  # noqa: F401 (each registers its lowerings)
    bits,
    classical,
    dynamic_quantization,
    einsum,
    elementwise,
    fused,
    fused_attention,
    fused_norms,
    indexing,
    integer_operators,
    normalization,
    packed_weights,
    padding,
    pooling,
    resize,
    sampling,
    scatter,
    signal,
)
from .registry import lower, lowering_fix, rewriting

__all__ = ["lower", "lowering_fix", "rewriting"]
