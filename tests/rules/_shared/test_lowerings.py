"""Each lowering against onnxruntime, with attributes, shapes, opsets and targets drawn at random."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

from lowering_cases import MAKERS, col2im, deform_conv, dft, pool, resize
from onnxdoc.protos import attribute_of
from onnxdoc.target.catalog import TARGETS
from random_nodes import Draft
from support import HAS_RTX, OLD_ONNXRUNTIME, examples, fix, run, run_anyhow


def check_lowering(make, seed, dynamic, build):
    draft = Draft(np.random.default_rng(seed), dynamic)
    original, target = make(draft)
    try:
        expected = (run_anyhow if make is deform_conv else run)(original, draft.feeds)
    except Exception:
        assume(False)
    if make is pool and OLD_ONNXRUNTIME:
        # It miscounts a dilated window that reaches past the end. There the fix is rolled back.
        node = original.graph.node[0]
        assume(node.op_type != "AveragePool" or not attribute_of(node, "ceil_mode"))
    if make is resize and dynamic:
        # Rounding picks the pixel for the middle row, and onnxruntime rounds in float64.
        keys = ("mode", "coordinate_transformation_mode")
        form = [attribute_of(original.graph.node[0], key) for key in keys]
        assume(form != ["nearest", "half_pixel_symmetric"])
    if make in (col2im, dft):
        # onnxruntime departs from ONNX for volumes and for inverse one-sided transforms of a
        # given length. There the fix is rolled back.
        assume(
            np.allclose(
                expected[0], ReferenceEvaluator(original).run(None, draft.feeds)[0], atol=1e-4
            )
        )
    result = fix(original, target, build=build, inputs=draft.feeds, fail_on="warning")
    assert result.ok, result.reasons
    assert result.evidence.build.status == ("passed" if build else "not run"), result.findings[
        -1
    ].message
    assert (result.model.graph.input, result.model.graph.output) == (
        original.graph.input,
        original.graph.output,
    )
    assert result.model.opset_import[0].version <= TARGETS[target].max_opset or TARGETS[
        target
    ].since("10.0")
    for wanted, got in zip(expected, run_anyhow(result.model, draft.feeds), strict=True):
        assert (wanted.shape, wanted.dtype) == (got.shape, got.dtype)
        if wanted.dtype.kind == "f":
            tolerance = 5e-3 if wanted.dtype == np.float16 else 5e-5
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("make", MAKERS)
@examples(10)
@given(seed=st.integers(0, 10**6), dynamic=st.booleans())
def test_a_lowering_matches_onnxruntime(make, seed, dynamic):
    check_lowering(make, seed, dynamic, build=False)


@pytest.mark.skipif(not HAS_RTX, reason="TensorRT-RTX is not installed")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("make", MAKERS)
@examples(1)
@given(seed=st.integers(0, 10**6))
def test_a_lowering_builds(make, dynamic, seed):
    check_lowering(make, seed, dynamic, build=True)
