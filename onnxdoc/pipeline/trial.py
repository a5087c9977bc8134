"""Repair by trial: tries exact rewrites on the nodes behind a failed build or a misread."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnxdoc.diagnosis.diagnose import by_severity
from onnxdoc.diagnosis.discovery import trial_rewrites
from onnxdoc.diagnosis.finding import Finding, Fix, FixKind, Severity
from onnxdoc.diagnosis.rewrite import Offer
from onnxdoc.evidence import Status
from onnxdoc.graph.index import Node
from onnxdoc.pipeline.engine import LOCATING_BUDGET, EngineJob, Outcome
from onnxdoc.pipeline.fix_loop import FixLoop, Repair, continued, joined
from onnxdoc.pipeline.job import Job
from onnxdoc.pipeline.policy import Policy
from onnxdoc.text import count
from onnxdoc.verification.parity import engine_sides, rebased
from onnxdoc.verification.stage import Stage

RULE = "repair-by-trial"
# How often a rewrite may be followed by another, when its own nodes fail in a new way.
_DEPTH = 2
_MAX_ATTEMPTS = 40  # for one fault
# Bisection has failed to enter a larger subgraph, so its nodes would only use up the time.
_MAX_INNER_NODES = 60


@dataclass(frozen=True)
class State:
    repair: Repair
    outcome: Outcome

    @property
    def faults(self) -> list[Finding]:
        """A stand-in's failure to build is a note, and no fault."""
        return [each for each in self.outcome.findings if each.severity is not Severity.NOTE]

    @property
    def errors(self) -> int:
        return sum(each.severity is Severity.ERROR for each in self.repair.remaining)


