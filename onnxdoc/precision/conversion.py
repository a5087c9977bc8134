"""The conversion to FP16 or BF16, from the findings that ask for it to a verified model."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from onnxdoc.analysis import fp16
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.postprocessing import decoding, read_by
from onnxdoc.diagnosis.finding import Finding, Fix, Severity
from onnxdoc.errors import CannotFixError
from onnxdoc.evidence import Rung, Status
from onnxdoc.graph.index import Node, Value
from onnxdoc.precision import ranges
from onnxdoc.precision.assignment import Assigner, connected
from onnxdoc.precision.retyping import Retyper
from onnxdoc.precision.search import culprits
from onnxdoc.text import count
from onnxdoc.verification.fp16_parity import Fp16Comparator
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.adapter import Adapter
from onnxdoc.verification.runtime.runner import RunError
from onnxdoc.verification.stage import Stage
from onnxdoc.verification.validity import checker_complaint

_CHOOSES = "that part chooses among the detections"
_FEWER_CASTS = "that saves casts"


@dataclass(frozen=True)
class Converted:
    stage: Stage
    findings: list[Finding]
    parity: Rung
    fp32_layers: list[str]


class Conversion:
    """The stage's findings say which nodes get which precision. `fp16_io` converts its interface."""

    def __init__(
        self,
        stage: Stage,
        reference: Reference,
        diagnose: Callable[[Stage], list[Finding]],
        fp16_io: bool,
        precision: str = "fp16",
    ) -> None:
        self._precision, self._name, self._narrow = (
            precision,
            precision.upper(),
            fp16.TYPES[precision],
        )
        self._stage, self._diagnose, self._fp16_io = stage, diagnose, fp16_io
        self._findings = findings = diagnose(stage)
        self._reference, self._progress = reference, reference.progress
        self._requests = [each for each in findings if each.fix and each.fix.precision]
        self._whole = next((each for each in self._requests if _asks_for(each, precision)), None)
        self._assigner = Assigner(stage.index, self._whole is not None, self._narrow)
        self._retyper = Retyper(stage.index)
        self._candidates = set(self._assigner.candidates)
        self._named = {
            node for each in self._requests if _asks_for(each, "fp32") for node in _nodes(each)
        }
        self._reasons: dict[Node, str] = {}
        self._boundary: list[Value] = []

    def run(self) -> Converted:
        """Raises CannotFixError if no verified model can be made."""
        self._progress("Measuring the ranges of the tensors")
        try:
            comparator = Fp16Comparator(self._reference, self._stage.profile, self._precision)
            self._keep(self._within(comparator.postprocessing), _CHOOSES)
            # Exporters shift the boxes by their class, far beyond what 16 bits can resolve.
            boxes = [node.input() for node in self._stage.index.nodes_of("NonMaxSuppression")]
            self._keep(self._within(decoding(self._stage.index, boxes)), _CHOOSES)
            if self._narrow == fp16.HALF:  # BF16 has the range of FP32
                self._keep_out_of_range(ranges.measure(comparator.part, comparator.samples))
        except RunError as error:
            raise CannotFixError(
                f"the model does not run, so it cannot be measured ({error})"
            ) from error
        self._keep(
            (node for node in self._candidates if _lies_after_plugin(node, comparator)),
            "it follows a plugin that cannot be run here",
        )
        self._keep(self._assigner.bridges(self._kept), _FEWER_CASTS)
        self._progress(f"Comparing the models in true {self._name}")
        try:
            index, findings, parity = self._settled(comparator)
        except RunError as error:
            raise CannotFixError(f"the {self._name} model does not run ({error})") from error
        if parity.status is Status.FAILED:
            raise CannotFixError(parity.detail)
        if (complaint := checker_complaint(index.model)) and not checker_complaint(
            self._stage.index.model
        ):
            raise CannotFixError(f"the result is not valid ONNX ({complaint})")
        return self._result(index, findings, parity)

    def _settled(self, comparator: Fp16Comparator) -> tuple[Index, list[Finding], Rung]:
        index, findings = self._accepted_by_target()
        drift = comparator.drift(index)
        if drift.error > comparator.tolerance:
            self._search(comparator, drift.description)
            index, findings = self._accepted_by_target()
            drift = comparator.drift(index)
        tally = comparator.detections(index)
        if comparator.has_nms and not tally.nearly_agrees:
            read = (value for node in comparator.postprocessing for value in read_by(node))
            decoders = self._within(decoding(self._stage.index, read))
            self._keep(decoders, f"with its boxes and scores decoded in {self._name}, {tally}")
            index, findings = self._accepted_by_target()
            drift, tally = comparator.drift(index), comparator.detections(index)
        return index, findings, comparator.rung(drift, tally)

    def _within(self, nodes: Iterable[Node]) -> list[Node]:
        """The candidates among these nodes and in their subgraphs."""
        outer = set(nodes)
        return [
            node
            for node in self._assigner.candidates
            if node in outer or any(graph.owner in outer for graph in node.graph.lineage())
        ]

    @property
    def _kept(self) -> set[Node]:
        return self._named | self._reasons.keys()

    def _keep(self, nodes: Iterable[Node], reason: str) -> None:
        for node in nodes:
            if node not in self._named:
                self._reasons.setdefault(node, reason)

    def _keep_out_of_range(self, peaks: dict[Value, float]) -> None:
        unfit = dict(ranges.out_of_range(peaks))
        for value in sorted(unfit, key=peaks.__getitem__, reverse=True):
            peak = peaks[value]
            too_large = f"reaches {peak:.3g}, and FP16 ends at {fp16.LARGEST:.0f}"
            problem = f"stays below {peak:.2g}, where FP16 loses digits" if peak < 1 else too_large
            self._keep(unfit[value], f"'{value.name}' {problem}")
        index = self._stage.index
        if self._fp16_io:
            interface = dict.fromkeys([*index.inputs, *index.outputs])
            self._boundary = [v for v in interface if v.dtype == fp16.SINGLE and v not in unfit]

    def _variant(self, kept: set[Node]) -> Index:
        return Index(self._retyper.retyped(self._assigner.types(kept), self._boundary))

    def _accepted_by_target(self) -> tuple[Index, list[Finding]]:
        """A node that the target refuses in FP16, or misreads, goes back to FP32."""
        known = Counter(each.rule for each in self._findings if each.severity is Severity.ERROR)
        by_label: dict[str, list[Node]] = {}
        for node in self._candidates:
            for label in {node.label, node.layer_name}:
                by_label.setdefault(label, []).append(node)
        while True:
            index = self._variant(self._kept)
            findings = self._diagnose(replace(self._stage, index=index))
            errors = [each for each in findings if each.severity is Severity.ERROR]
            grown = Counter(each.rule for each in errors) - known
            before = len(self._kept)
            for each in errors:
                if each.rule in grown:
                    nodes = [node for label in each.nodes for node in by_label.get(label, ())]
                    self._keep(nodes, f"{self._name} would bring the error {each.rule}")
            if not grown:
                return index, findings
            if len(self._kept) == before:
                raise CannotFixError(f"{self._name} would bring the error {next(iter(grown))}")

    def _search(self, comparator: Fp16Comparator, symptom: str) -> None:
        kept, trials = self._kept, 0
        suspects = [node for node in self._assigner.candidates if node not in kept]

        def passes(more: set[Node]) -> bool:
            nonlocal trials
            trials += 1
            self._progress(f"Looking for the nodes that need FP32 (trial {trials})")
            return (
                comparator.drift(self._variant(kept | more), stop_early=True).error
                <= comparator.tolerance
            )

        if not passes(set(suspects)):
            raise CannotFixError(
                f"in true {self._name}, {symptom}, whichever nodes are kept in FP32"
            )
        found, is_complete = culprits(suspects, passes)
        cut_short = "" if is_complete else " (the search was cut short, so some may not need it)"
        self._keep(found, f"in {self._name} the error exceeds the tolerance{cut_short}")
        if (bridges := self._assigner.bridges(self._kept)) and passes(found.union(bridges)):
            self._keep(bridges, _FEWER_CASTS)

    def _result(self, index: Index, findings: list[Finding], parity: Rung) -> Converted:
        kept = self._kept
        nodes = [node for node in self._assigner.candidates if node in kept]
        if self._whole and len(nodes) == len(self._candidates):
            reason = next(iter(self._reasons.values()), "the other findings say why")
            raise CannotFixError(f"every node needs FP32: {reason}")
        applied = [each for each in self._requests if each is not self._whole]
        template = self._whole or applied[0]
        applied += self._measured_regions(template)
        if self._whole:
            done = f"convert {count(len(self._candidates) - len(nodes), 'node')} to {self._name}"
            done += (
                f", and {count(len(self._boundary), 'input or output', 'inputs and outputs')}"
                * bool(self._boundary)
            )
            applied.insert(0, replace(template, fix=Fix.in_precision(self._precision, done)))
        stage = replace(
            self._stage,
            index=index,
            applied=(*self._stage.applied, *(each.detached() for each in applied)),
            adapters=(*self._stage.adapters, *_adapters(self._boundary)),
            previous=self._stage,
            causes=applied,
        )
        return Converted(stage, findings, parity, [node.layer_name for node in nodes])

    def _measured_regions(self, template: Finding) -> Iterator[Finding]:
        rank = {node: place for place, node in enumerate(self._reasons)}
        measured = [node for node in self._assigner.candidates if node in rank]
        choosing = [node for node in measured if self._reasons[node] == _CHOOSES]
        others = connected(node for node in measured if self._reasons[node] != _CHOOSES)
        for group in filter(None, (choosing, *others)):
            reason = self._reasons[min(group, key=rank.__getitem__)]
            yield replace(
                template,
                message=f"FP32 suits {count(len(group), 'node')}, as {reason}.",
                help="Keep them in FP32.",
                nodes=tuple(node.label for node in group),
                subgraph=group[0].graph.path,
                subjects=tuple(group),
                tensors=(),
                values={},
                fix=Fix.in_precision("fp32", f"keep in FP32, as {reason}"),
            )


def _asks_for(finding: Finding, precision: str) -> bool:
    return finding.fix is not None and finding.fix.precision == precision


def _nodes(finding: Finding) -> list[Node]:
    return [each for each in finding.subjects if isinstance(each, Node)]


def _lies_after_plugin(node: Node, comparator: Fp16Comparator) -> bool:
    outermost = [graph.owner for graph in node.graph.lineage() if graph.owner][-1:] or [node]
    return any(value in comparator.part.blocked for value in outermost[0].outputs)


def _adapters(boundary: list[Value]) -> Iterator[Adapter]:
    for value in boundary:
        if value.is_input:
            yield Adapter.for_input(
                value.name, lambda x: x.astype(np.float16), lambda x: x.astype(np.float32)
            )
        if value.is_output:
            yield Adapter.for_output(value.name, lambda y: y.astype(np.float16))
