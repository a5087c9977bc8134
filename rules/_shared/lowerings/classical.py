"""The linear models and the preprocessing of `ai.onnx.ml`."""

import numpy as np

from onnxdoc.kit import Expr, Fact, Node, Operands, Patch, infers, lowers

from .elementwise import in_float32
from .scores import floats, labels_of, transformed


@lowers("ai.onnx.ml.Scaler")
def scaler(node: Node, patch: Patch) -> Expr:
    x = in_float32(patch.expr(node.input()))
    return ((x - floats(node, "offset", 0)) * floats(node, "scale", 1)).cast(np.float32)


@lowers("ai.onnx.ml.Normalizer")
def normalizer(node: Node, patch: Patch) -> Expr:
    x = patch.expr(node.input()).cast(np.float32)
    norm = x.reduce(node.attr("norm", "MAX").title(), [-1], keep=True)
    return x / norm.equals(0).where(1, norm)


@lowers("ai.onnx.ml.Binarizer")
def binarizer(node: Node, patch: Patch) -> Expr:
    x = patch.expr(node.input())
    return (x.cast(np.float32) > float(node.attr("threshold", 0.0))).cast(x.dtype)


@lowers("ai.onnx.ml.Imputer")
def imputer(node: Node, patch: Patch) -> Expr:
    x = patch.expr(node.input())
    kind = "float" if node.attr("imputed_value_floats") else "int64"
    missing = node.attr(f"replaced_value_{kind}", 0)
    is_missing = x.op("IsNaN") if np.isnan(missing) else x.equals(missing)
    return is_missing.where(np.array(node.attr(f"imputed_value_{kind}s")), x)


@lowers("ai.onnx.ml.ArrayFeatureExtractor")
def feature_extractor(node: Node, patch: Patch) -> Expr:
    x = patch.expr(node.input())
    chosen = x.gather(patch.expr(node.input(1)).reshape(-1), x.rank - 1)
    return chosen.unsqueeze(0) if x.rank == 1 else chosen


def _scores(node: Node, patch: Patch, count: int) -> Expr:
    weights = floats(node, "coefficients", 0).reshape(count, -1)
    x = patch.expr(node.input()).cast(np.float32)
    rows = x.reshape(-1, weights.shape[1]) if x.shape is None or x.rank != 2 else x
    return rows @ weights.T + floats(node, "intercepts", 0)


@lowers("ai.onnx.ml.LinearRegressor")
def linear_regressor(node: Node, patch: Patch) -> Expr:
    targets = node.attr("targets", 1)
    scores = _scores(node, patch, targets)
    return (
        transformed(scores, node.attr("post_transform", "NONE")) if targets > 1 else scores
    )  # as onnxruntime does


@lowers("ai.onnx.ml.LinearClassifier")
def linear_classifier(node: Node, patch: Patch) -> list[Expr]:
    labels = labels_of(node)
    count = len(node.attr("intercepts") or labels)
    scores = _scores(node, patch, count)
    if count > 1:
        best = scores.op("ArgMax", axis=1, keepdims=0)
        return [
            patch.expr(labels).gather(best),
            transformed(scores, node.attr("post_transform", "NONE")),
        ]
    # One score decides between two classes, and onnxruntime then applies no transform but LOGISTIC.
    best = (scores > 0).cast(np.int64).reshape(-1)
    if len(labels) != 2:
        return [best, scores]
    if node.attr("post_transform") == "LOGISTIC":
        scores = scores.op("Sigmoid")
    return [patch.expr(labels).gather(best), (1 - scores).concat([scores], 1)]


@infers("ai.onnx.ml.Normalizer ai.onnx.ml.Scaler")
def _as_floats(x: Operands) -> Fact:
    return Fact(np.dtype(np.float32), x[0].shape)


@infers("ai.onnx.ml.Binarizer ai.onnx.ml.Imputer")
def _same_shape(x: Operands) -> Fact:
    return x.like(x[0].shape)


@infers("ai.onnx.ml.LinearRegressor")
def _regression_shape(x: Operands) -> Fact:
    return Fact(np.dtype(np.float32), (*(x.shape()[:-1] or [1]), x.node.attr("targets", 1)))
