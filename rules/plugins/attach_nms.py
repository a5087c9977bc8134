from dataclasses import replace
from functools import partial

from onnxdoc.kit import (
    LOWERING_OPSET,
    CannotFixError,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Rule,
    raise_opset,
)

from ._stock import NMS_OUTPUTS

_HEAD = "head (float[%s] x) => (y) { y = Sigmoid(x) }"


class AttachNms(Rule):
    """`--attach-nms` ends a raw YOLO-style head with the NMS that suits the target.

    That is EfficientNMS_TRT from 8.0 to 10.11, NonMaxSuppression where that plugin is deprecated,
    and a Loop of fixed size elsewhere. All give the same four outputs; see
    [detectors](detectors.md#attaching-an-nms).
    Keypoints, mask coefficients and angles go with their boxes. A head that is final already, or
    that cannot be read, is refused.
    """

    id = "attach-nms"
    source = "NVIDIA/TensorRT, plugin/efficientNMSPlugin; real TensorRT-RTX builds"
    serves = ("attach_nms",)

    def check_model(self, model: Index, context: Context) -> Findings:
        request = context.requests.get("attach_nms")
        names = {value.name.removesuffix("_2") for value in model.outputs}
        if request is None or names.issuperset(NMS_OUTPUTS):
            return
        from ._attaching import attach
        from ._raw_head import raw_head

        try:
            head = raw_head(model, request)
        except CannotFixError as error:
            advice = "Export the model so that it returns only its decoded boxes and their scores."
            yield self.error(model.outputs, "No NMS can be attached.", advice, str(error))
            return
        description = f"attach {'a rotated' if head.is_rotated else 'an'} NMS, reading the head as {head.reading}"
        rewrite = partial(attach, head, request)
        fix = Fix.interface(description, rewrite, flag="--attach-nms", requested=True)
        if head.extras and model.opset < LOWERING_OPSET:
            fix = replace(Fix.exact("raise the opset for the NMS", raise_opset), requested=True)
        advice = "If it was misread, give --box-format, and --objectness or --no-objectness."
        yield self.note(model.outputs, "The model returns its raw boxes and scores.", advice, fix)

    flagged = (
        Example(_HEAD % "N,7,40", options={"attach_nms": True}),
        Example(_HEAD % "1,126,8", "trt-8.6", options={"attach_nms": True, "max_detections": 9}),
    )
    near_misses = (Example(_HEAD % "N,7,40"),)
