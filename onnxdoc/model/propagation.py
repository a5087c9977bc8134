"""Shapes at one concrete input size, worked out node by node with shape arithmetic folded."""

import math
from collections.abc import Mapping, Sequence

import onnx
from onnx import TypeProto, numpy_helper

from onnxdoc.model import folding, protos
from onnxdoc.model.index import Index, Node, Value
from onnxdoc.model.operators import schema_of
from onnxdoc.model.protos import Array
from onnxdoc.text import dims_text, first_line

_SHAPE_SIZED = 64  # no constant larger than this decides a shape


class ShapeConflictError(ValueError):
    """A node cannot take the shapes that reach it."""


class Propagation:
    """Call `step` on the main graph's nodes in order. A value may be overridden between steps."""

    def __init__(self, index: Index, input_sizes: Mapping[str, Sequence[int]]) -> None:
        self._index = index
        self.shapes: dict[Value, tuple[int, ...] | None] = {
            value: protos.static(input_sizes.get(value.name, value.shape)) for value in index.inputs
        }
        self._contents: dict[Value, Array | None] = {}

    def shape(self, value: Value) -> tuple[int, ...] | None:
        return protos.static(value.shape) if value.is_literal else self.shapes.get(value)

    def contents(self, value: Value) -> Array | None:
        if value.is_literal and (value.size or 0) <= _SHAPE_SIZED:
            return value.constant
        return self._contents.get(value)

    def step(self, node: Node, operands: Mapping[int, Array | tuple[int, ...]] = {}) -> None:
        """`operands` stands in for some inputs, by slot: their contents, or just their shape."""
        if node.op == "Constant" or not any(node.outputs):
            return
        shapes = [self.shape(value) if value else None for value in node.inputs]
        arrays = [self.contents(value) if value else None for value in node.inputs]
        for slot, given in operands.items():
            if isinstance(given, tuple):
                shapes[slot], arrays[slot] = given, None
            else:
                shapes[slot], arrays[slot] = given.shape, given
        present = [slot for slot, value in enumerate(node.inputs) if value]
        result = None
        if node.op in ("Shape", "Size"):
            result = folding.fold_shape(node.proto, shapes[0])
        elif node.op in folding.FOLDABLE and all(arrays[slot] is not None for slot in present):
            result = folding.fold(node.proto, arrays)
        self._contents[node.output] = result
        self.shapes.update(dict.fromkeys(filter(None, node.outputs)))
        if result is not None:
            self.shapes[node.output] = result.shape
        elif not node.subgraphs and all(shapes[slot] is not None for slot in present):
            self._infer(node, shapes, arrays)
            # ONNX's inference takes a Reshape's target on trust.
            before, after = shapes[0] if shapes else None, self.shapes.get(node.output)
            if node.op == "Reshape" and before and after and math.prod(before) != math.prod(after):
                raise ShapeConflictError(f"{dims_text(before)} cannot become {dims_text(after)}")

    def _infer(
        self, node: Node, shapes: list[tuple[int, ...] | None], arrays: list[Array | None]
    ) -> None:
        schema = schema_of(node.op, self._index.opset)
        if schema is None:
            return
        # Slots get names of their own, as one value may fill two with different stand-ins.
        proto = onnx.NodeProto()
        proto.CopyFrom(node.proto)
        types: dict[str, TypeProto] = {}
        data = {}
        for slot, value in enumerate(node.inputs):
            if value is None:
                continue
            name = proto.input[slot] = f"#{slot}"
            dtype = value.dtype
            if dtype is None:
                return
            types[name] = onnx.helper.make_tensor_type_proto(protos.onnx_type(dtype), shapes[slot])
            if (array := arrays[slot]) is not None and array.size <= _SHAPE_SIZED:
                data[name] = numpy_helper.from_array(array.astype(dtype))
        try:
            found = onnx.shape_inference.infer_node_outputs(
                schema, proto, types, data, opset_imports=list(self._index.model.proto.opset_import)
            )
        except onnx.shape_inference.InferenceError as error:
            if "ShapeInferenceError" in str(error):
                raise ShapeConflictError(first_line(error).split("] ")[-1]) from error
            return
        except (onnx.checker.ValidationError, ValueError):
            return
        for value in filter(None, node.outputs):
            kind = found.get(value.name)
            self.shapes[value] = protos.static(protos.shape_of(kind)) if kind else None


def first_conflict(index: Index, input_sizes: Mapping[str, Sequence[int]]) -> Node | None:
    """The first node of the main graph that cannot take these input sizes."""
    propagation = Propagation(index, input_sizes)
    for node in index.graph.nodes:
        try:
            propagation.step(node)
        except ShapeConflictError:
            return node
    return None
