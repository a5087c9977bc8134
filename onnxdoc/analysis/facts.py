"""What propagation knows of a tensor, and of the small ones that hold sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from onnxdoc import protos
from onnxdoc.analysis import folding
from onnxdoc.analysis.symbols import Formula, Size, Symbols, exact_quotient, is_at_least, product
from onnxdoc.graph.index import Node
from onnxdoc.graph.operators import MOVEMENT, RANDOM, is_data_slot
from onnxdoc.protos import Array, DType

SHAPE_SIZED = 64  # no tensor larger than this decides a shape


class ShapeConflictError(ValueError):
    """A node cannot take the shapes that reach it."""


class Fact(NamedTuple):
    dtype: DType | None = None
    shape: tuple[Size, ...] | None = None
    contents: Array | None = None
    """Of type object where some elements are formulas."""

    @staticmethod
    def of(contents: Array, dtype: DType | None = None) -> Fact:
        dtype = contents.dtype if dtype is None else dtype
        if contents.dtype == object and not any(isinstance(e, Formula) for e in contents.flat):
            try:
                contents = contents.astype(dtype)
            except OverflowError:
                return Fact(dtype, contents.shape)
        return Fact(dtype, contents.shape, contents)

    @property
    def constant(self) -> Array | None:
        return None if self.contents is None or self.contents.dtype == object else self.contents

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The shape, if it is static."""
        return protos.static(self.shape)  # type: ignore[arg-type]

    @property
    def is_small(self) -> bool:
        return self.sizes is not None and math.prod(self.sizes) <= SHAPE_SIZED

    @property
    def elements(self) -> list[Any] | None:
        return None if self.contents is None else self.contents.reshape(-1).tolist()


def objects(elements: Sequence[object], shape: Sequence[int]) -> Array:
    array = np.empty(len(elements), object)
    array[:] = elements
    return array.reshape(shape)


def symbolic_contents(
    node: Node, operands: Sequence[Fact | None], result: Fact, symbols: Symbols
) -> Array | None:
    """The contents of a small result, from operands that hold formulas."""
    arrays: list[Any] = [fact and fact.contents for fact in operands]
    if not result.is_small or node.op in RANDOM or node.subgraphs:
        return None
    if any(fact and fact.contents is None for fact in operands) or not any(operands):
        return None
    assert result.sizes is not None
    whole = all(
        each.dtype is not None and each.dtype.kind in "bi"
        for each in (result, *filter(None, operands))
    )
    steering = [a for slot, a in enumerate(arrays) if not is_data_slot(node.op, slot)]
    found: Any = None
    if node.op in MOVEMENT & folding.FOLDABLE:
        if all(array is None or array.dtype != object for array in steering):
            found = folding.fold(node.proto, arrays)
    elif (
        whole
        and node.op == "ReduceProd"
        and result.elements is None
        and math.prod(result.sizes) == 1
    ):
        found = objects([product(arrays[0].reshape(-1).tolist())], result.sizes)
    elif whole and (function := _arithmetic(node, result, symbols)):
        arrays = arrays[:1] if node.op == "CastLike" else arrays
        columns = [np.broadcast_to(a, result.sizes).reshape(-1).tolist() for a in arrays]
        rows = zip(*columns, strict=True)
        found = objects([symbols.tamed(function(*row)) for row in rows], result.sizes)
    if found is not None:
        return np.asarray(found)
    arguments = [element for fact in operands if fact for element in fact.elements or ()]
    unknowns = [
        symbols.of((node, position), *arguments, is_size=False)
        for position in range(math.prod(result.sizes))
    ]
    return objects(unknowns, result.sizes)


def _arithmetic(node: Node, result: Fact, symbols: Symbols) -> Callable[..., Size] | None:
    """Truth values are 0, 1 or an unknown."""

    def truth(holds: bool, fails: bool, *arguments: Size) -> Size:
        return 1 if holds else 0 if fails else symbols.of(node.op, *arguments)

    def unknown(*arguments: Size) -> Size:
        is_size = all(is_at_least(each, 0) for each in arguments)
        return symbols.of(node.op, *arguments, is_size=is_size)

    def exceeds(a: Size, b: Size, margin: int) -> Size:
        return truth(is_at_least(a - b, margin), is_at_least(b - a, 1 - margin), a, b)

    def equal(a: Size, b: Size) -> Size:
        return truth(a == b, is_at_least(a - b, 1) or is_at_least(b - a, 1), a, b)

    def divide(a: Size, b: Size) -> Size:
        if is_at_least(a, 0) and is_at_least(b, 0):
            return symbols.quotient(a, b)
        exact = exact_quotient(a, b)
        return unknown(a, b) if exact is None else exact

    def extreme(a: Size, b: Size) -> Size:
        high, low = (a, b) if node.op == "Max" else (b, a)
        return high if is_at_least(a - b, 0) else low if is_at_least(b - a, 0) else unknown(a, b)

    def where(condition: Size, a: Size, b: Size) -> Size:
        if isinstance(condition, Formula) and a != b:
            return unknown(condition, a, b)
        return b if condition == 0 else a

    def cast(a: Size) -> Size:
        if result.dtype == bool:
            return truth(is_at_least(a, 1) or is_at_least(-a, 1), a == 0, a)
        return a if result.dtype in (np.int32, np.int64) else symbols.of(node, a, is_size=False)

    functions: dict[str, Callable[..., Size]] = {
        "Add": lambda a, b: a + b,
        "And": lambda a, b: a * b,
        "Cast": cast,
        "CastLike": cast,
        "Div": divide,
        "Equal": equal,
        "Greater": lambda a, b: exceeds(a, b, 1),
        "GreaterOrEqual": lambda a, b: exceeds(a, b, 0),
        "Less": lambda a, b: exceeds(b, a, 1),
        "LessOrEqual": lambda a, b: exceeds(b, a, 0),
        "Max": lambda *each: reduce(extreme, each),
        "Min": lambda *each: reduce(extreme, each),
        "Mul": lambda a, b: a * b,
        "Neg": lambda a: -a,
        "Not": lambda a: 1 - a,
        "Or": lambda a, b: 1 - (1 - a) * (1 - b),
        "Sub": lambda a, b: a - b,
        "Where": where,
    }
    return functions.get(node.op) if node.attr("axis") is None else None
