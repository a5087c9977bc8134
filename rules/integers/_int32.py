"""The range that INT64 is narrowed to before TensorRT 9."""

import numpy as np
from onnx import numpy_helper

from onnxdoc.kit import Array, Value

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


def beyond_int32(contents: Array | None) -> int | None:
    """The element furthest outside INT32, if any is."""
    if contents is None or contents.dtype != np.int64 or not contents.size:
        return None
    low, high = int(contents.min()), int(contents.max())
    return high if high > INT32_MAX else low if low < INT32_MIN else None


def oversized(value: Value) -> int | None:
    """The same for a value that is constant, or filled with a constant."""
    node = value.producer
    if value.dtype != np.int64:
        return None
    if node and node.op == "ConstantOfShape" and node.attr("value"):
        return beyond_int32(numpy_helper.to_array(node.attr("value")))
    return beyond_int32(value.constant)
