from onnxdoc.kit import Context, Example, Findings, Index, Rule, stock_plugins, suggestion

from ._lookup import Kind, nodes_of_kind


class ThirdPartyPlugin(Rule):
    """An operator that is neither standard nor one of NVIDIA's plugins.

    TensorRT can build it only with the plugin library of whoever defined it, such as mmdeploy's
    for TRTBatchedNMS. That library must be loaded both to build and to run the engine.
    """

    id = "third-party-plugin"
    source = "onnx-tensorrt, the fallback plugin importer"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        flag = "--staticPlugins" if target.since("8.6") else "--plugins"
        for node in nodes_of_kind(model, target, Kind.THIRD_PARTY_PLUGIN):
            yield self.error(
                node,
                f"{node.op} is neither a standard operator nor a stock plugin"
                f"{suggestion(node.proto.op_type, stock_plugins())}, so it needs a third-party "
                "plugin library.",
                f"If you have the library, give it to trtexec with {flag} and ignore this rule.",
                "its meaning is not known",
                plugin=node.proto.op_type,
                domain=node.proto.domain,
            )

    flagged = (Example("custom (float[2,3] x) => (float[2,3] y) { y = mmdeploy.TRTSomething(x) }"),)
    near_misses = (
        Example("""
            calls_a_function (float[2,3] x) => (float[2,3] y) { y = local.Twice(x) }
            <domain: "local", opset_import: ["": 17]>
            Twice (a) => (b) { b = Add(a, a) }"""),
    )
