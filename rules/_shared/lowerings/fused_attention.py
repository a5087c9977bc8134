"""onnxruntime's attention operators. Heads are laid out as [batch, head, position, channel]."""

from itertools import accumulate, pairwise

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Fact, Node, Operands, Patch, infers, lowers, symbols

from ..operands import in_onnxruntime, operands, optional, or_zero
from .dynamic_quantization import COST, centred
from .elementwise import in_float32
from .indexing import last_size
from .levels import as_float


def _heads(x: Expr, count: int) -> Expr:
    return x.reshape(0, 0, count, -1).transpose([0, 2, 1, 3])


def _visible(mask: Expr, query: Expr, keys: Expr) -> Expr | None:
    """Which keys each query may see, for every form of mask."""
    batch, length, total = query.size(0), query.size(2), keys.size(2)
    if mask.rank == 1:
        # The ends of the keys, followed by their starts if there are exactly twice as many.
        places = total.range().cast(mask.dtype)
        visible = places < mask.slice(0, 0, batch).unsqueeze(1)
        has_starts = mask.size(0).equals(batch * 2)
        if not has_starts.is_all(0):
            starts = mask.concat([mask], 0).slice(0, batch, batch * 2) * has_starts.cast(mask.dtype)
            visible = visible & ~(places < starts.unsqueeze(1))
        return visible.unsqueeze(1, 2)
    if mask.rank == 2:
        return None if mask.size(1).is_all(1) else (mask > 0).unsqueeze(1, 2)
    if mask.rank == 3:
        return (mask > 0).unsqueeze(1)
    return (mask > 0).slice(2, total - length, total).slice(3, 0, total)


def _attended(
    node: Node, qkv: list[Expr], mask: Expr | None, bias: Expr | None, past: Expr | int
) -> tuple[Expr, Expr]:
    """The result and the scores. `past` is the length of the cache."""
    if node.attr("do_rotary") or node.attr("past_present_share_buffer"):
        raise CannotFixError("it has a rotary embedding or a shared cache, which only CUDA runs")
    # As in the fused kernels, the scores are float32 whatever the type of the operands.
    query, keys, values = in_float32(qkv[0]), in_float32(qkv[1]), qkv[2]
    scale = node.attr("scale") or 1 / query.size(3).cast(np.float32).op("Sqrt")
    scores = (query @ keys.transpose([0, 1, 3, 2])) * scale
    scores += 0 if bias is None else in_float32(bias)
    # Half of the lowest number leaves room for the scores that are added to it.
    lowest = float(np.finfo(np.float32).min) / 2
    if mask is not None and (visible := _visible(mask, query, keys)) is not None:
        filtered = max(node.attr("mask_filter_value", -10000.0), lowest)
        scores = scores + visible.where(query.like(0), filtered)
    # onnxruntime lets a single query see every key.
    if node.attr("unidirectional") and not query.size(2).is_all(1):
        is_future = keys.size(2).range() > query.size(2).range().unsqueeze(1) + past
        scores = (is_future & (query.size(2) > 1)).where(lowest * 2, scores)
    weights = scores.op("Softmax", axis=3).cast(values.dtype)
    return (weights @ values).transpose([0, 2, 1, 3]).reshape(0, 0, -1), scores.cast(values.dtype)


