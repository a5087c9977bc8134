import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import get_attribute_value

import onnxdoc
from support import (
    MODELS,
    assert_same_results,
    examples,
    fix,
    layers_of,
    needs_rtx,
    parse,
    parsed_by_rtx,
    rule_ids,
    run,
)


@st.composite
def deconvolutions(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    sizes, kernel, strides = per_axis(5, 7), per_axis(1, 4), per_axis(1, 3)
    dilations = per_axis(1, draw(st.sampled_from([1, 3])))
    extra = [draw(st.integers(0, stride - 1)) for stride in strides]
    group = draw(st.sampled_from([1, 2]))
    attributes = {
        "strides": strides,
        "dilations": dilations,
        "output_padding": extra,
        "group": group,
    }
    style = draw(st.sampled_from(["pads", "pads", "auto_pad", "output_shape", "both"]))
    if style == "pads":
        attributes["pads"] = per_axis(0, 2) + per_axis(0, 2)
    if style in ("auto_pad", "both"):
        attributes["auto_pad"] = draw(st.sampled_from(['"SAME_UPPER"', '"SAME_LOWER"', '"VALID"']))
    if style in ("output_shape", "both"):
        axes = zip(sizes, strides, kernel, dilations, extra, per_axis(0, 3), strict=True)
        attributes["output_shape"] = [
            (n - 1) * s + (k - 1) * d + 1 + e - cut for n, s, k, d, e, cut in axes
        ]
    dynamic, bias = draw(st.booleans()), draw(st.booleans())
    dims = list("DHW"[:rank]) if dynamic else sizes
    model = parse(
        f"""
        g (float[N,4,{",".join(map(str, dims))}] x) => (float[{",".join("?" * (rank + 2))}] y)
            <float{[4, 3, *kernel]} w, float[{3 * group}] b> {{
            y = ConvTranspose<{", ".join(f"{key}={value}" for key, value in attributes.items())}>
                (x, w{", b" * bias})
        }}""",
        opset=draw(st.sampled_from([11, 17] if dynamic else [9, 11, 17])),
    )
    return model, {"x": (2, 4, *sizes)}


@examples(100)
@given(deconvolutions(), st.sampled_from(["trt-7.2", "trt-8.4", "rtx"]))
def test_any_deconvolution_ends_with_even_pads_and_the_same_results(case, target):
    original, shapes = case
    result = fix(original, target, shapes=shapes)
    assert result.ok
    assert not [rule for rule in rule_ids(result.remaining) if rule.startswith("convtranspose")]
    assert_same_results(original, result.model, shapes)
    if any(rule.startswith("convtranspose") for rule in rule_ids(result.applied)):
        assert result.evidence.parity.status == "passed"
        [node] = [node for node in result.model.graph.node if node.op_type == "ConvTranspose"]
        attributes = {each.name: get_attribute_value(each) for each in node.attribute}
        pads = attributes.get("pads", [])
        assert pads[: len(pads) // 2] == pads[len(pads) // 2 :]
        assert not attributes.keys() & {"output_padding", "output_shape", "auto_pad"}


@needs_rtx
@examples(20)
@given(deconvolutions())
def test_any_deconvolution_builds_on_rtx_once_fixed(case):
    original, shapes = case
    assert fix(original, build=True, shapes=shapes).evidence.build.status == "passed"


@pytest.mark.parametrize(
    ("target", "volume", "severities"),
    [
        ("trt-8.2", False, ["warning"]),
        ("trt-8.4", False, ["warning"]),
        ("trt-8.2", True, ["error"]),
        ("trt-8.4", True, ["warning"]),
        ("trt-8.5", True, []),
        ("trt-11", False, []),
    ],
)
def test_the_severity_of_uneven_pads_follows_the_version(target, volume, severities):
    rank = 2 + volume
    model = parse(f"""
        g (float{[1, 2, *[4] * rank]} x) => (float{[1, 2, *[8] * rank]} y) <float{[2, 2, *[3] * rank]} w> {{
            y = ConvTranspose<strides={[2] * rank}, pads={[1] * 2 * rank}, output_padding={[1] * rank}>(x, w)
        }}""")
    findings = onnxdoc.check(model, target=target, select="convtranspose").findings
    assert [each.severity for each in findings] == severities


@pytest.mark.parametrize(
    ("target", "flags"),
    [("trt-8.0", ["--workspace=1024"]), ("trt-8.2", ["--workspace=1024"]), ("trt-8.4", [])],
)
def test_the_command_raises_a_16_mib_workspace(target, flags):
    command = fix(MODELS / "encoder_decoder.onnx", target).build_command
    assert [word for word in command.split() if "orkspace" in word] == flags


@needs_rtx
def test_an_output_shape_below_the_input_s_size_keeps_its_rank():
    model = parse("""
        g (float[N,4,5,5] x) => (float[N,6,3,7] y, float[N,6,3,7] z) <float[4,3,3,3] w> {
            y = ConvTranspose<output_shape=[3,7], group=2>(x, w)
            z = Relu(y)
        }""")
    result = fix(model, build=True, shapes="x:2x4x5x5")
    assert result.evidence.build.status == "passed"
    assert not result.applied
    assert result.model.graph.output == model.graph.output


@needs_rtx
def test_the_parser_really_crops_an_odd_excess_at_the_other_end():
    model = parse("""
        g (float[1,1,1,2] x) => (float[1,1,1,4] y) <float[1,1,1,3] w = {1,2,3}> {
            y = ConvTranspose<strides=[1,2], output_shape=[1,4]>(x, w)
        }""")
    # The uncropped result is 1, 2, 13, 20, 30.
    assert run(model, {"x": np.float32([[[[1, 10]]]])})[0].ravel().tolist() == [2, 13, 20, 30]
    parsed = parsed_by_rtx(model)
    [layer] = layers_of(parsed, "DECONVOLUTION", "IDeconvolutionLayer")
    assert (tuple(layer.pre_padding), tuple(layer.post_padding)) == ((0, 0), (0, 1))
