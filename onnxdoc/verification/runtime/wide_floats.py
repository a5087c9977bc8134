"""Second opinions from onnxruntime, in a wider type.

In float32 its Fourier transforms are off by about 1e-3 when the length is not a power of two,
which is more than a correct rewrite is. In FP16 it rounds between operators but not inside them,
so a fused operator is more precise than its own definition. Its Sigmoid and Tanh are
approximations, which are rough where they near their limits.
"""

from collections.abc import Callable, Container

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from onnxdoc import protos
from onnxdoc.verification.runtime.adapter import Tensors

# The inputs that hold samples.
SIGNAL_SLOTS = {"DFT": (0,), "STFT": (0, 2)}
SHORT_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _rewritten(
    model: ModelProto, rewrite: Callable[[NodeProto, protos.Names], list[NodeProto]]
) -> ModelProto:
    copy = protos.copy_of(model)
    names = protos.Names(copy.graph)
    for graph in reversed(list(protos.all_graphs(copy.graph))):
        protos.replace_items(
            graph.node, [new for node in graph.node for new in rewrite(node, names)]
        )
    return copy


def with_transforms_in_float64(model: ModelProto) -> ModelProto:
    return _rewritten(model, _widened)


def _widened(node: NodeProto, names: protos.Names) -> list[NodeProto]:
    if node.op_type not in SIGNAL_SLOTS:
        return [node]
    signal, result = node.input[0], node.output[0]
    casts = []
    for slot in SIGNAL_SLOTS[node.op_type]:
        if any(node.input[slot : slot + 1]):
            wide = names.fresh(node.input[slot])
            casts.append(
                helper.make_node("Cast", [node.input[slot]], [wide], to=TensorProto.DOUBLE)
            )
            node.input[slot] = wide
    node.output[0] = names.fresh(result)
    return [*casts, node, helper.make_node("CastLike", [node.output[0], signal], [result])]


def with_results_in_float64(model: ModelProto, results: Container[str]) -> ModelProto:
    """`results` are the float32 values of nodes with one input."""

    def widened(node: NodeProto, names: protos.Names) -> list[NodeProto]:
        if not any(name in results for name in node.output):
            return [node]
        wide, computed = names.fresh(node.input[0]), names.fresh(node.output[0])
        return [
            helper.make_node("Cast", node.input, [wide], to=TensorProto.DOUBLE),
            helper.make_node(node.op_type, [wide], [computed]),
            helper.make_node("Cast", [computed], node.output, to=TensorProto.FLOAT),
        ]

    return _rewritten(model, widened)


def has_bfloat16(model: ModelProto, at_boundary: bool = False) -> bool:
    kinds = {
        value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)
    }
    if not at_boundary:
        kinds |= {tensor.data_type for tensor in protos.all_tensors(model)}
        casts = (node for node in protos.all_nodes(model.graph) if node.op_type == "Cast")
        kinds |= {protos.attribute_of(node, "to") for node in casts}
    return TensorProto.BFLOAT16 in kinds


def with_fp16_widened(model: ModelProto) -> ModelProto:
    """BF16 is widened too, and so are the inputs and outputs."""
    wide = protos.copy_of(model)
    names = protos.Names(wide.graph)

    def widened(name: str) -> NodeProto:
        return helper.make_node("Cast", [names.fresh(name)], [name], to=TensorProto.FLOAT)

    wide.ir_version = max(wide.ir_version, 4)
    for graph in reversed(list(protos.all_graphs(wide.graph))):
        del graph.value_info[:]
        protos.replace_items(graph.input, protos.real_inputs(graph))
        for value in (*graph.input, *graph.output):
            if value.type.tensor_type.elem_type in SHORT_FLOATS:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
        nodes = []
        for tensor in graph.initializer:
            if tensor.data_type in SHORT_FLOATS:
                nodes.append(widened(tensor.name))
                tensor.name = nodes[-1].input[0]
        for node in graph.node:
            nodes.append(node)
            for attribute in node.attribute:
                if attribute.name in ("to", "dtype") and attribute.i in SHORT_FLOATS:
                    attribute.i = TensorProto.FLOAT
                elif attribute.t.data_type in SHORT_FLOATS:
                    nodes.append(widened(node.output[0]))
                    node.output[0] = nodes[-1].input[0]
        protos.replace_items(graph.node, nodes)
    return wide


def widened_feeds(sample: Tensors) -> Tensors:
    """Inputs for a model that `with_fp16_widened` made."""
    return {
        name: array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array
        for name, array in sample.items()
    }
