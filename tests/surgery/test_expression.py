"""Expressions compute what NumPy does, and know their type and shape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.files.reader import read_model
from onnxdoc.kit import Patch
from onnxdoc.surgery.splice import splice
from onnxdoc.target.catalog import TARGETS
from support import examples, parse, run

STEPS = {
    "add": (lambda x: x + 2, lambda x: x + 2),
    "subtract": (lambda x: 1 - x, lambda x: 1 - x),
    "square": (lambda x: x * x, lambda x: x * x),
    "where": (lambda x: (x > 0).where(x, 3), lambda x: np.where(x > 0, x, 3)),
    "clamp": (lambda x: x.clamp(-1, 2), lambda x: x.clip(-1, 2)),
    "modulo": (lambda x: x.cast(np.int64).modulo(3), lambda x: x.astype(np.int64) % 3),
    "swap": (lambda x: x.swap_axes(0, -1), lambda x: x.swapaxes(0, -1)),
    "stack": (lambda x: x.stack([x], 1), lambda x: np.stack([x, x], 1)),
    "concat": (lambda x: x.concat([x], 0), lambda x: np.concatenate([x, x])),
    "slice": (lambda x: x.slice(0, 0, 2), lambda x: x[:2]),
    "sum": (lambda x: x.reduce("Sum", [0], True), lambda x: x.sum(0, keepdims=True)),
    "rows": (lambda x: x.reshape(x.size(0), -1), lambda x: x.reshape(len(x), -1)),
    "range": (lambda x: x.size(0).range(), lambda x: np.arange(len(x))),
}


def started(batch="N", opset=17):
    index = Index(read_model(parse(f"g (float[{batch},3] x) => (y) {{ y = Neg(x) }}", opset)))
    patch = Patch(index.graph, TARGETS["rtx"], protos.Names(index.graph.proto), "test")
    return index, patch, patch.expr(index.inputs[0])


@examples(80)
@given(
    st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=5),
    st.sampled_from(["N", 4]),
    st.sampled_from([11, 13, 18]),
)
def test_a_chain_matches_numpy(steps, batch, opset):
    index, patch, x = started(batch, opset)
    expected = given_x = np.random.default_rng(0).integers(-3, 4, (4, 3)).astype(np.float32)
    for name in steps:
        x, expected = STEPS[name][0](x), STEPS[name][1](expected)
        assert x.dtype == expected.dtype
        assert x.shape is not None
        assert protos.fits(x.shape, expected.shape)
    patch.add_output("z", x, x.dtype, [None] * x.rank)
    model = splice(index, [patch.edits], patch.names).to_proto()
    np.testing.assert_array_equal(run(model, {"x": given_x})[1], expected)


@pytest.mark.parametrize("misuse", [lambda x: x == 0, lambda x: x != x, bool, lambda x: x > 0 or x])
def test_python_cannot_branch_on_a_tensor(misuse):
    with pytest.raises(TypeError):
        misuse(started()[2])


def test_an_operator_of_another_domain_is_imported():
    index, patch, x = started()
    patch.replace(index.outputs[0], x.op("com.microsoft.Gelu") + 1)
    model = splice(index, [patch.edits], patch.names).to_proto()
    assert "com.microsoft" in protos.opsets_of(model)
    assert run(model, {"x": np.zeros((1, 3), np.float32)})[0].tolist() == [[1, 1, 1]]
