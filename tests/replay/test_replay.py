"""The replay rung, with the rules that know a misread switched off."""

import numpy as np
import onnx
import pytest

import onnxdoc
from onnxdoc.pipeline.reading import read_index
from onnxdoc.target.catalog import TARGETS
from onnxdoc.verification import replay
from onnxdoc.verification.runtime.extraction import Runnable
from support import FIXTURES, assert_same_results, needs_rtx, parse, rule_ids

pytestmark = needs_rtx
MISREADS = sorted((FIXTURES / "misreads").glob("*.onnx"))
TRILU = "g (float[3,3] x) => (y) { r = Relu(x) [cut] t = Trilu(r) y = Neg(t) }"


def build(model, target="rtx", **options):
    return onnxdoc.build(model, target=target, ignore="misreads", **options)


@pytest.mark.parametrize("path", MISREADS, ids=lambda path: path.stem)
def test_a_misread_is_caught_and_repaired_with_no_rule(path):
    result = onnxdoc.fix(path, target="rtx", ignore="misreads")
    assert set(rule_ids(result.applied)) == {"repair-by-trial"}
    assert "differently from ONNX" in result.applied[0].fix.description or "where ONNX gives" in (
        result.applied[0].fix.description
    )
    assert (result.ok, result.evidence.replay.status) == (True, "passed")
    assert_same_results(onnx.load(path), result.model)


@pytest.mark.parametrize("path", MISREADS, ids=lambda path: path.stem)
def test_check_knows_the_same_misread(path):
    assert onnxdoc.check(path, target="rtx").errors


def test_a_difference_is_traced_to_its_node_with_both_values(tmp_path):
    x, engine = np.arange(1, 10, dtype=np.float32).reshape(3, 3), tmp_path / "wrong.engine"
    result = build(parse(TRILU), inputs={"x": x}, engine=engine)
    [error] = result.errors
    assert (error.rule, error.nodes, error.tensors) == ("replay-mismatch", ("cut",), ("t",))
    assert error.values == {"expected": "0", "actual": "8"}
    assert (result.evidence.build.status, result.evidence.replay.status) == ("passed", "failed")
    assert not engine.exists()


def test_a_misread_in_a_branch_is_traced_into_it():
    model = parse("""g (float[3,3] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (r) { [cut] r = Trilu(x) },
                   else_branch = b () => (s) { s = Neg(x) }> }""")
    [error] = build(model).errors
    assert (error.nodes, error.subgraph.endswith("then_branch")) == (("cut",), True)


def test_a_misread_that_cannot_be_repaired_is_an_error():
    result = onnxdoc.fix(parse(TRILU), target="rtx", ignore="misreads", trial_budget=0)
    assert (result.exit_code, rule_ids(result.errors)) == (1, ["replay-mismatch"])


def test_a_stand_in_warns_of_a_misread_and_fix_repairs_it():
    result = build(parse(TRILU), "trt-10.3")
    assert [(each.rule, each.severity) for each in result.findings] == [
        ("replay-mismatch", "warning")
    ]
    assert result.evidence.replay.status == "inconclusive"
    fixed = onnxdoc.fix(parse(TRILU), target="trt-10.3", ignore="misreads")
    assert rule_ids(fixed.applied) == ["repair-by-trial"]


def test_the_rung_can_be_required():
    model = parse("g (float[3] x) => (y) { y = Relu(x) }")
    assert onnxdoc.fix(model, target="rtx", require="replay").ok
    assert not onnxdoc.fix(model, target="rtx", require="replay", build=False).ok


def test_what_cannot_be_replayed_is_named_and_the_rest_is_judged():
    text = "g (float[3,3] x) => (y, z) { [noise] y = RandomUniformLike(x) z = %s(x) }"
    rung = build(parse(text % "Relu")).evidence.replay
    assert (rung.status, "'noise'" in rung.detail) == ("inconclusive", True)
    assert build(parse(text % "Trilu")).evidence.replay.status == "failed"


