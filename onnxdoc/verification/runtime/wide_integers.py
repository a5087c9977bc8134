"""Gives a meaning to a model that mixes INT32 and INT64: that of one integer type throughout.

TensorRT before 9.0 reads such a model this way, and no ONNX runtime accepts it as it stands.
"""

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from onnxdoc import protos
from onnxdoc.files.weights import Weights

_SEQUENCE_LENGTHS = 4  # the one input that ONNX requires to be INT32


def widen_integers(model: ModelProto, weights: Weights) -> ModelProto:
    wide = protos.copy_of(model)
    names = protos.Names(wide.graph)
    readers = (
        n for n in protos.all_nodes(wide.graph) if n.op_type.startswith(("Dequantize", "QLinear"))
    )
    quantized = {name for node in readers for name in node.input}
    for tensor in protos.all_tensors(wide):
        if tensor.data_type == TensorProto.INT32 and tensor.name not in quantized:
            contents = weights.array(tensor).astype(np.int64)
            tensor.CopyFrom(numpy_helper.from_array(contents, tensor.name))
    for graph in list(protos.all_graphs(wide.graph)):
        del graph.value_info[:]
        for value in (*graph.input, *graph.output):
            if value.type.tensor_type.elem_type == TensorProto.INT32:
                value.type.tensor_type.elem_type = TensorProto.INT64
        for node in list(graph.node):
            for attribute in node.attribute:
                if attribute.name == "to" and attribute.i == TensorProto.INT32:
                    attribute.i = TensorProto.INT64
            if node.op_type in ("LSTM", "GRU", "RNN") and any(node.input[4:5]):
                lengths = node.input[_SEQUENCE_LENGTHS]
                narrow = node.input[_SEQUENCE_LENGTHS] = names.fresh(lengths)
                graph.node.append(
                    helper.make_node("Cast", [lengths], [narrow], to=TensorProto.INT32)
                )
    return wide
