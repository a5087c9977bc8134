from functools import partial

from onnxdoc.kit import (
    Adapter,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Tensor,
    Value,
    dims_text,
)

from .._shared.layout import Perm, exit_transposes, inverse, to_channels_first


class ChannelsLastOutput(Rule):
    """An output is transposed to NHWC after the last convolution.

    `--output-layout nchw` returns it channels-first and removes the transpose. Before opset 13, a
    final Softmax is written out as Exp and ReduceSum to allow that.
    """

    id = "channels-last-output"
    source = "github.com/NVIDIA-AI-IOT/yolo_deepstream/issues/18"
    serves = ("output_layout",)

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in dict.fromkeys(model.outputs):
            if transposes := exit_transposes(value):
                shape = value.declared_shape or value.shape
                yield self.note(
                    [value, *transposes],
                    f"The output '{value.name}' ({dims_text(shape)}) is channels-last.",
                    "Keep it only if your application expects NHWC data.",
                    Fix.interface(
                        f"return '{value.name}' channels-first",
                        partial(_make_channels_first, value, transposes),
                        flag="--output-layout nchw",
                        requested=context.requests.get("output_layout") == "nchw",
                    ),
                    shape=shape,
                )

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


def _make_channels_first(value: Value, transposes: list[Node], patch: Patch) -> None:
    """Add the opposite Transpose; redundant-transposes then cancels the pair."""
    perm = to_channels_first(value.rank or 0)
    declared = value.declared_shape
    shape = [declared[axis] for axis in perm] if declared and len(declared) == len(perm) else None
    patch.swap_output(value, _transposed(value, perm, patch), shape=shape)
    for node in transposes:
        if node.op == "Reshape":
            patch.replace(node.output, patch.transpose(node.input(), inverse(perm)))
    patch.adapt(Adapter.for_output(value.name, lambda y: y.transpose(perm)))


def _transposed(value: Value, perm: Perm, patch: Patch) -> Tensor:
    node = value.producer
    on_channels = node and node.op == "Softmax" and node.attr("axis", 1) in (-1, len(perm) - 1)
    if node is None or not on_channels or patch.opset >= 13:
        return patch.transpose(value, perm)
    # This opset's Softmax cannot work on axis 1 alone, and would keep a Transpose on each side.
    logits = patch.expr(node.input()).transpose(perm)
    powers = (logits - logits.reduce("Max", [1], keep=True)).op("Exp")
    return (powers / powers.reduce("Sum", [1], keep=True)).operand
