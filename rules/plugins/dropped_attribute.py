from onnxdoc.kit import Context, Example, Findings, Index, Rule, Severity, Versions

from ._contract import SOURCE
from ._examples import EFFICIENT
from ._replacements import replacement
from ._settings import Settings
from ._stock import plugin_of, runs_plugin, stock_nodes

_AGNOSTIC = EFFICIENT.replace("box_coding=0", "box_coding=0, class_agnostic=%d")
# These trade precision for speed, so a plugin that drops them still computes the same.
_HINTS = ("scoreBits",)


class DroppedAttribute(Rule):
    """A stock plugin's attribute is newer than the target, and the parser drops it without a word.

    Before 8.6, EfficientNMS_TRT with `class_agnostic` suppresses within each class all the same.
    The fix replaces the plugin by standard operators that do as the attribute says.
    """

    id = "plugin-attribute-too-new"
    versions = Versions(rtx=False)
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for node in stock_nodes(model, target):
            known, settings = plugin_of(node).attributes or {}, Settings(node)
            for name in (each.name for each in node.proto.attribute if runs_plugin(node, target)):
                if name not in known or name in _HINTS or target in Versions(known[name].since):
                    continue
                if name not in settings.defaults or settings[name] != settings.defaults[name]:
                    yield self.finding(
                        Severity.ERROR if name in settings.defaults else Severity.WARNING,
                        node,
                        f"{node.proto.op_type} has {name} only from {known[name].since}, "
                        f"so {target.title} ignores it.",
                        f"Use {known[name].since} or later.",
                        replacement(node, target),
                        attribute=name,
                        since=known[name].since,
                    )

    flagged = (Example(_AGNOSTIC % 1, "trt-8.5"), Example(_AGNOSTIC % 1, "trt-8.0", opset=13))
    near_misses = (Example(_AGNOSTIC % 1, "trt-8.6"), Example(_AGNOSTIC % 0, "trt-8.5"))
