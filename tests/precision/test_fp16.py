"""ONNX's reference evaluator computes in NumPy's float16, so it is the independent judge here."""

import shlex

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

import onnxdoc
from onnxdoc.analysis.index import Index
from onnxdoc.files.reader import read_model
from onnxdoc.precision.search import culprits
from onnxdoc.verification.drift import Drift
from onnxdoc.verification.fp16_parity import rounded_names, with_true_rounding
from support import examples, fix, needs_rtx, ops, parse, random_feeds, rule_ids, run

NORM = """
    norm (float[N,16] x) => (float[N,16] y) <
        float[16,16] w, float[16,16] w2, float gain = {300}, float two = {2}, float eps = {1e-5}> {
        h = MatMul(x, w)
        large = Mul(h, gain)
        mean = ReduceMean<axes=[1]>(large)
        centred = Sub(large, mean)
        square = Pow(centred, two)
        variance = ReduceMean<axes=[1]>(square)
        safe = Add(variance, eps)
        root = Sqrt(safe)
        normed = Div(centred, root)
        y = MatMul(normed, w2)
    }"""
MASK = """
    mask (float[4,8] x, int64[4,8] mask) => (float[4,8] y) <
        float[8,8] k, float[8,8] v, float one = {1}, float low = {-1e12}> {
        scores = MatMul(x, k)
        seen = Cast<to=1>(mask)
        hidden = Sub(one, seen)
        bias = Mul(hidden, low)
        masked = Add(scores, bias)
        weights = Softmax(masked)
        y = MatMul(weights, v)
    }"""
PLAIN = """
    plain (float[N,8] x) => (float[N,8] y) <float[8,256] w, float[256,8] w2> {
        h = MatMul(x, w)
        active = Relu(h)
        y = MatMul(active, w2)
    }"""


def named(text, opset=17):
    model = parse(text, opset)
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def halve(model, **options):
    result = fix(model, precision="fp16", **options)
    assert result.ok, result.reasons
    assert result.evidence.parity.status == "passed"
    onnx.checker.check_model(result.model, full_check=True)
    return result


def in_half(model, feeds):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def error(expected, actual):
    return max(
        np.linalg.norm(a.astype(float) - b) / np.linalg.norm(a)
        for a, b in zip(expected, actual, strict=True)
    )


def assert_near(original, converted, feeds=None):
    feeds = feeds or random_feeds(original)
    assert error(run(original, feeds), in_half(converted, feeds)) < 1e-2


def naive(original):
    """Every tensor in FP16, as simple converters do it."""
    model = onnx.ModelProto.FromString(original.SerializeToString())
    with np.errstate(over="ignore"):
        for tensor in model.graph.initializer:
            half = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model


def test_a_sound_model_is_halved_with_a_cast_at_each_end(tmp_path):
    original = named(PLAIN)
    original.metadata_props.add(key="labels", value="cat,dog")
    result = halve(original, output=tmp_path / "half.onnx")
    assert ops(result.model) == ["Cast", "MatMul", "Relu", "MatMul", "Cast"]
    assert onnx.load(result.output) == result.model
    assert [path.name for path in tmp_path.iterdir()] == ["half.onnx"]
    assert result.model.ByteSize() < 0.55 * original.ByteSize()
    assert result.model.graph.input == original.graph.input
    assert result.model.graph.output == original.graph.output
    assert result.model.metadata_props == original.metadata_props
    assert "made-up samples prove less" in result.evidence.parity.detail
    assert_near(original, result.model)
    assert not fix(result.model, precision="fp16").applied


def test_inputs_and_outputs_are_halved_on_request():
    result = halve(parse(PLAIN), fp16_io=True)
    assert ops(result.model) == ["MatMul", "Relu", "MatMul"]
    assert result.model.graph.output[0].type.tensor_type.elem_type == TensorProto.FLOAT16
    with pytest.raises(onnxdoc.InputError, match="needs --precision fp16"):
        onnxdoc.fix(parse(PLAIN), fp16_io=True)


