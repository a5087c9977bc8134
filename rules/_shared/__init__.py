"""What several families use."""

from onnxdoc.kit import defer

from .lowerings import register_all

defer(register_all, "LayerNormalization")
