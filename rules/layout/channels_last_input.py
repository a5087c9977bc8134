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
    Value,
    dims_text,
)

from .._shared.layout import entry_transposes, feeds_channels_first, inverse, to_channels_first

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
        requested = context.requests.get("input_layout") == "nchw"
        for value in model.inputs:
            transposes = entry_transposes(value)
            if transposes or (requested and _looks_channels_last(value)):
                yield self.note(
                    [value, *transposes],
                    f"The input '{value.name}' ({dims_text(value.declared_shape)}) "
                    "is channels-last.",
                    "Keep it only if your application supplies NHWC data.",
                    Fix.interface(
                        f"take '{value.name}' channels-first",
                        partial(_make_channels_first, value, transposes),
                        flag="--input-layout nchw",
                        requested=requested,
                    ),
                    shape=value.declared_shape,
                )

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


def _looks_channels_last(value: Value) -> bool:
    shape = value.shape or ()
    is_image = len(shape) == 4 and shape[3] in _IMAGE_CHANNELS and shape[1] not in _IMAGE_CHANNELS
    return is_image and not feeds_channels_first(value)


def _make_channels_first(value: Value, transposes: list[Node], patch: Patch) -> None:
    """Add the opposite Transpose; redundant-transposes then cancels the pair."""
    shape = value.declared_shape or ()
    perm = to_channels_first(len(shape))
    new = patch.swap_input(value, shape=[shape[axis] for axis in perm])
    patch.replace(value, patch.transpose(new, inverse(perm)))
    for node in transposes:
        if node.op == "Reshape":
            scope = patch.inside(node.graph)
            scope.replace(node.output, scope.transpose(node.input(), perm))
    patch.adapt(
        Adapter.for_input(
            value.name, lambda x: x.transpose(perm), lambda x: x.transpose(inverse(perm)), perm
        )
    )
