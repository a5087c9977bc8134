"""Replaces a model's weights with noise, so that it can be shown to others."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from onnx import AttributeProto, GraphProto, TensorProto, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis.inputs import downstream, keeps_values
from onnxdoc.graph.index import Value
from onnxdoc.graph.operators import SHAPE_SLOTS, is_foreign
from onnxdoc.protos import Array
from onnxdoc.reduction.submodel import Submodel

# A longer list of integers, or run of bytes, in a plugin's attribute may be packed weights.
_LONGEST_SETTING = 16


def with_random_weights(submodel: Submodel) -> Submodel:
    """With random weights and no comments. Single numbers, sizes and indices stay."""
    random, graph = np.random.default_rng(0), GraphProto()
    graph.CopyFrom(submodel.index.graph.proto)
    weights = submodel.index.model.weights
    literals = [value for value in submodel.index.values() if value.is_literal]
    settings = {value.name for value in literals} - {v.name for v in literals if not _is_setting(v)}

    def replace_tensor(tensor: TensorProto) -> None:
        if math.prod(tensor.dims) > 1:
            noise = noise_like(weights.array(tensor), random)
            tensor.CopyFrom(numpy_helper.from_array(noise, tensor.name))

    for scope in protos.all_graphs(graph):
        scope.ClearField("doc_string")
        for tensor in (*scope.initializer, *(each.values for each in scope.sparse_initializer)):
            if tensor.name not in settings:
                replace_tensor(tensor)
        for node in scope.node:
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
            # In ONNX's own operators, only Constant has an attribute that can hold weights.
            is_standard = node.domain in protos.DEFAULT_DOMAINS and not is_foreign(node)
            if not is_standard or (node.op_type == "Constant" and node.output[0] not in settings):
                for attribute in node.attribute:
                    _replace_attribute(attribute, replace_tensor, random)
    # Values from inside the model would give the weights away.
    sample = {
        name: array if _is_setting(submodel.index.graph.values[name]) else noise_like(array, random)
        for name, array in submodel.sample.items()
    }
    noisy = replace(submodel.with_graph(graph, submodel.profile), given=sample)
    # What is left of the functions are the bodies of plugins, which TensorRT does not read.
    noisy.index.model.proto.ClearField("functions")
    return noisy


def _replace_attribute(
    attribute: AttributeProto, replace_tensor: Callable[[TensorProto], None], random: Generator
) -> None:
    sparse = (attribute.sparse_tensor, *attribute.sparse_tensors)
    for tensor in (attribute.t, *attribute.tensors, *(each.values for each in sparse)):
        replace_tensor(tensor)
    if len(attribute.floats) > 1:
        attribute.floats[:] = noise_like(np.array(attribute.floats), random)
    if len(attribute.ints) > _LONGEST_SETTING:
        attribute.ints[:] = random.integers(
            min(attribute.ints), max(attribute.ints), len(attribute.ints), endpoint=True
        )
    if len(attribute.s) > _LONGEST_SETTING and not re.fullmatch(rb"[\w ,.>-]{0,64}", attribute.s):
        attribute.s = random.bytes(len(attribute.s))
    if sum(map(len, attribute.strings)) > 4 * _LONGEST_SETTING:
        attribute.strings[:] = [b"%d" % at for at in range(len(attribute.strings))]


def _is_setting(value: Value) -> bool:
    is_zero_point = any(
        node.op.endswith("uantizeLinear") and slot == 2 for node, slot in value.uses
    )
    uses = downstream(value, keeps_values)
    sets_shape = any(slot in SHAPE_SLOTS.get(node.op, ()) for node, slot in uses)
    is_index = str(value.dtype) in ("int32", "int64") and not _is_dequantized(value)
    return value.size == 1 or is_zero_point or sets_shape or is_index


def _is_dequantized(value: Value) -> bool:
    return any(node.op in ("DequantizeLinear", "QLinearConv") for node in value.consumers)


def noise_like(array: Array, random: Generator) -> Array:
    """Positive tensors stay positive, since they may be variances or scales."""
    noise: Array
    if protos.is_float(array.dtype):
        positive = bool(np.all(array.astype(np.float32) > 0))
        noise = random.uniform(0.5 if positive else -1, 1, array.shape)
    elif "int" in array.dtype.name:
        noise = random.integers(0, 8, array.shape)
    else:
        return array
    return np.asarray(noise).astype(array.dtype)
