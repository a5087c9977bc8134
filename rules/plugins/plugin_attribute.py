from onnxdoc.kit import Context, Example, Findings, Index, Rule

from ._attributes import attribute_faults
from ._contract import SOURCE, reported
from ._examples import EFFICIENT
from ._stock import runs_plugin, stock_nodes


class PluginAttribute(Rule):
    """A stock plugin's attribute is missing, misspelt, of the wrong type or out of range.

    The parser passes on only the attributes that the plugin advertises, so a misspelt one vanishes.
    The plugin then aborts with a line number, or runs with whatever its memory held.
    """

    id = "plugin-attribute"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in stock_nodes(model, context.target):
            target = context.target if runs_plugin(node, context.target) else None
            yield from reported(self, node, attribute_faults(node, target))

    flagged = (
        Example(EFFICIENT.replace("score_threshold=0.25", "score_threshold=0"), "trt-10.3"),
        Example(EFFICIENT.replace("iou_threshold", "iouThreshold"), "trt-8.6"),
        Example(EFFICIENT.replace("max_output_boxes=5,", ""), "trt-8.6"),
        Example(EFFICIENT.replace("box_coding=0", "box_coding=0, plugin_version=1"), "trt-8.6"),
    )
    near_misses = (Example(EFFICIENT, "trt-8.6"),)
