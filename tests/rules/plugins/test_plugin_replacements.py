"""Each plugin's replacement against its NumPy reference, on settings drawn at random."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from random_nodes import Draft
from support import examples, fix, needs_rtx, ops, run


def boxes(d, *shape, centred=False, scale=1):
    centres, sizes = (
        d.random.uniform(0.2, 0.8, (*shape, 2)),
        d.random.uniform(0.1, 0.6, (*shape, 2)),
    )
    sizes *= d.random.choice([1, 1, 1, -1], sizes.shape)  # some corners are the wrong way round
    parts = [centres, sizes] if centred else [centres - sizes / 2, centres + sizes / 2]
    return (np.concatenate(parts, -1) * scale).astype("f")


def scores(d, *shape, logits=False):
    """Against a threshold of 0.3, each image has none that pass, a few, or most."""
    top = d.random.choice([0.29, 0.32, 0.99], (shape[0],) + (1,) * (len(shape) - 1))
    found = d.random.uniform(0.01, top, shape)
    return (np.log(found / (1 - found)) if logits else found).astype("f")


def head(d):
    return d.ints(1, 3), d.ints(1, 30), d.ints(1, 4)


def efficient_nms(d):
    (images, count, classes), coding, logits = head(d), d.ints(0, 1), d.ints(0, 1)
    own = d.pick((), (1,), (classes,))
    table = scores(d, images, count, classes, *d.pick((), (1,)), logits=logits)
    anchors = d.maybe(lambda: boxes(d, d.pick(1, images), count, centred=coding))
    located = (
        boxes(d, images, count, *own, centred=coding)
        if anchors is None
        else d.floats(images, count, *own, 4) / 4
    )
    inputs = [
        d.live(located, range(2, located.ndim)),
        d.live(table, d.pick((2,), ()) + (3,) * (table.ndim == 4)),
    ]
    inputs += [] if anchors is None else [d.constant(anchors)]
    return d.plugin(
        "EfficientNMS_TRT", inputs, 4, score_threshold=0.3, iou_threshold=d.pick(0.1, 0.5, 1.5),
        max_output_boxes=d.pick(1, 6, 40), background_class=d.ints(-1, classes - 1),
        score_activation=logits, box_coding=coding, class_agnostic=d.pick(None, 0, 1),
    )  # fmt: skip


def efficient_nms_indices(d):
    (images, count, classes), centred = head(d), d.ints(0, 1)
    inputs = [
        d.live(boxes(d, images, count, centred=centred), [2]),
        d.live(scores(d, images, count, classes)),
    ]
    return d.plugin(
        "EfficientNMS_ONNX_TRT", inputs, 1, score_threshold=0.3, iou_threshold=0.4,
        max_output_boxes_per_class=d.pick(2, 20), center_point_box=centred,
    )  # fmt: skip


def selection(d, classes):
    top = d.pick(2, 8, 50)
    return {
        "shareLocation": d.ints(0, 1), "numClasses": classes, "backgroundLabelId": d.ints(-1, classes - 1),
        "topK": top, "keepTopK": d.ints(1, top), "isNormalized": d.pick(1, 1, 0),
    }  # fmt: skip


def batched_nms(d):
    images, count, classes = head(d)
    chosen = selection(d, classes)
    located = boxes(d, images, count, 1 if chosen["shareLocation"] else classes, scale=d.pick(1, 6))
    inputs = [d.live(located, [2, 3]), d.live(scores(d, images, count, classes), [2])]
    return d.plugin(
        d.pick("BatchedNMS_TRT", "BatchedNMSDynamic_TRT"), inputs, 4, scoreThreshold=0.3,
        iouThreshold=d.pick(0.1, 0.5), clipBoxes=d.pick(None, 0), caffeSemantics=d.pick(None, 0), **chosen,
    )  # fmt: skip


def detection_output(d):
    (images, count, classes), logits = head(d), d.ints(0, 1)
    chosen, order = selection(d, classes), d.random.permutation(3).tolist()
    sets = d.pick(1, images)
    table = np.stack([boxes(d, sets, count), d.random.uniform(0.1, 0.3, (sets, count, 4))], 1)
    tensors = [
        d.live(
            d.floats(images, count * 4 * (1 if chosen["shareLocation"] else classes), 1, 1),
            [1, 2, 3],
        ),
        d.live(scores(d, images, count * classes, 1, 1, logits=logits), [1, 2, 3]),
        d.constant(table.reshape(sets, 2, -1, 1), "f"),
    ]
    return d.plugin(
        d.pick("NMS_TRT", "NMSDynamic_TRT"), [tensors[order.index(slot)] for slot in range(3)], 2,
        inputOrder=order, confidenceThreshold=0.3, nmsThreshold=0.45, confSigmoid=logits, codeType=d.ints(0, 3),
        varianceEncodedInTarget=d.ints(0, 1), isBatchAgnostic=d.pick(None, 0), **chosen,
    )  # fmt: skip


def image(d, channels=4, height=4, width=6, fixed=(1,)):
    return d.live(d.floats(2, channels, height, width), fixed)


def prior_box(d):
    least = d.pick([10.0], [8.0, 20.0])
    size, step = d.pick((0, 0), (30, 50)), d.pick((0.0, 0.0), (8.0, 9.0))
    return d.plugin(
        "PriorBox_TRT", [image(d, fixed=(1, 2, 3)), image(d, 3, 32, 40, (1, 2, 3))], 1, minSize=least,
        maxSize=d.pick(None, [2 * each for each in least]), aspectRatios=d.pick([2.0], [1.0, 2.0, 0.5, 3.0]),
        flip=d.ints(0, 1), clip=d.ints(0, 1), variance=[0.1, 0.1, 0.2, 0.2], offset=0.5,
        imgH=size[0], imgW=size[1], stepH=step[0], stepW=step[1],
    )  # fmt: skip


def grid_anchor(d):
    layers, form = d.ints(2, 4), d.pick("", "Rect")
    return d.plugin(
        f"GridAnchor{form}_TRT", [image(d)], layers, numLayers=layers, minSize=d.pick(None, 0.3),
        aspectRatios=d.pick([1.0, 2.0, 0.5], [1.0, 2.0, 0.5, 3.0, 0.33]), variance=[0.1, 0.1, 0.2, 0.2],
        featureMapShapes=d.ints(1, 5, layers * (2 if form else 1)),
    )  # fmt: skip


def normalize(d):
    count = d.pick(1, 4)
    return d.plugin(
        "Normalize_TRT", [image(d)], 1, weights=d.random.uniform(1, 2, count).tolist(), nbWeights=1,
        channelShared=int(count == 1), acrossSpatial=d.ints(0, 1), eps=0.01,
    )  # fmt: skip


def flatten_concat(d):
    axis = d.ints(1, 3)
    sizes = [
        [1 if at < axis else d.ints(1, 4) if at == axis else 3 for at in (1, 2, 3)]
        for _ in range(3)
    ]
    return d.plugin(
        "FlattenConcat_TRT",
        [image(d, *each) for each in sizes],
        1,
        axis=axis,
        ignoreBatch=d.ints(0, 1),
    )


def simple_layer(d):
    op, attributes = d.pick(
        ("Clip_TRT", {"clipMin": -0.5, "clipMax": 0.7}),
        ("LReLU_TRT", {"negSlope": 0.2}),
        ("Reorg_TRT", {"stride": 2}),
        ("ResizeNearest_TRT", {"scale": d.pick(2.0, 1.5, 0.5)}),
    )
    return d.plugin(op, [image(d, 8)], 1, **attributes)


def normalization(d):
    x = d.live(d.floats(2, 6, *d.ints(3, 5, d.ints(1, 3))), [1])
    if d.ints(0, 1):
        return d.plugin(
            "GroupNormalizationPlugin",
            [x, d.weights(6), d.weights(6)],
            1,
            num_groups=d.pick(None, 3),
        )
    return d.plugin(
        "InstanceNormalization_TRT", [x], 1, scales=d.floats(6).tolist(), bias=d.floats(6).tolist(),
        epsilon=1e-3, relu=d.ints(0, 1), alpha=0.1,
    )  # fmt: skip


def roi_align(d):
    mode, rois = (
        d.ints(0, 1),
        np.sort(d.random.uniform(-3, 15, (4, 2, 2)), 1).reshape(4, 4).astype("f"),
    )
    inputs = [image(d, 3, 6, 7), d.live(rois, [1]), d.live(np.int32([0, 1, 1, 0]))]
    return d.plugin(
        "ROIAlign_TRT", inputs, 1, mode=mode, coordinate_transformation_mode=d.pick(None, 0), output_height=2,
        output_width=3, sampling_ratio=d.ints(1 - mode, 2), spatial_scale=0.5, plugin_version=d.pick("1", "2"),
    )  # fmt: skip


def deform_conv(d):
    groups, offset_groups = d.ints(1, 2), d.ints(1, 2)
    inputs = [
        image(d, 4, 7, 8),
        image(d, 12 * offset_groups, 3, 4),
        image(d, 6 * offset_groups, 3, 4),
    ]
    inputs += [d.weights(6, 4 // groups, 2, 3), *d.pick([], [d.weights(6)])]
    return d.plugin(
        "ModulatedDeformConv2d", inputs, 1, group=groups, deformable_group=offset_groups,
        stride=d.ints(1, 2, 2), padding=d.ints(0, 1, 2), dilation=d.ints(1, 2, 2),
    )  # fmt: skip


def deformable_attention(d):
    give, dtype = d.pick(d.constant, d.live), d.pick("int32", "int64")
    inputs = [
        d.live(d.floats(2, 26, 3, 4), [2, 3]),
        give(np.array([[4, 5], [2, 3]], dtype)),
        give(np.array([0, 20], dtype)),
    ]
    inputs += [
        d.live(d.random.uniform(-0.2, 1.2, (2, 5, 3, 2, 4, 2)).astype("f"), [5]),
        d.live(d.floats(2, 5, 3, 2, 4)),
    ]
    return d.plugin("MultiscaleDeformableAttnPlugin_TRT", inputs, 1)


HEADS = [efficient_nms, efficient_nms_indices, batched_nms, detection_output]
LAYERS = [prior_box, grid_anchor, normalize, flatten_concat, simple_layer, normalization]
LAYERS += [roi_align, deform_conv, deformable_attention]


def check_replacement(make, seed, dynamic, target, build=False):
    draft = Draft(np.random.default_rng(seed), dynamic)
    original, expected = make(draft)
    plugin = original.graph.node[0].op_type
    # Naming the rule replaces the plugin even where the target has it.
    chosen = {"select": "all,stock-plugin", "ignore": "static-plugin,slice-open-bounds"}
    result = fix(original, target, build, inputs=draft.feeds, **chosen)
    assert result.ok, result.reasons
    assert result.evidence.build.status == ("passed" if build else "not run")
    assert plugin not in ops(result.model)
    assert result.model.graph.output == original.graph.output
    onnx.checker.check_model(result.model, full_check=True)
    for wanted, got in zip(expected, run(result.model, draft.feeds), strict=True):
        assert (wanted.shape, wanted.dtype) == (got.shape, got.dtype)
        np.testing.assert_allclose(got, wanted, rtol=5e-5, atol=5e-5)
    if make is detection_output:
        assert got.tobytes() == wanted.tobytes()
    return result


TARGETS = st.sampled_from(["rtx", "trt-11", "trt-8.2", "trt-7.2"])


@pytest.mark.parametrize("make", HEADS)
@examples(16)
@given(seed=st.integers(0, 10**6), dynamic=st.booleans(), target=TARGETS)
def test_an_nms_matches_its_reference(make, seed, dynamic, target):
    check_replacement(make, seed, dynamic, target)


@pytest.mark.parametrize("make", LAYERS)
@examples(5)
@given(seed=st.integers(0, 10**6), dynamic=st.booleans(), target=TARGETS)
def test_a_layer_matches_its_reference(make, seed, dynamic, target):
    check_replacement(make, seed, dynamic, target)


@needs_rtx
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("make", HEADS + LAYERS)
@examples(2)
@given(seed=st.integers(0, 10**6))
def test_a_replacement_builds(make, dynamic, seed):
    check_replacement(make, seed, dynamic, "rtx", build=True)


@pytest.mark.parametrize("target", ["rtx", "trt-11", "trt-8.0"])
def test_only_the_best_5000_candidates_compete(target):
    def make(d):
        # The best 5000 all cover one another, so the lone boxes after them would be next.
        located = np.float32([[0, 0, 1, 1]] * 5000 + [[n, n, n + 1, n + 1] for n in range(2, 12)])
        located[4500] += 50
        table = np.linspace(0.9, 0.4, 5010, dtype="f").reshape(1, -1, 1)
        model, expected = d.plugin(
            "EfficientNMS_TRT", [d.live(located[None]), d.live(table)], 4, score_threshold=0.3,
            iou_threshold=0.5, max_output_boxes=5, background_class=-1, score_activation=0, box_coding=0,
        )  # fmt: skip
        assert expected[0].item() == 2
        return model, expected

    assert ("NonMaxSuppression" in ops(check_replacement(make, 1, False, target).model)) == (
        target == "trt-11"
    )
