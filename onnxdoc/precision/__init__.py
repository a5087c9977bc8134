"""Converts a graph to FP16: measures it, chooses what stays in FP32, and proves the result."""
