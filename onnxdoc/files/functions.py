"""Local functions, expanded so that rules see real types and constants, and folded back after.

Each call becomes ordinary nodes with unique names. On saving, a call whose nodes are all
untouched is restored; only a call that a fix changed stays expanded.
"""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from onnxdoc import limits, protos
from onnxdoc.errors import InputError
from onnxdoc.files.order import put_in_order

_Key = tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class Call:
    node: NodeProto
    body: tuple[NodeProto, ...]


@dataclass(frozen=True)
class Calls:
    """The expanded calls of one model."""

    by_node_name: dict[str, Call] = field(default_factory=dict)
    called: frozenset[_Key] = frozenset()
    added_domains: frozenset[str] = frozenset()

    def without(self, calls: Container[Call]) -> "Calls":
        """Leave these calls expanded for good."""
        kept = {name: call for name, call in self.by_node_name.items() if call not in calls}
        return replace(self, by_node_name=kept)

    def restore(self, expanded: ModelProto) -> ModelProto:
        if not self.called:
            return expanded
        model = protos.copy_of(expanded)
        for graph in reversed(list(protos.all_graphs(model.graph))):
            self._restore_graph(graph)
        nodes = list(protos.all_nodes(model.graph))
        never_called = [body for body in model.functions if _function_key(body) not in self.called]
        reached = _reached(model, nodes + [node for body in never_called for node in body.node])
        dropped = self.called - reached
        protos.keep_items(model.functions, lambda body: _function_key(body) not in dropped)
        unused = self.added_domains - {node.domain for node in nodes}
        protos.keep_items(model.opset_import, lambda entry: entry.domain not in unused)
        return model

    def _restore_graph(self, graph: GraphProto) -> None:
        present = {node.name: node for node in graph.node if node.name in self.by_node_name}
        if not present:
            return
        uses = Counter(name for node in graph.node for name in protos.reads(node))
        uses.update(value.name for value in graph.output)

        def intact(call: Call) -> bool:
            if any(present.get(node.name) != node for node in call.body):
                return False
            own = Counter(name for node in call.body for name in protos.reads(node))
            private = {name for node in call.body for name in node.output} - {*call.node.output}
            return all(uses[name] == own[name] for name in private)

        restored = set(filter(intact, {self.by_node_name[name] for name in present}))
        nodes = []
        for node in graph.node:
            call = self.by_node_name.get(node.name)
            if call is None or call not in restored:
                nodes.append(node)
            elif node.name == call.body[0].name:
                nodes.append(call.node)
        put_in_order(graph, nodes)


def _function_key(body: FunctionProto) -> _Key:
    return body.domain, body.name, body.overload


def _call_key(node: NodeProto) -> _Key:
    return node.domain, node.op_type, node.overload


def _reached(model: ModelProto, nodes: Iterable[NodeProto]) -> frozenset[_Key]:
    functions = {_function_key(body): body for body in model.functions}
    reached, pending = set(), list(nodes)
    while pending:
        node = pending.pop()
        pending += [inner for _, graph in protos.subgraphs(node) for inner in graph.node]
        key = _call_key(node)
        if key in functions and key not in reached:
            reached.add(key)
            pending += functions[key].node
    return frozenset(reached)


def expand_functions(model: ModelProto, opaque: Container[str] = ()) -> Calls:
    """Expand the model's calls in place, apart from functions named in `opaque`."""
    if not model.functions:
        return Calls()
    called = _reached(model, model.graph.node)
    imported = protos.opsets_of(model)
    entries = (e for f in model.functions if _function_key(f) in called for e in f.opset_import)
    added = {entry.domain: entry.version for entry in entries if entry.domain not in imported}
    model.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in added.items())
    expander = Expander(
        protos.Names(model.graph),
        {_function_key(body): body for body in model.functions if body.name not in opaque},
    )
    by_node_name = {}
    for graph in reversed(list(protos.all_graphs(model.graph))):
        nodes = []
        for node in graph.node:
            body = expander.expand(node)
            if _call_key(node) in expander.functions:
                call = Call(node, tuple(body))
                by_node_name.update({inner.name: call for inner in body})
            nodes += body
        protos.replace_items(graph.node, nodes)
    return Calls(by_node_name, called, frozenset(added))


class Expander:
    def __init__(self, names: protos.Names, functions: dict[_Key, FunctionProto]) -> None:
        self.functions = functions
        self._names = names
        self._made = 0
        self._sizes: dict[_Key, int] = {}

    def _size(self, key: _Key, depth: int) -> int:
        """The nodes that a call stands for, counted before any is made."""
        function = self.functions.get(key)
        if function is None:
            return 1
        if depth > limits.FUNCTION_DEPTH:
            raise InputError(
                f"the function '{function.name}' is recursive, or calls are nested more than "
                f"{limits.FUNCTION_DEPTH} deep"
            )
        if key not in self._sizes:
            nodes = protos.all_nodes(GraphProto(node=function.node))
            self._sizes[key] = 1 + sum(self._size(_call_key(node), depth + 1) for node in nodes)
        return self._sizes[key]

    def expand(self, call: NodeProto, depth: int = 0) -> list[NodeProto]:
        function = self.functions.get(_call_key(call))
        if function is None:
            return [call]
        if depth == 0:
            self._made += self._size(_call_key(call), 0)
            if self._made > limits.NODES:
                raise InputError(f"its functions expand to more than {limits.NODES:,} nodes")
        body = self.instantiate(call, function)
        for graph in reversed(list(protos.all_graphs(body))):
            nodes = [inner for node in graph.node for inner in self.expand(node, depth + 1)]
            protos.replace_items(graph.node, nodes)
        return list(body.node)

    def instantiate(self, call: NodeProto, function: FunctionProto) -> GraphProto:
        """The function's nodes, bound to the call's values and attributes."""
        prefix = call.name or function.name
        renames = dict.fromkeys(function.input, "") | {"": ""}
        renames.update(zip(function.input, call.input, strict=False))
        passed_through = []
        for formal, actual in zip(function.output, call.output, strict=False):
            if actual and formal in renames:
                passed_through.append((renames[formal], actual))
            elif actual:
                renames[formal] = actual

        def rename(name: str) -> str:
            if name not in renames:
                renames[name] = self._names.fresh(f"{prefix}/{name}")
            return renames[name]

        given = {entry.name: entry for entry in (*function.attribute_proto, *call.attribute)}
        body = GraphProto(node=function.node)
        for graph in list(protos.all_graphs(body)):
            for value in (*graph.input, *graph.output, *graph.value_info):
                value.name = rename(value.name)
            for tensor in graph.initializer:
                tensor.name = rename(tensor.name)
            for node in graph.node:
                protos.replace_items(node.input, map(rename, node.input))
                while node.input and not node.input[-1]:
                    node.input.pop()
                protos.replace_items(node.output, map(rename, node.output))
                node.name = self._names.fresh(f"{prefix}/{node.name or node.op_type}")
                _bind_attributes(node, given)
        for source, result in passed_through:
            name = self._names.fresh(f"{prefix}/Identity")
            body.node.add(op_type="Identity", input=[source], output=[result], name=name)
        return body


def _bind_attributes(node: NodeProto, given: dict[str, AttributeProto]) -> None:
    for position in reversed(range(len(node.attribute))):
        attribute = node.attribute[position]
        if attribute.ref_attr_name in given:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[position]
