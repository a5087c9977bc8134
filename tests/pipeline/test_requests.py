"""Every request is made or refused, whatever rules are selected."""

import pytest

import onnxdoc
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.kit import Fix, Rule
from support import MODELS, fix, ops, parse, rule_ids, shape_of

TOP = "g (float[8] x, int64[1] k) => (y) { y, at = TopK(x, k) }"
CNN = "g (float[1,3,8,8] x) => (y) <float[4,3,3,3] w> { c = Conv(x, w)  y = Relu(c) }"
LAST = """g (float[1,8,8,3] x) => (y) <float[4,3,3,3] w> {
    t = Transpose<perm=[0,3,1,2]>(x)  c = Conv(t, w)  y = Transpose<perm=[0,2,3,1]>(c) }"""
CACHE = {"precision": "int8", "calibration_cache": {"x": 0.1, "c": 0.2, "y": 0.2}}
REQUESTS = {
    "pin": (TOP, {"pin": "k=3"}, lambda m: len(m.graph.input) == 1),
    "batch": (CNN, {"dynamic_batch": True}, lambda m: shape_of(m.graph.input[0])[0] == "batch"),
    "gray": (CNN, {"input_channels": 1}, lambda m: shape_of(m.graph.input[0])[1] == 1),
    "input": (LAST, {"input_layout": "nchw"}, lambda m: shape_of(m.graph.input[0])[1] == 3),
    "output": (LAST, {"output_layout": "nchw"}, lambda m: shape_of(m.graph.output[0])[1] == 4),
    "static": (
        CNN.replace("[1,3", "[N,3"),
        {"static_shapes": True, "shapes": "x:2x3x8x8"},
        lambda m: shape_of(m.graph.input[0])[0] == 2,
    ),
    "fp16": (CNN, {"precision": "fp16"}, lambda m: "Cast" in ops(m)),
    "fp16-io": (
        CNN,
        {"precision": "fp16", "fp16_io": True},
        lambda m: m.graph.input[0].type.tensor_type.elem_type == 10,
    ),
    "cache": (CNN, CACHE, lambda m: "QuantizeLinear" in ops(m)),
}


@pytest.mark.parametrize("name", REQUESTS)
@pytest.mark.parametrize(
    "selection", [{"ignore": "shapes,layout,precision"}, {"select": "topk-limit"}], ids=str
)
def test_a_request_is_made_whatever_is_selected(name, selection):
    text, options, is_made = REQUESTS[name]
    result = fix(parse(text), "trt-11", **options, **selection)
    assert result.ok
    assert is_made(result.model)


HALF_INSIDE = """g (float[1,3,8,8] x) => (y) <float16[4,3,3,3] w> {
    h = Cast<to=10>(x)  c = Conv(h, w)  y = Cast<to=1>(c) }"""
PLAIN = "g (float[2,3] x) => (y) { y = Relu(x) }"


@pytest.mark.parametrize(
    ("text", "target", "options"),
    [
        (PLAIN, "trt-11", {"precision": "int8", "calibration_cache": {"x": 0.1, "y": 0.1}}),
        (HALF_INSIDE, "trt-11", {"precision": "fp16", "fp16_io": True}),
        (PLAIN, "trt-11", {"input_layout": "nchw"}),
        (PLAIN, "trt-11", {"input_channels": 1}),
        (PLAIN, "trt-11", {"attach_nms": True}),
    ],
)
def test_a_request_that_cannot_be_met_fails_the_run(text, target, options):
    result = onnxdoc.fix(parse(text, 11), target=target, build=False, **options)
    assert result.exit_code == 1
    assert all(each.no_fix for each in result.errors)


def test_scales_that_trtexec_cannot_be_given_are_refused():
    with pytest.raises(onnxdoc.InputError, match="--write-cache"):
        onnxdoc.fix(parse(CNN, 11), target="trt-7.2", build=False, **CACHE)


def test_a_rule_of_one_s_own_serves_a_request_with_no_flag_in_the_core(monkeypatch, cli):
    class Square(Rule):
        id, ops, serves = "square", ("Relu",), ("as_max",)

        def check(self, node, context):
            if context.requests.get("as_max") == "yes":

                def rewrite(patch):
                    patch.replace(node.output, patch.expr(node.input()).at_least(0))

                fix = Fix.lossy("use Max", rewrite, flag="--request as-max", requested=True)
                yield self.note(node, "Relu.", "None.", fix)

    monkeypatch.setitem(all_rules(), "square", Square())
    result = fix(parse(PLAIN), request="as-max=yes", select="topk-limit")
    assert (rule_ids(result.applied), ops(result.model)) == (["square"], ["Max"])
    status, _, errors = cli("fix", MODELS / "demo.onnx", "--dry-run", "--request", "as-mx")
    assert status == 2
    assert "did you mean 'as_max'" in errors


def test_a_dry_run_names_no_file_that_is_not_the_model(tmp_path):
    source = MODELS / "demo.onnx"
    options = {"target": "trt-8.6", "build": False, "dry_run": True}
    assert (
        f"--onnx={source.with_suffix('.fixed.onnx')} "
        in onnxdoc.fix(source, **options).build_command
    )
    named = onnxdoc.fix(source, tmp_path / "out.onnx", **options)
    assert f"--onnx={tmp_path / 'out.onnx'} " in named.build_command
    sound = MODELS / "nhwc_resnet.onnx"
    untouched = onnxdoc.fix(sound, select="topk-limit", **options)
    assert f"--onnx={sound} " in untouched.build_command
