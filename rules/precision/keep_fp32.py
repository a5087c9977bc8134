from onnxdoc.kit import Context, Example, Findings, Index, Node, Rule, matching_nodes

from ._risk import kept, loses_digits


class KeepFp32(Rule):
    """`--keep-fp32` names nodes that a change of precision leaves alone.

    A pattern is matched against each node's name, its operator and the names of its results.
    """

    id = "keep-fp32"
    source = "the user's choice"
    serves = ("keep_fp32",)

    def check_model(self, model: Index, context: Context) -> Findings:
        nodes = list(kept_by_request(model, context))
        if nodes and "calibrate" not in context.requests:
            nodes = list(filter(loses_digits(model, context), nodes))
        if any(node.op != "Cast" for node in nodes):
            fix = kept("keep in FP32, as --keep-fp32 says", context)
            yield self.note(nodes, "These nodes are to stay in FP32.", "Keep them in FP32.", fix)

    flagged = (
        Example(
            "two (float[2,8] x) => (y) <float[8,8] w> { h = MatMul(x, w) y = MatMul(h, w) }",
            options={"precision": "fp16", "keep_fp32": "h"},
        ),
    )
    near_misses = (Example(flagged[0].text, options={"precision": "fp16"}),)


def kept_by_request(model: Index, context: Context) -> dict[Node, None]:
    patterns = context.requests.get("keep_fp32")
    return dict.fromkeys(matching_nodes(model, *patterns) if patterns else ())
