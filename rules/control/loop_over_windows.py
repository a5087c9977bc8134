from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Graph,
    Index,
    Node,
    Patch,
    Rule,
    Severity,
    Value,
    inputs,
    rewriting,
)

from .._shared.bounded import bounded

_BAGS = """
    bags (float[N,4] rows, int64[B] lengths) => (float[B,4] y)
        <bool go = {1}, int64 first = {0}, int64[1] axis = {0}> {
        sizes = Abs(lengths)
        ends = CumSum(sizes, first)
        starts = Sub(ends, sizes)
        count = Size(lengths)
        y = Loop(count, go) <body = step (int64 i, bool c) => (bool more, float[4] total) {
            more = Identity(c)
            at = Unsqueeze(i, axis)
            from = Gather(starts, at)
            to = Gather(ends, at)
            bag = %s
            total = ReduceSum<keepdims=0>(bag, axis)
        }>
    }"""


class LoopOverWindows(Rule):
    """Each step of a Loop slices rows whose number depends on data, as PyTorch's EmbeddingBag does.

    TensorRT-RTX stops with an internal error, and for classic TensorRT the same is inferred. The fix
    reduces all windows at once, in as many passes as the longest one's length has binary digits.
    """

    id = "loop-over-windows"
    source = "real TensorRT-RTX builds"
    ops = ("Loop",)

    def check(self, node: Node, context: Context) -> Findings:
        slices = [each for each in Index.of(node).nodes_of("Slice") if _is_window(each, node)]
        if not slices:
            return
        target = context.target
        fix = rewriting("reduce all the windows at once", _all_at_once)(node, target)
        if isinstance(fix, str) and isinstance(masked := next(bounded(slices, context))[1], Fix):
            fix = masked
        yield self.finding(
            Severity.ERROR if target.is_rtx else Severity.WARNING,
            node,
            f"{target.title} fails on a Loop that slices rows whose number depends on data"
            f"{' (inferred from TensorRT-RTX)' * (not target.is_rtx)}.",
            "Pad the bags to one length, and give them as a matrix with a mask.",
            fix,
        )

    flagged = (Example(_BAGS % "Slice(rows, from, to, axis)"),)
    near_misses = (Example(_BAGS % "Gather(rows, axis)"),)


def _is_window(node: Node, loop: Node) -> bool:
    """Whether its size follows what the step has read from a tensor."""
    body = loop.subgraphs["body"]
    if body not in node.graph.lineage() or not node.graph.is_parsed:
        return False
    bounds = filter(None, map(node.optional_input, (1, 2)))
    return node.output.size is None and any(_is_read(value, body) for value in bounds)


def _is_read(value: Value, body: Graph) -> bool:
    sources = inputs.upstream(value, lambda node, _: body in node.graph.lineage())
    readers = (each.producer for each in sources if each.producer)
    return any(
        n.op in ("Gather", "Slice") and body in n.graph.lineage() and not n.input(1).is_constant
        for n in readers
    )


def _all_at_once(node: Node, patch: Patch) -> None:
    from ._all_steps import AllSteps

    AllSteps(node, patch).write()
