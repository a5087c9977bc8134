"""Exports that include their post-processing, from the file to an engine."""

import shlex
import shutil

import numpy as np
import onnx
import pytest

import onnxdoc
from support import FIXTURES, assert_close, fix, needs_rtx, ops, run, shape_of

FOLDER = FIXTURES / "detectors"
MASK_RCNN, YOLO = FOLDER / "mask_rcnn.onnx", FOLDER / "yolo_nms_true.onnx"


def images(path):
    """Two of noise, and a blank one."""
    [value] = onnx.load(path).graph.input
    noise = np.random.default_rng(5).random((2, *shape_of(value)), "f")
    return [{value.name: x} for x in (*noise, noise[0] * 0)]


@needs_rtx
@pytest.mark.parametrize("target", ["rtx", "jetpack-5", "jetpack-4.6.1"])
def test_mask_rcnn_gives_its_detections_in_outputs_of_a_fixed_size(target):
    result = fix(MASK_RCNN, target, allow_interface_change=True, build=target != "jetpack-5")
    assert result.ok
    assert result.evidence.build.status == ("not run" if target == "jetpack-5" else "passed")
    assert ("NonMaxSuppression" in ops(result.model)) == (target == "jetpack-5")
    assert [(each.name, shape_of(each)) for each in result.model.graph.output] == [
        ("boxes", [8, 4]), ("labels", [8]), ("scores", [8]), ("masks", [8, 1, 192, 256]), ("boxes_count", [1]),
    ]  # fmt: skip
    counts = []
    for feeds in images(MASK_RCNN):
        *padded, [count] = run(result.model, feeds)
        assert_close(run(MASK_RCNN, feeds), [each[:count] for each in padded])
        assert not any(each[count:].any() for each in padded)
        counts.append(count)
    assert counts == [8, 8, 0]
    parity = onnxdoc.verify(MASK_RCNN, result.model, inputs=images(MASK_RCNN)).evidence.parity
    assert parity.status == "passed"
    assert "16 of 16 detections match by class and overlap (1 image has none)" in parity.detail


def test_a_target_with_sizes_that_depend_on_data_only_loses_the_pasting_loop():
    result = fix(MASK_RCNN, "jetpack-6")
    assert result.ok
    assert "Loop" not in ops(result.model)
    for feeds in images(MASK_RCNN):
        assert_close(run(MASK_RCNN, feeds), run(result.model, feeds))


def test_a_loop_that_pastes_in_another_way_is_left():
    model = onnx.load(MASK_RCNN)
    [body] = [node.attribute[0].g for node in model.graph.node if node.op_type == "Loop"]
    next(node for node in body.node if node.op_type == "Sub").op_type = "Add"
    assert "changing-loop-shape" in [each.rule for each in fix(model, "jetpack-6").errors]


@needs_rtx
@pytest.mark.parametrize("target", ["rtx", "jetpack-4.6.1"])
def test_a_yolo_that_pads_its_own_output_is_fixed_exactly(target):
    result = fix(YOLO, target, build=True)
    assert result.ok
    assert result.evidence.build.status == "passed"
    for feeds in images(YOLO):
        assert_close(run(YOLO, feeds), run(result.model, feeds))


def test_samples_with_no_detection_prove_nothing():
    blank = images(YOLO)[-1:]
    result = fix(YOLO, inputs=blank)
    for parity in (
        result.evidence.parity,
        onnxdoc.verify(YOLO, YOLO, inputs=blank).evidence.parity,
    ):
        assert parity.status == "inconclusive"
        assert "nothing is detected" in parity.detail


@needs_rtx
def test_the_advice_to_cut_is_a_command_that_keeps_boxes_and_scores(cli, tmp_path):
    path = shutil.copy(YOLO, tmp_path / "my yolo.onnx")
    advice = onnxdoc.check(path, target="rtx").errors[0].help
    assert cli(*shlex.split(advice.partition(": ")[2])[1:], "--require", "build")[0] == 0
    results = run(tmp_path / "my yolo.cut.onnx", images(YOLO)[0])
    assert sorted(each.shape[1:] for each in results) == [(), (), (4,)]


def test_fp16_leaves_the_class_offset_of_an_nms_alone():
    path = FOLDER / "fp16_nms_class_offset.onnx"
    feeds = dict(np.load(path.with_suffix(".npz")))
    result = fix(path, "trt-11", precision="fp16", inputs=feeds)
    assert "10 of 10 detections" in result.evidence.parity.detail
    assert run(result.model, feeds)[0].shape == (10, 6)


@needs_rtx
def test_fp16_of_a_bounded_detector_is_judged_by_its_detections():
    result = fix(MASK_RCNN, precision="fp16", allow_interface_change=True, build=True)
    assert result.ok
    assert "with its own choices" in result.evidence.parity.detail


@pytest.mark.parametrize("name", ["dynamo_pool_batch", "detr_query_select_batch"])
def test_a_gather_along_a_frozen_batch_follows_the_batch(name):
    path = FOLDER / f"{name}.onnx"
    samples = images(path)
    [key] = samples[0]
    result = fix(path, dynamic_batch=True)
    expected = np.concatenate([run(path, each)[0] for each in samples])
    assert_close(
        [expected], run(result.model, {key: np.concatenate([each[key] for each in samples])})
    )
    assert not fix(result.model, dynamic_batch=True).applied
