"""Tells a dynamic size from a static one, and both from one that is not known."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from enum import Enum

from onnxdoc.graph.index import GraphIndex, Value
from onnxdoc.graph.operators import DATA_DEPENDENT, RANDOM


class Dynamic(str):
    """A size that varies from run to run. Two of the same name are equal."""

    origins: frozenset[Hashable]
    """What it follows: the names of input axes, and the values whose contents decide it."""

    def __new__(cls, name: str, origins: frozenset[Hashable] = frozenset()) -> Dynamic:
        size = super().__new__(cls, name)
        size.origins = origins
        return size

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A copy is only the name, so that a result does not keep the model alive."""
        return str, (str(self),)


class Answer(Enum):
    """Only NO is false, so `not is_dynamic(value)` never takes an unknown size for a static one."""

    NO = 0
    MAYBE = 1
    YES = 2

    def __bool__(self) -> bool:
        return self is not Answer.NO


def is_dynamic(value: Value, axis: int | None = None) -> Answer:
    """Whether the size of this axis, or of any, varies from run to run."""
    shape = value.shape
    dims = (None,) if shape is None else shape if axis is None else shape[axis:][:1]
    if any(isinstance(dim, str) for dim in dims):
        return Answer.YES
    return Answer.MAYBE if None in dims and _follows_dynamic_size(value) else Answer.NO


def _follows_dynamic_size(start: Value) -> bool:
    seen, pending = {start}, [start]
    while pending:
        value = pending.pop()
        node, shape = value.producer, value.shape
        if any(isinstance(dim, str) for dim in shape or ()):
            return True
        if shape is not None and None not in shape:
            continue
        if node is None or node.subgraphs or node.op in DATA_DEPENDENT:
            return True
        fresh = set(filter(None, node.inputs)) - seen
        seen |= fresh
        pending += fresh
    return False


def varying_values(index: GraphIndex, is_folded: Callable[[Value], bool]) -> set[Value]:
    """The inputs of every scope, and all that is computed from their contents or dynamic sizes."""
    varying = {value for graph in index.graphs for value in graph.inputs}
    for node in index.nodes:
        if node.subgraphs or node.op in RANDOM or not varying.isdisjoint(node.inputs):
            varying.update(value for value in node.results if not is_folded(value))
    return varying