def test_an_underflow_that_the_builder_may_fuse_away_is_not_blamed():
    x = np.array([[0, 1, 300]], np.float32)
    result = build(parse("g (float[1,3] x) => (y) { y = LogSoftmax(x) }"), inputs={"x": x})
    assert (result.ok, result.evidence.replay.status) == (True, "inconclusive")


def test_the_rounding_of_interpolated_integers_is_not_blamed():
    model = parse("""g (int8[1,1,6,9] x) => (y) <float[4] s = {1, 1, 1.5, 2}> {
        y = Resize<mode="linear">(x, "", s) }""")
    x = np.random.default_rng(0).integers(0, 4, (40, 1, 1, 6, 9), np.int8)
    rung = build(model, inputs=[{"x": each} for each in x]).evidence.replay
    assert (rung.status, "interpolated integers" in rung.detail) == ("inconclusive", True)


@pytest.mark.parametrize("x", [[40000, 40000, 3], [70000, 1, 1]])
@pytest.mark.parametrize(
    "body",
    [
        "y = ReduceSumSquare(x)",
        """y = If(c) <then_branch = a () => (r) { s = ReduceSumSquare(x) r = Cast<to=1>(s) },
                      else_branch = b () => (u) { t = ReduceMax(x) u = Cast<to=1>(t) }>""",
    ],
)
def test_an_integer_overflow_is_not_blamed(body, x):
    model = parse(f"g (int32[3] x, bool c) => (y) {{ {body} }}")
    rung = build(model, inputs={"x": np.int32(x), "c": np.array(True)}).evidence.replay
    assert (rung.status, "overflows its integer type" in rung.detail) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("step", "x"), [("Reciprocal", [-12.26, -14, -15]), ("Cast<to=6>", [17, 17.2, 20])]
)
def test_the_rough_ends_of_onnxruntimes_sigmoid_are_not_blamed_in_a_branch(step, x):
    model = parse(f"""g (float[3] x, bool c) => (y) {{
        y = If(c) <then_branch = a () => (r) {{ s = Sigmoid(x) r = {step}(s) }},
                   else_branch = b () => (t) {{ t = {step}(x) }}> }}""")
    inputs = {"x": np.float32(x), "c": np.array(True)}
    assert build(model, inputs=inputs).evidence.replay.status == "passed"


def test_past_its_limit_the_replay_says_that_it_did_not_run(monkeypatch):
    monkeypatch.setattr(replay, "REPLAY_BYTES", 100)
    rung = build(
        parse("g (float[2,8] x) => (y) <float[8,8] w> { y = MatMul(x, w) }")
    ).evidence.replay
    assert (rung.status, "limit" in rung.detail) == ("not run", True)


def test_a_large_model_is_judged_at_its_outputs_and_then_traced(monkeypatch):
    monkeypatch.setattr(replay, "_SMALL_BYTES", -1)
    assert build(parse(TRILU.replace("Trilu", "Abs"))).evidence.replay.detail.startswith("1 sample")
    assert build(parse(TRILU)).errors[0].nodes == ("cut",)


def test_values_whose_size_depends_on_data_count_towards_the_limit():
    model = parse("""g (float[4] x) => (y) <float zero = {0}, float one = {1}> {
        n = ReduceSum<keepdims=0>(x)  long = Range(zero, n, one)  bent = Sin(long)  y = ReduceMax(bent) }""")
    part = Runnable(read_index(model, TARGETS["rtx"]))
    sizes = replay._watched(part, {"x": np.full(4, 250, "f")})
    assert {value.name: size for value, size in sizes.items()} == {
        "n": 1,
        "long": 1000,
        "bent": 1000,
        "y": 1,
    }
    assert [value.name for value in replay._within(sizes, part.results(), 1500)] == [
        "n",
        "long",
        "y",
    ]
