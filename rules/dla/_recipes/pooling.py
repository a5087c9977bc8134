"""Reductions and wide windows, as pools of at most 8x8."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import Expr, Fix, Node

from .._dla import Dla, Sizes, size_refusal
from .._weights import weights_for
from .._windows import MAX_KERNEL, MAX_POOL, Window, conv_refusal, rounded_up
from .common import NEEDS_MAPS, map_sizes, mixed, mixing_refusal, replacing


class _Step(NamedTuple):
    """A pool whose windows do not overlap. With a `weight`, a depthwise Conv."""

    kernel: Sequence[int]
    ends: Sequence[int] = (0, 0)
    weight: float | None = None


def _factor(size: int) -> int:
    return next(each for each in range(MAX_POOL, 0, -1) if size % each == 0)


def _steps(dla: Dla, source: Sizes, spans: Sequence[int], is_max: bool) -> Iterator[_Step | str]:
    """`spans` is the window in all. Where it has no small factor, it must cover its axis."""
    while max(spans) > 1:
        step = _Step([_factor(span) for span in spans])
        if max(step.kernel) == 1:
            widest = MAX_POOL if is_max or max(spans) > MAX_KERNEL else MAX_KERNEL
            if conv_refusal(dla, source, source[1], Window([min(s, widest) for s in spans])):
                widest = MAX_POOL
            kernel = [min(span, widest) for span in spans]
            if not is_max and (reason := conv_refusal(dla, source, source[1], Window(kernel))):
                yield f"DLA would refuse it as a Conv too: {reason}"
            # Zeros pad the last window, and the weight makes up for them.
            share = math.prod(map(rounded_up, spans, kernel)) / math.prod(spans)
            ends = [-span % size for span, size in zip(spans, kernel, strict=True)]
            step = _Step(kernel, ends, None if is_max else share)
        yield step
        spans = list(map(rounded_up, spans, step.kernel))
        source = (*source[:2], *map(rounded_up, source[2:], step.kernel))


def _pooled(x: Expr, channels: int, steps: Sequence[_Step], is_max: bool) -> Expr:
    for kernel, ends, weight in steps:
        strides = [size if size <= MAX_POOL else 1 for size in kernel]
        window = {"strides": strides, "pads": [0, 0, *ends]}
        if weight is not None:
            weights = weights_for(x, np.full((channels, 1, *kernel), weight))
            x = x.op("Conv", weights, group=channels, dtype=x.dtype, **window)
        elif is_max:
            x = x.op("MaxPool", kernel_shape=kernel, dtype=x.dtype, **window)
        else:
            x = x.op(
                "AveragePool", kernel_shape=kernel, count_include_pad=1, dtype=x.dtype, **window
            )
    return x


def _plan(node: Node, dla: Dla, spans: Sequence[int]) -> list[_Step] | str:
    source = dla.sizes(node.input())
    found = list(_steps(dla, source, spans, "Max" in node.op))
    reason = size_refusal(source) or next((each for each in found if isinstance(each, str)), None)
    return reason or [each for each in found if isinstance(each, _Step)]


def reduction(node: Node, dla: Dla) -> Fix | str:
    if not (sizes := map_sizes(node.input())) or 0 in sizes:
        return NEEDS_MAPS
    given = [2, 3] if node.op.startswith("Global") else node.param("axes", 1)
    axes = sorted({axis % 4 for axis in given or [0]})
    is_max, channels = "Max" in node.op, sizes[0]
    if 0 in axes or (is_max and 1 in axes):
        return "only height and width can be pooled, and only channels summed"
    spans = [sizes[axis - 1] if axis in axes else 1 for axis in (2, 3)]
    steps = _plan(node, dla, spans)
    if isinstance(steps, str):
        return steps
    batch, _, height, width = dla.sizes(node.input())
    pooled = batch, channels, height // spans[0], width // spans[1]
    if 1 in axes and (reason := mixing_refusal(dla, pooled, 1)):
        return reason

    def reduce(x: Expr) -> Expr:
        is_sum = node.op == "ReduceSum"
        x = _pooled(x, channels, steps, is_max)
        if 1 in axes:
            x = mixed(x, np.full((1, channels), math.prod(spans) if is_sum else 1 / channels))
        elif is_sum:
            x = x * weights_for(x, np.array(math.prod(spans)))
        return x if node.attr("keepdims", 1) else x.squeeze(*axes)

    return replacing(node, f"compute {node.op} by pooling or convolution", reduce)


def wide_window(node: Node, dla: Dla) -> Fix | str:
    if len(dla.sizes(node.input())) != 4 or any(node.outputs[1:]):
        return NEEDS_MAPS
    window, sizes, is_max = Window.of(node, dla), map_sizes(node.input()), node.op == "MaxPool"
    if max(window.dilations) > 1:
        return "no exact rewrite of a dilated window is known"
    is_same = [2 * pad + 1 for pad in window.pads] == [*window.kernel] * 2
    if is_max and is_same and max(window.strides) == 1:
        reason = size_refusal(dla.sizes(node.input()))
        description = "chain smaller windows"
        return reason or replacing(node, description, lambda x: _chained(x, window.pads[:2]))
    if not sizes:
        return NEEDS_MAPS
    for size, span, stride in zip(sizes[1:], window.kernel, window.strides, strict=True):
        is_tiled = stride == span and size % span == 0 and _has_small_factors(span)
        if any(window.pads) or not (is_tiled or span == size):
            return "only windows that tile the map, or a centred MaxPool, can be split exactly"
    steps = _plan(node, dla, window.kernel)
    if isinstance(steps, str):
        return steps
    return replacing(node, "chain smaller windows", lambda x: _pooled(x, sizes[0], steps, is_max))


def _has_small_factors(size: int) -> bool:
    while _factor(size) > 1:
        size //= _factor(size)
    return size == 1


def _chained(x: Expr, reaches: Sequence[int]) -> Expr:
    """The maximum within each reach of a cell. Reaches add up along a chain."""
    while any(reaches):
        pads = [min(reach, (MAX_POOL - 1) // 2) for reach in reaches]
        x = x.op("MaxPool", kernel_shape=[2 * pad + 1 for pad in pads], pads=pads * 2)
        reaches = [reach - pad for reach, pad in zip(reaches, pads, strict=True)]
    return x
