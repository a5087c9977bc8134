"""Which nodes fall back to the GPU, and where the subgraphs break."""

import subprocess
import sys

import pytest

import onnxdoc
from support import MODELS, parse, rule_ids

ORIN, ORIN_5, ORIN_7 = ("orin", "jetpack-6"), ("orin", "jetpack-5"), ("orin", "jetpack-7.2.2")
XAVIER, XAVIER_4 = ("xavier", "jetpack-5"), ("xavier", "jetpack-4")
MAPS = "float[1,4,40,40] x"


def checked(text, board=ORIN, opset=17, **options):
    report = onnxdoc.check(parse(text, opset), dla=board[0], target=board[1], **options)
    assert "rule-crashed" not in rule_ids(report.findings)
    return report


def placed(inputs, constants, body, board=ORIN, **options):
    constants = constants and f"<{constants}>"
    return checked(f"g ({inputs}) => (y) {constants} {{ {body} }}", board, **options).dla


# The inputs, the constants, the node, the words of the reason, and the change that DLA accepts.
LIMITS = [
    (MAPS, "float[2,4,33,1] w", "Conv(x, w)", "kernel is 33x1", ("33", "32")),
    (MAPS, "float[2,4,1,1] w", "Conv<strides=[9,1]>(x, w)", "stride", ("9", "8")),
    (MAPS, "float[2,4,1,2] w", "Conv<dilations=[1,33]>(x, w)", "dilation", ("33", "32")),
    (MAPS, "float[2,4,3,3] w", "Conv<pads=[0,0,0,3]>(x, w)", "padding", ("0,3]", "0,2]")),
    (MAPS, "float[2,4,3,3] w", 'Conv<auto_pad="SAME_UPPER", dilations=[3,3]>(x, w)', "pad", ("=[3,3", "=[2,2")),
    (MAPS, "float[8193,4,1,1] w", "Conv(x, w)", "filters", ("8193", "8192")),
    ("float[1,64,3,1281] x", "float[1,64,3,3] w", "Conv(x, w)", "17 banks", ("1281", "1280")),
    ("float[1,4,9] x", "float[2,4,3] w", "Conv(x, w)", "rank 4", None),
    (f"{MAPS}, float[2,4,1,1] w", "", "Conv(x, w)", "weights constant", None),
    (MAPS, "float[4,2,2,2] w", "ConvTranspose<pads=[1,0,0,0]>(x, w)", "padding", ("[1,0", "[0,0")),
    (MAPS, "float[4,2,2,2] w", "ConvTranspose<group=2>(x, w)", "one group", ("p=2", "p=1")),
    (MAPS, "float[4,1,23,23] w", "ConvTranspose(x, w)", "square", ("23,23", "22,22")),
    (MAPS, "float[4,1,1,65] w", "ConvTranspose(x, w)", "kernel", ("65", "64")),
    ("float[2,4] x, float[4,4] w", "", "MatMul(x, w)", "constant matrix", None),
    ("float[4097,4] x", "float[4,4] w", "Gemm(x, w)", "batch is 4097", ("4097", "4096")),
    (MAPS, "", "MaxPool<kernel_shape=[9,1]>(x)", "window", ("9", "8")),
    (MAPS, "", "AveragePool<kernel_shape=[2,2], strides=[17,1]>(x)", "stride", ("17", "16")),
    (MAPS, "float a = {0}, float b = {128}", "Clip(x, a, b)", "1 to 127", ("128", "127")),
    (MAPS, "float a = {-1}, float b = {6}", "Clip(x, a, b)", "from 0", ("-1", "0")),
    (f"{MAPS}, float[1] s", "", "PRelu(x, s)", "slope", None),
    (MAPS, "float[1,1,1,40] c", "Add(x, c)", "broadcast", ("1,1,1,40", "1,4,1,1")),
    (MAPS, "", "Concat<axis=2>(x, x)", "channels", ("=2", "=-3")),
    (MAPS, "", "Concat<axis=1>(x)", "two or more", ("(x)", "(x, x)")),
    (MAPS, "float[4] s = {1,1,33,1}", "Resize(x, , s)", "up to 32", ("33", "32")),
    (MAPS, "float[4] s = {1,1,5,1}", 'Resize<mode="linear">(x, , s)', "up to 4", ("5", "4")),
    (MAPS, "float[4] s = {1,1,1.5,1}", "Resize(x, , s)", "whole", ("1.5", "2")),
    (MAPS, "float[4] s = {1,1,2,2}", 'Resize<nearest_mode="ceil">(x, , s)', "ceil", ('"c', '"round_prefer_c')),
    (MAPS, "int64[1] a = {1}, int64[1] b = {4}, int64[1] s = {2}", "Slice(x, a, b, a, s)", "step", ("{2}", "{1}")),
    ("float[2,4,4,4] x", "int64[1] a = {0}, int64[1] b = {1}", "Slice(x, a, b, a)", "batch", ("b, a", "b, b")),
    ("float[2,4,4,4] x", "", "Softmax<axis=0>(x)", "batch", ("=0", "=1")),
    ("float[1,1025,2,1] x", "", "Softmax<axis=1>(x)", "1024", ("2,1]", "1,1]")),
    (MAPS, "", "LRN<size=11>(x)", "3, 5, 7 or 9", ("11", "9")),
    (MAPS, "", "Transpose<perm=[1,0,2,3]>(x)", "batch", ("1,0,2", "0,2,1")),
    ("float[1,4,8400] x", "", "Sigmoid(x)", "8400", ("8400", "8192")),
    ("float[4097,1,1,1] x", "", "Relu(x)", "batch", ("4097", "4096")),
    ("int32[1,4,2,2] x", "", "Add(x, x)", "int32", ("int32", "float16")),
    (MAPS, "", "Exp(x)", "no Exp", ("Exp", "Tanh")),
]  # fmt: skip


