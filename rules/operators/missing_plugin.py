from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Node,
    Rule,
    Target,
    listing,
    stock_plugins,
)

from ._lookup import Kind, nodes_of_kind, plugin_version
from .stock_plugin import DETECTOR


class MissingPlugin(Rule):
    """The model uses one of NVIDIA's stock plugins, and the target lacks it.

    It came later, or it was removed: TensorRT 11 dropped most NMS plugins, and TensorRT-RTX has
    no stock plugins at all.
    """

    id = "missing-plugin"
    source = "NVIDIA/TensorRT, plugin/ and CHANGELOG.md, 6.0 to 11.1; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in nodes_of_kind(model, context.target, Kind.MISSING_STOCK_PLUGIN):
            reason, advice = _explain(node, context.target)
            yield self.error(
                node,
                f"{context.target.title} lacks the stock plugin {node.proto.op_type}: {reason}.",
                advice,
                "no rule replaces this plugin",
                plugin=node.proto.op_type,
                plugin_version=plugin_version(node),
            )

    flagged = (
        Example(DETECTOR),
        Example(DETECTOR, target="trt-7.2", opset=11),
        Example(
            "removed (float[2,3] x) => (float[2,3] y) { y = LReLU_TRT<negSlope=0.1>(x) }",
            target="trt-11",
        ),
    )
    near_misses = (Example(DETECTOR, target="trt-11"),)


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
    if target.before(plugin.added):
        return f"{which} came with {plugin.added}", f"Upgrade, {replace}"
    return f"{which} was removed in {plugin.removed}", f"Stay below {plugin.removed}, {replace}"
