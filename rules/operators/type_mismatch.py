from onnxdoc.kit import Context, Example, Findings, Node, Rule, is_float, listing, operators


class TypeMismatch(Rule):
    """Operands that must share a type do not, so the model is invalid.

    Floats never go with integers. Floats of two widths pass only where TensorRT chooses the
    precision itself, which is before 11. For INT32 with INT64, see mixed-integer-types.
    """

    id = "type-mismatch"
    source = "the ONNX operator specifications; real TensorRT-RTX builds"
    ops = (operators.BROADCASTING - {"Pow", "PRelu"}) | {"Concat", "Conv", "Gemm", "MatMul"}

    def check(self, node: Node, context: Context) -> Findings:
        operands = node.inputs[1:] if node.op == "Where" else node.inputs
        types = {value.dtype for value in operands if value and value.dtype is not None}
        widths = {str(each).replace("64", "32") for each in types if is_float(each)}
        mixes_kinds = len(set(map(is_float, types))) > 1
        if mixes_kinds or (len(widths) > 1 and context.target.strongly_typed):
            names = sorted(map(str, types))
            yield self.error(
                node,
                f"{node.op} mixes {listing(names)}.",
                "Cast the operands to one type.",
                "only the model's author knows which type is meant",
                invalid=True,
                types=names,
            )

    flagged = (
        Example("kinds (float[2] a, int64[2] b) => (float[2] y) { y = Add(a, b) }"),
        Example("widths (float[2] a, float16[2] b) => (float[2] y) { y = Mul(a, b) }"),
    )
    near_misses = (Example(flagged[1].text, target="trt-10.3"),)
