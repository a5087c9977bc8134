"""The flags of the printed command follow the graph."""

import shlex
from pathlib import Path

import pytest

import onnxdoc
from onnxdoc.analysis.index import Index
from onnxdoc.builder.command import build_command
from onnxdoc.builder.flags import Flags, flags_for, for_dla
from onnxdoc.files.reader import read_model
from onnxdoc.target.catalog import resolve_target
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


DLA = "--useDLACore=0 --allowGPUFallback"


@pytest.mark.parametrize(
    ("text", "target", "precision", "expected"),
    [
        (PLAIN, "jetpack-6", "fp32", f"{DLA} --fp16 --noTF32"),
        (PLAIN, "jetpack-6", "int8", f"{DLA} --fp16 --noTF32"),
        (PAIR, "jetpack-5", "fp32", f"{DLA} --fp16 --int8 --noTF32"),
        (PLAIN, "jetpack-7.2.2", "fp16", f"{DLA} --noTF32"),
    ],
)
def test_the_line_for_dla(text, target, precision, expected):
    assert flags(text, target, precision=precision, dla="orin") == expected.split()


@pytest.mark.parametrize(
    ("precisions", "target", "expected"),
    [
        ((), "10.3", ["--fp16", "--int8", "--calib=my $(scales).cache"]),
        (("int8",), "10.3", ["--fp16", "--int8"]),
        ((), "11.4", []),
    ],
)
def test_dla_reads_a_cache_only_where_the_graph_has_no_scales(precisions, target, expected):
    resolved = resolve_target(target)
    chosen = for_dla(Flags(precisions), resolved, Path("my $(scales).cache"))
    assert shlex.split(build_command(None, resolved, [], chosen))[5:-1] == expected


@pytest.mark.parametrize(
    ("target", "expected"),
    [("10.3", Flags(("bf16",), ("kept",), ("kept",))), ("8.6", Flags()), ("11.0", Flags())],
)
def test_bf16_sets_its_flag_and_keeps_layers_in_fp32(target, expected):
    index = Index(read_model(parse(PLAIN.replace("{ y", "{ [kept] y"))))
    assert flags_for(index, resolve_target(target), "bf16", ["kept"]) == expected
