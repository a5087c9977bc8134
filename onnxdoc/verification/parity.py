"""The parity rung: does a model compute what the original does?"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
from onnx import ModelProto

from onnxdoc.errors import InputError
from onnxdoc.evidence import Rung, Status
from onnxdoc.model.adapter import Adapter, Run, Tensors, emulation
from onnxdoc.model.index import Graph, Index, Value
from onnxdoc.model.inputs import dynamic_inputs, is_shape_input
from onnxdoc.model.profile import Profile
from onnxdoc.model.protos import Array
from onnxdoc.progress import Progress, silent
from onnxdoc.text import count, listing
from onnxdoc.verification.changes import Change, changes, estimated_elements
from onnxdoc.verification.compare import FLOAT32_TOLERANCE, tolerance_for
from onnxdoc.verification.extraction import Runnable
from onnxdoc.verification.interface import interface_mismatch, plugins_differ
from onnxdoc.verification.piecewise import pieces
from onnxdoc.verification.precise import SIGNAL_SLOTS, with_transforms_in_float64
from onnxdoc.verification.quantized import rounds, with_rounding_moved
from onnxdoc.verification.runner import ONNXRUNTIME, REFERENCE, RunError, Runner
from onnxdoc.verification.sampler import Sampler, plan_sizes
from onnxdoc.verification.trial import CandidateError, Record, Trial
from onnxdoc.verification.validity import checker_complaint

_PROBE_ELEMENTS = 1 << 25
_PIECEWISE_SAMPLES = 2
_GROSS_ERROR = 0.1


@dataclass(frozen=True)
class Candidate:
    index: Index
    profile: Profile = field(default_factory=dict)
    adapters: Sequence[Adapter] = ()
    is_lossy: bool = False
    is_patched: bool = True
    """It came from patches, so a name that both models have means the same in both."""
    previous: "Candidate | None" = None
    """The model as it was one round of patches earlier."""


@dataclass(frozen=True)
class Reference:
    """The original model, and what the user said about its inputs."""

    index: Index
    samples: Sequence[Tensors] = ()
    pins: Mapping[str, Array] = field(default_factory=dict)
    progress: Progress = silent

    def compare(self, candidate: Candidate) -> Rung:
        self.progress("Comparing the models in onnxruntime")
        if not candidate.adapters and (fault := interface_mismatch(self.index, candidate.index)):
            return Rung(Status.FAILED, fault)
        complaint = checker_complaint(candidate.index.model) if candidate.is_patched else None
        if complaint and not checker_complaint(self.index.model):
            return Rung(Status.FAILED, f"the result is not valid ONNX ({complaint})")
        try:
            comparison = _Comparison(self, candidate)
            verdict = comparison.verdict()
        except CandidateError as error:
            return Rung(Status.FAILED, f"the new model does not run ({error})")
        except RunError as error:
            advice = "" if self.samples else "; real samples (--inputs) may help"
            return Rung(Status.INCONCLUSIVE, f"the original does not run ({error}){advice}")
        if comparison.is_blurred_by_rounding and candidate.previous and not candidate.is_lossy:
            with suppress(RunError):
                return self._piece_by_piece(candidate, verdict)
        return verdict

    def _piece_by_piece(self, candidate: Candidate, whole: Rung) -> Rung:
        """Settle a comparison that rounding has blurred, one round of patches at a time."""
        self.progress("Comparing each rewritten part")
        rounds_of_patches = [candidate]
        while previous := rounds_of_patches[0].previous:
            rounds_of_patches.insert(0, previous)
        outputs = [value.name for value in self.index.outputs]
        samples = self.prepare(Runnable(self.index), outputs, replace(candidate, adapters=()))[1]
        samples, names = samples[:_PIECEWISE_SAMPLES], set()
        for old, new in pairwise(rounds_of_patches):
            if adapters := new.adapters[len(old.adapters) :]:
                step = replace(new, adapters=adapters, previous=None)
                if Reference(old.index, samples).compare(step).status is not Status.PASSED:
                    return whole
                for adapter in adapters:
                    samples = adapter.convert_samples(samples)
                continue
            for piece in pieces(old.index, new.index, samples, tolerance_for(self.index)):
                if piece.gap.is_float and piece.gap.typical > _GROSS_ERROR:
                    return Rung(
                        Status.FAILED, f"'{piece.name}' {piece.gap.description}", whole.errors
                    )
                if not piece.matches:
                    return whole
                names.add(piece.name)
        if not names:
            return whole
        return Rung(
            Status.PASSED,
            f"{count(len(names), 'rewritten value')} compared one by one on the original's own "
            f"values; rounding compounds to a difference of {max(whole.errors.values()):.2g}",
            whole.errors,
        )

    def cases(self, candidate: Candidate) -> list[tuple[Tensors, Tensors]]:
        """Inputs for the candidate, inside its profile, with what the original makes of them."""
        part = Runnable(self.index)
        runner, samples = self.prepare(part, [v.name for v in part.results()], candidate, True)
        run = emulation(runner, candidate.adapters)
        shaped = {v.name for v in dynamic_inputs(candidate.index)} & candidate.profile.keys()
        inside = [
            sample
            for sample in samples
            if all(candidate.profile[name].holds(sample[name].shape) for name in shaped)
        ]
        if not inside:
            raise RunError("no sample lies within the profile")
        return [(sample, run(sample)) for sample in inside]

    def prepare(
        self, part: Runnable, wanted: list[str], candidate: Candidate, profile_only: bool = False
    ) -> tuple[Runner, list[Tensors]]:
        """A runner for the original, and samples for the candidate's interface."""
        inputs = [*self.index.inputs, *part.stand_ins]
        planner = plan_sizes(inputs, candidate.index, candidate.adapters, candidate.profile)
        sampler = Sampler(inputs, planner, {**self._shape_values(candidate.profile), **self.pins})
        runner = Runner(part.model(wanted), self.index.model.weights, lenient=True)
        if not self.samples:
            samples = sampler.made_up(runner, profile_only=profile_only)
        else:
            try:
                samples = sampler.completed(self.samples, runner)
            except RunError as error:
                raise InputError(f"The model does not run on the given inputs: {error}") from error
        for adapter in candidate.adapters:
            samples = adapter.convert_samples(samples)
        return runner, samples

    def _shape_values(self, profile: Profile) -> Tensors:
        return {
            value.name: np.array(profile[value.name].opt, value.dtype).reshape(
                (-1,) * (value.rank or 0)
            )
            for value in self.index.inputs
            if value.name in profile
            and is_shape_input(value)
            and value.size == len(profile[value.name].opt)
        }


