"""Keeps onnxruntime's integer products exact on every CPU.

Without VNNI its kernels for INT8 weights add pairs of products in 16 bits, and saturate. Its
kernels for UINT8 do not, and a level 128 higher with a zero point 128 higher is the same number.
"""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnxdoc import protos

# The slots of each operand and of its zero point, then the slot of the result's zero point.
_PRODUCTS: dict[str, tuple[dict[int, int], int | None]] = {
    "ConvInteger": ({0: 2, 1: 3}, None),
    "DynamicQuantizeLSTM": ({1: 9, 2: 11}, None),
    "DynamicQuantizeMatMul": ({1: 3}, None),
    "MatMulInteger": ({0: 2, 1: 3}, None),
    "MatMulIntegerToFloat": ({0: 4, 1: 5}, None),
    "QAttention": ({0: 6, 1: 7}, None),
    "QGemm": ({0: 2, 3: 5}, 8),
    "QLinearConv": ({0: 2, 3: 5}, 7),
    "QLinearMatMul": ({0: 2, 3: 5}, 7),
}


def with_unsigned_products(model: ModelProto, ops: set[str]) -> ModelProto | None:
    """None if there is no product of INT8 levels."""
    if ops.isdisjoint(_PRODUCTS):
        return None
    copy = protos.copy_of(model)
    graphs, names = list(protos.all_graphs(copy.graph)), protos.Names(copy.graph)
    types = {tensor.name: tensor.data_type for graph in graphs for tensor in graph.initializer}
    types |= {v.name: v.type.tensor_type.elem_type for graph in graphs for v in graph.input}
    for node in protos.all_nodes(copy.graph):
        if node.op_type == "Constant" and node.attribute:
            types[node.output[0]] = node.attribute[0].t.data_type
    signed = {name for name, kind in types.items() if kind == TensorProto.INT8}
    for graph in reversed(graphs):
        nodes = [new for node in graph.node for new in _unsigned(node, signed, names)]
        protos.replace_items(graph.node, nodes)
    return copy


def _unsigned(node: NodeProto, signed: set[str], names: protos.Names) -> list[NodeProto]:
    operands, result = _PRODUCTS.get(node.op_type, ({}, None))
    nodes: list[NodeProto] = []

    def constant(value: np.generic) -> str:
        tensor = numpy_helper.from_array(np.array(value))
        nodes.append(helper.make_node("Constant", [], [names.fresh("level")], value=tensor))
        return str(nodes[-1].output[0])

    def shifted(source: str, step: int, name: str = "") -> str:
        wide, moved, name = names.fresh("wide"), names.fresh("moved"), name or names.fresh("level")
        narrow = TensorProto.UINT8 if step > 0 else TensorProto.INT8
        nodes.append(helper.make_node("Cast", [source], [wide], to=TensorProto.INT32))
        nodes.append(helper.make_node("Add", [wide, constant(np.int32(step))], [moved]))
        nodes.append(helper.make_node("Cast", [moved], [name], to=narrow))
        return name

    for slot, zero in operands.items():
        if not signed.isdisjoint([node.input[slot], *node.input[zero : zero + 1]]):
            node.input.extend([""] * (zero + 1 - len(node.input)))
            node.input[slot] = shifted(node.input[slot], 128)
            given = node.input[zero]
            node.input[zero] = shifted(given, 128) if given else constant(np.uint8(128))
    if result is None or signed.isdisjoint(node.input[result : result + 1]):
        return [*nodes, node]
    node.input[result] = shifted(node.input[result], 128)
    output, node.output[0] = node.output[0], names.fresh("level")
    nodes.append(node)
    shifted(node.output[0], -128, output)
    return nodes
