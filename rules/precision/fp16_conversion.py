from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Rule,
    Severity,
    Versions,
    fp16,
)

from .._shared.bfloat16 import widening
from ._risk import OPTIONS, is_convertible


class Fp16Conversion(Rule):
    """FP16 is asked for, and the graph is in FP32.

    TensorRT 11 and TensorRT-RTX have no `--fp16`: they compute in the types that the graph holds.
    `fix --precision fp16` measures the tensors, converts the graph, keeps in FP32 what needs it and
    verifies the result in true half arithmetic. Ignore this rule to leave the graph as it is.
    """

    id = "fp16-conversion"
    source = "TensorRT 11's NvInfer.h and trtexec's options"
    serves = ("fp16", "fp16_io")

    def check_model(self, model: Index, context: Context) -> Findings:
        if context.precision != "fp16" or fp16.is_half_model(model):
            return
        if fp16.is_converted(model, "bf16"):
            if context.target in Versions("9.0"):  # before, the type is an error of its own
                message, advice = "The graph is in BF16.", "Convert it by way of FP32."
                yield self.warning((), message, advice, widening(model))
            return
        if is_convertible(model):
            target = context.target
            yield self.finding(
                Severity.WARNING if target.strongly_typed else Severity.NOTE,
                (),
                f"The graph is in FP32, and {target.title} has no flag that changes that."
                if target.strongly_typed
                else "The graph is in FP32, and --fp16 lets TensorRT run any layer in FP16.",
                "Write FP16 into the graph, leaving in FP32 what would overflow.",
                Fix.in_precision("fp16", "convert the graph to FP16"),
            )

    def unmet(self, model: Index, context: Context) -> str | None:
        if context.precision == "fp16" and fp16.is_converted(model, "bf16"):
            return "the graph is still in BF16; its inputs and outputs change with --allow-interface-change"
        types = {value.dtype for value in (*model.inputs, *model.outputs)}
        if "fp16_io" in context.requests and fp16.SINGLE in types and fp16.HALF not in types:
            return "the inputs and outputs become FP16 only with a conversion of the graph"
        return None

    flagged = (
        Example(
            """
            small (float[1,8,8,8] x) => (y) <float[8,8,3,3] w> {
                features = Conv(x, w)
                y = Relu(features)
            }""",
            options=OPTIONS,
        ),
    )
    near_misses = (
        Example(flagged[0].text),
        Example(flagged[0].text.replace("float", "float16"), options=OPTIONS),
    )
