"""Layers after a Conv that its weights can absorb."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from onnxdoc.kit import Array, Expr, Node, Patch, Value, static

from ._dla import Dla
from ._layers import general_refusal, refusal
from ._weights import contents, is_readable, weights_for
from ._windows import Window


def _conv_behind(value: Value | None, dla: Dla) -> Node | None:
    """The Conv on DLA that makes this value for one reader."""
    node = value.producer if value and len(value.uses) == 1 and not value.is_output else None
    if node is None or node.op != "Conv" or node in dla.folded or refusal(node, dla):
        return None
    return node if all(map(is_readable, node.inputs[1:])) else None


def _parameters(conv: Node) -> tuple[Array, Array]:
    weights, bias = contents(conv.input(1)), conv.optional_input(2)
    return weights, contents(bias) if bias else np.zeros(len(weights), np.float32)


def _copied(conv: Node, weights: Array, bias: Array, patch: Patch) -> Expr:
    x = patch.expr(conv.input())
    return patch.copy(conv, {1: weights_for(x, weights), 2: weights_for(x, bias)})[0]


def scaled_convs(dla: Dla) -> Iterator[tuple[Node, Node]]:
    """Each Conv with the node that scales or shifts its channels by a constant."""
    for node in dla.model.nodes_of("Add", "Div", "Mul", "Sub") if dla.model.opset >= 7 else ():
        if node.graph.owner or not node.is_live or general_refusal(node, dla):
            continue
        for slot in (0,) if node.op in ("Div", "Sub") else (0, 1):
            conv, other = _conv_behind(node.input(slot), dla), node.input(1 - slot)
            if conv and _is_by_channel(other, dla.sizes(conv.output)[1]):
                yield conv, node


def _is_by_channel(value: Value, channels: int) -> bool:
    sizes = static(value.shape)
    if sizes is None or len(sizes) > 4 or not is_readable(value):
        return False
    return math.prod(sizes) == 1 or (1,) * (4 - len(sizes)) + sizes == (1, channels, 1, 1)


def fold(conv: Node, node: Node, patch: Patch) -> None:
    weights, bias = _parameters(conv)
    numbers = contents(node.input(int(node.input() is conv.output))).reshape(-1)
    with np.errstate(all="ignore"):
        if node.op in ("Add", "Sub"):
            bias = bias + numbers if node.op == "Add" else bias - numbers
        else:
            apply = np.multiply if node.op == "Mul" else np.divide
            weights, bias = apply(weights, numbers.reshape(-1, 1, 1, 1)), apply(bias, numbers)
    patch.replace(node.output, _copied(conv, weights, bias, patch))


def sibling_convs(dla: Dla) -> Iterator[tuple[Node, list[Node]]]:
    """Each Concat with neighbouring inputs that are like convolutions of one tensor."""

    def kind(value: Value | None) -> object:
        conv = _conv_behind(value, dla)
        if conv is None or conv.attr("group", 1) > 1:
            return None
        window = Window.of(conv, dla)
        return conv.input(), conv.attr("auto_pad", "NOTSET"), *map(list, vars(window).values())

    for node in dla.model.nodes_of("Concat"):
        if node.graph.owner or not node.is_live or node in dla.folded or refusal(node, dla):
            continue
        for key, values in groupby(node.inputs, kind):
            convs = [value.producer for value in values if value and value.producer]
            if key and len(convs) > 1:
                yield node, convs


def merge(concat: Node, convs: list[Node], patch: Patch) -> None:
    weights, biases = zip(*map(_parameters, convs), strict=True)
    merged = _copied(convs[0], np.concatenate(weights), np.concatenate(biases), patch)
    start = concat.inputs.index(convs[0].output)
    parts = [patch.expr(value) for value in concat.inputs]
    parts[start : start + len(convs)] = [merged]
    patch.replace(concat.output, parts[0].concat(parts[1:], 1))
