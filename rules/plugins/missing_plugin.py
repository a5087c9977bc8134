from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Rule,
    Target,
    Versions,
    listing,
    stock_plugins,
)

from .._shared.operator_kinds import Kind, nodes_of_kind, plugin_version
from ._examples import BATCHED, EFFICIENT, SSD
from ._replacements import replacement
from ._stock import setting


class MissingPlugin(Rule):
    """The model uses one of NVIDIA's stock plugins, and the target lacks it.

    It came later, or it was removed: TensorRT 11 dropped most NMS plugins, and TensorRT-RTX has
    no stock plugins at all. The fix [replaces it](plugins.md) by standard operators.
    """

    id = "missing-plugin"
    source = "NVIDIA/TensorRT, plugin/ and CHANGELOG.md, 6.0 to 11.1; real TensorRT-RTX builds"
    serves = ("attach_nms",)

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in nodes_of_kind(model, context.target, Kind.MISSING_STOCK_PLUGIN):
            reason, advice = _explain(node, context.target)
            yield self.error(
                node,
                f"{context.target.title} lacks the stock plugin {node.proto.op_type}: {reason}.",
                advice,
                _repair(node, context.target),
                plugin=node.proto.op_type,
                plugin_version=plugin_version(node),
            )

    flagged = (
        Example(EFFICIENT),
        Example(BATCHED, target="trt-11"),
        Example(SSD),
        Example(EFFICIENT.replace("box_coding=0", 'box_coding=0, plugin_version="2"'), "trt-8.6"),
        Example(EFFICIENT, target="trt-7.2", opset=11),
        Example(
            "removed (float[2,3] x) => (float[2,3] y) { y = LReLU_TRT<negSlope=0.1>(x) }",
            target="trt-11",
        ),
    )
    near_misses = (Example(EFFICIENT, target="trt-11"),)


def _repair(node: Node, target: Target) -> Fix | str:
    name = node.proto.op_type
    exists = any(each.version == plugin_version(node) for each in stock_plugins()[name])
    if exists or name not in target.plugins:
        return replacement(node, target)
    if len(stock_plugins()[name]) > 1:
        return "more than one version would fit"
    version = target.plugins[name][0].version
    return setting(node, f"set plugin_version to {version}", plugin_version=version)


def _explain(node: Node, target: Target) -> tuple[str, str]:
    replace = "or replace the plugin with standard operators."
    if target.is_rtx:
        return "it has no stock plugins", f"Use classic TensorRT, {replace}"
    versions, wanted = stock_plugins()[node.proto.op_type], plugin_version(node)
    plugin = next((each for each in versions if each.version == wanted), None)
    if plugin is None:
        known = listing(each.version for each in versions)
        return f"there is no plugin_version {wanted}, only {known}", "Correct plugin_version."
    which = f"its version {wanted}" if len(versions) > 1 else "it"
    if target in Versions(before=plugin.added):
        return f"{which} came with {plugin.added}", f"Upgrade, {replace}"
    if not plugin.removed or target in Versions(before=plugin.removed):
        return "the installed one does not register it", f"Check the installation, {replace}"
    return f"{which} was removed in {plugin.removed}", f"Stay below {plugin.removed}, {replace}"
