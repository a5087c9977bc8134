"""The replay rung: do the layers that TensorRT's parser made compute what the model does?"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from onnx import ValueInfoProto, helper

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.evidence import Rung, Status, not_run
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.profile import Profile
from onnxdoc.limits import REPLAY_BYTES
from onnxdoc.protos import Array
from onnxdoc.replay.evaluator import Result
from onnxdoc.text import count, dims_text, listing
from onnxdoc.verification.difference import difference, is_informative, tolerance_for
from onnxdoc.verification.engine import ENGINE_TOLERANCE
from onnxdoc.verification.matching import Tally, selects_boxes
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import RunError, Runner
from onnxdoc.verification.samples.probes import probes
from onnxdoc.verification.second_opinion import Suspect, matches, tolerance_of
from onnxdoc.verification.stage import Stage

# A model within both is judged node by node on every sample. A larger one is judged at its
# outputs on one sample, and node by node only if they differ.
_SMALL_BYTES, _SMALL_ELEMENTS = 1 << 20, 1 << 20
_WATCHED_ELEMENTS = 1 << 27
_MAX_SECOND_OPINIONS = 200


class ReplayError(Exception):
    """The worker gave no results."""


class Request(NamedTuple):
    inputs: Tensors
    known: Tensors
    """The values that take the place of the replay's own, once those are recorded."""
    wanted: list[str]


Replayer = Callable[[Sequence[Request], bool], list[dict[str, Result]]]


class Misread(NamedTuple):
    nodes: list[Node]
    """Those between the values that agree and the one that differs. The last one makes it."""
    value: Value
    description: str
    expected: object
    actual: object


@dataclass
class Replay:
    """Holds the parsed layers of a model to the same model in onnxruntime."""

    reference: Reference
    replayer: Replayer
    misreads: dict[Value, Misread] = field(default_factory=dict)
    """In the order of the graph."""
    _undecided: dict[str, str] = field(default_factory=dict)
    _errors: dict[str, float] = field(default_factory=dict)
    _is_informative: bool = False
    _opinions: int = 0
    _detections: str = ""

    def run(self, profile: Profile) -> Rung:
        index = self.reference.index
        if (size := weight_bytes(index)) > REPLAY_BYTES:
            return not_run(
                f"the weights take {size / 2**30:.1f} GiB, and the limit is {REPLAY_BYTES >> 30}"
            )
        self.reference.progress("Replaying the parsed layers")
        part, is_light = Runnable(index), size <= _SMALL_BYTES
        outputs = [value.name for value in part.results()]
        stage, most = Stage(index, profile), None if is_light else 1
        try:
            runner, samples = self.reference.prepare(part, outputs, stage, True, most)
            sizes = cache(partial(_watched, part, samples[0]))
            if is_light and sum(sizes().values()) <= _SMALL_ELEMENTS:
                extra = list(probes(index.inputs, samples[0]))
                return self._rung(self._by_node(part, list(sizes()), samples, extra), part)
            expected = runner(samples[0])
            del runner
            if not self._outputs_match(samples[0], expected):
                self._by_node(
                    part, _within(sizes(), part.results(), _WATCHED_ELEMENTS), samples[:1]
                )
        except RunError as error:
            return Rung(Status.INCONCLUSIVE, f"the model does not run in onnxruntime ({error})")
        except ReplayError as error:
            return not_run(str(error))
        return self._rung(1, part)

    def _outputs_match(self, sample: Tensors, expected: Tensors) -> bool:
        [results] = self.replayer([Request(sample, {}, list(expected))], False)
        tolerance = max(
            self.reference.tolerance or 0, tolerance_for(self.reference.index), ENGINE_TOLERANCE
        )
        arrays = {name: each.array for name, each in results.items() if each.array is not None}
        if not expected.keys() <= arrays.keys():
            return False
        tally = Tally(list(expected) if selects_boxes(self.reference.index) else ())
        arrays = tally.add(expected, arrays)
        # FP16 tips some choices, and the rows are then judged as detections.
        is_excused = tolerance > ENGINE_TOLERANCE and tally.matched and tally.nearly_agrees
        for name, wanted in expected.items():
            if matches(wanted, arrays[name], tolerance):
                self._note(name, wanted, arrays[name])
            elif not (is_excused and (name in tally.names or wanted.dtype.kind == "i")):
                return False
        self._is_informative |= bool(tally.matched)
        self._detections = f"; {tally}" * bool(tally.images)
        return True

    def _note(self, name: str, expected: Array, actual: Array) -> None:
        self._is_informative |= is_informative(expected)
        if self.reference.index.graph.values[name].is_output:
            gap = difference(expected, actual, check_type=False).absolute
            self._errors[name] = max(self._errors.get(name, 0), gap if math.isfinite(gap) else 0)

    def _by_node(
        self,
        part: Runnable,
        watched: list[Value],
        samples: list[Tensors],
        extra: Sequence[Tensors] = (),
    ) -> int:
        """An extra sample can show a misread, but leaves nothing undecided."""
        names = [value.name for value in watched]
        runner = Runner(part.model(names), part.index.model.weights, lenient=True)
        runs = [Request(sample, runner(sample), names) for sample in samples]
        for sample in extra:
            with suppress(RunError):
                runs.append(Request(sample, runner(sample), names))
        unrounded = cache(partial(self.replayer, runs, True))
        for number, results in enumerate(self.replayer(runs, False)):
            undecided = self._judge(watched, runs[number], results, lambda n=number: unrounded()[n])  # type: ignore[misc]
            self._undecided |= undecided if number < len(samples) else {}
        return len(runs)

    def _judge(
        self,
        watched: list[Value],
        run: Request,
        results: dict[str, Result],
        unrounded: Callable[[], dict[str, Result]],
    ) -> dict[str, str]:
        """Record the misreads of one run, and return the reason for each undecided node."""
        known, undecided = {**run.inputs, **run.known}, {}
        for value in (each for each in watched if each.name in results and each.producer):
            assert value.producer
            result, expected = results[value.name], known[value.name]
            actual, label = result.array, value.producer.label
            if actual is not None and matches(expected, actual, tolerance_of(value)):
                self._note(value.name, expected, actual)
                continue
            if actual is None and not result.is_fault:
                undecided[label] = result.reason
                continue
            if _squeezes_by_chance(value.producer, expected, actual):
                break
            if value not in self.misreads:
                suspect, self._opinions = Suspect(value, result, known, results), self._opinions + 1
                if self._opinions > _MAX_SECOND_OPINIONS:
                    return {label: "too many values differ to try each by itself"}
                excuse = suspect.excuse(unrounded)
                if excuse is None:
                    self.misreads[value] = Misread(
                        suspect.nodes, value, *_described(expected, result)
                    )
                elif excuse:
                    undecided[label] = excuse
            if actual is None or actual.shape != expected.shape:
                break  # the layers after it were made for the other shape
        return undecided

    def _rung(self, samples: int, part: Runnable) -> Rung:
        self.misreads = dict(
            sorted(self.misreads.items(), key=lambda each: each[1].nodes[-1].position)
        )
        if first := next(iter(self.misreads.values()), None):
            detail = (
                f"'{first.nodes[-1].label}' is the first node that differs: {first.description}"
            )
            return Rung(Status.FAILED, detail, self._errors)
        self._undecided |= {node.label: "a plugin is opaque" for node in part.plugins}
        if self._undecided:
            nodes, reason = (
                listing(map(repr, self._undecided), 3),
                next(iter(self._undecided.values())),
            )
            return Rung(
                Status.INCONCLUSIVE,
                f"the rest matches, but not decided for {nodes}: {reason}",
                self._errors,
            )
        if not self._is_informative:
            return Rung(Status.INCONCLUSIVE, "every value is zero or NaN on these samples")
        largest = max(self._errors.values(), default=0)
        return Rung(
            Status.PASSED,
            f"{count(samples, 'sample')}, largest difference {largest:.2g}{self._detections}",
            self._errors,
        )


