"""Configs of Triton, against the engine or the ONNX model that they serve."""
