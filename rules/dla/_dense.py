"""Runs of Gemm and MatMul, computed on 1x1 maps so that no reshape lies between their layers."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from onnxdoc.kit import Array, Expr, Node, Patch, Value, operators, static

from ._dla import Dla
from ._layers import DENSE, general_refusal, refusal, softmax_refusal
from ._recipes import recipe_for
from ._recipes.common import map_sizes
from ._weights import contents, is_readable, weights_for
from ._windows import Window, conv_refusal

_RESHAPES = operators.names("Flatten Identity Reshape Squeeze Unsqueeze")
_UNARY = operators.names(
    "Abs BatchNormalization Clip HardSigmoid HardSwish LeakyRelu Neg Relu Sigmoid Tanh"
)
_BINARY = operators.names("Add Div Max Min Mul Sub")


@dataclass
class Run:
    """It starts at a matrix product, whose input holds the elements of `source`."""

    first: Node
    source: Value
    kernel: tuple[int, ...] = (1, 1)
    order: tuple[int, ...] = (1, 2, 3)
    """That of the source's axes in the flattened input."""
    flattening: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    @property
    def saves_a_reshape(self) -> bool:
        is_map = self.source.rank == 4 or any(each.output.rank == 4 for each in self.nodes)
        return is_map or sum(each.op not in _RESHAPES for each in self.nodes[1:]) > self._biases

    @property
    def _biases(self) -> int:
        return int([each.op for each in self.nodes[:2]] == ["MatMul", "Add"])


def runs(dla: Dla) -> Iterator[Run]:
    taken: set[Node] = set()
    for node in dla.model.graph.nodes if dla.model.opset >= 7 else ():
        if node.op in DENSE and node not in taken and _is_plain(node, dla):
            run = _from_maps(node, dla) or Run(node, node.input())
            if run.flattening or not refusal(node, dla):
                _extend(run, dla, taken)
                if run.saves_a_reshape:
                    yield run


def _is_plain(node: Node, dla: Dla) -> bool:
    """Rows times a constant matrix, plus a constant row."""
    if node in dla.folded or not node.is_live or general_refusal(node, dla) or node.attr("transA"):
        return False
    bias = node.optional_input(2)
    is_matrix = node.input().rank == 2 and len(static(node.input(1).shape) or ()) == 2
    return is_matrix and is_readable(node.input(1)) and (bias is None or _is_row(bias))


def _is_row(value: Value) -> bool:
    sizes = static(value.shape)
    is_row = sizes is not None and len(sizes) <= 2 and math.prod(sizes[:-1]) == 1
    return is_row and is_readable(value)


def _is_reshape(node: Node) -> bool:
    is_inert = node.op == "Dropout" and not node.optional_input(2) and not any(node.outputs[1:])
    return is_inert or node.op in _RESHAPES


def _from_maps(node: Node, dla: Dla) -> Run | None:
    value, flattening = node.input(), []
    width = dla.sizes(node.input(1))[1 if node.attr("transB") else 0]
    while value.rank != 4 and value.producer and _is_reshape(value.producer):
        flattening.append(value.producer)
        value = value.producer.input()
    order, before = (1, 2, 3), value.producer
    if before and before.op == "Transpose" and before.attr("perm") == [0, 2, 3, 1]:
        order, value = (2, 3, 1), before.input()
        flattening.append(before)
    sizes, engine_sizes = map_sizes(value), dla.shape(value)
    if not sizes or not engine_sizes or math.prod(sizes) != width:
        return None
    if conv_refusal(dla, engine_sizes, dla.sizes(node.output)[1], Window(sizes[1:])):
        return None
    return Run(node, value, sizes[1:], order, flattening)


def _extend(run: Run, dla: Dla, taken: set[Node]) -> None:
    lifted: set[Value] = set()
    pending, seen = [run.first.position], {run.first}
    while pending:
        node = dla.model.graph.nodes[heapq.heappop(pending)]
        if node is run.first or (node not in taken and _follows(node, lifted, dla)):
            run.nodes.append(node)
            taken.add(node)
            lifted.add(node.output)
            for user in node.output.consumers if node.output.rank != 4 else ():
                if user.graph is node.graph and user not in seen:
                    seen.add(user)
                    heapq.heappush(pending, user.position)


def _follows(node: Node, lifted: set[Value], dla: Dla) -> bool:
    """Whether DLA can compute it on 1x1 maps."""
    if not node.is_live or len(node.results) > 1 or not lifted.issuperset(dla.activations(node)):
        return False
    if _is_reshape(node):
        before, after = (static((each.shape or ())[1:]) for each in (node.input(), node.output))
        is_same = before and after and before[0] == after[0] == math.prod(after)
        return bool(is_same and len(after or ()) <= 3 and node.input() in lifted)
    if node.output.rank != 2 or any(each.rank != 2 for each in dla.activations(node)):
        return False
    if node.op in DENSE:
        return _is_plain(node, dla) and not refusal(node, dla)
    if node.op == "Softmax":
        sizes = (*dla.sizes(node.output), 1, 1)
        is_fit = not general_refusal(node, dla) and not softmax_refusal(dla, sizes, 1)
        return is_fit and node.attr("axis", 1) in (1, -1)
    constants = [each for each in node.inputs if each and each not in lifted]
    if node.op in _UNARY or (node.op in _BINARY and all(map(_is_row, constants))):
        return not refusal(node, dla) or not isinstance(recipe_for(node, dla), str)
    return False


def convolve(run: Run, patch: Patch) -> None:
    source = patch.expr(run.source)
    maps: dict[Value | None, Expr] = {
        run.first.input(): source if run.flattening else source.unsqueeze(2, 3)
    }
    inside = set(run.nodes)
    for node in run.nodes:
        value = node.output
        if node.op in DENSE:
            made = _conv(node, maps[node.input()], run)
        elif _is_reshape(node):
            made = maps[node.input()]
        elif node.op in _BINARY:
            like = next(maps[each] for each in node.inputs if each in maps)
            operands = {
                slot: maps[each] if each in maps else _column(like, each)
                for slot, each in enumerate(node.inputs)
                if each
            }
            [made] = patch.copy(node, operands)
        else:
            axis = {"axis": 1} if node.op == "Softmax" else {}
            made = patch.copy(node, {0: maps[node.input()]}, outputs=1, **axis)[0]
        maps[value] = made
        if value.rank == 4:
            patch.replace(value, made)
        elif value.is_output or not inside.issuperset(value.consumers):
            patch.replace(value, made.op("Flatten", axis=1) if value.rank == 2 else made.squeeze(3))


def _column(like: Expr, row: Value) -> Array:
    return contents(row).reshape(1, -1, 1, 1).astype(like.dtype)


def _conv(node: Node, x: Expr, run: Run) -> Expr:
    matrix = contents(node.input(1))
    matrix = (matrix if node.attr("transB") else matrix.T) * np.float32(node.attr("alpha", 1))
    kernel, order = (run.kernel, run.order) if node is run.first else ((1, 1), (1, 2, 3))
    sizes = (len(matrix), matrix.shape[1] // math.prod(kernel), *kernel)
    axes = (0, *order)
    weights = matrix.reshape([sizes[axis] for axis in axes]).transpose(np.argsort(axes))
    bias = None
    if given := node.optional_input(2):
        row = contents(given).reshape(-1) * node.attr("beta", 1)
        bias = weights_for(x, np.broadcast_to(row, len(matrix)))
    return x.op("Conv", weights_for(x, weights), bias)
