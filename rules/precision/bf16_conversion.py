from functools import partial

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    FixKind,
    Index,
    Node,
    Rule,
    Severity,
    Versions,
    count,
    fp16,
    operators,
    raise_opset,
)

_FIRST_OPSET, _CONVOLUTION_OPSET = 13, 22
_OPTIONS = {"precision": "bf16"}


class Bf16Conversion(Rule):
    """BF16 is asked for, and the graph is in FP32.

    BF16 has the range of FP32 and three bits fewer than FP16, so nothing overflows and everything
    is rounded more. It needs TensorRT 9.0 and an Ampere GPU. ONNX defines convolutions in it only
    from opset 22, to which `fix` raises the model if the target reads that.
    """

    id = "bf16-conversion"
    source = "onnx-tensorrt's change log; ONNX's operator schemas"
    serves = ("bf16",)

    def check_model(self, model: Index, context: Context) -> Findings:
        if context.precision != "bf16":
            return
        target, computing = context.target, [node for node in model.nodes if _computes(node)]
        if target not in Versions("9.0"):
            message = f"{target.title} has no BF16, which came with 9.0."
            yield self.error((), message, "Use --precision fp16.", "the target lacks the type")
            return
        lacking = [node for node in computing if not fp16.has_both_forms(node, fp16.BFLOAT)]
        opset = _CONVOLUTION_OPSET if target.max_opset >= _CONVOLUTION_OPSET else _FIRST_OPSET
        if not fp16.is_converted(model, "bf16") and computing:
            fix = Fix.in_precision("bf16", "convert the graph to BF16")
            if lacking and model.opset < opset:
                rewrite = partial(raise_opset, opset=opset)
                fix = Fix(FixKind.EXACT, "raise the opset", rewrite, requested=True)
            severity = Severity.WARNING if target.strongly_typed else Severity.NOTE
            yield self.finding(
                severity, (), "The graph is in FP32.", "Write BF16 into the graph.", fix
            )
        elif layers := [node for node in lacking if node.op in operators.WEIGHTED]:
            yield self.finding(
                Severity.WARNING if target.strongly_typed else Severity.NOTE,
                layers,
                f"{count(len(layers), 'layer has', 'layers have')} no BF16 form in opset {model.opset}.",
                "They stay in FP32, unless --bf16 lets TensorRT choose.",
                f"{target.title} reads opsets up to {target.max_opset}",
            )

    flagged = (
        Example(
            "dense (float[2,8] x) => (y) <float[8,8] w> { h = MatMul(x, w) y = Relu(h) }",
            options=_OPTIONS,
        ),
        Example(
            "cnn (float[1,8,8,8] x) => (y) <float[8,8,3,3] w> { y = Conv(x, w) }", options=_OPTIONS
        ),
    )
    near_misses = (Example(flagged[0].text),)


def _computes(node: Node) -> bool:
    is_single = any(value.dtype == fp16.SINGLE for value in node.results)
    return is_single and node.op not in operators.MOVEMENT | {"Cast"} and fp16.has_both_forms(node)
