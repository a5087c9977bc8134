"""From the nodes that need FP32 to a precision for every node."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from onnxdoc.analysis import fp16
from onnxdoc.analysis.fp16 import HALF, SINGLE
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import independent_of_data
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import MOVEMENT, WEIGHTED
from onnxdoc.protos import DType

# A literal larger than this is a weight, which is worth halving wherever it goes.
_WEIGHT_ELEMENTS = 1024
# So few cheap nodes between FP32 regions cost less than the casts around them.
_BRIDGE_NODES = 4


class Assigner:
    """`narrows` is false for a model that is in FP16 already, in which nodes are only widened."""

    def __init__(self, index: Index, narrows: bool, narrow: DType = HALF) -> None:
        self._narrow = narrow
        movable = [
            n
            for n in index.nodes
            if fp16.has_both_forms(n, narrow) and (narrows or fp16.is_half(n))
        ]
        fixed = independent_of_data(index)
        weighty = _reading_weights(node for node in index.nodes if node in fixed)
        following = MOVEMENT | {"ConstantOfShape"}
        self._followers = [node for node in movable if node in fixed and node.op in following]
        # TensorRT folds arithmetic on sizes and constants, and FP16 cannot count beyond 2048.
        aside = {*self._followers, *((fixed - weighty) if narrows else ())}
        self.candidates = [node for node in movable if node not in aside]
        """The nodes that compute in FP16 unless they are kept."""

    def types(self, kept: Collection[Node]) -> dict[Node, DType]:
        types = {node: SINGLE if node in kept else self._narrow for node in self.candidates}
        for node in reversed(self._followers):
            results = list(fp16.result_variables(node))
            wanted = (self._wants_half(use, types) for value in results for use in value.uses)
            is_half = node not in kept and all(wanted) and not any(v.is_output for v in results)
            if is_half or node in kept:
                types[node] = self._narrow if is_half else SINGLE
        return types

    def _wants_half(self, use: tuple[Node, int], types: Mapping[Node, DType]) -> bool:
        node, slot = use
        if node.op in ("Shape", "Size"):
            return True
        is_narrow = node.op != "Cast" and types.get(node) is self._narrow
        return is_narrow and slot in fp16.float_slots(node, self._narrow)

    def bridges(self, kept: Collection[Node]) -> list[Node]:
        """The few cheap nodes that have nothing but FP32 around them."""
        free = dict.fromkeys(node for node in self.candidates if node not in kept)
        return [
            node
            for group in connected(free)
            if len(group) <= _BRIDGE_NODES
            and len(group) < len(free)
            and not any(node.op in WEIGHTED for node in group)
            and any(other in kept for node in group for other in _neighbours(node))
            for node in group
        ]


def connected(nodes: Iterable[Node]) -> Iterator[list[Node]]:
    """The groups that float values join, each in the graph's order."""
    left = dict.fromkeys(nodes)
    order = {node: place for place, node in enumerate(left)}
    for start in order:
        if start not in left:
            continue
        group = [start]
        del left[start]
        for node in group:
            for other in _neighbours(node):
                if other in left:
                    del left[other]
                    group.append(other)
        yield sorted(group, key=order.__getitem__)


def _neighbours(node: Node) -> Iterator[Node]:
    for value in filter(None, node.inputs):
        if value.producer and fp16.is_retypable(value):
            yield value.producer
    for value in fp16.result_variables(node):
        yield from value.consumers


def _reading_weights(nodes: Iterable[Node]) -> set[Node]:
    """Those of the nodes that compute from a weight's contents."""
    weighty: set[Node] = set()

    def is_weight(value: Value) -> bool:
        is_large = value.is_literal and (value.size or 0) > _WEIGHT_ELEMENTS
        return (is_large or value.producer in weighty) and fp16.is_retypable(value)

    for node in nodes:
        if any(is_weight(value) for value in node.inputs if value):
            weighty.add(node)
    return weighty
