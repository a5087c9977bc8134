import numpy as np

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
    Severity,
    Value,
    Versions,
    inputs,
    is_float,
    rewriting,
    symbols,
)

_FRAMES = """
    frames (float[N] x) => (y) <int64 first = {0}, int64 step = {1}, int64[1] axis = {1},
        %s zero = {0}, %s one = {1}> {
        ends = CumSum(x, first)
        longest = ReduceMax<keepdims=0>(ends)
        count = Cast<to=7>(longest)
        frames = Range(first, count, step)
        size = Size(frames)
        limit = Cast<to=%d>(size)
        again = Range(zero, limit, one)
        places = Cast<to=1>(again)
        column = Unsqueeze(ends, axis)
        y = Less(places, column)
    }"""


class UnboundedRange(Rule):
    """A Range of floats counts up to a size that depends on data, as Piper's voices do.

    With a range of input sizes the builder's bound on the result overflows, and it stops with
    "Assertion bound >= 0". The fix counts in integers.
    """

    id = "unbounded-range"
    versions = Versions.RTX
    source = "real builds"
    ops = ("Range",)

    def check(self, node: Node, context: Context) -> Findings:
        cast, model = node.input(1).producer, Index.of(node)
        if not (
            is_float(node.output.dtype)
            and cast
            and cast.op == "Cast"
            and inputs.dynamic_inputs(model)
        ):
            return
        sizes = model.propagated()[cast.input()].elements
        is_size = cast.input().producer in inputs.independent_of_data(model)
        if is_size and any(isinstance(each, Value) for each in symbols.origins(sizes or ())):
            has_range = any(each.min != each.max for each in context.profile.values())
            yield self.finding(
                Severity.ERROR if has_range else Severity.WARNING,
                node,
                f"{context.target.title} builds this Range of floats for one input size only.",
                "Count in integers, and cast the result.",
                rewriting("count in integers", _in_integers)(node, context.target),
            )

    flagged = (
        Example(
            _FRAMES % ("float", "float", 1), options={"min_shapes": "x:2", "max_shapes": "x:9"}
        ),
    )
    near_misses = (Example(_FRAMES % ("int64", "int64", 7), options=flagged[0].options),)


def _in_integers(node: Node, patch: Patch) -> Expr:
    start, delta, cast = node.input(0).constant, node.input(2).constant, node.input(1).producer
    if start is None or delta is None or start % 1 or delta % 1:
        raise CannotFixError("it does not count in whole steps")
    assert cast
    limit = patch.expr(cast.input()).cast(np.int64)
    return limit.like(start).op("Range", limit, limit.like(delta)).cast(start.dtype)
