from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Rule,
    Severity,
    fp16,
    operators,
    postprocessing,
)

from ._risk import OPTIONS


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
        stays = set(postprocessing(model))
        free = (
            n for n in model.nodes if stays.isdisjoint([n, *(g.owner for g in n.graph.lineage())])
        )
        computing = (node for node in free if node.op not in operators.MOVEMENT | {"Cast"})
        if any(map(fp16.has_both_forms, computing)):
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
