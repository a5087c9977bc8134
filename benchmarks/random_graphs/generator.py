"""Makes one valid model from a seed."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np
import onnx
from onnx import helper

from benchmarks.random_graphs.control import grow
from benchmarks.random_graphs.draft import Array, Draft, RejectedError, Tensor, reads, run
from benchmarks.random_graphs.operators import RECIPES, TYPES

OPSETS = range(11, 24)
OPERATORS = sorted(RECIPES)
_SYMBOLS = {"N": (2, 3), "H": (4, 8), "W": (6, 10)}


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    samples: list[dict[str, Array]]
    """At the smallest and at the largest sizes."""

    def shapes(self, corner: int) -> dict[str, tuple[int, ...]]:
        low, high = self.samples
        return {
            n: x.shape for n, x in self.samples[corner].items() if low[n].shape != high[n].shape
        }


def generate(seed: int, op: str | None = None) -> Case | None:
    """With `op`, a model of that one operator, for a sweep. None if no valid one is found."""
    for attempt in range(10) if op else count():
        with suppress(RejectedError):
            return _attempt(np.random.default_rng([seed, attempt]), op)
    return None


def _input(d: Draft, is_dynamic: bool) -> tuple[Tensor, onnx.ValueInfoProto]:
    dims: list[int | str] = [
        d.one_of(1, 2, 2, 3, 4, 4, 5, 6) for _ in range(d.one_of(0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5))
    ]
    for axis, symbol in ((0, "N"), (2, "H"), (3, "W")):
        if is_dynamic and axis < len(dims) and d.chance(0.4 if axis else 0.8):
            dims[axis] = symbol
    dtype = d.one_of(*TYPES, *["float32"] * 8)
    shapes = [
        [n if isinstance(n, int) else _SYMBOLS[n][corner] for n in dims] for corner in range(2)
    ]
    tensor = d.named([d.noise(shape, dtype) for shape in shapes], "x")
    return tensor, tensor.declared(dims)


def _attempt(random: np.random.Generator, op: str | None) -> Case:
    d = Draft(random, int(random.choice(OPSETS)))
    is_dynamic = d.chance(0.4)
    inputs = dict(_input(d, is_dynamic) for _ in range(d.between(1, 2)))
    d.pool += inputs
    for _ in range(1 if op else d.between(2, 8)):
        grow(d, op)
    used = {name for node in d.nodes for name in reads(node)}
    outputs = [x for x in d.pool if x.name not in used and x not in inputs]
    # No engine can bind these types, so a real export would not end in them.
    outputs = [
        x if x.dtype.name in TYPES else d.node("Cast", x, to=onnx.TensorProto.INT32)
        for x in outputs
    ]
    declared = [info for x, info in inputs.items() if x.name in used]
    graph = helper.make_graph(
        d.nodes, "random", declared, [x.declared() for x in outputs], d.initializers
    )
    case = Case(
        d.model(graph),
        [{x.name: x.arrays[at] for x in inputs if x.name in used} for at in range(2)],
    )
    if not is_valid(case):
        raise RejectedError
    return case


def is_valid(case: Case) -> bool:
    with suppress(Exception):
        onnx.checker.check_model(case.model, full_check=True)
        return bool(
            case.model.graph.input and case.model.graph.output and run(case.model, case.samples)
        )
    return False
