from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Patch, Rule, Versions

from .._shared.conditions import is_used
from .._shared.sources import PARSER


class UnusedExtraOutput(Rule):
    """A node declares an optional output that TensorRT does not make, and nothing reads it.

    Every version refuses that on MaxPool, and 8.6 and later on the other operators too.
    """

    id = "unused-extra-output"
    source = f"{PARSER}; real TensorRT-RTX builds"
    ops = ("Attention", "BatchNormalization", "LayerNormalization", "MaxPool")

    def check(self, node: Node, context: Context) -> Findings:
        extras = node.outputs[1:]
        refused = node.op == "MaxPool" or context.target in Versions("8.6")
        if extras and refused and not any(map(is_used, extras)) and not node.attr("training_mode"):
            yield self.error(
                node,
                f"{node.op} declares outputs that {context.target.title} does not make.",
                "Nothing reads them, so leave them out.",
                Fix.exact("drop the unused outputs", partial(_drop_extras, node)),
            )

    flagged = (
        Example("indices (float[1,1,4,4] x) => (y) { y, at = MaxPool<kernel_shape=[2,2]>(x) }"),
        Example("stats (float[2,4] x) => (y) <float[4] w> { y, mean = LayerNormalization(x, w) }"),
    )
    near_misses = (Example("mask (float[4] x) => (y) { y, mask = Dropout(x) }"),)


def _drop_extras(node: Node, patch: Patch) -> None:
    patch.replace(node.output, patch.copy(node, outputs=1)[0])
