"""Masked assignment becomes Where only where that is valid."""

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

MASKED_ROWS = """g (float[N,4] x) => (float[N,4] y)
    <float zero = {0}, int64 first = {0}, float[4,4] w, float[4] b> {
    column = Gather<axis=1>(x, first)  mask = Greater(column, zero)
    found = NonZero(mask)  places = Transpose(found)  v0 = GatherND(x, places)
    %s
    y = ScatterND(x, places, v%d) }"""
ROW_BY_ROW = [
    "Relu(V)",
    "Mul(V, b)",
    "MatMul(V, w)",
    "Softmax<axis=1>(V)",
    "Add(V, v0)",
    "Div(V, v0)",
]
ACROSS_ROWS = ["Softmax<axis=0>(V)", "CumSum(V, first)", "LpNormalization<axis=0>(V)"]


def masked(steps):
    body = "  ".join(f"v{at + 1} = {step.replace('V', f'v{at}')}" for at, step in enumerate(steps))
    return parse(MASKED_ROWS % (body, len(steps)))


@examples(40)
@given(
    st.lists(st.sampled_from(ROW_BY_ROW), min_size=1, max_size=4),
    st.sampled_from(["rtx", "trt-8.4"]),
)
def test_work_on_selected_rows_is_done_on_all(steps, target):
    original = masked(steps)
    fixed = fix(original, target).model
    assert "NonZero" not in ops(fixed)
    some = np.random.default_rng(3).normal(size=(7, 4)).astype("f")
    # Rows that are not selected may make NaN, which must not reach the result.
    for x in (some, np.abs(some), some * (some[:, :1] > 0)):
        assert_close(run(original, {"x": x}), run(fixed, {"x": x}))


@pytest.mark.parametrize("step", ACROSS_ROWS)
def test_work_that_mixes_the_selected_rows_leaves_the_others_out(step):
    original = masked(["Relu(V)", step])
    result = fix(original)
    assert result.ok
    assert_same_results(original, result.model, {"x": (7, 4)})


def test_the_output_whose_size_depends_on_data_is_named():
    model = parse("""g (float[N] x) => (float[N] same, float[?] kept) <float zero = {0}> {
        same = Relu(x)  mask = Greater(x, zero)
        found = NonZero(mask)  places = Transpose(found)  kept = GatherND(x, places) }""")
    [error] = onnxdoc.check(model, target="rtx").errors
    assert error.values["outputs"] == ["kept"]
    assert error.help.endswith("--outputs=x,same")
    assert onnxdoc.check(model, target="trt-10.3").ok


@needs_rtx
def test_the_exported_masked_assignment_builds():
    original = onnx.load(FIXTURES / "torch-legacy-masked-assign.onnx")
    result = fix(original, build=True)
    assert result.evidence.build.status == "passed"
    assert_same_results(original, result.model)


@needs_rtx
def test_a_scikit_learn_pipeline_needs_the_flag_for_its_map():
    path = FIXTURES / "skl2onnx-scaler-logreg.onnx"
    assert "map-output" in rule_ids(fix(path).errors)
    result = fix(path, build=True, allow_interface_change=True, shapes="X:50x4")
    assert result.evidence.build.status == "passed"
    feeds = {"X": np.random.default_rng(2).normal(3, 2, (7, 4)).astype("f")}
    labels, maps = run(path, feeds)
    assert_close(
        [labels, np.float32([list(row.values()) for row in maps])], run(result.model, feeds)
    )
