"""Runs two whole models side by side, and weighs what that shows."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from onnx import ModelProto

from onnxdoc.evidence import Rung, Status
from onnxdoc.graph.index import Node, Value
from onnxdoc.text import count, listing
from onnxdoc.verification.changes import Change, changes, estimated_elements
from onnxdoc.verification.comparator import CandidateError, Comparator, Record
from onnxdoc.verification.detections import aligned, heads_of
from onnxdoc.verification.difference import FLOAT32_TOLERANCE, tolerance_for
from onnxdoc.verification.interface import plugins_differ
from onnxdoc.verification.matching import Tally, selects_boxes
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.adapter import Run, Tensors, emulation
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.quantized import rounds, with_rounding_moved
from onnxdoc.verification.runtime.runner import ONNXRUNTIME, REFERENCE, RunError, Runner
from onnxdoc.verification.runtime.wide_floats import SIGNAL_SLOTS, with_transforms_in_float64
from onnxdoc.verification.stage import Stage
from onnxdoc.verification.unspecified import left_open, without_unspecified

_PROBE_ELEMENTS = 1 << 25
_SESSION_BYTES_PER_NODE, _WORTH_CLOSING = 4096, 64 << 20


class Comparison:
    """`proven` names values whose rewrite was shown to be right in another way."""

    def __init__(
        self, reference: Reference, candidate: Stage, proven: Collection[str] = ()
    ) -> None:
        self._reference, self._candidate, self._proven = reference, candidate, proven
        old, new = reference.index, candidate.index
        self._changes = list(changes(old.graph, new.graph))
        self._seams = [v for each in self._changes if each.old is old.graph for v in each.seams]
        self._old, self._new = Runnable(old), Runnable(new)
        self._heads = heads_of(old, *(each.index for each in candidate.history))
        if candidate.is_redefined and self._old.plugins:
            self._changes, self._seams = [], []
        if not self._old.blocked.isdisjoint(self._seams):
            self._old, self._new = Runnable(old, stand_ins=True), Runnable(new, stand_ins=True)
        self._tolerance = reference.tolerance or tolerance_for(old, new)
        self.is_blurred_by_rounding = False
        shared = {v.name for v in new.graph.values.values() if v not in self._new.blocked}
        # An adapter works new outputs out from old ones that the candidate may no longer have.
        returned = {value.name for value in old.outputs} if candidate.adapters else set()
        self._old_results = [v.name for v in self._old.results() if v.name in shared | returned]
        self._unmatched = len(self._old.results()) - len(self._old_results)
        if part := [name for each in candidate.adapters for name in each.reads]:
            self._old_results = [v.name for v in self._new.results()]
            self._unmatched = 0
        added = [v.name for v in new.outputs if candidate.adapters and v.name in shared]
        self._results = list(dict.fromkeys([n for n in self._old_results if n in shared] + added))
        # An NMS may well find nothing, and then its inputs are what shows a change before it.
        fed = [v for head in heads_of(old) for v in head.node.inputs if v and not v.is_constant]
        self._head_inputs = {value.name for value in fed}
        reachable = [
            v for v in (*self._seams, *fed) if v not in self._old.blocked and v.name in shared
        ]
        self._probes = _affordable(
            [v for v in dict.fromkeys(reachable) if v not in self._old.stand_ins]
        )
        models = [new] if part else [old, *(each.index for each in candidate.history)]
        self._tally = Tally(self._results if selects_boxes(*models) else ())
        self._objection: str | None = None
        self._adapted = [
            name for each in candidate.adapters for name in each.inner if name in shared
        ]

    def verdict(self) -> Rung:
        if not self._results:
            plugins = _operators(self._old.plugins)
            return Rung(Status.INCONCLUSIVE, f"nothing can be computed without {plugins}")
        runner, comparator, samples = self._prepared()
        records, ran = comparator.run(samples)
        if not ran:
            raise RunError("it refuses the inputs that the new interface implies")
        errors = {name: records[name].absolute for name in self._results if name in records}
        doubts = [*self._doubts(records), *self._compare_subgraphs(records, samples)]
        self.is_blurred_by_rounding = self._may_be_rounding(records.values())
        if self._objection:
            return Rung(Status.FAILED, self._objection, errors)
        detections = f"; {self._tally}" * bool(self._tally.images)
        if mismatch := self._mismatch(records):
            return Rung(Status.FAILED, mismatch + detections, errors)
        if doubt := self._loss(records, errors) or next(iter(doubts), None):
            return Rung(Status.INCONCLUSIVE, doubt, errors)
        shapes = len({tuple(array.shape for array in each.values()) for each in samples})
        detail = count(ran, "given sample" if self._reference.samples else "sample")
        detail += f" of {count(shapes, 'shape')} in {runner.name}"
        if runner.changes:
            detail += f", the original with {listing(runner.changes)}"
        if comparator.candidate.name == REFERENCE != runner.name:
            detail += f" against {REFERENCE}"
        detail += f", largest difference {max(errors.values(), default=0):.2g}"
        return Rung(Status.PASSED, detail + "".join(self._caveats(records)) + detections, errors)

    def _prepared(self) -> tuple[Runner, Comparator, list[Tensors]]:
        wanted = list(dict.fromkeys([*self._old_results, *self._probes]))
        own = list(dict.fromkeys([*self._results, *self._probes, *self._adapted]))

        @cache
        def beside(runner: Runner) -> Comparator:
            return self._comparator(runner, partial(self._old.model, wanted), self._new.model(own))

        def run_candidate(runner: Runner, samples: list[Tensors]) -> None:
            # Whether it is at fault is open until the original has run.
            with suppress(CandidateError):
                beside(runner).candidate.run_ahead(samples)

        runner, samples = self._reference.prepare(
            self._old, wanted, self._candidate, alongside=run_candidate
        )
        known = self._run_ahead(runner, samples)
        beside(runner).candidate.run_ahead(samples)
        return runner, replace(beside(runner), observe=self._observed, known=known), samples

    def _run_ahead(self, runner: Runner, samples: list[Tensors]) -> dict[int, Tensors]:
        """Where its results take less room than the original, that is closed before the other opens."""
        index, known = self._old.index, dict[int, Tensors]()
        room = index.model.weights.total_bytes + _SESSION_BYTES_PER_NODE * len(index.nodes)
        if room < _WORTH_CLOSING:
            return known
        run = emulation(runner, self._candidate.adapters)
        for sample in samples:
            with suppress(RunError):
                known[id(sample)] = results = run(sample)
                room -= sum(array.nbytes for array in results.values())
            if room < 0:
                return known
        runner.close()
        return known

    def _observed(self, expected: Tensors, actual: Tensors) -> Tensors:
        for adapter in self._candidate.adapters:
            is_given = bool(self._reference.samples)
            self._objection = self._objection or adapter.objection(expected, is_given)
        # A fix keeps the order of the rows, and another model need not.
        return self._tally.add(
            expected, actual, self._tolerance if self._candidate.is_patched else None
        )

    def _needs_detections(self, records: dict[str, Record]) -> bool:
        """Whether some change can only be seen in them."""
        if not self._candidate.is_patched:
            return True
        added = set(self._results) - set(self._old_results)
        unseen = {v.name for v in self._seams if not records.get(v.name, Record()).is_evidence}
        return bool((added | unseen) - set(self._proven)) and not (added and self._proven)

    def _compare_subgraphs(self, records: dict[str, Record], samples: list[Tensors]) -> list[str]:
        """Add the records of each changed subgraph, and return the doubts that are left."""
        nested, doubts = [each for each in self._changes if each.old.owner], []
        found = self._subgraph_records(nested, samples) if nested else {}
        records |= found
        for change in nested:
            names = (f"{change.old.path}/{value.name}" for value in change.seams)
            own = [found[name] for name in names if name in found]
            if any(each.mismatch for each in own) or not any(each.is_evidence for each in own):
                doubts.append(f"the change in {change.old.path} could not be shown to match")
        return doubts

    def _may_be_rounding(self, records: Collection[Record]) -> bool:
        old, new = self._old.index, self._new.index
        return (
            (rounds(old.by_op) or tolerance_for(old, new) > FLOAT32_TOLERANCE)
            and any(record.mismatch or record.chaotic for record in records)
            and not any(record.structural for record in records)
            and not (self._old.plugins or any(change.old.owner for change in self._changes))
        )

    def _mismatch(self, records: dict[str, Record]) -> str | None:
        for name, record in records.items():
            counts = self._candidate.is_patched or self._is_result(name)
            if record.mismatch and counts and (record.structural or not self._candidate.is_lossy):
                return f"'{name}' {record.mismatch}"
        return None

    def _loss(self, records: dict[str, Record], errors: dict[str, float]) -> str | None:
        if not (self._candidate.is_lossy and any(each.mismatch for each in records.values())):
            return None
        cosine = min((records[name].cosine for name in errors), default=1)
        samples = "the given" if self._reference.samples else "made-up"
        return (
            f"a lossy fix moved the outputs by up to {max(errors.values(), default=0):.2g} "
            f"(cosine similarity {cosine:.4f}) on {samples} samples"
        )

    def _caveats(self, records: dict[str, Record]) -> Iterator[str]:
        if any(record.noisy for record in records.values()):
            yield ", within what the original differs from itself"
        if self._old.plugins:
            yield f"; compared up to the inputs of {_operators(self._old.plugins)}"
        emulated = (n for each in self._candidate.history for n in Runnable(each.index).emulated)
        if names := _operators([*self._old.emulated, *emulated]):
            yield f"; {names} ran as a NumPy reference that follows NVIDIA's source, not as the plugin itself"
        yield from (f"; {each} were not compared" for each in left_open(self._old.index))
        if not self._outputs_move(records) and self._seams:
            yield "; the outputs barely depend on the inputs, so the rewritten parts were compared"

    def _is_result(self, name: str) -> bool:
        return name in self._results or name.rpartition("[")[0] in self._results

    def _outputs_move(self, records: dict[str, Record]) -> bool:
        judged = (name for name in records if self._is_result(name) or name in self._head_inputs)
        return any(records[name].is_sensitive for name in judged)

    def _doubts(self, records: dict[str, Record]) -> list[str]:
        doubts = []
        if self._tally.is_empty and self._needs_detections(records):
            doubts.append(f"{self._tally}, which proves nothing; try real images (--inputs)")
        differ = plugins_differ(self._old.plugins, self._new.plugins)
        if self._unmatched or (differ and not self._candidate.is_redefined):
            doubts.append("the models differ in a plugin, which cannot be run here")
        if not any(self._is_result(name) for name in records):
            doubts.append("no output could be compared")
        chaotic = [name for name, each in records.items() if each.chaotic and self._is_result(name)]
        doubts += [
            f"'{n}' differs, but the original also differs widely from itself" for n in chaotic
        ]
        outputs_move = self._outputs_move(records)
        for value in self._seams:
            record = records.get(value.name, Record())
            direct = record.is_evidence if self._candidate.is_patched else record.is_sensitive
            if value in self._old.blocked:
                doubts.append(
                    f"the change at '{value.name}' lies after a plugin, and cannot be run"
                )
            elif not direct and not outputs_move and value.name not in self._proven:
                doubts.append(
                    f"the results match, but on these samples neither they nor '{value.name}' "
                    "show anything; try real samples (--inputs)"
                )
        return doubts

    def _subgraph_records(self, group: list[Change], samples: list[Tensors]) -> dict[str, Record]:
        """The samples may never reach a branch, so it is run on its own, with as many others as run."""
        wanted = [f"{each.old.path}/{value.name}" for each in group for value in each.seams]
        old = self._old.with_scopes({each.old: each.old.path for each in group}, wanted)
        new = self._new.with_scopes({each.new: each.old.path for each in group}, wanted)
        try:
            runner = Runner(old, self._reference.index.model.weights, lenient=True)
            records, ran = self._comparator(runner, lambda: old, new).run(samples)
            if ran == len(samples) or len(group) == 1:
                return records
        except RunError:
            pass
        except CandidateError:
            if self._candidate.is_patched and len(group) == 1:
                raise
        halves = (group[: len(group) // 2], group[len(group) // 2 :]) if len(group) > 1 else ()
        return {
            n: each for half in halves for n, each in self._subgraph_records(half, samples).items()
        }

    def _comparator(
        self, runner: Runner, old: Callable[[], ModelProto], new: ModelProto
    ) -> Comparator:
        adapters = self._candidate.adapters
        old_weights, new_weights = (each.index.model.weights for each in (self._old, self._new))
        lenient = runner.name != ONNXRUNTIME or not self._candidate.is_patched
        try:
            candidate = Runner(new, new_weights, lenient=lenient)
        except RunError as error:
            raise CandidateError(str(error)) from error

        @cache
        def variant(change: Callable[[ModelProto], ModelProto] | None) -> Run:
            model = change(old()) if change else old()
            return emulation(
                Runner(model, old_weights, lenient=True, optimize=not change), adapters
            )

        changed: list[Callable[[ModelProto], ModelProto]] = []
        if self._old.index.nodes_of(*SIGNAL_SLOTS):
            changed.append(with_transforms_in_float64)
        if rounds(self._old.index.by_op):
            shares = (FLOAT32_TOLERANCE, -FLOAT32_TOLERANCE)
            changed += [partial(with_rounding_moved, share=share) for share in shares]
        variants = [partial(variant, change) for change in (None, *changed)]
        outputs = {value.name for value in self._new.index.outputs}
        original = emulation(runner, adapters)
        return Comparator(original, candidate, variants, self._tolerance, outputs, self._aligned)

    def _aligned(self, expected: Tensors, actual: Tensors) -> tuple[Tensors, Tensors]:
        expected, actual = without_unspecified(self._old.index, expected, actual)
        return aligned(self._heads, self._candidate.adapters, expected, actual, self._tolerance)


def _operators(nodes: Iterable[Node]) -> str:
    return listing(dict.fromkeys(node.proto.op_type for node in nodes))


def _affordable(seams: list[Value]) -> list[str]:
    """As many inner values as memory allows, smallest first."""
    names: list[str] = []
    total = 0
    # onnxruntime cannot hand over types that NumPy lacks, such as bfloat16.
    returnable = [v for v in seams if v.dtype is None or v.dtype.isbuiltin == 1]
    for value in sorted(returnable, key=estimated_elements):
        total += estimated_elements(value)
        if names and total > _PROBE_ELEMENTS:
            break
        names.append(value.name)
    return names
