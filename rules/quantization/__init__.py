"""QuantizeLinear and DequantizeLinear in forms that TensorRT does not take."""