@pytest.mark.parametrize(("inputs", "constants", "node", "words", "change"), LIMITS)
def test_each_limit_from_both_sides(inputs, constants, node, words, change):
    parts = inputs, constants, f"[it] y = {node}"
    refused = placed(*parts)
    assert refused.gpu_nodes == ["it"] and words in refused.reasons["it"] and not refused.subgraphs
    if change:
        taken = placed(*(each.replace(*change) for each in parts))
        assert (taken.gpu_nodes, taken.subgraphs) == ([], 1)


@pytest.mark.parametrize(
    ("node", "refusing", "taking"),
    [
        ("Softmax<axis=1>(x)", XAVIER, ORIN_5),
        ("Softmax<axis=1>(x)", ("orin", "8.4"), ORIN_5),
        ("Div(x, x)", ("orin", "jetpack-6.0"), ORIN),
        ("Sin(x)", ORIN_5, ORIN),
        ("GlobalMaxPool(x)", ORIN_5, ORIN),
        ("Abs(x)", XAVIER_4, XAVIER),
        ("LeakyRelu(x)", ("xavier", "7.2"), XAVIER_4),
        ("AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", XAVIER, ORIN_5),
        ("Transpose<perm=[0,2,3,1]>(x)", XAVIER, ORIN_5),
        ("Relu(x)", ORIN_7, ORIN),
    ],
)
def test_boards_and_versions_differ(node, refusing, taking):
    assert placed(MAPS, "", f"[it] y = {node}", refusing).gpu_nodes == ["it"]
    assert placed(MAPS, "", f"[it] y = {node}", taking).gpu_nodes == []


def test_a_strongly_typed_target_needs_fp16_in_the_graph():
    text = f"g ({MAPS}) => (y) {{ y = Relu(x) }}"
    assert "--precision fp16" in checked(text, ORIN_7).findings[0].help
    assert checked(text, ORIN_7, precision="fp16").dla.subgraphs == 1
    assert checked(text.replace("float", "float16"), ORIN_7).dla.subgraphs == 1


def test_quantizers_send_their_layers_to_the_gpu_before_11_4():
    constants = "float s = {0.1}, int8 z = {0}, float[2,4,1,1] w"
    body = "[q] q = QuantizeLinear(x, s, z) [d] d = DequantizeLinear(q, s, z) [c] y = Conv(d, w)"
    assert placed(MAPS, constants, body).gpu_nodes == ["q", "d", "c"]
    assert placed(MAPS, constants, body, ORIN_7).gpu_nodes == []


def test_a_comparison_needs_int8_and_a_cast():
    body = "[test] m = Greater(x, x) [cast] y = Cast<to=1>(m)"
    assert placed(MAPS, "", body).gpu_nodes == ["test", "cast"]
    assert placed(MAPS, "", body, precision="int8").gpu_nodes == []
    assert placed(MAPS, "", "[test] y = Greater(x, x)", precision="int8").gpu_nodes == ["test"]


