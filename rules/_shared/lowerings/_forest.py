"""Reads a tree ensemble, in either of ONNX's two forms, into one set of arrays."""

from dataclasses import dataclass

import numpy as np

from onnxdoc.kit import Array, CannotFixError, Node, ints

MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER", "LEAF")
MEMBER, LEAF = MODES.index("MEMBER"), MODES.index("LEAF")


@dataclass(frozen=True)
class Forest:
    """Nodes are numbered across all trees. A leaf leads to itself."""

    roots: Array
    modes: Array
    features: Array
    thresholds: Array
    children: Array
    """[nodes, 2]: where a failed test leads, and where a passed one does."""
    missing_passes: Array
    members: list[Array]
    """The set of each MEMBER node, in their order."""
    leaves: Array
    """With the next two, a list of the votes: the node that casts each, its target and its weight."""
    targets: Array
    weights: Array

    def levels(self) -> tuple[int, Array]:
        """The depth, and each node's tree. A node that no root leads to has -1."""
        trees, depth = np.full(len(self.modes), -1), 0
        level, owners = self.roots, np.arange(len(self.roots))
        while True:
            trees[level], goes_on = owners, self.modes[level] != LEAF
            if not goes_on.any():
                return depth, trees
            if (depth := depth + 1) > len(self.modes):
                raise CannotFixError("one of its trees has a cycle")
            level, first = np.unique(self.children[level[goes_on]], return_index=True)
            owners = owners[goes_on].repeat(2)[first]


def numbers(node: Node, name: str) -> Array:
    """An attribute that may be a list of floats, or a tensor."""
    stored = node.attr(f"{name}_as_tensor", node.attr(name, []))
    if isinstance(stored, list):
        return np.array(stored, np.float32)
    array: Array = node.graph.index.model.weights.array(stored).ravel()
    return array


def read_forest(node: Node) -> Forest:
    try:
        forest = _numbered(node) if node.op.endswith("TreeEnsemble") else _by_tree(node)
        columns = forest.modes, forest.features, forest.thresholds, forest.missing_passes
        is_sound = {len(each) for each in columns} == {len(forest.children)}
        is_sound &= len(forest.leaves) == len(forest.targets) == len(forest.weights)
        if not is_sound or not 0 <= forest.children.min() <= forest.children.max() < len(
            forest.modes
        ):
            raise ValueError
    except (ValueError, LookupError, TypeError) as error:
        raise CannotFixError("its lists of nodes do not fit together") from error
    return forest


def _by_tree(node: Node) -> Forest:
    trees, own = ints(node.attr("nodes_treeids")), ints(node.attr("nodes_nodeids"))
    stride = own.max() + 1
    order = np.argsort(keys := trees * stride + own)

    def place(tree: Array, number: Array) -> Array:
        found: Array = order[np.searchsorted(keys, tree * stride + number, sorter=order)]
        if not np.array_equal(keys[found], tree * stride + number):
            raise ValueError
        return found

    codes = {
        (mode if mode == "LEAF" else f"BRANCH_{mode}").encode(): at for at, mode in enumerate(MODES)
    }
    modes = ints([codes[each] for each in node.attr("nodes_modes")])
    sides = [ints(node.attr(f"nodes_{side}nodeids")) for side in ("false", "true")]
    children = np.stack([place(trees, np.where(modes == LEAF, own, each)) for each in sides], 1)
    prefix = "class" if "Classifier" in node.op else "target"
    voters = place(*(ints(node.attr(f"{prefix}_{name}", [])) for name in ("treeids", "nodeids")))
    return Forest(
        np.sort(np.unique(trees, return_index=True)[1]),
        modes,
        np.where(modes == LEAF, 0, ints(node.attr("nodes_featureids"))),
        numbers(node, "nodes_values"),
        children,
        np.array(node.attr("nodes_missing_value_tracks_true") or [0] * len(modes), bool),
        [],
        voters,
        ints(node.attr(f"{prefix}_ids", [])),
        numbers(node, f"{prefix}_weights"),
    )


def _numbered(node: Node) -> Forest:
    """TreeEnsemble lists its leaves apart, and here they follow the other nodes."""
    modes, weights = ints(numbers(node, "nodes_modes")), numbers(node, "leaf_weights")
    leaves, none = np.arange(len(weights)) + len(modes), np.zeros(len(weights), np.int64)
    sides = [
        ints(node.attr(f"nodes_{side}nodeids")) + ints(node.attr(f"nodes_{side}leafs")) * len(modes)
        for side in ("false", "true")
    ]
    sets = numbers(node, "membership_values")
    members = [each[~np.isnan(each)] for each in np.split(sets, np.flatnonzero(np.isnan(sets)))]
    thresholds = numbers(node, "nodes_splits")
    return Forest(
        ints(node.attr("tree_roots")),
        np.concatenate([modes, none + LEAF]),
        np.concatenate([ints(node.attr("nodes_featureids")), none]),
        np.concatenate([thresholds, none.astype(thresholds.dtype)]),
        np.stack([np.concatenate([each, leaves]) for each in sides], 1),
        np.concatenate([ints(node.attr("nodes_missing_value_tracks_true") or modes * 0), none]) > 0,
        members[: int((modes == MEMBER).sum())],
        leaves,
        ints(node.attr("leaf_targetids")),
        weights,
    )
