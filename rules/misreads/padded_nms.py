from onnxdoc.kit import Context, Example, Findings, Index, Rule, Versions

from .._shared.bounded import bounded
from .._shared.sources import PARSER

_BOXES = """
    detector (float[1,8,4] boxes, float[1,2,8] scores) => (int64[?,3] y) <
        int64[1] most = {3}, float[1] iou = {0.5}, float[1] least = {0.1}> {
        y = NonMaxSuppression(boxes, scores, most, iou, least)
    }"""


class PaddedNms(Rule):
    """TensorRT 8.0 to 8.4 pad the result of NonMaxSuppression, and cap each image across all classes.

    The spare rows repeat real ones, and nothing says how many count. The fix is that of
    [unpadded-nms](#unpadded-nms).
    """

    id = "padded-nms"
    versions = Versions("8.0", before="8.5")
    source = PARSER

    def check_model(self, model: Index, context: Context) -> Findings:
        nodes = [node for node in model.nodes_of("NonMaxSuppression") if node.graph.is_parsed]
        for group, fix in bounded(nodes, context):
            yield self.error(
                group,
                f"{context.target.title} pads the result of NonMaxSuppression to a fixed size, "
                "and caps each image across all classes.",
                "Expect repeated rows, or use EfficientNMS_TRT, which returns a count.",
                fix,
                operator="NonMaxSuppression",
                inferred=False,
            )

    flagged = (
        Example(_BOXES, "trt-8.0", 13, {"allow_interface_change": True}),
        Example(_BOXES, "trt-8.4", 13, {"allow_interface_change": True}),
    )
    near_misses = (Example(_BOXES, "trt-8.5", 13),)
