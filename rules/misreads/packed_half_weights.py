from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Patch, Rule, Value, Versions, fp16


class PackedHalfWeights(Rule):
    """FP16 constants are stored in `int32_data`, which old parsers read as packed halves."""

    id = "packed-half-weights"
    versions = Versions(before="8.4")
    source = "onnx-tensorrt, onnx2trt_utils.cpp (convertOnnxWeights)"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.values():
            tensor = value.tensor
            if tensor and value.dtype == fp16.HALF and len(tensor.int32_data) > 1 and value.uses:
                fault = "misreads FP16 constants that are stored in int32_data"
                fix = Fix.exact("store the constant as raw bytes", partial(_store_raw, value))
                yield self.error(
                    value, f"{context.target.title} {fault}.", "Store them as raw_data.", fix
                )

    flagged = (
        Example(
            "half (float16[2] x) => (y) <float16[2] w = {15360, 16384}> { y = Mul(x, w) }",
            "trt-8.2",
            13,
        ),
    )
    near_misses = (Example(flagged[0].text, "trt-8.4"),)


def _store_raw(value: Value, patch: Patch) -> None:
    patch.replace(value, value.constant)