def test_a_naive_conversion_is_caught_although_onnxruntime_hides_it():
    original = parse(NORM)
    feeds = random_feeds(original)
    expected, half_feeds = run(original, feeds), {"x": feeds["x"].astype(np.float16)}
    assert error(expected, run(naive(original), half_feeds)) < 1e-2
    assert not error(expected, in_half(naive(original), half_feeds)) < 0.5
    parity = onnxdoc.verify(original, naive(original)).evidence.parity
    assert parity.status == "failed"
    assert "in true FP16" in parity.detail
    assert onnxdoc.verify(parse(PLAIN), naive(parse(PLAIN))).evidence.parity.status == "passed"


@examples(25)
@given(
    st.lists(st.sampled_from(["Add", "Mul", "Sub", "Div"]), min_size=1, max_size=6), st.floats(0, 3)
)
def test_true_rounding_is_numpy_float16_bit_for_bit(steps, magnitude):
    lines = " ".join(f"v{n + 1} = {op}(v{n}, x)" for n, op in enumerate(steps))
    model = parse(f"g (float16[64] v0, float16[64] x) => (v{len(steps)}) {{ {lines} }}")
    feeds = {name: array * np.float16(10**magnitude) for name, array in random_feeds(model).items()}
    wide = with_true_rounding(model, rounded_names(Index(read_model(model))))
    [actual] = run(wide, {name: array.astype(np.float32) for name, array in feeds.items()})
    np.testing.assert_array_equal(actual, in_half(model, feeds)[0])


@needs_rtx
@pytest.mark.parametrize("ignore", [None, "fp16-norm"], ids=["by rule", "by measurement"])
def test_a_norm_on_large_activations_stays_in_fp32(ignore):
    result = halve(named(NORM), build=True, ignore=ignore)
    assert result.evidence.build.status == "passed"
    assert {"square", "variance", "safe", "root"} <= set(result.fp32_layers)
    assert not {"h", "large", "y"} & set(result.fp32_layers)
    assert_near(named(NORM), result.model)
    assert not onnxdoc.check(
        result.model, target="rtx", select="precision", precision="fp16"
    ).errors


@needs_rtx
def test_a_huge_mask_survives_a_row_that_no_sample_masks():
    original = named(MASK)
    feeds = random_feeds(original) | {"mask": np.ones((4, 8), np.int64)}
    result = halve(original, inputs=feeds, build=True)
    assert result.evidence.build.status == "passed"
    assert "made-up" not in result.evidence.parity.detail
    assert {"bias", "masked", "weights"} <= set(result.fp32_layers)
    feeds["mask"][0] = 0
    assert_near(original, result.model, feeds)


def test_a_model_that_is_in_fp16_already_has_its_norm_widened():
    broken = naive(named(NORM))
    assert "fp16-norm" in rule_ids(onnxdoc.check(broken, target="rtx").findings)
    assert not fix(broken).applied
    repaired = halve(broken).model
    feeds = random_feeds(broken)
    expected = run(named(NORM), {"x": feeds["x"].astype(np.float32)})
    assert error(expected, in_half(repaired, feeds)) < 1e-2


def test_the_search_finds_a_cancellation_that_no_range_shows():
    original = named("""
        offset (float[4,8] x) => (y) <float[8,8] w, float[8,8] w2, float far = {2000}> {
            h = MatMul(x, w)
            bent = Tanh(h)
            up = Add(bent, far)
            down = Sub(up, far)
            active = Relu(down)
            y = MatMul(active, w2)
        }""")
    result = halve(original)
    assert result.fp32_layers == ["up", "down"]
    assert "exceeds the tolerance" in result.applied[-1].message
    assert_near(original, result.model)


@given(st.sets(st.integers(0, 299), min_size=1, max_size=4))
def test_the_search_keeps_exactly_the_guilty(guilty):
    assert culprits(range(300), lambda kept: guilty <= kept) == (guilty, True)


def test_a_search_that_is_cut_short_still_passes():
    kept, is_complete = culprits(range(1000), lambda kept: set(range(0, 1000, 3)) <= kept)
    assert not is_complete
    assert set(range(0, 1000, 3)) <= kept


def test_real_samples_show_an_overflow_that_made_up_ones_miss():
    original = named("""
        cube (float[4,8] x) => (y) <float[8,8] w, float[8,8] w2> {
            h = MatMul(x, w)
            twice = Mul(h, h)
            thrice = Mul(twice, h)
            bent = Tanh(thrice)
            y = MatMul(bent, w2)
        }""")
    assert halve(original).fp32_layers == []
    result = halve(original, inputs={"x": 20 * random_feeds(original)["x"]})
    assert {"thrice", "bent"} <= set(result.fp32_layers)
    assert "FP16 ends at 65504" in result.applied[-1].message


