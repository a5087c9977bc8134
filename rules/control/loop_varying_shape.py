from onnxdoc.kit import (
    CannotFixError,
    Context,
    Example,
    Expr,
    Findings,
    Index,
    Node,
    Patch,
    Rule,
    Versions,
    rewriting,
    symbols,
)

from .._shared.loops import varies_by_step

_LOOP = """
    rows (float[N,4] x) => (float[1,4] y) <bool go = {1}, int64 first = {0}, int64[1] axis = {0},
        int64[1] one = {1}, float[1,4] start> {
        shape = Shape(x)
        n = Gather(shape, first)
        y = Loop(n, go, start) <body = step (int64 i, bool c, float[1,4] v) => (bool more, float[1,4] w) {
            more = Identity(c)
            from = Unsqueeze(i, axis)
            to = Add(from, one)
            part = %s
            total = ReduceSum(part, axis)
            w = Add(v, total)
        }>
    }"""


class LoopVaryingShape(Rule):
    """A size inside a Loop follows the step, as that of `x[i:i+1]` does to TensorRT.

    The builder stops with an internal error. A window of constant length that provably stays
    inside the tensor becomes a Gather.
    """

    id = "loop-varying-shape"
    versions = Versions.RTX
    source = "real builds"
    ops = ("ConstantOfShape", "Expand", "Range", "Slice", "Tile")

    def check(self, node: Node, context: Context) -> Findings:
        loop = node.graph.owner
        if loop is None or loop.op != "Loop" or not _follows_step(node, loop):
            return
        yield self.error(
            node,
            f"{context.target.title} fails on {node.op} with a size that follows a Loop's step.",
            "Index with Gather, or mask a tensor of the full size.",
            rewriting("gather the window", _gather_window)(node, context.target),
            operator=node.op,
        )

    flagged = (
        Example(_LOOP % "Slice(x, from, to, axis)"),
        Example(_LOOP % "Slice(x, axis, to, axis)"),
    )
    near_misses = (Example(_LOOP % "Gather(x, from)"),)


def _follows_step(node: Node, loop: Node) -> bool:
    """Sizes that only come from a growing carried value are another rule's."""
    inherits = node.op in ("Expand", "Slice", "Tile") and varies_by_step(node.input(), loop)
    shape = Index.of(node).propagated()[node.output].shape
    counters = {
        value for value in node.graph.inputs if value.dtype is not None and value.dtype.kind == "i"
    }
    return not inherits and not counters.isdisjoint(symbols.origins(shape or ()))


def _gather_window(node: Node, patch: Patch) -> Expr:
    loop, known = node.graph.owner, Index.of(node).propagated()
    refusal = CannotFixError("it is not a window of constant length that stays inside the tensor")
    if loop is None or node.op != "Slice" or not loop.optional_input(0):
        raise refusal
    starts, ends, trips = (
        known[value].elements for value in (node.input(1), node.input(2), loop.input())
    )
    axes, shape = node.param("axes", 3, [0]), known[node.input()].shape
    is_window = len(starts or ()) == 1 and node.param("steps", 4, [1]) == [1]
    if not (is_window and starts and ends and trips and axes and shape):
        raise refusal
    [step], length = known[node.graph.inputs[0]].elements or [0], ends[0] - starts[0]
    slope = symbols.substituted(starts[0], step, step + 1) - starts[0]
    last_end = symbols.substituted(ends[0], step, trips[0] - 1)
    margins = (length, slope, starts[0], shape[axes[0]] - last_end)
    if not all(symbols.is_at_least(each, 0) for each in margins) or symbols.origins(
        [length, slope]
    ):
        raise refusal
    start = patch.expr(node.input(1))
    return patch.expr(node.input()).gather(
        start + start.dims([length]).range().cast(start.dtype), axes[0]
    )