def weight_bytes(index: Index) -> int:
    stored = (value for value in index.values() if value.is_literal and value.dtype is not None)
    return sum((value.size or 0) * np.dtype(value.dtype).itemsize for value in stored)


def _watched(part: Runnable, sample: Tensors) -> dict[Value, int]:
    """The values that can be told by name and that onnxruntime can return, with their elements."""
    index, results = part.index, set(part.results())
    taken = index.repeated_names | {
        n for f in index.model.proto.functions for x in f.node for n in x.output
    }
    facts, shapes = index.propagated({name: x.shape for name, x in sample.items()}), {}
    for value in (value for node in index.graph.nodes for value in node.results):
        is_plain = (
            value.dtype is not None and value.dtype.kind in "biuf" and value.dtype.isbuiltin == 1
        )
        is_named = value.name not in taken and not value.is_literal and value not in part.blocked
        if value in results or (is_plain and is_named):
            known = protos.static(value.shape)
            shapes[value] = facts.shape(value) if known is None else known
    unknown = [value.name for value, shape in shapes.items() if shape is None]
    measured = _measured(part, sample, unknown) if unknown else {}
    return {v: measured[v.name] if s is None else math.prod(s) for v, s in shapes.items()}


def _measured(part: Runnable, sample: Tensors, names: Sequence[str]) -> dict[str, int]:
    """Sizes that depend on data, from a run that keeps none of the values."""
    model, sizes = part.model(names), {name: f"{name}/onnxdoc_size" for name in names}
    model.graph.node.extend(helper.make_node("Size", [name], [sizes[name]]) for name in names)
    protos.replace_items(model.graph.output, [ValueInfoProto(name=each) for each in sizes.values()])
    results = Runner(model, part.index.model.weights, lenient=True)(sample)
    return {name: int(results[size]) for name, size in sizes.items()}


def _within(sizes: Mapping[Value, int], results: Collection[Value], limit: int) -> list[Value]:
    """The results, and the smallest of the other values, in the order of the graph."""
    kept = {v for v in sorted(sizes, key=sizes.__getitem__) if (limit := limit - sizes[v]) >= 0}
    return [value for value in sizes if value in kept or value in results]


def _squeezes_by_chance(node: Node, expected: Array, actual: Array | None) -> bool:
    """With no axes it also drops a dynamic size that happens to be 1, and an engine has one rank."""
    is_open = node.op == "Squeeze" and not node.has_param("axes", 1)
    return (
        is_open
        and actual is not None
        and actual.ndim > expected.ndim
        and actual.size == expected.size
    )


def _described(expected: Array, result: Result) -> tuple[str, object, object]:
    """In words, and as the two values."""
    actual = result.array
    if actual is None:
        return f"the engine would stop, as {result.reason}", list(expected.shape), None
    if actual.shape != expected.shape:
        shapes = f"{dims_text(actual.shape)}, and {dims_text(expected.shape)} in onnxruntime"
        return f"its shape is {shapes}", list(expected.shape), list(actual.shape)
    gaps = np.nan_to_num(abs(actual.astype(float) - expected.astype(float)), nan=np.inf)
    place = np.unravel_index(np.argmax(np.where(actual == expected, -1, gaps)), gaps.shape)
    wanted, got = (
        f"{x[place]:.6g}" if x.dtype.kind == "f" else str(x[place]) for x in (expected, actual)
    )
    return f"at {list(map(int, place))} it gives {got}, and onnxruntime {wanted}", wanted, got
