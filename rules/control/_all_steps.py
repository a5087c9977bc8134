"""Runs all steps of a Loop at once, where each reduces its own window of rows, as in EmbeddingBag.

A value of the body is the same in every step, or has a first axis with an entry for each step, or
is a window: some rows of a table, with a start and a length for each step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import (
    CannotFixError,
    Expr,
    Graph,
    Index,
    Node,
    Patch,
    Value,
    is_float,
    never_stops,
    operators,
)

from .._shared.conditions import passed_on
from .._shared.loops import carried
from .._shared.segments import reduced_windows

_ELEMENTWISE = operators.UNARY | operators.BROADCASTING


class _Stepped(NamedTuple):
    values: Expr


class _Window(NamedTuple):
    table: Expr
    starts: Expr
    lengths: Expr
    bounds: object
    """Equal for two windows over the same rows."""

    def over(self, table: Expr) -> "_Window":
        return _Window(table, self.starts, self.lengths, self.bounds)


_Part = Expr | _Stepped | _Window


class AllSteps:
    def __init__(self, loop: Node, patch: Patch) -> None:
        self._loop, self._patch, self._body = loop, patch, loop.subgraphs["body"]
        self._known = Index.of(loop).propagated()
        self._parts: dict[Value, _Part] = {}

    def write(self) -> None:
        loop, body, patch = self._loop, self._body, self._patch
        counter = next(
            (
                (start, formal, after)
                for start, formal, after in carried(loop)
                if _counts(start, formal, after)
            ),
            None,
        )
        self._steps = self._trip_count(counter).cast(np.int64).reshape(1).at_least(0)
        numbers = _Stepped(self._steps.range())
        self._parts[body.inputs[0]] = numbers
        results: dict[Value, Value] = {}
        for (start, formal, after), output in zip(carried(loop), loop.outputs, strict=False):
            if (
                counter
                and formal is counter[1]
                and not (output and (output.uses or output.is_output))
            ):
                self._parts[formal] = _Stepped(numbers.values.cast(patch.expr(start).dtype))
            elif output and (item := _appended(start, formal, after)):
                results[output] = item
            else:
                raise CannotFixError(
                    f"each step depends on the one before, through '{formal.name}'"
                )
        count = len(carried(loop))
        scans = zip(loop.outputs[count:], body.outputs[1 + count :], strict=False)
        for output, value in scans:
            if output:
                patch.replace(output, self._stepped(self._part(value)))
        for sequence, item in results.items():
            self._join(sequence, self._stepped(self._part(item)))
        patch.discard(loop)

    def _trip_count(self, counter: tuple[Value, Value, Value] | None) -> Expr:
        loop, condition = self._loop, self._loop.optional_input(1)
        starts = condition is None or (condition.is_constant and np.all(condition.constant))
        if loop.optional_input(0) and starts and never_stops(self._body):
            return self._patch.expr(loop.input())
        # As in `while i < n`.
        first, test = (
            value and passed_on(value).producer for value in (condition, self._body.outputs[0])
        )
        if (
            counter
            and first
            and test
            and first.op == test.op == "Less"
            and not loop.optional_input(0)
        ):
            limit = passed_on(test.input(1))
            is_counted = passed_on(test.input()) is passed_on(counter[2]) and first.param(
                "", 0
            ) == [0]
            if is_counted and limit is passed_on(first.input(1)):
                return self._patch.expr(limit)
        raise CannotFixError("the number of its steps is not known beforehand")

    def _join(self, sequence: Value, items: Expr) -> None:
        if sequence.is_output or any(
            user.op != "ConcatFromSequence" or user.attr("axis") for user in sequence.consumers
        ):
            raise CannotFixError(f"'{sequence.name}' is not joined along its first axis")
        for user in sequence.consumers:
            joined = (
                items
                if user.attr("new_axis")
                else items.reshape(items.size(0) * items.size(1), *items.sizes()[2:])
            )
            self._patch.inside(user.graph).replace(user.output, joined)

    def _part(self, value: Value) -> _Part:
        if self._body not in value.graph.lineage():
            return self._patch.expr(value)
        if value not in self._parts:
            if (constant := value.constant) is not None:
                return self._patch.expr(constant)
            if value.producer is None:
                raise CannotFixError(f"each step depends on the one before, through '{value.name}'")
            self._parts[value] = self._computed(value.producer, value)
        return self._parts[value]

    def _stepped(self, part: _Part) -> Expr:
        if isinstance(part, _Window):
            raise CannotFixError("a step returns rows that it has not reduced")
        return (
            part.values if isinstance(part, _Stepped) else part.expand(self._steps, *part.sizes())
        )

    def _computed(self, node: Node, value: Value) -> _Part:
        if node.op == "If":
            slot, graphs = (
                node.outputs.index(value),
                (node.subgraphs[f"{each}_branch"] for each in ("then", "else")),
            )
            return self._chosen(
                self._part(node.input()), *(self._result(graph, slot) for graph in graphs)
            )
        refusal = CannotFixError(f"'{node.label}' ({node.op}) cannot be run for all steps at once")
        if node.subgraphs or len(node.results) > 1 or node.op in operators.RANDOM:
            raise refusal
        if node.op == "CastLike":
            dtype = self._known[node.input(1)].dtype
            return _mapped(self._part(node.input()), lambda x: x.cast(np.dtype(dtype)))
        parts = {slot: self._part(each) for slot, each in enumerate(node.inputs) if each}
        if all(isinstance(each, Expr) for each in parts.values()):
            return self._patch.copy(node, parts)[0]
        if any(isinstance(each, _Window) for each in parts.values()):
            result = self._on_windows(node, parts)
        else:
            result = self._slice(node, parts) if node.op == "Slice" else self._on_steps(node, parts)
        if result is None:
            raise refusal
        return result

    def _result(self, graph: Graph, slot: int) -> _Part:
        return self._part(graph.outputs[slot])

    def _chosen(self, condition: _Part, then: _Part, otherwise: _Part) -> _Part:
        holds = self._stepped(condition).reshape(self._steps)
        if (
            isinstance(then, _Window)
            and isinstance(otherwise, _Window)
            and then.table.name == otherwise.table.name
        ):
            starts, lengths = (
                holds.where(then.starts, otherwise.starts),
                holds.where(then.lengths, otherwise.lengths),
            )
            return _Window(then.table, starts, lengths, object())
        a, b = self._stepped(then), self._stepped(otherwise)
        return _Stepped(holds.along(0, a.rank).where(a, b))

    def _on_steps(self, node: Node, parts: dict[int, _Part]) -> _Part | None:
        first = parts[0]
        if node.op in _ELEMENTWISE:
            ranks = {
                slot: each.rank if isinstance(each, Expr) else self._stepped(each).rank - 1
                for slot, each in parts.items()
            }
            rank = max(ranks.values())
            operands = {
                slot: each
                if isinstance(each, Expr)
                else self._stepped(each).unsqueeze(*range(1, 1 + rank - ranks[slot]))
                for slot, each in parts.items()
            }
            return _Stepped(self._patch.copy(node, operands)[0])
        if node.op == "Gather" and isinstance(first, Expr) and not node.attr("axis"):
            return _Stepped(first.gather(self._stepped(parts[1])))
        sizes = self._known[node.output].sizes
        if node.op in ("Flatten", "Reshape", "Squeeze", "Unsqueeze") and sizes is not None:
            return _Stepped(self._stepped(first).reshape(self._steps, *sizes))
        return None

    def _slice(self, node: Node, parts: dict[int, _Part]) -> _Part | None:
        table = parts[0]
        is_plain = node.param("axes", 3, [0]) == [0] and node.param("steps", 4, [1]) == [1]
        if not (isinstance(table, Expr) and is_plain and self._stepped(parts[1]).size(1).is_all(1)):
            return None
        rows = table.size(0)
        starts, ends = (
            self._stepped(parts[slot]).cast(np.int64).reshape(self._steps) for slot in (1, 2)
        )
        starts, ends = (
            (each < 0).where(each + rows, each).clamp(0, rows) for each in (starts, ends)
        )
        first, last = (self._known[node.input(slot)].elements for slot in (1, 2))
        if first and last and last[0] - first[0] == 1:  # one row, such as the step's own offset
            return _Stepped(table.gather(starts.at_most(rows - 1).unsqueeze(1)))
        bounds = tuple(passed_on(node.input(slot)) for slot in (1, 2))
        return _Window(table, starts, (ends - starts).at_least(0), bounds)

    def _on_windows(self, node: Node, parts: dict[int, _Part]) -> _Part | None:
        windows = [each for each in parts.values() if isinstance(each, _Window)]
        window, rank = windows[0], windows[0].table.rank
        if (
            any(isinstance(each, _Stepped) for each in parts.values())
            or len({w.bounds for w in windows}) > 1
        ):
            return None
        if node.op in operators.REDUCTIONS and node.param("axes", 1) == [0]:
            return self._reduced(node, window)
        tables = {
            slot: each.table if isinstance(each, _Window) else each for slot, each in parts.items()
        }
        if node.op == "Gather":
            keeps_rows = parts[1] is window and len(windows) == 1 and not node.attr("axis")
        elif node.op == "Unsqueeze":
            keeps_rows = all(axis > 0 or axis == -1 for axis in node.param("axes", 1) or [0])
        else:
            others = [each for each in parts.values() if isinstance(each, Expr)]
            is_aligned = all(w.table.rank == rank for w in windows) and all(
                x.rank < rank for x in others
            )
            keeps_rows = node.op in _ELEMENTWISE and is_aligned
        return window.over(self._patch.copy(node, tables)[0]) if keeps_rows else None

    def _reduced(self, node: Node, window: _Window) -> _Part | None:
        kind, table = node.op.removeprefix("Reduce"), window.table
        if kind not in ("Max", "Mean", "Min", "Prod", "Sum"):
            return None
        wide = (
            table.cast(np.promote_types(table.dtype, np.float32))
            if is_float(table.dtype)
            else table
        )
        result = reduced_windows(
            wide, window.starts, window.lengths, "Sum" if kind == "Mean" else kind, self._patch
        )
        if kind == "Mean":
            result = result / window.lengths.at_least(1).cast(wide.dtype).along(0, wide.rank)
        result = result.cast(table.dtype)
        return _Stepped(result.unsqueeze(1) if node.attr("keepdims", 1) else result)


def _mapped(part: _Part, change: Callable[[Expr], Expr]) -> _Part:
    if isinstance(part, _Window):
        return part.over(change(part.table))
    return _Stepped(change(part.values)) if isinstance(part, _Stepped) else change(part)


def _counts(start: Value, formal: Value, after: Value) -> bool:
    """Whether a carried value goes 0, 1, 2 and so on."""
    node = passed_on(after).producer
    if not (node and node.op == "Add" and node.input() is formal and start.shape == ()):
        return False
    return node.param("", 1) == [1] and start.is_constant and not np.any(start.constant)


def _appended(start: Value, formal: Value, after: Value) -> Value | None:
    """What each step adds to the end of a sequence that starts empty."""
    node, is_empty = (
        passed_on(after).producer,
        start.producer and start.producer.op == "SequenceEmpty",
    )
    appends = (
        node
        and node.op == "SequenceInsert"
        and node.input() is formal
        and not node.optional_input(2)
    )
    return node.input(1) if node and appends and is_empty and len(formal.uses) == 1 else None
