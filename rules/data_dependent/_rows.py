"""Proves that the work on a selection treats each of its rows by itself.

Then it can be done on every row, and the unselected ones dropped where the selection ends. The
number of selected rows is a symbol, K, which shape propagation follows through the graph.
"""

from typing import NamedTuple

import numpy as np

from onnxdoc.kit import (
    CannotFixError,
    Fact,
    Index,
    Node,
    ShapeConflictError,
    Value,
    operators,
    protos,
    symbols,
)

from ._selections import Selection

REDUCED = {
    "ReduceMax": -np.inf,
    "ReduceMean": 0,
    "ReduceMin": np.inf,
    "ReduceProd": 1,
    "ReduceSum": 0,
}
_ANY_AXIS = (
    operators.UNARY
    | operators.BROADCASTING
    | operators.names("ConstantOfShape Dropout Expand Squeeze Transpose Unsqueeze")
)
# The default of `axis`, for operators that work along one.
_ONE_AXIS = {"ArgMax": 0, "ArgMin": 0, "Concat": 0, "LpNormalization": -1, "Split": 0, "TopK": -1}
_FROM_AXIS = operators.names("Hardmax LayerNormalization LogSoftmax RMSNormalization Softmax")
_NUMBER_KEEPING = operators.names("Cast Expand Identity Reshape Squeeze Unsqueeze")


class Place(NamedTuple):
    """Along `axis`, each row has `width` elements in succession."""

    axis: int
    width: symbols.Size


