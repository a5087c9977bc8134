"""What symbolic propagation claims must be what onnxruntime computes."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from onnxdoc.analysis.index import Index
from onnxdoc.files.reader import read_model
from support import examples, parse, run

# Each takes a tensor V of rank 3 to another, O. Names that start with T are its own.
STEPS = [
    "O = Transpose<perm=[2,0,1]>(V)",
    "O = Concat<axis=1>(V, V)",
    "O = Add(V, V)",
    "O = Pad(V, pads)",
    "O = Tile(V, repeats)",
    "O = Slice(V, one, far, one)",
    "O = Slice(V, back, far, two)",
    "O = Slice(V, zero, far, zero, two)",
    "O = Reshape(V, flat)",
    "O = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1]>(V)",
    "O = ReduceMax<axes=[1]>(V)",
    "T1 = Transpose<perm=[0,2,1]>(V)  O = MatMul(V, T1)",
    "T1 = Shape(V)  T2 = Gather(T1, turned)  O = Reshape(V, T2)",
    "T1 = Shape(V)  T2 = Add(T1, one)  T3 = Div(T2, two)  O = ConstantOfShape(T3)",
    "T1 = Shape(V)  T2 = Max(T1, two)  O = ConstantOfShape(T2)",
    "T1 = Shape(V)  T2 = Equal(T1, two)  T3 = Where(T2, one, T1)  O = ConstantOfShape(T3)",
]
CONSTANTS = """int64[6] pads = {0,1,0,0,0,2}, int64[3] repeats = {1,2,1}, int64[3] flat = {0,-1,1},
    int64[3] turned = {1,2,0}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2},
    int64[1] back = {-2}, int64[1] far = {9223372036854775807}"""


@examples(150)
@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=5), st.integers(2, 5), st.integers(6, 9)
)
def test_sizes_and_their_equalities_hold(steps, rows, columns):
    body = "\n".join(
        step.replace("T1", f"a{at}").replace("T2", f"b{at}").replace("T3", f"c{at}")
        .replace("(V", f"(v{at}").replace(" V", f" v{at}").replace("O =", f"v{at + 1} =")
        for at, step in enumerate(steps)
    )  # fmt: skip
    names = [f"v{at + 1}" for at in range(len(steps))]
    outputs = ", ".join(f"float[?,?,?] {name}" for name in names)
    model = parse(f"g (float[A,B,4] v0) => ({outputs}) <{CONSTANTS}> {{ {body} }}")
    try:
        results = run(model, {"v0": np.zeros((rows, columns, 4), "f")})
    except Exception:
        return  # an empty tensor reached a node that refuses it
    index = Index(read_model(model))
    known, general, meanings = index.propagated({"v0": (rows, columns, 4)}), index.propagated(), {}
    assert not known.conflicts
    for name, result in zip(names, results, strict=True):
        value = index.graph.values[name]
        assert known.shape(value) == result.shape
        for claim, size in zip(general[value].shape, result.shape, strict=True):
            assert (claim if isinstance(claim, int) else meanings.setdefault(claim, size)) == size


@pytest.mark.parametrize(
    ("corner", "word"),
    [("min_shapes", "minimum"), ("max_shapes", "maximum"), ("opt_shapes", "optimum")],
)
def test_the_reshape_that_breaks_is_named_with_its_corner(corner, word):
    model = parse("""g (float[1,T,6] x) => (float[1,?,3] y) <int64[3] heads = {1,16,3}> {
        r = Relu(x)  [split_heads] y = Reshape(r, heads) }""")
    profile = dict.fromkeys(("min_shapes", "opt_shapes", "max_shapes"), "x:1x8x6")
    assert onnxdoc.check(model, target="rtx", **profile).ok
    profile[corner] = "x:1x4x6" if corner == "min_shapes" else "x:1x12x6"
    if corner == "opt_shapes":
        profile["max_shapes"] = profile[corner]
    [error] = onnxdoc.check(model, target="rtx", **profile).errors
    assert (error.rule, error.nodes) == ("frozen-size", ("split_heads",))
    assert word in error.message


def test_a_computed_reshape_is_not_frozen():
    model = parse("""g (float[N,T,6] x) => (float[?,?,2,3] y) <int64[2] heads = {2,3}> {
        front = Shape<end=2>(x)  shape = Concat<axis=0>(front, heads)  y = Reshape(x, shape) }""")
    onnx.checker.check_model(model)
    assert not onnxdoc.check(
        model, target="rtx", min_shapes="x:1x1x6", max_shapes="x:8x99x6"
    ).findings


def test_types_are_known_after_a_group_normalization():
    text = """g (float[2,4,3,3] x) => (y) <float[4] w> {
        normed = GroupNormalization<num_groups=2>(x, w, w)  y = Relu(normed) }"""
    [output] = Index(read_model(parse(text, 21))).outputs
    assert output.inferred_shape == (2, 4, 3, 3)
