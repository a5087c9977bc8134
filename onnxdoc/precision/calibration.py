"""INT8 from data: measure the tensors, choose scales and layers, and say what is lost."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from onnxdoc import protos
from onnxdoc.analysis import counting, fp16, int8
from onnxdoc.analysis.int8 import LEVELS, Site
from onnxdoc.diagnosis.finding import Finding, Fix
from onnxdoc.errors import CannotFixError
from onnxdoc.graph.index import Node, Value
from onnxdoc.precision.observation import Observation, thinned
from onnxdoc.precision.qdq import quantize
from onnxdoc.precision.sensitivity import Switchboard, fewest_in_float
from onnxdoc.progress import Progress
from onnxdoc.results import Accuracy
from onnxdoc.surgery.patch import Patch
from onnxdoc.surgery.step import Step, after
from onnxdoc.target.target import Target
from onnxdoc.text import count
from onnxdoc.verification.accuracy import RelativeErrors, judged
from onnxdoc.verification.matching import selects_boxes
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import Runner
from onnxdoc.verification.samples.dataset import Dataset
from onnxdoc.verification.stage import Stage
from onnxdoc.verification.tasks import Tasks

_RANKING_SAMPLES = 2
# Samples that the search did not see err a little more.
_MARGIN = 0.95


@dataclass(frozen=True)
class Plan:
    request: Finding
    """The finding that asked for INT8."""
    method: str
    max_drift: float | None
    kept: Collection[Node]
    every_tensor: bool
    """A cache needs a scale for each tensor, and Q/DQ nodes only for some."""
    writes_nodes: bool
    """False if the Q/DQ nodes only stand for a cache, to measure its effect."""


@dataclass(frozen=True)
class Calibrated:
    stage: Stage
    scales: dict[str, float]
    """For a cache: without the tensors that must not be rounded."""
    accuracy: Accuracy


class Calibration:
    def __init__(self, stage: Stage, target: Target, plan: Plan, progress: Progress) -> None:
        self._stage, self._target, self._plan, self._progress = stage, target, plan, progress
        self._part = part = Runnable(stage.index)
        self._sites = list(int8.sites(stage.index))
        self._layers = [site for site in self._sites if site.is_layer]
        self._judged = judged(part)
        self._outputs = [v.name for v in part.results() if v.dtype is not None and v.producer]
        self._results = list(dict.fromkeys(self._outputs + self._judged))
        self._floats: dict[Node, str] = {}
        self._scales: dict[str, float] = {}

    def run(self, data: Dataset, folder: Path) -> Calibrated:
        """Raises CannotFixError if nothing can be quantized, and RunError if a model does not run."""
        self._leave_by_structure()
        main, self._seen = self._stage.index.graph, self._observation(folder)
        inputs = {s.node.label: s.values[0] for s in self._layers if s.node not in self._floats}
        plotted = {label: v.name for label, v in inputs.items() if v.graph is main and v.producer}
        self._seen.read(data, list(plotted.values()), self._progress)
        self._seen.close()
        if not self._plan.writes_nodes:
            self._seen.means.clear()
        self._choose_scales()
        stage = self._quantized()
        accuracy = self._accuracy(stage, data, plotted)
        limit = self._plan.max_drift
        if limit and max(accuracy.errors.values(), default=0) > limit:
            # A trial cannot take a corrected bias back, and the result must be what was tried.
            self._seen.means.clear()
            self._leave_sensitive(self._quantized(), limit)
            stage = self._quantized()
            accuracy = self._accuracy(stage, data, plotted)
        return Calibrated(stage, self._cached_scales(), accuracy)

    def _leave(self, nodes: Iterable[Node], reason: str) -> None:
        self._floats |= {node: reason for node in nodes if node not in self._floats}

    def _chosen(self) -> list[Site]:
        layers = {site.node for site in self._layers} - self._floats.keys()
        if not layers:
            reason = next(iter(self._floats.values()), "it has no Conv, Gemm or MatMul")
            raise CannotFixError(f"no layer can be quantized, as {reason}")
        return int8.in_use(self._sites, layers)

    def _leave_by_structure(self) -> None:
        counters = counting.nodes(self._stage.index)
        for node in (site.node for site in self._layers):
            if node in self._plan.kept:
                self._leave([node], "--keep-fp32 names it")
            elif node in counters:
                self._leave([node], "it computes positions or coordinates")
            elif any(g.owner and g.owner.op != "If" for g in node.graph.lineage()):
                self._leave([node], "it is in a loop, whose steps cannot be measured")
            elif not self._part.blocked.isdisjoint(node.inputs):
                self._leave([node], "it follows a plugin that cannot be run here")

    def _observation(self, folder: Path) -> Observation:
        values = [value for site in self._chosen() for value in site.values]
        values += [part for value in values for part in int8.parts_of(value)]
        if self._plan.every_tensor:
            values += self._stage.index.graph.values.values()
        floats = (v for v in values if fp16.is_retypable(v) and not v.is_literal)
        runnable = [value for value in floats if value not in self._part.blocked]
        return Observation(self._part, runnable, self._results, folder)

    def _choose_scales(self) -> None:
        self._progress("Choosing the scales")
        histograms = self._seen.histograms
        self._peaks = {name: each.peak for name, each in histograms.items()}
        ranges = {name: each.range(self._plan.method) for name, each in histograms.items()}
        # Any scale is exact for a tensor that was always zero.
        scales = {name: (size or 1) / LEVELS for name, size in ranges.items()}
        for site in self._layers:
            if site.lacking(scales):
                self._leave([site.node], "no sample reaches it")
            for small, large in filter(None, map(self._mixed, site.values)):
                self._leave(
                    [site.node], f"it reads '{small.name}' beside the far larger '{large.name}'"
                )
        self._sites = [
            site
            for site in self._sites
            if not site.lacking(scales) and not any(map(self._mixed, site.values))
        ]
        self._scales = int8.with_shared_scales(self._chosen(), scales)

    def _mixed(self, value: Value) -> tuple[Value, Value] | None:
        return int8.mixed_ranges(value, self._peaks)

    def _quantized(self) -> Stage:
        """The opset may have to rise first, which takes rounds of its own."""
        self._progress("Writing the Q/DQ nodes")
        chosen, stage = self._chosen(), self._stage
        names, request = protos.Names(stage.index.graph.proto), self._plan.request
        layers = count(sum(site.is_layer for site in chosen), "layer")
        done = f"quantize {layers} to INT8, with scales by {self._plan.method}"
        finding = replace(request, fix=Fix.in_precision("int8", done))
        while True:
            made_by = {(n.graph.path, n.output.name): n for n in stage.index.nodes if n.results}
            own = [s._replace(node=made_by[s.node.graph.path, s.node.output.name]) for s in chosen]
            patch = Patch(stage.index.graph, self._target, names, "int8")
            quantize(own, self._scales, patch, self._seen.means)
            if not (first := patch.edits.postponed):
                # Q/DQ nodes add no tensor that is worth a word on its cost.
                return replace(
                    after(stage, [Step(finding, patch.edits)], names), makers=stage.makers
                )
            assert first.rewrite
            first.rewrite(patch := Patch(stage.index.graph, self._target, names, "opset"))
            stage = after(stage, [Step(replace(request, fix=first), patch.edits)], names)

    def _leave_sensitive(self, quantized: Stage, limit: float) -> None:
        chosen, seen = self._chosen(), self._seen
        board = Switchboard(quantized.index, chosen, self._judged)
        ranking = list(islice(seen.tuning, _RANKING_SAMPLES))
        sensitive = fewest_in_float(
            [site.node for site in chosen if site.is_layer],
            lambda layer: board.error({layer}, ranking),
            lambda layers: all(
                board.error(layers, cases) <= _MARGIN * limit
                for cases in (seen.held_out, seen.tuning)
            ),
            self._progress,
        )
        self._leave(sensitive, f"in INT8 it takes the drift past {limit:g}")

    def _accuracy(self, stage: Stage, data: Dataset, plotted: dict[str, str]) -> Accuracy:
        self._progress("Comparing INT8 with float")
        index, seen = stage.index, self._seen
        inner = [
            n for n in dict.fromkeys(plotted.values()) if n not in self._results and seen.held_out
        ]
        model = Runnable(index).model(self._results + inner)
        run = Runner(model, index.model.weights, optimize=True, repeated=True)
        errors, drift = RelativeErrors(), RelativeErrors()
        tasks = Tasks(self._outputs, selects_boxes(index))
        for sample, expected in seen.held_out or seen.tuning:
            actual = run(sample)
            errors.add(self._judged, expected, actual)
            drift.add(inner, expected, {name: thinned(actual[name]) for name in inner})
            tasks.add(expected, actual)
        by_tensor = drift.by_name()
        return Accuracy(
            method=self._plan.method,
            samples=seen.measured,
            held_out=len(seen.held_out),
            noun=data.noun,
            preparation=data.remark,
            int8_layers=len(self._layers) - len(self._floats),
            float_layers={node.label: reason for node, reason in self._floats.items()},
            errors=errors.by_name() if errors.shows_something else {},
            largest_differences=dict(errors.absolute),
            agreements=list(tasks.agreements()),
            drift_by_layer={layer: by_tensor[n] for layer, n in plotted.items() if n in by_tensor},
        )

    def _cached_scales(self) -> dict[str, float]:
        """TensorRT runs a layer in float if a tensor of it has no scale."""
        needed = {value for site in self._chosen() for value in site.values}
        left = {
            v for s in self._layers if s.node in self._floats for v in (*s.values, s.node.output)
        }
        left |= {value for value in self._stage.index.values() if self._mixed(value)}
        left |= {v for node in counting.nodes(self._stage.index) for v in node.results}
        names = {value.name for value in left - needed}
        return {name: scale for name, scale in self._scales.items() if name not in names}
