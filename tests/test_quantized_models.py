"""Whole models as onnxruntime's quantizers and optimizers write them."""

import numpy as np
import onnx
import pytest
from drafts import Draft
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxdoc
from benchmarks.real_models import derived
from support import fix, needs_rtx, ops, parse, random_feeds, rule_ids, run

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


@settings(max_examples=60)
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
