"""Whole models as onnxruntime's quantizers and optimizers write them."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from benchmarks.real_models import derived
from onnxdoc.analysis.index import Index
from onnxdoc.files.reader import read_model
from onnxdoc.verification.difference import FLOAT32_TOLERANCE
from onnxdoc.verification.piecewise import pieces
from random_nodes import Draft
from support import examples, fix, needs_rtx, ops, parse, random_feeds, rule_ids, run

SHAPES = "x:2x3x16x16"


@pytest.fixture
def cnn(tmp_path):
    return derived.network(derived.CNN, tmp_path / "cnn.onnx")


def quantized(cnn, **options):
    return derived.statically_quantized(cnn, cnn.with_name("q.onnx"), (2, 3, 16, 16), **options)


def drift(path, fixed):
    """On a shape that the fix was not told of, as a share of the output's range."""
    feeds = random_feeds(fixed, {"x": (3, 3, 12, 20)})
    [expected], [actual] = run(path, feeds), run(fixed, feeds)
    return np.abs(expected - actual).max() / np.abs(expected).max()


@needs_rtx
def test_folding_the_biases_keeps_int8(cnn):
    path = quantized(cnn, symmetric=True, per_channel=True)
    result = fix(path, build=True, shapes=SHAPES)
    assert result.evidence.build.status == "passed"
    assert set(rule_ids(result.applied)) == {"quantized-type"}
    assert ops(result.model).count("QuantizeLinear") == ops(onnx.load(path)).count("QuantizeLinear")
    assert drift(path, result.model) == 0


@needs_rtx
@pytest.mark.parametrize("levels", ["QInt8", "QUInt8"])
def test_asymmetric_levels_are_exact_in_float_and_say_what_is_lost(cnn, levels):
    path = quantized(cnn, levels=levels)
    result = fix(path, build=True, shapes=SHAPES)
    assert result.evidence.build.status == result.evidence.parity.status == "passed"
    assert any("INT8 speed is lost" in (each.fix.cost or "") for each in result.applied)
    assert drift(path, result.model) == 0


@needs_rtx
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_allow_lossy_keeps_int8_and_measures_the_drift(cnn, form):
    path = quantized(cnn, levels="QUInt8", form=form, reduce_range=True)
    result = fix(path, build=True, shapes=SHAPES, allow_lossy=True)
    assert result.evidence.build.status == "passed"
    assert "QuantizeLinear" in ops(result.model)
    assert result.evidence.parity.errors["y"] > 0
    assert 0 < drift(path, result.model) < 0.1


@needs_rtx
@pytest.mark.parametrize("levels", ["QInt8", "QUInt8"])
def test_a_dynamically_quantized_lstm_is_verified_on_any_cpu(tmp_path, levels):
    source = derived.network(derived.OCR, tmp_path / "ocr.onnx")
    path = derived.dynamically_quantized(source, tmp_path / "q.onnx", levels)
    result = fix(path, build=True, shapes="x:1x1x8x32")
    assert result.evidence.build.status == result.evidence.parity.status == "passed"


@pytest.mark.parametrize("activations", ["uint8", "int8"])
def test_the_reference_does_not_saturate(activations):
    model = parse(f"""g ({activations}[2,64] x) => (int32[2,2] y)
        <int8[64,2] w = {{{",".join(["127", "-128"] * 64)}}}> {{ y = MatMulInteger(x, w) }}""")
    x = np.full((2, 64), np.iinfo(activations).max, activations)
    result = fix(model, inputs={"x": x})
    assert result.evidence.parity.status == "passed"
    assert run(result.model, {"x": x})[0][0].tolist() == [
        64 * int(x.max()) * w for w in (127, -128)
    ]


@needs_rtx
def test_an_optimized_model_is_decomposed(cnn):
    path = derived.optimized(cnn, cnn.with_name("optimized.onnx"))
    result = fix(path, build=True, shapes=SHAPES)
    assert "FusedConv" in ops(onnx.load(path))
    assert result.evidence.build.status == "passed"
    assert drift(path, result.model) < 1e-5


