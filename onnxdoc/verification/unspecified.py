"""Parts of a result that its operator leaves open. There the actual value is the expected one."""

import numpy as np

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import downstream
from onnxdoc.graph.index import Node, Value
from onnxdoc.verification.runtime.adapter import Tensors

# What the order of adding a few hundred votes can change in float32.
_ROUNDING = 1e-5


def left_open(index: Index) -> list[str]:
    """What `without_unspecified` passes over in this model."""
    attention = index.nodes_of("com.microsoft.GroupQueryAttention")
    is_sliding = any(node.attr("sliding_window_cache") for node in attention)
    has_votes = bool(index.nodes_of("ai.onnx.ml.TreeEnsembleClassifier"))
    return ["the unused rows of a sliding cache"] * is_sliding + ["labels that tie"] * has_votes


def without_unspecified(
    index: Index, expected: Tensors, actual: Tensors
) -> tuple[Tensors, Tensors]:
    expected = dict(expected)
    names = {
        name
        for name in expected.keys() & actual.keys()
        if expected[name].shape == actual[name].shape
    }
    for node in index.nodes_of("com.microsoft.GroupQueryAttention"):
        for name in names & {
            v.name for v in node.results[1:3] if node.attr("sliding_window_cache")
        }:
            # The rows that a sliding cache does not use yet, which its lowering fills with zeros.
            is_filled = np.flip(actual[name].any((1, 3), keepdims=True), 2)
            is_used = np.flip(np.logical_or.accumulate(is_filled, 2), 2)
            expected[name] = np.where(is_used, expected[name], actual[name])
    for node in index.nodes_of("ai.onnx.ml.TreeEnsembleClassifier"):
        _untie(node, names, expected, actual)
    return expected, actual


def _untie(node: Node, names: set[str], expected: Tensors, actual: Tensors) -> None:
    """Of classes that tie, the winner depends on the order in which the votes are added."""
    classes = node.attr("classlabels_int64s")
    if len(node.results) < 2 or not classes:
        return
    labels, tables = (names & _copies(value) for value in node.results)
    for scores in (expected[name] for name in tables if expected[name].ndim == 2):
        is_top = scores >= scores.max(1, keepdims=True) - _ROUNDING * abs(scores).max(
            1, keepdims=True
        )
        for name in labels:
            is_chosen = actual[name].reshape(-1, 1) == np.array(classes)
            was_chosen = expected[name].reshape(-1, 1) == np.array(classes)
            is_tie = (is_top & is_chosen).any(1) & (is_top & was_chosen).any(1)
            expected[name] = np.where(
                is_tie.reshape(actual[name].shape), actual[name], expected[name]
            )


def _copies(value: Value) -> set[str]:
    def copies(node: Node, _: int) -> bool:
        return node.op in ("Identity", "Cast", "ai.onnx.ml.ZipMap")

    uses = (node for node, slot in downstream(value, copies) if copies(node, slot))
    return {value.name, *(node.output.name for node in uses)}
