"""The float arithmetic on values that count or index: positions, coordinates, grids and offsets.

Such a value needs its last digit however large it is, so no sample can show that fewer bits will do.
"""

from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from onnxdoc.analysis.inputs import downstream, independent_of_data, is_position, upstream
from onnxdoc.graph.index import GraphIndex, Node, Value
from onnxdoc.graph.operators import COMPARISONS, MOVEMENT, is_data_slot, names
from onnxdoc.protos import is_float

_ARITHMETIC = names("Abs Add Cast Ceil Clip Div Floor Max Min Mod Mul Neg Pad Round Sub Where")
_STEPS = _ARITHMETIC | MOVEMENT
# The slots that take coordinates as floats, and those that take indices.
_COORDINATES = {"GridSample": 1, "NonMaxSuppression": 0, "RoiAlign": 1}
_INDICES = names("Gather GatherElements GatherND OneHot ScatterElements ScatterND")
# The result that holds indices or a count.
_COUNTERS = {"ArgMax": 0, "ArgMin": 0, "CumSum": 0, "NonZero": 0, "Range": 0, "TopK": 1}
_LEAST_GRID, _MOST_GRID_ELEMENTS = 16, 1 << 22


def nodes(index: GraphIndex) -> dict[Node, None]:
    """In the graph's order, without those that work on sizes and constants alone."""
    fixed = independent_of_data(index)
    found = {*_before_sinks(index), *_after(_sources(index, fixed))}
    return {node: None for node in index.nodes if node in found and node not in fixed}


def _is_step(node: Node, slot: int) -> bool:
    is_data = is_data_slot(node.op, slot) or node.op in _ARITHMETIC
    return is_data and is_float(node.input(slot).dtype) and is_float(node.output.dtype)


def _before_sinks(index: GraphIndex) -> Iterator[Node]:
    sinks = [(node, slot) for op, slot in _COORDINATES.items() for node in index.nodes_of(op)]
    sinks += [(node, 0) for node in index.nodes_of("Cast") if _makes_indices(node)]
    seen: set[Node] = set()

    def is_new_step(node: Node, slot: int) -> bool:
        return node not in seen and _is_step(node, slot)

    for sink, slot in sinks:
        values = upstream(sink.input(slot), is_new_step) if sink.optional_input(slot) else ()
        seen.update([v.producer for v in values if v.producer and v.producer.op in _STEPS])
        yield sink
    yield from seen


def _keeps_integers(node: Node, slot: int) -> bool:
    return (is_data_slot(node.op, slot) or node.op in _ARITHMETIC) and not is_float(
        node.output.dtype
    )


def _makes_indices(cast: Node) -> bool:
    if not (cast.optional_input(0) and is_float(cast.input().dtype)) or is_float(cast.output.dtype):
        return False
    return any(
        node.op in _INDICES and slot == (node.op != "OneHot")
        for node, slot in downstream(cast.output, _keeps_integers)
    )


def _sources(index: GraphIndex, fixed: Collection[Node]) -> Iterator[Value]:
    counted = [value for value in index.inputs if is_position(value)]
    for op, slot in _COUNTERS.items():
        counted += filter(
            None, (v for node in index.nodes_of(op) for v in node.outputs[slot : slot + 1])
        )
    for value in counted:
        if not is_float(value.dtype):
            uses = (node for node, _ in downstream(value, _keeps_integers))
            yield from (n.output for n in uses if n.op == "Cast" and is_float(n.output.dtype))
        elif value.producer and value.producer.op == "Range":
            yield value
    for node in (each for each in index.nodes_of("Add", "Sub") if each not in fixed):
        yield from (value for value in node.inputs if value and _is_grid(value))


def _is_grid(value: Value) -> bool:
    """A constant of evenly spaced places, such as a detector's anchor points."""
    is_likely = (value.rank or 0) > 1 and _LEAST_GRID <= (value.size or 0) <= _MOST_GRID_ELEMENTS
    if not (value.is_literal and is_float(value.dtype) and is_likely):
        return False
    array = np.asarray(value.constant, np.float32).ravel()
    if not np.isfinite(array[:64]).all() or (array[:64] * 2 % 1).any():
        return False
    places = np.unique(array)
    return len(places) >= _LEAST_GRID and bool((places * 2 % 1 == 0).all())


def _after(sources: Iterable[Value]) -> Iterator[Node]:
    passed: set[Node] = set()

    def once(test: Callable[[Node, int], bool]) -> Callable[[Node, int], bool]:
        return lambda node, slot: node not in passed and test(node, slot)

    for source in dict.fromkeys(sources):
        uses = list(downstream(source, once(_is_step)))
        passed.update(node for node, slot in uses if _is_step(node, slot))
        yield from (node for node, _ in uses if node.op in COMPARISONS or _is_outer_product(node))
        if source.producer and source.producer.op != "Constant":
            yield source.producer
    yield from passed


def _is_outer_product(node: Node) -> bool:
    """As of positions and frequencies."""
    return node.op == "MatMul" and (node.input().shape or (None,))[-1] == 1
