"""Made-up inputs on which an NMS has work to do."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto

from onnxdoc.kit import Array

from .._settings import Settings

_THRESHOLDS = {"BatchedNMS_TRT": "scoreThreshold", "NMS_TRT": "confidenceThreshold"}
_PASSING = (8, 60, 600)  # for each image: few enough to leave spare rows, up to enough to fill all
_CLUSTERS = 12


def overlapping_boxes(
    node: NodeProto, inputs: Sequence[Array], random: np.random.Generator
) -> list[Array]:
    settings, arrays = Settings(node), list(inputs)
    is_ssd = settings.family == "NMS_TRT"
    boxes, scores = settings.each("inputOrder")[:2] if is_ssd else (0, 1)
    arrays[scores] = _scores(arrays[scores].shape, settings, random)
    if is_ssd or len(arrays) > 2:  # shifts from the anchors
        arrays[boxes] = random.normal(0, 0.5, arrays[boxes].shape)
    else:
        given = {each.name: each.i for each in node.attribute}
        is_centred = given.get("box_coding") or given.get("center_point_box")
        scale = 1 if given.get("isNormalized", 1) else 100
        arrays[boxes] = _boxes(arrays[boxes].shape, bool(is_centred), random) * scale
    return [new.astype(old.dtype) for new, old in zip(arrays, inputs, strict=True)]


def _scores(shape: tuple[int, ...], settings: Settings, random: np.random.Generator) -> Array:
    threshold = float(settings[_THRESHOLDS.get(settings.family, "score_threshold")])
    switch = {"EfficientNMS_TRT": "score_activation", "NMS_TRT": "confSigmoid"}.get(settings.family)
    share = min(0.7, random.choice(_PASSING) / max(int(np.prod(shape[1:])), 1))
    top = 1 if threshold < 1 else 2 * threshold
    above = threshold + (top - threshold) * random.uniform(0.01, 0.99, shape)
    scores = np.where(
        random.random(shape) < share, above, threshold * random.uniform(0.01, 0.99, shape)
    )
    if switch and settings[switch]:
        scores = scores.clip(1e-6, 1 - 1e-6)
        return np.asarray(np.log(scores / (1 - scores)))
    return scores


def _boxes(shape: tuple[int, ...], is_centred: bool, random: np.random.Generator) -> Array:
    centres = random.uniform(0.1, 0.9, (_CLUSTERS, 2))[random.integers(0, _CLUSTERS, shape[:-1])]
    centres += random.normal(0, 0.03, centres.shape)
    sizes = random.uniform(0.15, 0.3, centres.shape)
    return np.concatenate(
        [centres, sizes] if is_centred else [centres - sizes / 2, centres + sizes / 2], -1
    )
