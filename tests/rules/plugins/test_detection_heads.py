"""The references, their verification, `--attach-nms`, and the padded NonMaxSuppression."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from onnxdoc_rules.plugins._examples import BATCHED, EFFICIENT
from onnxdoc_rules.plugins._references.nms import batched_nms, efficient_nms, overlaps
from onnxdoc_rules.plugins._replacements import nms as replacements
from support import assert_same_results, examples, fix, needs_rtx, ops, parse, rule_ids, run

# The second covers half of the first's area and more; the third stands alone.
BOXES = np.float32([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]])
SCORES = np.float32([[[0.9, 0.1, 0], [0.8, 0.7, 0], [0.25, 0, 0]]])


def test_efficient_nms_is_inclusive_and_pads_with_zeros():
    count, boxes, scores, classes = efficient_nms(parse(EFFICIENT).graph.node[0], [BOXES, SCORES])
    assert (count.tolist(), classes.tolist()) == ([[3]], [[0, 1, 0, 0, 0]])
    np.testing.assert_allclose(scores, [[0.9, 0.7, 0.25, 0, 0]])
    assert boxes[0].tolist() == [*BOXES[0].tolist(), [0] * 4, [0] * 4]


def test_batched_nms_is_strict_clips_and_pads_with_minus_one():
    count, boxes, scores, classes = batched_nms(
        parse(BATCHED).graph.node[0], [BOXES[:, :, None], SCORES]
    )
    assert (count.tolist(), classes.tolist()) == ([3], [[0, 0, 1, -1, -1]])
    np.testing.assert_allclose(scores, [[0.9, 0.8, 0.7, 0, 0]])
    assert boxes.max() == 1


@pytest.mark.parametrize(("caffe", "expected"), [(True, [6 / 9, 1 / 12]), (False, [2 / 13, 0])])
def test_pixel_boxes_overlap_as_in_the_kernel(caffe, expected):
    np.testing.assert_allclose(overlaps(BOXES[0, 0], BOXES[0, 1:], 1, caffe), expected, rtol=1e-6)


@pytest.mark.parametrize("text", [EFFICIENT, BATCHED])
def test_thresholds_are_met_exactly_as_the_plugin_meets_them(text):
    text = text.replace("[1,20,", "[1,3,")
    feeds = {"boxes": BOXES if "Eff" in text else BOXES[:, :, None], "scores": SCORES}
    expected = (efficient_nms if "Eff" in text else batched_nms)(
        parse(text).graph.node[0], list(feeds.values())
    )
    for target in ("rtx", "trt-11"):
        np.testing.assert_equal(
            run(fix(parse(text), target, select="all,stock-plugin").model, feeds), expected
        )


QUIET = EFFICIENT.replace("count, kept", "low = Mul(scores, tiny)\ncount, kept").replace(
    "(boxes, scores)", "(boxes, low)"
)
QUIET = QUIET.replace("classes) {", "classes) <float tiny = {0.001}> {")


def test_a_head_that_finds_nothing_in_noise_is_tried_on_scores_that_pass():
    parity = fix(parse(QUIET)).evidence.parity
    assert parity.status == "passed"
    assert "matched on made-up boxes and scores" in parity.detail


def test_a_wrong_replacement_is_caught_though_both_results_are_empty(monkeypatch):
    real = replacements.Overlap
    monkeypatch.setattr(replacements, "Overlap", lambda threshold, **rest: real(0.99, **rest))
    [rolled_back] = onnxdoc.fix(parse(QUIET), target="rtx", build=False).rolled_back
    assert "made-up boxes and scores" in rolled_back.no_fix


def test_detections_of_equal_score_may_come_in_any_order():
    text = EFFICIENT.replace("[1,20,", "[1,3,")
    flipped = text.replace("(boxes, scores)", "(b, s)").replace(
        "classes) {",
        "classes) <int64[3] back = {2,1,0}> { b = Gather<axis=1>(boxes, back) s = Gather<axis=1>(scores, back)",
    )
    apart = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]]])
    tied = {"boxes": apart, "scores": np.eye(3, dtype="f")[None] / 2}
    assert (
        onnxdoc.verify(parse(text), parse(flipped), inputs=tied).evidence.parity.status == "passed"
    )
    other = parse(
        flipped.replace("Gather<axis=1>(scores", "Gather<axis=2>(scores").replace("2,1,0", "1,2,0")
    )
    assert onnxdoc.verify(parse(text), other, inputs=tied).evidence.parity.status == "failed"


@needs_rtx
def test_a_plugin_in_a_branch_is_replaced_and_verified():
    model = parse("""g (float[2,8,4,4] x, bool c) => (float[2,8,4,4] y) {
        y = If(c) <then_branch = a () => (float[2,8,4,4] p) { p = LReLU_TRT<negSlope=0.3>(x) },
                   else_branch = b () => (float[2,8,4,4] q) { q = Neg(x) }> }""")
    result = fix(model, build=True)
    assert result.evidence.parity.status == result.evidence.build.status == "passed"


@needs_rtx
@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_yolo_sized_head_builds(dtype):
    text = EFFICIENT.replace("20,3", "8400,80").replace("20,4", "8400,4").replace("[1,5", "[1,100")
    model = parse(text.replace("boxes=5", "boxes=100").replace("float[", f"{dtype}["))
    result = fix(model, build=True)
    assert result.evidence.parity.status == result.evidence.build.status == "passed"


def raw(*shapes):
    inputs = ", ".join(f"float[{shape}] x{n}" for n, shape in enumerate(shapes))
    body = " ".join(f"y{n} = Identity(x{n})" for n in range(len(shapes)))
    return parse(f"g ({inputs}) => ({inputs.replace(' x', ' y')}) {{ {body} }}")


CENTRED = np.float32([[[10, 10, 4, 4], [10, 10.2, 4, 4], [30, 30, 2, 2]] + [[0] * 4] * 7])
CLASSES = np.float32([[[0.9, 0], [0.8, 0], [0, 0.6]] + [[0, 0]] * 7])
CORNERS = np.concatenate(
    [CENTRED[..., :2] - CENTRED[..., 2:] / 2, CENTRED[..., :2] + CENTRED[..., 2:] / 2], 2
)
TOGETHER = np.concatenate([CENTRED, CLASSES], 2)


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ([TOGETHER.transpose(0, 2, 1)], {}),
        ([TOGETHER], {}),
        (
            [np.concatenate([CENTRED, np.full((1, 10, 1), 0.5, "f"), CLASSES * 2], 2)],
            {"objectness": True},
        ),
        ([CORNERS, CLASSES], {}),
        ([CLASSES.transpose(0, 2, 1), CENTRED.transpose(0, 2, 1)], {"box_format": "xywh"}),
        ([CORNERS[:, :, None], CLASSES], {}),
    ],
)
@pytest.mark.parametrize("target", ["rtx", "trt-11"])
def test_each_kind_of_raw_head_gives_the_same_detections(arrays, options, target):
    model = raw(*(",".join(["N", *map(str, each.shape[1:])]) for each in arrays))
    result = fix(model, target, attach_nms=True, max_detections=3, **options)
    assert result.ok
    assert result.evidence.parity.status == "passed"
    assert ("NonMaxSuppression" in ops(result.model)) == (target == "trt-11")
    count, boxes, scores, classes = run(
        result.model, {f"x{n}": each for n, each in enumerate(arrays)}
    )
    assert (count.tolist(), classes.tolist()) == ([[2]], [[0, 1, 0]])
    np.testing.assert_allclose(boxes[0], [[8, 8, 12, 12], [29, 29, 31, 31], [0] * 4])
    np.testing.assert_allclose(scores, [[0.9, 0.6, 0]])


@pytest.mark.parametrize(
    ("shape", "reading"),
    [
        ("1,84,8400", "and 80 class"),
        ("1,25200,85", "objectness and 80 class"),
        ("1,8400,84", ") and 80"),
    ],
)
def test_the_report_says_how_the_head_was_read(shape, reading):
    result = fix(raw(shape), "jetpack-6", attach_nms=True, score_threshold=0.5)
    assert reading in result.applied[0].fix.description
    [plugin] = [node for node in result.model.graph.node if node.op_type == "EfficientNMS_TRT"]
    assert onnx.helper.get_node_attr_value(plugin, "score_threshold") == 0.5


def test_what_is_not_a_head_is_an_error():
    result = fix(raw("1,1000"), attach_nms=True)
    assert rule_ids(result.errors) == ["attach-nms"]
    with pytest.raises(onnxdoc.InputError, match="needs --attach-nms"):
        fix(raw("1,84,100"), iou_threshold=0.5)


NMS = """g (float[N,B,4] boxes, float[N,3,B] scores) => (%s) <
    int64[1] most = {%d}, float[1] iou = {0.3}, float[1] least = {%f}, int64 last = {2}> {
    selected = NonMaxSuppression<center_point_box=%d>(boxes, scores, most, iou, least)  %s }"""


@examples(15)
@given(
    st.sampled_from([1, 4, 2**62]), st.sampled_from([-9, 0.5, 9]), st.booleans(), st.integers(0, 99)
)
def test_padded_nms_has_onnx_rows_first(most, least, centred, seed):
    original, random = (
        parse(NMS % ("int64[?,3] selected", most, least, centred, "")),
        np.random.default_rng(seed),
    )
    assert not fix(original).ok
    fixed = fix(original, allow_interface_change=True).model
    feeds = {
        "boxes": random.random((2, 9, 4), "f"),
        "scores": random.normal(size=(2, 3, 9)).astype("f"),
    }
    [expected], (rows, [count]) = run(original, feeds), run(fixed, feeds)
    assert rows.shape == (2 * 3 * min(most, 9), 3)
    assert rows[:count].tolist() == expected.tolist()
    assert (rows[count:] == -1).all()


@pytest.mark.parametrize("sides", [(-2, 2), (2, -2), (-2, -2)])
def test_a_centred_box_with_a_negative_side_overlaps_nothing(sides):
    original = parse(NMS % ("int64[?,3] selected", 4, 0.5, True, ""))
    feeds = {
        "boxes": np.float32([[[0, 0, *sides], [0, 0, 2, 2], [0, 0, *sides]]]),
        "scores": np.float32([[[0.9, 0.8, 0.7], [0] * 3, [0] * 3]]),
    }
    rows, [count] = run(fix(original, allow_interface_change=True).model, feeds)
    assert count == 3
    assert rows[:count].tolist() == run(original, feeds)[0].tolist()


def test_padding_does_not_reach_real_results():
    tail = "index = Gather<axis=1>(selected, last)  y = ReduceSum(index)"
    original = parse(NMS % ("int64[1] y", 4, 0.5, 0, tail))
    assert_same_results(original, fix(original).model, {"boxes": (2, 9, 4), "scores": (2, 3, 9)})
