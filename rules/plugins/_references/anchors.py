"""The plugins that lay out prior boxes."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import NodeProto

from onnxdoc.kit import Array, emulates

from .._contract import has_meaning
from .._settings import Settings


def _table(corners: list[float], settings: Settings, images: int) -> Array:
    variances = settings.each("variance") * (len(corners) // 4)
    return np.array([[corners, variances]] * images, np.float32)[..., None]


@emulates("PriorBox_TRT", has_meaning)
def prior_box(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
    s, (images, _, rows, columns) = Settings(node), inputs[0].shape
    height, width = (s["imgH"], s["imgW"]) if s["imgH"] and s["imgW"] else inputs[1].shape[2:]
    down, across = (
        (s["stepH"], s["stepW"]) if s["stepH"] and s["stepW"] else (height / rows, width / columns)
    )
    ratios = [1.0]
    for ratio in s.each("aspectRatios"):
        if not any(abs(ratio - each) < 1e-6 for each in ratios):
            ratios.append(ratio)
            if s["flip"]:
                ratios.append(1 / ratio)
    sides = []
    for position, least in enumerate(s.each("minSize")):
        sides.append((least, least))
        if s.each("maxSize"):
            side = math.sqrt(least * s.each("maxSize")[position])
            sides.append((side, side))
        sides += [(least * math.sqrt(r), least / math.sqrt(r)) for r in ratios[1:]]
    corners, offset = [], s["offset"]
    for row, column in np.ndindex(rows, columns):
        x, y = (column + offset) * across, (row + offset) * down
        for w, h in sides:
            corners += [(x - w / 2) / width, (y - h / 2) / height]
            corners += [(x + w / 2) / width, (y + h / 2) / height]
    return [_table([min(max(c, 0), 1) for c in corners] if s["clip"] else corners, s, images)]


@emulates("GridAnchor_TRT GridAnchorRect_TRT", has_meaning)
def grid_anchor(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
    s = Settings(node)
    layers, ratios, sizes = s["numLayers"], s.each("aspectRatios"), s.each("featureMapShapes")
    scales = [
        s["minSize"] + (s["maxSize"] - s["minSize"]) * k / (layers - 1) for k in range(layers)
    ] + [1]
    tables = []
    for k in range(layers):
        rows, columns = sizes[2 * k : 2 * k + 2] if "Rect" in node.op_type else (sizes[k], sizes[k])
        if k:
            kinds = [(scales[k], ratio) for ratio in ratios] + [
                (math.sqrt(scales[k] * scales[k + 1]), 1)
            ]
        else:
            kinds = [(0.1, ratios[0]), (scales[0], ratios[1]), (scales[0], ratios[2])]
        corners = []
        for row, column in np.ndindex(rows, columns):
            x, y = (column + 0.5) / columns, (row + 0.5) / rows
            for scale, ratio in kinds:
                w, h = scale * math.sqrt(ratio), scale / math.sqrt(ratio)
                corners += [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        tables.append(_table(corners, s, len(inputs[0])))
    return tables
