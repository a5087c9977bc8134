"""The part of a detector that chooses among its boxes, as opposed to the layers that it learned."""

from collections.abc import Collection, Iterable

from onnxdoc import protos
from onnxdoc.analysis.inputs import independent_of_data, upstream
from onnxdoc.graph.index import GraphIndex, Node, Value
from onnxdoc.graph.operators import COMPARISONS, DATA_DEPENDENT, WEIGHTED


def suppresses(node: Node) -> bool:
    """An NMS: the operator, a plugin, or a Loop that takes the best box at each step."""
    if not node.subgraphs:
        return node.op == "NonMaxSuppression" or "NMS" in node.op
    inner = [each for graph in node.subgraphs.values() for each in graph.nodes]
    if node.op == "Loop" and any(each.op == "TopK" for each in inner):
        return not any(each.op in WEIGHTED for each in inner)
    return "NMS" in node.op or any(map(suppresses, inner))


def read_by(node: Node) -> list[Value]:
    return [node.graph.value(name) for name in protos.reads(node.proto)]


def _is_learned(node: Node, fixed: Collection[Node]) -> bool:
    """A layer with weights. `fixed` are the nodes that do not depend on data."""
    weights = node.optional_input(1) if node.op in WEIGHTED else None
    return weights is not None and (weights.is_literal or weights.producer in fixed)


def postprocessing(index: GraphIndex) -> list[Node]:
    """In the main graph: all from a threshold or a TopK up to the next learned layer, if an NMS is there."""
    if not any(map(suppresses, index.graph.nodes)):
        return []
    fixed, found = independent_of_data(index), dict[Node, None]()
    for node in (
        each for each in index.graph.nodes if each not in fixed or each.op in ("Shape", "Size")
    ):
        chooses = node.op in COMPARISONS | DATA_DEPENDENT | {"TopK"} or suppresses(node)
        follows = any(value.producer in found for value in read_by(node))
        if chooses or (follows and not _is_learned(node, fixed)):
            found[node] = None
    return list(found)


def decoding(index: GraphIndex, values: Iterable[Value]) -> set[Node]:
    """The float arithmetic between the last learned layers and these values."""
    fixed = independent_of_data(index)

    def passes(node: Node, slot: int) -> bool:
        return not _is_learned(node, fixed) and protos.is_float(node.input(slot).dtype)

    found: set[Node] = set()
    for value in (each for each in values if each.producer not in found):
        found.update(each.producer for each in upstream(value, passes) if each.producer)
    return {node for node in found if not _is_learned(node, fixed)}
