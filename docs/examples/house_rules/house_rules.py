"""A team's own rule. After `pip install` of this folder, every command runs it."""

from onnxdoc.kit import Context, Findings, Fix, Node, Rule


class LeftoverDropout(Rule):
    """A Dropout was exported, and does nothing in inference."""

    id = "leftover-dropout"
    ops = ("Dropout",)

    def check(self, node: Node, context: Context) -> Findings:
        if len(node.outputs) == 1 and node.optional_input(2) is None:
            fix = Fix.exact("remove it", lambda patch: patch.replace(node.output, node.input()))
            yield self.warning(node, "A Dropout is left.", "Export in evaluation mode.", fix)
