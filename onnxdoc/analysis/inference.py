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
            opaque.update(node.output)
    hinted = [hints[n] for node in graph.node for n in node.output if n in hints] if hints else []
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


def _run_inference(proto: ModelProto) -> ModelProto:
    for propagate_values in (True, False):
        with contextlib.suppress(onnx.shape_inference.InferenceError, *_MALFORMED):
            return onnx.shape_inference.infer_shapes(proto, data_prop=propagate_values)
    return proto


_MALFORMED = (onnx.checker.ValidationError, ValueError, RuntimeError, IndexError)
