"""Where, And, Or, Not and Xor, as arithmetic on zeros and ones. DLA has no boolean tensors."""

import numpy as np

from onnxdoc.kit import Expr, Fix, Node, Patch, Value, inputs, operators

from .._dla import Dla, size_refusal
from .._layers import broadcast_refusal, comparison_refusal, general_refusal
from .common import FINITE_ONLY

LOGIC = operators.names("And Not Or Xor")


def logic_before(mask: Value, dla: Dla) -> list[Node]:
    """The logical nodes that compute a mask, in order."""

    def is_logic(node: Node | None) -> bool:
        return node is not None and node.op in LOGIC and node not in dla.folded

    makers = (each.producer for each in inputs.upstream(mask, lambda node, _: is_logic(node)))
    return sorted((each for each in makers if each and is_logic(each)), key=lambda n: n.position)


def _mask_refusal(mask: Value, dla: Dla) -> str | None:
    """Each source is cast once. That must not add a handover in the middle of the model."""
    logic = logic_before(mask, dla)
    operands = [value for node in logic for value in node.inputs if value] or [mask]
    for value in operands:
        source = value.producer
        if dla.shape(value) is None or value.dtype != bool:
            return "its mask is not a boolean tensor of a static shape"
        if source is None or source in logic or source in dla.folded:
            continue
        is_compared = source.op in ("Equal", "Greater", "Less") and not general_refusal(source, dla)
        if not is_compared or comparison_refusal(source, dla):
            return "its mask comes from the GPU"
    for node in logic:
        shapes = [dla.sizes(value) for value in node.inputs if value]
        if reason := broadcast_refusal(shapes, dla.sizes(node.output)):
            return reason
    return None


def _as_numbers(mask: Value, like: Value, dla: Dla, patch: Patch) -> Expr:
    made: dict[Value, Expr] = {}

    def number(value: Value) -> Expr:
        if value not in made:
            made[value] = patch.expr(value).cast(patch.expr(like).dtype)
        return made[value]

    for node in logic_before(mask, dla):
        a, b = number(node.input()), number(node.input(len(node.inputs) - 1))
        if node.op == "Not":
            made[node.output] = a * -1 + 1
        elif node.op == "Xor":
            made[node.output] = a + b - a * b * 2
        else:
            made[node.output] = a * b if node.op == "And" else a + b - a * b
    return number(mask)


def cast(node: Node, dla: Dla) -> Fix | str:
    if node.input().dtype != bool or not logic_before(node.input(), dla):
        return "no exact rewrite into DLA's layers is known"

    def rewrite(patch: Patch) -> None:
        patch.replace(node.output, _as_numbers(node.input(), node.output, dla, patch))

    reason = size_refusal(dla.sizes(node.output)) or _mask_refusal(node.input(), dla)
    return reason or Fix.exact("compute the mask by arithmetic", rewrite)


def choice(node: Node, dla: Dla) -> Fix | str:
    mask, then, otherwise = map(node.input, range(3))
    for value in filter(dla.is_constant, (then, otherwise)):
        if value.constant is None or not (np.abs(value.constant) <= np.finfo(np.float16).max).all():
            return "a choice is not finite in FP16, so it cannot be multiplied by zero"
    result = dla.sizes(node.output)
    products = ([dla.sizes(mask), dla.sizes(each)] for each in (then, otherwise))
    reasons = (broadcast_refusal(shapes, result) for shapes in products)

    def rewrite(patch: Patch) -> None:
        chosen = _as_numbers(mask, node.output, dla, patch)
        patch.replace(node.output, chosen * then + (chosen * -1 + 1) * otherwise)

    reason = size_refusal(result) or next(filter(None, reasons), None) or _mask_refusal(mask, dla)
    return reason or Fix.exact("choose by multiplying with the mask", rewrite, cost=FINITE_ONLY)
