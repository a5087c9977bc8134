import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from support import (
    FIXTURES,
    MODELS,
    assert_close,
    examples,
    fix,
    needs_rtx,
    ops,
    parse,
    random_feeds,
    rule_ids,
    run,
    shape_of,
)

PREPROCESSING = [
    "Sub({x}, per_channel)",
    "Sub(per_channel, {x})",
    "Mul({x}, per_channel)",
    "Div({x}, spread)",
    "Mul({x}, scalar)",
    "Add({x}, scalar)",
    "BatchNormalization({x}, v, v, v, variance)",
    "Pad({x}, pads)",
    "Pad({x}, pads, scalar)",
    'Pad<mode="reflect">({x}, pads)',
    "Gather<axis=1>({x}, bgr)",
    'Resize<mode="linear">({x}, , scales)',
    "Slice({x}, one, end, height)",
]


def preprocessed(steps, conv):
    body = "\n".join(f"v{n + 1} = {step.format(x=f'v{n}')}" for n, step in enumerate(steps))
    return parse(f"""
        g (float[N,3,H,W] v0) => (float[N,4,?,?] y)
            <float[3,1,1] per_channel, float[1,3,1,1] spread = {{0.5,2,3}}, float scalar = {{0.7}},
             float[3] v, float[3] variance = {{1,2,3}}, int64[8] pads = {{0,0,1,0,0,0,2,1}},
             int64[3] bgr = {{2,1,0}}, float[4] scales = {{1,1,2,2}}, int64[1] one = {{1}},
             int64[1] end = {{999}}, int64[1] height = {{2}}, float[4,3,3,3] w, float[4] b> {{
            {body}
            y = Conv<{conv}>(v{len(steps)}, w, b)
        }}""")


def assert_equals_on_replicated_gray(original, fixed, axis=1):
    feeds = random_feeds(fixed)
    rgb = {name: np.repeat(gray, 3, axis) for name, gray in feeds.items()}
    assert_close(run(original, rgb), run(fixed, feeds))


@examples(40)
@given(
    st.lists(st.sampled_from(PREPROCESSING), max_size=4),
    st.sampled_from(["strides=[2,2]", "pads=[1,0,2,1]", 'auto_pad="SAME_UPPER"']),
)
def test_grayscale_equals_the_original_on_replicated_gray(steps, conv):
    original = preprocessed(steps, conv)
    result = fix(original, input_channels=1)
    assert result.evidence.parity.status == "passed"
    assert_equals_on_replicated_gray(original, result.model)
    if not any(step.startswith("Resize") for step in steps):
        kernels = [tensor for tensor in result.model.graph.initializer if tensor.dims[2:] == [3, 3]]
        assert {tensor.dims[1] for tensor in kernels} == {1}


@needs_rtx
def test_grayscale_falls_back_to_three_channels_after_a_nonlinear_step():
    original = preprocessed(["Sub({x}, per_channel)", "Relu({x})"], "group=1")
    result = fix(original, build=True, input_channels=1)
    assert result.evidence.build.status == "passed"
    assert_equals_on_replicated_gray(original, result.model)


def test_grayscale_leaves_a_normalization_input_alone():
    original = parse("""
        g (float[1,6,6,3] x, float[1,1,1,3] mean) => (float[1,6,6,3] y) { y = Sub(x, mean) }""")
    inputs = fix(original, input_channels=1).model.graph.input
    assert list(map(shape_of, inputs)) == [[1, 6, 6, 1], [1, 1, 1, 3]]


def test_grayscale_without_an_image_is_an_error():
    result = fix(parse("g (float[2,5] x) => (float[2,5] y) { y = Relu(x) }"), input_channels=1)
    assert rule_ids(result.errors) == ["grayscale-input"]


