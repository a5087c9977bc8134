"""Support vector machines, as libsvm defines them and onnxruntime computes them."""

from itertools import combinations

import numpy as np

from onnxdoc.kit import Array, CannotFixError, Expr, Fact, Node, Operands, Patch, infers, lowers

from .scores import as_rows, floats, labels_of, transformed

_MOST_ITERATIONS, _PRECISION, _LEAST_CHANCE = 100, 0.005, 1e-7


def _kernel(node: Node, x: Expr, vectors: Array) -> Expr:
    """[samples, vectors]."""
    kind = node.attr("kernel_type", "LINEAR")
    gamma, offset, degree = map(float, node.attr("kernel_params") or [0] * 3)
    if kind == "RBF":
        # Centred first, since the squares of large features would cancel.
        centre = vectors.mean(0)
        x, vectors = x - centre, vectors - centre
        squares: Expr = (
            (x * x).reduce("Sum", [1], keep=True) + (vectors * vectors).sum(1) - x @ (vectors.T * 2)
        )
        return (squares.at_least(0) * -gamma).op("Exp")
    products: Expr = x @ vectors.T
    if kind == "POLY":
        return (products * gamma + offset).op("Pow", float(degree))
    return (products * gamma + offset).op("Tanh") if kind == "SIGMOID" else products


@lowers("ai.onnx.ml.SVMRegressor")
def regressor(node: Node, patch: Patch) -> Expr:
    x, weights = as_rows(patch.expr(node.input()).cast(np.float32)), floats(node, "coefficients")
    if count := node.attr("n_supports"):
        x = _kernel(node, x, floats(node, "support_vectors").reshape(count, -1))
    scores = x @ weights[:, None] + float(floats(node, "rho")[0])
    return (scores > 0).where(scores.like(1), -1) if node.attr("one_class") else scores


@lowers("ai.onnx.ml.SVMClassifier")
def classifier(node: Node, patch: Patch) -> list[Expr]:
    x, labels = as_rows(patch.expr(node.input()).cast(np.float32)), labels_of(node)
    counts, transform = node.attr("vectors_per_class") or [], node.attr("post_transform", "NONE")
    weights, classes = floats(node, "coefficients"), len(labels)
    if not sum(counts):
        scores = x @ weights.reshape(classes, -1).T + floats(node, "rho")[0]
        best = scores.op("ArgMax", axis=1, keepdims=0)
        if classes == 2:
            top = scores.reduce("Max", [1])
            best = (~(top < 0.5) if (weights >= 0).all() else top > 0).where(1, best)
        return [patch.expr(labels).gather(best), transformed(scores, transform)]
    if classes < 2:
        raise CannotFixError("it has fewer than two classes")
    # One machine for each pair of classes, which weighs the vectors of those two.
    pairs, owners = list(combinations(range(classes), 2)), np.arange(classes).repeat(counts)
    rows = weights.reshape(classes - 1, -1)
    table = np.stack([rows[b - 1] * (owners == a) + rows[a] * (owners == b) for a, b in pairs], 1)
    vectors = floats(node, "support_vectors").reshape(len(owners), -1)
    margins = _kernel(node, x, vectors) @ table + floats(node, "rho")
    firsts, seconds = (np.eye(classes)[list(side)] for side in zip(*pairs, strict=True))
    votes = (margins > 0).cast(np.float32) @ (firsts - seconds) + seconds.sum(0)
    # A little for each class in turn gives a tie to the first, whatever the builder's ArgMax does.
    best = (votes - np.arange(classes) / (2 * classes)).op("ArgMax", axis=1, keepdims=0)
    if node.attr("prob_a"):
        scores = transformed(_probabilities(node, margins, classes, patch), transform)
    elif classes > 2:
        scores = transformed(margins, transform)
    elif transform in ("NONE", "LOGISTIC"):
        scores = transformed((-margins).concat([margins], 1), transform)
    elif transform == "PROBIT":
        raise CannotFixError("onnxruntime writes only one of its two probits")
    else:
        scores = (1 - margins).concat([margins], 1)
    return [patch.expr(labels).gather(best), scores]


def _probabilities(node: Node, margins: Expr, classes: int, patch: Patch) -> Expr:
    """Platt's scaling of each pair, coupled by the second method of Wu, Lin and Weng.

    It stops early at a coarse precision, so only the same steps give the same result.
    """
    wins = (-(margins * floats(node, "prob_a") + floats(node, "prob_b"))).op("Sigmoid")
    wins = wins.clamp(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    upper, eye = np.triu_indices(classes, 1), np.eye(classes, dtype=np.float32)
    places = np.full((classes, classes), 2 * len(upper[0]))
    places[upper], places[upper[::-1]] = np.arange(2 * len(upper[0])).reshape(2, -1)
    chances = wins.concat([1 - wins, wins.slice(1, 0, 1) * 0.0], 1).gather(places, 1)
    diagonal = (chances * chances).reduce("Sum", [1])
    form = diagonal.unsqueeze(1) * eye - chances * chances.transpose([0, 2, 1])

    body = patch.body()
    _, _, start = (body.argument(*kind) for kind in ((np.int64, 0), (bool, 0), (np.float32, 2)))

    def slopes(p: Expr) -> Expr:
        each = (p.unsqueeze(1) * form).reduce("Sum", [2])
        return each - (p * each).reduce("Sum", [1], keep=True)

    is_open = ~(abs(slopes(start)).reduce("Max", [1], keep=True) < _PRECISION / classes)
    p = start
    for at in range(classes):
        change = -(slopes(p) / diagonal).slice(1, at, at + 1)
        p = (p + change * eye[at]) / (change + 1)
    go_on = is_open.cast(np.float32).reduce("Sum", [0, 1]) > 0
    graph = body.returning(go_on, is_open.where(p, start))
    even = diagonal * 0.0 + 1 / classes
    [last] = patch.add(
        "Loop", np.array(_MOST_ITERATIONS, np.int64), np.array(True), even, body=graph
    )
    result = patch.expr(last.operand, np.float32)
    result.shape = even.shape
    return result


@infers("ai.onnx.ml.SVMRegressor")
def _regression_shape(x: Operands) -> Fact:
    return Fact(np.dtype(np.float32), (*(x.shape()[:-1] or [1]), 1))


@infers("ai.onnx.ml.SVMClassifier ai.onnx.ml.TreeEnsembleClassifier")
def _class_shapes(x: Operands) -> list[Fact]:
    node, samples = x.node, x.shape()[:-1] or (1,)
    texts = node.attr("classlabels_strings")
    classes = len(texts or node.attr("classlabels_ints") or node.attr("classlabels_int64s"))
    is_pairwise = sum(node.attr("vectors_per_class", [])) and not node.attr("prob_a")
    columns = max(classes * (classes - 1) // 2, 2) if is_pairwise else classes
    return [
        Fact(np.dtype(object if texts else np.int64), samples),
        Fact(np.dtype(np.float32), (*samples, columns)),
    ]
