"""The scratch graphsurgeon graph that holds a patch's new nodes until they are spliced in."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

from onnxdoc import protos
from onnxdoc.errors import CannotFixError
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import schema_of
from onnxdoc.protos import Array

Tensor: TypeAlias = Any  # a graphsurgeon tensor; that package ships no types
Operand: TypeAlias = Value | Tensor | Array | None

SLICE_END = 2**31 - 1  # open-ended, and within the range of every TensorRT


def ints(values: npt.ArrayLike) -> Array:
    return np.asarray(values, np.int64)


class Scratch:
    """An operand is a Value, a result of this graph, an Expr, an array, or None if omitted."""

    def __init__(self, opset: int, names: protos.Names, stem: str) -> None:
        import onnx_graphsurgeon  # not at the top, since most checks write no patch

        self._gs: Any = onnx_graphsurgeon
        self.opset = opset
        self.names = names
        self.stem = stem
        self.originals: dict[str, str] = {}
        """For each result of a copied node, the name of the value that it was copied from."""
        # A rehearsal never exports, so graphsurgeon's nodes, which are slow to make, wait for that.
        self._nodes: list[tuple[str, str, dict[str, Any], list[Tensor], list[Tensor]]] = []
        self._subgraphs: dict[str, list[onnx.AttributeProto]] = {}
        self._pasted = onnx.GraphProto()
        self.results: set[str] = set()
        """The names of all new values, those inside new subgraphs included."""
        self._existing: dict[str, Tensor] = {}
        self._templates: dict[str, tuple[onnx.NodeProto, set[str]]] = {}

    def append(
        self, op: str, inputs: Sequence[Operand], outputs: int, attributes: Mapping[str, Any]
    ) -> list[Tensor]:
        """Add a node. An operator that is not ONNX's own is written 'domain.Name'."""
        domain, _, op_type = op.rpartition(".")
        if not domain and schema_of(op, self.opset) is None:
            raise CannotFixError(f"it needs {op}, which opset {self.opset} lacks")
        name = self.names.fresh(f"{self.stem}/{op_type}")
        results = [self.variable(f"{name}_output") for _ in range(outputs)]
        attributes = dict(attributes)
        if (doc_string := attributes.pop("doc_string", None)) or domain:
            fields = onnx.NodeProto(name=name, domain=domain or None, doc_string=doc_string)
            self._templates[name] = (fields, set())
        self._add(op_type, name, inputs, results, attributes)
        return results

    def append_copy(
        self,
        node: Node,
        inputs: Sequence[Operand],
        kept: Sequence[Value | None],
        attributes: Mapping[str, Any],
    ) -> list[Tensor]:
        """Add a node with the operator, the metadata and the other attributes of this one."""
        name = self.names.fresh(node.proto.name or node.op)
        results = [self.variable(v.name) if v else self._gs.Variable.empty() for v in kept]
        self._add(node.proto.op_type, name, inputs, results, attributes)
        self.originals |= {new.name: v.name for v, new in zip(kept, results, strict=True) if v}
        self._templates[name] = (node.proto, set(attributes))
        return results

    def append_graph(self, graph: onnx.GraphProto) -> dict[str, Tensor]:
        self._pasted.MergeFrom(graph)
        self.results.update(name for node in graph.node for name in node.output)
        return {name: self._gs.Variable(name) for name in protos.defined_names(graph)}

    def variable(self, stem: str) -> Tensor:
        return self._gs.Variable(self.names.fresh(stem))

    def tensor(self, operand: Operand) -> Tensor:
        if operand is None:
            return self._gs.Variable.empty()
        operand = getattr(operand, "operand", operand)  # an Expr
        if isinstance(operand, Value):
            if operand.name not in self._existing:
                self._existing[operand.name] = self._gs.Variable(operand.name)
            return self._existing[operand.name]
        if isinstance(operand, np.ndarray | np.generic):
            name = self.names.fresh(f"{self.stem}/constant")
            if operand.dtype.isbuiltin != 1:  # graphsurgeon does not pack types such as INT4
                self._pasted.initializer.append(
                    onnx.numpy_helper.from_array(np.asarray(operand), name)
                )
                return self._gs.Variable(name)
            return self._gs.Constant(name, np.array(operand, order="C"))
        if not isinstance(operand, self._gs.Tensor):
            raise TypeError(f"an operand needs a type: wrap {operand!r} in a NumPy array")
        return operand

    def _add(
        self,
        op: str,
        name: str,
        inputs: Sequence[Operand],
        outputs: list[Tensor],
        attributes: Mapping[str, Any],
    ) -> None:
        operands = list(inputs)
        while operands and operands[-1] is None:
            operands.pop()
        typed = {
            key: self._gs.Constant("", value) if isinstance(value, np.ndarray) else value
            for key, value in typed_attributes(op, self.opset, attributes).items()
            if not isinstance(value, onnx.GraphProto)
        }
        graphs = [each for each in attributes.items() if isinstance(each[1], onnx.GraphProto)]
        self._subgraphs[name] = [onnx.helper.make_attribute(*each) for each in graphs]
        self.results.update(
            name for _, graph in graphs for node in graph.node for name in node.output
        )
        tensors = [self.tensor(operand) for operand in operands]
        self.results.update(result.name for result in outputs)
        self._nodes.append((op, name, typed, tensors, outputs))

    def export(self) -> tuple[onnx.GraphProto, dict[str, str]]:
        """The new nodes and constants, and for each copied node the name of its original."""
        nodes = [self._gs.Node(*each) for each in self._nodes]
        read = {tensor.name: tensor for node in nodes for tensor in node.inputs}
        constants = (each for each in read.values() if isinstance(each, self._gs.Constant))
        # `gs.export_onnx` would make a whole model, at ten times the cost of a few nodes.
        exporter = self._gs.exporters.onnx_exporter.OnnxExporter
        graph = onnx.GraphProto(node=map(exporter.export_node, nodes))
        graph.initializer.extend(map(exporter.export_tensor_proto, constants))
        for node in nodes:  # they refer to each other, and would wait for the garbage collector
            node.inputs.clear()
            node.outputs.clear()
        for node in graph.node:
            node.attribute.extend(self._subgraphs[node.name])
            if node.name in self._templates:
                _inherit(node, *self._templates[node.name])
        graph.MergeFrom(self._pasted)
        return graph, {name: template.name for name, (template, _) in self._templates.items()}


def typed_attributes(op: str, opset: int, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """An attribute takes its type from the Python value, so `alpha=1` must become a float."""
    schema: Any = schema_of(op, opset)
    typed = {}
    for name, value in attributes.items():
        kind = schema.attributes[name].type.name if schema and name in schema.attributes else ""
        if value is not None and kind in ("FLOAT", "FLOATS", "INT", "INTS"):
            typed[name] = np.asarray(value, float if "FLOAT" in kind else np.int64).tolist()
        elif value is not None:
            typed[name] = value
    return typed


def _inherit(node: onnx.NodeProto, template: onnx.NodeProto, changed: set[str]) -> None:
    # Attributes that stay are copied as protos: graphsurgeon cannot carry every kind.
    kept = [attribute for attribute in template.attribute if attribute.name not in changed]
    protos.replace_items(node.attribute, [*kept, *node.attribute])
    node.metadata_props.extend(template.metadata_props)
    for field in ("domain", "doc_string", "overload"):
        if template.HasField(field):
            setattr(node, field, getattr(template, field))