class Trial:
    def __init__(self, job: Job, policy: Policy, building: EngineJob) -> None:
        self._job, self._policy, self._building = job, policy, building
        self._deadline = time.monotonic() + building.options.trial_budget
        self._attempts = self._total = 0
        self._serving = {
            rule.id
            for rule in job.selection.rules
            if set(rule.serves) & job.context.requests.keys()
        }

    def run(self, state: State) -> State:
        """Repair one fault after another, until none is left or none can be repaired."""
        given_up: set[tuple[str, ...]] = set()
        while self._time_left > 0:
            open_groups = [
                each for each in state.outcome.suspects if _key(each[-1]) not in given_up
            ]
            if not (state.faults and open_groups):
                break
            self._attempts = 0
            if cured := self._cured(state, open_groups[0], _DEPTH):
                state = cured
            else:
                given_up.add(_key(open_groups[0][-1]))
        return self._explained(state)

    @property
    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _explained(self, state: State) -> State:
        reason = f"none of the rewrites that were tried ({self._total}) helps"
        if self._time_left <= 0:
            reason = "the time for trying rewrites ran out; --trial-budget gives more"
        if not self._total:
            return state
        findings = [replace(each, no_fix=reason) for each in state.outcome.findings]
        return replace(state, outcome=replace(state.outcome, findings=findings))

    def _cured(self, state: State, nodes: Sequence[Node], depth: int) -> State | None:
        """The first rewrite after which this fault is gone, and no new one has come."""
        changed = []
        for findings in self._candidates(state, nodes):
            if self._time_left <= 0 or self._attempts >= _MAX_ATTEMPTS:
                return None
            if not (new := self._attempt(state, findings)):
                continue
            if self._has_moved_on(state, nodes, new):
                return new
            if new.outcome.suspects and _gist(new) != _gist(state):
                changed.append(new)
        for new in changed if depth else ():
            further = self._cured(new, new.outcome.suspects[0], depth - 1)
            if further and self._has_moved_on(state, nodes, further):
                return further
        return None

    def _has_moved_on(self, state: State, nodes: Sequence[Node], new: State) -> bool:
        """Whether what is still wrong lies in other nodes, which were there before."""
        if new.errors > state.errors or _ladder(new.outcome) < _ladder(state.outcome):
            return False
        if not new.faults:
            return True
        old = {_key(node): node.op for node in state.repair.stage.index.nodes}
        elsewhere = old.keys() - {_key(node) for node in nodes}
        left = [group[-1:] if not new.outcome.failure else group for group in new.outcome.suspects]
        is_old = all(_key(n) in elsewhere and old[_key(n)] == n.op for group in left for n in group)
        is_fewer = state.outcome.failure or len(left) < len(state.outcome.suspects)
        return bool(left and is_old and is_fewer)

    def _candidates(self, state: State, nodes: Sequence[Node]) -> Iterator[list[Finding]]:
        """Each rewrite on each node; then on all the nodes that are alike, which may share the fault."""
        inner = [each for node in nodes for each in _inside(node)]
        inner = inner if len(inner) <= _MAX_INNER_NODES else []
        suspects = [node for node in (*reversed(nodes), *inner) if node.op != "Constant"]
        everywhere = state.repair.stage.index
        kinds = dict.fromkeys(map(_kind, suspects))
        alike = [[n for n in everywhere.nodes_of(kind[0]) if _kind(n) == kind] for kind in kinds]
        groups = [*([node] for node in suspects), *(group for group in alike if len(group) > 1)]
        groups.sort(key=lambda group: not _are_all_suspects(group, state))
        for group in groups:
            for offer in trial_rewrites():
                if findings := self._offered(state, offer, group):
                    yield findings

    def _offered(self, state: State, offer: Offer, nodes: Sequence[Node]) -> list[Finding]:
        fault = next((f for f in state.faults if nodes[0].label in f.nodes), state.faults[0])
        findings = []
        for node in nodes:
            fix = offer(node, self._job.context.target)
            if isinstance(fix, Fix) and fix.kind is FixKind.EXACT:
                asked = replace(
                    fix, description=f"{fix.description}, since {fault.message.rstrip('.')}"
                )
                place: dict[str, Any] = {
                    "nodes": (node.label,),
                    "subgraph": node.graph.path,
                    "subjects": (node,),
                }
                help = "No rule knows this fault; the builder asked for the fix."
                findings.append(
                    replace(fault, rule=RULE, help=help, fix=asked, no_fix=None, **place)
                )
        return findings

    def _attempt(self, state: State, findings: list[Finding]) -> State | None:
        """Apply the fixes and those that the rules then ask for, compare, and build."""
        old, job = state.repair, self._job
        self._attempts, self._total = self._attempts + 1, self._total + 1
        job.progress(f"Trying rewrite {self._total}, on {count(len(findings), 'node')}")
        start, reference = (
            Stage(old.stage.index, old.stage.profile),
            rebased(job.reference, old.stage),
        )
        # The requests have been served, and their rules would look for what is no longer there.
        own = replace(
            job, original=start, reference=reference, context=replace(job.context, requests={})
        )
        new = FixLoop(own, replace(self._policy, allow_lossy=False), old.refused).run(findings)
        if not new.stage.applied or new.is_invalid or "does not run" in new.parity.detail:
            return None
        repair = replace(
            old,
            stage=continued(old.stage, new.stage),
            remaining=_left(old, new, self._serving),
            parity=joined(old.parity, new.parity),
        )
        outcome = self._building.run(*engine_sides(job.reference, repair.stage), None)
        tried = State(repair, outcome)
        if _gist(tried) != _gist(state):
            budget = min(LOCATING_BUDGET, self._time_left)
            tried = State(
                repair, self._building.located(outcome, repair.stage, job.progress, budget)
            )
        return tried


def _left(old: Repair, new: Repair, serving: set[str]) -> list[Finding]:
    """What was said of a request or of the conversion to FP16 stands, as neither is made again."""
    settled = serving | {each.rule for each in new.remaining if each.fix and each.fix.precision}
    fresh = [each for each in new.remaining if each.rule not in settled]
    return by_severity([*fresh, *(each for each in old.remaining if each.rule in settled)])


def _ladder(outcome: Outcome) -> int:
    """How far the model got: it parses, it builds."""
    is_built = outcome.build.status is Status.PASSED
    return 2 if is_built else int(not (outcome.failure and outcome.failure.is_from_parser))


def _gist(state: State) -> list[str]:
    return [re.sub(r"[\d.]+", "", each.message) for each in state.faults[:1]]


def _key(node: Node) -> tuple[str, ...]:
    return node.graph.path, *node.proto.output


def _kind(node: Node) -> tuple[str, object, object]:
    types = tuple(value and (value.dtype, value.rank) for value in node.inputs)
    plain = [each for each in node.proto.attribute if not each.HasField("g")]
    return node.op, types, tuple(each.SerializeToString() for each in plain)


def _inside(node: Node) -> list[Node]:
    nodes = (inner for graph in node.subgraphs.values() for inner in graph.nodes)
    return [each for inner in nodes for each in (inner, *_inside(inner))]


def _are_all_suspects(group: Sequence[Node], state: State) -> bool:
    return len(group) > 1 and {*group} <= {nodes[-1] for nodes in state.outcome.suspects}
