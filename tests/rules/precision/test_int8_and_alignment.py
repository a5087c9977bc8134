import struct

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

import onnxdoc
from benchmarks.precision.calibration import cache_text
from onnxdoc.files.calibration import parse_cache
from support import (
    FIXTURES,
    MODELS,
    assert_same_results,
    examples,
    fix,
    needs_rtx,
    ops,
    parse,
    random_feeds,
    rule_ids,
    run,
)

RESIDUAL = """
    block (float[N,3,8,8] x) => (y) <
        float[12,3,3,3] w1, float[12] b1, float[12,12,3,3] w2, float[12,12,1,1] w3,
        float[10,12] w4, float[10] b4> {
        c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
        r1 = Relu(c1)
        c2 = Conv<pads=[1,1,1,1]>(r1, w2)
        r2 = Relu(c2)
        c3 = Conv(r2, w3)
        sum = Add(c3, r1)
        r3 = Relu(sum)
        mean = GlobalAveragePool(r3)
        flat = Flatten(mean)
        y = Gemm<transB=1>(flat, w4, b4)
    }"""


def calibrated(model, folder, without=()):
    lines = cache_text(model, [random_feeds(model, seed=seed) for seed in range(4)]).splitlines()
    path = folder / "calibration.cache"
    path.write_text("\n".join(line for line in lines if line.split(":")[0] not in without))
    return {"precision": "int8", "calibration_cache": path}


def cosine(original, quantized):
    feeds = random_feeds(original)
    one, other = (run(model, feeds)[0].ravel() for model in (original, quantized))
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def quantized_tensors(model):
    return [node.input[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]


@needs_rtx
@pytest.mark.parametrize("opset", [9, 11, 13, 21])
def test_a_cache_becomes_qdq_nodes_that_build(opset, tmp_path):
    original = parse(RESIDUAL, opset)
    result = fix(original, build=True, **calibrated(original, tmp_path))
    assert result.ok
    assert result.evidence.build.status == "passed"
    assert "cosine similarity 0.99" in result.evidence.parity.detail
    onnx.checker.check_model(result.model, full_check=True)
    assert " ".join(sorted(quantized_tensors(result.model))) == "flat mean r1 r2 r3 w1 w2 w3 w4 x"
    assert cosine(original, result.model) > 0.999

    stored = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in result.model.graph.initializer
    }
    made_by = {node.output[0]: node for node in result.model.graph.node}
    assert [made_by[name].op_type for name in made_by["sum"].input] == ["Conv", "DequantizeLinear"]
    [pair] = [node for node in result.model.graph.node if node.input[0] == "w1"]
    scale, zero = stored[pair.input[1]], stored[pair.input[2]]
    np.testing.assert_allclose(scale, np.abs(stored["w1"]).max((1, 2, 3)) / 127)
    assert zero.dtype == np.int8 and not zero.any()


@needs_rtx
def test_scales_follow_tensors_through_a_change_of_layout(tmp_path):
    original = onnx.load(MODELS / "nhwc_resnet.onnx")
    result = fix(original, build=True, **calibrated(original, tmp_path))
    assert {"redundant-transposes", "int8-conversion"} <= set(rule_ids(result.applied))
    assert "int8-missing-scale" not in rule_ids(result.remaining)
    assert result.evidence.build.status == "passed"
    assert cosine(original, result.model) > 0.99


def test_raising_the_opset_to_13_keeps_each_operator_as_it_was(tmp_path):
    original = parse(
        """
        old (float[2,4,6] x) => (y, z) <float[6,6] w> {
            y = MatMul(x, w)
            soft = Softmax(x)
            a, b = Split<axis=1, split=[1,3]>(soft)
            row = Squeeze<axes=[1]>(a)
            kept = Dropout<ratio=0.5>(row)
            sum = ReduceSum<axes=[1]>(b)
            back = Unsqueeze<axes=[1]>(kept)
            z = Add(back, sum)
        }""",
        11,
    )
    quantized = fix(original, **calibrated(original, tmp_path)).model
    assert quantized.opset_import[0].version == 13
    feeds = random_feeds(original)
    np.testing.assert_allclose(run(quantized, feeds)[1], run(original, feeds)[1], atol=1e-6)


def test_missing_scales_are_sorted_by_their_harm(tmp_path):
    model = parse(RESIDUAL.replace("flat = Flatten(mean)", "s = Shape(x) flat = Flatten(mean)"))
    options = calibrated(model, tmp_path, without=("r2", "c1", "flat"))
    found = onnxdoc.check(model, target="rtx", select="int8-missing-scale", **options).findings
    assert [(each.severity, each.tensors) for each in found] == [
        ("warning", ("r2",)),
        ("note", ("s",)),
        ("note", ("c1", "flat")),
    ]
    assert "r2" not in quantized_tensors(fix(model, **options).model)


def test_a_cache_for_another_model_changes_nothing(tmp_path):
    options = calibrated(onnx.load(MODELS / "encoder_decoder.onnx"), tmp_path)
    result = fix(parse(RESIDUAL), **options)
    assert rule_ids(result.errors) == ["int8-foreign-cache"]
    assert result.model == parse(RESIDUAL)


@pytest.mark.parametrize(
    "line", ["x 3c010a14", "x: 3c01", "x: 3c010a1g", "x: bc010a14", "a: 3d010a14"]
)
def test_a_damaged_cache_is_refused_by_line(line, tmp_path, cli):
    (tmp_path / "c").write_text(f"TRT-8601-EntropyCalibration2\na: 3c010a14\n{line}\n")
    arguments = ("--precision", "int8", "--calibration-cache", tmp_path / "c")
    status, _, complaint = cli("check", MODELS / "demo.onnx", *arguments)
    assert status == 2
    assert "line 3" in complaint


