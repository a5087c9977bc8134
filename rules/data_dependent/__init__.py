"""Tensors whose size follows the contents of others."""
