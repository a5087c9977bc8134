"""Regions of nodes that could run in either layout, and the best layout for each of their nodes.

A tensor costs one Transpose when it is made in one layout and wanted in the other. Choosing the
nodes to flip is therefore a minimum cut, which can never leave more transposes than there were.
"""

import math
from collections.abc import Callable, Hashable

from onnxdoc.kit import Expr, Graph, Node, Patch, Target, Value, ints

from .._shared.layout import Perm, inverse, perm_of
from ._flips import Flip, flip_of
from ._min_cut import min_cut

_FLIPPED, _ORIGINAL = "flipped", "original"


class Region:
    """The values that flippable nodes connect to `seed`. To flip `x` is Transpose(x, perm)."""

    def __init__(self, seed: Value, graph: Graph, perm: Perm, target: Target) -> None:
        self._graph, self._perm, self._target = graph, perm, target
        self._flips: dict[Node, Flip | None] = {}
        self.values: dict[Value, None] = {}
        self._grow(seed)
        self._entries = {value: self._find_entry(value) for value in self.values}
        self._exits = {value: self._find_exits(value) for value in self.values}
        self.transposes = [node for value in self.values for node in self._transposes_at(value)]
        edges = [(self._pins(value), self._cost(value)) for value in self.values]
        cut, self._side = min_cut(edges, _FLIPPED, _ORIGINAL)
        # A Transpose of some other permutation absorbs ours, but stays.
        absorbing = sum(self._is_absorbing(value) for value in self.values)
        self.saving = max(len(self.transposes) - absorbing - cut, 0)
        nodes = (node for node in self._side if isinstance(node, Node))
        self.flipped = sorted(nodes, key=lambda node: node.position)

    def _flip(self, node: Node | None) -> Flip | None:
        if node is None or node.graph is not self._graph:
            return None
        if node not in self._flips:
            self._flips[node] = flip_of(node, self._perm, self._target)
        return self._flips[node]

    def _grow(self, seed: Value) -> None:
        pending, visited = [seed], set()
        while pending:
            value = pending.pop()
            if value in self.values:
                continue
            self.values[value] = None
            users = (node for node, slot in value.uses if self._takes(node, slot))
            for node in (self._producer(value), *users):
                if node and node not in visited and (flip := self._flip(node)):
                    visited.add(node)
                    linked = [node.inputs[slot] for slot in flip.data]
                    linked += node.outputs if flip.transposes_outputs else []
                    pending += [each for each in linked if each and not each.is_constant]

    def _takes(self, node: Node, slot: int) -> bool:
        flip = self._flip(node)
        return flip is not None and slot in flip.data

    def _producer(self, value: Value) -> Node | None:
        """The flippable node that makes the value."""
        node = value.producer
        # The parameters of a node that drops axes refer to a larger rank than this region's.
        if node is None or node.op in ("Squeeze", "Transpose") or node.attr("keepdims") == 0:
            return None
        flip = self._flip(node)
        return node if flip and flip.transposes_outputs and flip.data else None

    def _find_entry(self, value: Value) -> Node | None:
        """The Transpose that brings the value into the region."""
        node = value.producer
        if node and node.graph is self._graph and perm_of(node) and node.input() not in self.values:
            return node
        return None

    def _is_absorbing(self, value: Value) -> bool:
        entry = self._entries[value]
        return entry is not None and perm_of(entry) != inverse(self._perm)

    def _find_exits(self, value: Value) -> list[Node]:
        """The Transposes that flip the value already."""
        flips = (
            node
            for node in value.consumers
            if node.op == "Transpose" and perm_of(node) == self._perm
        )
        return [n for n in flips if n.graph is self._graph and n.output not in self.values]

    def _transposes_at(self, value: Value) -> list[Node]:
        return [node for node in (self._entries[value], *self._exits[value]) if node]

    def _wanted_by(self, value: Value) -> set[Hashable]:
        exits = set(self._exits[value])
        pins: set[Hashable] = {_ORIGINAL} if value.is_output else set()
        for node, slot in value.uses:
            if node in exits:
                pins.add(_FLIPPED)
            elif self._takes(node, slot):
                pins.add(node)
            elif not self._is_shape(node):
                pins.add(_ORIGINAL)
        return pins

    def _is_shape(self, node: Node) -> bool:
        return node.op == "Shape" and node.graph is self._graph

    def _pins(self, value: Value) -> set[Hashable]:
        if self._is_absorbing(value):
            return self._wanted_by(value)
        made_by = _FLIPPED if self._entries[value] else self._producer(value) or _ORIGINAL
        return self._wanted_by(value) | {made_by}

    def _cost(self, value: Value) -> float:
        """No new Transpose goes between Q and DQ, or on types that some versions cannot move."""
        is_narrow = value.dtype is not None and value.dtype.itemsize == 1
        return math.inf if is_narrow and not self._transposes_at(value) else 1

    def rewrite(self, patch: Patch) -> None:
        flipped: dict[Value, Expr] = {}

        def in_new_layout(value: Value) -> Expr:
            if value not in flipped:
                flipped[value] = self._transposed(patch, value)
            return flipped[value]

        for node in self.flipped:
            flip = self._flips[node]
            assert flip
            inputs = {slot: make(patch) for slot, make in flip.inputs.items()}
            inputs |= {slot: in_new_layout(node.input(slot)) for slot in flip.data}
            results = patch.copy(node, inputs, **flip.attributes)
            for value, result in zip(node.outputs, results, strict=True):
                if value and flip.transposes_outputs:
                    flipped[value] = result
                elif value:
                    patch.replace(value, result)
        for value in self.values:
            self._reconnect(patch, value, in_new_layout)

    def _transposed(self, patch: Patch, value: Value) -> Expr:
        if value not in self.values:
            constant = value.constant
            assert constant is not None
            return patch.expr(constant.transpose(self._perm))
        if entry := self._entries[value]:
            before = perm_of(entry) or ()
            return patch.expr(entry.input()).transpose([before[axis] for axis in self._perm])
        exits = self._exits[value]
        return patch.expr(exits[0].output) if exits else patch.expr(value).transpose(self._perm)

    def _reconnect(
        self, patch: Patch, value: Value, in_new_layout: Callable[[Value], Expr]
    ) -> None:
        for node in self._exits[value]:
            if in_new_layout(value).operand is not node.output:
                patch.replace(node.output, in_new_layout(value))
        made_flipped = self._producer(value) in self._side
        if not self._wanted_by(value) <= self._side:
            if made_flipped:
                patch.replace(value, in_new_layout(value).transpose(inverse(self._perm)))
        elif made_flipped or self._entries[value]:
            for node in filter(self._is_shape, value.consumers):
                axes = inverse(self._perm)[node.attr("start") : node.attr("end")]
                patch.replace(node.output, patch.shape_of(in_new_layout(value)).gather(ints(axes)))
