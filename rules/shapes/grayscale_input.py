from functools import partial

import numpy as np

from onnxdoc.kit import (
    Adapter,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Rule,
    Value,
    dims_text,
)

from ._images import channel_axis


class GrayscaleInput(Rule):
    """`--input-channels 1` turns an RGB model into one that takes grayscale.

    The result equals the original on an image whose three channels are the same. Per-channel
    normalization is folded into the first convolution, which then has one input channel. If that
    convolution pads, a second one adds the offset that the border lacks. Where the graph does
    something else to the channels first, the gray image is repeated three times at that point.
    """

    id = "grayscale-input"
    source = "the linearity of convolution"
    serves = ("input_channels",)

    def check_model(self, model: Index, context: Context) -> Findings:
        if context.requests.get("input_channels") != 1:
            return
        if not any(channel_axis(value, size) for value in model.inputs for size in (1, 3)):
            yield self.error(
                model.inputs,
                "--input-channels 1 needs an image input with 3 channels, and there is none.",
                "Leave the flag out.",
                "no input is an RGB image",
            )
        for value in model.inputs:
            if axis := channel_axis(value, 3):
                yield self.note(
                    value,
                    f"The input '{value.name}' ({dims_text(value.declared_shape)}) has 3 channels.",
                    "Repeat the gray image three times in your application.",
                    Fix.interface(
                        f"take '{value.name}' as grayscale",
                        partial(_make_gray, value, axis),
                        flag="--input-channels 1",
                        requested=True,
                    ),
                )

    flagged = (
        Example(
            """
            normalized (float[N,H,W,3] x) => (float[N,4,H,W] y)
                <float[3] mean = {0.485,0.456,0.406}, float[3] std = {0.229,0.224,0.225},
                 float[4,3,3,3] w, float[4] b> {
                centred = Sub(x, mean)
                scaled = Div(centred, std)
                nchw = Transpose<perm=[0,3,1,2]>(scaled)
                y = Conv<pads=[1,1,1,1]>(nchw, w, b)
            }""",
            options={"input_channels": 1},
        ),
        Example(
            """
            padded (uint8[1,3,8,6] x) => (float[1,4,4,3] y)
                <float[3,1,1] mean, int64[8] pads = {0,0,0,0,0,0,1,1}, float fill = {0.5},
                 float[4,3,3,3] w> {
                image = Cast<to=1>(x)
                centred = Sub(image, mean)
                padded = Pad(centred, pads, fill)
                y = Conv<strides=[2,2]>(padded, w)
            }""",
            options={"input_channels": 1},
        ),
        Example(
            """
            depthwise (float[1,3,8,6] x) => (float[1,3,6,4] y) <float[3,1,3,3] w> {
                y = Conv<group=3>(x, w)
            }""",
            options={"input_channels": 1},
        ),
    )
    near_misses = (
        Example(
            "gray (float[1,1,8,6] x) => (float[1,4,6,4] y) <float[4,1,3,3] w> { y = Conv(x, w) }",
            options={"input_channels": 1},
        ),
    )


def _make_gray(value: Value, axis: int, patch: Patch) -> None:
    shape = list(value.declared_shape or ())
    shape[axis] = 1
    from ._gray import feed_gray

    feed_gray(value, patch.swap_input(value, shape=shape), axis, patch)
    patch.adapt(
        Adapter.for_input(value.name, lambda x: x.take([1], axis), lambda x: np.repeat(x, 3, axis))
    )
