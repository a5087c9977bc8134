"""Passes the values of one type into and out of a subgraph in a wider type."""

from onnx import GraphProto, helper

from onnxdoc.kit import DType, Graph, Node, Patch, protos

from .operands import cast_value


def _with_casts(graph: Graph, dtype: DType, wide: DType, patch: Patch) -> GraphProto:
    proto = GraphProto()
    proto.CopyFrom(graph.proto)
    nodes = list(proto.node)
    for info in (*proto.input, *proto.output):
        if graph.value(inner := info.name).dtype != dtype:
            continue
        info.name, info.type.tensor_type.elem_type = (
            patch.names.fresh(inner),
            protos.onnx_type(wide),
        )
        if info in proto.input:
            nodes.insert(
                0, helper.make_node("Cast", [info.name], [inner], to=protos.onnx_type(dtype))
            )
        else:
            nodes.append(helper.make_node("Cast", [inner], [info.name], to=protos.onnx_type(wide)))
    protos.replace_items(proto.node, nodes)
    return proto


def pass_in_wider_type(node: Node, dtype: DType, wide: DType, root: Patch) -> None:
    """The casts that this leaves on both sides are for a later round to remove."""
    patch = root.inside(node.graph)
    graphs = {
        role: _with_casts(graph, dtype, wide, patch) for role, graph in node.subgraphs.items()
    }
    narrow = {slot: v for slot, v in enumerate(node.inputs) if v and v.dtype == dtype}
    inputs = {slot: cast_value(value, wide, root) for slot, value in narrow.items()}
    for old, new in zip(node.outputs, patch.copy(node, inputs, None, **graphs), strict=True):
        if old:
            patch.replace(
                old, new.op("Cast", to=protos.onnx_type(dtype)) if old.dtype == dtype else new
            )
