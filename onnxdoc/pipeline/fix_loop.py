"""Fix, check again, and repeat; then verify, and roll back whichever fix is to blame."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnxdoc import protos
from onnxdoc.diagnosis.diagnose import by_severity
from onnxdoc.diagnosis.finding import Finding, FixKind, Severity
from onnxdoc.errors import CannotFixError, InputError
from onnxdoc.evidence import Rung, Status, not_run
from onnxdoc.graph.index import Node
from onnxdoc.pipeline.job import Job
from onnxdoc.pipeline.policy import Policy
from onnxdoc.results import Accuracy
from onnxdoc.surgery.patch import Patch
from onnxdoc.surgery.step import Step, after
from onnxdoc.text import count, first_line
from onnxdoc.verification.parity import compare
from onnxdoc.verification.stage import Stage

MAX_ROUNDS = 50
# A rule that has been wrong this often is not tried again.
MAX_ROLLBACKS_PER_RULE = 16
# A fix that leaves its own finding standing is not applied for ever.
_MAX_REPEATS = 4


@dataclass(frozen=True)
class Repair:
    stage: Stage
    remaining: list[Finding]
    rolled_back: list[Finding]
    parity: Rung
    fp32_layers: Sequence[str] = ()
    """After a conversion to FP16: the layers that stay in FP32."""
    refused: Mapping[Hashable, str] = field(default_factory=dict)
    """The fixes that a later loop need not try again."""
    accuracy: Accuracy | None = None
    scales: Mapping[str, float] = field(default_factory=dict)
    """After a calibration: what a cache is to hold."""

    @property
    def is_invalid(self) -> bool:
        return any(each.invalid and each.severity is Severity.ERROR for each in self.remaining)


@dataclass
class _Round:
    """A stage, its findings, and the steps that lead to the next stage."""

    stage: Stage
    findings: list[Finding]
    steps: Sequence[Step] = ()


class FixLoop:
    def __init__(self, job: Job, policy: Policy, refused: Mapping[Hashable, str] = {}) -> None:
        self._job, self._policy, self._progress = job, policy, job.progress
        # One pool for the whole run, so that a swept name never comes back with another meaning.
        self._names = protos.Names(job.original.index.model.proto.graph)
        self._rounds = list[_Round]()
        self._refused = dict(refused)
        self._rolled_back: list[Finding] = []
        self._rollbacks: Counter[str] = Counter()

    def run(self, first: Sequence[Finding] | None = None) -> Repair:
        """`first` takes the place of the rules' findings in the first round."""
        start = self._job.original
        self._rounds = [self._diagnosed(start) if first is None else _Round(start, list(first))]
        parity = not_run("no fix was applied, so the model is unchanged")
        # Exact fixes are verified first, before a lossy one blurs the comparison.
        for lossy in (False, True):
            verified = len(self._rounds) - 1
            while True:
                self._advance(lossy)
                if len(self._rounds) - 1 == verified:
                    break
                verdict = compare(self._job.reference, self._rounds[-1].stage)
                if verdict.status is not Status.FAILED:
                    parity = verdict
                    break
                self._roll_back(verified)
        last = self._rounds[-1]
        remaining = by_severity(self._left_standing(each) for each in last.findings)
        return Repair(last.stage, remaining, self._rolled_back, parity, refused=self._refused)

    def _diagnosed(self, stage: Stage) -> _Round:
        self._progress("Checking the fixed model" if stage.previous else "Checking the model")
        return _Round(stage, self._job.diagnose(stage))

    def _advance(self, lossy: bool) -> None:
        while len(self._rounds) <= MAX_ROUNDS and (steps := self._plan(lossy)):
            current = self._rounds[-1]
            self._progress(f"Applying {count(len(steps), 'fix', 'fixes')}")
            try:
                stage = after(current.stage, steps, self._names)
            except MemoryError:
                raise
            except Exception:
                self._blame(current.stage, steps, lambda _: None)
                continue
            current.steps = steps
            self._rounds.append(self._diagnosed(stage))

    def _plan(self, lossy: bool) -> list[Step]:
        """Steps that do not overlap. One that changes the opset or the interface goes alone."""
        repeats = Counter(_key(step.finding) for past in self._rounds[:-1] for step in past.steps)
        steps: list[Step] = []
        postponed: list[Finding] = []
        interface: list[Finding] = []
        claimed: set[object] = set()
        entered: set[Node] = set()
        superseded: set[Node] = set()
        for finding in sorted(self._rounds[-1].findings, key=_turn):
            if steps and _urgency(finding) != _urgency(steps[0].finding):
                break
            waits = _kind(finding) is FixKind.LOSSY and not lossy and _urgency(finding) >= 0
            if waits or not self._policy.permits(finding):
                continue
            if repeats[_key(finding)] >= _MAX_REPEATS:
                self._refused.setdefault(_key(finding), "the fix did not remove the problem")
            if self._refusal(finding) or not claimed.isdisjoint(finding.subjects):
                continue
            if _kind(finding) is FixKind.INTERFACE:
                if _urgency(finding) >= 0:
                    interface.append(finding)
                elif not steps and (step := self._write(finding)):
                    return [step]
            elif step := self._write(finding):
                if step.edits.postponed:
                    postponed.append(replace(finding, fix=step.edits.postponed))
                elif (
                    claimed.isdisjoint(claims := step.edits.claims)
                    and superseded.isdisjoint(step.edits.entered)
                    and entered.isdisjoint(step.edits.superseded)
                ):
                    steps.append(step)
                    entered |= step.edits.entered
                    superseded |= step.edits.superseded
                    claimed.update(claims, finding.subjects)
        for finding in () if steps else (*interface, *postponed):
            if step := self._write(finding):
                return [step]
        return steps

    def _write(self, finding: Finding) -> Step | None:
        stage = self._rounds[-1].stage
        scope = finding.subjects[0].graph if finding.subjects else stage.index.graph
        first = finding.subjects[0] if finding.subjects else None
        stem = (first.proto.name or first.op) if isinstance(first, Node) else finding.rule
        patch = Patch(scope, self._job.context.target, self._names, stem)
        assert finding.fix and finding.fix.rewrite
        try:
            finding.fix.rewrite(patch)
        except CannotFixError as error:
            self._refused[_key(finding)] = str(error)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            self._reject(finding, f"it crashed ({type(error).__name__}: {first_line(error)})")
        else:
            return Step(finding, patch.edits)
        return None

    def _roll_back(self, verified: int) -> None:
        self._progress("Finding the fix that changed the results")

        def mismatch(stage: Stage) -> str | None:
            verdict = compare(self._job.reference, stage)
            return verdict.detail if verdict.status is Status.FAILED else None

        span = verified + 1, len(self._rounds) - 1
        first_bad = bisect_left(self._rounds, True, *span, key=lambda r: bool(mismatch(r.stage)))
        del self._rounds[first_bad:]
        self._blame(self._rounds[-1].stage, self._rounds[-1].steps, mismatch)

    def _blame(
        self, stage: Stage, steps: Sequence[Step], fault: Callable[[Stage], str | None]
    ) -> None:
        """Bisect a failing round, rejecting each step that spoils the good ones before it."""
        before = len(self._rolled_back)
        good: list[Step] = []
        pending = [list(steps)]
        while pending:
            group = [step for step in pending.pop() if not self._refusal(step.finding)]
            if not group:
                continue
            try:
                reason = fault(after(stage, good + group, self._names))
            except MemoryError:
                raise
            except Exception as error:
                reason = f"it broke the graph ({first_line(error)})"
            if reason is None:
                good += group
            elif len(group) == 1:
                self._reject(group[0].finding, reason)
            else:
                pending += [group[len(group) // 2 :], group[: len(group) // 2]]
        if len(self._rolled_back) == before:
            for step in steps:
                self._reject(step.finding, "the results did not match on every try")

    def _reject(self, finding: Finding, reason: str) -> None:
        self._refused[_key(finding)] = f"the fix was rolled back: {reason}"
        self._rollbacks[finding.rule] += 1
        self._rolled_back.append(self._left_standing(finding))

    def _refusal(self, finding: Finding) -> str | None:
        if _key(finding) in self._refused:
            return self._refused[_key(finding)]
        if self._rollbacks[finding.rule] >= MAX_ROLLBACKS_PER_RULE:
            return "too many of this rule's fixes were rolled back"
        return None

    def _left_standing(self, finding: Finding) -> Finding:
        if not self._policy.permits(finding):
            return finding.detached()
        reason = self._refusal(finding) or f"the fix loop stopped after {MAX_ROUNDS} rounds"
        # A change that the user asked for and did not get must fail the run.
        severity = Severity.ERROR if finding.fix and finding.fix.requested else finding.severity
        return replace(finding, fix=None, no_fix=reason, severity=severity).detached()


def _kind(finding: Finding) -> FixKind | None:
    return finding.fix.kind if finding.fix else None


def _urgency(finding: Finding) -> int:
    """Only fixes of one urgency share a round, the lowest first."""
    return finding.fix.last_resort - finding.fix.redefines if finding.fix else 0


def _turn(finding: Finding) -> tuple[int, int]:
    """Outer scopes go first, since their fixes may remove the inner ones."""
    depth = len(list(finding.subjects[0].graph.lineage())) if finding.subjects else 1
    return _urgency(finding), depth


def _key(finding: Finding) -> Hashable:
    """Identifies a problem across rounds. Outputs stand for nodes, whose names may repeat."""
    places = tuple(
        (each.graph.path, *(each.proto.output if isinstance(each, Node) else [each.name]))
        for each in finding.subjects
    )
    return finding.rule, places or finding.message


def joined(earlier: Rung, later: Rung) -> Rung:
    """The parity of two steps, of which each was compared with the model before it."""
    if earlier.status is Status.NOT_RUN:
        return later
    status = later.status if earlier.status is Status.PASSED else earlier.status
    is_repeat = status is later.status and later.detail in earlier.detail
    return Rung(
        status,
        earlier.detail if is_repeat else f"{earlier.detail}; then {later.detail}",
        later.errors,
    )


def continued(base: Stage, later: Stage) -> Stage:
    """The later stage, whose history began at the base's model."""
    stage = base
    for each in later.history[1:]:
        stage = replace(
            each,
            adapters=(*base.adapters, *each.adapters),
            applied=(*base.applied, *each.applied),
            previous=stage,
            is_lossy=base.is_lossy,
        )
    return stage
