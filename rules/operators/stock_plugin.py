from onnxdoc.kit import Context, Example, Findings, Index, Rule

from ._lookup import Kind, nodes_of_kind, plugin_version

DETECTOR = """
    detector (float[1,20,4] boxes, float[1,20,3] scores)
        => (int32[1,1] count, float[1,5,4] kept, float[1,5] confidence, int32[1,5] classes) {
        count, kept, confidence, classes = EfficientNMS_TRT<
            score_threshold=0.25, iou_threshold=0.5, max_output_boxes=5,
            background_class=-1, score_activation=0, box_coding=0>(boxes, scores)
    }"""


class StockPlugin(Rule):
    """The model uses one of NVIDIA's stock plugins, and the target has it.

    trtexec registers the stock plugins by itself; an application must do so before it loads the
    engine. onnxdoc verifies such a model up to the plugin's inputs, and does not check the
    plugin's attributes.
    """

    id = "stock-plugin"
    versions = "classic TensorRT"
    source = "NVIDIA/TensorRT, plugin/ and CHANGELOG.md, 6.0 to 11.1"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for node in nodes_of_kind(model, target, Kind.STOCK_PLUGIN):
            name = node.proto.op_type
            plugin = next(p for p in target.plugins[name] if p.version == plugin_version(node))
            future = ""
            if plugin.removed:
                future = f"; it is removed in {plugin.removed}"
            elif plugin.deprecated and target.since(plugin.deprecated):
                future = f"; it is deprecated since {plugin.deprecated}"
            yield self.note(
                node,
                f"{name} is a stock plugin that {target.title} has{future}.",
                "Call init_libnvinfer_plugins before loading the engine.",
                "nothing is wrong",
                plugin=name,
                plugin_version=plugin.version,
            )

    flagged = (Example(DETECTOR, target="trt-8.6"),)
    near_misses = (
        Example("standard (float[4] x) => (float[2] a, float[2] b) { a, b = Split(x) }", "trt-8.6"),
    )
