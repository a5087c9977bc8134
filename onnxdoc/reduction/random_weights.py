"""Replaces what a model has learned, so that it can be shown to others."""

from dataclasses import replace

import numpy as np
from onnx import GraphProto, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis.inputs import downstream, keeps_values
from onnxdoc.graph.index import Value
from onnxdoc.graph.operators import SHAPE_SLOTS
from onnxdoc.protos import Array
from onnxdoc.reduction.submodel import Submodel


def with_random_weights(submodel: Submodel) -> Submodel:
    """With random weights and no comments. Single numbers, sizes and indices stay."""
    random, graph = np.random.default_rng(0), GraphProto()
    graph.CopyFrom(submodel.index.graph.proto)
    weights = submodel.index.model.weights
    settings = {v.name for v in submodel.index.values() if v.is_literal and _is_setting(v)}
    for scope in protos.all_graphs(graph):
        scope.ClearField("doc_string")
        stored = [(tensor.name, tensor) for tensor in scope.initializer]
        stored += [(each.values.name, each.values) for each in scope.sparse_initializer]
        for node in scope.node:
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
            for attribute in node.attribute:
                if attribute.HasField("t"):
                    stored.append((node.output[0], attribute.t))
                is_learned = node.domain == "ai.onnx.ml" or node.op_type == "Constant"
                if attribute.floats and is_learned and node.output[0] not in settings:
                    attribute.floats[:] = noise_like(np.array(attribute.floats), random)
        for name, tensor in stored:
            if name not in settings:
                contents = noise_like(weights.array(tensor), random)
                tensor.CopyFrom(numpy_helper.from_array(contents, tensor.name))
    # Values from inside the model would give the weights away.
    sample = {
        name: array if _is_setting(submodel.index.graph.values[name]) else noise_like(array, random)
        for name, array in submodel.sample.items()
    }
    return replace(submodel.with_graph(graph, submodel.profile), given=sample)


def _is_setting(value: Value) -> bool:
    is_zero_point = any(
        node.op.endswith("uantizeLinear") and slot == 2 for node, slot in value.uses
    )
    return (
        value.size == 1
        or is_zero_point
        or any(
            slot in SHAPE_SLOTS.get(node.op, ()) for node, slot in downstream(value, keeps_values)
        )
        or (str(value.dtype) in ("int32", "int64") and not _is_dequantized(value))
    )


def _is_dequantized(value: Value) -> bool:
    return any(node.op in ("DequantizeLinear", "QLinearConv") for node in value.consumers)


def noise_like(array: Array, random: np.random.Generator) -> Array:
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