class Rows:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        graph = next(iter(selection.finders)).graph
        self._base = Index.of(graph).propagated()
        self.known = self._base.fork()
        self.count = self.known.symbols.root(self)
        self.places: dict[Value, Place] = {}
        self.sizes: set[Value] = set()
        """Small tensors that hold K."""
        self.found: set[Value] = set()
        """What NonZero leads to, and so has to go."""
        self._numbered: set[Value] = set()
        """Tensors that hold the numbers of the rows, which change when all rows are kept."""
        self.nodes: list[Node] = []
        self.ends: set[Node] = set()
        self.prefixes: set[Node] = set()
        for node in graph.nodes:
            reads = [graph.value(name) for name in protos.reads(node.proto)]
            starts = node in selection.finders or node in selection.counters
            if starts or any(each in self.places or each in self.sizes for each in reads):
                self._visit(node, node in selection.finders or not self.found.isdisjoint(reads))

    def _visit(self, node: Node, is_needed: bool) -> None:
        outputs = node.results
        try:
            self._follow(node)
            if node not in self.ends and any(value.is_output for value in outputs):
                raise CannotFixError("the selection itself is returned")
        except (CannotFixError, ShapeConflictError) as error:
            if is_needed:
                raise CannotFixError(str(error)) from error
            for value in outputs:  # another use of the count, which stays as it is
                self.known.facts[value] = self._base[value]
                self.places.pop(value, None)
                self.sizes.discard(value)
            return
        self.nodes.append(node)
        if is_needed and node not in self.ends:
            self.found.update(outputs)

    def _has_count(self, sizes: object) -> bool:
        return self in symbols.origins(sizes or ())  # type: ignore[arg-type]

    def _follow(self, node: Node) -> None:
        mixing = CannotFixError(f"'{node.label}' does not treat each selected element by itself")
        if node.subgraphs:
            raise mixing
        self._step(node)
        if node.op == "Slice" and self._take_prefix(node):
            return
        if self._is_end(node):
            self.ends.add(node)
            self.known.facts[node.output] = self._base[node.output]._replace(contents=None)
            return
        result = self.known[node.output]
        elements = result.elements if len(node.outputs) == 1 else None
        if elements is not None and not self._has_count(elements):
            self.ends.add(node)  # a size of another axis
            return
        for value in node.results:
            dtype, shape, _ = fact = self.known[value]
            axes = [axis for axis, size in enumerate(shape or ()) if self._has_count([size])]
            width = symbols.exact_quotient(shape[axes[0]], self.count) if shape and axes else None
            if len(axes) == 1 and width is not None and not self._has_count([width]):
                self.places[value] = Place(axes[0], width)
            elif (
                not axes and fact.elements is not None and dtype is not None and dtype.kind in "bi"
            ):
                self.sizes.add(value)
            else:
                raise mixing
        if node.output in self.places and not (
            self._keeps_rows(node) and self._uses_count_well(node)
        ):
            raise mixing

    def _take_prefix(self, node: Node) -> bool:
        """masked_scatter takes the first K elements of a vector that has no rows."""
        dtype, shape, _ = self.known[node.input()]
        starts, ends = (v and self.known[v].elements for v in map(node.optional_input, (1, 2)))
        has_rows = node.input() in self.places or node.input() in self.sizes
        is_vector = len(shape or ()) == 1 and not has_rows
        if not (is_vector and starts == [0] and ends and node.param("steps", 4, [1]) == [1]):
            return False
        width = symbols.exact_quotient(ends[0], self.count)
        if width is None or self._has_count([width]):
            return False
        self.known.facts[node.output] = Fact(dtype, (ends[0],))
        self.places[node.output] = Place(0, width)
        self.prefixes.add(node)
        return True

    def _step(self, node: Node) -> None:
        selection, int64 = self.selection, np.dtype(np.int64)
        if node in selection.finders:
            shape = self.known[node.input()].shape
            if not shape or node.input() in self.places:
                raise CannotFixError("the rank of the mask is not known")
            self.known.facts[node.output] = Fact(
                int64, (len(shape), self.count * selection.finders[node])
            )
        elif node in selection.counters:
            dtype, shape, _ = self._base[node.output]
            total = np.full((1,) * len(shape or ()), self.count * selection.counters[node], object)
            self.known.facts[node.output] = Fact.of(total, dtype)
        else:
            self.known.step(node)

    def _axes(self, node: Node, slot: int, default: list[int]) -> list[int]:
        rank, axes = len(self.known[node.input()].shape or ()), node.param("axes", slot, default)
        return list(range(rank)) if axes is None else [axis % rank for axis in axes]

    def reduced_axes(self, node: Node) -> list[int]:
        axes = self._axes(node, 1, [])
        everything = range(len(self.known[node.input()].shape or ()))
        return axes or ([] if node.attr("noop_with_empty_axes") else list(everything))

    def _is_end(self, node: Node) -> bool:
        data, *others = [self.places.get(value) if value else None for value in node.inputs]
        if any(value in self._numbered or value in self.sizes for value in node.inputs):
            return False
        if node.op in REDUCED:
            return data is not None and data.axis in self.reduced_axes(node)
        if node.op not in ("ScatterND", "ScatterElements") or data or not others[0]:
            return False
        rank = len(self.known[node.input(1)].shape or ())
        axis, is_nd = others[0].axis, node.op == "ScatterND"
        along = axis < rank - 1 if is_nd else axis == node.attr("axis", 0) % rank
        return along and others[0] == others[1]

    def _uses_count_well(self, node: Node) -> bool:
        """K may set sizes, and row numbers may address rows. Neither may enter the results."""
        for slot, value in enumerate(node.inputs):
            steers = slot in operators.SHAPE_SLOTS.get(node.op, ()) or (
                node.op == "Slice" and slot > 0
            )
            holds_count = value is not None and self._has_count(self.known[value].elements)
            if holds_count and value in self.found and not steers:
                return False
        addresses = node.op == "ScatterND" and not self._numbered & {node.input(0), node.input(2)}
        if node.op == "Range" or (not addresses and not self._numbered.isdisjoint(node.inputs)):
            self._numbered.update(node.results)
        return True

    def _keeps_rows(self, node: Node) -> bool:
        op, place, known = node.op, self.places[node.output], self.known
        data, *others = [self.places.get(value) if value else None for value in node.inputs]
        rank = len(known[node.input()].shape or ())
        if op in _ANY_AXIS or op == "NonZero":
            return op != "NonZero" or node in self.selection.finders
        if op == "Range":
            return known[node.input(0)].elements == [0] and known[node.input(2)].elements == [1]
        if op in ("MatMul", "Gemm"):
            left, right = (known[node.input(slot)].shape or () for slot in (0, 1))
            first, second = 0 if node.attr("transA") else -1, -1 if node.attr("transB") else 0
            inner = left[first], right[-2:][second]
            return not self._has_count(inner)
        if op in ("Gather", "GatherElements", "GatherND"):
            return self._gathers_within_rows(node, data, others[0])
        if op == "ScatterND":
            return data == others[0] == others[1] == Place(0, 1) and self._addresses_own_row(
                node.input(1)
            )
        if data is None or (any(others) and op != "Concat"):
            return False
        if op in ("Reshape", "Flatten"):
            before, after = known[node.input()].shape or (), known[node.output].shape or ()
            return symbols.product(before[: data.axis]) == symbols.product(after[: place.axis])
        if op in ("Pad", "Slice", "Tile"):  # the size along the rows shows that they are untouched
            steps = node.param("steps", 4, [1] * rank) if op == "Slice" else [1] * rank
            axes = self._axes(node, 3, list(range(rank))) if op == "Slice" else []
            reverses = steps is None or any(
                a == data.axis and s != 1 for a, s in zip(axes, steps, strict=False)
            )
            is_full_pad = op == "Pad" and not node.optional_input(3)
            pads = known[node.input(1)].elements if is_full_pad else None
            shifts = op == "Pad" and (pads is None or pads[data.axis] != 0)
            return data == place and not reverses and not shifts
        if op in _ONE_AXIS:
            return bool(data.axis != node.attr("axis", _ONE_AXIS[op]) % rank)
        if op in _FROM_AXIS:
            flattens = "Normalization" in op or node.graph.index.opset < 13
            axis = node.attr("axis", 1 if flattens and "max" in op else -1) % rank
            return bool(data.axis < axis if flattens else data.axis != axis)
        if op == "CumSum":
            return data.axis not in self._axes(node, 1, [])
        if op in operators.REDUCTIONS:
            return data.axis not in self.reduced_axes(node)
        return op in operators.CHANNELS_FIRST and data.axis == 0 and not node.attr("training_mode")

    def _gathers_within_rows(self, node: Node, data: Place | None, indices: Place | None) -> bool:
        rank = len(self.known[node.input(1 if node.op == "GatherND" else 0)].shape or ())
        if node.op == "GatherND":
            by_row = indices is not None and indices.axis < rank - 1
            return by_row and not data and not node.attr("batch_dims")
        axis = node.attr("axis", 0) % rank
        if node.op == "Gather":
            return not data or (not indices and data.axis != axis)
        return indices is not None and (data == indices if indices.axis != axis else not data)

    def _addresses_own_row(self, indices: Value) -> bool:
        concat = indices.producer
        last = len(self.known[indices].shape or ()) - 1
        if concat is None or concat.op != "Concat" or concat.attr("axis") not in (-1, last):
            return False
        first, *others = filter(None, concat.inputs)
        while first.producer and first.producer.op in _NUMBER_KEEPING:
            first = first.producer.input()
        is_range = first.producer is not None and first.producer.op == "Range"
        one_column = (self.known[concat.input()].shape or (0,))[-1] == 1
        is_number = is_range and one_column and self.places.get(first) == Place(0, 1)
        return is_number and self._numbered.isdisjoint(others)
