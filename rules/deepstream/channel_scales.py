from functools import partial

import numpy as np

from onnxdoc.kit import Adapter, Array, Context, Example, Findings, Fix, Index, Patch, Rule, Value

from .._shared.layout import entry_transposes
from ._nvinfer import IMAGE, NHWC

_NOTE = "onnxdoc.channel_scales"


class ChannelScales(Rule):
    """`--request channel-scales=A,B,C` multiplies each channel of the first input by a factor.

    nvinfer has one scale for all channels. `onnxdoc package` asks for this when `--std` differs
    between them, so that the graph does the rest and nothing is averaged.
    """

    id = "channel-scales"
    source = "DeepStream 9.1, nvdsinfer_context_impl.cpp"
    serves = ("channel_scales",)

    def check_model(self, model: Index, context: Context) -> Findings:
        request = context.requests.get("channel_scales")
        notes = {each.key: each.value for each in model.model.proto.metadata_props}
        if request is None or notes.get(_NOTE) == str(request):
            return
        message, advice = (
            "The channels of the image need different scales.",
            "Scale them in the graph.",
        )
        scales = _scales(model.inputs[0], str(request)) if model.inputs else None
        if scales is None or _NOTE in notes:
            reason = (
                "it needs a float32 image that has none yet, and a factor above 0 for each channel"
            )
            yield self.error(model.inputs[:1], message, advice, reason)
            return
        image = model.inputs[0]
        rewrite = partial(_scale, image, scales, str(request))
        description = f"multiply the channels of '{image.name}' by {request}"
        fix = Fix.interface(description, rewrite, flag="--request channel-scales", requested=True)
        yield self.note(image, message, advice, fix)

    flagged = tuple(
        Example(text, options={"request": "channel-scales=1,2,0.5"}) for text in (IMAGE, NHWC)
    )
    near_misses = (Example(IMAGE),)


def _scales(image: Value, request: str) -> Array | None:
    try:
        scales = np.array(request.split(","), np.float32)
    except ValueError:
        return None
    shape = image.shape or ()
    axes = [3] if entry_transposes(image) else [1, 3]
    axis = next((a for a in axes if len(shape) == 4 and shape[a] == len(scales)), None)
    if axis is None or image.dtype != np.float32 or not (np.isfinite(scales) & (scales > 0)).all():
        return None
    return scales.reshape([-1 if at == axis else 1 for at in range(4)])


def _scale(image: Value, scales: Array, request: str, patch: Patch) -> None:
    patch.replace(image, patch.swap_input(image) * scales)
    patch.adapt(Adapter.for_input(image.name, lambda x: x / scales, lambda x: x * scales))
    patch.set_metadata(_NOTE, request)
