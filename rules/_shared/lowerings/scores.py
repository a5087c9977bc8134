"""The post-transforms and the labels that the models of `ai.onnx.ml` share."""

import math

import numpy as np

from onnxdoc.kit import Array, CannotFixError, Expr, Node, ints

# SOFTMAX_ZERO leaves out the scores that onnxruntime takes for zero.
_NEGLIGIBLE = 1e-7
_WINITZKI = 0.147


def floats(node: Node, name: str, default: float = 0) -> Array:
    return np.array(node.attr(name) or [default], np.float32)


def labels_of(node: Node) -> Array:
    if node.attr("classlabels_strings"):
        raise CannotFixError("its labels are text; see the rule text-labels")
    return ints(node.attr("classlabels_ints") or node.attr("classlabels_int64s"))


def as_rows(x: Expr) -> Expr:
    """One sample may come as a vector."""
    return x.unsqueeze(0) if x.rank == 1 else x


def transformed(scores: Expr, transform: str) -> Expr:
    """For [samples, classes]."""
    if transform == "SOFTMAX_ZERO":
        powers = (scores - scores.reduce("Max", [1], keep=True)).op("Exp")
        powers = (abs(scores) > _NEGLIGIBLE).where(powers, 0)
        return powers / powers.reduce("Sum", [1], keep=True)
    if transform == "SOFTMAX":
        return scores.op("Softmax", axis=1)
    if transform == "PROBIT":
        return _inverse_erf(scores * 2 - 1) * math.sqrt(2)
    return scores.op("Sigmoid") if transform == "LOGISTIC" else scores


def _inverse_erf(x: Expr) -> Expr:
    """Winitzki's approximation, which is what onnxruntime computes."""
    log = ((1 - x) * (1 + x)).op("Log")
    middle = log / 2 + 2 / (math.pi * _WINITZKI)
    size = ((middle * middle - log / _WINITZKI).op("Sqrt") - middle).op("Sqrt")
    return (x < 0).where(-size, size)
