"""A second opinion from onnxruntime on the operators that it computes least precisely.

In float32 its Fourier transforms are off by about 1e-3 when the length is not a power of two,
which is more than a correct rewrite is.
"""

from onnx import ModelProto, NodeProto, TensorProto, helper

from onnxdoc.model import protos

# The inputs that hold samples.
SIGNAL_SLOTS = {"DFT": (0,), "STFT": (0, 2)}


def with_transforms_in_float64(model: ModelProto) -> ModelProto:
    precise = protos.copy_of(model)
    names = protos.Names(precise.graph)
    for graph in reversed(list(protos.all_graphs(precise.graph))):
        protos.replace_items(
            graph.node, [new for node in graph.node for new in _widened(node, names)]
        )
    return precise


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
