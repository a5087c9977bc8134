from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from polygraphy.json import save_json

import onnxdoc
from onnxdoc.verification.difference import FLOAT32_TOLERANCE, difference
from support import parse

UNARY = "g (float[N,3] x) => (float[N,3] y) {{ y = {op}(x) }}"


def parity(one, other=None, **options):
    return onnxdoc.verify(one, other or one, **options).evidence.parity


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        ([1e-9, 2e-9], [1e-9, 2.1e-9], False),
        ([1e6, 0.0], [1e6 + 1, 1.0], True),
        ([np.nan, 1.0], [np.nan, 1.0], True),
        ([np.nan, 1.0], [1.0, np.nan], False),
        ([1.0, 1.0], [1.0, np.inf], False),
        ([np.inf, 1.0], [-np.inf, 1.0], False),
        ([-3e38, 1.0], [-3e38, 1.1], False),
        ([1.0], [[1.0]], False),
        ([0.0], [1e-12], False),
    ],
)
def test_values_are_compared_at_their_own_scale(expected, actual, same):
    assert difference(np.float32(expected), np.float32(actual)).within(FLOAT32_TOLERANCE) == same


def test_types_and_integers_must_match_exactly():
    assert not difference(np.int64([1]), np.int32([1])).within(1)
    assert not difference(np.arange(10**5), np.arange(10**5).clip(1)).within(FLOAT32_TOLERANCE)


def test_different_models_fail_with_the_output_named():
    report = onnxdoc.verify(parse(UNARY.format(op="Relu")), parse(UNARY.format(op="Abs")))
    assert report.exit_code == 1
    assert "'y' differs" in report.evidence.parity.detail


def test_different_interfaces_fail():
    other = parse("g (float[N,3] z) => (float[N,3] y) { y = Relu(z) }")
    assert "inputs differ" in parity(parse(UNARY.format(op="Relu")), other).detail


def test_a_fault_at_other_shapes_is_found_even_with_a_square_profile():
    text = "g (float[H,W] x) => (float[?,?] y) {{ {shape}\n y = Reshape(x, s) }}"
    swapped = "t = Transpose(x)\n s = Shape(t)"
    one, other = (parse(text.format(shape=shape)) for shape in ("s = Shape(x)", swapped))
    assert parity(one, other, shapes="x:8x8").status == "failed"


PICKY = {
    "indices": "(int64[N,L] x) => (float[N,L,4] y) <float[3,4] table> { y = Gather(table, x) }",
    "divisor": "(int32[N] x, int32[N] d) => (int32[N] y) { y = Div(x, d) }",
    "logarithm": "(float[N] x) => (float[N] y) { y = Log(x) }",
    "unnamed but equal": "(float[?,?] a, float[?,?] b) => (float[?,?] y) { y = Add(a, b) }",
    "channels": "(float[N,C,H,W] x) => (float[N,4,?,?] y) <float[4,5,3,3] w> { y = Conv(x, w) }",
    "stride": """(float[N,1,H,W] x) => (float[N,1,H,W] y) <float[4] up = {1,1,32,32}> {
        d = MaxPool<kernel_shape=[32,32], strides=[32,32]>(x)\n u = Resize(d, , up)\n y = Add(x, u) }""",
    "hidden size": """(float[N,1,H,W] x) => (float[N,2] y) <float[50176,2] w> {
        f = Flatten(x)\n y = MatMul(f, w) }""",
    "lengths": """(float[T,N,2] x, int32[N] n) => (float[1,N,3] y) <float[1,3,2] w, float[1,3,3] r> {
        all, y = RNN<hidden_size=3>(x, w, r, , n) }""",
    "sequence output": "(float[2,3] x) => (seq(float[2,3]) y) { y = SequenceConstruct(x, x) }",
    "no onnxruntime kernel": "(double[2,3] x) => (double[2,3] y) { y = Acosh(x) }",
}


@pytest.mark.parametrize("name", PICKY)
def test_samples_are_found_for_picky_models(name):
    assert parity(parse(f"g {PICKY[name]}")).status == "passed"


def test_onnx_s_newest_versions_do_not_stop_verification():
    model = parse(UNARY.format(op="Relu"), opset=onnx.defs.onnx_opset_version())
    model.ir_version = onnx.IR_VERSION
    assert "in onnxruntime" in parity(model).detail


def test_outputs_that_ignore_the_inputs_prove_nothing():
    text = "g (float[2,3] x) => (float[2,3] y) <float zero = {{0}}> {{ {v} = {op}(x)\n y = Mul({v}, zero) }}"
    rung = parity(parse(text.format(op="Relu", v="a")), parse(text.format(op="Tanh", v="b")))
    assert rung.status == "inconclusive"


