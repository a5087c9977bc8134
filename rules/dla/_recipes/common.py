"""What the recipes share."""

from collections.abc import Callable

from onnxdoc.kit import Array, Expr, Fix, Node, Patch, Value, static

from .._dla import Dla, Sizes
from .._weights import weights_for
from .._windows import Window, conv_refusal

NEEDS_MAPS = "it needs an input of rank 4 whose channels, height and width are static in the file"
# Zero times infinity is NaN.
FINITE_ONLY = "its inputs must be finite"
# Of a Conv that only moves data. Beyond it, the multiplications cost more than a handover.
_MAX_WEIGHTS = 1 << 22


def map_sizes(value: Value) -> Sizes | None:
    """Channels, height and width, if they hold for every input of the model."""
    shape = value.shape
    return static(shape[1:]) if shape and len(shape) == 4 else None


def replacing(
    node: Node, description: str, make: Callable[[Expr], Expr], cost: str | None = None
) -> Fix:
    """A fix that computes the node's result from its first input."""

    def rewrite(patch: Patch) -> None:
        patch.replace(node.output, make(patch.expr(node.input())))

    return Fix.exact(description, rewrite, cost=cost)


def mixing_refusal(
    dla: Dla, source: Sizes, filters: int, window: Window | None = None
) -> str | None:
    window = window or Window((1, 1))
    if filters * source[1] * window.kernel[0] * window.kernel[1] > _MAX_WEIGHTS:
        return "as a Conv it would need too many weights"
    reason = conv_refusal(dla, source, filters, window)
    return reason and f"DLA would refuse it as a Conv too: {reason}"


def mixed(x: Expr, matrix: Array, bias: Array | None = None) -> Expr:
    """A 1x1 Conv. The matrix has a row for each channel of the result."""
    weights = weights_for(x, matrix[:, :, None, None])
    return x.op("Conv", weights, None if bias is None else weights_for(x, bias))
