"""Ranks that follow from an operator alone, for values whose shape is lost, as after a plugin."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import BROADCASTING, CHANNELS_FIRST, UNARY
from onnxdoc.protos import Shape

_RANK_KEEPING = UNARY | CHANNELS_FIRST | {"Concat", "Pad", "Resize", "Slice", "Softmax", "Tile"}


def missing_ranks(
    nodes: Iterable[Node], inferred: Callable[[Value], Shape | None]
) -> dict[Value, int]:
    ranks: dict[Value, int] = {}

    def rank(value: Value | None) -> int | None:
        if value is None:
            return None
        shape = inferred(value)
        return ranks.get(value) if shape is None else len(shape)

    for node in nodes:
        for value in node.results:
            if inferred(value) is None:
                found = _first_output_rank(node, rank) if value is node.outputs[0] else None
                if found is None and value.declared_shape:
                    found = len(value.declared_shape)
                if found is not None:
                    ranks[value] = found
    return ranks


def _first_output_rank(node: Node, rank: Callable[[Value | None], int | None]) -> int | None:
    if node.op == "Transpose" and node.attr("perm"):
        return len(node.attr("perm"))
    if node.op in ("Conv", "ConvTranspose"):
        return rank(node.optional_input(1))
    if node.op in BROADCASTING:
        known = [each for each in map(rank, node.inputs) if each is not None]
        return max(known, default=None) if len(known) == len(node.inputs) else None
    return rank(node.optional_input(0)) if node.op in _RANK_KEEPING else None
