from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Patch, Rule, Value


class UntypedOutput(Rule):
    """The file records no type for an output.

    A script that appends a tensor to the outputs by its name alone causes this. onnxruntime infers
    the type, and TensorRT's parser stops. The fix records the type that the graph gives it.
    """

    id = "untyped-output"
    source = "real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.outputs:
            kind = value.declared.type.WhichOneof("value") if value.declared else None
            if kind in (None, "tensor_type") and value.declared_dtype is None:
                yield self.error(
                    value,
                    f"The output '{value.name}' has no type.",
                    "Give its element type where the output is added.",
                    "its type cannot be inferred"
                    if value.dtype is None
                    else Fix.exact("record its type", partial(_record, value)),
                )

    flagged = (Example("bare (float[2,3] x) => (y) { y = Relu(x) }", infer_types=False),)
    near_misses = (Example("typed (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"),)


def _record(value: Value, patch: Patch) -> None:
    patch.redeclare(value, value.dtype, value.shape)