@pytest.mark.parametrize(
    ("target", "has_flags"), [("trt-10.3", True), ("trt-8.2", False), ("trt-11", False)]
)
def test_weak_typing_gets_the_flags_that_do_the_same(target, has_flags):
    result = halve(named(NORM), target=target)
    words = shlex.split(result.build_command)
    pairs = ",".join(f"{name}:fp32" for name in result.fp32_layers)
    assert (f"--layerPrecisions={pairs}" in words) == has_flags
    assert ("--precisionConstraints=obey" in words) == has_flags
    assert ("--fp16" in words) == (target != "trt-11")


SHAPES = {
    "sizes in float": (13, """
        g (float[1,2,H,3] x) => (y) <float[2,2,1,1] w, float[4] half = {1,1,1.5,1}> {
            c = Conv(x, w)  s = Shape(c)  f = Cast<to=1>(s)  m = Mul(f, half)  n = Cast<to=7>(m)
            y = Resize(c, "", "", n) }"""),
    "a weight in both types": (17, """
        g (float[4,8] x) => (float[4,8] y, float[8,8] w) <float[8,8] w> { h = MatMul(x, w)  y = MatMul(h, w) }"""),
    "an output that is read again": (17, """
        g (float[4,8] x) => (h, y) <float[8,8] w> { h = MatMul(x, w)  y = Tanh(h) }"""),
    "shared bias and constants": (11, """
        g (float[1,2,4,4] x) => (y) <float[2,2,1,1] w, float[2] b> {
            same = Identity(b)  c = Conv(x, w, same)  s = Shape(c)  z = ConstantOfShape(s)
            k = Constant<value=float {0.5}>()  a = Add(c, z)  y = Mul(a, k) }"""),
    "a loop": (17, """
        g (float[4,8] x) => (float[4,8] y) <float[8,8] w, int64 n = {3}, bool go = {1}> {
            h = MatMul(x, w)
            y = Loop(n, go, h) <body = b (int64 i, bool c, float[4,8] v) => (bool c2, float[4,8] v2) {
                c2 = Identity(c)  t = Tanh(v)  m = MatMul(t, w)  v2 = Add(m, h) }> }"""),
    "a branch": (17, """
        g (float[4,8] x, bool c) => (y) <float[8,8] w> {
            h = MatMul(x, w)
            y = If(c) <then_branch = a () => (float[4,8] p) { p = MatMul(h, w) },
                else_branch = b () => (float[4,8] q) { q = Tanh(h) }> }"""),
    "a local function": (17, """
        g (float[4,8] x) => (float[4,8] y) <float[8,8] w> { h = MatMul(x, w)  y = own.Bend(h) }
        <domain: "own", opset_import: ["": 17]> Bend (a) => (b) { t = Tanh(a)  b = Mul(t, a) }"""),
    "a huge bound": (9, """
        g (float[4,8] x) => (y) <float[8,8] w, float top = {3e38}> { h = MatMul(x, w)  y = Min(h, top) }"""),
    "an old opset": (7, "g (float[4,8] x) => (y) <float[8,8] w> { h = MatMul(x, w)  y = Relu(h) }"),
}  # fmt: skip


@needs_rtx
@pytest.mark.parametrize("name", SHAPES)
def test_graphs_of_every_shape_convert_and_build(name):
    opset, text = SHAPES[name]
    original = parse(text, opset)
    result = halve(original, build=True)
    assert "fp16-conversion" in rule_ids(result.applied)
    assert result.evidence.build.status == "passed"
    feeds = random_feeds(original, {"x": (1, 2, 4099, 3)} if "sizes" in name else None)
    assert error(run(original, feeds), run(result.model, feeds)) < 1e-2


def test_initializers_that_are_inputs_stay_valid():
    original = parse(SHAPES["a weight in both types"][1], 9)
    original.ir_version = 3
    original.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [8, 8]))
    assert_near(original, halve(original).model)


