"""Symbolic sizes, with the upper bounds that the graph gives those that depend on data."""

from collections.abc import Hashable, Iterable
from contextlib import suppress

import numpy as np

from onnxdoc.kit import (
    SLICE_END,
    Fact,
    Graph,
    Index,
    Node,
    ShapeConflictError,
    Value,
    inputs,
    symbols,
)

Size = symbols.Size
_COUNT = object()  # the origin of every count of rows


class Limits:
    """Call `step` on the nodes of a scope in order."""

    def __init__(self, graph: Graph) -> None:
        index = Index.of(graph)
        self.known = index.propagated().fork()
        self._limits: dict[Size, int] = {}
        self._fixed = inputs.independent_of_data(index)
        self._counts = 0

    def step(self, node: Node) -> None:
        with suppress(ShapeConflictError):  # another rule's finding
            self.known.step(node)
        for value in (each for each in node.results if self.known[each].shape is None):
            # Where inference has lost the rank, the file's record is tried, as the fix is verified.
            if (recorded := value.declared_shape) is not None:
                sizes = tuple(self.known.symbols.of((value, axis)) for axis in range(len(recorded)))
                dtype = self.known[value].dtype
                self.known.facts[value] = Fact(
                    value.declared_dtype if dtype is None else dtype, sizes
                )
        fact = self.known[node.output] if node.results else Fact()
        if node.op == "Slice" and fact.shape:
            self._limit_windows(node, fact.shape)
        is_number = fact.sizes in ((), (1,)) and fact.dtype is not None and fact.dtype.kind == "i"
        if is_number and fact.constant is None and (size := self._bounded(node)) is not None:
            contents = np.full(fact.sizes or (), size, object)
            self.known.facts[node.output] = Fact.of(contents, fact.dtype)

    def _limit_windows(self, node: Node, shape: tuple[Size, ...]) -> None:
        """As for `x[:1]`, of an axis that might be empty."""
        starts, ends = node.param("starts", 1) or [], node.param("ends", 2) or []
        axes = node.param("axes", 3, range(len(starts))) or ()
        for axis, start, end in zip(axes, starts, ends, strict=False):
            if (
                0 <= start <= end < SLICE_END
                and shape[axis] != (self.known[node.input()].shape or shape)[axis]
            ):
                self.limit(shape[axis], end - start)

    def _bounded(self, node: Node) -> Size | None:
        """A number that propagation has no bound for, as a symbol that has one."""
        given = [self.elements(value) for value in node.inputs if value]
        if node.op == "ReduceSum" and (cast := node.input().producer) and cast.op == "Cast":
            dtype, shape, _ = self.known[cast.input()]
            if str(dtype) == "bool" and shape is not None:
                return self.symbol(node, [self.known.symbols.root(node.output)], shape)
        if node.op == "ReduceMin":
            return self.smallest(given[0])
        if node.op == "Min":
            return self.smallest([each[0] for each in given])
        if node.op == "Clip" and node.optional_input(2) and node.param("min", 1, [0]) == [0]:
            is_plain = self.is_size(given[0][0]) or not node.optional_input(1)
            plain = given[0][0] if is_plain else self.symbol(node, given[0], given[0])
            return self.smallest([plain, given[-1][0]])
        if node.op == "Where" and (test := node.input().producer):
            smaller_first = {"Less": test.inputs, "Greater": test.inputs[::-1]}.get(test.op, ())
            compared = [self.elements(value) for value in smaller_first if value]
            if compared == given[1:]:
                return self.smallest([each[0] for each in compared])
        return None

    def elements(self, value: Value) -> list[Size]:
        """The contents of a small tensor, as numbers and symbols."""
        fact = self.known[value]
        if fact.elements is not None:
            return fact.elements
        length = int(np.prod(fact.sizes or ())) if fact.is_small else 1
        return [self.known.symbols.root(value, at, is_size=False) for at in range(length)]

    def symbol(self, key: Hashable, arguments: Iterable[Size], most: Iterable[Size] = ()) -> Size:
        """A size that follows the arguments, and is at most the product of `most`."""
        size, factors = self.known.symbols.of(("bounded", key), *arguments), list(most)
        if factors and (limit := self.most(symbols.product(factors))) is not None:
            self._limits[size] = max(limit, 0)
        return size

    def count(self, most: int | None) -> Size:
        """A new number of rows."""
        self._counts += 1
        size = self.known.symbols.root(_COUNT, (id(self), self._counts))
        self.limit(size, most)
        return size

    def limit(self, size: Size, most: int | None) -> None:
        if most is not None and not isinstance(size, int):
            self._limits[size] = most

    def smallest(self, sizes: list[Size]) -> Size:
        for size in sizes:
            if all(self.is_size(other - size) for other in sizes):
                return size
        key = "min", frozenset(sizes)
        is_size = all(map(self.is_size, sizes))
        least = self.known.symbols.of(key, *sorted(sizes, key=hash), is_size=is_size)
        self.limit(least, min((n for n in map(self.most, sizes) if n is not None), default=None))
        return least

    def most(self, size: Size) -> int | None:
        return symbols.greatest(size, self._limits)

    def is_size(self, size: Size) -> bool:
        """Whether it is never negative."""
        most = self.most(-size)
        return most is not None and most <= 0

    def follows_rows(self, sizes: Iterable[Size] | None) -> bool:
        return _COUNT in symbols.origins(sizes or ())

    def follows_data(self, sizes: Iterable[Size] | None) -> bool:
        return any(
            each is _COUNT or (isinstance(each, Value) and self._is_data(each))
            for each in symbols.origins(sizes or ())
        )

    def _is_data(self, value: Value) -> bool:
        if value.is_input:
            return not inputs.is_shape_input(value)
        return not value.is_literal and value.producer not in self._fixed


def upper_bound(value: Value) -> int | None:
    """The most that a number in the graph can be, such as 100 for min(100, n)."""
    limits = Limits(value.graph)
    nodes = {each.producer for each in inputs.upstream(value, _is_arithmetic)} | {value.producer}
    for node in (each for each in Index.of(value).nodes if each in nodes and not each.subgraphs):
        limits.step(node)
    return limits.most(limits.elements(value)[0])


def _is_arithmetic(node: Node, _: int) -> bool:
    return node.op != "Shape" and node.output.size is not None and node.output.size <= 8
