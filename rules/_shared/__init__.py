"""What several families use."""

from importlib import import_module

from onnxdoc.kit import defer

defer(lambda: import_module(".lowerings", __name__))
