"""`--outputs`, `--bake-preprocessing` and `--resolution`."""

import numpy as np
import onnx
import pytest

import onnxdoc
from support import assert_close, fix, needs_rtx, ops, parse, random_feeds, run, shape_of

TWO_HEADS = parse("""g (float[N,4] x, float[4] other) => (y) {
    [first] a = Relu(x)  "b, c" = Neg(a)  unused = Exp(other)  y = Add("b, c", other) }""")


@pytest.mark.parametrize("outputs", [["b, c", "a"], ("b, c", " a,")])
def test_a_cut_returns_the_tensors_in_order_and_drops_the_rest(outputs):
    result = fix(TWO_HEADS, outputs=outputs)
    graph = result.model.graph
    assert result.evidence.parity.status == "passed"
    assert [(each.name, shape_of(each)) for each in graph.output] == [
        ("b, c", ["N", 4]),
        ("a", ["N", 4]),
    ]
    assert ([each.name for each in graph.input], ops(result.model)) == (["x"], ["Relu", "Neg"])


@pytest.mark.parametrize(
    ("outputs", "complaint"),
    [
        ("unusde", "unused"),
        ("a,a", "twice"),
        ("first", "its result is 'a'"),
        (",", "needs"),
        ([1], "names"),
    ],
)
def test_a_wrong_name_is_refused(outputs, complaint):
    with pytest.raises(onnxdoc.InputError, match=complaint):
        fix(TWO_HEADS, outputs=outputs)


@needs_rtx
def test_a_cut_removes_a_plugin_and_comes_before_an_nms():
    model = parse("""g (float[1,7,40] x) => (float[1,5] y) {
        raw = Sigmoid(x)  y = acme.Decode(raw) }""")
    result = fix(model, outputs="raw", attach_nms=True, build=True)
    assert result.ok
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    assert result.model.graph.output[0].name == "num_detections"


NCHW = "g (%s[N,3,H,W] x) => (y) <%s[4,3,3,3] w> { y = Conv<pads=[1,1,1,1]>(x, w) }"
NHWC = "g (float[N,H,W,3] x) => (y) <float[4,3,3,3] w> { t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w) }"
FRAMES = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 3), np.uint8)
PIXELS = {"bake_preprocessing": True, "mean": "10, 120,200", "std": [50, 60, 70]}
RGB = parse(NCHW % ("float", "float"))


def prepared(bgr):
    return np.float32(
        ((FRAMES[..., ::-1] if bgr else FRAMES) - np.array([10, 120, 200])) / [50, 60, 70]
    )


@needs_rtx
@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize(
    ("model", "perm"), [(RGB, (0, 3, 1, 2)), (parse(NHWC), (0, 1, 2, 3))], ids=["nchw", "nhwc"]
)
def test_baked_preprocessing_takes_frames(model, perm, bgr):
    result = fix(model, bgr=bgr, shapes="x:2x5x6x3", build=True, **PIXELS)
    assert result.ok
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    assert shape_of(result.model.graph.input[0]) == ["N", "H", "W", 3]
    assert_close(run(model, {"x": prepared(bgr).transpose(perm)}), run(result.model, {"x": FRAMES}))
    assert not fix(result.model, bgr=bgr, **PIXELS).applied
    assert "already" in fix(result.model, bake_preprocessing=True).errors[0].no_fix


def test_an_old_target_is_offered_float_pixels():
    [error] = fix(RGB, "jetpack-4.6.1", **PIXELS).errors
    assert "no UINT8 input" in error.message
    baked = fix(RGB, "jetpack-4.6.1", allow_interface_change=True, **PIXELS).model
    assert_close(
        run(RGB, {"x": prepared(False).transpose(0, 3, 1, 2)}),
        run(baked, {"x": np.float32(FRAMES)}),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"mean": 3},
        {"bgr": True},
        {"bake_preprocessing": True, "std": "1,0,1"},
        {"bake_preprocessing": True, "mean": "nan"},
        {"bake_preprocessing": True, "mean": "a"},
        {"bake_preprocessing": True, "input_layout": "nchw"},
        {"resolution": "0x4"},
        {"resolution": "1x2x3"},
        {"resolution": 99999},
    ],
)
def test_wrong_arguments_are_refused(options):
    with pytest.raises(onnxdoc.InputError):
        fix(RGB, **options)


def test_a_mean_for_other_channels_is_an_error():
    assert "2 values" in fix(RGB, bake_preprocessing=True, mean="1,2").errors[0].no_fix


def frozen(height, width, tail="y = Identity(up)", constants=""):
    """As an exporter writes it for this size."""
    h, w = height // 2, width // 2
    return parse(f"""g (float[1,3,{height},{width}] x) => (y) <float[4,3,3,3] k, int64[3] flat = {{1,4,{h * w}}},
        int64[4] back = {{1,4,{h},{w}}}, int64[4] full = {{1,4,{height},{width}}} {constants}> {{
        map = Conv<strides=[2,2], pads=[1,1,1,1]>(x, k)  tokens = Reshape(map, flat)  soft = Softmax(tokens)
        again = Reshape(soft, back)  pooled = AveragePool<kernel_shape=[{h},{w}]>(map)  gated = Mul(again, pooled)
        up = Resize<mode="linear">(gated, , , full)  {tail} }}""")


@needs_rtx
@pytest.mark.parametrize(
    ("text", "size"), [("12x6", (12, 6)), (" 16 X 8", (16, 8)), (10, (10, 10))]
)
def test_a_new_resolution_gives_what_a_new_export_would(text, size):
    result, exported = fix(frozen(8, 16), resolution=text, build=True), frozen(*size)
    assert result.ok
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    assert shape_of(result.model.graph.output[0]) == [1, 4, *size]
    feeds = random_feeds(exported)
    assert_close(run(exported, feeds), run(result.model, feeds))


@pytest.mark.parametrize(
    ("tail", "constant"),
    [
        ("y = Add(tokens, baked)", "float[1,1,512] baked"),
        ("y = MatMul(tokens, baked)", "float[512,2] baked"),
        ("y = Mul(up, baked)", "float baked = {64}"),
        ("y = Gather<axis=2>(tokens, baked)", "int64[2] baked = {3,500}"),
    ],
)
def test_a_constant_for_the_old_size_is_named(tail, constant):
    # The sides are exchanged, so that a table for all positions would still fit.
    model = frozen(32, 64, tail, f", {constant}")
    result = fix(model, resolution="64x32")
    assert "'baked'" in result.errors[0].no_fix
    assert result.model == model


@needs_rtx
def test_the_requests_combine_and_may_stand_in_the_config_file(tmp_path):
    onnx.save(frozen(8, 16), tmp_path / "model.onnx")
    (tmp_path / "onnxdoc.toml").write_text(
        'outputs = ["gated"]\nresolution = "12x6"\nbake-preprocessing = true\nstd = 255\nbgr = true\n'
    )
    assert onnxdoc.check(tmp_path / "model.onnx", target="rtx").ok
    given = {"x": np.random.default_rng(0).random((1, 3, 8, 16), "f")}
    result = fix(tmp_path / "model.onnx", dynamic_batch=True, inputs=given, build=True)
    assert result.ok
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    assert shape_of(result.model.graph.input[0]) == ["batch", 12, 6, 3]
    assert shape_of(result.model.graph.output[0]) == ["batch", 4, 6, 3]