class _Comparison:
    def __init__(self, reference: Reference, candidate: Candidate) -> None:
        self._reference, self._candidate = reference, candidate
        old, new = reference.index, candidate.index
        self._changes = list(changes(old.graph, new.graph))
        self._seams = [v for each in self._changes if each.old is old.graph for v in each.seams]
        self._old, self._new = Runnable(old), Runnable(new)
        if not self._old.blocked.isdisjoint(self._seams):
            self._old, self._new = Runnable(old, stand_ins=True), Runnable(new, stand_ins=True)
        self._tolerance = tolerance_for(old, new)
        self.is_blurred_by_rounding = False
        shared = {v.name for v in new.graph.values.values() if v not in self._new.blocked}
        # An adapter works new outputs out from old ones that the candidate may no longer have.
        returned = {value.name for value in old.outputs} if candidate.adapters else set()
        self._old_results = [v.name for v in self._old.results() if v.name in shared | returned]
        self._unmatched = len(self._old.results()) - len(self._old_results)
        added = [v.name for v in new.outputs if candidate.adapters and v.name in shared]
        self._results = list(dict.fromkeys([n for n in self._old_results if n in shared] + added))
        reachable = [v for v in self._seams if v not in self._old.blocked and v.name in shared]
        self._probes = _affordable([v for v in reachable if v not in self._old.stand_ins])

    def verdict(self) -> Rung:
        plugins = listing(dict.fromkeys(node.proto.op_type for node in self._old.plugins))
        if not self._results:
            return Rung(Status.INCONCLUSIVE, f"nothing can be computed without {plugins}")
        wanted = list(dict.fromkeys([*self._old_results, *self._probes]))
        runner, samples = self._reference.prepare(self._old, wanted, self._candidate)
        trial = self._trial(runner, wanted, None, None)
        records, ran = trial.run(samples)
        if not ran:
            raise RunError("it refuses the inputs that the new interface implies")
        errors = {name: records[name].absolute for name in self._results if name in records}
        largest = max(errors.values(), default=0)
        doubts = self._doubts(records)
        for change in self._changes:
            if change.old.owner:
                found = self._subgraph_records(change, samples)
                records |= {f"{change.old.path}/{name}": each for name, each in found.items()}
                differs = any(each.mismatch for each in found.values())
                if differs or not any(each.is_evidence for each in found.values()):
                    doubts.append(f"the change in {change.old.path} could not be shown to match")

        self.is_blurred_by_rounding = (
            (rounds(self._old.index.model.proto) or self._tolerance > FLOAT32_TOLERANCE)
            and any(record.mismatch or record.chaotic for record in records.values())
            and not any(record.structural for record in records.values())
            and not (self._old.plugins or any(change.old.owner for change in self._changes))
        )
        inner = {name for name in records if not self._is_result(name)}
        for name, record in records.items():
            counts = self._candidate.is_patched or name not in inner
            if record.mismatch and counts and (record.structural or not self._candidate.is_lossy):
                return Rung(Status.FAILED, f"'{name}' {record.mismatch}", errors)
        if self._candidate.is_lossy and any(record.mismatch for record in records.values()):
            doubts = [f"a lossy fix moved the outputs by up to {largest:.2g}"]
        if doubts:
            return Rung(Status.INCONCLUSIVE, doubts[0], errors)

        shapes = len({tuple(array.shape for array in each.values()) for each in samples})
        detail = f"{count(ran, 'given sample' if self._reference.samples else 'sample')}"
        detail += f" of {count(shapes, 'shape')} in {runner.name}"
        if trial.candidate.name == REFERENCE != runner.name:
            detail += f" against {REFERENCE}"
        detail += f", largest difference {largest:.2g}"
        if any(record.noisy for record in records.values()):
            detail += ", within what the original differs from itself"
        if plugins:
            detail += f"; compared up to the inputs of {plugins}"
        if not self._outputs_move(records) and self._seams:
            detail += (
                "; the outputs barely depend on the inputs, so the rewritten parts were compared"
            )
        return Rung(Status.PASSED, detail, errors)

    def _is_result(self, name: str) -> bool:
        return name in self._results or name.rpartition("[")[0] in self._results

    def _outputs_move(self, records: dict[str, Record]) -> bool:
        return any(each.is_sensitive for name, each in records.items() if self._is_result(name))

    def _doubts(self, records: dict[str, Record]) -> list[str]:
        doubts = []
        if self._unmatched or plugins_differ(self._old.plugins, self._new.plugins):
            doubts.append("the models differ in a plugin, which cannot be run here")
        if not any(self._is_result(name) for name in records):
            doubts.append("no output could be compared")
        doubts += [
            f"'{name}' differs, but the original also differs widely from itself"
            for name, record in records.items()
            if record.chaotic and self._is_result(name)
        ]
        outputs_move = self._outputs_move(records)
        for value in self._seams:
            record = records.get(value.name, Record())
            direct = record.is_evidence if self._candidate.is_patched else record.is_sensitive
            if value in self._old.blocked:
                doubts.append(
                    f"the change at '{value.name}' lies after a plugin, and cannot be run"
                )
            elif not direct and not outputs_move:
                doubts.append(
                    f"the results match, but on these samples neither they nor '{value.name}' "
                    "show anything; try real samples (--inputs)"
                )
        return doubts

    def _subgraph_records(self, change: Change, samples: list[Tensors]) -> dict[str, Record]:
        """The samples may never reach a branch, so it is run on its own."""
        wanted = [value.name for value in change.seams]
        try:
            model = self._old.model(wanted, change.old)
            runner = Runner(model, self._reference.index.model.weights, lenient=True)
            return self._trial(runner, wanted, change.old, change.new).run(samples)[0]
        except RunError:
            return {}
        except CandidateError:
            if self._candidate.is_patched:
                raise
            return {}

    def _trial(
        self, runner: Runner, wanted: list[str], old: Graph | None, new: Graph | None
    ) -> Trial:
        adapters = self._candidate.adapters
        old_weights, new_weights = (each.index.model.weights for each in (self._old, self._new))
        lenient = runner.name != ONNXRUNTIME or not self._candidate.is_patched
        try:
            own = wanted if new else list(dict.fromkeys([*self._results, *self._probes]))
            candidate = Runner(self._new.model(own, new), new_weights, lenient=lenient)
        except RunError as error:
            raise CandidateError(str(error)) from error

        @cache
        def variant(change: Callable[[ModelProto], ModelProto] | None) -> Run:
            model = self._old.model(wanted, old)
            model = change(model) if change else model
            return emulation(
                Runner(model, old_weights, lenient=True, optimize=not change), adapters
            )

        changed: list[Callable[[ModelProto], ModelProto]] = []
        if self._old.index.nodes_of(*SIGNAL_SLOTS):
            changed.append(with_transforms_in_float64)
        if rounds(self._old.index.model.proto):
            shares = (FLOAT32_TOLERANCE, -FLOAT32_TOLERANCE)
            changed += [partial(with_rounding_moved, share=share) for share in shares]
        variants = [partial(variant, change) for change in (None, *changed)]
        outputs = {value.name for value in self._new.index.outputs}
        return Trial(emulation(runner, adapters), candidate, variants, self._tolerance, outputs)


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
