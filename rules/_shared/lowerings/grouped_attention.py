"""onnxruntime's GroupQueryAttention, which its model builder writes for every decoder."""

import numpy as np

from onnxdoc.kit import (
    CannotFixError,
    Expr,
    Fact,
    Node,
    Operands,
    Patch,
    infers,
    lowers,
    raise_opset,
    symbols,
)

from ..operands import in_onnxruntime, optional
from .elementwise import in_float32

_ATTENTION_OPSET, _SAME_FORMS_SINCE = 23, 21
_UNSUPPORTED = {12: "a quantized cache", 13: "a quantized cache", 16: "queries of several lengths"}


def _shares_buffer(node: Node) -> bool:
    """Whether the cache has a fixed capacity, and is returned at the size at which it came."""
    past, present = node.optional_input(3), node.outputs[1] if len(node.outputs) > 1 else None
    sizes = [
        (value.declared_shape or (None,) * 4)[2] if value else None for value in (past, present)
    ]
    return bool(node.attr("sliding_window_cache") or (sizes[0] and sizes[0] == sizes[1]))


def _head_size(node: Node, width: symbols.Size) -> symbols.Size | None:
    heads = node.attr("num_heads") + (
        0 if node.optional_input(1) else 2 * node.attr("kv_num_heads")
    )
    return symbols.exact_quotient(width, heads)


def _projections(node: Node, patch: Patch, size: int) -> list[Expr]:
    """The queries, keys and values, as [batch, position, head, channel]."""
    heads, shared = node.attr("num_heads"), node.attr("kv_num_heads")
    if node.optional_input(1):
        counts = zip(node.inputs, (heads, shared, shared), strict=False)
        return [patch.expr(value).reshape(0, 0, count, size) for value, count in counts]
    packed = patch.expr(node.input()).reshape(0, 0, heads + 2 * shared, size)
    ends = [0, heads, heads + shared, heads + 2 * shared]
    return [packed.slice(2, ends[at], ends[at + 1]) for at in range(3)]


def _normalized(x: Expr, weight: Expr | None, epsilon: float) -> Expr:
    if weight is None:
        return x
    wide = in_float32(x)
    root = ((wide * wide).reduce("Mean", [3], keep=True) + epsilon).op("Sqrt")
    return (wide / root).cast(x.dtype) * weight


def _rotated(x: Expr, cos: Expr, sin: Expr, half: int, size: int, is_interleaved: bool) -> Expr:
    if is_interleaved:
        pairs = x.slice(3, 0, half * 2).reshape(0, 0, 0, half, 2)
        a, b = pairs.gather(0, 4), pairs.gather(1, 4)
        turned = (a * cos - b * sin).stack([b * cos + a * sin], 4).reshape(0, 0, 0, half * 2)
    else:
        a, b = x.slice(3, 0, half), x.slice(3, half, half * 2)
        turned = (a * cos - b * sin).concat([b * cos + a * sin], 3)
    return turned if half * 2 == size else turned.concat([x.slice(3, half * 2)], 3)


def _cached(
    new: Expr, past: Expr | None, starts: Expr, total: Expr, grows: bool, heads: int, size: int
) -> Expr:
    """Each sequence's new rows follow its own past, which padding may have left shorter."""
    if past is None:
        return new.transpose([0, 2, 1, 3])
    batch, length = past.size(0), new.size(1)
    steps = total.range() - starts
    rows = steps.clamp(0, length - 1) + (batch.range() * length).unsqueeze(1)
    placed = new.reshape(-1, heads, size).gather(rows).transpose([0, 2, 1, 3])
    old = past.concat([new.transpose([0, 2, 1, 3])], 2) if grows else past
    return (steps < 0).unsqueeze(1, 3).where(old, (steps < length).unsqueeze(1, 3).where(placed, 0))


class _Window:
    """A cache of fixed capacity, which drops its oldest rows a block at a time."""

    def __init__(self, starts: Expr, ends: Expr, length: Expr, capacity: Expr, window: int) -> None:
        block, slots = capacity - (window - 1), capacity.range()

        def first(total: Expr) -> Expr:
            return ((total - capacity).at_least(0) + block - 1) / block * block

        old, new = first(starts) + slots, starts + length.range()
        self.places = old.concat([new], 1)
        """[batch, capacity + length]: the position of each old row and each new one."""
        self.is_filled = (old < starts).concat([new < ends], 1)
        kept = first(ends) + slots
        self._is_kept, self._width = (kept < ends).unsqueeze(1, 3), capacity + length
        sources = (kept < starts).where(kept - first(starts), kept - starts + capacity)
        self._rows = sources.at_most(self._width - 1) + (
            ends.size(0).range() * self._width
        ).unsqueeze(1)

    def step(self, past: Expr, new: Expr) -> tuple[Expr, Expr]:
        """What the queries attend to, and what stays."""
        joined = past.concat([new.transpose([0, 2, 1, 3])], 2)
        rows = (
            joined.transpose([0, 2, 1, 3]).reshape(-1, new.size(2), new.size(3)).gather(self._rows)
        )
        return joined, self._is_kept.where(rows.transpose([0, 2, 1, 3]), 0)


def _has_fused_kernel(node: Node, patch: Patch, size: int) -> bool:
    has_extras = (
        node.attr("softcap") or node.attr("smooth_softmax", 0) > 0 or any(node.inputs[10:12])
    )
    if has_extras or "Attention" not in patch.target.operators or patch.opset < _SAME_FORMS_SINCE:
        return False
    is_half = np.dtype(node.input().dtype).itemsize == 2
    return not patch.target.is_rtx or (is_half and size % 8 == 0 and 16 <= size <= 256)


