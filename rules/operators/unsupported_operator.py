from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Node,
    Rule,
    Target,
    first_versions,
    lowering_fix,
    operators,
)

from .._shared.operator_kinds import Kind, nodes_of_kind


class UnsupportedOperator(Rule):
    """An operator of ONNX or onnxruntime that the target has no importer for.

    The parser then looks for a plugin of that name, and its "Plugin not found" sends people
    searching for a plugin that they do not need. The operator is either newer than the target,
    or one that no TensorRT has. The fix expresses it in operators that the target has, by a
    [lowering](lowerings.md) or by its ONNX function body.
    """

    id = "unsupported-operator"
    source = "the importers and operator tables of onnx-tensorrt; real builds with TensorRT-RTX"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in nodes_of_kind(model, context.target, Kind.UNSUPPORTED):
            message, advice = _explain(node, context.target)
            fix, first = lowering_fix(node, context.target), first_versions().get(node.op)
            yield self.error(node, message, advice, fix, operator=node.op, first_version=first)

    flagged = (
        Example("determinant (float[3,3] x) => (float y) { y = Det(x) }"),
        Example("fused (float[2,4] x) => (float[2,4] y) { y = com.microsoft.QuickGelu(x) }"),
        Example(
            """
            too_new (float[2,4] x) => (float[2,4] y) <float[4] scale> {
                y = LayerNormalization(x, scale)
            }""",
            target="trt-8.5",
        ),
    )
    near_misses = (
        Example(flagged[2].text, target="trt-8.6"),
        Example("any_domain (float[2,4] x) => (float[2,4] y) { y = com.microsoft.Gelu(x) }"),
    )


def _explain(node: Node, target: Target) -> tuple[str, str]:
    first = first_versions().get(node.op)
    if first and target.is_rtx:
        return (
            f"{target.title} lacks the operator {node.op}; classic TensorRT has it from {first}.",
            "Express it with other operators, or use classic TensorRT.",
        )
    if first:
        return (
            f"The standard operator {node.op} is too new for {target.title}; it came with {first}.",
            "No plugin is needed: express it with older operators, or upgrade.",
        )
    if operators.is_onnxruntime_own(node.proto):
        return (
            f"{node.op} is onnxruntime's own operator, which {target.title} lacks.",
            "Express it with standard operators, or export the model with another tool.",
        )
    return (
        f"{target.title} lacks the standard operator {node.op}, as does every version up to 11.1.",
        "Express it with other operators, or do this step outside the engine.",
    )
