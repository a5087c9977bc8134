from dataclasses import replace

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Rule, Versions

from .._shared.operator_kinds import Kind, nodes_of_kind, plugin_version
from . import _references, _shapes  # noqa: F401 (they register the references and the signatures)
from ._examples import EFFICIENT
from ._replacements import replacement
from ._stock import ATTACHED


class StockPlugin(Rule):
    """The model uses one of NVIDIA's stock plugins, and the target has it.

    trtexec registers the stock plugins by itself; an application must do so before it loads the
    engine. To move off a plugin before it is removed, name this rule in `--select`.
    """

    id = "stock-plugin"
    versions = Versions(rtx=False)
    source = "NVIDIA/TensorRT, plugin/ and CHANGELOG.md, 6.0 to 11.1"
    serves = ("attach_nms",)

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for node in nodes_of_kind(model, target, Kind.STOCK_PLUGIN):
            name = node.proto.op_type
            plugin = next(p for p in target.plugins[name] if p.version == plugin_version(node))
            future = ""
            if plugin.removed:
                future = f"; it is removed in {plugin.removed}"
            elif plugin.deprecated and target in Versions(plugin.deprecated):
                future = f"; it is deprecated since {plugin.deprecated}"
            fix = replacement(node, target)
            # An NMS that was only just attached should not start out deprecated.
            is_attached = "attach_nms" in context.requests and node.proto.doc_string == ATTACHED
            if future and is_attached and isinstance(fix, Fix):
                fix = replace(fix, requested=True)
            yield self.note(
                node,
                f"{name} is a stock plugin that {target.title} has{future}.",
                "Call init_libnvinfer_plugins before loading the engine.",
                fix,
                plugin=name,
                plugin_version=plugin.version,
            )

    flagged = (Example(EFFICIENT, target="trt-8.6", options={"select": "all,stock-plugin"}),)
    near_misses = (
        Example("standard (float[4] x) => (float[2] a, float[2] b) { a, b = Split(x) }", "trt-8.6"),
    )
