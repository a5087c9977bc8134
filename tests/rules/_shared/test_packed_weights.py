"""MatMulNBits, against onnxruntime's kernel."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from support import OLD_ONNXRUNTIME, assert_close, fix, needs_rtx, parse, run


@needs_rtx
@pytest.mark.skipif(OLD_ONNXRUNTIME, reason="it lacks blocked DequantizeLinear")
@pytest.mark.parametrize(("lowest_scale", "opset"), [(0.01, 21), (-0.1, 21), (-0.1, 11)])
def test_weights_stay_int4_whatever_the_sign_of_their_scales(lowest_scale, opset):
    random = np.random.default_rng(0)
    original = parse(
        """g (float[N,3,96] x) => (float[N,3,8] y) {
            y = com.microsoft.MatMulNBits<K=96, N=8, bits=4, block_size=32, accuracy_level=1>(
                x, levels, scales) }""",
        opset,
    )
    scales = random.uniform(lowest_scale, 0.1, 24).astype("f") * (np.arange(24) > 0)
    weights = {"levels": random.integers(0, 256, (8, 3, 16), np.uint8), "scales": scales}
    original.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in weights.items())
    result = fix(original, build=True)
    assert result.evidence.build.status == "passed"
    assert "accuracy_level ignored" in result.evidence.parity.detail
    large = [each for each in result.model.graph.initializer if np.prod(each.dims) > 24]
    assert [each.data_type for each in large] == [TensorProto.INT4]
    feeds = {"x": random.normal(size=(5, 3, 96)).astype("f")}
    assert_close(run(original, feeds), run(result.model, feeds))
    assert result.packed_weights == (1, 1)
    old = fix(original, "jetpack-5")
    assert old.packed_weights == (1, 0) and old.weight_bytes[1] > 5 * old.weight_bytes[0]
    assert any("8.5 has no INT4" in (each.fix.cost or "") for each in old.applied)
