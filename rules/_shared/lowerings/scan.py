"""Scan in its plain form: forwards, along the first axis."""

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, lowers

from ..operands import operands

_OPTIONS = [f"scan_{end}_{each}" for end in ("input", "output") for each in ("axes", "directions")]


def _reversed(x: Expr) -> Expr:
    return x.gather(x.size(0) - 1 - x.size(0).range())


@lowers("Scan")
def scan(node: Node, patch: Patch) -> list[Expr]:
    if not any(any(node.attr(name, [])) for name in _OPTIONS):
        raise CannotFixError("it is a plain Scan already")
    given, count = operands(node, patch), node.attr("num_scan_inputs")
    carried = len(given) - count
    axes, backwards, output_axes, output_backwards = (
        node.attr(name) or [0] * (len(node.outputs) + count) for name in _OPTIONS
    )
    inputs = {}
    for at, x in enumerate(given[carried:]):
        axis = axes[at] % x.rank
        moved = x.transpose([axis, *(each for each in range(x.rank) if each != axis)])
        inputs[carried + at] = _reversed(moved) if backwards[at] else moved
    results = patch.copy(node, inputs, None, **dict.fromkeys(_OPTIONS))
    for at, value in enumerate(node.outputs[carried:]):
        if value:
            steps, rank = results[carried + at], patch.expr(value).rank
            steps.shape = (inputs[carried].shape or (None,))[:1] + (None,) * (rank - 1)
            order = list(range(1, rank))
            order.insert(output_axes[at] % rank, 0)
            results[carried + at] = (_reversed(steps) if output_backwards[at] else steps).transpose(
                order
            )
    return results
