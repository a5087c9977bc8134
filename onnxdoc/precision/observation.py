"""One pass over the calibration data: histograms from most samples, and the rest put aside."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from onnxdoc.errors import InputError
from onnxdoc.graph.index import Graph, Value
from onnxdoc.precision.histogram import Histogram
from onnxdoc.progress import Progress
from onnxdoc.protos import Array
from onnxdoc.verification.accuracy import Cases
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import RunError, Runner
from onnxdoc.verification.samples.dataset import Dataset

_HELD_OUT_SHARE, _MOST_HELD_OUT, _TUNING_SAMPLES, _AVERAGED_SAMPLES = 8, 32, 4, 16
# Of each inner tensor of a held-out sample, so many elements are kept to plot the drift by layer.
_PLOTTED_ELEMENTS = 4096
# About so many of a tensor's elements, over all samples, go into its histogram.
_COUNTED_ELEMENTS = 1 << 20


def thinned(array: Array) -> Array:
    return array.ravel()[:: array.size // _PLOTTED_ELEMENTS | 1]


def _spread(number: int, size: int, offset: float) -> set[int]:
    return {int((at + offset) * size / number) for at in range(number)}


class Observation:
    """`values` are measured. `results` are kept for the samples that are put aside."""

    def __init__(
        self, part: Runnable, values: Iterable[Value], results: list[str], folder: Path
    ) -> None:
        self.histograms: dict[str, Histogram] = defaultdict(Histogram)
        self.held_out, self.tuning = Cases(folder / "held-out"), Cases(folder / "tuning")
        """The tuning samples are among those that were measured."""
        self.measured = 0
        self.means: dict[str, Array] = {}
        """Of each channel, for the tensors that a Conv or a Gemm reads."""
        self._results, weights = results, part.index.model.weights
        scopes: dict[Graph, dict[str, None]] = defaultdict(dict)
        values = list(values)
        self._averaged = {
            v.name
            for v in values
            if any(n.op in ("Conv", "Gemm") and not slot for n, slot in v.uses)
        }
        for value in values:
            scopes[value.graph][value.name] = None
        self._names = {name for names in scopes.values() for name in names}
        main = list(scopes.pop(part.index.graph, {}) | dict.fromkeys(results))
        self._run = Runner(part.model(main), weights, lenient=True, optimize=True, repeated=True)
        self._branches = []
        for graph, names in scopes.items():
            with suppress(RunError):
                self._branches.append(Runner(part.model(list(names), graph), weights, lenient=True))

    def read(self, data: Dataset, plotted: list[str], progress: Progress) -> None:
        """Raises InputError if the model does not run on a sample."""
        number = min(max(data.size // _HELD_OUT_SHARE, min(data.size // 2, 2)), _MOST_HELD_OUT)
        held_out, tuning = _spread(number, data.size, 0.99), _spread(_TUNING_SAMPLES, data.size, 0)
        elements = max(_COUNTED_ELEMENTS // data.size, _PLOTTED_ELEMENTS)
        stride = max(data.size // _AVERAGED_SAMPLES, 1)
        for at, sample in enumerate(data.read()):
            progress(f"Calibrating on {data.noun} {at + 1} of {data.size}")
            try:
                found = self._run(sample)
            except RunError as error:
                raise InputError(
                    f"The model does not run on {data.noun} {at + 1} of the calibration data: {error}"
                ) from error
            expected = {name: found[name] for name in self._results}
            if at in held_out:
                self.held_out.add(sample, {n: thinned(found[n]) for n in plotted} | expected)
                continue
            if at in tuning:
                self.tuning.add(sample, expected)
            self._count(found, elements)
            if self.measured % stride == 0:
                self._average(found, self.measured // stride)
            for run in self._branches:
                with suppress(RunError):  # the sample is for the other branch
                    self._count(run(sample), elements)
            self.measured += 1

    def close(self) -> None:
        """Free the sessions, before those of the quantized model are opened."""
        del self._run, self._branches

    def _average(self, found: Tensors, before: int) -> None:
        for name in found.keys() & self._averaged:
            if (array := found[name]).size:
                mean = array.reshape(*array.shape[:2], -1).mean(2, dtype=np.float32).mean(0)
                self.means[name] = (self.means.get(name, 0) * before + mean) / (before + 1)

    def _count(self, found: Tensors, elements: int) -> None:
        for name in found.keys() & self._names:
            self.histograms[name].add(found[name], elements)
