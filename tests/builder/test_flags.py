"""The flags of the printed command follow the graph."""

import shlex

import pytest

import onnxdoc
from support import parse

QUANTIZED = """g (%s[1,4] x, int64[1] at) => (y) <float s = {0.1}, int8 z = {0}> {
    %s d = DequantizeLinear(q, s, z) y = Gather(d, at) }"""
PAIR = QUANTIZED % ("float", "q = QuantizeLinear(x, s, z)")
INT8_INPUT = (QUANTIZED % ("int8", "")).replace("(q,", "(x,")
HALF = "g (float[4] x) => (y) { h = Cast<to=10>(x) r = Relu(h) y = Cast<to=1>(r) }"
PLAIN = "g (float[2,4] x) => (y) <float[4,4] w> { y = MatMul(x, w) }"


def flags(text, target, **options):
    command = onnxdoc.fix(parse(text, 13), target=target, build=False, **options).build_command
    return shlex.split(command)[3:]


@pytest.mark.parametrize(
    ("text", "target", "precision", "expected"),
    [
        (PAIR, "8.5", "fp32", "--int8 --noTF32"),
        (HALF, "8.5", "fp32", "--fp16 --noTF32"),
        (HALF.replace("to=10", "to=16"), "10.3", "fp32", "--bf16 --noTF32"),
        (PLAIN, "8.5", "int8", "--noTF32"),
        (INT8_INPUT, "8.5", "fp32", "--int8 --inputIOFormats=int8:chw,int32:chw --noTF32"),
        (INT8_INPUT, "10.3", "int8", "--int8 --inputIOFormats=int8:chw,int64:chw --noTF32"),
        (PAIR, "11.0", "int8", "--noTF32"),
        (HALF, "rtx", "fp32", ""),
    ],
)
def test_the_flags_follow_the_graph(text, target, precision, expected):
    assert flags(text, target, precision=precision) == expected.split()


def test_an_output_type_is_set_only_where_a_layer_makes_floats():
    text = """g (float[2,8] x) => (y, z) <float[8,4] w, float big = {1e6}, float limit = {2e5}> {
        y = MatMul(x, w) [scale] b = Mul(x, big) [test] z = Greater(b, limit) }"""
    found = flags(text, "8.5", precision="fp16")
    assert {"--layerPrecisions=scale:fp32,test:fp32", "--layerOutputTypes=scale:fp32"} <= {*found}
