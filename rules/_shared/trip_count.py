"""Works out how many steps a Loop takes, where its condition only compares counters."""

from typing import NamedTuple

import numpy as np

from onnxdoc.kit import (
    CannotFixError,
    Expr,
    Node,
    Operand,
    Patch,
    Value,
    is_float,
    operators,
    rewriting,
)

from .conditions import passed_on
from .loops import LoopEdit, carried

NO_LIMIT = 2**31 - 1
_BY_DATA = "its condition does more than compare a counter with a limit"
_RESHAPING = operators.names("Identity Reshape Squeeze Unsqueeze")
# For `a op b`: the sign of a - b, and the least that the signed difference must be.
_TESTS = {"Less": (-1, 1), "LessOrEqual": (-1, 0), "Greater": (1, 1), "GreaterOrEqual": (1, 0)}


# An example for table rules.
COUNTER = """float[2] x <int64 n = {3}, bool go = {1}, float limit = {50}> :
    y, y2 = Loop(n, go, x) <body = step (int64 i, bool c, float[2] v) => (bool more, float[2] w, float[2] seen) {
        w = Add(v, v) top = ReduceMax<keepdims=0>(w) more = Less(top, limit) seen = Identity(w) }>"""


def scans(node: Node) -> bool:
    return len(node.outputs) > len(node.inputs) - 2


def lacks_trip_count(node: Node) -> bool:
    return scans(node) and (
        not node.optional_input(0) or max(node.param("M", 0) or [0]) >= NO_LIMIT
    )


class _Line(NamedTuple):
    """A whole number that is `start + slope * i` at step i."""

    start: Expr
    slope: int


class _Counters:
    def __init__(self, loop: Node, patch: Patch) -> None:
        self._body, self._patch = loop.subgraphs["body"], patch
        self._carried = {
            formal: (start, passed_on(result)) for start, formal, result in carried(loop)
        }

    def steps_allowed(self, condition: Value, holds: bool = True) -> list[Expr]:
        """For each test in the condition, the number of steps after which it stops the loop."""
        node = condition.producer
        if condition is self._body.inputs[1] or condition.is_constant:
            constant = condition.constant
            stays = holds == (constant is None or bool(constant.all()))
            return [] if stays else [self._number(np.array(1))]
        if node is None or node.graph is not self._body:
            raise CannotFixError(_BY_DATA)
        is_copy = node.op in _RESHAPING or (node.op == "Cast" and node.input().dtype == bool)
        if is_copy or node.op == "Not":
            return self.steps_allowed(node.input(), holds != (node.op == "Not"))
        if node.op == ("And" if holds else "Or"):
            return [each for slot in (0, 1) for each in self.steps_allowed(node.input(slot), holds)]
        if node.op not in _TESTS:
            raise CannotFixError(_BY_DATA)
        sign, least = _TESTS[node.op]
        sign, least = (sign, least) if holds else (-sign, 1 - least)
        a, b = (self._line(node.input(slot)) for slot in (0, 1))
        room, fall = (a.start - b.start) * sign - least, (b.slope - a.slope) * sign
        if fall <= 0:
            raise CannotFixError("its counter does not approach its limit")
        return [(room + fall).at_least(0) / fall + 1]

    def _line(self, value: Value) -> _Line:
        node = value.producer
        if value is self._body.inputs[0]:
            return _Line(self._number(np.array(0)), 1)
        if value in self._carried and (slope := self._increment(value)) is not None:
            return _Line(self._number(self._carried[value][0]), slope)
        if node and (node.op in _RESHAPING or (node.op == "Cast" and _holds_counters(node))):
            return self._line(node.input())
        if node and node.graph is self._body and node.op in ("Add", "Sub"):
            a, b = (self._line(node.input(slot)) for slot in (0, 1))
            sign = 1 if node.op == "Add" else -1
            return _Line(a.start + b.start * sign, a.slope + b.slope * sign)
        return _Line(self._number(self._invariant(value), value), 0)

    def _increment(self, formal: Value) -> int | None:
        result = self._carried[formal][1]
        if result is formal:
            return 0
        node = result.producer
        if node is None or node.op not in ("Add", "Sub"):
            return None
        a, b = passed_on(node.input(0)), passed_on(node.input(1))
        step = (
            b.constant if a is formal else a.constant if b is formal and node.op == "Add" else None
        )
        if step is None or step.size != 1 or step.item() % 1:
            return None
        return int(step.item()) * (1 if node.op == "Add" else -1)

    def _invariant(self, value: Value) -> Operand:
        """The value as computed before the loop."""
        node = value.producer
        if value.graph is not self._body:
            return value
        if value.is_constant:
            return value.constant
        if value in self._carried and self._carried[value][1] is value:
            return self._carried[value][0]
        if node is None or node.subgraphs or node.op in operators.RANDOM:
            raise CannotFixError(_BY_DATA)
        operands = {slot: self._invariant(each) for slot, each in enumerate(node.inputs) if each}
        return self._patch.copy(node, operands)[node.outputs.index(value)]

    def _number(self, operand: Operand, like: Value | None = None) -> Expr:
        x = self._patch.expr(operand, like.dtype if like else None)
        if is_float(x.dtype) and (x.constant is None or x.constant.item() % 1):
            raise CannotFixError("it counts in fractions")
        return x.cast(np.int64) if x.shape == () else x.cast(np.int64).reshape()


def _holds_counters(cast: Node) -> bool:
    """tf2onnx compares its counters as floats, which is exact up to 2^24."""
    wide = str(cast.output.dtype) in ("int32", "int64", "float32", "float64")
    return wide and str(cast.input().dtype) in ("int32", "int64")


def _count_steps(loop: Node, patch: Patch) -> None:
    limits = _Counters(loop, patch).steps_allowed(loop.subgraphs["body"].outputs[0])
    if (given := loop.optional_input(0)) and max(loop.param("M", 0) or [0]) < NO_LIMIT:
        limits.append(patch.expr(given).reshape())
    if not limits:
        raise CannotFixError("nothing ends it")
    steps, *others = limits
    for other in others:
        steps = steps.at_most(other)
    if starts := loop.optional_input(1):
        steps = steps * patch.expr(starts).reshape().cast(np.int64)
    edit = LoopEdit(loop, patch)
    edit.run_exactly(steps)
    edit.write()


counting = rewriting("derive the trip count from the loop's counter", _count_steps)
