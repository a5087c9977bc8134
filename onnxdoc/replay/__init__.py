"""Evaluates with NumPy the layers that TensorRT's parser made. It runs in the worker."""
