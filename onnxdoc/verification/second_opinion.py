"""Decides whether the parser is to blame for one value that differs in the replay."""

from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from onnxdoc import protos
from onnxdoc.analysis.postprocessing import read_by, suppresses
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import COMPARISONS, names
from onnxdoc.protos import Array, is_float
from onnxdoc.replay.evaluator import Result
from onnxdoc.verification.difference import BFLOAT16_TOLERANCE, FLOAT16_TOLERANCE, difference
from onnxdoc.verification.engine import ENGINE_TOLERANCE
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.runner import RunError, Runner, run_in_reference
from onnxdoc.verification.runtime.wide_floats import with_results_in_float64

_TOLERANCES = {"float16": FLOAT16_TOLERANCE, "bfloat16": BFLOAT16_TOLERANCE}
# Given the same inputs these round nothing, so a near tie is no excuse.
_EXACT = COMPARISONS | names(
    "ArgMax ArgMin Cast Ceil Floor Hardmax Round Sign ThresholdedRelu TopK"
)
# ONNX's evaluator ignores options of the first, and is known to be wrong on the others.
_WITHOUT_REFERENCE = names("GRU LSTM RNN If Loop Scan")
# These add 1 to an Exp or take 1 from it, so a small result keeps the rounding of 1.
_NEAR_ONE = names("Celu Elu Mish Selu Softplus")
_NOISE_FACTOR = 3
_TIPPED_SHARE = 0.1


def matches(expected: Array, actual: Array, tolerance: float, floor: float = 0) -> bool:
    """Whatever the types. A difference below `floor` does not count."""
    if expected.shape != actual.shape or not is_float(expected.dtype):
        return np.array_equal(expected, actual)
    gap = difference(expected.astype(np.float32), actual.astype(np.float32), check_type=False)
    return gap.within(tolerance) or gap.absolute <= floor


def tolerance_of(*values: Value | None) -> float:
    return max(_TOLERANCES.get(str(v and v.dtype), ENGINE_TOLERANCE) for v in values)


