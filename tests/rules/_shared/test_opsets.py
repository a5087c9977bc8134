"""Opset conversion, function bodies and constant folding."""

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from support import (
    FIXTURES,
    assert_same_results,
    examples,
    fix,
    layers_of,
    needs_rtx,
    ops,
    parse,
    parsed_by_rtx,
    rule_ids,
)

# Each keeps the shape [2,4,6], and has another form in some older opset.
RECENT = [
    "{y} = Softmax<axis=1>({x})",
    "{y} = LogSoftmax({x})",
    "{y}m = ReduceMax({x}, last) {y} = Sub({x}, {y}m)",
    "{y}s = ReduceSum<keepdims=0>({x}, last) {y}u = Unsqueeze({y}s, last) {y} = Add({x}, {y}u)",
    "{y}u = Unsqueeze({x}, last) {y} = Squeeze({y}u, last)",
    "{y}a, {y}b, {y}c = Split<axis=1, num_outputs=3>({x}big) {y} = Concat<axis=1>({y}c, {y}b)",
    "{y}s = Shape<start=1>({x}) {y}t = Concat<axis=0>(last, {y}s) {y} = Reshape<allowzero=1>({x}, {y}t)",
    "{y}k = Constant<value_float=1.5>() {y} = Mul({x}, {y}k)",
    "{y}i = Cast<to=6>({x}) {y}m = Max({y}i, one) {y}f = Cast<to=1, saturate=1>({y}m) {y} = Add({x}, {y}f)",
    "{y} = Dropout({x}, half)",
    "{y}r = Resize({x}, , scales) {y} = AveragePool<kernel_shape=[2], strides=[2], dilations=[1]>({y}r)",
    "{y} = Gelu({x})",
    "{y} = LayerNormalization({x}, gain)",
    "{y} = GroupNormalization<num_groups=2>({x}, four, four)",
    "{y}k = CastLike(one, {x}) {y}b = GreaterOrEqual({x}, {y}k) {y} = Where({y}b, {x}, half)",
]


def recent_model(steps):
    lines = []
    for number, step in enumerate(steps):
        x, y = f"v{number}", f"v{number + 1}"
        if "big" in step:
            lines.append(f"{x}big = Pad({x}, pads)")
        lines.append(step.format(x=x, y=y))
    body = "\n".join(lines)
    return parse(
        f"""g (float[N,4,6] v0) => (float[N,4,6] v{len(steps)})
        <int64[1] last = {{-1}}, int32 one = {{1}}, float half = {{0.5}}, float[3] scales = {{1,1,2}},
         float[6] gain, float[4] four, int64[6] pads = {{0,3,0,0,0,0}}> {{ {body} }}""",
        opset=21,
    )


@examples(60)
@given(
    st.lists(st.sampled_from(RECENT), min_size=1, max_size=4),
    st.sampled_from([("trt-7.2", 11), ("trt-8.2", 13), ("trt-8.6", 17)]),
)
def test_conversion_down_keeps_the_results(steps, goal):
    original, (target, ceiling) = recent_model(steps), goal
    original.metadata_props.add(key="labels", value="kept")
    result = fix(original, target, fail_on="warning")
    assert result.ok, result.reasons
    assert result.model.opset_import[0].version == ceiling
    assert result.model.metadata_props == original.metadata_props
    onnx.checker.check_model(result.model, full_check=True)
    assert_same_results(original, result.model)


@needs_rtx
def test_conversion_reaches_into_loops_and_functions():
    original = parse(
        """g (float[2,4] x) => (float[2,4] y) <int64 n = {2}, bool go = {1}, int64[1] last = {1}> {
            y = Loop(n, go, x) <body = b (int64 i, bool c, float[2,4] v) => (bool d, float[2,4] w) {
                d = Identity(c)  m = ReduceMean(v, last)  s = Sub(v, m)  w = local.Act(s) }>
        }
        <domain: "local", opset_import: ["": 20]> Act (a) => (b) { b = Gelu(a) }""",
        opset=20,
    )
    result = fix(original, "trt-8.2", build=True)
    assert [rung.status for rung in result.evidence.values()][:3] == ["passed"] * 3
    assert result.model.opset_import[0].version == 13
    assert_same_results(original, result.model)


def test_a_model_with_no_older_form_keeps_its_opset_and_says_why():
    model = parse("g (float[3,3] x) => (y) { y = BitCast<to=6>(x) }", 26)
    result = fix(model, "trt-8.6")
    assert result.model == model
    assert "has no form in opset 17" in result.remaining[-1].no_fix


@needs_rtx
@pytest.mark.parametrize("opset", [8, 9, 10])
def test_the_opset_is_raised_only_when_a_fix_needs_it(opset):
    steps = {
        8: "s = Slice<starts=[1], ends=[9], axes=[2]>(c) r = Upsample<scales=[1.0,1.0,2.0,2.0]>(s)",
        9: "s = Slice<starts=[1], ends=[9], axes=[2]>(c) r = Upsample(s, k)",
        10: 'r = Resize<mode="linear">(c, k)',
    }
    text = f"""g (float[1,2,5,6] x) => (OUTPUTS) <float[4] k = {{1,1,2,2}}> {{
        p = Pad<pads=[0,0,1,1,0,0,1,1], value=0.5>(x)  c = Clip<min=-0.5>(p)  {steps[opset]}
        OUTPUTS = MaxPool<kernel_shape=[2,2]>(r) }}"""
    sound = parse(text.replace("OUTPUTS", "y"), opset)
    assert fix(sound).model == sound
    original = parse(text.replace("OUTPUTS", "y, at"), opset)
    result = fix(original, build=True)
    assert [rung.status for rung in result.evidence.values()][:3] == ["passed"] * 3
    assert result.model.opset_import[0].version == 11
    assert_same_results(original, result.model)


