from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from onnxdoc.kit import (
    Adapter,
    Array,
    CannotFixError,
    Context,
    Example,
    Expr,
    Findings,
    Fix,
    Index,
    NmsRequest,
    Patch,
    Rule,
    Run,
    Tensors,
)

from ._raw_head import Part, RawHead, raw_head
from ._references.nms import efficient_nms

OUTPUTS = ("num_detections", "detection_boxes", "detection_scores", "detection_classes")
ATTACHED = "attached by onnxdoc"
_HEAD = "head (float[%s] x) => (y) { y = Sigmoid(x) }"


class AttachNms(Rule):
    """`--attach-nms` ends a raw YOLO-style head with the NMS that suits the target.

    That is EfficientNMS_TRT from 8.0 to 10.11, NonMaxSuppression where that plugin is deprecated,
    and a Loop of fixed size elsewhere. All give the same four outputs; see [plugins](plugins.md).
    """

    id = "attach-nms"
    source = "NVIDIA/TensorRT, plugin/efficientNMSPlugin; real TensorRT-RTX builds"
    serves = ("attach_nms",)

    def check_model(self, model: Index, context: Context) -> Findings:
        request = context.requests.get("attach_nms")
        if request is None or [value.name.removesuffix("_2") for value in model.outputs] == list(
            OUTPUTS
        ):
            return
        try:
            head = raw_head(model, request)
        except CannotFixError as error:
            advice = "Export the model so that it returns only its decoded boxes and their scores."
            yield self.error(model.outputs, "No NMS can be attached.", advice, str(error))
            return
        description = f"attach an NMS, reading the head as {head.reading}"
        rewrite = partial(_attach, head, request)
        fix = Fix.interface(description, rewrite, flag="--attach-nms", requested=True)
        advice = "If it was misread, give --box-format, and --objectness or --no-objectness."
        yield self.note(model.outputs, "The model returns its raw boxes and scores.", advice, fix)

    flagged = (
        Example(_HEAD % "N,7,40", options={"attach_nms": True}),
        Example(_HEAD % "1,126,8", "trt-8.6", options={"attach_nms": True, "max_detections": 9}),
    )
    near_misses = (Example(_HEAD % "N,7,40"),)


def _columns(part: Part, patch: Patch) -> Expr:
    x = patch.expr(part.value)
    axis, rank = 1 if part.is_transposed else x.rank - 1, x.rank
    if not (part.start == 0 and x.size(axis).is_all(part.end)):
        x = x.slice(axis, part.start, part.end)
    x = x.squeeze(2) if rank == 4 else x
    return x.transpose([0, 2, 1]) if part.is_transposed else x


def _attach(head: RawHead, request: NmsRequest, patch: Patch) -> None:
    boxes, scores = _columns(head.boxes, patch), _columns(head.scores, patch)
    if head.objectness:
        scores = scores * _columns(head.objectness, patch)
    settings: dict[str, Any] = {
        "score_threshold": float(request.score_threshold),
        "iou_threshold": float(request.iou_threshold),
        "max_output_boxes": request.max_detections,
        "background_class": -1,
        "score_activation": 0,
        "box_coding": int(head.is_centred),
        "class_agnostic": 1 if request.class_agnostic else None,
    }
    given = [boxes, scores.cast(boxes.dtype)]
    marks: dict[str, Any] = {"doc_string": ATTACHED, "plugin_version": "1"}
    results = patch.add("TRT.EfficientNMS_TRT", *given, outputs=4, **marks, **settings)
    node = helper.make_node("EfficientNMS_TRT", [each.name for each in given], [], **settings)
    images = (head.boxes.value.declared_shape or head.boxes.value.shape or (None,))[0]
    most = request.max_detections
    whole = np.dtype(np.int32)
    kinds = ((whole, [1]), (boxes.dtype, [most, 4]), (boxes.dtype, [most]), (whole, [most]))
    names = [
        patch.add_output(name, result, dtype, [images, *sizes])
        for name, result, (dtype, sizes) in zip(OUTPUTS, results, kinds, strict=True)
    ]
    for value in patch.graph.outputs:
        patch.drop_output(value)
    patch.adapt(Adapter(partial(_detected, head, node, names), inner=list(node.input)))


def _detected(
    head: RawHead, node: NodeProto, names: list[str], run_old: Run, feeds: Tensors
) -> Tensors:
    results = run_old(feeds)
    if not {head.boxes.value.name, head.scores.value.name} <= results.keys():
        return results

    def columns(part: Part) -> Array:
        array = results[part.value.name]
        table = array.reshape(*array.shape[:2], array.shape[-1])
        return (table.swapaxes(1, 2) if part.is_transposed else table)[..., part.start : part.end]

    boxes, scores = columns(head.boxes), columns(head.scores)
    scores = scores * columns(head.objectness) if head.objectness else scores
    inputs = [boxes, scores.astype(boxes.dtype)]
    return results | dict(
        zip([*node.input, *names], [*inputs, *efficient_nms(node, inputs)], strict=True)
    )
