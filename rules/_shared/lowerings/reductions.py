"""Reductions that reduce nothing, and those that take a root or a logarithm of integers."""

from collections.abc import Sequence

import numpy as np

from onnxdoc.kit import Expr, Node, Patch, is_float, lowers, operators

from ..operands import operands, required


def reduces_nothing(node: Node) -> bool:
    return bool(node.attr("noop_with_empty_axes")) and node.param("axes", 1, []) == []


def _whole_root(x: Expr) -> Expr:
    """Rounded down. A float's root may be off by more than 1, so two steps of Newton's follow."""
    root = x.cast(np.float32).op("Sqrt").cast(x.dtype).at_least(1)
    for _ in range(2):
        root = ((root + x / root) / 2).at_least(1)
    return (root > x / root).where(root - 1, root)


def _log(x: Expr) -> Expr:
    return x.op("Log") if is_float(x.dtype) else x.cast(np.float32).op("Log").cast(x.dtype)


def _log_sum_exp(x: Expr, axes: Sequence[int]) -> Expr:
    if is_float(x.dtype):
        largest = float(np.finfo(x.dtype).max)
        top = x.reduce("Max", axes, keep=True).clamp(-largest, largest)
        return (x - top).op("Exp").reduce("Sum", axes, keep=True).op("Log") + top
    top = x.reduce("Max", axes, keep=True)
    # onnxruntime, the one runtime that takes integers here, truncates each Exp, so only the
    # largest terms count. Then it rounds the result towards zero.
    ties = x.equals(top).cast(np.float32).reduce("Sum", axes, keep=True)
    floored = top + ties.op("Log").cast(x.dtype)
    return ((floored < 0) & (ties > 1)).where(floored + 1, floored)


@lowers(" ".join(operators.REDUCTIONS))
def reduction(node: Node, patch: Patch) -> Expr:
    [x], kind = operands(node, patch, 1), node.op.removeprefix("Reduce")
    axes = [] if reduces_nothing(node) else required(node, "axes", 1, []) or range(x.rank)

    def total(terms: Expr) -> Expr:
        return terms.reduce("Sum", axes, keep=True)

    if kind == "L1" or (kind == "L2" and not axes):
        result = total(abs(x))
    elif kind == "L2" and is_float(x.dtype):
        result = total(x * x).op("Sqrt")
    elif kind == "L2":
        result = _whole_root(total(x.cast(np.int64) * x.cast(np.int64))).cast(x.dtype)
    elif kind == "SumSquare":
        result = total(x * x)
    elif kind == "LogSum":
        result = _log(total(x))
    elif kind == "LogSumExp":
        result = _log_sum_exp(x, axes) if axes else x
    else:
        result = x.reduce(kind, axes, keep=True)
    return result if node.attr("keepdims", 1) else result.squeeze(*axes)
