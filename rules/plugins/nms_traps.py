"""Settings with which an NMS plugin builds, runs, and returns the wrong detections."""

from contextlib import suppress

from onnxdoc.kit import Context, Example, Findings, Index, Rule, Versions

from ._contract import SOURCE, has_meaning
from ._examples import BATCHED, EFFICIENT
from ._replacements import replacement
from ._settings import Settings
from ._stock import resetting, runs_plugin, stock_nodes

_BATCHED = ("BatchedNMS_TRT", "BatchedNMSDynamic_TRT")
_SSD = ("NMS_TRT", "NMSDynamic_TRT")
_TOP_K_LIMIT = 4096
_DENSE_THRESHOLD = 0.007


class KeepTopK(Rule):
    """keepTopK is above topK, and the plugin then writes no detections and raises no error.

    A replacement for the plugin has no such limit.
    """

    id = "keep-top-k"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in filter(has_meaning, stock_nodes(model, context.target, *_BATCHED, *_SSD)):
            kept, considered = (Settings(node)[name] for name in ("keepTopK", "topK"))
            if kept > considered and runs_plugin(node, context.target):
                yield self.error(
                    node,
                    f"{node.proto.op_type} writes no detections, "
                    f"as keepTopK ({kept}) is above topK ({considered}).",
                    "Raise topK, or lower keepTopK.",
                    resetting(node, "raise topK to keepTopK", topK=kept)
                    if kept <= _TOP_K_LIMIT
                    else f"topK may not exceed {_TOP_K_LIMIT}",
                    keepTopK=kept,
                    topK=considered,
                )

    flagged = (Example(BATCHED.replace("topK=10", "topK=4"), "trt-8.6"),)
    near_misses = (Example(BATCHED.replace("topK=10", "topK=5"), "trt-8.6"),)


class ClippedPixels(Rule):
    """The boxes are in pixels, and the plugin clamps them to between 0 and 1.

    BatchedNMS does so unless clipBoxes is 0, and NMS_TRT always does.
    """

    id = "clipped-pixel-boxes"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in stock_nodes(model, context.target, *_BATCHED, *_SSD):
            name = node.proto.op_type
            if node.attr("isNormalized") == 0 and (name in _SSD or node.attr("clipBoxes", 1)):
                yield self.warning(
                    node,
                    f"isNormalized is 0, so the boxes are in pixels, and {name} clamps them to "
                    f"between 0 and 1{' as clipBoxes is not 0' * (name in _BATCHED)}.",
                    "Normalize the priors." if name in _SSD else "Set clipBoxes to 0.",
                    "it always clamps"
                    if name in _SSD
                    else resetting(node, "set clipBoxes to 0", clipBoxes=0),
                )

    flagged = (Example(BATCHED.replace("isNormalized=1", "isNormalized=0"), "trt-8.6"),)
    near_misses = (
        Example(BATCHED.replace("isNormalized=1", "isNormalized=0, clipBoxes=0"), "trt-8.6"),
    )


class HalfScores(Rule):
    """In FP16, EfficientNMS_TRT returns scores that are about 1 too low.

    It was seen on 8.2.1 and 8.2.5, and is gone in 8.4.
    """

    id = "efficient-nms-fp16"
    versions = Versions("8.2", before="8.4")
    source = "github.com/NVIDIA/TensorRT/issues/1758"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in stock_nodes(model, context.target, "EfficientNMS_TRT"):
            if context.precision == "fp16" or any(
                str(v.dtype) == "float16" for v in node.inputs if v
            ):
                yield self.error(
                    node,
                    f"In FP16 on {context.target.title}, EfficientNMS_TRT returns scores about 1 too low.",
                    "Keep this layer in FP32, or use 8.4.",
                    replacement(node, context.target),
                )

    flagged = (Example(EFFICIENT, "trt-8.2", 13, {"precision": "fp16"}),)
    near_misses = (
        Example(EFFICIENT, "trt-8.2", 13),
        Example(EFFICIENT, "trt-8.4", 13, {"precision": "fp16"}),
    )


class SpareRows(Rule):
    """With a score threshold below 0.007, EfficientNMS_TRT may count rejected boxes as detections.

    It then sorts every candidate, and those that failed can fill the rows that are left.
    """

    id = "efficient-nms-low-threshold"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in stock_nodes(model, context.target, "EfficientNMS_TRT"):
            with suppress(LookupError, TypeError):
                if Settings(node)["score_threshold"] < _DENSE_THRESHOLD and runs_plugin(
                    node, context.target
                ):
                    yield self.note(
                        node,
                        f"With score_threshold below {_DENSE_THRESHOLD}, EfficientNMS_TRT may fill "
                        "spare rows with rejected boxes, and count them.",
                        "Drop the rows whose score is below the threshold.",
                        replacement(node, context.target),
                    )

    flagged = (
        Example(
            EFFICIENT.replace("0.25", "0.001"),
            "trt-8.6",
            options={"select": "all,efficient-nms-low-threshold"},
        ),
    )
    near_misses = (Example(EFFICIENT, "trt-8.6"),)
