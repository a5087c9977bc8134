"""Types and shapes, worked out from the inputs.

TensorRT ignores the shapes that a file records for inner values, and edits leave them stale.
So they are trusted only after an operator that ONNX cannot infer.
"""

import contextlib
import re
from collections.abc import Mapping

import onnx
from onnx import GraphProto, ModelProto

from onnxdoc import protos
from onnxdoc.files.model import Model
from onnxdoc.graph.operators import is_defined_by_onnx

_PART_NODES = 200
_PLACEHOLDER = re.compile(r"[?*_-]*|-1|none|null|unk|unknown|dyn|dynamic|any", re.IGNORECASE)


def is_placeholder(name: str) -> bool:
    """Whether a dimension's name only says 'unknown', and so does not tie two axes together."""
    return _PLACEHOLDER.fullmatch(name) is not None


def input_symbols(value: onnx.ValueInfoProto) -> protos.Shape | None:
    """An input's shape, with a name of its own for each axis that has no meaningful one."""
    shape = protos.shape_of(value.type)
    if shape is None:
        return None
    return tuple(
        dim if isinstance(dim, int) or not is_placeholder(dim or "") else f"{value.name}[{axis}]"
        for axis, dim in enumerate(shape)
    )


def infer(model: Model, hints: Mapping[str, onnx.ValueInfoProto]) -> GraphProto:
    """A copy of the graph, node for node, annotated with what inference found."""
    proto = protos.copy_of(model.proto)
    model.weights.load_small(proto)
    del proto.functions[:]
    imported = set(protos.opsets_of(proto))
    for graph in protos.all_graphs(proto.graph):
        for domain in _forget_recorded_shapes(graph, hints) - imported - {"ai.onnx"}:
            imported.add(domain)
            proto.opset_import.add(domain=domain, version=1)
    for value in proto.graph.input:
        if (shape := input_symbols(value)) is not None:
            protos.set_shape(value.type, shape)
    # Before IR 4, inference sees only those initializers that are listed as inputs.
    proto.ir_version = max(proto.ir_version, 4)
    stored = protos.stored_names(proto.graph)
    protos.keep_items(proto.graph.input, lambda value: value.name not in stored)
    return _run_inference(proto).graph


def _forget_recorded_shapes(
    graph: GraphProto, hints: Mapping[str, onnx.ValueInfoProto]
) -> set[str]:
    """Return the domains that the graph's nodes use."""
    domains: set[str] = set()
    opaque: set[str] = set()
    for node in graph.node:
        domains.add(node.domain)
        if not is_defined_by_onnx(node.op_type, node.domain):
            opaque.update(node.output[:])
    hinted = (
        [hints[n] for node in graph.node for n in node.output[:] if n in hints] if hints else []
    )
    opaque -= hints.keys()
    protos.keep_items(graph.value_info, lambda value: value.name in opaque)
    graph.value_info.extend(hinted)
    given = protos.given_names(graph)
    for value in graph.output:
        if value.name in hints:
            value.CopyFrom(hints[value.name])
        elif value.name not in opaque and value.name not in given:
            value.ClearField("type")
    for value in (*graph.input, *graph.value_info, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_value < 0 or (dim.dim_param and is_placeholder(dim.dim_param)):
                dim.ClearField("value")
    return domains


def needs_parts(graph: GraphProto) -> bool:
    """ONNX's inference copies all that it knows into each subgraph, so many of them take long."""
    owners = sum(1 for node in graph.node if node.attribute and any(protos.subgraphs(node)))
    return owners * len(graph.node) >= _PART_NODES**2 * 4


def infer_shapes(proto: ModelProto, **options: bool) -> ModelProto:
    if not needs_parts(graph := proto.graph):
        return onnx.shape_inference.infer_shapes(proto, **options)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    constants = {node.output[0]: node for node in graph.node if node.op_type == "Constant"}
    known = {each.name: each for each in (*graph.value_info, *graph.output, *graph.input)}
    nodes: list[onnx.NodeProto] = []
    for start in range(0, len(graph.node), _PART_NODES):
        own = graph.node[start : start + _PART_NODES]
        made = {name for node in own for name in node.output}
        read = sorted({name for node in own for name in protos.reads(node)} - made)
        part = GraphProto(
            node=[*(constants[name] for name in read if name in constants), *own],
            initializer=[stored[name] for name in read if name in stored],
            input=[
                known.get(n) or onnx.ValueInfoProto(name=n)
                for n in read
                if n not in stored and n not in constants
            ],
            value_info=[known[name] for name in made if name in known],
        )
        holder = ModelProto(
            ir_version=max(proto.ir_version, 4),
            opset_import=proto.opset_import,
            graph=part,
            functions=proto.functions,
        )
        done = onnx.shape_inference.infer_shapes(holder, **options).graph
        known |= {each.name: each for each in done.value_info}
        nodes += done.node[-len(own) :]
    whole = GraphProto(node=nodes, input=graph.input, value_info=known.values())
    return ModelProto(graph=whole)


def _run_inference(proto: ModelProto) -> ModelProto:
    for propagate_values in (True, False):
        with contextlib.suppress(onnx.shape_inference.InferenceError, *_MALFORMED):
            return infer_shapes(proto, data_prop=propagate_values)
    return proto


_MALFORMED = (onnx.checker.ValidationError, ValueError, RuntimeError, IndexError)
