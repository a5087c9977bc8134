"""Shapes worked out node by node, with shape arithmetic folded and unknown sizes as symbols.

It is slower than ONNX's inference and knows more, so it runs only where a rule asks for it.
"""

from __future__ import annotations

import copy
import math
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import onnx
from onnx import numpy_helper

from onnxdoc import protos
from onnxdoc.analysis import folding
from onnxdoc.analysis.facts import Fact, ShapeConflictError, objects, symbolic_contents
from onnxdoc.analysis.inference import input_symbols
from onnxdoc.analysis.sequences import is_sequence
from onnxdoc.analysis.shape_functions import Operands, UnknownError, shape_function_of
from onnxdoc.analysis.symbols import Formula, Size, Symbols, origins
from onnxdoc.graph.index import Graph, GraphIndex, Node, Value
from onnxdoc.graph.operators import (
    BROADCASTING,
    DATA_DEPENDENT,
    SHAPE_SLOTS,
    UNARY,
    names,
    schema_of,
)
from onnxdoc.protos import Array
from onnxdoc.text import first_line

_UNKNOWN = Fact()
# Runtimes accept forms of these that ONNX's inference refuses.
_INFERRED_TOO_STRICTLY = names("""
    BatchNormalization DFT DequantizeLinear LayerNormalization NonMaxSuppression OneHot Pad
    QuantizeLinear Range Resize STFT TopK Upsample
""")
_ELEMENTWISE = (UNARY | BROADCASTING) - {"Cast"}
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError)