def test_the_blocked_layout_sends_the_user_to_the_original(cnn):
    path = derived.optimized(cnn, cnn.with_name("blocked.onnx"), "ALL")
    if "ReorderOutput" not in ops(onnx.load(path)):
        pytest.skip("onnxruntime has no NCHWc layout for this CPU")
    [error] = onnxdoc.check(path, target="rtx", select="nchwc-layout").errors
    assert error.fix is None
    assert "original" in error.help + error.no_fix


@examples(30)
@given(seed=st.integers(0, 10**6), dynamic=st.booleans())
def test_any_pair_is_rewritten_exactly(seed, dynamic):
    d = Draft(np.random.default_rng(seed), dynamic)
    dtype, count = d.pick("uint8", "int8", "uint16", "int16"), d.pick((), (3,))
    zero = np.full(count, d.pick(0, 128 if dtype[0] == "u" else -7, 9), dtype)
    d.constant(d.random.uniform(0.005, 0.03, count), "f"), d.constant(zero)
    between = d.pick("Identity(q)", "Transpose<perm=[2,1,0]>(q)", "Concat<axis=0>(q, q)")
    model = parse(
        f"""g (float[N,3,4] x) => (float[?,3,?] y) {{
            q = QuantizeLinear(x, c0, c1)  moved = {between}  y = DequantizeLinear(moved, c0, c1) }}""",
        opset=21,
    )
    model.graph.initializer.extend(d.constants)
    result = fix(model, d.pick("rtx", "trt-10.3"))
    assert result.ok, result.reasons
    feeds = {"x": d.floats(5, 3, 4) * 2}
    np.testing.assert_array_equal(run(result.model, feeds), run(model, feeds))


TIES = """g (uint8[N,64] x) => (uint8[N,64] y)
    <float s = {0.1}, float half = {0.05}, uint8 z = {9}, uint8 b = {10}> {
    %s }"""


def tying_chain():
    """Each sum lies between two levels, so the two models drift apart by a level a node."""
    names = ["x", *(f"v{step}" for step in range(40)), "y"]
    steps = (
        f"{y} = com.microsoft.QLinearAdd({x}, s, z, b, half, z, s, z)" for x, y in pairwise(names)
    )
    return parse(TIES % " ".join(steps))


def test_rounding_that_compounds_is_compared_piece_by_piece():
    result = fix(tying_chain())
    assert result.ok
    assert result.evidence.parity.status == "passed"


def test_a_wrong_rewrite_does_not_hide_in_the_rounding(cnn, monkeypatch):
    from onnxdoc_rules._shared.lowerings import integer_operators

    monkeypatch.setattr(integer_operators, "_bias", lambda *_: None)
    model = quantized(cnn, form="QOperator", levels="QUInt8")
    result = onnxdoc.fix(model, target="rtx", build=False, inputs=random_feeds(onnx.load(model)))
    assert "QLinearConv" in ops(result.model)
    assert result.rolled_back


def test_fp16_attention_keeps_its_scores_in_float32():
    d = Draft(np.random.default_rng(0), dynamic=True)
    inputs = [d.live(d.floats(2, 24, 64, dtype="e") * 4, [2]) for _ in "qkv"]
    result = fix(d.foreign("MultiHeadAttention", inputs, num_heads=2), inputs=d.feeds)
    assert result.evidence.parity.status == "passed"


def test_fp16_rounding_inside_a_decomposition_is_no_mismatch():
    d = Draft(np.random.default_rng(0), dynamic=False)
    weights = [d.constant(d.floats(*shape), "e") for shape in ((64, 192), (192,))]
    original = d.foreign(
        "Attention", [d.live(d.floats(2, 24, 64, dtype="e")), *weights], num_heads=2
    )
    old, new = (Index(read_model(each)) for each in (original, fix(original).model))
    [piece] = pieces(old, new, [d.feeds], FLOAT32_TOLERANCE)
    assert piece.matches
