from onnxdoc.kit import Context, Example, Findings, Index, Rule, Versions

from .._shared.bounded import bounded
from .._shared.cutting import cut_advice

_NMS = """
    detector (float[N,30,4] boxes, float[N,2,30] scores) => (%s) <
        int64[1] most = {5}, float[1] iou = {0.3}, float[1] least = {0.8}, int64[2] columns = {0,2}> {
        selected = NonMaxSuppression(boxes, scores, most, iou, least)
        %s
    }"""


class UnpaddedNms(Rule):
    """NonMaxSuppression, on a target that lacks it; the size of its result depends on data.

    The fix [bounds it](detectors.md#bounded-shapes), with a Loop of one step for each box that a
    class may keep. If the indices themselves are returned, their spare rows are -1.
    """

    id = "unpadded-nms"
    versions = Versions(before="8.0", rtx=True)
    source = "the operator tables of onnx-tensorrt; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        ops = {"NonMaxSuppression"} - context.target.operators
        nodes = [node for node in model.nodes_of(*ops) if node.graph.is_parsed]
        for group, fix in bounded(nodes, context):
            advice, cut = cut_advice(
                model, [*group, *model.nodes_of("Compress", "NonZero")], context.target
            )
            yield self.error(
                group,
                f"{context.target.title} lacks NonMaxSuppression, whose size depends on data.",
                advice,
                fix,
                cut_at=cut,
            )

    flagged = (
        Example(_NMS % ("int64[?,3] selected", ""), options={"allow_interface_change": True}),
        Example(
            _NMS
            % (
                "float[?,4] kept",
                "at = Gather<axis=1>(selected, columns)\n        kept = GatherND(boxes, at)",
            ),
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (Example(flagged[0].text, "trt-10.3"),)
