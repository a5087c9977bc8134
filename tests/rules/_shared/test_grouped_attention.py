"""GroupQueryAttention, against onnxruntime's kernel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from support import OLD_ONNXRUNTIME, assert_close, examples, fix, needs_rtx, ops, parse, run

pytestmark = pytest.mark.skipif(OLD_ONNXRUNTIME, reason="its kernel lacks some of these options")
MODEL = """g (TYPE[batch,new,128] x, int64[batch,total] mask, TYPE[batch,2,past,16] k, TYPE[batch,2,past,16] v)
    => (TYPE[batch,new,64] y, TYPE[batch,2,total,16] k2, TYPE[batch,2,total,16] v2)
    <int64[1] one = {1}, int64 last = {1}, int64[3] widths = {64,32,32}, TYPE[40,HALF] cos, TYPE[40,HALF] sin,
     TYPE[4] sink, TYPE[16] q_norm, TYPE[16] k_norm> {
    count = ReduceSum<keepdims=0>(mask, one)  ends = Sub(count, one)  lengths = Cast<to=6>(ends)
    shape = Shape(mask)  size = Gather(shape, last)  total = Cast<to=6>(size)
    q, new_k, new_v = Split<axis=2>(x, widths)
    y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2 OPTIONS>(
        QKV, k, v, lengths, total MORE) }"""
OPTIONS = [
    "softcap=1.5",
    "local_window_size=3",
    "scale=0.4",
    "smooth_softmax=1",
    "rotary_interleaved=1",
]
MORE = ["", ", cos, sin", ", cos, sin, , , sink"]
# The batch, the new tokens, the past, and the padding of the last sequence.
STEPS = [(2, 6, 0, 0), (2, 6, 0, 4), (1, 1, 0, 0), (3, 1, 9, 0), (3, 1, 9, 5), (1, 4, 5, 2)]


def model(dtype="float", options=(), more=MORE[1], is_packed=True, half=8, opset=21):
    options = [*options, *["do_rotary=1"] * bool(more)]
    parts = {"TYPE": dtype, "HALF": str(half), "OPTIONS": "".join(f", {each}" for each in options)}
    text = MODEL.replace("QKV", "x, , " if is_packed else "q, new_k, new_v").replace("MORE", more)
    for word, part in parts.items():
        text = text.replace(word, part)
    return parse(text, opset)


def feeds(batch, new, past, padding, dtype, capacity=None):
    random, mask = np.random.default_rng(past), np.ones((batch, past + new), np.int64)
    mask[-1, past + new - padding :] = 0
    shapes = {"x": (batch, new, 128), **dict.fromkeys("kv", (batch, 2, capacity or past, 16))}
    return {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()} | {
        "mask": mask
    }


def assert_alike(original, fixed, dtype):
    tolerance = 2e-2 if dtype == "float16" else 1e-4
    for step in STEPS:
        given = feeds(*step, "e" if dtype == "float16" else "f")
        (y, *caches), (z, *others) = run(original, given), run(fixed, given)
        if step[3] and not step[2]:  # the kernel's results for padding are not defined
            y[-1, -step[3] :] = z[-1, -step[3] :] = 0
        for expected, actual in zip([y, *caches], [z, *others], strict=True):
            np.testing.assert_allclose(actual, expected, tolerance, tolerance)


@examples(15)
@given(
    st.sampled_from(["float", "float16"]),
    st.sets(st.sampled_from(OPTIONS), max_size=3),
    st.sampled_from(MORE),
    st.booleans(),
    st.sampled_from(["rtx", "trt-11", "jetpack-6"]),
)
def test_each_option_gives_what_the_kernel_does(dtype, options, more, is_packed, target):
    original = model(dtype, sorted(options), more, is_packed)
    result = fix(original, target)
    assert result.ok
    assert result.evidence.parity.status == "passed"
    assert_alike(original, result.model, dtype)


@needs_rtx
@pytest.mark.parametrize(
    ("dtype", "options", "opset", "is_fused"),
    [
        ("float16", OPTIONS[1:3], 21, True),
        ("float16", OPTIONS[:1], 21, False),
        ("float", [], 14, False),
    ],
)
def test_it_builds_for_a_range_with_the_targets_own_attention_where_it_can(
    dtype, options, opset, is_fused
):
    result = fix(
        model(dtype, options, opset=opset), build=True, dims="batch=1:2:4,new=1:8:16,past=0:8:24"
    )
    assert result.evidence.build.status == "passed"
    assert ("Attention" in ops(result.model)) == is_fused


@pytest.mark.parametrize("capacity", [3, 5])
@pytest.mark.parametrize(("new", "past"), [(2, 0), (8, 0), (1, 2), (1, 11), (4, 6)])
def test_a_sliding_cache_keeps_the_rows_that_the_kernel_keeps(capacity, new, past):
    original = model(options=["local_window_size=3", "sliding_window_cache=1"])
    result = fix(original)
    assert result.evidence.parity.status == "passed"
    given, block = feeds(1, new, past, 0, "f", capacity), capacity - 2
    kept = new + past - max(-(-(new + past - capacity) // block), 0) * block
    (y, *caches), (z, *others) = run(original, given), run(result.model, given)
    np.testing.assert_allclose(z, y, 1e-4, 1e-4)
    np.testing.assert_allclose(
        np.stack(others)[..., :kept, :], np.stack(caches)[..., :kept, :], 1e-4, 1e-4
    )


def test_queries_and_keys_are_normalized_before_they_are_rotated():
    """Only the GPU kernel does this, so the plain kernel is given normalized inputs."""
    original = model(more=", cos, sin, , , , , , q_norm, k_norm")
    result, given = fix(original), feeds(2, 3, 0, 0, "f")
    assert result.evidence.parity.status == "inconclusive"
    weights = {each.name: numpy_helper.to_array(each) for each in original.graph.initializer}
    heads = given["x"].reshape(2, 3, 8, 16).copy()
    for part, name in ((heads[:, :, :4], "q_norm"), (heads[:, :, 4:6], "k_norm")):
        part *= weights[name] / np.sqrt((part**2).mean(3, keepdims=True) + 1e-6)
    expected = run(model(), given | {"x": heads.reshape(2, 3, 128)})
    assert_close(expected, run(result.model, given))
