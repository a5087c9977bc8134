"""Configs of DeepStream's nvinfer, and what it demands of a model."""
