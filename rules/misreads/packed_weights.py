"""Narrow constants that are stored one to each `int32_data` entry, and read as if they were packed."""

from functools import partial
from typing import ClassVar

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Patch, Rule, Value, Versions


class _PackedWeights(Rule):
    type_name: ClassVar[str]
    source = "onnx-tensorrt, convertOnnxWeights; the replay on TensorRT-RTX"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.values() if self.type_name in map(str, model.types) else ():
            tensor = value.tensor
            if (
                tensor
                and len(tensor.int32_data) > 1
                and str(value.dtype) == self.type_name
                and value.uses
                and any(tensor.int32_data)
            ):
                fault = f"misreads {self.type_name.upper()} constants that are stored in int32_data"
                fix = Fix.exact("store the constant as raw bytes", partial(_store_raw, value))
                yield self.error(
                    value, f"{context.target.title} {fault}.", "Store them as raw_data.", fix
                )


class PackedHalfWeights(_PackedWeights):
    """FP16 constants are stored in `int32_data`, which old parsers read as packed halves."""

    id = "packed-half-weights"
    type_name = "float16"
    versions = Versions(before="8.4")
    flagged = (
        Example(
            "half (float16[2] x) => (y) <float16[2] w = {15360, 16384}> { y = Mul(x, w) }",
            "trt-8.2",
            13,
        ),
    )
    near_misses = (Example(flagged[0].text, "trt-8.4"),)


class PackedByteWeights(_PackedWeights):
    """UINT8 constants are stored in `int32_data`, whose bytes the parser takes for the values."""

    id = "packed-byte-weights"
    type_name = "uint8"
    versions = Versions.RTX
    flagged = (
        Example(
            "bytes (float[3] x) => (y) <uint8[3] k = {1,200,7}> { f = Cast<to=1>(k) y = Add(x, f) }",
            misread=True,
        ),
    )
    near_misses = (Example(flagged[0].text.replace("uint8", "int32")),)


def _store_raw(value: Value, patch: Patch) -> None:
    patch.replace(value, value.constant)
