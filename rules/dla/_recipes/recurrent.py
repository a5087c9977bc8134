"""A GRU of a fixed length, unrolled into 1x1 convolutions."""

from functools import partial

import numpy as np

from onnxdoc.kit import Expr, Fix, Node, Patch, static

from .._dla import Dla, size_refusal
from .._weights import contents, is_readable
from .._windows import Window, conv_refusal
from .common import mixed

_MAX_STEPS = 64


def unrolled(node: Node, dla: Dla) -> Fix | str:
    shape, usual = node.input().shape or (), [b"sigmoid", b"tanh"]
    if not static(shape[::2]) or node.attr("layout") or node.optional_input(4):
        return "it needs a static length, time as its first axis, and no sequence_lens"
    functions = [each.lower() for each in node.attr("activations", [])]
    if functions not in ([], usual, usual * 2) or node.attr("clip"):
        return "it clips, or has activations of its own"
    if not all(map(is_readable, node.inputs[1:4])):
        return "its weights are not constant"
    if not dla.since("8.4"):
        return "the rewrite needs a Slice, which DLA has from TensorRT 8.4"
    steps, batch, width = dla.sizes(node.input())
    ways, _, size = dla.sizes(node.input(2))
    if not 0 < steps <= _MAX_STEPS:
        return f"it has more than {_MAX_STEPS} steps"
    reason = (
        conv_refusal(dla, (batch, width, steps, 1), size, Window((1, 1)))
        or conv_refusal(dla, (batch, size, 1, 1), size, Window((1, 1)))
        or size_refusal((batch, steps * ways * size if node.outputs[0] else size, 1, 1))
    )
    cost = f"about {15 * steps * ways} nodes"
    return reason or Fix.exact(
        "unroll it into convolutions", partial(_unroll, node, dla), cost=cost
    )


def _unroll(node: Node, dla: Dla, patch: Patch) -> None:
    steps, (ways, _, size) = dla.sizes(node.input())[0], dla.sizes(node.input(2))
    x = patch.expr(node.input()).transpose([1, 2, 0]).unsqueeze(3)
    runs, lasts = [], []
    for way in range(ways):
        is_reversed = way == 1 or node.attr("direction") == "reverse"
        states = _run(node, x, way, range(steps)[:: -1 if is_reversed else 1], size)
        runs.append(states[::-1] if is_reversed else states)
        lasts.append(states[-1])
    everything, last = (*node.outputs, None)[:2]
    if everything:
        first, *others = (state for moment in zip(*runs, strict=True) for state in moment)
        joined = first.concat(others, 1).reshape(0, steps, ways, size)
        patch.replace(everything, joined.transpose([1, 2, 0, 3]))
    if last:
        joined = lasts[0].concat(lasts[1:], 1).reshape(0, ways, size)
        patch.replace(last, joined.transpose([1, 0, 2]))


def _run(node: Node, x: Expr, way: int, moments: range, size: int) -> list[Expr]:
    """The states of one direction. The gates are update, reset and candidate, in that order."""
    own, recurrent = (np.split(contents(node.input(slot))[way], 3) for slot in (1, 2))
    given, initial = node.optional_input(3), node.optional_input(5)
    biases = np.split(contents(given)[way] if given else np.zeros(6 * size), 6)
    projected = [mixed(x, *pair) for pair in zip(own, biases[:3], strict=True)]
    stored = [
        [x.scratch.constant(each.astype(x.dtype)) for each in (matrix[:, :, None, None], bias)]
        for matrix, bias in zip(recurrent, biases[3:], strict=True)
    ]
    if initial:
        state = x.like(initial).transpose([1, 0, 2]).reshape(0, -1, 1, 1)
        if node.attr("direction") == "bidirectional":
            state = state.slice(1, way * size, (way + 1) * size)
    else:  # zeros, with the batch of the input
        state = mixed(x.slice(2, 0, 1), np.zeros_like(own[0]))
    states = []
    for moment in moments:
        inputs = [each.slice(2, moment, moment + 1) for each in projected]
        update, reset = (
            (inputs[at] + state.op("Conv", *stored[at])).op("Sigmoid") for at in (0, 1)
        )
        if node.attr("linear_before_reset"):
            memory = reset * state.op("Conv", *stored[2])
        else:
            memory = (reset * state).op("Conv", *stored[2])
        candidate = (inputs[2] + memory).op("Tanh")
        state = candidate + update * (state - candidate)
        states.append(state)
    return states
