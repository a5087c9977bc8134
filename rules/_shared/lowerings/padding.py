"""Pad in every mode, one axis at a time."""

from onnxdoc.kit import Expr, Node, Patch, lowers

from ..operands import operands, optional, required


def mirrored(index: Expr, size: Expr, repeat_edge: bool = False) -> Expr:
    """Fold an index back into the axis, as in a mirror."""
    period = (size * 2 - 2 * (not repeat_edge)).at_least(1)
    phase = index.modulo(period)
    return (phase < size).where(phase, period - int(repeat_edge) - phase)


def pad_axis(
    x: Expr,
    rank: int,
    axis: int,
    size: Expr,
    pads: tuple[Expr, Expr],
    mode: str = "constant",
    fill: Expr | None = None,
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
    gathered = x.gather(source + skipped, axis)
    if mode != "constant":
        return gathered
    index = index.along(axis, rank)
    return ((index < 0) | (index > kept - 1)).where(fill or 0, gathered)


def _pads_by_axis(node: Node, patch: Patch) -> list[tuple[Expr, Expr]]:
    x, pads = operands(node, patch, 2)
    axes = [axis % x.rank for axis in required(node, "axes", 3, list(range(x.rank)))]
    none = x.dims([0])
    found = {
        axis: (pads.slice(0, at, at + 1), pads.slice(0, len(axes) + at, len(axes) + at + 1))
        for at, axis in enumerate(axes)
    }
    return [found.get(axis, (none, none)) for axis in range(x.rank)]


@lowers("Pad")
def pad(node: Node, patch: Patch) -> Expr:
    [x], mode = operands(node, patch, 1), node.attr("mode", "constant")
    by_axis = _pads_by_axis(node, patch)
    if node.optional_input(3):  # perhaps `axes` is all that the target lacks
        pads = x.dims([pair[side] for side in (0, 1) for pair in by_axis])
        return patch.expr(patch.redo(node, {1: pads, 3: None})[0], x.dtype)
    result, fill = x, optional(node, patch, 2)
    for axis, pair in enumerate(by_axis):
        result = pad_axis(result, x.rank, axis, x.size(axis), pair, mode, fill)
    return result
