"""Expands an operator by the function body that ONNX gives for it.

Bodies are written for any rank and type, so they are full of shape arithmetic and branches.
Whatever of that is decided for the node at hand is folded away.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import FunctionProto, GraphProto, NodeProto, TypeProto, helper, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis import folding
from onnxdoc.errors import CannotFixError
from onnxdoc.files.functions import Expander
from onnxdoc.graph import operators
from onnxdoc.graph.index import Node, Value
from onnxdoc.protos import Array
from onnxdoc.surgery.patch import Patch
from onnxdoc.surgery.scratch import Operand

# Bernoulli would draw other numbers, and SequenceMap needs sequences.
_UNUSABLE = operators.names("Bernoulli SequenceMap")
_SHAPE_SIZED = 64
_SHAPE_PICKERS = operators.names("Gather Slice")


def has_body(op: str, opset: int) -> bool:
    schema: Any = operators.schema_of(op, opset)
    found = schema is not None and (schema.has_function or schema.has_context_dependent_function)
    return found and op not in _UNUSABLE


def _type_of(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    if value.dtype is None:
        raise CannotFixError("the type of an operand is not known")
    return helper.make_tensor_type_proto(protos.onnx_type(value.dtype), value.shape)


def _body(node: Node, opset: int) -> FunctionProto:
    schema: Any = operators.schema_of(node.op, opset)
    plain = schema.has_function
    dependent = schema.context_dependent_function_opset_versions
    versions = schema.function_opset_versions if plain else dependent
    # A body that is newer than the model usually needs only its CastLike, which is resolved here.
    version = max((each for each in versions if each <= opset), default=min(versions))
    if plain:
        data = schema.get_function_with_opset_version(version)
    else:
        types = [_type_of(value).SerializeToString() for value in node.inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.proto.SerializeToString(), types
        )
    function = FunctionProto.FromString(data)
    if not function.node:
        raise CannotFixError(f"ONNX gives no function body for this form of {node.op}")
    defaults = [each.default_value for each in schema.attributes.values()]
    function.attribute_proto.extend(each for each in defaults if each.name)
    return function


def expand_body(node: Node, patch: Patch, can_lower: Callable[[str, int], bool]) -> list[Operand]:
    call = NodeProto()
    call.CopyFrom(node.proto)
    protos.replace_items(call.output, [name and patch.names.fresh(name) for name in call.output])
    folder = _Folder(node, patch.opset)
    folder.add(Expander(patch.names, {}).instantiate(call, _body(node, patch.opset)).node)
    graph = folder.graph(call.output)
    for op in {inner.op_type for inner in protos.all_nodes(graph)}:
        available = op in patch.target.operators or can_lower(op, patch.opset)
        if op == node.op or not available:
            raise CannotFixError(f"its function body needs {op}, which the target lacks too")
    results = patch.inline(graph)
    return [results.get(name) for name in call.output]


class _Folder:
    def __init__(self, node: Node, opset: int) -> None:
        self._opset = opset
        self._nodes: list[NodeProto] = []
        self._given = {value.name: value for value in node.inputs if value}
        self._types = {name: _type_of(value) for name, value in self._given.items()}
        self._constants: dict[str, Array] = {}
        # The results of Shape nodes, with -1 for each size that is not known.
        self._shapes: dict[str, Array] = {}
        for name, value in self._given.items():
            if (contents := value.graph.index.folded(value)) is not None:
                self._constants[name] = contents

    def add(self, nodes: Iterable[NodeProto]) -> None:
        for node in nodes:
            self._resolve_cast(node)
            if node.op_type == "If" and node.input[0] in self._constants:
                self._take_branch(node)
            elif node.op_type == "Split" and all(name in self._constants for name in node.input):
                self._split(node)
            elif (result := self._folded(node)) is not None:
                self._record(node.output[0], result)
            else:
                self._infer(node)
                self._nodes.append(node)

    def _record(self, name: str, contents: Array) -> None:
        self._constants[name] = contents
        kind = protos.onnx_type(contents.dtype)
        self._types[name] = helper.make_tensor_type_proto(kind, contents.shape)

    def _split(self, node: NodeProto) -> None:
        data, *given = (self._constants[name] for name in node.input)
        axis, count = protos.attribute_of(node, "axis", 0), len(node.output)
        sizes = given[0] if given else [-(-data.shape[axis] // count)] * count
        for name, part in zip(
            node.output, np.split(data, np.cumsum(sizes)[:-1], axis), strict=True
        ):
            self._record(name, part)

    def _elem_type(self, name: str) -> int:
        return self._types.get(name, TypeProto()).tensor_type.elem_type

    def _resolve_cast(self, node: NodeProto) -> None:
        if node.op_type == "CastLike" and (to := self._elem_type(node.input[1])):
            node.op_type = "Cast"
            del node.input[1], node.attribute[:]
            node.attribute.append(helper.make_attribute("to", to))
        if node.op_type == "Cast" and protos.attribute_of(node, "to") == self._elem_type(
            node.input[0]
        ):
            node.op_type = "Identity"
            del node.attribute[:]

    def _take_branch(self, node: NodeProto) -> None:
        role = "then_branch" if self._constants[node.input[0]].any() else "else_branch"
        branch = dict(protos.subgraphs(node))[role]
        self.add(branch.node)
        pairs = zip(branch.output, node.output, strict=True)
        self.add([helper.make_node("Identity", [inner.name], [outer]) for inner, outer in pairs])

    def _folded(self, node: NodeProto) -> Array | None:
        op, arrays = node.op_type, [self._constants.get(name) for name in node.input]
        if op == "Constant":
            return numpy_helper.to_array(protos.constant_tensor(node))
        if op in ("Shape", "Size"):
            shape = protos.shape_of(self._types.get(node.input[0], TypeProto()))
            if op == "Shape" and shape is not None:
                sizes = [dim if isinstance(dim, int) else -1 for dim in shape]
                window = slice(protos.attribute_of(node, "start"), protos.attribute_of(node, "end"))
                self._shapes[node.output[0]] = np.array(sizes[window], np.int64)
            return folding.fold_shape(node, shape)
        picks_sizes = op in _SHAPE_PICKERS and node.input[0] in self._shapes
        if picks_sizes:
            arrays[0] = self._shapes[node.input[0]]
        known = all(a is not None or not name for a, name in zip(arrays, node.input, strict=True))
        result = folding.fold(node, arrays) if known and op in folding.FOLDABLE else None
        return None if picks_sizes and result is not None and (result < 0).any() else result

    def _infer(self, node: NodeProto) -> None:
        schema = operators.schema_of(node.op_type, self._opset)
        if schema is None:
            raise CannotFixError(f"its function body needs {node.op_type} from a newer opset")
        names = protos.reads(node)
        if not all(name in self._types for name in names):
            return
        known = {name: self._constants[name] for name in names if name in self._constants}
        data = {
            name: numpy_helper.from_array(x) for name, x in known.items() if x.size <= _SHAPE_SIZED
        }
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            types, opsets = (
                {n: self._types[n] for n in names},
                [helper.make_opsetid("", self._opset)],
            )
            self._types |= onnx.shape_inference.infer_node_outputs(
                schema, node, types, data, None, opsets
            )

    def graph(self, outputs: Iterable[str]) -> GraphProto:
        """What is left, less the copies that folding made pointless."""
        wanted = set(outputs)
        sources: dict[str, str] = {}
        kept = []
        for node in self._nodes:
            protos.rename_reads(node, sources)
            if node.op_type == "Identity" and node.output[0] not in wanted:
                sources[node.output[0]] = node.input[0]
            else:
                kept.append(node)
        used = wanted | {name for node in kept for name in protos.reads(node)}
        constants = [
            numpy_helper.from_array(np.array(contents, order="C"), name)
            for name, contents in self._constants.items()
            if name in used and name not in self._given
        ]
        return GraphProto(node=kept, initializer=constants)
