"""The layers of transformers."""

from typing import Any

import numpy as np

from onnxdoc.replay.arithmetic import softmax
from onnxdoc.replay.kernels import Doubtful, FaultError, doubtful_if, kernel
from onnxdoc.replay.network import Array, Layer, UnreadableError, plain


@kernel("ATTENTION_OUTPUT")
def _attention(
    layer: Layer, query: Array, keys: Array, values: Array, *others: Any
) -> Array | Doubtful:
    """It is given the inputs of the layer that opens the attention, and applies no scale."""
    attention, mask = layer.source.attention, next(iter(others), None)
    if any(each is not None for each in others[1:]) or query.ndim != 4:
        raise UnreadableError("an attention with lengths or quantization is not evaluated")
    keys, values = (each.repeat(query.shape[1] // each.shape[1], 1) for each in (keys, values))
    scores = query @ keys.swapaxes(-1, -2)
    if mask is not None:
        if any(a not in (1, b) for a, b in zip(mask.shape, scores.shape, strict=False)):
            raise FaultError(f"a mask of {mask.shape} does not fit scores of {scores.shape}")
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    usual = "UPPER_LEFT" if attention.causal else "NONE"
    if (kind := plain(getattr(attention, "causal_kind", usual))) != "NONE":
        rows, columns = scores.shape[-2:]
        visible = np.tri(rows, columns, columns - rows if kind == "LOWER_RIGHT" else 0, bool)
        scores = np.where(visible, scores, -np.inf)
    is_blind = np.isneginf(scores).all(-1).any()
    weights = (
        np.nan_to_num(softmax(scores, (3,))) if plain(attention.norm_op) == "SOFTMAX" else scores
    )
    return doubtful_if(is_blind, weights @ values, "a row of the attention is wholly masked")


@kernel("ROTARY_EMBEDDING")
def _rotary_embedding(
    layer: Layer, x: Array, cos: Array, sin: Array, positions: Any = None
) -> Array:
    half = (layer["rotary_embedding_dim"] or x.shape[-1]) // 2
    cos, sin = (
        (each if positions is None else each[positions])[:, None, :, :half] for each in (cos, sin)
    )
    first, second = slice(half), slice(half, 2 * half)
    if layer["interleaved"]:
        first, second = slice(0, 2 * half, 2), slice(1, 2 * half, 2)
    y = x.copy()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + x[..., first] * sin
    return y


@kernel("KV_CACHE_UPDATE")
def _cache_update(
    layer: Layer, cache: Array, update: Array, starts: Array, lengths: Any = None
) -> Array:
    if lengths is not None:
        raise UnreadableError("an update with lengths is not evaluated")
    y = cache.copy()
    for row, start in enumerate(starts.tolist()):
        y[row, :, start : start + update.shape[2]] = update[row]
    return y
