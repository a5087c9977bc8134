"""The types and shapes of a new node's results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis.facts import SHAPE_SIZED
from onnxdoc.graph.operators import schema_of, type_variable
from onnxdoc.protos import Array, DType, Shape
from onnxdoc.surgery.scratch import typed_attributes

_REFUSALS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)


class Typed(NamedTuple):
    dtype: DType | None = None
    shape: Shape | None = None
    constant: Array | None = None


@cache
def slot_of_same_type(op: str, opset: int) -> int | None:
    """The input whose type the first result has, which saves running the inference."""
    schema = schema_of(op, opset)
    variables = [formal.type_str for formal in schema.inputs] if schema else []
    result = type_variable(schema.outputs, 0) if schema else None
    return variables.index(result) if result in variables else None


def inferred(
    op: str,
    opset: int,
    operands: Sequence[Typed | None],
    outputs: int,
    attributes: Mapping[str, Any],
) -> list[Typed]:
    """By ONNX's inference. A subgraph's outputs give the types of its owner's."""
    if graphs := [each for each in attributes.values() if isinstance(each, onnx.GraphProto)]:
        kinds = [value.type.tensor_type.elem_type for value in graphs[0].output[-outputs:]]
        return [Typed(protos.numpy_type(kind)) for kind in kinds]
    schema, names = schema_of(op, opset), [f"out{slot}" for slot in range(outputs)]
    if schema is None or any(each and each.dtype is None for each in operands):
        return [Typed()] * outputs
    given = {f"in{slot}": each for slot, each in enumerate(operands) if each}
    types, data = {}, {}
    for name, (dtype, shape, constant) in given.items():
        assert dtype is not None
        types[name] = helper.make_tensor_type_proto(protos.onnx_type(dtype), shape)
        if constant is not None and constant.size <= SHAPE_SIZED:
            data[name] = numpy_helper.from_array(constant)
    inputs = [f"in{slot}" if each else "" for slot, each in enumerate(operands)]
    node, found = helper.make_node(op, inputs, names), {}
    with suppress(*_REFUSALS):
        for name, value in typed_attributes(op, opset, attributes).items():
            tensor = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            node.attribute.append(helper.make_attribute(name, tensor))
        imports = [helper.make_opsetid("", opset)]
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, imports)
    # A name comes back as plain text, without the origins of a dynamic size.
    dims = {dim: dim for each in given.values() for dim in each.shape or ()}
    results = []
    for kind in (found.get(name, onnx.TypeProto()) for name in names):
        shape = protos.shape_of(kind)
        shape = shape and tuple(dim if isinstance(dim, int) else dims.get(dim) for dim in shape)
        results.append(Typed(protos.numpy_type(kind.tensor_type.elem_type), shape))
    return results
