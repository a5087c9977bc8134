"""What the FP16 rules share: which nodes will run in FP16, and how far a value carries."""

from collections.abc import Callable

from onnxdoc.kit import Context, Index, Node, Value, fp16, inputs

OPTIONS = {"precision": "fp16"}
HELP = "Keep these nodes in FP32."


def runs_in_half(model: Index, context: Context) -> Callable[[Node], bool]:
    is_converting = context.precision == "fp16" and not fp16.is_half_model(model)
    return lambda node: (
        (is_converting or fp16.is_half(node)) and fp16.has_both_forms(node) and node.graph.is_parsed
    )


def reach(start: Value, passes: Callable[[Node, int], bool]) -> list[Node]:
    """The nodes that read the value, or what becomes of it in the uses that `passes` accepts."""
    nodes = dict.fromkeys(node for node, _ in inputs.downstream(start, passes))
    return [node for node in nodes if fp16.has_both_forms(node)]


def is_square(node: Node) -> bool:
    if node.op == "Pow":
        exponent = node.input(1).constant
        return exponent is not None and bool((exponent == 2).all())
    return node.op == "Mul" and node.inputs[0] is node.inputs[1]
