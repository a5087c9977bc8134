"""A read-only view of a model: its scopes, its nodes, and who makes and uses each value."""

from __future__ import annotations

import fnmatch
import math
import re
import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

from onnxdoc import protos
from onnxdoc.files.functions import Call
from onnxdoc.files.model import Model
from onnxdoc.graph.lazy import lazy
from onnxdoc.graph.operators import is_foreign
from onnxdoc.protos import Array, DType, Shape

_NO_SUBGRAPHS: dict[str, Graph] = {}


class Value:
    """A named tensor. `uses` holds (node, input slot) pairs, nodes of subgraphs included."""

    def __init__(self, name: str, graph: Graph, producer: Node | None = None) -> None:
        self.name = sys.intern(name)
        self.graph = graph
        self.producer = producer
        self.uses: list[tuple[Node, int]] = []
        self.is_output = False
        """Whether a graph or a subgraph returns it."""
        self.tensor: TensorProto | None = None
        """Set for a literal: an initializer, or the output of a Constant node."""
        self.declared: ValueInfoProto | None = None
        """What the file records about it, which for an inner value may be stale."""

    def __repr__(self) -> str:
        return f"Value({self.name!r})"

    @property
    def consumers(self) -> list[Node]:
        return list(dict.fromkeys(node for node, _ in self.uses))

    @property
    def is_input(self) -> bool:
        """Whether the caller of the model supplies it."""
        return self.graph.owner is None and self in self.graph.input_set

    @property
    def is_literal(self) -> bool:
        return self.tensor is not None

    @lazy
    def dtype(self) -> DType | None:
        if self.tensor is not None:
            return protos.numpy_type(self.tensor.data_type)
        return self.graph.index.dtype_of(self)

    @lazy
    def shape(self) -> Shape | None:
        """For each axis an int, a `Dynamic`, or None if it is not known. None for an unknown rank."""
        if self.tensor is not None:
            return tuple(self.tensor.dims[:])
        return self.graph.index.shape_of(self)

    def shape_at(self, input_sizes: Mapping[str, Sequence[int | None]]) -> Shape | None:
        """The shape when some of the model's inputs have these sizes."""
        return self.graph.index.shape_of(self, input_sizes)

    @property
    def declared_dtype(self) -> DType | None:
        return (
            protos.numpy_type(self.declared.type.tensor_type.elem_type) if self.declared else None
        )

    @property
    def declared_shape(self) -> Shape | None:
        return protos.shape_of(self.declared.type) if self.declared else None

    @lazy
    def rank(self) -> int | None:
        return self.graph.index.rank_of(self)

    @lazy
    def size(self) -> int | None:
        """The number of elements, if the shape is static."""
        sizes = protos.static(self.shape)
        return None if sizes is None else math.prod(sizes)

    @property
    def constant(self) -> Array | None:
        """The contents, if literal or cheaply computed. This reads even a large literal."""
        if self.tensor is not None:
            return self.graph.index.model.weights.array(self.tensor)
        return self.graph.index.folded(self)

    @property
    def is_constant(self) -> bool:
        return self.tensor is not None or self.constant is not None


