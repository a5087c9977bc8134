"""Makes onnxruntime a fair reference for quantized models."""

from collections.abc import Iterable

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from onnxdoc import protos

# For each operator that rounds: the float input that decides where its levels fall.
ROUNDING_SLOTS = {
    "DynamicQuantizeLSTM": 0,
    "DynamicQuantizeLinear": 0,
    "DynamicQuantizeMatMul": 0,
    "QGemm": 7,
    "QLinearAdd": 6,
    "QLinearAveragePool": 3,
    "QLinearConcat": 0,
    "QLinearConv": 6,
    "QLinearGlobalAveragePool": 3,
    "QLinearLeakyRelu": 3,
    "QLinearMatMul": 6,
    "QLinearMul": 6,
    "QLinearSigmoid": 3,
    "QLinearSoftmax": 3,
    "QLinearWhere": 7,
    "QuantizeLinear": 0,
}


def rounds(ops: Iterable[str]) -> bool:
    return any(op.rpartition(".")[2] in ROUNDING_SLOTS for op in ops)


def with_rounding_moved(model: ModelProto, share: float) -> ModelProto:
    """Move what each quantizer rounds by this share of its size.

    That is within the tolerance for floats, yet tips every value that lies between two levels.
    """
    moved = protos.copy_of(model)
    names = protos.Names(moved.graph)
    for graph in reversed(list(protos.all_graphs(moved.graph))):
        protos.replace_items(
            graph.node, [new for node in graph.node for new in _moved(node, share, names)]
        )
    return moved


def _moved(node: NodeProto, share: float, names: protos.Names) -> list[NodeProto]:
    slot = ROUNDING_SLOTS.get(node.op_type)
    if slot is None or not any(node.input[slot : slot + 1]):
        return [node]
    nodes: list[NodeProto] = []

    def add(op: str, *inputs: str, **attributes: object) -> str:
        outputs = [names.fresh("moved")]
        nodes.append(helper.make_node(op, inputs, outputs, None, None, None, None, **attributes))
        return str(nodes[-1].output[0])

    source = node.input[slot]
    size = add("ReduceMean", add("Abs", source), keepdims=0)
    factor = add("Constant", value=numpy_helper.from_array(np.array(share, np.float32)))
    node.input[slot] = add("Add", source, add("Mul", size, factor))
    return [*nodes, node]


def needs_one_thread(ops: set[str]) -> bool:
    """Each thread would measure the range of its own share of the batch."""
    return "DynamicQuantizeLSTM" in ops


def drop_shortcuts(model: ModelProto) -> bool:
    """`accuracy_level` lets onnxruntime round the activations of MatMulNBits, as it sees fit."""
    products = (node for node in protos.all_nodes(model.graph) if node.op_type == "MatMulNBits")
    nodes = [node for node in products if protos.attribute_of(node, "accuracy_level")]
    for node in nodes:
        protos.keep_items(node.attribute, lambda each: each.name != "accuracy_level")
    return bool(nodes)