class Propagation:
    """Call `run`, or `step` on nodes in order. `input_sizes` may leave inputs or axes open."""

    def __init__(
        self, index: GraphIndex, input_sizes: Mapping[str, Sequence[int | None]] | None = None
    ) -> None:
        self._index = index
        self.symbols = Symbols()
        self.facts: MutableMapping[Value, Fact] = {}
        self.conflicts: dict[Node, str] = {}
        """The nodes that cannot take their shapes, those in branches not taken included."""
        self._trusts_records = True
        self._elementwise: dict[object, Fact] = {}
        for value in index.inputs:
            assert value.declared
            dims = input_symbols(value.declared)
            given = (input_sizes or {}).get(value.name)
            if given is not None and dims is not None and len(given) == len(dims):
                self._trusts_records &= protos.fits(dims, given)
                dims = tuple(
                    d if size is None else size for size, d in zip(given, dims, strict=True)
                )
            sizes = (dim if isinstance(dim, int) else self.symbols.root(dim) for dim in dims or ())
            shape = None if dims is None else tuple(sizes)
            self.facts[value] = Fact(value.declared_dtype, shape)

    def fork(self) -> Propagation:
        """A copy in which to try something out."""
        other = copy.copy(self)
        other.facts, other.conflicts = ChainMap({}, self.facts), {}
        return other

    def __getitem__(self, value: Value) -> Fact:
        if value not in self.facts and value.is_literal:
            fact = Fact(value.dtype, protos.static(value.shape))
            readable = fact.is_small and protos.type_name(fact.dtype) != "object"
            self.facts[value] = fact._replace(contents=value.constant) if readable else fact
        return self.facts.get(value, _UNKNOWN)

    def shape(self, value: Value) -> tuple[int, ...] | None:
        """The shape, if it is static."""
        return self[value].sizes

    def contents(self, value: Value) -> Array | None:
        return self[value].constant

    def name_of(self, size: Size) -> int | str | None:
        """A size as ONNX writes it: a number, or the name of an input's dimension."""
        if isinstance(size, int):
            return size
        names = (each for each in origins([size]) if isinstance(each, str))
        return next((name for name in names if self.symbols.root(name) == size), None)

    def taken(self, branching: Node) -> Graph | None:
        """The branch of an If that runs, if that is decided."""
        condition = self.contents(branching.input())
        if condition is None:
            return None
        return branching.subgraphs["then_branch" if condition.any() else "else_branch"]

    def surely_runs(self, node: Node, scope: Graph) -> bool:
        """Whether the node runs whenever this scope does."""
        for graph in node.graph.lineage():
            if graph is scope:
                return True
            if not graph.owner or graph.owner.op != "If" or self.taken(graph.owner) is not graph:
                return False
        return False

    def fails(self, scope: Graph) -> Node | None:
        """The first conflict that the scope cannot avoid."""
        return next((node for node in self.conflicts if self.surely_runs(node, scope)), None)

    def run(self, nodes: Sequence[Node] | None = None) -> Propagation:
        """Step through the nodes, by default the main graph's, and record their conflicts."""
        for node in self._index.graph.nodes if nodes is None else nodes:
            self.conflicts.pop(node, None)
            try:
                self.step(node)
            except ShapeConflictError as error:
                self.conflicts[node] = str(error)
        return self

    def step(self, node: Node, operands: Mapping[int, Array | tuple[int, ...]] = {}) -> None:
        """`operands` stands in for some inputs, by slot: their contents, or just their shape."""
        if node.op == "Constant" or not any(node.outputs):
            return
        key = None if operands else self._elementwise_key(node)
        if key in self._elementwise:
            self.facts[node.output] = self._elementwise[key]
            return
        facts = [self._operand(node, at, v) if v else None for at, v in enumerate(node.inputs)]
        for slot, given in operands.items():
            dtype = self[node.input(slot)].dtype
            facts[slot] = Fact(dtype, given) if isinstance(given, tuple) else Fact.of(given, dtype)
        results: Sequence[Fact] = ()
        try:
            results = self._results(node, facts)
        finally:
            for slot, value in enumerate(node.outputs):
                if value:
                    self.facts[value] = results[slot] if slot < len(results) else _UNKNOWN
        if key and results and results[0].shape in [shape for _, shape in key[1:]]:
            self._elementwise[key] = results[0]

    def _elementwise_key(self, node: Node) -> tuple[Any, ...] | None:
        """For float arithmetic on data, whose result follows from types and shapes alone."""
        if node.op not in _ELEMENTWISE or len(node.outputs) != 1 or not all(node.inputs):
            return None
        first = self.facts.get(node.input(), _UNKNOWN) if node.inputs else _UNKNOWN
        if first.contents is not None or not protos.is_float(first.dtype):
            return None
        values = filter(None, node.inputs)
        return node.op, *((v.dtype, v.shape) if v.is_literal else self[v][:2] for v in values)

    def _operand(self, node: Node, slot: int, value: Value) -> Fact:
        """Small integers of unknown contents get symbols, since they may become sizes."""
        fact = self[value]
        if fact.contents is None and fact.is_small and fact.dtype is not None:
            assert fact.sizes is not None
            count = math.prod(fact.sizes)
            if (fact.dtype.kind in "bi" and count <= 8) or slot in SHAPE_SLOTS.get(node.op, ()):
                unknowns = [self.symbols.root(value, at, is_size=False) for at in range(count)]
                return Fact.of(objects(unknowns, fact.sizes), fact.dtype)
        return fact

    def _results(self, node: Node, facts: list[Fact | None]) -> Sequence[Fact]:
        if node.op in folding.FOLDABLE and all(not f or f.constant is not None for f in facts):
            folded = folding.fold(node.proto, [fact and fact.contents for fact in facts])
            if folded is not None:
                return [Fact.of(folded)]
        try:
            if node.subgraphs:
                return self._control_flow(node, [fact or _UNKNOWN for fact in facts])
            if (function := shape_function_of(node)) is None:
                raise UnknownError
            found = function(Operands(node, facts, self.symbols))
            results = [found] if isinstance(found, Fact) else list(found)
        except ShapeConflictError:
            raise
        except _MALFORMED:
            results = self._inferred(node, facts)
        if len(results) == 1 and results[0].contents is None:
            contents = symbolic_contents(node, facts, results[0], self.symbols)
            return results if contents is None else [Fact.of(contents, results[0].dtype)]
        return results

    def _inferred(self, node: Node, facts: list[Fact | None]) -> list[Fact]:
        """ONNX's own inference, or for an operator that it lacks, what the file records."""
        named: dict[str, Size] = {}
        types = self._onnx_types(node, facts, named)
        arguments: list[Size] = []
        for fact in filter(None, facts):
            arguments += [*(fact.shape or ()), *((fact.is_small and fact.elements) or ())]
        results = []
        for value in node.outputs:
            if types is None:
                kind = value.declared.type if value and value.declared else None
            else:
                kind = types.get(value.name) if value else None
            dims = protos.shape_of(kind) if kind else None
            shape: list[Size] = []
            for axis, dim in enumerate(dims or ()):
                is_trusted = types is not None or self._trusts_records
                if (isinstance(dim, int) and is_trusted) or dim in named:
                    shape.append(dim if isinstance(dim, int) else named[str(dim)])
                elif node.op in DATA_DEPENDENT:
                    shape.append(self.symbols.root(value, ("axis", axis)))
                else:
                    shape.append(self.symbols.of((value, axis), *arguments))
            dtype = protos.numpy_type(kind.tensor_type.elem_type) if kind else None
            results.append(Fact(dtype, None if dims is None else tuple(shape)))
        return results

    def _onnx_types(
        self, node: Node, facts: list[Fact | None], named: dict[str, Size]
    ) -> dict[str, onnx.TypeProto] | None:
        model, domain = self._index.model.proto, node.proto.domain
        is_standard = node.op == node.proto.op_type
        version = self._index.opset if is_standard else protos.opsets_of(model).get(domain, 1)
        schema = schema_of(node.proto.op_type, version, domain)
        if schema is None:
            return None
        # Slots get names of their own, as one value may fill two with different stand-ins.
        proto = onnx.NodeProto()
        proto.CopyFrom(node.proto)
        types, data = {}, {}
        for slot, fact in enumerate(facts):
            if fact is None:
                continue
            if fact.dtype is None or is_sequence(fact.dtype) or node.subgraphs:
                return {}
            name = proto.input[slot] = f"#{slot}"
            dims: Any = fact.shape and [_dim(size, named) for size in fact.shape]
            types[name] = onnx.helper.make_tensor_type_proto(protos.onnx_type(fact.dtype), dims)
            if fact.is_small and fact.constant is not None:
                data[name] = numpy_helper.from_array(fact.constant.astype(fact.dtype))
        try:
            return onnx.shape_inference.infer_node_outputs(
                schema, proto, types, data, opset_imports=list(model.opset_import)
            )
        except onnx.shape_inference.InferenceError as error:
            if "ShapeInferenceError" in str(error) and node.op not in _INFERRED_TOO_STRICTLY:
                raise ShapeConflictError(first_line(error).split("] ")[-1]) from error
        except (onnx.checker.ValidationError, ValueError):
            pass
        return {}

    def _control_flow(self, node: Node, facts: list[Fact]) -> Sequence[Fact]:
        if node.op == "If":
            return self._branches(node)
        body = node.subgraphs["body"]
        if node.op == "Loop":
            return self._loop(node, body, facts)
        if node.op != "Scan" or self._index.opset < 9:
            return ()
        scanned = node.attr("num_scan_inputs")
        carried = len(facts) - scanned
        length: Size = self.symbols.of(node)
        axes = node.attr("scan_input_axes", [0] * scanned)
        for formal, fact, axis in zip(body.inputs[carried:], facts[carried:], axes, strict=True):
            shape = None if fact.shape is None else list(fact.shape)
            length = shape.pop(axis) if shape else length
            self.facts[formal] = Fact(fact.dtype, None if shape is None else tuple(shape))
        finals = self._iterate(body, body.inputs[:carried], facts[:carried], body.outputs)
        scans = body.outputs[carried:]
        places = node.attr("scan_output_axes", [0] * len(scans))
        return [*finals, *map(self._stacked, scans, places, [length] * len(scans))]

    def _branches(self, node: Node) -> list[Fact]:
        branches = [graph for graph in node.subgraphs.values() if graph.is_parsed]
        branches = branches or list(node.subgraphs.values())
        for graph in branches:
            self.run(graph.nodes)
        taken = self.taken(node)
        possible = [taken] if taken else [g for g in branches if not self.fails(g)] or branches
        results = []
        for slot, values in enumerate(zip(*(graph.outputs for graph in possible), strict=False)):
            first, last = self[values[0]], self[values[-1]]
            if len(values) == 1:
                results.append(first)
            elif first.shape is None or last.shape is None or len(first.shape) != len(last.shape):
                results.append(Fact(last.dtype if first.dtype is None else first.dtype))
            else:
                choice = self._operand(node, 0, node.input()).elements or [
                    self.symbols.root(node.input())
                ]
                shape = [
                    a if a == b else self.symbols.of((node, slot, axis), a, b, *choice)
                    for axis, (a, b) in enumerate(zip(first.shape, last.shape, strict=True))
                ]
                results.append(Fact(first.dtype, tuple(shape)))
        return results

    def _loop(self, node: Node, body: Graph, facts: list[Fact]) -> list[Fact]:
        counter, condition = body.inputs[:2]
        self.facts[counter] = Fact.of(
            objects([self.symbols.root(counter)], ()), protos.numpy_type(onnx.TensorProto.INT64)
        )
        self.facts[condition] = Fact(protos.numpy_type(onnx.TensorProto.BOOL), ())
        finals = self._iterate(body, body.inputs[2:], facts[2:], body.outputs[1:])
        count = facts[0].elements or [self.symbols.root(node)]
        length: Size = self.symbols.of(node, *count)
        always = not node.optional_input(1) or facts[1].elements == [True]
        if always and never_stops(body):
            length = Operands(node, facts, self.symbols).as_size(count[0])
        return [*finals, *(self._stacked(v, 0, length) for v in body.outputs[1 + len(finals) :])]

    def _iterate(
        self, body: Graph, formals: list[Value], initial: list[Fact], results: list[Value]
    ) -> list[Fact]:
        """Assume that carried values keep their shapes, and give up each size that does not."""
        carried = [
            Fact(formal.declared_dtype if fact.dtype is None else fact.dtype, fact.shape)
            for formal, fact in zip(formals, initial, strict=True)
        ]
        while True:
            self.facts.update(zip(formals, carried, strict=True))
            self.run(body.nodes)
            widened = list(map(self._widened, formals, map(self.__getitem__, results)))
            if [fact.shape for fact in widened] == [fact.shape for fact in carried]:
                return carried
            carried = widened

    def _widened(self, formal: Value, after: Fact) -> Fact:
        before = self[formal]
        if before.shape is None or after.shape is None or len(before.shape) != len(after.shape):
            return Fact(before.dtype)
        pairs = enumerate(zip(before.shape, after.shape, strict=True))
        shape = [
            a if a == b else self.symbols.root(formal, ("axis", axis)) for axis, (a, b) in pairs
        ]
        return Fact(before.dtype, tuple(shape))

    def _stacked(self, value: Value, axis: int, length: Size) -> Fact:
        dtype, shape, _ = self[value]
        if shape is None:
            return Fact(dtype)
        axis %= len(shape) + 1
        return Fact(dtype, (*shape[:axis], length, *shape[axis:]))


def _dim(size: Size, named: dict[str, Size]) -> int | str:
    if not isinstance(size, Formula):
        return size
    name = next((key for key, known in named.items() if known == size), f"#{len(named)}")
    named[name] = size
    return name


def never_stops(body: Graph) -> bool:
    """Whether a Loop's body always asks for another step."""
    condition = body.outputs[0]
    while condition.producer and condition.producer.op in ("Identity", "Cast"):
        condition = condition.producer.input()
    if condition.is_literal:
        constant = condition.constant
        return constant is not None and bool(constant.all())
    return condition is body.inputs[1]
