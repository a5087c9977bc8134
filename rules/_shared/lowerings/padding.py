"""Pad in every mode, one axis at a time."""

from onnxdoc.kit import Expr, Node, Patch, lowers

from ..operands import operands, or_zero, required
from .indexing import entries, is_outside


def mirrored(index: Expr, size: Expr, repeat_edge: bool = False) -> Expr:
    """Fold an index back into the axis, as in a mirror."""
    period = (size * 2 - 2 * (not repeat_edge)).at_least(1)
    phase = index.modulo(period)
    return (phase < size).where(phase, period - int(repeat_edge) - phase)


def pad_axis(
    x: Expr,
    axis: int,
    size: Expr,
    pads: tuple[Expr, Expr],
    fill: Expr | int,
    mode: str = "constant",
) -> Expr:
    begin, end = pads
    if begin.is_all(0) and end.is_all(0):
        return x
    # A negative pad crops first, and the mode then works on what is left.
    skipped = (-begin).at_least(0)
    kept = size - skipped + end.at_most(0)
    index = (size + begin + end).range() - begin.at_least(0)
    if mode == "reflect":
        source = mirrored(index, kept)
    elif mode == "wrap":
        source = index.modulo(kept)
    else:
        source = index.at_most(kept - 1).at_least(0)
    gathered = x.gather((source + skipped).at_most(size - 1), axis)
    if mode != "constant":
        return gathered
    return is_outside(index.along(axis, x.rank), kept).where(fill, gathered)


@lowers("Pad")
def pad(node: Node, patch: Patch) -> Expr:
    (x, pads), mode = operands(node, patch, 2), node.attr("mode", "constant")
    axes = required(node, "axes", 3, list(range(x.rank)))
    counts, by_axis = entries(pads, 2 * len(axes)), [(x.dims([0]), x.dims([0]))] * x.rank
    for at, axis in enumerate(axes):
        by_axis[axis] = counts[at], counts[at + len(axes)]
    if node.optional_input(3):  # perhaps `axes` is all that the target lacks
        pads = x.dims([pair[side] for side in (0, 1) for pair in by_axis])
        return patch.copy(node, {1: pads, 3: None})[0]
    result = x
    for axis, pair in enumerate(by_axis):
        result = pad_axis(result, axis, x.size(axis), pair, or_zero(node, patch, 2), mode)
    return result
