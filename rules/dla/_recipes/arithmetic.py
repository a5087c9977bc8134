"""Elementwise operators, from those that DLA has."""

import numpy as np

from onnxdoc.kit import Expr, Fix, Node, Patch, Value

from .._dla import Dla, size_refusal
from .._layers import broadcast_refusal
from .common import replacing


def _too_large(node: Node, dla: Dla) -> str | None:
    return size_refusal(dla.sizes(node.output))


def negation(node: Node, dla: Dla) -> Fix | str:
    return _too_large(node, dla) or replacing(node, "multiply by -1", lambda x: x * -1)


def division(node: Node, dla: Dla) -> Fix | str:
    divisor = node.input(1).constant
    if divisor is None:
        return "only a division by a constant can become a product"
    with np.errstate(all="ignore"):
        reciprocal = np.asarray(1 / divisor, divisor.dtype)
    # DLA computes in FP16 whatever the graph's type.
    if not ((np.abs(reciprocal) >= 2.0**-14) & (np.abs(reciprocal) <= 2.0**15)).all():
        return "FP16 cannot hold the reciprocal"
    operands = [dla.sizes(node.input()), divisor.shape]
    reason = _too_large(node, dla) or broadcast_refusal(operands, dla.sizes(node.output))
    return reason or replacing(node, "multiply by the reciprocal", lambda x: x * reciprocal)


def hard_activation(node: Node, dla: Dla) -> Fix | str:
    is_swish = node.op == "HardSwish"

    def expand(x: Expr) -> Expr:
        line: Expr = x * node.attr("alpha", 1 / 6 if is_swish else 0.2) + node.attr("beta", 0.5)
        is_old = dla.model.opset < 11
        gate = line.op("Clip", min=0, max=1) if is_old else line.op("Clip", 0, 1)
        return x * gate if is_swish else gate

    return _too_large(node, dla) or replacing(node, f"compute {node.op} with a Clip", expand)


def expansion(node: Node, dla: Dla) -> Fix | str:
    """An Expand whose readers would broadcast by themselves."""
    result, source = node.output, node.input()

    def broadcasts(user: Node, slot: int) -> bool:
        other = user.optional_input(1 - slot) if user.op in ("Add", "Mul", "Sub") else None
        return other is not None and user.graph is node.graph and _has_shape_of(other, result)

    if result.is_output or not all(broadcasts(*use) for use in result.uses):
        return "what reads it needs the whole tensor"
    if reason := _too_large(node, dla) or broadcast_refusal([dla.sizes(source)], dla.sizes(result)):
        return reason

    def rewrite(patch: Patch) -> None:
        for user, slot in result.uses:
            patch.update(user, {slot: source})

    return Fix.exact("let the next node broadcast", rewrite)


def _has_shape_of(other: Value, expanded: Value) -> bool:
    # Two Expands must not each rely on the other.
    is_expanded = other.producer is not None and other.producer.op == "Expand"
    return not is_expanded and other.shape == expanded.shape and None not in (other.shape or [None])
