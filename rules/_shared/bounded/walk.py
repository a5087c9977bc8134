"""Follows the sizes that depend on data through a scope, and rewrites each node that they reach."""

from dataclasses import replace
from functools import partial

from onnxdoc.kit import CannotFixError, Fact, Graph, Node, Value, Versions, operators, protos

from . import arithmetic, indexing, nms, selecting, shaping  # noqa: F401
from .rows import Padded, Rows, choose, number
from .scope import HANDLERS, Scope, unsupported


class Walk:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._limits = scope, scope.limits
        self.visited: set[Node] = set()

    def run(self, graph: Graph) -> None:
        """Both branches of an If on the way are written out, so their nodes are all copied."""
        is_inlined = graph is not self._scope.patch.graph
        for node in (each for each in graph.nodes if each.op != "Constant" and each.results):
            reads = map(graph.value, protos.reads(node.proto))
            is_reached = is_inlined or any(value in self._scope.values for value in reads)
            if node.op == "If" and (is_reached or _holds_source(node)):
                results = self._branches(node)
            else:
                self._limits.step(node)
                if not (is_reached or self._is_source(node)):
                    continue
                results = self._rewritten(node)
            self.visited.add(node)
            self._scope.patch.discard(node)
            for value, result in zip(node.outputs, results, strict=False):
                if value:
                    self._record(value, result, is_inlined)

    def _is_source(self, node: Node) -> bool:
        if node.op in operators.DATA_DEPENDENT:
            return True
        limits = self._limits
        given = map(node.optional_input, operators.SHAPE_SLOTS.get(node.op, ()))
        sizes = [size for value in given if value for size in limits.elements(value)]
        computed = [size for size in sizes if limits.follows_data([size])]
        if not computed or limits.follows_rows(computed):
            return bool(computed)
        # A size that is computed from a tensor's contents can stay, where the target allows it.
        patch = self._scope.patch
        is_refused = (
            node.op == "TopK" or patch.graph.owner or patch.target in Versions(before="8.5")
        )
        return bool(is_refused) and node.op in HANDLERS

    def _rewritten(self, node: Node) -> list[Padded]:
        scope = self._scope
        given = scope.operands(node)
        if node.subgraphs:
            raise unsupported(node)
        if any(x.rows for x in given) or self._is_source(node):
            if node.op not in HANDLERS:
                raise unsupported(node)
            results = HANDLERS[node.op](scope, node)
            return [results] if isinstance(results, Padded) else list(results)
        copies = [Padded(x) for x in scope.copy(node)]
        bounds = {
            slot: sizes
            for slot, value in enumerate(node.inputs)
            if value and (sizes := scope[value].at_bounds) is not None
        }
        rest = (v for slot, v in enumerate(node.inputs) if v and slot not in bounds)
        is_size = bounds and self._limits.known[node.output].elements is not None
        if is_size and not any(self._limits.follows_data(self._limits.elements(v)) for v in rest):
            twins = scope.copy(node, bounds)
            return [replace(x, at_bounds=twin) for x, twin in zip(copies, twins, strict=True)]
        return copies

    def _record(self, value: Value, result: Padded, is_inlined: bool) -> None:
        scope, known = self._scope, self._limits.known
        result = scope.ragged(replace(result, pointer=scope.pointers.get(value, result.pointer)))
        for axis, rows in result.rows.items():
            if isinstance(rows.size, int):  # such as n rows and 300 - n of padding
                whole = scope.whole(rows.size, scope.size(rows.size))
                result = scope.ragged(result.laid_out(axis, rows, whole))
        fact = known.facts[value] = self._fact(value, result)
        if fact.constant is not None:
            result = Padded(scope.patch.expr(fact.constant))
        elif result.at_bounds is not None and not self._limits.follows_data(fact.elements):
            result = Padded(result.at_bounds)
        data = scope.patch.expr(result.data.operand, fact.dtype)
        data.shape = [
            number(result.rows[axis].slots) if axis in result.rows else size
            for axis, size in enumerate(protos.fixed_sizes(fact.shape))
        ]
        if is_inlined or result.rows or result.pointer or result.at_bounds is not None:
            scope.values[value] = replace(result, data=data)
        if not (is_inlined or result.rows):
            scope.patch.replace(value, data)

    def _fact(self, value: Value, result: Padded) -> Fact:
        """What propagation found, with the sizes that only the rewrite knows."""
        limits = self._limits
        dtype, shape, contents = limits.known[value]
        own = result.data.shape if shape is None or limits.follows_data(shape) else None
        if shape is None and own is None:
            raise CannotFixError(f"the rank of '{value.name}' is not known")
        sizes = []
        for axis, size in enumerate([None] * len(own or ()) if shape is None else shape):
            if axis in result.rows:
                size = result.rows[axis].size
            elif size is None or limits.follows_data([size]):
                size = own[axis] if own else None  # type: ignore[assignment]
            sizes.append(
                limits.symbol((value, axis), []) if size is None or isinstance(size, str) else size
            )
        dtype = result.data.dtype if dtype is None else dtype
        return Fact(dtype, tuple(sizes), None if result.rows else contents)

    def _branches(self, node: Node) -> list[Padded]:
        scope, known = self._scope, self._limits.known
        taken = known.taken(node)
        branches = [taken] if taken else [node.subgraphs[f"{x}_branch"] for x in ("then", "else")]
        for graph in branches:
            self.run(graph)
        results = []
        sources = zip(*(graph.outputs for graph in branches), strict=True)
        for output, values in zip(node.outputs, sources, strict=True):
            results.append(scope[values[0]] if taken else self._merged(node, *values))
            if output:
                facts = sorted((known[each] for each in values), key=lambda f: 0 in (f.shape or ()))
                known.facts[output] = facts[0] if taken else facts[0]._replace(contents=None)
        return results

    def _merged(self, node: Node, then: Value, otherwise: Value) -> Padded:
        scope, condition = self._scope, self._scope[node.input()].data.reshape()
        shapes = scope.shape(then), scope.shape(otherwise)
        if len(shapes[0]) != len(shapes[1]):
            raise CannotFixError(f"the branches of '{node.label}' differ in rank")
        sides = [(then, scope[then]), (otherwise, scope[otherwise])]
        axes = [axis for axis, (a, b) in enumerate(zip(*shapes, strict=True)) if a != b]
        for empty, value, holds in ((then, otherwise, ~condition), (otherwise, then, condition)):
            if len(axes) == 1 and scope.shape(empty)[axes[0]] == 0:  # "if there is nothing"
                among = scope.rows(value, axes[0])
                rows = scope.selected((node, among), among, partial(holds.expand, among.slots))
                rows.is_packed = among.is_packed
                return replace(scope[value], rows={**scope[value].rows, axes[0]: rows})
        for axis in sorted({*axes, *sides[0][1].rows}):
            a, b = (scope.rows(value, axis, x) for value, x in sides)
            slots, count = a.slots.at_least(b.slots), condition.where(a.count, b.count)
            size, is_limited = self._limits.count(number(slots)), a.is_limited and b.is_limited
            made = a if a.size == b.size else Rows.counted(size, slots, count, is_limited)
            rows = scope.interned((node, a, b), made)
            sides = [
                (v, x.laid_out(axis, own, rows)) for (v, x), own in zip(sides, (a, b), strict=True)
            ]
        return Padded(choose(condition, sides[0][1].data, sides[1][1].data), sides[0][1].rows)


def _holds_source(branching: Node) -> bool:
    nodes = (node for graph in branching.subgraphs.values() for node in graph.nodes)
    return any(
        n.op in operators.DATA_DEPENDENT or (n.op == "If" and _holds_source(n)) for n in nodes
    )
