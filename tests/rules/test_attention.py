import numpy as np
from onnx import numpy_helper

import onnxdoc
from support import fix, needs_rtx, parse


@needs_rtx
def test_a_3d_attention_on_a_stored_key_and_value_is_lowered():
    model = parse(
        "g (float[2,4,24] q) => (float[2,4,24] y) "
        "{ y = Attention<q_num_heads=3, kv_num_heads=3>(q, k, v) }",
        23,
    )
    for name, values in zip("kv", np.random.default_rng(0).random((2, 2, 6, 24), "f"), strict=True):
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    assert [each.rule for each in onnxdoc.check(model, target="rtx").errors] == ["attention-kernel"]
    evidence = fix(model, "rtx", build=True).evidence
    assert (evidence.parity.status, evidence.build.status) == ("passed", "passed")
