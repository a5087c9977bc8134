"""New nodes, built in a scratch graphsurgeon graph, in forms that suit the model's opset."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx
import onnx_graphsurgeon as gs

from onnxdoc.errors import CannotFixError
from onnxdoc.model import protos
from onnxdoc.model.index import Node, Value
from onnxdoc.model.operators import schema_of
from onnxdoc.model.protos import Array

Tensor: TypeAlias = Any  # a graphsurgeon tensor; that package ships no types
Operand: TypeAlias = Value | Tensor | Array | None

SLICE_END = 2**31 - 1  # open-ended, and within the range of every TensorRT


def ints(values: npt.ArrayLike) -> Array:
    return np.asarray(values, np.int64)


class Scratch:
    """An operand is a Value, a result of this graph, an Expr, an array, or None if omitted."""

    def __init__(self, opset: int, names: protos.Names, stem: str) -> None:
        self.opset = opset
        self.names = names
        self.stem = stem
        self.originals: dict[str, str] = {}
        """For each result of a copied node, the name of the value that it was copied from."""
        self._graph = gs.Graph(opset=opset)
        self._subgraphs: dict[str, list[onnx.AttributeProto]] = {}
        self._shapes: dict[str, Tensor] = {}
        self._pasted = onnx.GraphProto()
        self._results: set[str] = set()
        self._existing: dict[str, Tensor] = {}
        self._templates: dict[str, tuple[onnx.NodeProto, set[str]]] = {}

    def op(self, op: str, *inputs: Operand, **attributes: Any) -> Tensor:
        """Add a node with one output, and return that output."""
        return self.op_n(op, 1, *inputs, **attributes)[0]

    def op_n(self, op: str, outputs: int, *inputs: Operand, **attributes: Any) -> list[Tensor]:
        """Add a node with several outputs."""
        if schema_of(op, self.opset) is None:
            raise CannotFixError(f"it needs {op}, which opset {self.opset} lacks")
        name = self.names.fresh(f"{self.stem}/{op}")
        results = [self.variable(f"{name}_output") for _ in range(outputs)]
        self._add(op, name, inputs, results, attributes)
        return results

    def redo(
        self,
        node: Node,
        inputs: Mapping[int, Operand] = {},
        outputs: int | None = None,
        **attributes: Any,
    ) -> list[Tensor]:
        """Add a copy of a node, with inputs changed by slot and attributes changed by name.

        None removes either. The copy keeps the node's metadata, and its name if that falls free.
        `outputs` keeps only the first so many.
        """
        operands: list[Operand] = list(node.inputs)
        operands += [None] * (max(inputs, default=0) + 1 - len(operands))
        for slot, operand in inputs.items():
            operands[slot] = operand
        name = self.names.fresh(node.proto.name or node.op)
        kept = node.outputs[:outputs]
        results = [self.variable(v.name) if v else gs.Variable.empty() for v in kept]
        self._add(node.proto.op_type, name, operands, results, attributes)
        self.originals |= {new.name: v.name for v, new in zip(kept, results, strict=True) if v}
        self._templates[name] = (node.proto, set(attributes))
        return results

    def paste(self, graph: onnx.GraphProto) -> dict[str, Tensor]:
        """Add ready-made nodes and constants, whose names are fresh. Return their results."""
        self._pasted.MergeFrom(graph)
        self._results.update(name for node in graph.node for name in node.output)
        return {name: gs.Variable(name) for name in protos.defined_names(graph)}

    def variable(self, stem: str) -> Tensor:
        return gs.Variable(self.names.fresh(stem))

    def tensor(self, operand: Operand) -> Tensor:
        if operand is None:
            return gs.Variable.empty()
        operand = getattr(operand, "operand", operand)  # an Expr
        if isinstance(operand, Value):
            return self._existing.setdefault(operand.name, gs.Variable(operand.name))
        if isinstance(operand, np.ndarray | np.generic):
            name = self.names.fresh(f"{self.stem}/constant")
            if operand.dtype.isbuiltin != 1:  # graphsurgeon does not pack types such as INT4
                self._pasted.initializer.append(
                    onnx.numpy_helper.from_array(np.asarray(operand), name)
                )
                return gs.Variable(name)
            return gs.Constant(name, np.array(operand, order="C"))
        if not isinstance(operand, gs.Tensor):
            raise TypeError(f"an operand needs a type: wrap {operand!r} in a NumPy array")
        return operand

    def _add(
        self,
        op: str,
        name: str,
        inputs: Sequence[Operand],
        outputs: list[Tensor],
        attributes: dict[str, Any],
    ) -> None:
        operands = list(inputs)
        while operands and operands[-1] is None:
            operands.pop()
        schema = schema_of(op, self.opset)
        typed = {
            key: _typed(value, schema.attributes.get(key) if schema else None)
            for key, value in attributes.items()
            if value is not None and not isinstance(value, onnx.GraphProto)
        }
        self._subgraphs[name] = [
            onnx.helper.make_attribute(key, value)
            for key, value in attributes.items()
            if isinstance(value, onnx.GraphProto)
        ]
        tensors = [self.tensor(operand) for operand in operands]
        self._results.update(result.name for result in outputs)
        self._graph.nodes.append(gs.Node(op, name, typed, tensors, outputs))

    def export(self) -> tuple[onnx.GraphProto, dict[str, str]]:
        """The new nodes and constants, and for each copied node the name of its original."""
        graph: onnx.GraphProto = gs.export_onnx(self._graph, do_type_check=False).graph
        for node in graph.node:
            node.attribute.extend(self._subgraphs[node.name])
            if node.name in self._templates:
                _inherit(node, *self._templates[node.name])
        graph.MergeFrom(self._pasted)
        return graph, {name: template.name for name, (template, _) in self._templates.items()}

    def cast(self, x: Operand, dtype: npt.DTypeLike) -> Tensor:
        return self.op("Cast", x, to=protos.onnx_type(dtype))

    def transpose(self, x: Operand, perm: Sequence[int]) -> Tensor:
        return self.op("Transpose", x, perm=list(perm))

    def reshape(self, x: Operand, shape: Sequence[int]) -> Tensor:
        return self.op("Reshape", x, ints(shape))

    def concat(self, parts: Sequence[Operand], axis: int = 0) -> Tensor:
        return self.op("Concat", *parts, axis=axis)

    def sizes(self, x: Operand, axes: Sequence[int]) -> Tensor:
        """The run-time sizes of some axes, as a 1-D tensor."""
        source = self.tensor(x)
        if source.name not in self._shapes:
            self._shapes[source.name] = self.op("Shape", source)
        return self.op("Gather", self._shapes[source.name], ints(axes), axis=0)

    def unsqueeze(self, x: Operand, axes: Sequence[int]) -> Tensor:
        if self.opset < 13:
            return self.op("Unsqueeze", x, axes=list(axes))
        return self.op("Unsqueeze", x, ints(axes))

    def slice(
        self, x: Operand, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int]
    ) -> Tensor:
        if self.opset < 10:
            return self.op("Slice", x, starts=list(starts), ends=list(ends), axes=list(axes))
        return self.op("Slice", x, ints(starts), ints(ends), ints(axes))

    def pad(self, x: Operand, pads: Sequence[int]) -> Tensor:
        """Pad with zeros."""
        if self.opset < 11:
            return self.op("Pad", x, pads=list(pads))
        return self.op("Pad", x, ints(pads))


def _typed(value: Any, formal: Any) -> Any:
    """graphsurgeon takes an attribute's type from the Python value, so `alpha=1` needs help."""
    kind = formal.type.name if formal else None
    if kind == "TENSOR" and isinstance(value, np.ndarray):
        return gs.Constant("", value)
    if kind in ("FLOAT", "FLOATS", "INT", "INTS"):
        return np.asarray(value, float if kind.startswith("FLOAT") else np.int64).tolist()
    return value


def _inherit(node: onnx.NodeProto, template: onnx.NodeProto, changed: set[str]) -> None:
    # Attributes that stay are copied as protos: graphsurgeon cannot carry every kind.
    kept = [attribute for attribute in template.attribute if attribute.name not in changed]
    protos.replace_items(node.attribute, [*kept, *node.attribute])
    node.metadata_props.extend(template.metadata_props)
    for field in ("domain", "doc_string", "overload"):
        if template.HasField(field):
            setattr(node, field, getattr(template, field))
