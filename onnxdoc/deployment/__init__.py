"""Reads and writes the configs of DeepStream's nvinfer and of Triton."""