@needs_rtx
def test_a_node_that_the_target_refuses_in_fp16_stays_in_fp32():
    text = "g (float[4,8] x) => (y) <float[8,8] w> { h = MatMul(x, w)  y = Celu(h) }"
    result = halve(named(text, 28), build=True)
    assert result.fp32_layers == ["y"]
    assert result.evidence.build.status == "passed"


def test_a_near_tie_in_topk_keeps_nothing_in_fp32():
    result = halve(
        parse("""
        pick (float[2000,8] x) => (y) <float[8,1] w, int64[1] k = {500}> {
            scores = MatMul(x, w)
            best, rows = TopK<axis=0>(scores, k)
            y = Gather(x, rows)
        }""")
    )
    assert result.fp32_layers == []
    assert "TopK" in result.evidence.parity.detail


def test_a_model_that_cannot_be_halved_is_left_whole_and_fails():
    original = parse("g (float[4] x) => (y) <float huge = {1e9}> { y = Mul(x, huge) }")
    result = fix(original, precision="fp16")
    assert result.model == original
    assert "every node needs FP32" in result.errors[0].no_fix


def test_drift_sees_small_scores_beside_large_boxes():
    expected = np.random.default_rng(0).random((1, 6, 100), np.float32) + 0.1
    expected[:, :4] *= 640
    actual = expected.copy()
    actual[:, 5] = 0
    drift = Drift()
    drift.add("y", expected, actual)
    assert drift.cosine > 0.9999
    assert drift.error > 0.05


@needs_rtx
@pytest.mark.parametrize(
    "body",
    [
        "h = MatMul(x, w)  wide = Cast<to=1>(h)  a = Add(wide, h)  y = MatMul(a, w)",
        "a = Sub(one, x)  b = Mul(one, a)  c = Add(b, a)  y = MatMul(c, w)",
        "a = MatMul(x, w32)  y = LayerNormalization(a, gain32)",
        "a = Mul(x, huge)  b = Greater(x, one)  y = Where(b, x, one)",
    ],
)
def test_what_a_converter_left_in_fp32_is_repaired(body):
    model = parse(
        "g (float16[4,8] x) => (float16[4,8] y) <float16[8,8] w, float[8,8] w32, float[8] gain32, "
        f"float one = {{1}}, float huge = {{1e9}}> {{ {body} }}"
    )
    assert onnxdoc.build(model, target="rtx").evidence.build.status == "failed"
    result = fix(model, build=True)
    assert result.ok
    assert result.evidence.parity.status == "passed"
    onnx.checker.check_model(result.model, full_check=True)


def test_a_graph_whose_weighted_layers_all_stay_in_fp32_counts_as_converted():
    result = halve(
        parse("""
        g (float[4,8] x) => (y) <float[8,8] w, float huge = {1e9}> {
            a = Mul(x, huge)  b = MatMul(a, w)  c = Tanh(b)
            d = Sin(c)  e = Cos(d)  f = Sin(e)  h = Cos(f)  y = Sin(h)
        }""")
    )
    assert not result.remaining


def test_a_norm_that_clamps_its_variance_is_found():
    model = parse("""g (float[2,16] x) => (y) <float low = {1e-5}, float high = {1e6}> {
        square = Mul(x, x)  mean = ReduceMean<axes=[1]>(square)  under = Min(mean, high)
        over = Max(under, low)  root = Sqrt(over)  y = Div(x, root) }""")
    findings = onnxdoc.check(model, target="rtx", precision="fp16").findings
    assert "fp16-norm" in [each.rule for each in findings]


def test_fp16_is_judged_at_the_profiles_maximum_or_says_that_it_was_not():
    model = parse("""g (float[N] x) => (y) <float big = {3}> {
        size = Abs(x)  scaled = Mul(size, big)  square = Mul(scaled, x)
        wide = Abs(square)  y = ReduceSum(wide) }""")
    options = {"target": "rtx", "precision": "fp16", "build": False, "dims": "N=2:4:100000"}
    result = onnxdoc.fix(model, **options)
    assert "maximum" not in result.evidence.parity.detail
    large = {"x": np.random.default_rng(0).normal(size=100000).astype("f")}
    assert onnxdoc.verify(model, result.model, inputs=large).evidence.parity.status == "passed"
    small = onnxdoc.fix(model, **options, inputs={"x": large["x"][:4]})
    assert "not at the profile's maximum" in small.evidence.parity.detail
