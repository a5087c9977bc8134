from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Node,
    Rule,
    Target,
    lowered_operators,
    lowering_fix,
    stock_plugins,
    suggestion,
)

from .._shared.operator_kinds import Kind, nodes_of_kind, plugin_version
from ._examples import EFFICIENT
from ._stock import resetting

_CUSTOM = "custom (float[2,3] x) => (float[2,3] y) { y = mmdeploy.TRTSomething(x) }"


class ThirdPartyPlugin(Rule):
    """An operator that is neither standard nor one of NVIDIA's plugins.

    TensorRT can build it only with the plugin library of whoever defined it, such as mmdeploy's
    for TRTBatchedNMS. That library must be loaded both to build and to run the engine. Give it with
    `--plugin-lib`, or promise it with `--assume-plugin`, and the error becomes a note.
    """

    id = "third-party-plugin"
    source = "onnx-tensorrt, the fallback plugin importer"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in nodes_of_kind(model, context.target, Kind.THIRD_PARTY_PLUGIN):
            name = node.proto.op_type
            if name not in stock_plugins():
                yield self.error(
                    node,
                    _absence(node, context.target),
                    f"Give the library with --plugin-lib PATH, or promise it with --assume-plugin {name}.",
                    lowering_fix(node, context.target)
                    if name in lowered_operators()
                    else "its meaning is not known",
                    plugin=name,
                    domain=node.proto.domain,
                )
        for node in nodes_of_kind(model, context.target, Kind.USER_PLUGIN):
            is_promised = not context.target.assumed.isdisjoint((node.op, node.proto.op_type))
            yield self.note(
                node,
                f"{node.op} is {'assumed to be there' if is_promised else 'in a plugin library'}; "
                "its attributes and inputs are not checked.",
                "Load its library before you load the engine.",
                "nothing is known to be wrong",
                plugin=node.proto.op_type,
            )

    flagged = (Example(_CUSTOM),)
    near_misses = (
        Example("""
            calls_a_function (float[2,3] x) => (float[2,3] y) { y = local.Twice(x) }
            <domain: "local", opset_import: ["": 17]>
            Twice (a) => (b) { b = Add(a, a) }"""),
    )


class PluginNamespace(Rule):
    """A node names one of NVIDIA's plugins in a namespace, and those are registered with none.

    The parser then reports "Plugin not found". It may also be a plugin of your own that shares the
    name, with another meaning, so the fix waits for `--allow-lossy`.
    """

    id = "plugin-namespace"
    source = "onnx-tensorrt, the fallback plugin importer"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in nodes_of_kind(model, context.target, Kind.THIRD_PARTY_PLUGIN):
            if (name := node.proto.op_type) in stock_plugins():
                namespace = node.attr("plugin_namespace")
                yield self.error(
                    node,
                    f"{name} has the plugin_namespace '{namespace}', and the stock plugin has none.",
                    f"Remove it; for a plugin of your own, use --plugin-lib or --assume-plugin {name}.",
                    resetting(node, "remove plugin_namespace", plugin_namespace=None),
                    plugin=name,
                    namespace=namespace,
                )

    flagged = (
        Example(
            EFFICIENT.replace("box_coding=0", 'box_coding=0, plugin_namespace="TRT"'), "trt-8.6"
        ),
    )
    near_misses = (
        Example(EFFICIENT.replace("box_coding=0", 'box_coding=0, plugin_namespace=""'), "trt-8.6"),
    )


def _absence(node: Node, target: Target) -> str:
    name = node.proto.op_type
    if other := next((key for key in sorted(target.loaded) if key.name == name), None):
        return (
            f"The node asks for {name} with plugin_version '{plugin_version(node)}' and "
            f"plugin_namespace '{node.attr('plugin_namespace', '')}'; the library has "
            f"'{other.version}' and '{other.namespace}'."
        )
    hint = suggestion(name, [*stock_plugins(), *(key.name for key in target.loaded)])
    lacking, needed = "and the given libraries lack it", "so it needs a third-party plugin library"
    need = lacking if target.libraries else needed
    return f"{node.op} is neither a standard operator nor a stock plugin{hint}, {need}."
