"""Writes the NMS of `--attach-nms` after a raw head."""

from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from onnxdoc.kit import (
    Adapter,
    Expr,
    NmsRequest,
    Patch,
    Run,
    Tensors,
)

from .._shared.suppression import OUT, Overlap, corners_of, shaped, taken
from ._attached_reference import boxes_and_scores, misreading, with_extras
from ._raw_head import Part, RawHead
from ._references.nms import efficient_nms
from ._replacements.nms import across_classes
from ._stock import ATTACHED, NMS_OUTPUTS


def _columns(part: Part, patch: Patch) -> Expr:
    x = patch.expr(part.value)
    axis, rank = 1 if part.is_transposed else x.rank - 1, x.rank
    if not (part.start == 0 and x.size(axis).is_all(part.end)):
        x = x.slice(axis, part.start, part.end)
    x = x.squeeze(2) if rank == 4 else x
    return x.transpose([0, 2, 1]) if part.is_transposed else x


def attach(head: RawHead, request: NmsRequest, patch: Patch) -> None:
    boxes, scores = _columns(head.boxes, patch), _columns(head.scores, patch)
    if head.objectness:
        scores = scores * _columns(head.objectness, patch)
    given = [boxes, scores.cast(boxes.dtype)]
    settings = _settings(head, request)
    node = helper.make_node("EfficientNMS_TRT", [each.name for each in given], [], **settings)
    most, whole = request.max_detections, np.dtype(np.int32)
    kinds = [(whole, [1]), (boxes.dtype, [most, 4]), (boxes.dtype, [most]), (whole, [most])]
    outputs = dict(zip(NMS_OUTPUTS, kinds, strict=True))
    if head.extras:
        outputs[f"detection_{head.extras.name}"] = boxes.dtype, [most, *head.extras.shape]
        results = _carrying_extras(head, request, boxes, scores, patch)
    else:
        marks: dict[str, Any] = {"doc_string": ATTACHED, "plugin_version": "1"}
        results = patch.add("TRT.EfficientNMS_TRT", *given, outputs=4, **marks, **settings)
    images = (head.boxes.value.declared_shape or head.boxes.value.shape or (None,))[0]
    names = [
        patch.add_output(name, result, dtype, [images, *sizes])
        for result, (name, (dtype, sizes)) in zip(results, outputs.items(), strict=True)
    ]
    for value in (each for each in patch.graph.outputs if each is not head.prototypes):
        patch.drop_output(value)
    emulate = partial(_detected, head, request, node, names)
    inner = () if head.extras else list(node.input)
    patch.adapt(Adapter(emulate, inner=inner, objection=partial(misreading, head)))


def _settings(head: RawHead, request: NmsRequest) -> dict[str, Any]:
    return {
        "score_threshold": float(request.score_threshold),
        "iou_threshold": float(request.iou_threshold),
        "max_output_boxes": request.max_detections,
        "background_class": -1,
        "score_activation": 0,
        "box_coding": int(head.is_centred),
        "class_agnostic": 1 if request.class_agnostic else None,
    }


def _carrying_extras(
    head: RawHead, request: NmsRequest, boxes: Expr, scores: Expr, patch: Patch
) -> list[Expr]:
    """The plugin does not say which boxes it kept, so this is its replacement, which does."""
    assert head.extras
    extras, width = _columns(head.extras.part, patch), head.extras.part.end - head.extras.part.start
    corners, wide = boxes.cast(np.float32), scores.cast(np.float32)
    corners = corners_of(corners, 2) if head.is_centred else corners
    corners = corners.concat([extras.cast(np.float32)], 2) if head.is_rotated else corners
    found = across_classes(
        shaped(corners.unsqueeze(2), None, None, 1, 4 + head.is_rotated),
        shaped((wide < request.score_threshold).where(OUT, wide), *wide.shape or ()),
        Overlap(float(request.iou_threshold), is_inclusive=True),
        request.max_detections,
        request.class_agnostic,
        patch,
    )
    assert found.positions is not None
    carried = found.is_valid.unsqueeze(2).where(taken(extras, found.positions, width), 0)
    kept, confidence, labels = found.padded(0)
    floats = (each.cast(boxes.dtype) for each in (kept, confidence))
    rows = carried.reshape(0, request.max_detections, *head.extras.shape)
    return [found.total, *floats, labels.cast(np.int32), rows]


def _detected(
    head: RawHead,
    request: NmsRequest,
    node: NodeProto,
    names: list[str],
    run_old: Run,
    feeds: Tensors,
) -> Tensors:
    results = run_old(feeds)
    if not {head.boxes.value.name, head.scores.value.name} <= results.keys():
        return results
    if head.extras:
        return results | dict(zip(names, with_extras(head, request, results), strict=True))
    inputs = boxes_and_scores(head, results)
    return results | dict(
        zip([*node.input, *names], [*inputs, *efficient_nms(node, inputs)], strict=True)
    )