FROZEN = {
    "flatten": ("float[{B},3,4]", "<int64[2] s = {{{B},12}}> {{ y = Reshape(x, s) }}"),
    "flatten_with_minus_one": (
        "float[{B},3,4]",
        "<int64[2] s = {{{B},-1}}> {{ y = Reshape(x, s) }}",
    ),
    "merged_rows": (
        "float[{B},3,4]",
        """<int64[2] rows = {{-1,4}}, int64[2] back = {{{B},15}}, float[4,5] w> {{
            flat = Reshape(x, rows)\n product = Gemm(flat, w)\n y = Reshape(product, back) }}""",
    ),
    "merged_heads": (
        "float[{B},3,4]",
        """<int64[3] heads = {{{H},3,2}}, int64[2] back = {{{B},12}}> {{
            split = Reshape(x, heads)\n soft = Softmax<axis=1>(split)\n y = Reshape(soft, back) }}""",
    ),
    "dynamic_width": (
        "float[{B},3,W]",
        """<int64[1] lead = {{{B}}}, int64[1] three = {{3}}> {{
            width = Shape<start=2>(x)\n all = Mul(width, three)
            s = Concat<axis=0>(lead, all)\n y = Reshape(x, s) }}""",
    ),
    "initial_state": (
        "float[{B},3,4]",
        """<float[1,20,4] w, float[1,20,5] r, float[1,1,5] h, int64[3] e = {{1,{B},5}},
            int64[2] back = {{{B},5}}> {{
            steps = Transpose<perm=[1,0,2]>(x)\n h0 = Expand(h, e)
            all, last = LSTM<hidden_size=5>(steps, w, r, , , h0, h0)\n y = Reshape(last, back) }}""",
    ),
    "in_a_branch": (
        "float[{B},3,4]",
        """<int64[2] s = {{{B},12}}, bool yes = {{1}}> {{ y = If(yes) <
            then_branch = a () => (float[{B},12] r) {{ r = Reshape(x, s) }},
            else_branch = b () => (float[{B},12] r) {{ r = Flatten(x) }}> }}""",
    ),
}


