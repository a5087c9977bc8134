"""Rewrites QuantizeLinear and DequantizeLinear into forms that TensorRT takes."""
