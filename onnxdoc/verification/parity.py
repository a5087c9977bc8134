"""The parity rung: does a model compute what the original does?"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

from onnxdoc.analysis import fp16
from onnxdoc.analysis.index import Index
from onnxdoc.cores import meanwhile
from onnxdoc.diagnosis.finding import FixKind
from onnxdoc.evidence import Rung, Status
from onnxdoc.text import count
from onnxdoc.verification.comparator import CandidateError
from onnxdoc.verification.comparison import Comparison
from onnxdoc.verification.detections import NmsCheck, check_replaced_nms, heads_of
from onnxdoc.verification.difference import tolerance_for
from onnxdoc.verification.fp16_parity import Fp16Comparator, rounded_names
from onnxdoc.verification.interface import interface_mismatch
from onnxdoc.verification.piecewise import pieces
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.adapter import Tensors, adapted
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.parts import HUGE_NODES
from onnxdoc.verification.runtime.runner import AllocationError, RunError
from onnxdoc.verification.stage import Stage
from onnxdoc.verification.validity import checker_complaint

_PIECEWISE_SAMPLES = 2
_GROSS_ERROR = 0.1


def compare(reference: Reference, candidate: Stage) -> Rung:
    reference.progress("Comparing the models in onnxruntime")
    if not candidate.is_patched and _rounds_elsewhere(reference.index, candidate.index):
        return _compare_in_true_fp16(reference, candidate)
    verdicts = [_compare_span(*span) for span in spans(reference, candidate)]
    for status in (Status.FAILED, Status.INCONCLUSIVE):
        if found := next((each for each in verdicts if each.status is status), None):
            return found
    if any(map(_is_repair, candidate.history[:-1])):
        repaired = "; a plugin could not run as it was, so its repaired form is the reference"
        return replace(verdicts[-1], detail=verdicts[-1].detail + repaired)
    return verdicts[-1]


def _rounds_elsewhere(original: Index, other: Index) -> bool:
    """Whether the other model is a conversion to FP16, whose overflow onnxruntime would hide."""
    return len(rounded_names(other)) > len(rounded_names(original))


def _compare_in_true_fp16(reference: Reference, candidate: Stage) -> Rung:
    if fault := interface_mismatch(reference.index, candidate.index, any_float=True):
        return Rung(Status.FAILED, fault)
    try:
        precision = "bf16" if fp16.is_converted(candidate.index, "bf16") else "fp16"
        comparator = Fp16Comparator(reference, candidate.profile, precision, candidate.index)
    except RunError as error:
        return Rung(Status.INCONCLUSIVE, f"the original does not run ({error})")
    try:
        return comparator.rung(
            comparator.drift(candidate.index), comparator.detections(candidate.index)
        )
    except RunError as error:
        return Rung(Status.FAILED, f"the {precision.upper()} model does not run ({error})")


def spans(reference: Reference, candidate: Stage) -> list[tuple[Reference, Stage]]:
    """A round that gives a broken node its meaning stands alone, and is the next reference."""
    history = candidate.history
    ends = {at for turn, each in enumerate(history) if each.is_redefined for at in (turn - 1, turn)}
    found = []
    for start, end in pairwise(sorted({0, *ends, len(history) - 1})):
        found.append((rebased(reference, history[start]), _since(history[start : end + 1])))
    return found if ends else [(reference, candidate)]


def rebased(reference: Reference, stage: Stage) -> Reference:
    samples = adapted(list(reference.samples), stage.adapters) if reference.samples else []
    return replace(reference, index=stage.index, samples=samples)


def engine_sides(reference: Reference, candidate: Stage) -> tuple[Reference, Stage]:
    """What an engine is held to: the original, once each of its nodes has a meaning."""
    history = candidate.history
    start = max((turn for turn, each in enumerate(history) if each.is_redefined), default=0)
    return rebased(reference, history[start]), _since(history[start:])


def _since(stages: Sequence[Stage]) -> Stage:
    """The last stage, as if the first were the original."""
    known = len(stages[0].adapters)
    latest = replace(stages[0], adapters=(), previous=None, causes=())
    for stage in stages[1:]:
        latest = replace(stage, adapters=stage.adapters[known:], previous=latest)
    # A node that had a meaning and was given another is bound to move the results.
    return replace(latest, is_lossy=True) if _is_repair(latest) and _ran(stages[0]) else latest


def _is_repair(stage: Stage) -> bool:
    """Whether its round gave a broken node its meaning, as opposed to changing the interface."""
    return stage.is_redefined and all(
        f.fix and f.fix.kind is not FixKind.INTERFACE for f in stage.causes
    )


def _ran(stage: Stage) -> bool:
    return not Runnable(stage.index).plugins


def _compare_span(reference: Reference, candidate: Stage) -> Rung:
    if not candidate.adapters and (fault := interface_mismatch(reference.index, candidate.index)):
        return Rung(Status.FAILED, fault)
    invalidity = partial(_invalidity, reference, candidate)
    is_huge = len(candidate.index.nodes) > HUGE_NODES
    if not is_huge and (failed := invalidity()):
        return failed
    checks = _nms_checks(reference, candidate)
    proven = [n for each in checks or () if each.detections for n in each.head.node.proto.output]
    comparison = Comparison(reference, candidate, proven)
    settle = partial(_settled, reference, candidate, comparison, checks)
    if not is_huge:
        return settle()
    with meanwhile(invalidity) as checked:
        verdict = settle()
        return checked() or verdict


def _invalidity(reference: Reference, candidate: Stage) -> Rung | None:
    complaint = checker_complaint(candidate.index.model) if candidate.is_patched else None
    if complaint and not checker_complaint(reference.index.model):
        return Rung(Status.FAILED, f"the result is not valid ONNX ({complaint})")
    return None


def _settled(
    reference: Reference, candidate: Stage, comparison: Comparison, checks: list[NmsCheck] | None
) -> Rung:
    try:
        verdict = comparison.verdict()
    except CandidateError as error:
        if isinstance(error.__cause__, AllocationError):
            raise MemoryError from error
        return Rung(Status.FAILED, f"the new model does not run ({error})")
    except RunError as error:
        advice = "" if reference.samples else "; real samples (--inputs) may help"
        return Rung(Status.INCONCLUSIVE, f"the original does not run ({error}){advice}")
    if comparison.is_blurred_by_rounding and candidate.previous and not candidate.is_lossy:
        with suppress(RunError):
            verdict = _piece_by_piece(reference, candidate, verdict)
    return _with_nms_checks(verdict, checks)


def _rounds(reference: Reference, candidate: Stage) -> Iterator[tuple[Stage, Stage, list[Tensors]]]:
    """Each round of patches, with samples for the model before it."""
    part = Runnable(reference.index)
    plain = (
        replace(candidate, index=reference.index, adapters=()) if candidate.adapters else candidate
    )
    wanted = [value.name for value in part.results()]
    samples = reference.prepare(part, wanted, plain)[1][:_PIECEWISE_SAMPLES]
    history = candidate.history if candidate.previous else [Stage(reference.index), candidate]
    for old, new in pairwise(history):
        yield old, new, samples
        samples = adapted(samples, new.adapters[len(old.adapters) :])


def _nms_checks(reference: Reference, candidate: Stage) -> list[NmsCheck] | None:
    """None if an NMS was replaced and that could not be tried."""
    heads = heads_of(reference.index, *(each.index for each in candidate.history))
    left = [head.node.proto for head in heads_of(candidate.index)]
    replaced = [
        head.node for head in (*heads_of(reference.index), *heads) if head.node.proto not in left
    ]
    # In a model from elsewhere, the inputs of the NMS may have other names.
    names = {name for node in replaced for name in node.proto.input}
    is_traceable = candidate.is_patched or names <= candidate.index.graph.values.keys()
    if candidate.is_redefined or not replaced or not is_traceable:
        return []
    tolerance = reference.tolerance or tolerance_for(reference.index)
    with suppress(RunError):
        return [
            each
            for old, new, samples in _rounds(reference, candidate)
            for each in check_replaced_nms(old.index, new.index, samples[0], tolerance)
        ]
    return None


def _with_nms_checks(verdict: Rung, checks: list[NmsCheck] | None) -> Rung:
    for each in checks or ():
        if each.mismatch:
            return Rung(
                Status.FAILED, f"on made-up boxes and scores, {each.mismatch}", verdict.errors
            )
    if verdict.status is not Status.PASSED or checks == []:
        return verdict
    if checks is None or not all(each.detections for each in checks):
        doubt = "the NMS could not be tried on scores that pass its threshold"
        return Rung(Status.INCONCLUSIVE, doubt, verdict.errors)
    found = count(sum(each.detections for each in checks), "detection")
    return replace(verdict, detail=f"{verdict.detail}; {found} matched on made-up boxes and scores")


def _piece_by_piece(reference: Reference, candidate: Stage, whole: Rung) -> Rung:
    """Settle a comparison that rounding has blurred, one round of patches at a time."""
    reference.progress("Comparing each rewritten part")
    names = set()
    for old, new, samples in _rounds(reference, candidate):
        if adapters := new.adapters[len(old.adapters) :]:
            step = replace(new, adapters=adapters, previous=None)
            if compare(Reference(old.index, samples), step).status is not Status.PASSED:
                return whole
            continue
        tolerance = reference.tolerance or tolerance_for(reference.index)
        for piece in pieces(old.index, new.index, samples, tolerance):
            if piece.gap.is_float and piece.gap.typical > _GROSS_ERROR:
                return Rung(Status.FAILED, f"'{piece.name}' {piece.gap.description}", whole.errors)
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