@needs_rtx
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", FROZEN)
def test_a_freed_batch_gives_each_sample_its_own_result(name, batch):
    kind, body = (text.format(B=batch, H=2 * batch) for text in FROZEN[name])
    original = parse(f"g ({kind} x) => (float[{batch},?] y) {body}")
    result = fix(original, build=True, dynamic_batch=True)
    assert [rung.status for rung in result.evidence.values()][:3] == ["passed"] * 3
    assert shape_of(result.model.graph.output[0])[0] == "batch"
    x = np.random.default_rng(5).normal(size=(10, 3, 4)).astype("f")
    expected = np.concatenate([run(original, {"x": part})[0] for part in np.split(x, 10 // batch)])
    assert_close([expected[:7]], run(result.model, {"x": x[:7]}))


@pytest.mark.parametrize(
    "body", ["y = ReduceMean<axes=[0]>(x)", "y = Softmax<axis=0>(x)"], ids=["drops", "mixes"]
)
def test_a_model_that_mixes_its_batch_is_not_freed(body):
    original = parse(f"g (float[1,4] x) => (float[1,4] y) {{ {body} }}")
    result = onnxdoc.fix(original, target="rtx", build=False, dynamic_batch=True)
    assert rule_ids(result.errors) == ["frozen-batch"]
    assert result.model == original


@needs_rtx
@pytest.mark.parametrize("shapes", ["x:2x3x64x64", "x:2x64x64x3"])
def test_both_layout_flags_with_shapes_in_either_layout(shapes):
    path = FIXTURES / "tf2onnx-unet-op13.onnx"
    result = fix(
        path,
        build=True,
        input_layout="nchw",
        output_layout="nchw",
        static_shapes=True,
        shapes=shapes,
    )
    assert result.evidence.build.status == "passed"
    assert "Transpose" not in ops(result.model)
    assert shape_of(result.model.graph.input[0]) == [2, 3, 64, 64]
    assert shape_of(result.model.graph.output[0]) == [2, 1, 64, 64]
    [x] = random_feeds(result.model).values()
    [expected] = run(path, {"x": x.transpose(0, 2, 3, 1)})
    assert_close([expected.transpose(0, 3, 1, 2)], run(result.model, {"x": x}))


def test_notes_are_not_fixed_by_allow_interface_change():
    assert not fix(FIXTURES / "tf2onnx-unet-op13.onnx", allow_interface_change=True).applied


def test_the_detector_takes_gray_batches_and_is_verified_through_its_plugin():
    path = MODELS / "nhwc_detector.onnx"
    profile = {"min_shapes": "image_arrays:0:1x96x64x1", "max_shapes": "image_arrays:0:16x96x64x1"}
    [error] = onnxdoc.check(path, target="trt-8.0", **profile).errors
    assert "--dynamic-batch --input-channels 1" in error.help
    result = fix(path, "trt-8.0", input_channels=1, dynamic_batch=True, **profile)
    assert result.ok
    assert "EfficientNMS_TRT ran as a NumPy reference" in result.evidence.parity.detail
    assert all(shape_of(value)[0] == "batch" for value in result.model.graph.output)

    def head(model):
        plugin = model.graph.node.pop()
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in plugin.input[:2])
        return model

    gray = np.random.default_rng(1).uniform(0, 255, (2, 96, 64, 1)).astype("f")
    actual = run(head(result.model), {"image_arrays:0": gray})
    expected = run(head(onnx.load(path)), {"image_arrays:0": np.repeat(gray[1:], 3, 3)})
    assert_close(expected, [each[1:] for each in actual])


SCALED = """g (float[N,3] x, float[3] gain, int64 rate) => (float[N,3] y) {
    r = Cast<to=1>(rate)
    a = Mul(x, gain)
    y = Div(a, r) }"""


@pytest.mark.parametrize(
    "pin", [["gain=1,.5,-2", "rate=16000"], {"gain": [1, 0.5, -2], "rate": 16000}]
)
def test_pins_become_constants(pin):
    fixed = fix(parse(SCALED), pin=pin).model
    [x] = random_feeds(fixed).values()
    assert_close([x * np.float32([1, 0.5, -2]) / 16000], run(fixed, {"x": x}))


@pytest.mark.parametrize(
    ("pin", "complaint"),
    [
        ("rat=1", "did you mean 'rate'"),
        ("rate", "not a pin"),
        ("rate=0.5", "do not fit"),
        ("gain=1,2", "is 2, but"),
    ],
)
def test_a_bad_pin_is_refused(pin, complaint):
    with pytest.raises(onnxdoc.InputError, match=complaint):
        fix(parse(SCALED), pin=pin)


@pytest.mark.parametrize("shapes", [None, "x:2x3"])
def test_static_shapes_needs_sizes_that_work(shapes):
    model = parse("g (float[N,3] x) => (float[3] y) <int64[1] s = {3}> { y = Reshape(x, s) }")
    result = fix(model, static_shapes=True, shapes=shapes)
    assert "static-shapes" in rule_ids(result.errors)
    assert result.model == model


def test_a_shared_name_that_is_right_blames_the_profile():
    model = parse("g (float[N,4] a, float[N,4] b) => (float[N,4] y) { y = Add(a, b) }")
    [error] = onnxdoc.check(model, target="rtx", shapes="a:2x4,b:3x4", select="shared-*").findings
    assert "profile is what is wrong" in error.no_fix


@needs_rtx
@pytest.mark.parametrize("opset", [9, 11, 13])
def test_a_final_softmax_does_not_keep_the_output_transposed(opset):
    original = parse(
        """g (float[N,3,8,6] x) => (y) <float[2,3,1,1] w> {
            c = Conv(x, w)  t = Transpose<perm=[0,2,3,1]>(c)  y = Softmax<axis=3>(t) }""",
        opset,
    )
    result = fix(original, build=True, output_layout="nchw")
    assert (result.evidence.build.status, "Transpose" in ops(result.model)) == ("passed", False)
    feeds = random_feeds(original)
    assert_close([run(original, feeds)[0].transpose(0, 3, 1, 2)], run(result.model, feeds))
