"""Runs two models on the same samples, and records how each tensor fares."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from onnxdoc.protos import Array, is_float
from onnxdoc.verification.difference import Difference, difference, is_informative, similarity
from onnxdoc.verification.runtime.adapter import Run, Tensors
from onnxdoc.verification.runtime.runner import RunError, Runner

_NOISE_RUNS = 4
_NOISE_MARGIN = 3
# A tensor that on average differs from itself by more than this cannot vouch for anything.
_CHAOS = 0.1
_SENSITIVITY = 10  # in tolerances


@dataclass
class Record:
    absolute: float = 0.0
    cosine: float = 1.0
    mismatch: str | None = None
    structural: bool = False
    """The mismatch is of shape, type or NaN positions."""
    informative: bool = False
    moved: bool | None = None
    """Whether it changed between two samples of one shape; None if there were no two."""
    noisy: bool = False
    chaotic: bool = False

    @property
    def is_evidence(self) -> bool:
        return self.informative and not self.chaotic and self.mismatch is None

    @property
    def is_sensitive(self) -> bool:
        return self.is_evidence and self.moved is not False


class CandidateError(Exception):
    """The candidate cannot run a sample that the reference ran."""


@dataclass(frozen=True)
class Comparator:
    reference: Run
    candidate: Runner
    variants: Sequence[Callable[[], Run]]
    """Each opens the reference in a form that differs only in rounding."""
    tolerance: float
    outputs: Collection[str]
    """Types are checked on these. An inner value may rightly have been widened."""
    align: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]] = lambda *results: results
    """Takes the expected and the actual results, and removes the differences that mean nothing."""
    observe: Callable[[Tensors, Tensors], Tensors] = lambda expected, actual: actual
    """Sees each sample's results once after that, and may put the actual rows in order."""
    known: dict[int, Tensors] = field(default_factory=dict)
    """What the reference has already made of some samples, by their `id`."""

    def run(self, samples: Sequence[Tensors]) -> tuple[dict[str, Record], int]:
        """Return the records, and the number of samples that the reference accepted."""
        records: dict[str, Record] = {}
        previous: Tensors = {}
        accepted = 0
        for sample, expected in self._expected(samples):
            accepted += 1
            try:
                expected, actual = self.align(expected, self.candidate(sample))
            except RunError as error:
                raise CandidateError(str(error)) from error
            actual = self.observe(expected, actual)
            shared = [name for name in expected if name in actual]
            gaps = {
                n: difference(expected[n], actual[n], check_type=n in self.outputs) for n in shared
            }
            suspects = [name for name, gap in gaps.items() if not gap.within(self.tolerance)]
            noise = self._noise(sample, expected, suspects) if suspects else {}
            for name, gap in gaps.items():
                record = records.setdefault(name, Record())
                self._judge(record, gap, noise.get(name))
                if name in noise and name in self.outputs and gap.is_float:
                    record.cosine = min(record.cosine, similarity(expected[name], actual[name]))
                self._observe(record, expected[name], previous.get(name))
            previous = expected if sample else {}
        return records, accepted

    def _expected(self, samples: Sequence[Tensors]) -> Iterator[tuple[Tensors, Tensors]]:
        for sample in samples:
            try:
                expected = self.known.pop(id(sample), None) or self.reference(sample)
            except RunError:
                continue
            yield sample, expected

    def _judge(self, record: Record, gap: Difference, noise: Difference | None) -> None:
        record.absolute = max(record.absolute, gap.absolute)
        if noise is None:
            return
        usual = max(_NOISE_MARGIN * noise.typical, self.tolerance)
        if gap.relative <= _NOISE_MARGIN * noise.relative and gap.typical <= usual:
            record.noisy = True
            record.chaotic |= noise.typical > _CHAOS or math.isinf(noise.relative)
        else:
            record.mismatch = record.mismatch or gap.description
            record.structural |= math.isinf(gap.relative)

    def _observe(self, record: Record, array: Array, previous: Array | None) -> None:
        record.informative = record.informative or is_informative(array)
        if not record.moved and previous is not None and previous.shape == array.shape:
            record.moved = not difference(previous, array).within(_SENSITIVITY * self.tolerance)

    def _noise(self, sample: Tensors, expected: Tensors, names: list[str]) -> dict[str, Difference]:
        """How far the reference differs from itself when only its rounding changes."""
        noise = dict.fromkeys(names, Difference(0))
        for rerun in self._reruns(sample):
            rerun = self.align(expected, rerun)[1]
            for name in noise.keys() & rerun.keys():
                gaps = noise[name], difference(expected[name], rerun[name])
                noise[name] = Difference(
                    max(gap.relative for gap in gaps), typical=max(gap.typical for gap in gaps)
                )
        return noise

    def _reruns(self, sample: Tensors) -> Iterator[Tensors]:
        for variant in self.variants:
            with suppress(RunError):
                yield variant()(sample)
        random = np.random.default_rng(1)
        for _ in range(_NOISE_RUNS):
            with suppress(RunError):
                yield self.reference({name: _nudged(a, random) for name, a in sample.items()})


def _nudged(array: Array, random: np.random.Generator) -> Array:
    """Move floats by a few units in the last place. Whole numbers may be indices, and stay."""
    if not is_float(array.dtype) or array.dtype.kind != "f":
        return array
    moved = array + np.spacing(array) * random.integers(-2, 3, array.shape).astype(array.dtype)
    return np.where(array == np.round(array), array, moved)