class Node:
    __slots__ = ("graph", "inputs", "op", "outputs", "position", "proto", "subgraphs")

    def __init__(self, proto: NodeProto, graph: Graph, position: int) -> None:
        self.proto = proto
        self.graph = graph
        self.position = position
        domain = proto.domain
        op = proto.op_type if domain in protos.DEFAULT_DOMAINS else f"{domain}.{proto.op_type}"
        self.op = sys.intern(op)
        """The operator, qualified by its domain unless that is ONNX's own."""
        self.inputs: list[Value | None] = []
        self.outputs: list[Value | None] = []
        self.subgraphs: dict[str, Graph] = {} if proto.attribute else _NO_SUBGRAPHS

    def __repr__(self) -> str:
        return f"Node({self.label!r})"

    @property
    def label(self) -> str:
        return protos.node_label(self.proto)

    @property
    def layer_name(self) -> str:
        """What TensorRT's parser calls the node's layer."""
        return str(self.proto.name or f"node_of_{self.output.name}")

    @property
    def call(self) -> Call | None:
        """The call of a local function that this node is part of."""
        call = self.graph.index.model.calls.by_node_name.get(self.proto.name)
        return call or (self.graph.owner.call if self.graph.owner else None)

    def optional_input(self, slot: int) -> Value | None:
        return self.inputs[slot] if slot < len(self.inputs) else None

    def input(self, slot: int = 0) -> Value:
        value = self.optional_input(slot)
        if value is None:
            raise LookupError(f"{self.label} lacks input {slot}")
        return value

    @property
    def results(self) -> list[Value]:
        """The outputs that are not omitted."""
        return list(filter(None, self.outputs))

    @property
    def output(self) -> Value:
        return next(filter(None, self.outputs))

    @property
    def is_unused(self) -> bool:
        for value in self.outputs:  # noqa: SIM110 (several times as fast, and asked of every node)
            if value and (value.uses or value.is_output):
                return False
        return True

    @property
    def is_live(self) -> bool:
        return not self.graph.index.live.isdisjoint(self.outputs)

    def attr(self, name: str, default: Any = None) -> Any:
        return protos.attribute_of(self.proto, name, default)

    def has_param(self, name: str, slot: int) -> bool:
        return self.optional_input(slot) is not None or self.attr(name) is not None

    def param(self, name: str, slot: int, default: Any = None) -> Any:
        """A list that is an attribute in old opsets and an input in new ones.

        The result is `default` if it is absent, and None if it is not constant.
        """
        value = self.optional_input(slot)
        if value is None:
            found = self.attr(name)
            return default if found is None else found if isinstance(found, list) else [found]
        constant = value.constant
        return None if constant is None else constant.reshape(-1).tolist()


class Graph:
    """One scope: the main graph, or the body of an If, Loop or Scan."""

    def __init__(
        self, proto: GraphProto, index: GraphIndex, owner: Node | None = None, role: str = ""
    ) -> None:
        self.proto, self.index, self.owner, self.role = proto, index, owner, role
        index.graphs.append(self)
        self.values = {name: Value(name, self) for name in sorted(protos.given_names(proto))}
        for tensor in proto.initializer:
            self.values[tensor.name].tensor = tensor
        self.inputs = [self.values[info.name] for info in protos.real_inputs(proto)]
        self.input_set = frozenset(self.inputs)
        self.nodes = [self._add(node, position) for position, node in enumerate(proto.node)]
        self.outputs = [self.value(info.name) for info in proto.output]
        for value in self.outputs:
            value.is_output = True
        for info in (*proto.value_info, *proto.output, *proto.input):
            if info.name in self.values:
                self.values[info.name].declared = info

    def _add(self, proto: NodeProto, position: int) -> Node:
        node = Node(proto, self, position)
        self.index.nodes.append(node)
        self.index.by_op[node.op].append(node)
        values = self.values
        for slot, name in enumerate(proto.input[:]):
            node.inputs.append(value := (values.get(name) or self.value(name)) if name else None)
            if value:
                value.uses.append((node, slot))
        for role, graph in () if node.subgraphs is _NO_SUBGRAPHS else protos.subgraphs(proto):
            node.subgraphs[role] = Graph(graph, self.index, node, role)
        for name in proto.output[:]:
            node.outputs.append(value := Value(name, self, node) if name else None)
            if value:
                values[value.name] = value
                if node.op == "Constant":
                    value.tensor = protos.constant_tensor(proto)
        return node

    def value(self, name: str) -> Value:
        graph = self
        while name not in graph.values and graph.owner:
            graph = graph.owner.graph
        return graph.values[name]

    def lineage(self) -> Iterator[Graph]:
        """This graph, then each one that encloses it."""
        yield self
        if self.owner:
            yield from self.owner.graph.lineage()

    @cached_property
    def is_parsed(self) -> bool:
        """False for the branch that a literal condition rules out, which TensorRT skips."""
        owner = self.owner
        if owner is None:
            return True
        condition = owner.optional_input(0) if owner.op == "If" else None
        if condition and condition.is_literal and (taken := condition.constant) is not None:
            return owner.graph.is_parsed and bool(taken.any()) == (self.role == "then_branch")
        return owner.graph.is_parsed

    @cached_property
    def path(self) -> str:
        """Where the graph lies, such as 'If_3/then_branch'; empty for the main graph."""
        steps = [f"{graph.owner.label}/{graph.role}" for graph in self.lineage() if graph.owner]
        return "/".join(reversed(steps))


