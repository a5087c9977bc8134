"""A stock plugin's attributes, with their defaults and their allowed values."""

from collections.abc import Callable
from typing import Any

from onnx import NodeProto, TensorProto, numpy_helper

from onnxdoc.kit import Node, protos

# Plugins that share another's contract.
_TWINS = {
    "BatchedNMSDynamic_TRT": "BatchedNMS_TRT",
    "GridAnchorRect_TRT": "GridAnchor_TRT",
    "NMSDynamic_TRT": "NMS_TRT",
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "BatchedNMS_TRT": {"clipBoxes": 1, "scoreBits": 16, "caffeSemantics": 1},
    "EfficientNMS_TRT": {"class_agnostic": 0},
    "EfficientNMS_ONNX_TRT": {"center_point_box": 0},
    "GridAnchor_TRT": {"minSize": 0.2, "maxSize": 0.95, "numLayers": 6},
    "GroupNormalizationPlugin": {"num_groups": 1, "eps": 1e-5},
    "InstanceNormalization_TRT": {"epsilon": 0.0, "relu": 0, "alpha": 0.0},
    "NMS_TRT": {"inputOrder": [0, 2, 1], "codeType": 3, "scoreBits": 16, "isBatchAgnostic": 1},
    "PriorBox_TRT": {"maxSize": [], "aspectRatios": []},
    "ROIAlign_TRT": {
        "coordinate_transformation_mode": 1,
        "mode": 1,
        "output_height": 1,
        "output_width": 1,
        "sampling_ratio": 0,
        "spatial_scale": 1.0,
    },
}
# The plugin leaves these unset, or as the last node had them. onnxdoc takes the usual value.
_USUAL: dict[str, dict[str, Any]] = {
    "BatchedNMS_TRT": {"isNormalized": 1},
    "EfficientNMS_TRT": {"background_class": -1, "score_activation": 0, "box_coding": 0},
    "NMS_TRT": {
        "shareLocation": 1,
        "varianceEncodedInTarget": 0,
        "confSigmoid": 0,
        "isNormalized": 1,
    },
    "Normalize_TRT": {"acrossSpatial": 0, "channelShared": 0, "nbWeights": 0},
    "PriorBox_TRT": {"flip": 0, "clip": 0, "imgH": 0, "imgW": 0, "stepH": 0.0, "stepW": 0.0},
}
# These have been read to the end, so an attribute in neither table is known to be needed.
FULLY_KNOWN = frozenset(
    {*_DEFAULTS, *_USUAL, *_TWINS}
    | {
        "Clip_TRT",
        "FlattenConcat_TRT",
        "LReLU_TRT",
        "ModulatedDeformConv2d",
        "Reorg_TRT",
        "ResizeNearest_TRT",
    }
)


class Settings:
    """A missing attribute with no default is a KeyError."""

    def __init__(self, node: Node | NodeProto) -> None:
        self._node = node if isinstance(node, Node) else None
        self._proto = node.proto if isinstance(node, Node) else node
        self.family = _TWINS.get(self._proto.op_type, self._proto.op_type)
        self.defaults, self.usual = _DEFAULTS.get(self.family, {}), _USUAL.get(self.family, {})

    def each(self, name: str) -> list[Any]:
        value = protos.attribute_of(self._proto, name)
        if value is None:
            value = (self.defaults | self.usual)[name]
        if isinstance(value, TensorProto):
            read = (
                self._node.graph.index.model.weights.array if self._node else numpy_helper.to_array
            )
            return list(read(value).reshape(-1).tolist())
        return list(value) if isinstance(value, list) else [value]

    def __getitem__(self, name: str) -> Any:
        return self.each(name)[0]


# The attributes concerned, what must hold of them, and its test.
Limit = tuple[str, str, Callable[[Settings], object]]


def _positive(name: str) -> Limit:
    return name, "above 0", lambda s: min(s.each(name)) > 0


def _among(name: str, *choices: int) -> Limit:
    return name, f"from {choices[0]} to {choices[-1]}", lambda s: s[name] in choices


def _length(name: str, count: int) -> Limit:
    return name, f"a list of {count}", lambda s: len(s.each(name)) == count


_SORTED: list[Limit] = [
    *map(_positive, ("numClasses", "keepTopK")),
    ("topK", "from 1 to 4096", lambda s: 0 < s["topK"] <= 4096),
]
LIMITS: dict[str, list[Limit]] = {
    "BatchedNMS_TRT": _SORTED,
    "EfficientNMS_ONNX_TRT": [_positive("max_output_boxes_per_class")],
    "EfficientNMS_TRT": [
        ("score_threshold", "at least 0", lambda s: s["score_threshold"] >= 0),
        *map(_positive, ("iou_threshold", "max_output_boxes")),
        *(_among(name, 0, 1) for name in ("score_activation", "box_coding", "class_agnostic")),
    ],
    "FlattenConcat_TRT": [_among("axis", 1, 2, 3)],
    "GridAnchor_TRT": [
        ("numLayers", "at least 2", lambda s: s["numLayers"] > 1),
        ("aspectRatios", "a list of at least 3", lambda s: len(s.each("aspectRatios")) > 2),
        *map(_positive, ("aspectRatios", "featureMapShapes")),
        _length("variance", 4),
    ],
    "GroupNormalizationPlugin": [_positive("num_groups")],
    "LReLU_TRT": [("negSlope", "at least 0", lambda s: s["negSlope"] >= 0)],
    "ModulatedDeformConv2d": [
        *(_length(name, 2) for name in ("stride", "padding", "dilation")),
        *map(_positive, ("stride", "dilation", "group", "deformable_group")),
    ],
    "NMS_TRT": [
        *_SORTED,
        _among("codeType", 0, 1, 2, 3),
        (
            "inputOrder",
            "an order of 0, 1 and 2",
            lambda s: sorted(s.each("inputOrder")) == [0, 1, 2],
        ),
    ],
    "PriorBox_TRT": [
        _positive("minSize"),
        _length("variance", 4),
        (
            "maxSize",
            "one size above each minSize",
            lambda s: (
                not s.each("maxSize")
                or len(s.each("minSize"))
                == len(s.each("maxSize"))
                == sum(a < b for a, b in zip(s.each("minSize"), s.each("maxSize"), strict=False))
            ),
        ),
        ("aspectRatios", "above 0", lambda s: min(s.each("aspectRatios"), default=1) > 0),
    ],
    "ROIAlign_TRT": [
        *(_among(name, 0, 1) for name in ("mode", "coordinate_transformation_mode")),
        *map(_positive, ("output_height", "output_width", "spatial_scale")),
        ("sampling_ratio", "at least 0", lambda s: s["sampling_ratio"] >= 0),
    ],
    "Reorg_TRT": [_positive("stride")],
    "ResizeNearest_TRT": [_positive("scale")],
}