def _self_attention(
    node: Node, patch: Patch, projected: Expr, slots: tuple[int, int, int | None]
) -> list[Expr]:
    mask, past, bias = (None if slot is None else optional(node, patch, slot) for slot in slots)
    width = last_size(patch.expr(node.input(1)), "the size of its weights is not known")
    bounds = pairwise(accumulate(node.attr("qkv_hidden_sizes") or [width // 3] * 3, initial=0))
    query, keys, values = (_heads(projected.slice(2, *at), node.attr("num_heads")) for at in bounds)
    if past is not None:
        keys, values = past.gather(0).concat([keys], 2), past.gather(1).concat([values], 2)
    y, _ = _attended(node, [query, keys, values], mask, bias, 0 if past is None else past.size(3))
    return [y, keys.stack([values], 0)]


@lowers(in_onnxruntime("Attention"))
def attention(node: Node, patch: Patch) -> list[Expr]:
    x, weights = operands(node, patch, 2)
    return _self_attention(node, patch, x @ weights + or_zero(node, patch, 2), (3, 4, 5))


@lowers(in_onnxruntime("QAttention"), cost=COST)
def quantized_attention(node: Node, patch: Patch) -> list[Expr]:
    x, weights = (centred(node.input(at), node.optional_input(at + 6), patch) for at in (0, 1))
    scale = as_float(node.input(3), patch) * as_float(node.input(4), patch)
    bias = patch.expr(node.input(2))
    projected = ((x @ weights) * scale).cast(bias.dtype) + bias
    return _self_attention(node, patch, projected, (5, 8, None))


@lowers(in_onnxruntime("MultiHeadAttention"))
def multi_head_attention(node: Node, patch: Patch) -> list[Expr]:
    if any(node.inputs[8:]):
        raise CannotFixError("it has a shared cache, which only CUDA runs")
    count, query = node.attr("num_heads"), patch.expr(node.input())
    keys, values, bias, mask, extra, old_keys, old_values = (
        optional(node, patch, at) for at in range(1, 8)
    )
    is_ready = keys is not None and keys.rank == 4  # a cache of another sequence, bias included
    if keys is None:
        query, keys, values = (query.gather(at, 3).reshape(0, 0, -1) for at in range(3))
    elif values is None:
        keys, values = (keys.gather(at, 3).reshape(0, 0, -1) for at in range(2))
    width, past = query.size(2), 0 if old_keys is None else old_keys.size(2)

    def biased(x: Expr, *window: Expr | int) -> Expr:
        return _heads(x if bias is None else x + bias.slice(0, *window), count)

    query = biased(query, 0, width)
    if not is_ready:
        keys, values = biased(keys, width, width * 2), biased(values, width * 2)
    if old_keys is not None and old_values is not None:
        keys, values = old_keys.concat([keys], 2), old_values.concat([values], 2)
    y, scores = _attended(node, [query, keys, values], mask, extra, past)
    return [y, keys, values, scores]


@lowers(in_onnxruntime("RotaryEmbedding"))
def rotary_embedding(node: Node, patch: Patch) -> Expr:
    x, positions, cosines, sines = operands(node, patch, 4)
    half = cosines.size(1)
    if x.rank == 4:
        heads, length = x, x.size(2)
    else:
        length, count = x.size(1), node.attr("num_heads")
        heads = x.reshape(0, 0, *([count, -1] if count else [-1, half * 2]))
    if positions.rank < 2:  # the first position alone
        positions = (length.range() + positions).unsqueeze(0)
    head_axis = 1 if x.rank == 4 else 2
    cos, sin = (each.gather(positions).unsqueeze(head_axis) for each in (cosines, sines))
    if node.attr("interleaved"):
        pairs = heads.slice(3, 0, half * 2).reshape(0, 0, 0, -1, 2)
        a, b = pairs.gather(0, 4), pairs.gather(1, 4)
        rotated = (a * cos - b * sin).stack([b * cos + a * sin], 4).reshape(0, 0, 0, -1)
    else:
        a, b = heads.slice(3, 0, half), heads.slice(3, half, half * 2)
        rotated = (a * cos - b * sin).concat([b * cos + a * sin], 3)
    if node.attr("rotary_embedding_dim"):
        rotated = rotated.concat([heads.slice(3, half * 2)], 3)
    return rotated if x.rank == 4 else rotated.reshape(0, 0, -1)


@infers(in_onnxruntime("Attention QAttention"))
def _attention_shapes(x: Operands) -> list[Fact]:
    quantized, count = x.node.proto.op_type == "QAttention", x.node.attr("num_heads")
    batch, length, _ = x.shape()
    width = x.node.attr("qkv_hidden_sizes", [x.symbols.quotient(x.shape(1)[1], 3)])[-1]
    past = 8 if quantized else 4
    total = length + (x.shape(past)[3] if x.node.optional_input(past) else 0)
    shapes = (batch, length, width), (2, batch, count, total, x.symbols.quotient(width, count))
    return [x.like(shape, 2 if quantized else 0) for shape in shapes]


@infers(in_onnxruntime("MultiHeadAttention"))
def _multi_head_shapes(x: Operands) -> list[Fact]:
    count = x.node.attr("num_heads")
    batch, length = x.shape()[:2]

    def heads(slot: int) -> tuple[symbols.Size, symbols.Size]:
        """The length and the head size. An input that is left out is packed into an earlier one."""
        shape = x.shape(next(at for at in range(slot, -1, -1) if x.node.optional_input(at)))
        if len(shape) == 3:
            return shape[1], x.symbols.quotient(shape[2], count)
        return shape[2 if len(shape) == 4 else 1], shape[-1]

    (total, key_size), (_, value_size) = heads(1), heads(2)
    total += x.shape(6)[2] if x.node.optional_input(6) else 0
    caches = [x.like((batch, count, total, size)) for size in (key_size, value_size)]
    result = x.like((batch, length, value_size * count))
    return [result, *caches, x.like((batch, count, length, total))]
