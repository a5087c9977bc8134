"""Makes runnable models out of the parts of a model that verification needs to see."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.verification.runtime.emulation import emulation_of


class Runnable:
    """The part of a model that lies before those of its plugins that have no reference.

    With `stand_ins`, a plugin output of known type and rank becomes an input, so that
    what follows it can run too.
    """

    def __init__(self, index: Index, *, stand_ins: bool = False) -> None:
        self.index = index
        foreign = index.foreign
        self.emulated = [node for node in foreign if emulation_of(node)]
        self.plugins = [node for node in foreign if node not in self.emulated]
        self.stand_ins: list[Value] = []
        self.blocked: set[Value] = set()
        if not self.plugins:
            return
        opaque = {graph.owner for node in self.plugins for graph in node.graph.lineage()}
        opaque.update(self.plugins)
        for node in index.graph.nodes:
            outputs = node.results
            if node in opaque or not self.blocked.isdisjoint(self._reads(node)):
                known = all(value.dtype is not None and value.shape for value in outputs)
                if stand_ins and node in opaque and known:
                    self.stand_ins += outputs
                else:
                    self.blocked.update(outputs)
        self._opaque = opaque

    def _reads(self, node: Node) -> Iterator[Value]:
        return map(self.index.graph.value, protos.reads(node.proto))

    def results(self) -> list[Value]:
        """The outputs that can be computed, and the values at which the plugins take over."""
        if not self.plugins:
            return self.index.outputs
        opaque = (node for node in self.index.graph.nodes if node in self._opaque)
        handed_over = [
            value for node in opaque for value in self._reads(node) if not value.is_literal
        ]
        wanted = dict.fromkeys([*self.index.outputs, *handed_over])
        return [
            value for value in wanted if value not in self.blocked and value not in self.stand_ins
        ]

    def model(self, wanted: Sequence[str], scope: Graph | None = None) -> ModelProto:
        """A model that returns these values.

        A subgraph's values are those of its first run, whether or not its owner would run it.
        """
        model = protos.copy_of(self.index.model.proto)
        graph = model.graph
        declared = {value.name: value for value in graph.output}
        outputs = [declared.get(name, ValueInfoProto(name=name)) for name in wanted]
        nested = scope is not None and scope.owner is not None
        protos.replace_items(graph.output, outputs)
        # Recorded shapes play no part in TensorRT, and onnxruntime trips over stale ones.
        del graph.value_info[:]
        if not self.plugins and not nested:
            return model
        if scope and nested:
            model.ir_version = max(model.ir_version, 4)
            protos.replace_items(graph.node, _hoisted(scope, graph))
        for value in self.stand_ins:
            assert value.dtype is not None
            rank = [None] * (value.rank or 0)
            graph.input.append(
                helper.make_tensor_value_info(value.name, protos.onnx_type(value.dtype), rank)
            )
        protos.prune(graph, {value.name for value in self.stand_ins})
        return model

    def with_scopes(self, labels: Mapping[Graph, str], wanted: Sequence[str]) -> ModelProto:
        """As `model`, for many subgraphs at once. A value of one is named 'label/name'."""
        model = self.model([])
        model.ir_version = max(model.ir_version, 4)
        graph, entered = model.graph, {outer for scope in labels for outer in scope.lineage()}
        nodes = list(self.index.graph.proto.node)
        renames: dict[Graph, ChainMap[str, str]] = {self.index.graph: ChainMap()}
        for number, scope in enumerate(self.index.graphs):
            if scope.owner and scope in entered:
                outer = renames[scope.owner.graph]
                label = labels.get(scope, f"#{number}")
                own = renames[scope] = outer.new_child({n: f"{label}/{n}" for n in scope.values})
                body = GraphProto(node=scope.proto.node)
                actuals = [outer.get(name, name) for name in scope.owner.proto.input]
                protos.rename_values(body, own)
                formals = [own[value.name] for value in scope.inputs]
                nodes += [*_first_arguments(formals, actuals, scope.owner), *body.node]
                for tensor in scope.proto.initializer:
                    graph.initializer.append(tensor)
                    graph.initializer[-1].name = own[tensor.name]
        protos.replace_items(graph.node, nodes)
        protos.replace_items(graph.output, [ValueInfoProto(name=name) for name in wanted])
        protos.prune(graph, {value.name for value in self.stand_ins})
        return model


def _hoisted(scope: Graph, into: GraphProto) -> Iterator[NodeProto]:
    chain = list(scope.lineage())[::-1]
    for outer, inner in pairwise(chain):
        assert inner.owner
        yield from outer.proto.node[: inner.owner.position]
        formals = [value.name for value in inner.inputs]
        yield from _first_arguments(formals, list(inner.owner.proto.input), inner.owner)
        into.initializer.extend(inner.proto.initializer)
    yield from scope.proto.node


def _first_arguments(formals: list[str], actuals: list[str], owner: Node) -> Iterable[NodeProto]:
    def constant(name: str, value: object) -> NodeProto:
        return helper.make_node(
            "Constant", [], [name], value=numpy_helper.from_array(np.array(value))
        )

    if owner.op == "Loop":
        yield constant(formals[0], np.int64(0))
        yield constant(formals[1], True)
        formals, actuals = formals[2:], actuals[2:]
    scanned = owner.attr("num_scan_inputs", 0)
    axes = owner.attr("scan_input_axes", [0] * scanned)
    for position, (formal, actual) in enumerate(zip(formals, actuals, strict=False)):
        if (scan := position - (len(formals) - scanned)) >= 0:
            yield constant(f"{formal}#first", np.int64(0))
            yield helper.make_node("Gather", [actual, f"{formal}#first"], [formal], axis=axes[scan])
        elif formal != actual:
            yield helper.make_node("Identity", [actual], [formal])
