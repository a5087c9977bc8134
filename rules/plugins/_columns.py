"""What the graph says that each column of a detection head holds."""

import math
from enum import Enum

from onnxdoc.kit import Node, Value, inputs, is_float, operators

_SQUASHING = operators.names("HardSigmoid Sigmoid Softmax")
_SELECTING = operators.MOVEMENT | operators.names("Cast Max Min Mul ReduceMax Sqrt TopK")
_DEPTH = 24


class Column(Enum):
    PROBABILITY = "probability"
    INDEX = "index"
    GIVEN = "given"
    """Straight from an input of the model."""
    OTHER = "other"


def columns_of(value: Value, axis: int, depth: int = _DEPTH) -> list[Column]:
    node, width = value.producer, (value.shape or ())[axis]
    assert isinstance(width, int)
    parts = _parts(node, value, axis % (value.rank or 1)) if node and depth else None
    if node is None or parts is None:
        return [_kind(value, depth)] * width
    found = [columns_of(part, at, depth - 1) for part, at in parts]
    if node.op == "Concat" and sum(map(len, found)) == width:
        return [column for each in found for column in each]
    return [
        kinds[0] if len(set(kinds)) == 1 else Column.OTHER for kinds in zip(*found, strict=True)
    ]


def _parts(node: Node, value: Value, axis: int) -> list[tuple[Value, int]] | None:
    """The operands that hold the same columns, or for a Concat their share, each with its axis."""
    shape, source = value.shape or (), node.inputs[0] if node.inputs else None
    if node.op == "Concat":
        parts = [(each, axis) for each in node.inputs if each]
        return (
            parts
            if all(isinstance((v.shape or (None,) * 8)[axis], int) for v, _ in parts)
            else None
        )
    if source is None or source.shape is None or not is_float(source.dtype):
        return None
    if node.op == "Transpose":
        return [(source, node.attr("perm", range(len(shape))[::-1])[axis])]
    if node.op in ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze"):
        for at, size in enumerate(source.shape):
            sides = (shape[:axis], source.shape[:at]), (shape[axis + 1 :], source.shape[at + 1 :])
            if size == shape[axis] and any(_length(a) == _length(b) for a, b in sides):
                return [(source, at)]
    return None


def _length(sizes: tuple[object, ...]) -> tuple[int, int]:
    fixed = [size for size in sizes if isinstance(size, int)]
    return math.prod(fixed), len(sizes) - len(fixed)


def _kind(value: Value, depth: int) -> Column:
    node = value.producer
    if value.dtype is not None and not is_float(value.dtype):
        return Column.INDEX
    if node is None:
        return Column.GIVEN if value.is_input else Column.OTHER
    if node.op in _SQUASHING:
        return Column.PROBABILITY
    if node.op not in _SELECTING or not depth:
        return Column.OTHER
    sources = node.inputs if node.op in ("Concat", "Max", "Min", "Mul") else node.inputs[:1]
    kinds = {_kind(each, depth // len(sources) - (len(sources) == 1)) for each in sources if each}
    return kinds.pop() if len(kinds) == 1 else Column.OTHER


def ends_in_an_angle(value: Value) -> bool:
    """Whether the last piece that was joined also turns the boxes."""
    while (node := value.producer) and node.op in operators.MOVEMENT | {"Cast"}:
        if node.op == "Concat":
            users = {
                user.op
                for user, _ in inputs.downstream(
                    node.input(len(node.inputs) - 1), inputs.keeps_values
                )
            }
            return {"Cos", "Sin"} <= users
        value = node.input()
    return False
