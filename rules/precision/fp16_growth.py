import math
from collections.abc import Sequence

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Rule,
    Severity,
    Value,
    fp16,
    inputs,
    operators,
)

from ._risk import HELP, OPTIONS, reach, runs_in_half

# So many terms overflow as soon as their mean is 16.
_MANY_TERMS = 4096
_SUMS = ("ReduceSum", "ReduceL1", "ReduceSumSquare", "CumSum")
_BOUNDED = operators.names("Sigmoid Tanh Softmax LogSoftmax HardSigmoid Sin Cos Erf")
_STAYS_LARGE = operators.names("Add Sub Sum ReduceSum ReduceMean CumSum Cast Clip Max")
_SHRINKS = operators.names("Div Log Reciprocal Sqrt")


class Fp16Growth(Rule):
    """An exponential or a long sum can pass 65504, where FP16 ends.

    Exp overflows beyond 11, and a sum of 4096 terms when their mean is 16. Where a division or a
    logarithm brings the result back, the nodes up to it stay in FP32. Otherwise only the data can
    tell: this is then a note, and `fix` decides by what it measures.
    """

    id = "fp16-growth"
    source = "the range of IEEE 754 half precision"
    serves = ("fp16",)

    def check_model(self, model: Index, context: Context) -> Findings:
        is_half = runs_in_half(model, context)
        for node in filter(is_half, model.nodes_of("Exp", *_SUMS)):
            if node.op == "Exp" and not _is_bounded_above(node.input()):
                message = "Exp overflows FP16 once its input passes 11."
            elif node.op != "Exp" and (terms := _terms(node, context)) >= _MANY_TERMS:
                if (source := node.input().producer) and source.op == "Softmax":
                    continue
                message = (
                    f"{node.op} adds {terms} terms, which overflows FP16 once their mean "
                    f"passes {fp16.LARGEST / terms:.2g}."
                )
            else:
                continue
            nodes = [node, *reach(node.output, _stays_large)]
            if any(each.op in _SHRINKS for each in nodes):
                fix = Fix.in_precision("fp32", f"keep {node.op} in FP32 until its result shrinks")
                yield self.warning(nodes, message, HELP, fix)
            elif context.precision == "fp16":
                yield self.finding(
                    Severity.NOTE,
                    node,
                    message,
                    "Give real samples to 'onnxdoc fix --precision fp16', which measures it.",
                    "only the data can tell",
                )

    flagged = (
        Example(
            """
            softplus (float[4,8] x) => (y) <float[8,8] w, float one = {1}> {
                h = MatMul(x, w)
                grown = Exp(h)
                more = Add(grown, one)
                y = Log(more)
            }""",
            options=OPTIONS,
        ),
        Example("total (float[2,8192] x) => (y) { y = ReduceSum(x) }", options=OPTIONS),
    )
    near_misses = (
        Example(
            """
            shifted (float[4,8] x) => (y) {
                top = ReduceMax<axes=[1]>(x)
                below = Sub(x, top)
                y = Exp(below)
            }""",
            options=OPTIONS,
        ),
        Example("total (float[2,64] x) => (y) { y = ReduceSum(x) }", options=OPTIONS),
    )


def _stays_large(node: Node, slot: int) -> bool:
    return node.op in _STAYS_LARGE or operators.is_data_slot(node.op, slot)


def _is_bounded_above(value: Value) -> bool:
    node = value.producer
    if value.is_constant or node is None:
        return value.is_constant
    if node.op == "Sub":
        return _source(node.input(1)) == "ReduceMax"
    if node.op == "Neg":
        return _source(node.input()) in ("Abs", "Relu", "Softplus", "Exp")
    if node.op in ("Clip", "Min"):
        limit = node.param("max", 2) if node.op == "Clip" else node.param("", 1)
        return bool(limit) and max(limit) < math.log(fp16.LARGEST)
    return node.op in _BOUNDED


def _source(value: Value) -> str:
    while value.producer and value.producer.op in operators.MOVEMENT - {"Concat"}:
        value = value.producer.input()
    return value.producer.op if value.producer else ""


def _terms(node: Node, context: Context) -> int:
    """At the profile's largest sizes. An unknown size counts as 1."""
    model, source = Index.of(node), node.input()
    shape: Sequence[object] | None = source.shape
    if source.size is None:
        profile = inputs.completed_profile(model, context.profile)
        shape = model.propagated({name: sizes.max for name, sizes in profile.items()})[source].shape
    axes = node.param("axes", 1, [])
    if not shape or axes is None or (not axes and node.attr("noop_with_empty_axes")):
        return 0
    sizes = [shape[axis] for axis in axes] if axes else shape
    return math.prod(size for size in sizes if isinstance(size, int))
