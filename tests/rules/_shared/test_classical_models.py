"""Tree ensembles, support vector machines and encoders, against onnxruntime's kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import onnxdoc
from support import FIXTURES, OLD_ONNXRUNTIME, examples, fix, needs_rtx, run

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
X = np.random.default_rng(0).choice(
    np.float32([-1, -0.5, 0, 0.25, 0.5, 1, np.nan, np.inf]), (60, 4)
)
seeds = st.integers(0, 10**6).map(np.random.default_rng)


def model(op, outputs=("y",), version=3, kind=TensorProto.FLOAT, inputs=("x",), **attributes):
    node = helper.make_node(op, inputs, outputs, domain="ai.onnx.ml", **attributes)
    x = helper.make_tensor_value_info("x", kind, ["N", 4])
    graph = helper.make_graph(
        [node], "g", [x], [helper.make_empty_tensor_value_info(n) for n in outputs]
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def assert_alike(original, x=X, target="rtx", **options):
    result = fix(original, target, inputs={"x": x}, **options)
    assert result.ok, result.errors[0].no_fix
    for expected, actual in zip(run(original, {"x": x}), run(result.model, {"x": x}), strict=True):
        np.testing.assert_allclose(actual, expected, 2e-4, 2e-5)
    return result


def forest(random, prefix, targets, trees=3, depth=3, is_full=False, low=-1):
    """`targets` gives those that a leaf of a tree votes for."""
    nodes, votes = [], []
    for tree in range(trees):
        levels = [0]
        for number, level in enumerate(levels):
            if level == depth or (number and not is_full and random.random() < 0.3):
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                votes += [
                    (tree, number, each, random.uniform(low, 1) / trees) for each in targets(tree)
                ]
            else:
                test = (
                    f"BRANCH_{random.choice(MODES)}",
                    random.integers(4),
                    random.choice([-0.5, 0, 0.5]),
                )
                nodes.append(
                    (tree, number, *test, len(levels), len(levels) + 1, random.integers(2))
                )
                levels += [level + 1] * 2
    names = (
        "treeids nodeids modes featureids values truenodeids falsenodeids missing_value_tracks_true"
    )
    columns = {
        f"nodes_{name}": each
        for name, each in zip(names.split(), zip(*nodes, strict=True), strict=True)
    }
    names = ["treeids", "nodeids", "ids", "weights"]
    return columns | {
        f"{prefix}_{name}": each for name, each in zip(names, zip(*votes, strict=True), strict=True)
    }


@examples(15)
@given(
    seeds,
    st.sampled_from([1, 3]),
    st.sampled_from(["SUM", "AVERAGE", "MIN", "MAX"]),
    st.sampled_from(TRANSFORMS),
)
def test_regressors(random, count, function, transform):
    targets = random.choice([lambda tree: [tree % count], lambda _: range(count)])
    base = {"base_values": random.normal(size=count)} if random.integers(2) else {}
    settings = {"n_targets": count, "aggregate_function": function, "post_transform": transform}
    assert_alike(
        model("TreeEnsembleRegressor", **forest(random, "target", targets), **settings, **base)
    )


@pytest.mark.skipif(OLD_ONNXRUNTIME, reason="it treats two classes in another way")
@examples(30)
@given(
    seeds,
    st.sampled_from([(2, 1), (2, 2), (3, 3)]),
    st.sampled_from(TRANSFORMS),
    st.sampled_from([-1, 0]),
)
def test_classifiers(random, classes, transform, low):
    (labels, voted), is_dense = classes, random.integers(2)
    trees = forest(
        random, "class", lambda tree: range(voted) if is_dense else [tree % voted], low=low
    )
    base = (
        {"base_values": random.normal(size=random.choice([voted, labels])) / 4}
        if random.integers(2)
        else {}
    )
    settings = {"classlabels_int64s": [7, 2, 5][:labels], "post_transform": transform}
    assert_alike(model("TreeEnsembleClassifier", ("label", "scores"), **trees, **settings, **base))


def test_the_probit():
    trees = forest(np.random.default_rng(1), "target", lambda _: [0], low=0.1)
    assert_alike(model("TreeEnsembleRegressor", **trees, n_targets=1, post_transform="PROBIT"))


@needs_rtx
@pytest.mark.parametrize(("trees", "depth"), [(500, 8), (2, 18)])
def test_a_large_or_deep_forest_builds_in_linear_space(trees, depth):
    columns = forest(
        np.random.default_rng(4), "target", lambda tree: [tree % 3], trees, depth, trees > 2
    )
    result = assert_alike(model("TreeEnsembleRegressor", **columns, n_targets=3), build=True)
    assert result.evidence.build.status == "passed"
    assert result.model.ByteSize() < 32 * len(columns["nodes_modes"]) + 30000


@needs_rtx
@pytest.mark.parametrize("function", range(4))
def test_the_ensemble_of_version_5_with_sets(function):
    def tensor(values, dtype="f"):
        return numpy_helper.from_array(np.array(values, dtype))

    original = model(
        "TreeEnsemble", version=5, n_targets=2, aggregate_function=function, tree_roots=[0, 3],
        nodes_modes=tensor([6, 0, 6, 3], "B"), nodes_featureids=[0, 1, 2, 3], nodes_splits=tensor([0, 0.25, 0, 0]),
        nodes_truenodeids=[1, 0, 2, 4], nodes_trueleafs=[0, 1, 1, 1], nodes_falsenodeids=[2, 1, 3, 5],
        nodes_falseleafs=[0, 1, 1, 1], nodes_missing_value_tracks_true=[0, 1, 0, 1],
        membership_values=tensor([0, -1, 1, np.nan, 1, np.nan]),
        leaf_targetids=[0, 1, 0, 1, 0, 0], leaf_weights=tensor([1, 2, 3, 4, -5, 6]),
    )  # fmt: skip
    # onnxruntime rounds a value before it looks for it in a set.
    assert assert_alike(original, np.round(X), build=True).evidence.build.status == "passed"


def test_a_forest_that_is_broken_is_named_as_such():
    columns = forest(np.random.default_rng(1), "target", lambda _: [0])
    columns["nodes_truenodeids"] = [99, *columns["nodes_truenodeids"][1:]]
    broken = model("TreeEnsembleRegressor", **columns, n_targets=1)
    [error] = onnxdoc.check(broken, target="rtx", ignore="untyped-output").errors
    assert "do not fit together" in error.no_fix
    assert "plugin" not in error.message + error.help


FINITE = np.random.default_rng(1).normal(size=(40, 4)).astype("f")


@examples(20)
@given(
    seeds,
    st.sampled_from(["LINEAR", "POLY", "RBF", "SIGMOID"]),
    st.sampled_from([0, 2, 3, 4]),
    st.booleans(),
)
def test_support_vector_machines(random, kernel, classes, flag):
    vectors, pairs = 2 * max(classes, 2), max(classes * (classes - 1) // 2, 1)
    shared = {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": random.normal(size=vectors * 4),
        "coefficients": random.normal(size=vectors * max(classes - 1, 1)) / 3,
        "rho": random.normal(size=pairs),
    }
    if not classes:
        assert_alike(
            model("SVMRegressor", n_supports=vectors, one_class=int(flag), **shared), FINITE
        )
        return
    shared |= {"prob_a": -random.random(pairs), "prob_b": random.normal(size=pairs)} if flag else {}
    shared |= {"classlabels_ints": [7, 2, 5, 1][:classes], "vectors_per_class": [2] * classes}
    transform = random.choice(TRANSFORMS[:3])
    assert_alike(
        model("SVMClassifier", ("label", "scores"), post_transform=transform, **shared), FINITE
    )


WHOLE = np.arange(-8, 12).reshape(5, 4)


@needs_rtx
@pytest.mark.parametrize(
    ("original", "x"),
    [
        (model("OneHotEncoder", cats_int64s=[3, -1, 0]), np.float32(WHOLE / 2)),
        (
            model(
                "LabelEncoder",
                kind=7,
                keys_int64s=[9, -3, 4, 0, 7],
                values_floats=[1.5, 2, 3, 4, 5],
            ),
            WHOLE,
        ),
        (
            model(
                "LabelEncoder",
                version=4,
                keys_floats=[0.5, np.nan],
                values_int64s=[4, 8],
                default_int64=2,
            ),
            X,
        ),
        (model("FeatureVectorizer", inputs="xxx", inputdimensions=[4, 2, 6]), FINITE),
        (
            model("SVMRegressor", coefficients=[1.0, 2, 3, 4], rho=[0.5], kernel_params=[0.0] * 3),
            FINITE,
        ),
        (
            model(
                "SVMClassifier",
                "ab",
                coefficients=FINITE[:3].ravel(),
                rho=[0.5],
                kernel_params=[0.0] * 3,
                classlabels_ints=[4, 5, 6],
            ),
            FINITE,
        ),
    ],
    ids=lambda each: each.graph.node[0].op_type if hasattr(each, "graph") else "",
)
def test_the_other_operators_build(original, x):
    assert assert_alike(original, x, build=True).evidence.build.status == "passed"


def test_the_first_class_wins_a_tie():
    columns = forest(np.random.default_rng(2), "class", lambda _: [0], trees=20)
    count = len(columns["class_ids"])
    columns |= {"class_ids": np.arange(count) * 7 // 2 % 3, "class_weights": [0.05] * count}
    original = model("TreeEnsembleClassifier", "ab", **columns, classlabels_int64s=[7, 2, 5])
    scores = np.sort(run(original, {"x": X})[1])
    assert (scores[:, 1] == scores[:, 2]).any()
    assert_alike(original)


def test_either_class_of_a_tie_passes_and_no_other():
    def voting(weight):
        columns = forest(np.random.default_rng(2), "class", lambda _: [0], trees=2)
        columns["class_weights"] = [weight] * len(columns["class_ids"])
        return model("TreeEnsembleClassifier", "ab", **columns, classlabels_int64s=[7, 2])

    def status(*weights):
        return onnxdoc.verify(*map(voting, weights), inputs={"x": X}).evidence.parity.status

    assert status(0.25, 0.2500001) == "passed"
    assert status(0.24999, 0.25001) == "failed"


def test_a_forest_whose_scores_stay_in_a_map_is_verified():
    result = fix(FIXTURES / "lightgbm.onnx", "trt-10.14")
    assert result.evidence.parity.status == "passed"
    assert [each.rule for each in result.errors] == ["map-output"]
