from onnxdoc.kit import Context, Example, Findings, Index, Rule, Versions

from .._shared.opset_down import conversion


class OpsetTooNew(Rule):
    """The model's opset is above the highest that the target was written for.

    The parser does not refuse it. It reads each node as the older operator of that name, and
    passes over inputs and attributes that it does not know. The fix converts the model node by
    node, after every other fix, and lowers what the older opset cannot state.
    7.2 knows opset 11, 8.0 and 8.2 know 13, and 8.4 to 8.6 know 17.
    """

    id = "opset-too-new"
    versions = Versions(before="9.0")
    source = "the operator tables of onnx-tensorrt"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        if model.opset > target.max_opset:
            yield self.warning(
                [],
                f"The model has opset {model.opset}, and {target.title} knows up to "
                f"{target.max_opset}; it passes over what is newer.",
                f"Export at opset {target.max_opset}.",
                conversion(target),
                opset=model.opset,
                max_opset=target.max_opset,
            )

    flagged = (
        Example(
            """
            recent (float[N,4,6] x) => (y, z) <int64[1] first = {0}> {
                a, b = Split<axis=2, num_outputs=2>(x)
                soft = Softmax<axis=1>(a)
                y = Unsqueeze(soft, first)
                z = ReduceMax(b)
            }""",
            target="trt-8.2",
            opset=21,
        ),
    )
    near_misses = (Example("old (float[4] x) => (y) { y = Relu(x) }", target="trt-8.2", opset=13),)
