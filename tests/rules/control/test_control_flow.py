"""Branches, loops and sequences."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from support import (
    FIXTURES,
    assert_close,
    assert_same_results,
    examples,
    fix,
    needs_rtx,
    ops,
    parse,
    rule_ids,
    run,
)


def rescued(model, **options):
    result = fix(model, build=True, **options)
    assert result.ok, result.reasons
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    return result.model


@needs_rtx
@pytest.mark.parametrize(
    ("name", "built_for", "unseen"),
    [
        ("tf2onnx-lstm-maskzero-op13", "x:2x20", (5, 20)),
        ("torch-legacy-list-append-loop", "x:6x2x8", (11, 2, 8)),
    ],
)
def test_exported_loops_are_rescued(name, built_for, unseen):
    original = onnx.load(FIXTURES / f"{name}.onnx")
    assert not onnxdoc.check(original, target="rtx").ok
    fixed = rescued(original, shapes=built_for)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(original.graph.input[0].type.tensor_type.elem_type)
    feeds = {"x": np.random.default_rng(5).integers(0, 9, unseen).astype(dtype)}
    assert_close(run(original, feeds), run(fixed, feeds))


def branching(condition, x="N,3"):
    return parse(f"""g (float[{x}] x) => (float[?,3] y) <int64 zero = {{0}}, int64 one = {{1}},
        int64 two = {{2}}, int64 three = {{3}}, float limit = {{99}}> {{
        shape = Shape(x)  rank = Size(shape)  rows = Gather(shape, zero)  columns = Gather(shape, one)
        top = ReduceMax<keepdims=0>(x)
        c = {condition}
        y = If(c) <then_branch = a () => (r) {{ r = Relu(x) }}, else_branch = b () => (r) {{ r = Neg(x) }}>
    }}""")


@pytest.mark.parametrize(
    ("condition", "left"),
    [
        ("Equal(rank, two)", "Relu"),
        ("Greater(columns, three)", "Neg"),
        ("Less(rows, zero)", "Neg"),
        ("Equal(rows, rows)", "Relu"),
    ],
)
def test_a_proved_branch_is_inlined(condition, left):
    original = branching(condition)
    fixed = fix(original).model
    assert ops(fixed).count(left) == 1
    assert "If" not in ops(fixed)
    assert_same_results(original, fixed)


@pytest.mark.parametrize("condition", ["Less(top, limit)", "Greater(rows, one)"])
def test_a_branch_that_every_sample_takes_is_not_proved(condition):
    original = branching(condition)
    assert fix(original, shapes="x:4x3").model == original


def test_fixed_sizes_decide_a_branch():
    fixed = fix(branching("Greater(rows, one)"), shapes="x:4x3", static_shapes=True).model
    assert "If" not in ops(fixed)


@needs_rtx
def test_a_pin_decides_nested_branches_that_reuse_names():
    original = parse("""g (float[N,4] x, int64 rate) => (float[N,4] y) <int64 high = {16}, float[3] w> {
        c = Equal(rate, high)
        y = If(c) <
            then_branch = a () => (r) { t = Relu(x)
                r = If(c) <then_branch = b () => (s) { s = Neg(t) }, else_branch = d () => (s) { s = Abs(t) }> },
            else_branch = e () => (r) { t = Mul(x, w)  r = Relu(t) }> }""")
    assert "invalid-branch" in rule_ids(onnxdoc.check(original, target="rtx").errors)
    x = np.float32([[1, -2, 3, -4]])
    assert_close([-np.maximum(x, 0)], run(rescued(original, pin="rate=16"), {"x": x}))


@examples(30)
@given(
    start=st.integers(-3, 3),
    step=st.integers(1, 3),
    test=st.sampled_from(
        ["Less(next, limit)", "LessOrEqual(next, limit)", "Greater(limit, k)", "Less(i, limit)"]
    ),
)
def test_the_derived_trip_count_is_right_for_any_limit(start, step, test):
    original = parse(f"""g (float[2] x, int64 limit) => (float[?,2] y)
        <int64 k0 = {{{start}}}, int64 d = {{{step}}}> {{
        go = Less(k0, limit)
        last, y = Loop("", go, k0) <body = b (int64 i, bool c, int64 k) => (bool more, int64 next, float[2] row) {{
            next = Add(k, d)  more = {test}  f = Cast<to=1>(k)  row = Mul(x, f) }}> }}""")
    result = fix(original)
    assert "loop-without-trip-count" in rule_ids(result.applied)
    for limit in range(start + 1, 12):
        feeds = {"x": np.float32([1, 2]), "limit": np.array(limit)}
        assert_close(run(original, feeds), run(result.model, feeds))


def test_a_loop_that_data_ends_gets_no_trip_count():
    model = parse("""g (float x) => (float[?] y) <bool go = {1}, float limit = {99}> {
        last, y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool more, float w, float out) {
            a = Abs(v)  w = Exp(a)  more = Less(w, limit)  out = Identity(w) }> }""")
    [error] = onnxdoc.check(model, target="rtx").errors
    assert error.fix is None


LIST_LOOP = """g (float[T,B,4] x) => (%s y)
    <bool go = {1}, int64 first = {0}, int64 last = {-1}, int64 one = {1}> {
    shape = Shape(x)  n = Gather(shape, first)  head = Gather(x, first)
    steps = SplitToSequence<keepdims=0>(x, one)
    start = %s
    list = Loop(n, go, start) <body = b (int64 i, bool c, seq(float) old) => (bool more, seq(float) new) {
        more = Identity(c)  row = SequenceAt(steps, i)
        %s }>
    y = %s }"""


APPEND = "new = SequenceInsert(old, row)"
APPEND_TWO = "r = Relu(row)  half = SequenceInsert(old, r)  new = SequenceInsert(half, row)"
READ_LAST = "end = SequenceAt(old, last)  sum = Add(end, row)  new = SequenceInsert(old, sum)"


@needs_rtx
@pytest.mark.parametrize(
    ("declared", "start", "body", "reader"),
    [
        ("float[?,?,?]", "SequenceEmpty()", APPEND, "ConcatFromSequence<axis=1, new_axis=1>(list)"),
        ("float[?,?]", "SequenceEmpty()", APPEND, "ConcatFromSequence<axis=-1>(list)"),
        ("float[?,?]", "SequenceConstruct(head)", APPEND_TWO, "ConcatFromSequence<axis=0>(list)"),
        ("float[?,?]", "SequenceConstruct(head)", READ_LAST, "SequenceAt(list, last)"),
    ],
)
def test_lists_become_scan_outputs(declared, start, body, reader):
    original = parse(LIST_LOOP % (declared, start, body, reader))
    fixed = rescued(original, min_shapes="x:1x1x4", max_shapes="x:9x3x4")
    assert not [op for op in ops(fixed) if "Sequence" in op]
    assert_same_results(original, fixed, {"x": (7, 2, 4)})


@examples(20)
@given(
    st.integers(-3, 2),
    st.sampled_from(["", ", two", ", sizes"]),
    st.sampled_from(["N,5,5", "5,5,5"]),
    st.integers(-2, 1),
)
def test_split_to_sequence_becomes_slices(axis, split, dims, position):
    original = parse(f"""g (float[{dims}] x) => (float[?,?,?] y, int64 n)
        <int64 two = {{2}}, int64[2] sizes = {{1,4}}, int64 at = {{{position}}}> {{
        parts = SplitToSequence<axis={axis}>(x{split})  y = SequenceAt(parts, at)  n = SequenceLength(parts) }}""")
    result = fix(original, shapes="x:5x5x5")
    assert result.ok, result.reasons
    assert_same_results(original, result.model, {"x": (5, 5, 5)})


def test_a_cache_that_grows_and_is_read_is_diagnosed():
    model = parse("""g (float[1,2] x) => (float[?,2] y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[?,2] v) => (bool more, float[?,2] w) {
            more = Identity(c)  top = ReduceMax<axes=[0]>(v)  w = Concat<axis=0>(v, top) }> }""")
    [error] = onnxdoc.check(model, target="rtx").errors
    assert (error.rule, error.fix) == ("changing-loop-shape", None)
    assert "1x2 to 2x2" in error.message