@needs_rtx
def test_a_function_body_is_folded_for_the_node_at_hand():
    original = parse(
        "g (float[N,2,3] theta) => (y) <int64[4] size = {2,1,4,5}> { y = AffineGrid(theta, size) }",
        20,
    )
    result = fix(original, build=True, shapes="theta:2x2x3")
    assert result.evidence.build.status == "passed"
    assert not {"If", "Range", "Size"} & set(ops(result.model))
    assert_same_results(original, result.model, {"theta": (2, 2, 3)})


def test_folding_keeps_types_and_has_a_size_cap():
    text = """g (float16[1,{n},1,1] x) => (y) <int64[4] shape = {{{n},{n},1,1}}> {{
        ones = ConstantOfShape<value = float[1] {{0.5}}>(shape)  t = Tanh(ones)  w = Cast<to=10>(t)
        y = Conv(x, w) }}"""
    fixed = fix(parse(text.format(n=300), 11), "trt-7.2").model
    assert ops(fixed) == ["Conv"]
    assert [tensor.data_type for tensor in fixed.graph.initializer] == [onnx.TensorProto.FLOAT16]
    [error] = onnxdoc.check(parse(text.format(n=5000), 11), target="trt-7.2").errors
    assert (error.rule, error.fix) == ("computed-parameter", None)


@pytest.mark.parametrize(
    ("target", "inferred"),
    [
        ("trt-8.6", False),
        ("trt-10.12", True),
        ("trt-11.0", False),
        ("trt-11", True),
        ("rtx", False),
    ],
)
def test_a_finding_says_when_it_is_inferred(target, inferred):
    [error] = onnxdoc.check(parse("g (float[3,3] x) => (y) { y = Trilu(x) }"), target=target).errors
    assert (error.values["inferred"], "inferred" in error.message) == (inferred, inferred)


def test_a_limit_that_was_lifted_at_an_unknown_point_is_only_a_warning():
    model = parse(
        "g (float[2,3] x) => (y) <int64[1] axes = {1}> { y = ReduceLogSumExp(x, axes) }", 18
    )
    severities = [
        [each.severity for each in onnxdoc.check(model, target=t).findings]
        for t in ("trt-10.10", "trt-10.12", "trt-11")
    ]
    assert severities == [["error"], ["warning"], []]


def test_a_pad_is_moved_before_it_is_lowered():
    original = parse(
        """g (float[1,3,5,6] x) => (y) <int64[8] pads = {0,1,1,0,0,1,1,0}> {
            t = Transpose<perm=[0,2,3,1]>(x)  p = Pad(t, pads)  y = Transpose<perm=[0,3,1,2]>(p) }""",
        opset=11,
    )
    assert ops(fix(original, "trt-7.2").model) == ["Pad"]


def test_onnxruntime_s_own_fourier_error_does_not_roll_a_fix_back():
    result = fix(FIXTURES / "torch-dynamo-stft.onnx", "trt-8.0")
    assert (result.ok, "STFT" in ops(result.model)) == (True, False)


@pytest.mark.parametrize("kind", ["string", "complex64"])
def test_a_type_with_no_stand_in_gets_a_reason(kind):
    [error] = onnxdoc.check(
        parse(f"g ({kind}[2] x) => (y) {{ y = Identity(x) }}"), target="rtx"
    ).errors
    assert kind.upper() in error.no_fix


def test_a_lowering_that_would_decline_is_not_promised():
    model = parse("g (float[1,20000,1] x) => (y) { y = DFT(x) }")
    [error] = onnxdoc.check(model, target="rtx").errors
    assert (rule_ids([error]), "too large" in error.no_fix) == (["unsupported-operator"], True)


def test_a_dropout_mask_survives_conversion_to_opset_11():
    original = parse("g (float[2,3] x) => (y, mask) { y, mask = Dropout(x) }")
    assert_same_results(original, fix(original, "trt-7.2").model)


def test_an_operator_on_a_type_that_tensorrt_lacks_is_not_lowered():
    original = parse("g (uint64[3] a, uint64[3] b) => (y) { y = Max(a, b) }")
    assert fix(original, "trt-7.2").model == original


@needs_rtx
def test_the_parser_really_reads_a_bare_trilu_as_the_lower_triangle():
    def comparisons(attributes):
        network = parsed_by_rtx(parse(f"g (float[3,3] x) => (y) {{ y = Trilu{attributes}(x) }}"))
        return [layer.op for layer in layers_of(network, "ELEMENTWISE", "IElementWiseLayer")]

    assert comparisons("") == comparisons("<upper=0>") != comparisons("<upper=1>")
