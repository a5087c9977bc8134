"""The Gemm that TensorRT 8.0 and 8.2 turn into a fully connected layer."""

import numpy as np

from onnxdoc.kit import Expr, Node, Patch, rewriting, static


def is_dense(node: Node) -> bool:
    bias = node.optional_input(2)
    is_plain = node.attr("alpha", 1) == node.attr("beta", 1) == 1 and not node.input().is_literal
    return (
        is_plain and node.input(1).is_literal and (not bias or (bias.is_literal and bias.rank == 1))
    )


def _width(node: Node) -> int:
    return (static(node.input(1).shape) or (0, 0))[0 if node.attr("transB") else 1]


def lacks_full_bias(node: Node) -> bool:
    bias = node.optional_input(2)
    return is_dense(node) and (bias is None or bias.size != _width(node))


def _as_dense_reads_it(node: Node, patch: Patch) -> list[Expr]:
    x, bias = patch.expr(node.input()), node.optional_input(2)
    full = np.zeros(_width(node), x.dtype) + (bias.constant if bias else 0)
    inputs = {0: x.transpose([1, 0]) if node.attr("transA") else x, 2: full}
    return patch.copy(node, inputs, transA=None)


as_dense_reads_it = rewriting("give it a full bias, and transpose outside it", _as_dense_reads_it)
