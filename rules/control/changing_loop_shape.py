from functools import partial

from onnxdoc.kit import (
    CannotFixError,
    Context,
    Example,
    Findings,
    Index,
    Node,
    Patch,
    Rule,
    dims_text,
    rewriting,
    shape_functions,
    symbols,
)

from .._shared.conditions import passed_on
from .._shared.loops import LoopEdit, carried, merged_steps
from .._shared.sources import TABLES
from ._mask_pasting import paste_at_once, pastes_masks

_LOOP = """
    growing (float[N,2] x) => (float[?,2] y) <int64 n = {3}, bool go = {1}, float[1,2] start> {
        y = Loop(n, go, start) <body = step (int64 i, bool c, float[?,2] v) => (bool more, float[?,2] w) {
            more = Identity(c)
            %s
        }>
    }"""


class ChangingLoopShape(Rule):
    """A value that a Loop carries changes its shape from step to step.

    Where the body only appends to it, the fix collects the parts in a scan output. A value that
    grows and is also read, such as a key-value cache, needs a buffer of its final size.
    The Loop in which Mask R-CNN pastes its masks becomes two matrix products.
    For classic versions before 10.1, the refusal is inferred.
    """

    id = "changing-loop-shape"
    source = f"{TABLES}; real TensorRT-RTX builds"
    ops = ("Loop",)

    def check(self, node: Node, context: Context) -> Findings:
        for position, (start, formal, _) in enumerate(carried(node)):
            if change := _change(node, position):
                offer = rewriting("collect the parts in a scan output", partial(_collect, position))
                if pastes_masks(node):
                    offer = rewriting("paste all masks by two matrix products", paste_at_once)
                yield self.error(
                    [node, start],
                    f"{context.target.title} refuses a Loop in which a carried value changes "
                    f"shape; this one goes from {change}.",
                    "Carry a buffer of the final size, or run the loop outside the engine.",
                    offer(node, context.target),
                    carried=formal.name,
                )

    flagged = (
        Example(_LOOP % "row = ReduceMax<axes=[0]>(x)\n            w = Concat<axis=0>(v, row)"),
        Example(_LOOP % "w = Concat<axis=0>(v, v)"),
    )
    near_misses = (Example(_LOOP % "w = Add(v, v)"),)


def _change(loop: Node, position: int) -> str | None:
    """What the first step makes of the shape, if that is certain to be another."""
    base, body = Index.of(loop).propagated(), loop.subgraphs["body"]
    start, formal, result = carried(loop)[position]
    if base[formal].shape == base[start].shape:
        return None
    first = base.fork()
    for given, name, _ in carried(loop):
        first.facts[name] = base[given]._replace(contents=None)
    before, after = base[start].shape, first.run(body.nodes)[result].shape
    if before is None or after is None:
        return None
    pairs = list(zip(before, after, strict=False))
    grows = any(
        shape_functions.clash(a, b) or (a != b and symbols.is_at_least(b - a, 0)) for a, b in pairs
    )
    return (
        f"{dims_text(before)} to {dims_text(after)}" if grows or len(before) != len(after) else None
    )


def _collect(position: int, loop: Node, patch: Patch) -> None:
    start, formal, result = carried(loop)[position]
    concat = passed_on(result).producer
    appends = (
        concat and concat.op == "Concat" and len(concat.inputs) == 2 and concat.input() is formal
    )
    is_read = concat and len(concat.output.uses) > (concat.output is not result)
    if not (concat and appends) or is_read or len(formal.uses) != 1:
        raise CannotFixError("the body does more with the value than append to it")
    edit = LoopEdit(loop, patch)
    edit.drop(position)
    edit.scan(concat.input(1))
    [steps], axis = edit.write(), concat.attr("axis")
    if output := loop.outputs[position]:
        patch.replace(output, patch.expr(start).concat([merged_steps(steps, axis)], axis))
