"""Pooling and its inverses. A window is a product of axes, so each axis is pooled in turn."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import SLICE_END, CannotFixError, Expr, Node, Patch, Versions, is_float, lowers

from ..operands import operands, optional, required
from .elementwise import in_float32
from .indexing import entries, is_outside

_COST = "each axis is gathered into windows, which takes its kernel size times the memory"


class _Windows(NamedTuple):
    """The positions that each window reads along one axis, as [windows, kernel]."""

    axis: int
    rank: int
    positions: Expr
    size: Expr
    end_pad: Expr | int

    def of(self, x: Expr, outside: float) -> Expr:
        taken = x.gather(self.positions.clamp(0, self.size - 1), self.axis)
        spread = self.positions.unsqueeze(*range(2, self.rank - self.axis + 1))
        return is_outside(spread, self.size).where(outside, taken)

    def counts(self, with_pads: bool) -> Expr:
        inside = self.positions < self.size + (self.end_pad if with_pads else 0)
        counted = inside if with_pads else inside & (self.positions > -1)
        return counted.cast(np.float32).reduce("Sum", [1]).along(self.axis, self.rank)


def geometry(node: Node, count: int) -> tuple[list[int], list[int], list[int]]:
    """The strides, dilations and pads for this many spatial axes."""
    strides, gaps = (node.attr(name) or [1] * count for name in ("strides", "dilations"))
    return strides, gaps, node.attr("pads") or [0] * 2 * count


def _windows(node: Node, x: Expr) -> Iterator[_Windows]:
    kernel, auto_pad = node.attr("kernel_shape"), node.attr("auto_pad", "NOTSET")
    count = len(kernel)
    strides, gaps, pads = geometry(node, count)
    for at in reversed(range(count)):
        size, stride, reach = x.size(at + 2), strides[at], (kernel[at] - 1) * gaps[at] + 1
        begin: Expr | int = pads[at]
        end: Expr | int = pads[at + count]
        if auto_pad.startswith("SAME"):
            windows = (size + (stride - 1)) / stride
            total = ((windows - 1) * stride + reach - size).at_least(0)
            begin = (total + int(auto_pad == "SAME_LOWER")) / 2
            end = total - begin
        else:
            round_up = (stride - 1) * node.attr("ceil_mode", 0)
            windows = (size + begin + end + (round_up - reach)) / stride + 1
            if round_up:  # no window may start beyond the input
                windows = windows.at_most((size + begin - 1) / stride + 1)
        starts = (windows.range() * stride - begin).unsqueeze(1)
        yield _Windows(at + 2, count + 2, starts + np.arange(0, reach, gaps[at]), size, end)


def _summed(x: Expr, windows: list[_Windows]) -> Expr:
    for each in windows:
        x = each.of(x, 0).reduce("Sum", [each.axis + 1])
    return x


@lowers("AveragePool", cost=_COST)
def average_pool(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    windows = list(_windows(node, x))
    total = _summed(in_float32(x), windows)
    counts = [each.counts(bool(node.attr("count_include_pad"))) for each in windows]
    return (total / x.product(counts).at_least(1).cast(total.dtype)).cast(x.dtype)


@lowers("LpPool GlobalLpPool", cost=_COST)
def lp_pool(node: Node, patch: Patch) -> Expr:
    [x], p = operands(node, patch, 1), node.attr("p", 2)
    powers = abs(in_float32(x)).op("Pow", p)
    if node.op == "LpPool":
        total = _summed(powers, list(_windows(node, x)))
    else:
        total = powers.reduce("Sum", range(2, x.rank), keep=True)
    return total.op("Pow", 1 / p).cast(x.dtype)


@lowers("MaxPool", cost=_COST)
def max_pool(node: Node, patch: Patch) -> list[Expr]:
    [x] = operands(node, patch, 1)
    best = x if is_float(x.dtype) else x.cast(np.float32)
    sizes = [x.size(axis) for axis in range(len(node.attr("kernel_shape")) + 2)]
    # Built from the axes, since one Range over every element would be folded into the file.
    origin = x.like(0, np.int64)
    for axis, size in enumerate(sizes):
        origin = origin * size + size.range().along(axis, len(sizes)).expand(1)
    origin = origin.cast(np.int32)
    for each in _windows(node, x):
        taken = each.of(best, -np.inf)
        top = taken.reduce("Max", [each.axis + 1], keep=True)
        first = taken.equals(top).where(each.of(origin, SLICE_END), SLICE_END)
        best, origin = top.squeeze(each.axis + 1), first.reduce("Min", [each.axis + 1])
    origin = origin.cast(np.int64)
    indices = _column_major(origin, sizes) if node.attr("storage_order") else origin
    return [best.cast(x.dtype), indices]


def _column_major(index: Expr, sizes: list[Expr]) -> Expr:
    """Reverse the order of the spatial axes within a flat index."""
    spatial = index.like(0)
    for size in reversed(sizes[2:]):
        rest = index / size
        spatial, index = spatial * size + (index - rest * size), rest
    return index * index.product(sizes[2:]) + spatial


@lowers("MaxUnpool")
def max_unpool(node: Node, patch: Patch) -> Expr:
    if patch.target in Versions(before="8.0"):
        raise CannotFixError("it needs ScatterND, which came with 8.0")
    (x, indices), wanted = operands(node, patch, 2), optional(node, patch, 2)
    kernel = node.attr("kernel_shape")
    count = len(kernel)
    strides, _, pads = geometry(node, count)
    sizes = [x.size(0), x.size(1)] + [
        (x.size(at + 2) - 1) * strides[at] + (kernel[at] - pads[at] - pads[at + count])
        for at in range(count)
    ]
    if wanted is not None:
        sizes = entries(wanted, count + 2)
    zeros = x.like(np.zeros(1)).expand(x.product(sizes))
    return zeros.op("ScatterND", indices.reshape(-1, 1), x.reshape(-1)).reshape(*sizes)


@lowers("Col2Im")
def col2im(node: Node, patch: Patch) -> Expr:
    """A ConvTranspose whose kernels each put one column back in its place."""
    (columns, image), block = operands(node, patch, 2), required(node, "block_shape", 2)
    count, taps = len(block), math.prod(block)
    if count > 3:
        raise CannotFixError("TensorRT convolves at most three axes")
    if not is_float(columns.dtype):
        raise CannotFixError("TensorRT convolves only floats")
    strides, gaps, pads = geometry(node, count)
    sizes = entries(image, count)
    grid = [
        (size + (pads[at] + pads[at + count] - (block[at] - 1) * gaps[at] - 1)) / strides[at] + 1
        for at, size in enumerate(sizes)
    ]
    # Zero taps at the end stand in for the cells that no block reaches.
    reach = (np.array(block) - 1) * gaps + strides
    kernel = np.zeros((taps, 1, *reach), columns.dtype)
    for tap, place in enumerate(np.ndindex(*block)):
        kernel[tap, 0][tuple(np.multiply(place, gaps))] = 1
    result = columns.reshape(-1, taps, *grid).op("ConvTranspose", kernel, strides=strides)
    for at, size in enumerate(sizes):
        result = result.slice(at + 2, pads[at], size + pads[at])
    return result.reshape(columns.size(0), columns.size(1) / taps, *sizes)
