"""onnxruntime's quantizer with TensorRT's settings: MODEL NPZ OUT METHOD."""

import sys

import numpy as np
import onnx
from onnxruntime import quantization as q

LAYERS = ["Conv", "ConvTranspose", "Gemm", "MatMul"]


class Reader(q.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, path: str) -> None:
        arrays = dict(np.load(path))
        self._samples = (
            dict(zip(arrays, each, strict=True)) for each in zip(*arrays.values(), strict=True)
        )

    def get_next(self) -> object:
        return next(self._samples, None)


def main(model: str, data: str, output: str, method: str) -> None:
    options = dict.fromkeys(
        ["ActivationSymmetric", "AddQDQPairToWeight", "ForceQuantizeNoInputCheck"], True
    )
    q.quantize_static(
        onnx.load(model),
        output,
        Reader(data),
        op_types_to_quantize=LAYERS,
        per_channel=True,
        calibrate_method=q.CalibrationMethod[method],
        extra_options={
            **options,
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": LAYERS,
        },
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
