"""Topological order, and the structural faults that make one impossible."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from onnx import GraphProto, NodeProto

from onnxdoc.errors import InputError
from onnxdoc.protos import given_names, node_label, reads, replace_items, subgraphs


class Wired(NamedTuple):
    """A node, with the names that it reads and writes. A proto is slow to give them."""

    proto: NodeProto
    reads: list[str]
    writes: list[str]


def wired(node: NodeProto) -> Wired:
    return Wired(node, reads(node), node.output[:])


def sorted_nodes(nodes: Sequence[Wired]) -> list[Wired]:
    """Sort, moving a node only when an earlier one needs it."""
    producers = {name: at for at, node in enumerate(nodes) for name in node.writes if name}
    if all(producers.get(name, -1) < at for at, node in enumerate(nodes) for name in node.reads):
        return list(nodes)
    entered = [False] * len(nodes)
    placed = [False] * len(nodes)
    result = []
    for root in range(len(nodes)):
        stack = [root]
        while stack:
            at = stack[-1]
            if not entered[at]:
                entered[at] = True
                for name in nodes[at].reads:
                    source = producers.get(name)
                    if source is not None and not placed[source]:
                        if entered[source]:
                            raise InputError(
                                f"the graph has a cycle through node '{node_label(nodes[at].proto)}'"
                            )
                        stack.append(source)
                continue
            stack.pop()
            if not placed[at]:
                placed[at] = True
                result.append(nodes[at])
    return result


def put_in_order(graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
    """Make these the graph's nodes."""
    replace_items(graph.node, (each.proto for each in sorted_nodes(list(map(wired, nodes)))))


def sort_and_validate(graph: GraphProto, outer: tuple[Container[str], ...] = ()) -> None:
    """Sort every scope in place, and refuse values that are undefined or defined twice."""
    defined = given_names(graph)
    early: dict[str, NodeProto] = {}
    owners = []
    for node in graph.node:
        if is_owner := bool(node.attribute) and any(subgraphs(node)):
            owners.append(node)
        for name in reads(node) if is_owner else node.input[:]:
            if name and name not in defined:
                early.setdefault(name, node)
        for name in filter(None, node.output[:]):
            if name in defined:
                raise InputError(f"the value '{name}' is defined twice")
            defined.add(name)

    def exists(name: str) -> bool:
        return name in defined or any(name in scope for scope in outer)

    for node in owners:
        for _, child in subgraphs(node):
            sort_and_validate(child, (defined, *outer))
    for name, node in early.items():
        if not exists(name):
            raise InputError(f"node '{node_label(node)}' reads '{name}', which nothing produces")
    for value in graph.output:
        if not exists(value.name):
            raise InputError(f"nothing produces the output '{value.name}'")
    if any(name in defined for name in early):
        put_in_order(graph, graph.node)
