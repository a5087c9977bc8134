"""Parts of a result that its operator leaves open, and that onnxruntime does not write."""

import numpy as np

from onnxdoc.analysis.index import Index
from onnxdoc.verification.runtime.adapter import Tensors


def without_unspecified(
    index: Index, expected: Tensors, actual: Tensors
) -> tuple[Tensors, Tensors]:
    """The rows that a sliding-window cache does not use yet. Its lowering fills them with zeros."""
    nodes = index.nodes_of("com.microsoft.GroupQueryAttention")
    names = {
        v.name for node in nodes if node.attr("sliding_window_cache") for v in node.results[1:3]
    }
    expected = dict(expected)
    for name in names & expected.keys() & actual.keys():
        if expected[name].shape == actual[name].shape:
            is_used = np.flip(
                np.logical_or.accumulate(np.flip(actual[name].any((1, 3), keepdims=True), 2), 2), 2
            )
            expected[name] = np.where(is_used, expected[name], actual[name])
    return expected, actual
