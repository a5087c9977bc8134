from onnxdoc.kit import Context, Example, Findings, Fix, Node, Rule


class LeftoverDropout(Rule):
    """A Dropout was exported, and does nothing in inference."""

    id = "leftover-dropout"
    source = "our style guide"
    ops = ("Dropout",)

    def check(self, node: Node, context: Context) -> Findings:
        if len(node.outputs) == 1 and node.optional_input(2) is None:
            fix = Fix.exact("remove it", lambda patch: patch.replace(node.output, node.input()))
            yield self.warning(node, "A Dropout is left.", "Export in evaluation mode.", fix)

    flagged = (Example("g (float[N,4] x) => (y) { d = Dropout(x)  y = Relu(d) }"),)
    near_misses = (Example("g (float[N,4] x) => (y) { y = Relu(x) }"),)
