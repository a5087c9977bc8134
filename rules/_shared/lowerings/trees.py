"""Tree ensembles. Every sample walks down all trees at once, by gathering from tables of the nodes."""

from functools import reduce

import numpy as np

from onnxdoc.kit import (
    Array,
    CannotFixError,
    Expr,
    Fact,
    Node,
    Operands,
    Patch,
    infers,
    lowers,
)

from ._forest import LEAF, MEMBER, Forest, numbers, read_forest
from .scores import as_rows, labels_of, transformed

_UNROLLED_DEPTH = 16
_ROUNDING = 1e-6
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
# For each mode: whether the test passes when the feature is below, equal to and above the threshold.
_PASSES = np.array(
    [[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1], [0, 1, 0], [0, 0, 0]]
)
_NOT_EQUAL = 5


def _leaves_reached(forest: Forest, depth: int, x: Expr, patch: Patch) -> Expr:
    """[samples, trees]. A node has a next node for each outcome: below, equal, above and missing."""
    missing = forest.missing_passes | (forest.modes == _NOT_EQUAL)
    outcomes = np.column_stack([_PASSES[forest.modes], missing])
    following = patch.constant(
        np.take_along_axis(forest.children, outcomes, 1).astype(np.int32).ravel()
    )
    features = patch.constant(forest.features.astype(np.int32))
    thresholds = patch.constant(forest.thresholds.astype(x.dtype))
    values, offsets = x.reshape(-1), (x.size(0).range() * x.size(1)).cast(np.int32).unsqueeze(1)
    sets = _sets(forest, x, patch)

    def step(at: Expr) -> Expr:
        own = at.scratch.expr
        value, limit = (
            own(values).gather(own(features).gather(at) + offsets),
            own(thresholds).gather(at),
        )
        is_equal, is_below, is_above = value.equals(limit), value < limit, value > limit
        if sets:
            number = own(sets[0]).gather(at)
            hits = own(sets[1]).gather(number).equals(value.unsqueeze(2)).cast(np.int32)
            is_equal = (hits.reduce("Max", [2]) > 0) | (is_equal & number.equals(0))
            is_below = is_below | value.equals(value) & (number > 0)
        # NaN is neither of the three.
        outcome = is_equal.where(
            1, is_below.where(0, is_above.where(own(np.array(2, np.int32)), 3))
        )
        return own(following).gather(at * 4 + outcome)

    at = patch.constant(forest.roots.astype(np.int32)).expand(x.size(0), len(forest.roots))
    if depth <= _UNROLLED_DEPTH:
        return reduce(lambda each, _: step(each), range(depth), at)
    body = patch.body()
    _, go_on = body.argument(np.int64, 0), body.argument(bool, 0)
    graph = body.returning(go_on, step(body.argument(np.int32, 2)))
    [last] = patch.add("Loop", np.array(depth, np.int64), np.array(True), at, body=graph)
    result = patch.expr(last.operand, np.int32)
    result.shape = at.shape
    return result


def _sets(forest: Forest, x: Expr, patch: Patch) -> tuple[Expr, Expr] | None:
    """Each node's row in a table of sets, which NaN fills up. Row 0 is for nodes with none."""
    if not forest.members:
        return None
    table = np.full((len(forest.members) + 1, max(1, *map(len, forest.members))), np.nan, x.dtype)
    for row, members in enumerate(forest.members, 1):
        table[row, : len(members)] = members
    is_member = forest.modes == MEMBER
    return patch.constant((is_member.cumsum() * is_member).astype(np.int32)), patch.constant(table)


class _Votes:
    """What the leaves that the samples reach say of each target."""

    def __init__(self, node: Node, patch: Patch, count: int) -> None:
        self.forest, self._patch, self._count = read_forest(node), patch, count
        if not ((self.forest.targets >= 0) & (self.forest.targets < count)).all():
            raise CannotFixError("a leaf votes for a target that it does not have")
        x = as_rows(patch.expr(node.input()))
        depth, self._trees = self.forest.levels()
        self.dtype = x.dtype if x.dtype == np.float64 else np.dtype(np.float32)
        self._at = _leaves_reached(self.forest, depth, x.cast(self.dtype), patch)

    def total(self, weights: Array, kind: str = "Sum") -> Expr:
        """[samples, targets]."""
        forest, patch = self.forest, self._patch
        trees = self._trees[forest.leaves]
        pairs = np.unique(np.stack([trees, forest.targets])[:, trees >= 0], axis=1)
        merge, empty = {
            "Sum": (np.add, 0),
            "Min": (np.minimum, np.inf),
            "Max": (np.maximum, -np.inf),
        }[kind]
        if (
            kind == "Sum" and len(set(pairs[0])) == pairs.shape[1]
        ):  # as in boosting: one target a tree
            table = np.bincount(forest.leaves, weights, len(forest.modes)).astype(self.dtype)
            votes = patch.constant(table).gather(self._at)
            if self._count == 1:
                return votes.reduce("Sum", [1], keep=True)
            owners = np.zeros((len(forest.roots), self._count), self.dtype)
            owners[tuple(pairs)] = 1
            return votes @ owners
        rows = np.cumsum(forest.modes == LEAF) - 1
        table = np.full((rows[-1] + 1, self._count), empty, self.dtype)
        merge.at(table, (rows[forest.leaves], forest.targets), weights)
        reached = patch.constant(rows.astype(np.int32)).gather(self._at)
        return patch.constant(table).gather(reached).reduce(kind, [1])

    def are_cast(self) -> Expr:
        """Whether any leaf voted for each target."""
        return self.total(np.ones(len(self.forest.weights))) > 0

    def aggregated(self, function: str) -> Expr:
        if function in ("MIN", "MAX"):
            return self.are_cast().where(self.total(self.forest.weights, function.title()), 0)
        total = self.total(self.forest.weights)
        return total / len(self.forest.roots) if function == "AVERAGE" else total


