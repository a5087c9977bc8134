"""Whatever follows a selection, the padded model gives the original's rows first."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from support import assert_close, examples, fix, needs_rtx, ops, parse, rule_ids, run, shape_of

CONSTANTS = """float zero = {0}, float half = {0.5}, float low = {-0.6}, int64 i0 = {0}, int64 i1 = {1},
    int64[1] a0 = {0}, int64[1] a1 = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] four = {4},
    int64[1] flat = {-1}, int64[1] minus2 = {-2}, int64[1] end = {9223372036854775807}, int64[1] top = {90},
    int64[1] before = {-9223372036854775807}, int64[2] rows4 = {-1,4}, int64[3] cube = {-1,2,2},
    int64[2] twice = {2,1}, int64[4] around = {1,0,2,0}, int64[2] a01 = {0,1}, int64[2] corners = {0,3},
    int64[4] image = {-1,1,2,2}, float[1] iou = {0.2}, float[4,4] w, float[2,4] extra, float[1,1,1,1] kernel"""
SELECT = "$c = Gather<axis=1>({0}, i1) $m = Greater($c, low) $f = NonZero($m) $p = Transpose($f) "
COUNT = "$s = Shape(IN) $n = Gather($s, a0) "
FIRST = "$c = Gather<axis=1>(IN, i0) "
NMS = (
    FIRST
    + "$b = Unsqueeze(IN, a0) $u = Unsqueeze($c, a01) $k = NonMaxSuppression($b, $u, end, iou) "
    "$g = Gather<axis=1>($k, two) $i = Squeeze($g, a1) "
)
# Each turns IN, with some rows of four, into OUT. A name that starts with $ is its own.
STEPS = {
    "select": SELECT.format("IN") + "OUT = GatherND(IN, $p)",
    "select by index": SELECT.format("IN") + "$i = Squeeze($f, a0) OUT = Gather(IN, $i)",
    "compress": FIRST + "$m = Less($c, half) OUT = Compress<axis=0>(IN, $m)",
    "index as a number": SELECT.format("IN")
    + "$v = GatherND(IN, $p) $r = Cast<to=1>($p) OUT = Add($v, $r)",
    "coordinates": "$m = Greater(IN, half) $f = NonZero($m) $p = Transpose($f) $v = GatherND(IN, $p) "
    "$r = Cast<to=1>($p) $u = Unsqueeze($v, a1) OUT = Concat<axis=1>($r, $u, $u)",
    "assign": SELECT.format("IN")
    + "$v = GatherND(IN, $p) $w = CumSum($v, i0) OUT = ScatterND(IN, $p, $w)",
    "assign elements": SELECT.format("IN") + "$v = GatherND(IN, $p) $w = Neg($v) $s = Shape($w) "
    "$e = Expand($p, $s) OUT = ScatterElements(IN, $e, $w)",
    "assign to a mask": "$m = Greater(IN, half) $f = NonZero($m) $p = Transpose($f) $v = GatherND(IN, $p) "
    "$w = CumSum($v, i0) OUT = ScatterND(IN, $p, $w)",
    "top k": COUNT + FIRST + "$k = Min($n, three) $v, $i = TopK($c, $k) OUT = Gather(IN, $i)",
    "least of each column": COUNT + "$k = Min($n, two) OUT, $i = TopK<axis=0, largest=0>(IN, $k)",
    "ranks": COUNT + "$k = Min($n, three) $v, $i = TopK<axis=0>(IN, $k) $r = Cast<to=1>($i) "
    "$g = GatherElements(IN, $i) OUT = Add($r, $g)",
    "nms": NMS + "OUT = Gather(IN, $i)",
    "nms, the first": NMS + "$h = Slice($i, a0, two) OUT = Gather(IN, $h)",
    "nms, if any": "$z = Size(IN) $e = Equal($z, i0) $j = If($e) <then_branch = a () => ($o) "
    "{ $o = Constant<value = int64[0] {}>() }, else_branch = b () => ($i) { "
    + NMS
    + "}> OUT = Gather(IN, $j)",
    "branches": COUNT + "$e = Greater($n, two) OUT = If($e) <then_branch = a () => ($t) "
    "{ $t = Slice(IN, a1, end, a0) }, else_branch = b () => ($o) { $o = Concat<axis=0>(IN, extra) }>",
    "head": "OUT = Slice(IN, a0, three, a0)",
    "tail": "OUT = Slice(IN, minus2, end, a0)",
    "every second": "OUT = Slice(IN, a1, end, a0, two)",
    "reverse": "OUT = Slice(IN, flat, before, a0, flat)",
    "join": "OUT = Concat<axis=0>(extra, IN, v0)",
    "join and split": COUNT + "$j = Concat<axis=0>(v0, IN) $z = Shape(v0) $l = Gather($z, a0) "
    "$w = Concat<axis=0>($l, $n) $a, OUT = Split($j, $w)",
    "tile": "OUT = Tile(IN, twice)",
    "pad": "OUT = Pad(IN, around, half)",
    "pad to a size": COUNT
    + "$r = Sub(top, $n) $q = Concat<axis=0>(a0, a0, $r, a0) $z = Pad(IN, $q) "
    "OUT = Slice($z, a0, four, a0)",
    "fill to a size": "$h = Slice(IN, a0, three, a0) $s = Shape($h) $n = Gather($s, a0) $r = Sub(three, $n) "
    "$d = Concat<axis=0>($r, four) $z = ConstantOfShape($d) OUT = Concat<axis=0>($h, $z)",
    "number the rows": COUNT + "$l = Squeeze($n) $r = Range(i0, $l, i1) $f = Cast<to=1>($r) "
    "$u = Unsqueeze($f, a1) OUT = Add(IN, $u)",
    "divide by the count": COUNT + "$f = Cast<to=1>($n) OUT = Div(IN, $f)",
    "reshape": "$r = Reshape(IN, cube) $t = Transpose<perm=[0,2,1]>($r) OUT = Flatten($t)",
    "deal out anew": "$t = Transpose(IN) $r = Reshape($t, flat) OUT = Reshape($r, rows4)",
    "centre": "$m = ReduceMax<axes=[0]>(IN) OUT = Sub(IN, $m)",
    "softmax": "OUT = Softmax<axis=0>(IN)",
    "pairs": "$t = Transpose(IN) $g = MatMul(IN, $t) $u = Trilu($g) OUT = MatMul($u, IN)",
    "dense": "OUT = Gemm(IN, w)",
    "convolve": "$r = Reshape(IN, image) $c = Conv($r, kernel) OUT = Flatten($c)",
    "best row": "$j = Concat<axis=0>(IN, extra) $a = ArgMax($j) $g = GatherElements($j, $a) "
    "$f = Cast<to=1>($a) $d = Add($g, $f) OUT = Concat<axis=0>($d, IN)",
}
ENDINGS = ["y = Identity(IN)", "y = ReduceSum(IN, a0)", "y = Transpose(IN)"]


def chain(steps, ending=ENDINGS[0], rows=6):
    texts = [STEPS["select"], *(STEPS[name] for name in steps), ending]
    body = [
        re.sub(r"\bIN\b", f"v{at - 1}" if at else "x", text)
        .replace("OUT", f"v{at}")
        .replace("$", f"s{at}")
        for at, text in enumerate(texts)
    ]
    return parse(f"g (float[{rows},4] x) => (float[?,?] y) <{CONSTANTS}> {{ {' '.join(body)} }}")


def samples():
    some = np.random.default_rng(0).normal(size=(3, 6, 4)).astype("f")
    one = np.concatenate([-1 - abs(some[0, 1:]), abs(some[0, :1])])
    return [{"x": x} for x in (*some, abs(some[0]), one, -1 - abs(some[0]))]


def assert_same_rows(original, fixed, feeds):
    [expected], (actual, *counts) = run(original, feeds), run(fixed, feeds)
    for [count] in counts:
        axis = int(original.graph.node[-1].op_type == "Transpose")
        actual, padding = np.split(actual, [count], axis)
        assert not padding.any()
    assert_close([expected], [actual])


def assert_bounded(original, target="rtx", **options):
    result = fix(original, target, allow_interface_change=True, **options)
    assert result.ok, result.errors[0].no_fix
    assert not {"Compress", "NonZero"} & set(ops(result.model))
    ran = 0
    for feeds in samples():
        try:
            run(original, feeds)
        except Exception:  # onnxruntime refuses some empty tensors
            continue
        assert_same_rows(original, result.model, feeds)
        ran += 1
    assert ran > 3
    return result


@needs_rtx
@pytest.mark.parametrize("step", STEPS)
def test_each_step_is_bounded_and_builds(step):
    result = assert_bounded(chain([step]), build=True)
    assert result.evidence.build.status == "passed"
    assert all(isinstance(size, int) for size in shape_of(result.model.graph.output[0]))


@examples(40)
@given(
    st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=3),
    st.sampled_from(ENDINGS),
    st.sampled_from([("rtx", 6), ("rtx", "N"), ("trt-8.2", 6)]),
)
def test_chains_of_steps(steps, ending, setting):
    assert_bounded(chain(steps, ending, setting[1]), setting[0])


@needs_rtx
def test_a_dynamic_input_builds_for_a_range():
    shapes = {"min_shapes": "x:1x4", "max_shapes": "x:50x4"}
    original = chain(["top k", "join", "nms, the first"], rows="N")
    assert assert_bounded(original, build=True, **shapes).evidence.build.status == "passed"


def test_padded_outputs_need_the_flag():
    [error] = fix(chain(["head"])).errors
    assert error.fix.flag == "--allow-interface-change"
    assert "'y' to 3 rows" in error.fix.description


@pytest.mark.parametrize("target", ["rtx", "jetpack-6"])
@pytest.mark.parametrize("steps", [[], ["nms"]])
def test_max_detections_bounds_what_the_graph_does_not(target, steps):
    original = chain(steps)
    result = fix(original, target, max_detections=2)
    assert "after the first 2 are dropped" in result.applied[0].fix.description
    assert ("NonMaxSuppression" in ops(result.model)) == bool(steps and target != "rtx")
    for feeds in samples():
        [expected], (actual, [count]) = run(original, feeds), run(result.model, feeds)
        assert (len(actual), count) == (2, min(len(expected), 2))
        assert_close([expected[:2]], [actual[:count]])


def test_the_bound_of_the_graph_comes_first():
    result = fix(chain(["head"]), max_detections=2)
    assert shape_of(result.model.graph.output[0]) == [3, 4]
    assert "--max-detections is not used" in result.applied[0].fix.description


def test_max_detections_is_refused_where_nothing_is_selected():
    with pytest.raises(onnxdoc.InputError, match="--max-detections needs"):
        fix(parse("g (float[3] x) => (y) { y = Relu(x) }"), max_detections=2)


@pytest.mark.parametrize("allowed", [False, True])
def test_a_computed_k_becomes_a_constant(allowed):
    original = chain(["top k"], rows="N")
    result = fix(original, "jetpack-5", allow_interface_change=allowed)
    assert result.ok
    assert len(result.model.graph.output) == 1 + allowed
    for feeds in samples():
        assert_same_rows(original, result.model, feeds)


def test_a_size_from_contents_takes_its_bound_from_the_flag():
    original = parse(
        """g (float[1,8] x) => (int64[?] y) <int64 start = {0}, int64 delta = {1}> {
        best = ArgMax<axis=1>(x)  limit = Squeeze(best)  y = Range(start, limit, delta) }""",
        13,
    )
    assert "--max-detections" in fix(original, "trt-8.2").errors[0].no_fix
    fixed = fix(original, "trt-8.2", max_detections=5).model
    assert [each.tolist() for each in run(fixed, {"x": np.eye(8, dtype="f")[3:4]})] == [
        [0, 1, 2, 0, 0],
        [3],
    ]


def test_an_operator_that_would_see_the_padding_is_named():
    result = fix(
        chain([], "[mixing] y = LayerNormalization<axis=0>(IN, half)"), allow_interface_change=True
    )
    assert rule_ids(result.errors) == ["data-dependent-shape"]
    assert "'mixing'" in result.errors[0].no_fix


@needs_rtx
def test_a_selection_inside_a_loop_is_bounded_there():
    text = (
        SELECT.format("v")
        + "kept = GatherND(v, $p) head = Slice(kept, a0, two, a0) sum = ReduceSum(head, a0)"
    )
    original = parse(f"""g (float[6,4] x) => (float[6,4] y) <{CONSTANTS}, int64 n = {{2}}, bool go = {{1}}> {{
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[6,4] v) => (bool more, float[6,4] next) {{
            more = Identity(c)  {text.replace("$", "s")}  next = Sub(v, sum) }}> }}""")
    assert assert_bounded(original, build=True).evidence.build.status == "passed"