class GraphIndex(ABC):
    """`nodes` lists every scope's nodes, each after those that feed its inputs.

    It knows the structure. Questions about types, shapes and constants go to its subclass, `Index`.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.opset = protos.opsets_of(model.proto).get("", 0)
        self.graphs: list[Graph] = []
        self.nodes: list[Node] = []
        self.by_op: dict[str, list[Node]] = defaultdict(list)
        self.graph = Graph(model.proto.graph, self)
        self.inputs, self.outputs = self.graph.inputs, self.graph.outputs

    def nodes_of(self, *ops: str) -> list[Node]:
        return [node for op in ops for node in self.by_op.get(op, ())]

    def values(self) -> Iterator[Value]:
        return chain.from_iterable(graph.values.values() for graph in self.graphs)

    @cached_property
    def types(self) -> set[DType | None]:
        """Those that any value has."""
        return {value.dtype for value in self.values()}

    @cached_property
    def foreign(self) -> list[Node]:
        """The nodes that neither ONNX nor onnxruntime defines, such as plugins."""
        ops = {op for op, nodes in self.by_op.items() if nodes and is_foreign(nodes[0].proto)}
        return [node for node in self.nodes if node.op in ops] if ops else []

    @cached_property
    def repeated_names(self) -> set[str]:
        """The names that more than one scope defines."""
        uses = Counter(name for graph in self.graphs for name in graph.values)
        return {name for name, count in uses.items() if count > 1}

    @cached_property
    def live(self) -> set[Value]:
        """The values whose contents reach an output. The builder drops the others."""
        live, pending = set(), list(self.outputs)
        while pending:
            if (value := pending.pop()) in live:
                continue
            live.add(value)
            if node := value.producer:
                read = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op)
                pending += filter(None, node.inputs[:read])
                pending += (each for graph in node.subgraphs.values() for each in graph.outputs)
        return live

    @abstractmethod
    def dtype_of(self, value: Value) -> DType | None: ...

    @abstractmethod
    def rank_of(self, value: Value) -> int | None: ...

    @abstractmethod
    def shape_of(
        self, value: Value, input_sizes: Mapping[str, Sequence[int | None]] = {}
    ) -> Shape | None: ...

    @abstractmethod
    def folded(self, wanted: Value) -> Array | None:
        """The contents, if they are constant and small."""


def matching_nodes(index: GraphIndex, *patterns: str) -> list[Node]:
    """By name, operator or the name of a result. A pattern that ends in '/' is the start of names."""
    starts = {each for each in patterns if each.endswith("/")}
    forms = (f"{re.escape(each)}\\Z|{fnmatch.translate(each)}" for each in {*patterns} - starts)
    matches = re.compile("|".join(forms) or "(?!)").match

    def is_named(node: Node) -> bool:
        folders = accumulate(f"{part}/" for part in node.label.split("/")[:-1])
        return not starts.isdisjoint(folders) or any(
            map(matches, (node.label, node.op, *node.proto.output))
        )

    return [node for node in index.nodes if node.op != "Constant" and is_named(node)]
