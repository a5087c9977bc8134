import numpy as np

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Rule, Versions

_LOOP = """
    counted (float[N] x) => (float[N] y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, %s, x) <body = step (int64 i, bool c, float[N] v) => (bool more, float[N] w) {
            more = Identity(c)
            w = Add(v, x)
        }>
    }"""


class OmittedCondition(Rule):
    """A Loop omits its condition, and its body reads it all the same.

    The parser then stops with "Node input was not registered".
    """

    id = "omitted-loop-condition"
    versions = Versions(inferred="classic")
    source = "real TensorRT-RTX builds"
    ops = ("Loop",)

    def check(self, node: Node, context: Context) -> Findings:
        if not node.optional_input(1) and node.subgraphs["body"].inputs[1].uses:
            fault = "cannot give a Loop's body the condition that the Loop omits"
            fix = Fix.exact("pass a constant true", lambda p: p.update(node, {1: np.array(True)}))
            yield self.error(node, f"{context.target.title} {fault}.", "Pass a constant true.", fix)

    flagged = (Example(_LOOP % '""'),)
    near_misses = (Example(_LOOP % "go"),)
