from onnxdoc.kit import Context, Example, Findings, Node, Rule

from .._shared.branches import decided_branch, inlining

SQUEEZE = """
    squeeze (float[%s] x) => (float[?] y) <int64[1] first = {0}, int64[1] one = {1}, int64[1] flat = {-1}> {
        shape = Shape(x)
        size = Gather(shape, first)
        is_one = Equal(size, one)
        squeezed = If(is_one) <
            then_branch = a () => (smaller) { smaller = Squeeze(x, first) },
            else_branch = b () => (same) { same = Identity(x) }>
        y = Reshape(squeezed, flat)
    }"""


class ConstantCondition(Rule):
    """An If whose branch is decided by constants, ranks, fixed sizes or pinned inputs.

    PyTorch writes one for each `squeeze` and each test of a rank. TensorRT still has to parse
    and build both branches, and cannot fuse across them. The branch is proved from the graph,
    not found by running it.
    """

    id = "constant-condition"
    source = 'NVIDIA\'s "Working with Conditionals"; real TensorRT-RTX builds'
    ops = ("If",)

    def check(self, node: Node, context: Context) -> Findings:
        if branch := decided_branch(node):
            message, fix = f"This If always takes its {branch.role}.", inlining(node)
            yield self.warning(node, message, "Inline that branch.", fix, branch=branch.role)

    flagged = (
        Example(SQUEEZE % "1,N"),
        Example(
            """
            switch (float[N] x, bool fast) => (float[N] y) {
                y = If(fast) <
                    then_branch = a () => (r) { r = Relu(x) },
                    else_branch = b () => (r) { r = Softplus(x) }>
            }""",
            options={"pin": "fast=1"},
        ),
    )
    near_misses = (Example(flagged[1].text),)
