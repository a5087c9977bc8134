"""`--attach-nms` understands a head, or refuses it."""

import numpy as np
import onnx
import pytest

import onnxdoc
from support import FIXTURES, fix, needs_rtx, parse, run

FOLDER = FIXTURES / "detectors"
HEAD = """g (float[N,4,12] boxes, float[N,2,12] logits, float[N,%d,12] rest, float[N,3,5,5] maps) => (%s) {
    scores = Sigmoid(logits)  more = Neg(rest)  protos = Relu(maps)  y = Concat<axis=1>(boxes, scores, more) }"""


def head(width, outputs="y", **notes):
    model = parse(HEAD % (width, outputs))
    onnx.helper.set_model_props(model, notes)
    return model


def feeds(boxes, rest):
    """The first boxes score 0.9, 0.8 and so on, in the second class."""
    logits = np.full((1, 2, 12), -9, "f")
    logits[0, 1, : len(boxes)] = 2 - np.arange(len(boxes)) / 2
    boxes, rest = (
        np.pad(np.float32(each), ((0, 12 - len(each)), (0, 0))).T[None] for each in (boxes, rest)
    )
    return {"boxes": boxes, "logits": logits, "rest": -rest, "maps": np.ones((1, 3, 5, 5), "f")}


def results(result, given):
    return dict(
        zip(
            (each.name for each in result.model.graph.output), run(result.model, given), strict=True
        )
    )


@needs_rtx
@pytest.mark.parametrize("target", ["rtx", "jetpack-4.6.1", "jetpack-6"])
@pytest.mark.parametrize(
    ("model", "name", "shape"),
    [
        (head(6, task="pose", kpt_shape="[2, 3]", names="{0: 'a', 1: 'b'}"), "keypoints", (2, 3)),
        (head(6), "extras", (6,)),
        (head(3, "y, protos"), "mask_coefficients", (3,)),
    ],
    ids=["pose", "unnamed", "segment"],
)
def test_further_columns_go_with_their_box(target, model, name, shape):
    result = fix(model, target, attach_nms=True, max_detections=3, build=target == "rtx")
    assert result.ok
    assert result.evidence.parity.status == "passed"
    rest = np.arange(3 * np.prod(shape)).reshape(3, -1) + 1
    found = results(result, feeds([[9, 9, 4, 4], [9, 9, 4, 4.2], [30, 9, 4, 4]], rest))
    assert found["detection_classes"].tolist() == [[1, 1, 0]]
    expected = np.stack([rest[0], rest[2], rest[0] * 0]).reshape(1, 3, *shape)
    np.testing.assert_equal(found[f"detection_{name}"], expected)
    assert ("protos" in found) == (name == "mask_coefficients")


@needs_rtx
def test_rotated_boxes_suppress_each_other_only_if_they_lie_alike():
    result = fix(head(1, task="obb"), attach_nms=True, max_detections=3, build=True)
    assert result.evidence.build.status == result.evidence.parity.status == "passed"
    # Across the first, and then the same as the first with its sides exchanged.
    boxes = [[9, 9, 20, 2], [9, 9, 20, 2], [9, 9, 2, 20]]
    found = results(result, feeds(boxes, [[0.25], [1.75], [0.25 + np.pi / 2]]))
    assert found["detection_angles"].tolist() == [[0.25, 1.75, 0]]


@pytest.mark.parametrize(
    ("name", "reading"),
    [("pose", "1 class score and 17 keypoints"), ("obb", "15 class scores and an angle")],
)
def test_exported_heads_are_read(name, reading):
    result = fix(FOLDER / f"attach_nms_{name}.onnx", "jetpack-6", attach_nms=True)
    assert result.ok
    assert reading in result.applied[0].fix.description


def without_notes(name):
    model = onnx.load(FOLDER / f"{name}.onnx")
    del model.metadata_props[:]
    return model


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (FOLDER / "attach_nms_end2end.onnx", "end2end=True"),
        (without_notes("attach_nms_end2end"), "final already"),
        (without_notes("yolo_nms_true"), "final already"),
        (without_notes("attach_nms_obb"), "nothing says what it is"),
        (head(6, task="segment"), "prototype"),
        (head(6, task="pose", kpt_shape="[17, 3]"), "which columns"),
        (head(6, task="pose", kpt_shape="[1, 3]"), "which columns"),
        (parse("g (float[1,7,40] x) => (y) { y = Neg(x) }"), "not 0 and 1"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_read_is_refused(model, reason):
    result = onnxdoc.fix(model, target="rtx", attach_nms=True, build=False)
    assert reason in next(each for each in result.errors if each.rule == "attach-nms").no_fix
    assert "num_detections" not in [each.name for each in result.model.graph.output]


@pytest.mark.parametrize("text", ["{0: 'a'", "__import__('os')", "[" * 500, "3", "[-1, 'x']"])
def test_metadata_that_makes_no_sense_is_passed_over(text):
    result = fix(head(6, kpt_shape=text), attach_nms=True)
    assert "6 further columns" in result.applied[0].fix.description
