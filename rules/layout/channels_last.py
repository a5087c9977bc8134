"""The rules for inputs and outputs that are NHWC.

Each fix adds the opposite Transpose, and redundant-transposes then cancels the pair.
"""

from functools import partial

import numpy as np

from onnxdoc.kit import (
    Adapter,
    Context,
    Example,
    Expr,
    Finding,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Value,
    dims_text,
    inputs,
    operators,
)

from .._shared import layout
from .._shared.layout import Perm, inverse, to_channels_first

_IMAGE_CHANNELS = (1, 3, 4)


class ChannelsLastInput(Rule):
    """An input is NHWC, and is transposed before the first convolution.

    The engine builds, but spends time on the transpose, and DeepStream and most sample code
    read the height as the channel count. `--input-layout nchw` makes the input channels-first
    and removes the transpose.
    """

    id = "channels-last-input"
    source = "github.com/NVIDIA-AI-IOT/yolo_deepstream/issues/18"
    serves = ("input_layout",)

    def check_model(self, model: Index, context: Context) -> Findings:
        requested, is_met = "input_layout" in context.requests, False
        for value in model.inputs:
            transposes = layout.entry_transposes(value)
            if transposes or (requested and _looks_channels_last(value)):
                rewrite, is_met = partial(_transpose_input, value, transposes), True
                yield _channels_last(self, "input", value, transposes, rewrite, requested)
        if requested and not is_met and not any(map(_is_read_channels_first, model.inputs)):
            yield _no_image(self, "input", model.inputs)

    flagged = (
        Example(
            """
            image (float[N,8,6,3] x) => (float[N,4,6,4] y) <float[3] mean, float[4,3,3,3] w> {
                centred = Sub(x, mean)
                nchw = Transpose<perm=[0,3,1,2]>(centred)
                y = Conv(nchw, w)
            }""",
            options={"input_layout": "nchw"},
        ),
        Example(
            """
            gray (float[N,8,6,1] x) => (float[N,4,6,4] y)
                <int64[4] shape = {-1,1,8,6}, float[4,1,3,3] w> {
                nchw = Reshape(x, shape)
                y = Conv(nchw, w)
            }""",
            options={"input_layout": "nchw"},
        ),
    )
    near_misses = (
        Example("""
            attention_heads (float[2,8,4,6] x) => (float[2,6,8,5] y) <float[4,5] w> {
                heads = Transpose<perm=[0,3,1,2]>(x)
                y = MatMul(heads, w)
            }"""),
    )


class ChannelsLastOutput(Rule):
    """An output is transposed to NHWC after the last convolution.

    `--output-layout nchw` returns it channels-first and removes the transpose. Before opset 13, a
    final Softmax is written out as Exp and ReduceSum to allow that.
    """

    id = "channels-last-output"
    source = "github.com/NVIDIA-AI-IOT/yolo_deepstream/issues/18"
    serves = ("output_layout",)

    def check_model(self, model: Index, context: Context) -> Findings:
        requested = "output_layout" in context.requests
        # Scores of shape [N, C] are the same in both layouts.
        is_met = all(value.rank in (0, 1, 2) for value in model.outputs)
        for value in dict.fromkeys(model.outputs):
            if transposes := layout.exit_transposes(value):
                rewrite, is_met = partial(_transpose_output, value, transposes), True
                yield _channels_last(self, "output", value, transposes, rewrite, requested)
        if requested and not is_met and not any(map(_is_made_channels_first, model.outputs)):
            yield _no_image(self, "output", model.outputs)

    flagged = (
        Example(
            """
            mask (float[N,3,8,6] x) => (float[N,6,4,2] y) <float[2,3,3,3] w> {
                logits = Conv(x, w)
                nhwc = Transpose<perm=[0,2,3,1]>(logits)
                y = Softmax(nhwc)
            }""",
            options={"output_layout": "nchw"},
        ),
    )
    near_misses = (
        Example("""
            flattened (float[1,3,8,6] x) => (float[1,48] y) <float[2,3,3,3] w> {
                logits = Conv(x, w)
                nhwc = Transpose<perm=[0,2,3,1]>(logits)
                y = Flatten(nhwc)
            }"""),
    )


