from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Node,
    Rule,
    Severity,
    Versions,
    corners,
    symbols,
)

from .._shared.branches import deciding
from .._shared.sources import TABLES
from .constant_condition import SQUEEZE


class BranchRanks(Rule):
    """The branches of an If return tensors of different rank.

    TensorRT-RTX allows that only where the profile decides the condition. The fix inlines the If
    if its branch can be proved, which it can where the rest of the model takes only one rank.
    """

    id = "branch-ranks"
    versions = Versions("8.0")
    source = f"{TABLES}; real TensorRT-RTX builds"
    ops = ("If",)

    def check(self, node: Node, context: Context) -> Findings:
        ranks = None if node.input().is_literal else _differing_ranks(node, context)
        severity = ranks and (
            _severity_on_rtx(node, context) if context.target.is_rtx else Severity.ERROR
        )
        if ranks and severity:
            unless = " unless the profile decides it" * context.target.is_rtx
            yield self.finding(
                severity,
                node,
                f"{context.target.title} refuses an If whose branches differ in rank{unless}.",
                "Make both branches return the same rank. In PyTorch, write x[:, 0] for x.squeeze(1).",
                deciding(node, context),
                ranks=ranks,
            )

    flagged = (
        Example("""
            by_data (float[1,3] x, bool c) => (float y) {
                chosen = If(c) <
                    then_branch = a () => (r1) { r1 = Relu(x) },
                    else_branch = b () => (r2) { r2 = Squeeze(x) }>
                y = ReduceMax<keepdims=0>(chosen)
            }"""),
        Example(SQUEEZE % "1,N", target="trt-8.6"),
        Example(
            SQUEEZE % "N,M",
            target="trt-10.3",
            options={"min_shapes": "x:1x2", "max_shapes": "x:1x9", "allow_interface_change": True},
        ),
    )
    near_misses = (
        Example(flagged[0].text.replace("Squeeze", "Neg")),
        Example(SQUEEZE % "1,N"),
    )


def _differing_ranks(node: Node, context: Context) -> list[int] | None:
    for sizes in ({}, corners(context.profile)["opt"]):
        propagation = Index.of(node).propagated(sizes)
        for pair in zip(*(graph.outputs for graph in node.subgraphs.values()), strict=False):
            shapes = [propagation[value].shape for value in pair]
            ranks = sorted({len(shape) for shape in shapes if shape is not None})
            if len(ranks) > 1:
                return ranks
    return None


def _severity_on_rtx(node: Node, context: Context) -> Severity | None:
    index = Index.of(node)
    runs = [index.propagated(sizes) for sizes in corners(context.profile).values()]
    taken = {propagation.taken(node) for propagation in runs}
    if None not in taken:
        return Severity.ERROR if len(taken) > 1 else None
    elements = runs[0][node.input()].elements
    follows_sizes = elements and all(isinstance(each, str) for each in symbols.origins(elements))
    # It follows a size that no profile gives yet, and one size would decide it.
    return Severity.WARNING if follows_sizes or _has_unknown_rank(node) else Severity.ERROR


def _has_unknown_rank(node: Node) -> bool:
    """Whether the condition tests the shape of what an earlier If left open."""
    propagation = Index.of(node).propagated()
    seen, pending = {node.input()}, [node.input()]
    while pending:
        source = pending.pop().producer
        if source and source.op in ("Shape", "Size"):
            if propagation[source.input()].shape is None:
                return True
        elif source:
            fresh = set(filter(None, source.inputs)) - seen
            seen |= fresh
            pending += fresh
    return False
