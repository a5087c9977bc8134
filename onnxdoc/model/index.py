"""A read-only view of a model: who makes and uses each value, its type, shape and contents."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from onnxdoc.model import folding, protos
from onnxdoc.model.functions import Call
from onnxdoc.model.inference import infer
from onnxdoc.model.model import Model
from onnxdoc.model.operators import is_inferred_by_onnx
from onnxdoc.model.propagation import Propagation
from onnxdoc.model.protos import Array, DType, Shape
from onnxdoc.model.ranks import missing_ranks
from onnxdoc.model.signatures import signature_of


class Value:
    """A named tensor. `uses` holds (node, input slot) pairs, nodes of subgraphs included."""

    def __init__(self, name: str, graph: Graph, producer: Node | None = None) -> None:
        self.name = name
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

    @cached_property
    def dtype(self) -> DType | None:
        if self.tensor is not None:
            return protos.numpy_type(self.tensor.data_type)
        for info in (self.graph.inferred.get(self.name), self.declared):
            if info is not None and info.type.tensor_type.elem_type:
                return protos.numpy_type(info.type.tensor_type.elem_type)
        return None

    @cached_property
    def shape(self) -> Shape | None:
        """Sizes, symbols that equal sizes share, or None for an unknown size or rank."""
        shape = self.inferred_shape
        if shape is None and (rank := self.graph.index.fallback_ranks.get(self)) is not None:
            return (None,) * rank
        return shape

    @property
    def solved_shape(self) -> Shape | None:
        """`shape`, with the ranks and sizes that only symbolic propagation finds. It is slow."""
        shape = self.shape
        if protos.static(shape) is not None:
            return shape
        solved = self.graph.index.propagated()[self].shape
        if solved is None:
            return shape
        known = shape if shape and len(shape) == len(solved) else (None,) * len(solved)
        return tuple(a if isinstance(a, int) else b for a, b in zip(solved, known, strict=True))

    @property
    def inferred_shape(self) -> Shape | None:
        if self.tensor is not None:
            return tuple(self.tensor.dims)
        info = self.graph.inferred.get(self.name)
        return protos.shape_of(info.type) if info else None

    @property
    def declared_dtype(self) -> DType | None:
        return (
            protos.numpy_type(self.declared.type.tensor_type.elem_type) if self.declared else None
        )

    @property
    def declared_shape(self) -> Shape | None:
        return protos.shape_of(self.declared.type) if self.declared else None

    @property
    def rank(self) -> int | None:
        shape = self.shape
        return None if shape is None else len(shape)

    @cached_property
    def size(self) -> int | None:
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
        self.op = proto.op_type if domain in protos.DEFAULT_DOMAINS else f"{domain}.{proto.op_type}"
        """The operator, qualified by its domain unless that is ONNX's own."""
        self.inputs: list[Value | None] = []
        self.outputs: list[Value | None] = []
        self.subgraphs: dict[str, Graph] = {}

    def __repr__(self) -> str:
        return f"Node({self.label!r})"

    @property
    def label(self) -> str:
        return protos.node_label(self.proto)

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
    def output(self) -> Value:
        return next(filter(None, self.outputs))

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
        self, proto: GraphProto, index: Index, owner: Node | None = None, role: str = ""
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
        node.inputs = [self.value(name) if name else None for name in proto.input]
        for slot, value in enumerate(node.inputs):
            if value:
                value.uses.append((node, slot))
        for role, graph in protos.subgraphs(proto):
            node.subgraphs[role] = Graph(graph, self.index, node, role)
        node.outputs = [Value(name, self, node) if name else None for name in proto.output]
        for value in filter(None, node.outputs):
            self.values[value.name] = value
            if node.op == "Constant":
                value.tensor = folding.constant_tensor(proto)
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

    @property
    def path(self) -> str:
        """Where the graph lies, such as 'If_3/then_branch'; empty for the main graph."""
        steps = [f"{graph.owner.label}/{graph.role}" for graph in self.lineage() if graph.owner]
        return "/".join(reversed(steps))

    @cached_property
    def annotated(self) -> GraphProto:
        if self.owner is None:
            return infer(self.index.model, self.index.hints())
        twin = self.owner.graph.annotated.node[self.owner.position]
        return dict(protos.subgraphs(twin))[self.role]

    @cached_property
    def inferred(self) -> dict[str, ValueInfoProto]:
        graph = self.annotated
        infos = (*graph.output, *graph.value_info, *graph.input)
        return {info.name: info for info in infos if info.HasField("type")}


