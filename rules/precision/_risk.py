"""What the FP16 rules share: which nodes will run in FP16, and how far a value carries."""

from collections.abc import Callable
from dataclasses import replace

from onnxdoc.kit import Context, Fix, Index, Node, Value, fp16, inputs, operators, postprocessing

OPTIONS = {"precision": "fp16"}
HELP = "Keep these nodes in FP32."


def is_convertible(model: Index) -> bool:
    """Whether anything computes in floats, apart from what chooses among detections."""
    stays = set(postprocessing(model))
    free = (n for n in model.nodes if stays.isdisjoint([n, *(g.owner for g in n.graph.lineage())]))
    return any(fp16.has_both_forms(n) for n in free if n.op not in operators.MOVEMENT | {"Cast"})


def runs_in_half(model: Index, context: Context) -> Callable[[Node], bool]:
    is_converting = context.precision == "fp16" and not fp16.is_half_model(model)
    return lambda node: (
        (is_converting or fp16.is_half(node)) and fp16.has_both_forms(node) and node.graph.is_parsed
    )


def loses_digits(model: Index, context: Context) -> Callable[[Node], bool]:
    """As `runs_in_half`, for the faults that BF16 has too."""
    if context.precision != "bf16":
        return runs_in_half(model, context)
    is_converting = not fp16.is_converted(model, "bf16")
    return lambda node: is_converting and fp16.has_both_forms(node, fp16.BFLOAT)


def kept(description: str, context: Context) -> Fix:
    flag = f"--precision {'fp16' if context.precision == 'fp32' else context.precision}"
    return replace(Fix.in_precision("fp32", description), flag=flag)


def reach(start: Value, passes: Callable[[Node, int], bool]) -> list[Node]:
    """The nodes that read the value, or what becomes of it in the uses that `passes` accepts."""
    nodes = dict.fromkeys(node for node, _ in inputs.downstream(start, passes))
    return [node for node in nodes if fp16.has_both_forms(node)]


def is_square(node: Node) -> bool:
    if node.op == "Pow":
        exponent = node.input(1).constant
        return exponent is not None and bool((exponent == 2).all())
    return node.op == "Mul" and node.inputs[0] is node.inputs[1]