@pytest.mark.parametrize(
    ("bits", "words"), [("7f800000", "infinite scale"), ("0", "scale of zero")]
)
def test_a_scale_that_is_of_no_use_leaves_its_layer_in_float(bits, words, tmp_path):
    model = parse("""g (float[1,4,4,4] x) => (y) <float[4,4,1,1] w> {
        a = Conv(x, w) b = Conv(a, w) y = Conv(b, w) }""")
    (tmp_path / "c").write_text(
        f"TRT-8601-EntropyCalibration2\nx: 3c010a14\na: {bits}\nb: 3c010a14\n"
    )
    report = onnxdoc.check(model, target="8.6", precision="int8", calibration_cache=tmp_path / "c")
    [warning] = [each for each in report.findings if each.severity == "warning"]
    assert f"{words} for 'a'" in warning.message


NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\ufeff"), min_size=1)


@given(
    st.dictionaries(NAMES, st.floats(2.0**-40, 2.0**40, width=32), min_size=1),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cache_is_read_back(scales, newline, encoding):
    lines = [f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in scales.items()]
    text = newline.join(["TRT-100300-MinMaxCalibration", *lines, ""])
    assert parse_cache(text.encode(encoding), "cache") == scales


CACHE_WORDS = [
    *" :\n{}[],",
    '"a"',
    '"CLS"',
    '"data"',
    "TRT-8",
    "3c010a14",
    "1.5",
    "-1e+999",
    "nan",
    "0",
    "9" * 400,
]


@examples(300)
@given(
    st.binary() | st.lists(st.sampled_from(CACHE_WORDS), max_size=12).map("".join).map(str.encode)
)
def test_any_bytes_give_usable_scales_or_a_clear_error(data):
    try:
        assert all(scale >= 0 for scale in parse_cache(data, "cache").values())
    except onnxdoc.InputError as error:
        assert "cache" in str(error)


def test_the_note_gives_the_share_of_the_arithmetic():
    model = parse("""
        g (float[2,8] x) => (y) <float[8,16] a, float[16,24] b, float[24,10] c> {
            p = MatMul(x, a)  q = MatMul(p, b)  y = MatMul(q, c) }""")
    [note] = onnxdoc.check(model, precision="fp16", select="tensor-core-alignment").findings
    assert note.values["share"] == pytest.approx(240 / (128 + 384 + 240))
    assert note.fix is None
    assert not onnxdoc.check(model, select="tensor-core-alignment").findings


@needs_rtx
@pytest.mark.parametrize(("precision", "size"), [("fp16", 16), ("int8", 32)])
def test_a_residual_block_is_padded_as_one_run(precision, size):
    options = {"precision": precision, "ignore": "*-conversion", "align_channels": True}
    result = fix(parse(RESIDUAL), build=True, **options)
    shapes = sorted(list(tensor.dims) for tensor in result.model.graph.initializer)
    assert shapes == [
        [10],
        [10, size],
        [size],
        [size, 3, 3, 3],
        [size, size, 1, 1],
        [size, size, 3, 3],
    ]
    assert result.evidence.build.status == "passed"
    assert_same_results(parse(RESIDUAL), result.model)


STEPS = [
    "Sigmoid({0})",
    "Mul({0}, {0})",
    "Add({0}, per_channel)",
    "Div({0}, per_channel)",
    "PRelu({0}, per_channel)",
    "Sub(per_pixel, {0})",
    "Add({0}, v0)",
    "BatchNormalization({0}, vector, vector, vector, ones)",
    "InstanceNormalization({0}, vector, vector)",
    "Conv<group=5, pads=[1,1,1,1]>({0}, depthwise, vector)",
    "ConvTranspose({0}, square, vector)",
    "MaxPool<kernel_shape=[1,1]>({0})",
]
NOTICE = ["Softmax<axis=1>({0})", "LRN<size=3>({0})", "Transpose<perm=[0,2,1,3]>({0})", "Exp({0})"]


@examples(60)
@given(st.lists(st.sampled_from(STEPS + NOTICE), max_size=4))
def test_padding_is_exact_or_not_done(steps):
    lines = " ".join(f"v{n + 1} = {step.format(f'v{n}')}" for n, step in enumerate(steps))
    original = parse(f"""
        g (float[2,4,5,5] x) => (y) <float[5,4,1,1] first, float[4,5,1,1] last, float[5,1,1] per_channel,
            float[5,5] per_pixel, float[5] vector, float[5] ones = {{1,1,1,1,1}}, float[5,1,3,3] depthwise,
            float[5,5,1,1] square> {{
            v0 = Conv(x, first)  {lines}  y = Conv(v{len(steps)}, last) }}""")
    result = fix(original, align_channels=True, select="tensor-core-alignment")
    assert result.applied or set(steps) & set(NOTICE)
    assert ops(result.model) == ops(original)
    assert_same_results(original, result.model)


def test_int8_with_no_scales_is_an_error_of_fix():
    model = parse("g (float[1,32,8,8] x) => (y) <float[32,32,1,1] w> { y = Conv(x, w) }")
    [error] = onnxdoc.fix(model, target="rtx", precision="int8", build=False).errors
    assert "needs scales" in error.no_fix


def test_scores_that_share_a_scale_with_boxes_get_a_warning():
    model = onnx.load(FIXTURES / "yolo_head_int8.onnx")
    [found] = onnxdoc.check(model, select="int8-mixed-ranges").findings
    assert "rounds to 0" in found.message
    feeds = {"images": abs(random_feeds(model)["images"]) / 3}
    assert not run(model, feeds)[0][:, 4:].any()
    assert run(fix(model, allow_lossy=True).model, feeds)[0][:, 4:].max() > 0.3
