"""Divides a model between DLA and the GPU as TensorRT's logs show it done, in a few linear passes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from onnxdoc.kit import Node, Value, protos

from ._dla import Dla, batch_of
from ._layers import DENSE, SHUFFLES, Refusal, is_transparent, layer_shape, refusal

_FUSED = Refusal("TensorRT merges it with a neighbouring reshape that is on the GPU")


@dataclass(eq=False)
class Subgraph:
    batch: int
    nodes: list[Node] = field(default_factory=list)
    layers: int = 0
    """A bias is part of its matrix product."""


class Partition:
    def __init__(self, dla: Dla) -> None:
        self.dla = dla
        self.nodes: list[Node] = []
        """Those that leave a layer in the engine. An If or a loop counts as one."""
        self.sources: dict[Node, list[Node]] = {}
        self.readers: dict[Node, list[Node]] = {}
        self._makers: dict[Value, Node] = {}
        for node in dla.model.graph.nodes:
            if node.is_live and node not in dla.folded:
                self._link(node)
        self.refused = {node: why for node in self.nodes if (why := refusal(node, dla))}
        self._merge_shuffles()

    def _link(self, node: Node) -> None:
        if node.optional_input(0) and is_transparent(node, self.dla):
            if maker := self._makers.get(node.input()):
                self._makers[node.output] = maker
            return
        self.nodes.append(node)
        self.sources[node] = list(dict.fromkeys(self._makers[each] for each in self._read_by(node)))
        self.readers[node] = []
        for source in self.sources[node]:
            self.readers[source].append(node)
        self._makers.update(dict.fromkeys(node.results, node))

    def _read_by(self, node: Node) -> list[Value]:
        values = map(node.graph.value, protos.reads(node.proto))
        return [value for value in values if value in self._makers]

    def _merge_shuffles(self) -> None:
        pairs = [
            (node, self.readers[node][0])
            for node in self.nodes
            if node.op in SHUFFLES
            and [each.op in SHUFFLES for each in self.readers[node]] == [True]
        ]
        for one, other in (*pairs, *(pair[::-1] for pair in reversed(pairs))):
            if one in self.refused:
                self.refused.setdefault(other, _FUSED)

    def _is_bias(self, node: Node) -> bool:
        """The Add that TensorRT folds into the MatMul before it."""
        sources = self.sources[node]
        if node.op != "Add" or [each.op for each in sources] != ["MatMul"]:
            return False
        [product], constants = sources, [v for v in node.inputs if v and self.dla.is_constant(v)]
        if product in self.refused or self.readers[product] != [node] or not constants:
            return False
        sizes = self.dla.sizes(constants[0])
        return math.prod(sizes[:-1]) == 1 and not product.output.is_output

    @cached_property
    def biases(self) -> set[Node]:
        return set(filter(self._is_bias, self.nodes))

    @cached_property
    def on_gpu(self) -> dict[Node, Refusal]:
        """Before the limit on subgraphs applies."""
        return {
            n: self.refused[n] for n in self.nodes if n in self.refused and n not in self.biases
        }

    def _is_cancelled(self, node: Node) -> bool:
        """A flattening of 1x1 maps that is undone by the reshape before each matrix product."""
        if node.op not in SHUFFLES - {"Transpose"} or not self.readers[node]:
            return False
        source, result = self.dla.sizes(node.input()), self.dla.sizes(node.output)
        is_dense = (each.op in DENSE and each not in self.on_gpu for each in self.readers[node])
        return len(result) == 2 and source == (*result, 1, 1) and all(is_dense)

    def _is_island(self, node: Node) -> bool:
        """Whether the GPU reshapes what it returns, and what it reads."""
        return node.op in DENSE or node in self.biases or len(self.dla.sizes(node.output)) < 4

    @cached_property
    def _swept(self) -> tuple[list[Subgraph], dict[Node, int]]:
        """A layer joins the latest subgraph unless its batch differs, or the GPU stands between.

        Each node gets the number of its subgraph, or on the GPU of the last one that it waits for.
        """
        subgraphs: list[Subgraph] = []
        numbers: dict[Node, int] = {}
        cancelled = set(filter(self._is_cancelled, self.on_gpu))
        for node in self.nodes:
            latest = [each for each in self.sources[node] if numbers[each] == len(subgraphs)]
            if node in self.on_gpu or node in self.biases:
                numbers[node] = max((numbers[each] for each in self.sources[node]), default=0)
                if node in self.biases:
                    subgraphs[numbers[node] - 1].nodes.append(node)
                continue
            if node.op in DENSE and not cancelled.isdisjoint(latest):
                latest = [each for source in latest for each in self.sources[source]]
            elif latest and self._is_island(node):
                latest = [node]
            waits = any(each in self.on_gpu or self._is_island(each) for each in latest)
            batch = batch_of(layer_shape(node, self.dla))
            if waits or not subgraphs or subgraphs[-1].batch != batch:
                subgraphs.append(Subgraph(batch))
            subgraphs[-1].nodes.append(node)
            subgraphs[-1].layers += 1
            numbers[node] = len(subgraphs)
        for node in cancelled:
            numbers[node] = max(numbers[each] for each in self.readers[node])
        return subgraphs, numbers

    @property
    def candidates(self) -> list[Subgraph]:
        return self._swept[0]

    @cached_property
    def kept(self) -> list[Subgraph]:
        """The largest by their number of layers, and among equals the first."""
        largest = sorted(self.candidates, key=lambda each: -each.layers)[: self.dla.max_subgraphs]
        return [each for each in self.candidates if each in largest]

    @cached_property
    def sent_back(self) -> list[Node]:
        return [node for each in self.candidates if each not in self.kept for node in each.nodes]

    @cached_property
    def between(self) -> set[Node]:
        """The GPU's nodes that have DLA's both before and after them."""

        def reached(nodes: list[Node], neighbours: dict[Node, list[Node]]) -> set[Node]:
            found: set[Node] = set()
            for node in nodes:
                if any(each in found or each not in self.on_gpu for each in neighbours[node]):
                    found.add(node)
            return found

        after, before = reached(self.nodes, self.sources), reached(self.nodes[::-1], self.readers)
        return after & before & self.on_gpu.keys()

    def segments(self) -> Iterator[tuple[str, list[Node]]]:
        """Each device's turns, in order."""
        waiting: list[list[Node]] = [[] for _ in range(len(self.candidates) + 1)]
        for node in self.on_gpu:
            waiting[self._swept[1][node]].append(node)
        turn = waiting[0]
        for subgraph, after in zip(self.candidates, waiting[1:], strict=True):
            if subgraph in self.kept:
                yield from [("gpu", turn)] * bool(turn)
                yield "dla", subgraph.nodes
                turn = after
            else:
                turn += subgraph.nodes + after
        yield from [("gpu", turn)] * bool(turn)

    def outputs(self, nodes: list[Node]) -> list[Value]:
        """What the rest of the model, or its caller, reads of these nodes."""
        inside = set(nodes)
        outside = {
            each: None for node in nodes for each in self.readers[node] if each not in inside
        }
        read = [value for node in outside for value in self._read_by(node)]
        wanted = dict.fromkeys([*read, *self.dla.model.outputs])
        return [value for value in wanted if self._makers.get(value) in inside]
