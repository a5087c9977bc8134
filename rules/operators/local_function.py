from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Patch, Rule, Versions

_CALLER = """
    calls_a_function (float[2,3] x) => (float[2,3] y) { y = local.Leak<slope=0.3>(x) }
    <domain: "local", opset_import: ["": 17]>
    Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""


class LocalFunction(Rule):
    """A call of a local function, which old parsers take for a plugin."""

    id = "local-function"
    versions = Versions(before="9.0")
    source = "NVIDIA/TensorRT, CHANGELOG.md for 9.0"

    def check_model(self, model: Index, context: Context) -> Findings:
        if not model.model.calls.by_node_name:
            return
        for call, node in {node.call: node for node in reversed(model.nodes) if node.call}.items():
            yield self.error(
                node,
                f"{context.target.title} does not expand local functions such as "
                f"{call.node.op_type}; that came with 9.0.",
                "Inline the function.",
                Fix.exact("inline the function", partial(Patch.keep_expanded, call=call)),
                function=call.node.op_type,
            )

    flagged = (Example(_CALLER, target="trt-8.6"),)
    near_misses = (Example(_CALLER),)
