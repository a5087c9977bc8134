from collections.abc import Iterable, Mapping
from functools import partial

from onnxdoc.kit import (
    Context,
    DType,
    Example,
    Finding,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Value,
    fp16,
    is_float,
    listing,
    operators,
)

from .._shared.operands import cast_value


class TypeMismatch(Rule):
    """Operands that must share a type do not, so the model is invalid.

    Floats never go with integers. Floats of two widths pass only where TensorRT chooses the
    precision itself, which is before 11. FP16 converters cause that by leaving a constant or a Cast
    in FP32. The fix converts a constant that fits, and otherwise computes in FP32 and casts the
    result. For INT32 with INT64, see mixed-integer-types.
    """

    id = "type-mismatch"
    source = "the ONNX operator specifications; real TensorRT-RTX builds"
    ops = (operators.BROADCASTING - {"Pow", "PRelu"}) | {"Concat", "Conv", "Gemm", "MatMul"}

    def check(self, node: Node, context: Context) -> Findings:
        operands = node.inputs[1:] if node.op == "Where" else node.inputs
        types = {value.dtype for value in operands if value and value.dtype is not None}
        if len(types) < 2:
            return
        widths = {str(each).replace("64", "32") for each in types if is_float(each)}
        mixes_kinds = len(set(map(is_float, types))) > 1
        has_fix = widths == {"float16", "float32"} and fp16.has_both_forms(node)
        if mixes_kinds or (len(widths) > 1 and context.target.strongly_typed and not has_fix):
            yield self._mixes(node, types, "only the model's author knows which type is meant")

    def check_model(self, model: Index, context: Context) -> Findings:
        if not (
            context.target.strongly_typed and any(v.dtype == fp16.HALF for v in model.values())
        ):
            return
        # A repair decides the type of what follows it, so the whole graph is typed in one pass.
        actual: dict[Value, DType] = {}
        for node in model.nodes:
            if node.op in fp16.TYPED_BY_ATTRIBUTE or not fp16.has_both_forms(node):
                continue
            slots, results = fp16.float_slots(node), fp16.result_variables(node)
            variable = next(iter(results.values()), None) or next(iter(slots.values()))
            operands = {
                slot: actual.get(node.input(slot), dtype)
                for slot, bound in slots.items()
                if bound == variable and (dtype := node.input(slot).dtype) is not None
            }
            types = set(operands.values())
            result = _meant_type(node, operands) if len(types) > 1 else types.pop()
            actual |= {value: result for value, bound in results.items() if bound == variable}
            if len(types) > 1 and node.graph.is_parsed:
                rewrite = partial(_unify, node, operands, result)
                yield self._mixes(node, types, Fix.exact("give the operands one type", rewrite))

    def _mixes(self, node: Node, types: Iterable[object], fix: Fix | str) -> Finding:
        names = sorted(map(str, types))
        message, advice = f"{node.op} mixes {listing(names)}.", "Cast the operands to one type."
        return self.error(node, message, advice, fix, invalid=True, types=names)

    flagged = (
        Example("kinds (float[2] a, int64[2] b) => (float[2] y) { y = Add(a, b) }"),
        Example("widths (float[2] a, float16[2] b) => (float[2] y) { y = Mul(a, b) }"),
        Example("""
            leftover (float16[2,8] x) => (float16[2,8] y) <float one = {1}, float16[8,8] w> {
                rest = Sub(one, x)
                y = MatMul(rest, w)
            }"""),
    )
    near_misses = (Example(flagged[1].text, target="trt-10.3"),)


def _meant_type(node: Node, operands: Mapping[int, DType]) -> DType:
    """What the file says of the result. Failing that, the converter meant FP16."""
    declared = next((value.declared_dtype for value in fp16.result_variables(node)), None)
    if declared in (fp16.HALF, fp16.SINGLE) and declared is not None:
        return declared
    varying = {dtype for slot, dtype in operands.items() if not node.input(slot).is_literal}
    is_only_constants = varying == {fp16.SINGLE} and node.op not in operators.WEIGHTED
    return fp16.SINGLE if is_only_constants else fp16.HALF


def _fits_half(value: Value, node: Node) -> bool:
    if not value.is_literal:
        return node.op in operators.WEIGHTED
    contents = value.constant
    assert contents is not None
    peak = fp16.peak(contents)
    return peak == 0 or fp16.SMALLEST_NORMAL <= peak <= fp16.LARGEST


def _unify(node: Node, operands: Mapping[int, DType], result: DType, patch: Patch) -> None:
    wide = (node.input(slot) for slot, dtype in operands.items() if dtype == fp16.SINGLE)
    common = result if all(_fits_half(value, node) for value in wide) else fp16.SINGLE
    others = (slot for slot, dtype in operands.items() if dtype != common)
    inputs = {slot: cast_value(node.input(slot), common, patch) for slot in others}
    floats = fp16.result_variables(node) if common != result else {}
    for old, new in zip(node.outputs, patch.copy(node, inputs), strict=True):
        if old:
            patch.replace(old, patch.expr(new, common).cast(result) if old in floats else new)
