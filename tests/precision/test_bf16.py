import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import onnxdoc
from support import fix, needs_rtx, parse, random_feeds, rule_ids, run

NET = """g (float[N,4,6,6] x) => (y) <float[8,4,3,3] w, float[8,5] v> {
    c = Conv(x, w)  r = Relu(c)  m = ReduceMean<axes=[2,3], keepdims=0>(r)  y = MatMul(m, v) }"""


def types(model):
    return {
        tensor.name: numpy_helper.to_array(tensor).dtype.name for tensor in model.graph.initializer
    }


@needs_rtx
@pytest.mark.parametrize(("target", "conv"), [("rtx", "bfloat16"), ("jetpack-6", "float32")])
@pytest.mark.parametrize("opset", [11, 17])
def test_a_graph_is_converted_as_far_as_its_opset_allows(target, conv, opset):
    original = parse(NET, opset)
    result = fix(original, target, build=True, precision="bf16")
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    assert (types(result.model)["w"], types(result.model)["v"]) == (conv, "bfloat16")
    assert ("bf16-conversion" in rule_ids(result.remaining)) == (conv == "float32")
    onnx.checker.check_model(result.model, full_check=True)
    feeds = random_feeds(original)
    [wanted], [got] = run(original, feeds), ReferenceEvaluator(result.model).run(None, feeds)
    assert 0 < np.linalg.norm(wanted - got) < 0.05 * np.linalg.norm(wanted)
    assert onnxdoc.verify(original, result.model).evidence.parity.status == "passed"


def test_a_target_with_no_bf16_refuses():
    assert rule_ids(fix(parse(NET), "jetpack-5", precision="bf16").errors) == ["bf16-conversion"]


def in_bfloat16():
    text = NET.replace("ReduceMean<axes=[2,3], keepdims=0>(r)", "Reshape(r, s)")
    model = parse(text.replace("> {", ", int64[2] s = {-1,8}> {"), 22)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.BFLOAT16
    for tensor in (each for each in model.graph.initializer if each.name != "s"):
        narrow = numpy_helper.to_array(tensor).astype(ml_dtypes.bfloat16)
        tensor.CopyFrom(numpy_helper.from_array(narrow, tensor.name))
    del model.graph.value_info[:]
    return model


@needs_rtx
@pytest.mark.parametrize(
    ("target", "precision"), [("jetpack-5", "fp32"), ("jetpack-5", "fp16"), ("rtx", "fp16")]
)
def test_bf16_becomes_a_type_that_the_target_has(target, precision):
    original = in_bfloat16()
    assert not fix(original, target, precision=precision).ok
    result = fix(original, target, build=True, precision=precision, allow_interface_change=True)
    assert result.ok and result.evidence.parity.status == result.evidence.build.status == "passed"
    assert set(types(result.model).values()) == {"int64", f"float{precision[2:]}"}
    x = random_feeds(result.model)["x"].astype(ml_dtypes.bfloat16)
    [wanted] = ReferenceEvaluator(original).run(None, {"x": x})
    [got] = run(result.model, {"x": x.astype(np.float32)})
    assert np.linalg.norm(wanted.astype(np.float32) - got) < 0.03 * np.linalg.norm(got)


def test_raising_the_opset_to_22_keeps_each_operator_as_it_was():
    text = """g (float[1,4,6,6] x) => (y, z) <float[4,4,1,1] w,
        float[1,4] rois = {0,0,4,4}, int64[1] at = {0}, float[1,3,3,2] grid> {
        y = Conv(x, w)  a, b = Split<axis=1>(x)  top = ReduceMax<axes=[1]>(a)
        pooled = RoiAlign<output_height=3, output_width=3>(b, rois, at)
        z = Add(pooled, pooled) }"""
    original = parse(text, 13)
    raised = fix(original, precision="bf16", keep_fp32="a,top,pooled,z").model
    assert raised.opset_import[0].version == 22
    feeds = random_feeds(original)
    np.testing.assert_allclose(
        ReferenceEvaluator(raised).run(None, feeds)[1], run(original, feeds)[1], atol=1e-5
    )


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_keep_fp32_holds_nodes_by_pattern(precision):
    result = fix(parse(NET), "trt-10.16", precision=precision, keep_fp32=["Mat*"])
    assert types(result.model)["v"] == "float32" != types(result.model)["w"]
    assert "node_of_y:fp32" in result.build_command


def test_an_index_keeps_its_last_digit_whatever_the_samples_show():
    original = parse("""g (float[1,N] x) => (y) <float[1,1] w = {1}, float half = {0.5}> {
        t = Transpose(x)  h = MatMul(t, w)  best = ArgMax<axis=0>(h)
        place = Cast<to=1>(best)  y = Add(place, half) }""")
    assert "fp16-coordinate" in rule_ids(onnxdoc.check(original, precision="fp16").findings)
    converted = fix(original, precision="fp16", shapes="x:1x8").model
    x = np.zeros((1, 5000), np.float32)
    x[0, 4097] = 1
    assert ReferenceEvaluator(converted).run(None, {"x": x})[0].item() == 4097.5


def test_bf16_inside_a_loop_is_widened_with_no_flag():
    original = parse("""g (float[3] x) => (y) <int64 n = {3}> {
        narrow = Cast<to=16>(x)
        last = Loop(n, , narrow) <body = b (int64 i, bool c, bfloat16[3] s) => (bool d, bfloat16[3] t) {
            d = Identity(c)  t = Add(s, s) }>
        y = Cast<to=1>(last) }""")
    result = fix(original, "jetpack-5")
    assert result.ok and result.evidence.parity.status == "passed"
    np.testing.assert_allclose(run(result.model, {"x": np.float32([1, 2, 3])})[0], [8, 16, 24])