@dataclass
class Suspect:
    """A value, with the nodes that compute it from values that the replay was given."""

    value: Value
    result: Result
    known: Tensors
    given: Container[str]

    @cached_property
    def _region(self) -> tuple[list[Node], list[Value]]:
        nodes, seen, pending = [], {self.value}, [self.value]
        sources: list[Value] = []
        while pending:
            value = pending.pop()
            if not (node := value.producer) or (
                value.name in self.given and value is not self.value
            ):
                sources.append(value)
                continue
            nodes.append(node)
            fresh = set(map(node.graph.value, protos.reads(node.proto))) - seen
            seen |= fresh
            pending += fresh
        ordered = sorted(set(nodes), key=lambda node: node.position)
        return ordered, [value for value in sources if value.producer not in ordered]

    @property
    def nodes(self) -> list[Node]:
        return self._region[0]

    def _nodes_of(self, *ops: str) -> list[Node]:
        """Those in its subgraphs too."""
        owners = set(self.nodes)
        return [
            node
            for node in self.value.graph.index.nodes_of(*ops)
            if node in owners or any(graph.owner in owners for graph in node.graph.lineage())
        ]

    @cached_property
    def _feeds(self) -> Tensors:
        return {v.name: self.known[v.name] for v in self._region[1] if not v.is_literal}

    @cached_property
    def _model(self) -> ModelProto:
        whole = self.value.graph.index.model.proto
        kinds = {name: protos.onnx_type(x.dtype) for name, x in self._feeds.items()}
        inputs = [
            helper.make_tensor_value_info(n, kinds[n], x.shape) for n, x in self._feeds.items()
        ]
        stored = [value.tensor for value in self._region[1] if value.tensor]
        outputs = [ValueInfoProto(name=self.value.name)]
        graph = helper.make_graph([n.proto for n in self.nodes], "node", inputs, outputs, stored)
        return helper.make_model(
            graph, ir_version=max(whole.ir_version, 4), opset_imports=whole.opset_import
        )

    def _agrees(self, expected: Array, actual: Array | None) -> bool:
        inner = [graph.values.values() for node in self.nodes for graph in node.subgraphs.values()]
        values = [v for node in self.nodes for v in (*node.inputs, *node.outputs)]
        tolerance = tolerance_of(self.value, *values, *(v for each in inner for v in each))
        # What cancels to nothing keeps the rounding of its operands.
        floats = [abs(x[np.isfinite(x)]) for x in self._feeds.values() if is_float(x.dtype)]
        scale = max((float(np.median(x.astype(float))) for x in floats if x.size), default=0)
        floor = scale * tolerance / 100
        if any(node.op in _NEAR_ONE for node in self.nodes):
            floor = max(floor, 4 * float(np.finfo(np.float32).eps))
        return actual is not None and matches(expected, actual, tolerance, floor)

    def excuse(self, unrounded: Callable[[], dict[str, Result]]) -> str | None:
        """None for a misread. '' if it is only rounding, and otherwise why it cannot be decided."""
        actual, expected = self.result.array, self.known[self.value.name]
        runner = None
        with suppress(RunError):
            # Inside a larger model, onnxruntime may not have rounded the inputs to FP16.
            runner = Runner(self._model, self.value.graph.index.model.weights, lenient=True)
            expected = runner(self._feeds)[self.value.name]
        if self._agrees(expected, actual):
            return ""
        if actual is not None and actual.shape == expected.shape:
            if reason := self.result.reason or self._undefined(expected, actual):
                return reason
            if self._agrees(expected, unrounded().get(self.value.name, self.result).array):
                return (
                    "" if np.isfinite(actual).all() else "it overflows unless the builder fuses it"
                )
            if self._is_approximation(actual) or (
                runner and self._is_noise(runner, expected, actual)
            ):
                return ""
        if self._agrees_with_reference(actual):
            return "onnxruntime and ONNX's reference disagree"
        return None

    def _undefined(self, expected: Array, actual: Array) -> str:
        arrays = [expected, *self._feeds.values()]
        if any(is_float(x.dtype) and not np.isfinite(x).all() for x in arrays):
            return "it computes on NaN or infinity"
        if any(node.op == "LogSoftmax" for node in self.nodes) and np.isinf(actual).any():
            return "it underflows unless the builder fuses it"
        if any(node.op == "TopK" and node.attr("sorted") == 0 for node in self.nodes):
            return "the order of an unsorted TopK is open"
        if np.mean(expected != actual) <= _TIPPED_SHARE and self._decides_on_fp16_inside():
            return "FP16 rounding inside it can tip a choice"
        if self._decides_on_unwatched_floats():
            return (
                "rounding can tip a choice before it, and the values there are too large to follow"
            )
        return ""

    def _decides_on_unwatched_floats(self) -> bool:
        inside = set(self.nodes)
        choosers = (n for n in self.nodes if n.op in _EXACT - {"Cast"} or suppresses(n))
        read = (value for node in choosers for value in read_by(node) if is_float(value.dtype))
        return any(value.producer in inside and not value.is_constant for value in read)

    def _decides_on_fp16_inside(self) -> bool:
        """Inside a subgraph no value can be handed over, so each side rounds in its own way."""
        return any(
            node.input().dtype == np.float16 and node not in self.nodes
            for node in self._nodes_of(*_EXACT - {"Cast"})
        )

    def _is_approximation(self, actual: Array) -> bool:
        """Whether onnxruntime agrees once its Sigmoid and Tanh are exact."""
        results = (node.output for node in self._nodes_of("Sigmoid", "Tanh"))
        if rough := {value.name for value in results if value.dtype == np.float32}:
            with suppress(RunError):
                model = with_results_in_float64(self._model, rough)
                runner = Runner(model, self.value.graph.index.model.weights, lenient=True)
                return self._agrees(runner(self._feeds)[self.value.name], actual)
        return False

    def _is_noise(self, runner: Runner, expected: Array, actual: Array) -> bool:
        """Whether onnxruntime moves as far when its inputs move by their last places."""
        if all(node.op in _EXACT for node in self.nodes):
            return False
        random, noise = np.random.default_rng(0), np.zeros(expected.shape)
        for sign in (1, -1, 0, 0, 0, 0):
            moved = dict(self._feeds)
            for name, x in moved.items():
                if is_float(x.dtype):
                    step = {2: 2e-3 if x.dtype == np.float16 else 2e-2}.get(x.dtype.itemsize, 5e-7)
                    moved[name] = np.asarray(
                        x * (1 + step * (sign or random.choice([-1, 1], x.shape))), x.dtype
                    )
            with suppress(RunError, ValueError):
                noise = np.fmax(noise, abs(runner(moved)[self.value.name].astype(float) - expected))
        is_near = abs(actual.astype(float) - expected) <= _NOISE_FACTOR * noise
        return self._agrees(expected, np.where(is_near, expected, actual))

    def _agrees_with_reference(self, actual: Array | None) -> bool:
        if actual is None or any(node.op in _WITHOUT_REFERENCE for node in self.nodes):
            return False
        with suppress(RunError):
            [other] = run_in_reference(
                self._model, self.value.graph.index.model.weights, self._feeds
            )
            return self._agrees(np.asarray(other), actual)
        return False
