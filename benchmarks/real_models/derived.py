"""Models as onnxruntime's own quantizers and optimizers write them."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

from onnxdoc.kit import Example

CNN = """
    cnn (float[N,3,H,W] x) => (float[N,10] y) <
        float[16,3,3,3] w1, float[16] b1, float[16,16,3,3] w2, float[16] b2,
        float[16,16,1,1] w3, float[16] b3, float[16,32,3,3] w4, float[16] b4,
        float[10,16] w5, float[10] b5> {
        c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
        r1 = Relu(c1)
        c2 = Conv<pads=[1,1,1,1]>(r1, w2, b2)
        gate = Sigmoid(c2)
        swish = Mul(c2, gate)
        c3 = Conv(swish, w3, b3)
        residual = Add(c3, r1)
        joined = Concat<axis=1>(residual, r1)
        pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(joined)
        c4 = Conv<pads=[1,1,1,1]>(pooled, w4, b4)
        r4 = LeakyRelu<alpha=0.1>(c4)
        mean = GlobalAveragePool(r4)
        flat = Flatten(mean)
        y = Gemm<transB=1>(flat, w5, b5)
    }"""
OCR = """
    crnn (float[N,1,8,W] x) => (float[?,N,12] y) <
        float[16,1,3,3] w1, float[16] b1, float[24,16,8,3] w2, float[24] b2,
        float[2,64,24] w, float[2,64,16] r, float[2,128] b, float[32,12] w3,
        int64[1] rows = {2}, int64[3] merged = {0,0,32}> {
        c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
        r1 = Relu(c1)
        c2 = Conv<strides=[1,2]>(r1, w2, b2)
        line = Squeeze(c2, rows)
        steps = Transpose<perm=[2,0,1]>(line)
        read = LSTM<hidden_size=16, direction="bidirectional">(steps, w, r, b)
        sides = Transpose<perm=[0,2,1,3]>(read)
        features = Reshape(sides, merged)
        y = MatMul(features, w3)
    }"""


def network(text: str, path: Path, opset: int = 17) -> Path:
    """Weights are scaled as a trained network's are, so that values neither vanish nor saturate."""
    model = Example(text, opset=opset).model()
    for tensor in model.graph.initializer:
        weights = onnx.numpy_helper.to_array(tensor)
        if weights.dtype == np.float32 and weights.size > 1:
            fan_in = weights[0].size if weights.ndim in (2, 4) else 16
            scaled = weights * np.float32(np.sqrt(2 / fan_in))
            tensor.CopyFrom(onnx.numpy_helper.from_array(scaled, tensor.name))
    onnx.save(model, path)
    return path


class _Noise(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, shape: tuple[int, ...]) -> None:
        samples = np.random.default_rng(0).standard_normal((8, *shape), np.float32)
        self._feeds = ({"x": sample} for sample in samples)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def statically_quantized(
    source: Path,
    path: Path,
    shape: tuple[int, ...],
    form: str = "QDQ",
    levels: str = "QInt8",
    symmetric: bool = False,
    **options: Any,
) -> Path:
    quantization.quantize_static(
        source,
        path,
        _Noise(shape),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[levels],
        extra_options={"ActivationSymmetric": symmetric},
        **options,
    )
    return path


def dynamically_quantized(source: Path, path: Path, levels: str = "QUInt8", **options: Any) -> Path:
    quantization.quantize_dynamic(
        source,
        path,
        weight_type=quantization.QuantType[levels],
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        **options,
    )
    return path


def four_bit(source: Path, path: Path, **options: Any) -> Path:
    module = importlib.import_module("onnxruntime.quantization.matmul_nbits_quantizer")
    quantizer = module.MatMulNBitsQuantizer(onnx.load(source), **options)
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    return path


def optimized(source: Path, path: Path, level: str = "EXTENDED") -> Path:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(str(source), options, ["CPUExecutionProvider"])
    return path


def fused_as_bert(source: Path, path: Path, **switches: bool) -> Path:
    optimizer = importlib.import_module("onnxruntime.transformers.optimizer")
    options = optimizer.FusionOptions("bert")
    vars(options).update(switches)
    fused = optimizer.optimize_model(str(source), "bert", 12, 384, options, opt_level=0)
    fused.save_model_to_file(str(path))
    return path


Derive = Callable[[Path, Path], Path]
