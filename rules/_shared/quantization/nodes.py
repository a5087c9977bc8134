"""Q and DQ nodes, which TensorRT's parser takes from onnxruntime's domain too."""

from onnxdoc.kit import Node, Value

QUANTIZERS = ("QuantizeLinear", "com.microsoft.QuantizeLinear")
DEQUANTIZERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear")


def is_quantizer(node: Node) -> bool:
    return node.op in QUANTIZERS


def is_dequantizer(node: Node) -> bool:
    return node.op in DEQUANTIZERS


def quantized_value(node: Node) -> Value:
    return node.output if is_quantizer(node) else node.input()
