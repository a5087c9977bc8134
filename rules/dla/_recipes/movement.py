"""Operators that move or add up channels, as a Conv whose weights are zeros and ones."""

import numpy as np

from onnxdoc.kit import Array, Expr, Fix, Node

from .._dla import Dla, size_refusal
from .._weights import weights_for
from .._windows import Window, deconv_refusal
from .common import FINITE_ONLY, NEEDS_MAPS, map_sizes, mixed, mixing_refusal, replacing

_CHANNELS_ONLY = "it must work along the channels, with constant indices"


def _picking(indices: Array, channels: int) -> Array:
    return np.asarray(indices.reshape(-1, 1) == np.arange(channels))


def running_sum(node: Node, dla: Dla) -> Fix | str:
    sizes, axis = map_sizes(node.input()), node.param("axis", 1)
    if not sizes or axis not in ([1], [-3]):
        return _CHANNELS_ONLY if sizes else NEEDS_MAPS

    def add_up(x: Expr) -> Expr:
        matrix = np.tri(sizes[0], k=-node.attr("exclusive", 0))
        return mixed(x, matrix.T if node.attr("reverse") else matrix)

    reason = mixing_refusal(dla, dla.sizes(node.input()), sizes[0])
    return reason or replacing(node, "add up the channels with a Conv", add_up, FINITE_ONLY)


def gather(node: Node, dla: Dla) -> Fix | str:
    sizes, indices, axis = map_sizes(node.input()), node.input(1).constant, node.attr("axis", 0) % 4
    if not sizes or indices is None or indices.ndim != 1 or not indices.size or not axis:
        return _CHANNELS_ONLY if sizes else NEEDS_MAPS
    length = sizes[axis - 1]
    if indices.min() < -length or indices.max() >= length:
        return "an index is out of range"
    places = indices % length
    if (np.diff(places) == 1).all() and dla.since("8.4"):
        bounds = axis, int(places[0]), int(places[-1]) + 1
        reason = size_refusal(dla.sizes(node.input()))
        return reason or replacing(node, "take the range with a Slice", lambda x: x.slice(*bounds))
    if axis != 1:
        return _CHANNELS_ONLY
    return mixing_refusal(dla, dla.sizes(node.input()), places.size) or replacing(
        node,
        "pick the channels with a Conv",
        lambda x: mixed(x, _picking(places, length)),
        FINITE_ONLY,
    )


def scatter(node: Node, dla: Dla) -> Fix | str:
    """One that replaces whole channels."""
    data, updates = node.input(), node.input(2)
    sizes, given, indices = map_sizes(data), map_sizes(updates), node.input(1).constant
    if not sizes or not given or 0 in given:
        return NEEDS_MAPS
    if indices is None or node.attr("axis", 0) % 4 != 1 or node.attr("reduction", "none") != "none":
        return _CHANNELS_ONLY
    channels, places = sizes[0], indices[:1, :, :1, :1]
    is_whole = given[1:] == sizes[1:] and (data.shape or ())[:1] == indices.shape[:1]
    is_in_range = -channels <= places.min() and places.max() < channels
    if not (is_whole and is_in_range and (indices == places).all()):
        return "it does not replace whole channels"
    if np.unique(places % channels).size < places.size:
        return "it writes a channel twice"
    batch, _, *area = dla.sizes(data)
    if reason := mixing_refusal(dla, (batch, channels + given[0], *area), channels):
        return reason

    def merge(x: Expr) -> Expr:
        sources = np.arange(channels)
        sources[places.reshape(-1)] = channels + np.arange(given[0])
        return mixed(x.concat([x.like(updates)], 1), _picking(sources, channels + given[0]))

    return replacing(node, "join the channels, and pick them with a Conv", merge, FINITE_ONLY)


def _blocks(node: Node, shallow: int) -> Array:
    """For each deep channel, its shallow channel and its place in a block."""
    block = node.attr("blocksize")
    deep = np.eye(shallow * block * block, dtype=bool)
    if node.attr("mode", "DCR") == "CRD":
        return deep.reshape(-1, shallow, block, block)
    return deep.reshape(-1, block, block, shallow).transpose(0, 3, 1, 2)


def depth_to_space(node: Node, dla: Dla) -> Fix | str:
    if not (sizes := map_sizes(node.output)):
        return NEEDS_MAPS
    block, source = [node.attr("blocksize")] * 2, dla.sizes(node.input())
    reason = deconv_refusal(Window(block, block)) or size_refusal(dla.sizes(node.output))

    def spread(x: Expr) -> Expr:
        return x.op("ConvTranspose", weights_for(x, _blocks(node, sizes[0])), strides=block)

    reason = reason or mixing_refusal(dla, source, source[1])
    return reason or replacing(
        node, "spread the channels with a ConvTranspose", spread, FINITE_ONLY
    )


def space_to_depth(node: Node, dla: Dla) -> Fix | str:
    if not (sizes := map_sizes(node.input())):
        return NEEDS_MAPS
    block, filters = [node.attr("blocksize")] * 2, dla.sizes(node.output)[1]

    def collect(x: Expr) -> Expr:
        return x.op("Conv", weights_for(x, _blocks(node, sizes[0])), strides=block)

    reason = mixing_refusal(dla, dla.sizes(node.input()), filters, Window(block, block))
    return reason or replacing(node, "collect the blocks with a Conv", collect, FINITE_ONLY)