def _attended(node: Node, patch: Patch, qkv: list[Expr], visible: Expr, size: int) -> Expr:
    """The query heads that share a key head are laid end to end, so that no key is repeated."""
    heads, shared = node.attr("num_heads"), node.attr("kv_num_heads")
    query, keys, values = qkv
    batch, length, total = query.size(0), query.size(2), keys.size(2)
    folded = in_float32(query).reshape(batch, shared, length * (heads // shared), size)
    scores = (folded @ in_float32(keys).transpose([0, 1, 3, 2])) * (
        node.attr("scale") or size**-0.5
    )
    scores = scores.reshape(batch, heads, length, total)
    if cap := node.attr("softcap"):
        scores = (scores / cap).op("Tanh") * cap
    if (bias := optional(node, patch, 10)) is not None:
        scores = scores + in_float32(bias).slice(3, 0, total)
    scores = visible.where(scores, float(np.finfo(np.float32).min))
    sink = optional(node, patch, 11)
    if sink is None and node.attr("smooth_softmax", 0) <= 0:
        weights = scores.op("Softmax", axis=3)
    else:  # one more score takes a share, and has no value
        extra = scores.like(0) if sink is None else in_float32(sink).along(1, 4)
        joined = scores.concat([extra.expand(batch, heads, length, 1)], 3)
        weights = joined.op("Softmax", axis=3).slice(3, 0, total)
    weights = weights.cast(values.dtype).reshape(batch, shared, length * (heads // shared), total)
    return (weights @ values).reshape(batch, heads, length, size)


@lowers(in_onnxruntime("GroupQueryAttention"))
def group_query_attention(node: Node, patch: Patch) -> list[Expr] | None:
    for slot, feature in _UNSUPPORTED.items():
        if node.optional_input(slot):
            raise CannotFixError(f"it has {feature}")
    if any(node.outputs[3:]):
        raise CannotFixError("it returns its scores")
    width = (node.input().shape or (None,))[-1]
    if not isinstance(size := isinstance(width, int) and _head_size(node, width), int) or not size:
        raise CannotFixError("the size of its heads is not known")
    is_fused = _has_fused_kernel(node, patch, size)
    if is_fused and patch.opset < _ATTENTION_OPSET:
        raise_opset(patch, _ATTENTION_OPSET)
        return None
    query, keys, values = _projections(node, patch, size)
    old_keys, old_values = (patch.expr(v) if v else None for v in map(node.optional_input, (3, 4)))
    length = patch.expr(node.input()).size(1)
    total = (
        length if old_keys is None else old_keys.size(2) + (0 if _shares_buffer(node) else length)
    )
    ends = patch.expr(node.input(5)).cast(np.int64).reshape(-1, 1) + 1
    starts = (ends - length).at_least(0)
    positions = starts + length.range()
    epsilon = node.attr("qk_norm_epsilon", 1e-6)
    query = _normalized(query, optional(node, patch, 14), node.attr("q_norm_epsilon", epsilon))
    keys = _normalized(keys, optional(node, patch, 15), node.attr("k_norm_epsilon", epsilon))
    if node.attr("do_rotary"):
        given, half = optional(node, patch, 9), (node.input(7).shape or ())[1]
        assert isinstance(half, int)
        cos, sin = (
            patch.expr(node.input(at)).gather(positions if given is None else given).unsqueeze(2)
            for at in (7, 8)
        )
        turn = cos, sin, half, size, bool(node.attr("rotary_interleaved"))
        query, keys = _rotated(query, *turn), _rotated(keys, *turn)
    window, heads = node.attr("local_window_size", -1), node.attr("kv_num_heads")
    if node.attr("sliding_window_cache") and old_keys is not None and old_values is not None:
        cache = _Window(starts, ends, length, total, window)
        places, visible = cache.places, cache.is_filled
        (keys, new_keys), (values, new_values) = (
            cache.step(old_keys, keys),
            cache.step(old_values, values),
        )
    else:
        layout = starts, total, not _shares_buffer(node), heads, size
        keys, values = new_keys, new_values = (
            _cached(keys, old_keys, *layout),
            _cached(values, old_values, *layout),
        )
        places = total.range().unsqueeze(0)
        visible = places < ends
    behind, visible = positions.unsqueeze(2) - places.unsqueeze(1), visible.unsqueeze(1)
    visible = visible & (behind > -1 if node.attr("causal", 1) else behind.equals(behind))
    # Only a query in the padding can see no key. It attends to all, and its result is then zeroed.
    is_lost = (positions - ends > window - 2).unsqueeze(2) if window > 0 else None
    visible = visible if is_lost is None else (visible & (behind < window)) | is_lost
    qkv = [query.transpose([0, 2, 1, 3]), keys, values]
    if is_fused:
        y = qkv[0].op(
            "Attention", keys, values, visible.unsqueeze(1), scale=node.attr("scale") or size**-0.5
        )
    else:
        y = _attended(node, patch, qkv, visible.unsqueeze(1), size)
    y = y.transpose([0, 2, 1, 3]).reshape(0, 0, node.attr("num_heads") * size)
    return [y if is_lost is None else is_lost.where(0, y), new_keys, new_values]


@infers(in_onnxruntime("GroupQueryAttention"))
def _shapes(x: Operands) -> list[Fact]:
    node, (batch, length, width) = x.node, x.shape()
    size = _head_size(node, width) or x.symbols.of(node)
    past = x.shape(3)[2] if node.optional_input(3) else 0
    cache = x.like(
        (batch, node.attr("kv_num_heads"), past if _shares_buffer(node) else past + length, size)
    )
    return [x.like((batch, length, size * node.attr("num_heads"))), cache, cache]
