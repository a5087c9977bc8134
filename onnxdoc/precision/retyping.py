"""Writes a choice of precision for each node into the graph, with one cast for each crossing."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis import fp16
from onnxdoc.analysis.fp16 import HALF
from onnxdoc.analysis.index import Index
from onnxdoc.files.model import Model
from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.protos import Array, DType

_ANY_TYPE = frozenset({"Cast", "Shape", "Size"})


class Retyper:
    """Makes variants of one model, and converts each weight only once."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._converted: dict[tuple[Value, DType], TensorProto] = {}

    def retyped(self, types: Mapping[Node, DType], half_boundary: Collection[Value] = ()) -> Model:
        """Nodes that `types` leaves out stay as they are, and so do the inputs and outputs."""
        model = self.index.model
        proto = protos.copy_of(model.proto)
        _Edit(self, types, half_boundary).apply(self.index.graph, proto.graph)
        calls = model.calls.without(set(model.calls.by_node_name.values()))
        return replace(model.with_proto(proto), calls=calls)

    def literal(self, value: Value, dtype: DType, name: str) -> TensorProto:
        if (value, dtype) not in self._converted:
            assert value.tensor
            weights = self.index.model.weights
            contents = _narrowed(weights.array(value.tensor), dtype)
            self._converted[value, dtype] = weights.store(contents)
        tensor = TensorProto()
        tensor.CopyFrom(self._converted[value, dtype])
        tensor.name = name
        return tensor


def _narrowed(array: Array, dtype: DType) -> Array:
    """A finite number stays finite. Only bounds, such as those of a Clip, get here too large."""
    if dtype == HALF and fp16.peak(array) > fp16.LARGEST:
        array = np.where(np.isinf(array), array, np.clip(array, -fp16.LARGEST, fp16.LARGEST))
    return np.asarray(array.astype(dtype))


class _Edit:
    def __init__(
        self, retyper: Retyper, types: Mapping[Node, DType], half_boundary: Collection[Value]
    ) -> None:
        self._retyper, self._types, self._half_boundary = retyper, types, half_boundary
        index = retyper.index
        self._fresh = protos.Names(index.graph.proto).fresh
        self._stores_freely = index.model.proto.ir_version >= 4
        self._slots = {
            node: fp16.float_slots(node, dtype if dtype == fp16.BFLOAT else HALF)
            for node, dtype in types.items()
        }
        # For each value: its name in each type that is needed, starting with the one it is made in.
        self._forms = {v: self._forms_of(v) for v in index.values() if fp16.is_retypable(v)}

    def _outer_type(self, value: Value) -> DType:
        assert value.dtype is not None
        return HALF if value in self._half_boundary else value.dtype

    def _read_as(self, node: Node, slot: int) -> DType | None:
        if node.op in _ANY_TYPE:
            return None
        return self._types[node] if slot in self._slots.get(node, ()) else node.input(slot).dtype

    def _forms_of(self, value: Value) -> dict[DType, str]:
        needed = {dtype for use in value.uses if (dtype := self._read_as(*use)) is not None}
        made = outer = self._outer_type(value)
        if value.is_output:
            needed.add(outer)
        if value.is_literal:
            made = next(iter(needed)) if len(needed) == 1 else outer
        elif value.producer and value.producer in self._types:
            made = self._types[value.producer]
        named = outer if value.is_output else made
        return {
            dtype: value.name if dtype == named else self._fresh(f"{value.name}_{dtype.name}")
            for dtype in (made, *(needed - {made}))
        }

    def apply(self, scope: Graph, graph: GraphProto) -> None:
        after: dict[int, list[NodeProto]] = defaultdict(list)
        stored = {tensor.name: tensor for tensor in graph.initializer}
        for value in scope.values.values():
            if value in self._forms:
                place = value.producer.position if value.producer else -1
                is_literal = value.is_literal
                after[place] += (
                    self._literal_forms(value, graph, stored) if is_literal else self._casts(value)
                )
        nodes = after[-1]
        for node, proto in zip(scope.nodes, graph.node, strict=True):
            self._retype(node, proto)
            nodes += [proto, *after.get(node.position, ())]
        protos.replace_items(graph.node, nodes)
        for info in (*graph.input, *graph.value_info, *graph.output):
            for dtype, name in self._forms.get(scope.values.get(info.name), {}).items():  # type: ignore[arg-type]
                if name == info.name and info.type.HasField("tensor_type"):
                    info.type.tensor_type.elem_type = protos.onnx_type(dtype)

    def _casts(self, value: Value) -> list[NodeProto]:
        (_, source), *others = self._forms[value].items()
        cast, stem = partial(helper.make_node, "Cast", [source]), f"{value.name}/Cast"
        return [
            cast([name], self._fresh(stem), to=protos.onnx_type(dtype)) for dtype, name in others
        ]

    def _literal_forms(
        self, value: Value, graph: GraphProto, stored: dict[str, TensorProto]
    ) -> list[NodeProto]:
        """A literal is stored in each type, since parsers want weights that need no cast."""
        added = []
        for dtype, name in self._forms[value].items():
            if dtype == value.dtype:
                continue
            tensor = self._retyper.literal(value, dtype, name)
            if name == value.name and value.producer:
                constant = graph.node[value.producer.position]
                protos.replace_items(constant.attribute, [helper.make_attribute("value", tensor)])
            elif name == value.name:
                tensor.metadata_props.extend(stored[name].metadata_props)
                stored[name].CopyFrom(tensor)
            elif self._stores_freely:
                graph.initializer.append(tensor)
            else:
                added.append(helper.make_node("Constant", [], [name], value=tensor))
        return added

    def _retype(self, node: Node, proto: NodeProto) -> None:
        for slot, value in enumerate(node.inputs):
            if value in self._forms:
                forms, dtype = self._forms[value], self._read_as(node, slot)
                proto.input[slot] = next(iter(forms.values())) if dtype is None else forms[dtype]
        for slot, value in enumerate(node.outputs):
            if value in self._forms and not value.is_literal:
                proto.output[slot] = next(iter(self._forms[value].values()))
        for role, graph in protos.subgraphs(proto):
            self.apply(node.subgraphs[role], graph)
        dtype = self._types.get(node)
        if dtype is not None and node.op == "Cast":
            next(each for each in proto.attribute if each.name == "to").i = protos.onnx_type(dtype)
        elif dtype is not None and node.op == "ConstantOfShape":
            given = node.attr("value")
            fill = numpy_helper.to_array(given) if given else np.zeros(1, dtype)
            tensor = numpy_helper.from_array(_narrowed(fill, dtype))
            protos.replace_items(proto.attribute, [helper.make_attribute("value", tensor)])
        if not proto.name and any(node.outputs) and proto.output[0] != node.proto.output[0]:
            proto.name = node.layer_name
