"""A restriction is one row: a condition on a node, the versions, an example and a fix."""

from onnxdoc.kit import Expr, Node, Patch, Restriction, Severity, Versions, rewriting


def _as_product(node: Node, patch: Patch) -> Expr:
    x = patch.expr(node.input())
    return x * x


RULES = [
    Restriction(
        "square-by-pow",
        "Pow",
        Versions(),
        "runs {op} with an exponent of 2 more slowly than a product, on our boards",
        lambda node: node.param("Y", 1) == [2] and node.input(1).rank == 0,
        "float[N,4] x <float two = {2}> : y = Pow(x, two)",
        rewriting("multiply the tensor by itself", _as_product),
        fine=("{2}", "{3}"),
        severity=Severity.WARNING,
        source="an example; nothing was measured",
    ),
]