def test_a_model_that_cannot_run_is_inconclusive():
    model = parse("g (float[N] x) => (float[9973] y) <int64[1] s = {9973}> { y = Reshape(x, s) }")
    assert parity(model).status == "inconclusive"
    assert parity(model, shapes="x:9973").status == "passed"


def test_a_declared_giant_is_not_allocated():
    rung = parity(parse("g (float[100000,100000] x) => (float[100000,100000] y) { y = Relu(x) }"))
    assert (rung.status, "too large" in rung.detail) == ("inconclusive", True)


def test_chaotic_rounding_is_measured_and_not_mistaken_for_a_fault():
    text = """g (float[400,500] x) => (float[400,500] y)
        <float a = {{0.3}}, float b = {{7.7}}, float s = {{0.0001}}, float ab = {{2.31}}> {{
        {scaling}\n d = Div(v, s)\n r = Round(d)\n y = Sin(r) }}"""
    stepwise, folded = "u = Mul(x, a)\n v = Mul(u, b)", "v = Mul(x, ab)"
    assert (
        parity(parse(text.format(scaling=stepwise)), parse(text.format(scaling=folded))).status
        != "failed"
    )


def save_samples(folder, form, x):
    path = folder / f"samples.{form}"
    if form == "npz":
        np.savez(path, x=x)
    elif form == "npy":
        np.save(path, x)
    else:
        save_json([{"x": x}], str(path))
    return path


@pytest.mark.parametrize("form", ["npz", "npy", "json"])
def test_the_user_s_samples_are_what_is_compared(tmp_path, form):
    relu, absolute = parse(UNARY.format(op="Relu")), parse(UNARY.format(op="Abs"))
    positive = np.arange(1.0, 16).reshape(5, 3)
    assert parity(relu, absolute, inputs=save_samples(tmp_path, form, positive)).status == "passed"
    assert parity(relu, absolute, inputs=save_samples(tmp_path, form, -positive)).status == "failed"


def test_samples_give_the_profile(tmp_path):
    samples = [{"x": np.ones((size, 3))} for size in (4, 2, 9)]
    result = onnxdoc.fix(parse(UNARY.format(op="Relu")), inputs=samples, build=False)
    assert (result.profile, result.findings) == ({"x": ((2, 3), (4, 3), (9, 3))}, [])


def test_a_stack_holds_several_samples():
    assert (
        "4 given samples"
        in parity(parse(UNARY.format(op="Relu")), inputs={"x": np.random.rand(4, 2, 3)}).detail
    )


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"z": np.ones((2, 3))}, "no input 'z'"),
        ({"x": np.ones((2, 4))}, "is 2x4, but the model takes Nx3"),
        ({"x": np.array([{}], object)}, "pickled"),
    ],
)
def test_bad_samples_are_refused(tmp_path, arrays, complaint):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(onnxdoc.InputError, match=complaint):
        parity(parse(UNARY.format(op="Relu")), inputs=tmp_path / "bad.npz")


def test_a_chaotic_output_is_not_vouched_for_by_a_steady_one():
    text = """g (float[400,500] x) => (y, steady) <float s = {{1e-9}}> {{
        d = Div(x, s)  y = {op}(d)  steady = Relu(x) }}"""
    rung = parity(parse(text.format(op="Sin")), parse(text.format(op="Cos")))
    assert rung.status == "inconclusive"


def test_a_branch_that_differs_unreached_is_not_passed():
    text = """g (float[2,3] x) => (y, z) <float limit = {{1e6}}> {{
        top = ReduceMax<keepdims=0>(x)  rare = Greater(top, limit)
        y, z = If(rare) <
            then_branch = a () => (float[2,3] p, float[2,3] q) {{ p = {one}(x)  q = {other}(x, x) }},
            else_branch = b () => (float[2,3] r, float[2,3] s) {{ r = Neg(x)  s = Relu(x) }}> }}"""
    first, second = text.format(one="Abs", other="Add"), text.format(one="Neg", other="Sum")
    assert parity(parse(first), parse(second)).status == "inconclusive"


def test_each_model_runs_each_sample_once(monkeypatch):
    runs, run = [], onnxruntime.InferenceSession.run
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "run", lambda *words: runs.append(words[0]) or run(*words)
    )
    rung = parity(parse(UNARY.format(op="Relu")))
    assert rung.status == "passed"
    assert list(Counter(runs).values()) == [int(rung.detail.split()[0])] * 2