def _regressed(scores: Expr, count: int, transform: str) -> Expr:
    """Of a single target, onnxruntime takes only the probit."""
    return transformed(scores, transform if count > 1 or transform == "PROBIT" else "NONE")


@lowers("ai.onnx.ml.TreeEnsembleRegressor")
def regressor(node: Node, patch: Patch) -> Expr:
    count, base = node.attr("n_targets"), numbers(node, "base_values")
    scores = _Votes(node, patch, count).aggregated(node.attr("aggregate_function", "SUM"))
    scores = scores + base if len(base) == count else scores
    return _regressed(scores.cast(np.float32), count, node.attr("post_transform", "NONE"))


@lowers("ai.onnx.ml.TreeEnsemble")
def ensemble(node: Node, patch: Patch) -> Expr:
    count = node.attr("n_targets")
    scores = _Votes(node, patch, count).aggregated(_AGGREGATES[node.attr("aggregate_function", 1)])
    result = _regressed(scores, count, _TRANSFORMS[node.attr("post_transform", 0)])
    return result.cast(patch.expr(node.input()).dtype)


@lowers("ai.onnx.ml.TreeEnsembleClassifier")
def classifier(node: Node, patch: Patch) -> list[Expr]:
    labels, base = labels_of(node), numbers(node, "base_values")
    if len(labels) < 2:
        raise CannotFixError("it has fewer than two classes")
    votes, transform = _Votes(node, patch, len(labels)), node.attr("post_transform", "NONE")
    scores = votes.total(votes.forest.weights).cast(np.float32)
    if len(labels) == 2:
        return _two_classes(votes, scores, base, patch.expr(labels), transform)
    scores = scores + base if len(base) else scores
    # A class that no leaf voted for cannot win, even against negative scores.
    rivals = scores if len(base) else votes.are_cast().where(scores, -np.inf)
    # Forests often tie. The first class then wins, in whatever order the votes were added.
    top = rivals.reduce("Max", [1], keep=True)
    ranks = (rivals < top - abs(top) * _ROUNDING).where(0, scores.like(-np.arange(-len(labels), 0)))
    best = ranks.op("ArgMax", axis=1, keepdims=0)
    return [patch.expr(labels).gather(best), transformed(scores, transform)]


def _two_classes(
    votes: _Votes, scores: Expr, base: Array, labels: Expr, transform: str
) -> list[Expr]:
    """ONNX leaves this case open, and converters rely on what onnxruntime does."""
    voted = set(votes.forest.targets.tolist())
    is_share = bool((votes.forest.weights >= 0).all())
    first, second = scores.slice(1, 0, 1), scores.slice(1, 1, 2)
    first = first + base[0] if len(base) else first
    if voted == {0} and len(base) < 2:
        chosen = labels.gather((first > 0.5 * is_share).cast(np.int64).reshape(-1))
        if transform == "LOGISTIC":
            return [chosen, (-first).concat([first], 1).op("Sigmoid")]
        both = (1 - first if is_share else -first).concat([first], 1)
        return [chosen, transformed(both, transform) if transform == "PROBIT" else both]
    if len(base) == 2 and 1 in voted:
        second = scores.slice(1, 0, 1) + base[1]
        first = -second if 0 in voted else second * 0.0
    is_second = (first if voted == {0} else second) > 0.5 * (is_share and len(voted) == 1)
    number = is_second.cast(np.int64).reshape(-1)
    return [
        labels.gather(number) if len(voted) == 1 else number,
        transformed(first.concat([second], 1), transform),
    ]


@infers("ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleRegressor")
def _regression_shape(x: Operands) -> Fact:
    dtype = x[0].dtype if x.node.op.endswith("TreeEnsemble") else np.dtype(np.float32)
    return Fact(dtype, (*(x.shape()[:-1] or [1]), x.node.attr("n_targets")))
