"""RNN, GRU and LSTM as a Scan for each direction, computed as onnxruntime does."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, lowers

from ..operands import operands, optional

_DEFAULTS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_NAMES = "Affine Elu HardSigmoid LeakyRelu Relu ScaledTanh Sigmoid Softplus Softsign Tanh ThresholdedRelu"
# The activations that take an alpha or a beta, with its default.
_ALPHAS = {"Affine": 1.0, "Elu": 1.0, "HardSigmoid": 0.2, "LeakyRelu": 0.01, "ScaledTanh": 1.0}
_ALPHAS |= {"ThresholdedRelu": 1.0}
_BETAS = {"Affine": 0.0, "HardSigmoid": 0.5, "ScaledTanh": 1.0}


class Activation(NamedTuple):
    name: str
    alpha: float | None
    beta: float | None

    def __call__(self, x: Expr) -> Expr:
        alpha, beta = self.alpha or 0.0, self.beta or 0.0
        if self.name == "Affine":
            return x * alpha + beta
        if self.name == "ScaledTanh":
            return (x * beta).op("Tanh") * alpha
        return x.op(self.name, alpha=self.alpha, beta=self.beta)


def activations(node: Node) -> list[Activation]:
    """Of both directions. The alphas and betas go, in order, to those that take one."""
    spellings = {name.lower(): name for name in _NAMES.split()}
    ways = 1 + (node.attr("direction") == "bidirectional")
    given = [each.decode().lower() for each in node.attr("activations", [])]
    alphas, betas = (iter(node.attr(f"activation_{each}", [])) for each in ("alpha", "beta"))
    found = []
    for name in map(spellings.__getitem__, (given or _DEFAULTS[node.op] * ways)):
        alpha = next(alphas, _ALPHAS[name]) if name in _ALPHAS else None
        found.append(Activation(name, alpha, next(betas, _BETAS[name]) if name in _BETAS else None))
    return found


class _Cell(NamedTuple):
    """One direction's step. `projected` is the input's share of the gates, with its bias."""

    node: Node
    size: int
    recurrent: Expr
    bias: Expr | None
    peepholes: Expr | None
    functions: Sequence[Activation]

    def _gates(self, x: Expr) -> Iterator[Expr]:
        return (x.slice(-1, at * self.size, (at + 1) * self.size) for at in range(4))

    def _clipped(self, x: Expr) -> Expr:
        limit = self.node.attr("clip")
        return x.clamp(-limit, limit) if limit else x

    def _recurrence(self, hidden: Expr) -> Expr:
        product = hidden @ self.recurrent
        return product if self.bias is None else product + self.bias

    def rnn(self, projected: Expr, hidden: Expr) -> list[Expr]:
        return [self.functions[0](self._clipped(projected + self._recurrence(hidden)))]

    def gru(self, projected: Expr, hidden: Expr) -> list[Expr]:
        f, g = self.functions
        own, past = self._gates(projected), self._gates(self._recurrence(hidden))
        update, reset = (f(self._clipped(next(own) + next(past))) for _ in range(2))
        if self.node.attr("linear_before_reset"):
            memory = reset * next(past)
        else:
            memory = self._recurrence(reset * hidden).slice(-1, 2 * self.size)
        return [(1 - update) * g(self._clipped(next(own) + memory)) + update * hidden]

    def lstm(self, projected: Expr, hidden: Expr, cell: Expr) -> list[Expr]:
        f, g, h = self.functions
        i, o, forget, c = self._gates(projected + self._recurrence(hidden))

        def gate(x: Expr, state: Expr, at: int) -> Expr:
            if self.peepholes is not None:
                x = x + state * self.peepholes.slice(0, at * self.size, (at + 1) * self.size)
            return f(self._clipped(x))

        i = gate(i, cell, 0)
        forget = 1 - i if self.node.attr("input_forget") else gate(forget, cell, 2)
        cell = forget * cell + i * g(self._clipped(c))
        return [gate(o, cell, 1) * h(cell), cell]


def _one_way(node: Node, patch: Patch, way: int) -> list[Expr]:
    """Every step's output, and the last states."""
    x, weights, recurrent = operands(node, patch, 3)
    size = node.attr("hidden_size") or (recurrent.shape or (None,))[-1]
    if not isinstance(size, int) or node.attr("layout"):
        raise CannotFixError("it needs a fixed hidden size, and layout 0")
    bias, first, first_cell, peepholes = (
        None if (each := optional(node, patch, slot)) is None else each.gather(way)
        for slot in (3, 5, 6, 7)
    )
    rows, count = size * {"RNN": 1, "GRU": 3, "LSTM": 4}[node.op], len(_DEFAULTS[node.op])
    projected = x @ weights.gather(way).transpose([1, 0])
    if bias is not None:
        projected, bias = projected + bias.slice(0, 0, rows), bias.slice(0, rows)
    functions = activations(node)[way * count :][:count]
    cell = _Cell(node, size, recurrent.gather(way).transpose([1, 0]), bias, peepholes, functions)
    zeros = x.like(np.zeros(1)).expand(x.size(1), size)
    states = [zeros if each is None else each for each in [first, first_cell][: 1 + (count == 3)]]
    scanned = [projected]
    if (lengths := optional(node, patch, 4)) is not None:
        steps = x.size(0).range().unsqueeze(1, 2)
        scanned.append((steps < lengths.cast(np.int64).unsqueeze(1)).cast(x.dtype))

    body = patch.body()
    arguments = [body.argument(x.dtype, 2) for _ in (*states, *scanned)]
    old, (step, *live) = arguments[: len(states)], arguments[len(states) :]
    advance: Callable[..., list[Expr]] = getattr(cell, node.op.lower())
    new = advance(step, *old)
    output = (live[0] > 0).where(new[0], 0) if live else new[0]
    new = [(live[0] > 0).where(a, b) if live else a for a, b in zip(new, old, strict=True)]
    backwards = int(way or node.attr("direction") == "reverse")
    *last, outputs = patch.add(
        "Scan",
        *states,
        *scanned,
        outputs=len(states) + 1,
        body=body.returning(*new, output),
        num_scan_inputs=len(scanned),
        scan_input_directions=[backwards] * len(scanned),
        scan_output_directions=[backwards],
    )
    return [patch.expr(each, x.dtype) for each in (outputs, *last)]


@lowers("GRU LSTM RNN", cost="TensorRT may not fuse the steps as it does for its own operator")
def recurrence(node: Node, patch: Patch) -> list[Expr]:
    ways = [
        _one_way(node, patch, at) for at in range(1 + (node.attr("direction") == "bidirectional"))
    ]
    results = zip(*ways, strict=True)
    return [first.stack(others, int(at == 0)) for at, (first, *others) in enumerate(results)]
