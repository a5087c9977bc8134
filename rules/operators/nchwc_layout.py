from onnxdoc.kit import Context, Example, Findings, Index, Rule, count

from .._shared.operator_kinds import Kind, nodes_of_kind


class BlockedLayout(Rule):
    """onnxruntime saved the model in the NCHWc layout of the CPU that it ran on.

    That happens at ORT_ENABLE_ALL, its default level. The weights are reordered and padded to
    that CPU's vector width, which the file does not record.
    """

    id = "nchwc-layout"
    source = "real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        if nodes := nodes_of_kind(model, context.target, Kind.BLOCKED_LAYOUT):
            yield self.error(
                nodes,
                f"onnxruntime laid {count(len(nodes), 'node')} out for one CPU "
                "(com.microsoft.nchwc), which TensorRT cannot read.",
                "Start from the original model, or save it at ORT_ENABLE_EXTENDED or below.",
                "the weights are reordered for that CPU; start from the original model",
            )

    flagged = (
        Example("""
            saved (float[1,16,4,4] x) => (float[1,16,4,4] y) {
                blocked = com.microsoft.nchwc.ReorderInput(x)
                y = com.microsoft.nchwc.ReorderOutput<channels=16>(blocked)
            }"""),
    )
    near_misses = (
        Example("portable (float[2,4] x) => (float[2,4] y) { y = com.microsoft.Gelu(x) }"),
    )