class Index:
    """`nodes` lists every scope's nodes, each after those that feed its inputs."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.opset = protos.opsets_of(model.proto).get("", 0)
        self.graphs: list[Graph] = []
        self.nodes: list[Node] = []
        self.by_op: dict[str, list[Node]] = defaultdict(list)
        self._folded: dict[Value, Array | None] = {}
        self._propagated: dict[object, Propagation] = {}
        self.graph = Graph(model.proto.graph, self)
        self.inputs, self.outputs = self.graph.inputs, self.graph.outputs

    def nodes_of(self, *ops: str) -> list[Node]:
        return [node for op in ops for node in self.by_op.get(op, ())]

    def values(self) -> Iterator[Value]:
        for graph in self.graphs:
            yield from graph.values.values()

    def folded(self, wanted: Value) -> Array | None:
        known, pending = self._folded, [wanted]
        while pending:
            value = pending.pop()
            node = value.producer
            if value in known:
                continue
            if value.is_literal:
                small = (value.size or 0) <= folding.MAX_ELEMENTS
                known[value] = value.constant if small else None
            elif node and node.op in ("Shape", "Size") and node.optional_input(0):
                known[value] = folding.fold_shape(node.proto, node.input().shape)
            elif node is None or node.op not in folding.FOLDABLE:
                known[value] = None
            else:
                # One operand at a time, so that no weight is read behind an operand that varies.
                operands = sorted(filter(None, node.inputs), key=lambda each: each.is_literal)
                blocker = next((each for each in operands if known.get(each) is None), None)
                if blocker is None:
                    arrays = [known[each] if each else None for each in node.inputs]
                    known[value] = folding.fold(node.proto, arrays)
                elif blocker in known:
                    known[value] = None
                else:
                    pending += [value, blocker]
        return known[wanted]

    def propagated(self, input_sizes: Mapping[str, Sequence[int | None]] = {}) -> Propagation:
        """Shapes throughout the model, for these input sizes and any size of the other inputs."""
        key = frozenset((name, tuple(sizes)) for name, sizes in input_sizes.items())
        if key not in self._propagated:
            self._propagated[key] = Propagation(self, input_sizes).run()
        return self._propagated[key]

    def hints(self) -> dict[str, ValueInfoProto]:
        """The results of the operators that have a signature, and that ONNX cannot infer."""
        ops = [
            op
            for op, nodes in self.by_op.items()
            if signature_of(nodes[0]) and not is_inferred_by_onnx(op, self.opset)
        ]
        # ONNX drops every axis from the first on which output_shape is below the input's size.
        sized = [node for node in self.nodes_of("ConvTranspose") if node.attr("output_shape")]
        hints = {}
        for value in (v for node in (*self.nodes_of(*ops), *sized) for v in node.outputs if v):
            propagation = self.propagated()
            dtype, shape, _ = propagation[value]
            if dtype is not None:
                dims = None if shape is None else list(map(propagation.name_of, shape))
                hints[value.name] = helper.make_tensor_value_info(
                    value.name, protos.onnx_type(dtype), dims
                )
        return hints

    @cached_property
    def repeated_names(self) -> set[str]:
        """The names that more than one scope defines."""
        uses = Counter(name for graph in self.graphs for name in graph.values)
        return {name for name, count in uses.items() if count > 1}

    @cached_property
    def fallback_ranks(self) -> dict[Value, int]:
        return missing_ranks(self.nodes)