def _channels_last(
    rule: Rule,
    side: str,
    value: Value,
    transposes: list[Node],
    rewrite: partial[None],
    requested: bool,
) -> Finding:
    verb, does = ("take", "supplies") if side == "input" else ("return", "expects")
    shape, action = value.declared_shape or value.shape, f"{verb} '{value.name}' channels-first"
    return rule.note(
        [value, *transposes],
        f"The {side} '{value.name}' ({dims_text(shape)}) is channels-last.",
        f"Keep it only if your application {does} NHWC data.",
        Fix.interface(action, rewrite, flag=f"--{side}-layout nchw", requested=requested),
        shape=shape,
    )


def _no_image(rule: Rule, side: str, values: list[Value]) -> Finding:
    message = f"--{side}-layout nchw cannot be met: no {side} is an image of known layout."
    reason = f"no convolution or pool shows where the channels of an {side} of rank 4 or 5 lie"
    return rule.error(values, message, "Leave the flag out.", reason)


def _has_image_channels(value: Value, axis: int) -> bool:
    return value.rank == 4 and (value.shape or ())[axis] in _IMAGE_CHANNELS


def _looks_channels_last(value: Value) -> bool:
    is_image = _has_image_channels(value, 3) and not _has_image_channels(value, 1)
    return is_image and not layout.feeds_channels_first(value)


def _keeps_layout(node: Node, slot: int) -> bool:
    return node.op not in ("Reshape", "Transpose") and node.input(slot).rank == node.output.rank


def _is_read_channels_first(value: Value) -> bool:
    to_last = inverse(to_channels_first(value.rank or 0)) if value.rank in (4, 5) else ()
    return _has_image_channels(value, 1) or any(
        slot == 0 and (node.op in operators.CHANNELS_FIRST or layout.perm_of(node) == to_last)
        for node, slot in inputs.downstream(value, _keeps_layout)
    )


def _is_made_channels_first(value: Value) -> bool:
    to_first = to_channels_first(value.rank or 0) if value.rank in (4, 5) else ()
    return _has_image_channels(value, 1) or any(
        node.op in operators.CHANNELS_FIRST or layout.perm_of(node) == to_first
        for each in inputs.upstream(value, _keeps_layout)
        if (node := each.producer)
    )


def _replace_reshapes(nodes: list[Node], perm: Perm, patch: Patch) -> None:
    """Only a real Transpose can cancel."""
    for node in (each for each in nodes if each.op == "Reshape"):
        scope = patch.inside(node.graph)
        scope.replace(node.output, scope.expr(node.input()).transpose(perm))


def _transpose_input(value: Value, transposes: list[Node], patch: Patch) -> None:
    shape = value.declared_shape or ()
    perm = to_channels_first(len(shape))
    back, new = inverse(perm), patch.swap_input(value, shape=[shape[axis] for axis in perm])
    patch.replace(value, new.transpose(back))
    _replace_reshapes(transposes, perm, patch)
    to_new, to_old = (partial(np.transpose, axes=each) for each in (perm, back))
    patch.adapt(Adapter.for_input(value.name, to_new, to_old, perm))


def _transpose_output(value: Value, transposes: list[Node], patch: Patch) -> None:
    perm, declared = to_channels_first(value.rank or 0), value.declared_shape
    shape = [declared[axis] for axis in perm] if declared and len(declared) == len(perm) else None
    patch.swap_output(value, _transposed(value, perm, patch), shape=shape)
    _replace_reshapes(transposes, inverse(perm), patch)
    patch.adapt(Adapter.for_output(value.name, lambda y: y.transpose(perm)))


def _transposed(value: Value, perm: Perm, patch: Patch) -> Expr:
    node = value.producer
    on_channels = node and node.op == "Softmax" and node.attr("axis", 1) in (-1, len(perm) - 1)
    if node is None or not on_channels or patch.opset >= 13:
        return patch.expr(value).transpose(perm)
    # This opset's Softmax cannot work on axis 1 alone, and would keep a Transpose on each side.
    logits = patch.expr(node.input()).transpose(perm)
    powers = (logits - logits.reduce("Max", [1], keep=True)).op("Exp")
    return powers / powers.reduce("Sum", [1], keep=True)
