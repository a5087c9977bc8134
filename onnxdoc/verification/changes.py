"""Where two models differ: the values at which a rewritten region rejoins the untouched graph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.graph.operators import is_foreign

_TYPICAL_DYNAMIC_SIZE = 32


@dataclass(frozen=True)
class Change:
    """`seams` are values of `old` whose namesakes in `new` are computed in another way."""

    old: Graph
    new: Graph
    seams: list[Value]


def changes(old: Graph, new: Graph) -> Iterator[Change]:
    """One entry for each scope that differs, outermost first."""
    changed = set(changed_nodes(old, new))
    made = (value for node in new.nodes if node in changed for value in node.results)
    seams = [old.values[v.name] for v in made if v.name in old.values and _leaves(v, changed)]
    if seams:
        yield Change(old, new, seams)
    for node in new.nodes:
        twin = _twin(node, old) if node.subgraphs else None
        for role, graph in node.subgraphs.items():
            if twin and role in twin.subgraphs:
                yield from changes(twin.subgraphs[role], graph)


def changed_nodes(old: Graph, new: Graph) -> list[Node]:
    return [node for node in new.nodes if node.op != "Constant" and is_changed(node, old)]


def estimated_elements(value: Value) -> int:
    shape = value.shape or (None,) * 3
    return math.prod(dim if isinstance(dim, int) else _TYPICAL_DYNAMIC_SIZE for dim in shape)


def _leaves(value: Value, changed: set[Node]) -> bool:
    users = value.consumers
    return value.is_output or any(user not in changed or is_foreign(user.proto) for user in users)


def _twin(node: Node, old: Graph) -> Node | None:
    value = old.values.get(node.output.name) if any(node.outputs) else None
    return value.producer if value else None


def is_changed(node: Node, old: Graph) -> bool:
    twin = _twin(node, old)
    return twin is None or nodes_differ(twin, node)


def same_literal(one: Value | None, other: Value | None) -> bool:
    """True too when neither is a literal."""
    if not one or not other or not (one.tensor and other.tensor):
        return bool(one and one.tensor) == bool(other and other.tensor)
    if one.graph.index.model.weights is other.graph.index.model.weights:
        return one.tensor == other.tensor
    first, second = one.constant, other.constant
    return first is not None and second is not None and np.array_equal(first, second)


def nodes_differ(one: Node, other: Node) -> bool:
    a, b = one.proto, other.proto
    # Whole protos compare several times as fast as their fields.
    is_alike = a == b or (one.op == other.op and a.input == b.input and a.attribute == b.attribute)
    return not (is_alike and all(map(same_literal, one.inputs, other.inputs)))