def test_only_a_profile_of_one_size_is_static():
    parts = "float[N,4,8,8] x", "", "[it] y = Relu(x)"
    assert placed(*parts).reasons == {"it": "DLA needs static shapes"}
    assert placed(*parts, min_shapes="x:1x4x8x8", max_shapes="x:2x4x8x8").gpu_nodes == ["it"]
    assert placed(*parts, shapes="x:2x4x8x8").gpu_nodes == []


HEAD = "a = Relu(x) [pool] p = {} [flat] f = Flatten(p) y = Gemm(f, w)"
IF = """a = Relu(x) [if] b = If(c) <then_branch = t () => (float[1,4,8,8] r) { r = Tanh(a) },
    else_branch = e () => (float[1,4,8,8] s) { s = Relu(a) }> y = Relu(b)"""


@pytest.mark.parametrize(
    ("body", "subgraphs", "gpu_nodes"),
    [
        (HEAD.format("GlobalAveragePool(a)"), 2, ["pool", "flat"]),
        (HEAD.format("AveragePool<kernel_shape=[8,8]>(a)"), 1, ["flat"]),
        ("a = Relu(x) b = Identity(a) s = Shape(b) k = ConstantOfShape(s) y = Add(b, k)", 1, []),
        ("a = Relu(x) [e] e = Erf(a) i = Identity(e) y = Add(a, i)", 2, ["e"]),
        ("[e] e = Erf(x) a = Relu(x) y = Add(a, e)", 1, ["e"]),
        ("a = Relu(x) unused = Erf(a) y = Tanh(a)", 1, []),
        ("[f] f = Flatten(x) a = Relu(f) y = Tanh(a)", 2, ["f"]),
        ("a = Relu(x) b = Relu(pair) [j] y = Concat<axis=0>(a, b)", 2, ["j"]),
        ("a = Relu(x) [t] t = Transpose<perm=[0,2,3,1]>(a) [f] y = Flatten(t)", 1, ["t", "f"]),
        ("j = Concat<axis=1>(x, x) s = Shape(j) [r] y = Reshape(j, s)", 1, ["r"]),
        ("[f] f = Flatten<axis=3>(x) m = MatMul(f, v) y = Add(m, row)", 1, ["f"]),
        (IF, 2, ["if"]),
    ],
)
def test_where_subgraphs_break(body, subgraphs, gpu_nodes):
    inputs = "float[1,4,8,8] x, float[2,4,8,8] pair, bool c"
    found = placed(inputs, "float[4,3] w, float[8,3] v, float[3] row", body)
    assert (found.subgraphs, found.gpu_nodes) == (subgraphs, gpu_nodes)
    on_gpu = [node for each in found.segments if each.device == "gpu" for node in each.nodes]
    assert sorted(on_gpu) == sorted(gpu_nodes)
    assert sum(each.device == "dla" for each in found.segments) == subgraphs


@pytest.mark.parametrize(("board", "limit"), [(ORIN, 16), (XAVIER, 8)])
def test_a_core_keeps_its_largest_subgraphs_and_then_the_first(board, limit):
    steps = (f"e{n} = Erf(x{n}) [r{n}] x{n + 1} = Relu(e{n})" for n in range(20))
    found = placed("float[1,4,2,2] x0", "", f"{' '.join(steps)} y = Tanh(x20)", board)
    assert (found.subgraphs, found.candidates) == (limit, 20)
    sent_back = [name for name in found.gpu_nodes if name.startswith("r")]
    assert sent_back == [f"r{n}" for n in range(limit - 1, 19)]


def test_a_node_is_a_warning_only_between_layers_on_dla():
    body = "[first] a = Erf(x) b = Relu(a) [middle] c = Erf(b) d = Relu(c) [last] y = Erf(d)"
    report = checked(f"g ({MAPS}) => (y) {{ {body} }}")
    found = {f.nodes[0]: f.severity for f in report.findings if f.rule == "dla-gpu-layer"}
    assert found == {"first": "note", "middle": "warning", "last": "note"}
    assert report.ok and "prediction" in report.findings[-1].help
    assert [each.outputs for each in report.dla.segments] == [[name] for name in "abcdy"]


def test_a_check_without_the_flag_imports_none_of_it():
    code = f"""import sys, onnxdoc
onnxdoc.check({str(MODELS / "demo.onnx")!r}, target="jetpack-6")
print([name for name in sys.modules if name.startswith("onnxdoc_rules.dla._")])"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.strip() == "['onnxdoc_rules.dla._examples']"
