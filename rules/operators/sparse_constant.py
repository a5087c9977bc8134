from functools import partial

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Patch, Rule

_MAX_ELEMENTS = 1 << 26
_ADDS = "adds (float[3] x) => (y) { k = Constant<value=float[3] {0,2,0}>() y = Add(x, k) }"


class _SparseExample(Example):
    """ONNX's text syntax has no sparse tensors, so the first node is made sparse afterwards."""

    def model(self) -> ModelProto:
        model = super().model()
        values, places = (
            numpy_helper.from_array(x, "k")
            for x in (np.full(1, 2, np.float32), np.ones(1, np.int64))
        )
        sparse = helper.make_sparse_tensor(values, places, [3])
        model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse))
        return model


class SparseConstant(Rule):
    """A Constant holds a sparse tensor."""

    id = "sparse-constant"
    source = "onnx-tensorrt, the Constant importer; real TensorRT-RTX builds"
    ops = ("Constant",)

    def check(self, node: Node, context: Context) -> Findings:
        if (sparse := node.attr("sparse_value")) is not None:
            is_small = np.prod(sparse.dims, dtype=float) <= _MAX_ELEMENTS
            fix = Fix.exact("store it with its zeros", partial(_make_dense, node))
            yield self.error(
                node,
                f"{context.target.title} refuses a sparse Constant.",
                "Store it as a dense tensor.",
                fix if is_small else "it would be too large with its zeros",
            )

    flagged = (_SparseExample(_ADDS),)
    near_misses = (Example(_ADDS),)


def _make_dense(node: Node, patch: Patch) -> None:
    sparse = node.attr("sparse_value")
    values, places = (numpy_helper.to_array(each) for each in (sparse.values, sparse.indices))
    dense = np.zeros(sparse.dims, values.dtype)
    dense.flat[
        places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)
    ] = values
    patch.replace(node.output, dense)
