from functools import partial

from onnxdoc.kit import (
    CannotFixError,
    Context,
    Example,
    Findings,
    Fix,
    Node,
    Patch,
    Rule,
    Target,
    Value,
    Versions,
    constant_sources,
    evaluate,
    lowering_fix,
    operators,
)

from .._shared.bounded import fixed_k
from .._shared.conditions import before_casts
from .._shared.sources import PARSER

_OTHER_REDUCTIONS = " ".join(operators.REDUCTIONS - {"ReduceSum"})
# Operators, their inputs that must be literal (by slot), and the versions that insist.
_LITERALS: list[tuple[str, dict[int, str], Versions]] = [
    ("Clip", {1: "min", 2: "max"}, Versions(before="8.2")),
    ("Conv ConvTranspose", {1: "weights"}, Versions(before="8.0")),
    ("Conv ConvTranspose", {2: "bias"}, Versions(before="8.5")),
    ("CumSum", {1: "axis"}, Versions("8.0", before="10.8")),
    ("Dropout", {2: "training_mode"}, Versions("8.0")),
    ("InstanceNormalization", {1: "scale", 2: "bias"}, Versions(before="9.0")),
    (
        "NonMaxSuppression",
        {2: "limit", 3: "IoU threshold", 4: "score threshold"},
        Versions("8.0", before="8.5"),
    ),
    ("Pad", {1: "pads", 2: "fill value"}, Versions(before="8.2")),
    ("Pad", {3: "axes"}, Versions("10.0", before="10.4")),
    ("QuantizeLinear DequantizeLinear", {1: "scale", 2: "zero point"}, Versions(before="8.0")),
    ("ReduceSum", {1: "axes"}, Versions("8.0", confirmed="11.1")),
    (_OTHER_REDUCTIONS, {1: "axes"}, Versions("10.0", confirmed="11.1")),
    ("Resize", {2: "scales"}, Versions(before="8.4")),
    ("Upsample", {1: "scales"}, Versions(before="8.4")),
    ("If", {0: "condition"}, Versions(before="8.0")),
    ("Slice", {3: "axes"}, Versions(before="10.3")),
    ("Split", {1: "sizes"}, Versions("8.0", before="8.2")),
    ("Squeeze Unsqueeze", {1: "axes"}, Versions("8.0", before="10.7")),
    ("TopK", {1: "K"}, Versions(before="8.6")),
]
# When these really vary, another rule reports them.
_OWN_RULES = operators.names("Dropout If InstanceNormalization Pad Resize Upsample")


class ComputedParameter(Rule):
    """An input that the parser must read as a constant is computed.

    The parser does not fold, so even one Identity after an initializer is too much; only
    TensorRT-RTX 1.7 looks through Identity and Cast, and only for a reduction's axes. The fix
    evaluates what is constant, up to 2^24 elements and in its own type. Which inputs are affected
    depends on the version: reduction axes always, and on 7 and 8 also pads, biases, scales and K.
    A K that has a bound, as min(100, n) has, becomes that bound.
    """

    id = "computed-parameter"
    source = f"{PARSER}; real TensorRT-RTX builds"
    ops = frozenset(op for ops, _, _ in _LITERALS for op in ops.split())

    def check(self, node: Node, context: Context) -> Findings:
        target = context.target
        for ops, slots, versions in _LITERALS if node.op in target.operators else ():
            if node.op not in ops.split() or target not in versions:
                continue
            for slot, name in slots.items():
                value = node.optional_input(slot)
                if value is None or _is_read_as_constant(node, value, target):
                    continue
                if not (fix := _repair(node, value, context)):
                    continue
                inferred = versions.are_inferred(target)
                yield self.error(
                    [node, value],
                    f"{target.title} needs the {name} of {node.op} to be a constant, not computed"
                    f"{' (inferred from other versions)' if inferred else ''}.",
                    "Fold the constants. If it follows an input's size, use --static-shapes.",
                    fix,
                    operator=node.op,
                    parameter=name,
                    inferred=inferred,
                )

    flagged = (
        Example("""
            computed_axes (float[2,3] x) => (float[2,1] y) <int64[1] last = {-1}> {
                axes = Abs(last)
                y = ReduceSum(x, axes)
            }"""),
        Example(
            """
            normalized_weights (float[1,2,4,4] x) => (y) <float[3,2,1,1] raw> {
                w = Softmax<axis=1>(raw)
                y = Conv(x, w)
            }""",
            target="trt-7.2",
            opset=11,
        ),
        Example(
            "live_bias (float[1,2,4,4] x, float[3] b) => (y) <float[3,2,1,1] w> { y = Conv(x, w, b) }",
            target="trt-8.2",
            opset=13,
        ),
        Example(
            "live_bound (float[4] x, float low) => (y) { y = Clip(x, low) }",
            target="trt-7.2",
            opset=11,
        ),
        Example(
            """
            at_most_five (float[N] x) => (y) <int64[1] five = {5}> {
                length = Shape(x)
                k = Min(length, five)
                y, places = TopK(x, k)
            }""",
            target="jetpack-5",
        ),
    )
    near_misses = (
        Example("""
            lifted (float[2,3] x) => (y) <int64[1] last = {1}> {
                axes = Identity(last)
                wide = Unsqueeze(x, axes)
                y = ReduceMax<keepdims=0>(wide)
            }"""),
        Example("""
            passed_on (float[2,3] x) => (y) <int32[1] last = {1}> {
                wide = Cast<to=7>(last)
                axes = Identity(wide)
                y = ReduceSum(x, axes)
            }"""),
    )


def _is_read_as_constant(node: Node, value: Value, target: Target) -> bool:
    follows_casts = target.is_rtx and target not in Versions(None, rtx_before="1.7")
    is_followed = follows_casts and node.op in operators.REDUCTIONS
    return (before_casts(value) if is_followed else value).is_literal


def _repair(node: Node, value: Value, context: Context) -> Fix | str | None:
    target = context.target
    if constant_sources(value):
        return Fix.exact("fold it into a constant", partial(_fold, value))
    is_quantized = value.producer is not None and value.producer.op == "DequantizeLinear"
    is_weights = node.op.startswith("Conv") and value is node.input(1)
    if node.op in _OWN_RULES or (is_quantized and is_weights):
        return None
    if node.op.startswith("Conv") and not is_weights:
        return Fix.exact("add the bias afterwards", partial(_add_bias, node))
    if node.op in ("Clip", "Split"):
        return lowering_fix(node, target)
    if node.op == "TopK":
        return fixed_k(node, context)
    return "it depends on the inputs"


def _fold(value: Value, patch: Patch) -> None:
    contents = evaluate(value)
    if contents is None:
        raise CannotFixError(f"'{value.name}' could not be evaluated")
    patch.inside(value.graph).replace(value, contents)


def _add_bias(node: Node, patch: Patch) -> None:
    bias = patch.expr(node.input(2)).along(1, patch.expr(node.input(1)).rank)
    patch.replace(node.output, patch.copy(node, {2: None})[0] + bias)
