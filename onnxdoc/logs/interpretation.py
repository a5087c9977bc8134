"""Decides how a run ended, and turns its messages into findings."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from onnxdoc.diagnosis.discovery import all_rules, log_knowledge
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.diagnosis.log import Log, Sighting, Stage
from onnxdoc.diagnosis.signature import Clue, Fault, Reading, Role, Signature
from onnxdoc.logs.causes import TENSORRT_MARKS, chosen_causes, is_vague, sums_up
from onnxdoc.logs.clues import narrowed
from onnxdoc.logs.grammar import parts_of
from onnxdoc.logs.scanner import UNKNOWN_ERROR, UNKNOWN_WARNING, Scanner
from onnxdoc.logs.state import State
from onnxdoc.logs.wording import complains, gist, is_of_the_field
from onnxdoc.target.target import Target, parse_version
from onnxdoc.text import count

_SEVERITIES = {Role.CAUSE: Severity.ERROR, Role.RISK: Severity.WARNING}
_STOPPING = (Role.CAUSE, Role.CONSEQUENCE)
_OPTIONAL = re.compile(r"\[\[(.*?)\]\]")
_FIELD = re.compile(r"\{(\w+)\}")
_NEEDED = re.compile(r"cud[an]|cublas|nvinfer|nvrtc|tensorrt|plugin|driver", re.IGNORECASE)
_MAX_NODES = 50
_NODE_FOLLOWS = 8


@dataclass(frozen=True)
class _Readers:
    """What the rules know, beyond a line's own signature."""

    structure: Callable[[Sighting, Log], Reading]
    clues: Sequence[Clue]


@dataclass(frozen=True)
class Interpretation:
    log: Log
    findings: list[Finding]
    """The first cause comes first."""
    is_recognised: bool


def interpret(log: Log, blocks: Iterable[str]) -> Interpretation:
    """`log` may hold facts that are known already. Its version overrules the text's."""
    knowledge = log_knowledge()
    scanner = Scanner(log, knowledge.signatures)
    state = scanner.scan(blocks)
    _adopt_version(log)
    outlived = _outlived(state)
    fatal_from = _decide(state, outlived)
    readers = _Readers(_structure_reader(knowledge.signatures), knowledge.clues)
    read = [(each, _reading(each, log, readers)) for each in log.sightings]
    read = [(s, _gone_past(r) if any(s is each for each in outlived) else r) for s, r in read]
    findings = [*_weighed(read, log, fatal_from, readers)]
    findings += [_finding(each, log) for check in knowledge.checks for each in check(log)]
    rank = list(Severity).index
    findings.sort(key=lambda f: (rank(f.severity), f.values["role"] != Role.REMARK, f.lines[:1]))
    return Interpretation(log, findings, _is_recognised(state, read, scanner.excerpt))


def _structure_reader(signatures: Iterable[Signature]) -> Callable[[Sighting, Log], Reading]:
    """The rules say what the parts of an error mean, in a signature that has no phrase."""
    readers = (each.read for each in signatures if each.id == UNKNOWN_ERROR.id and each.read)
    return next(
        readers, lambda seen, _: Reading(f"{gist(seen.text)}.", "Read the lines before it.")
    )


def _adopt_version(log: Log) -> None:
    facts = log.facts
    if log.has_version or not (facts.version or facts.is_rtx):
        return
    version = parse_version(facts.version) if facts.version else None
    # TensorRT-RTX counts from 1, and no classic log is that old.
    facts.is_rtx = version[0] < 3 if version else True
    name = f"{'rtx' if facts.is_rtx else 'trt'}-{'.'.join(map(str, version))}" if version else "rtx"
    origin = f"going by line {log.fact_lines['version']}" if version else "from the log"
    newest = parse_version("1.7")
    log.target, log.has_version = Target(name, version or newest, facts.is_rtx, origin), True


def _outlived(state: State) -> list[Sighting]:
    """What would have kept a program from starting did not, if TensorRT is at work after it."""
    failures = [each for each in state.log.sightings if each.signature.role in _STOPPING]
    later = {each.signature.role for each in failures if each.last_line > state.worked_at}
    return [
        each
        for each in failures
        if each.signature.stage is Stage.START
        and each.last_line < state.worked_at
        and not _NEEDED.search(each.text)
        # A report may paste one run after another, so an error stands until a cause replaces it.
        and (Role.CAUSE in later or not (later or each.errors))
    ]


def _gone_past(reading: Reading) -> Reading:
    if reading.role is not Role.CAUSE:
        return replace(reading, role=Role.CONTEXT)
    return replace(
        reading, role=Role.RISK, message=f"{reading.message} The program went on after it."
    )


def _decide(state: State, outlived: list[Sighting]) -> int:
    """Set the verdict. The result is the line after which an error stands."""
    log, endings = state.log, state.endings
    last_runs = {each.model: each for each in endings if each.is_declared}
    failure = next((each for each in last_runs.values() if not each.passed), None)
    success = max((each.line for each in endings if each.passed), default=0)
    if failure:
        log.passed, log.verdict_line = False, failure.line
        return max((line for line in state.starts if line < failure.line), default=0)
    errors = [s for s in log.sightings if s.signature.role in _STOPPING and s.last_line > success]
    errors = [s for s in errors if not any(s is each for each in outlived)]
    # After a run that passed, only a message that is known to stop one overturns it.
    if success and not state.is_about_tensorrt:
        errors = [each for each in errors if each.signature is not UNKNOWN_ERROR]
    raised = [each for each in log.sightings if each.errors]
    if errors:
        log.passed, log.verdict_line = False, max(each.last_line for each in errors)
    elif state.traceback_at > max([success, state.worked_at, *(s.last_line for s in raised)]):
        log.passed, log.verdict_line = False, state.traceback_at
    elif success:
        log.passed, log.verdict_line = True, success
    return success


def _reading(sighting: Sighting, log: Log, readers: _Readers) -> Reading:
    signature = sighting.signature
    if signature is UNKNOWN_ERROR:
        reading = readers.structure(sighting, log)
    elif signature is UNKNOWN_WARNING:
        message = (
            f"{count(sighting.count, 'warning')} that onnxdoc does not know, such as: "
            f"{gist(sighting.text)}."
        )
        reading = Reading(message, "A warning does not stop a build.")
    elif signature.read:
        reading = signature.read(sighting, log)
    else:
        fields = sighting.fields | {"gist": gist(sighting.text)}
        reading = Reading(_filled(signature.message, fields), _filled(signature.help, fields))
    follows = any(each in sighting.before for each in signature.follows)
    name = reading.id or signature.id
    role = Role.CONSEQUENCE if follows else reading.role or signature.role
    rules = reading.rules
    if rules is None:
        rules = [name] * (name in all_rules()) + list(signature.rules)
    nodes = reading.nodes or list(sighting.names if "node" in sighting.fields else ())
    stage, fault = reading.stage or signature.stage, reading.fault or signature.fault
    fault = fault or (Fault.MODEL if rules else None)
    if role is Role.CAUSE:
        stage = stage or readers.structure(sighting, log).stage
        if not nodes and fault in (Fault.MODEL, Fault.TENSORRT):
            nodes = _place(sighting, log)
    reading = replace(
        reading,
        id=name,
        role=role,
        rules=rules,
        is_general=reading.is_general or (signature.is_general and name == signature.id),
        flags=reading.flags or signature.flags,
        lines=[*sighting.lines, *reading.lines],
        nodes=nodes[:_MAX_NODES],
        values={"count": sighting.count, **sighting.fields, **reading.values},
        fault=fault,
        stage=stage,
    )
    return narrowed(reading, sighting, log, readers.clues)


def _place(sighting: Sighting, log: Log) -> list[str]:
    """For a line that names no node: its layer, or the node that the parser names just after it."""
    after = (s for s in log.sightings if 0 < s.lines[0] - sighting.lines[0] <= _NODE_FOLLOWS)
    names = [sighting.fields.get("within"), parts_of(sighting.text).layer]
    names += [each.fields.get("node") or each.fields.get("within") for each in after]
    return [name for name in names if name][:1]


def _filled(template: str, fields: dict[str, str]) -> str:
    def optional(part: re.Match[str]) -> str:
        return part[1] if all(fields.get(name) for name in _FIELD.findall(part[1])) else ""

    return _FIELD.sub(
        lambda name: fields.get(name[1], "?")[:200], _OPTIONAL.sub(optional, template)
    )


def _unmarked_reason(consequences: list[Sighting], log: Log, readers: _Readers) -> Finding | None:
    """A complaint with no level, just before the first closing line, if it can be read."""
    if not consequences:
        return None
    first = consequences[0]
    for number, text in reversed([each for each in first.context if each[0] < first.lines[0]]):
        is_seen = any(each.lines[0] <= number <= each.last_line for each in log.sightings)
        if is_seen or not complains(text):
            return None
        seen = replace(
            first, signature=UNKNOWN_ERROR, text=text, fields={}, lines=[number], count=1
        )
        reading = _reading(seen, log, readers)
        if reading.id != UNKNOWN_ERROR.id and reading.role is Role.CAUSE:
            return _finding(reading, log, seen)
    return None


def _weighed(
    read: list[tuple[Sighting, Reading]], log: Log, fatal_from: int, readers: _Readers
) -> Iterator[Finding]:
    causes = [] if log.passed else [(s, r) for s, r in read if r.role is Role.CAUSE]
    standing = [(s, r) for s, r in causes if s.last_line > fatal_from]
    chosen, consequences = chosen_causes(standing, read), []
    for sighting, reading in read:
        stands = any(sighting is each for each, _ in standing)
        if reading.role is Role.CONTEXT:
            continue
        if stands and not any(sighting is each for each in chosen):
            reading = replace(reading, role=Role.RISK if sighting.is_mild else Role.CONSEQUENCE)
        if reading.role is Role.CONSEQUENCE:
            consequences.append(sighting)
        elif reading.role is Role.CAUSE and not stands:
            passed, earlier = "It did not stop the build that passed.", "It is from an earlier run."
            ending = passed if log.passed else earlier
            yield _finding(
                replace(reading, role=Role.RISK, message=f"{reading.message} {ending}"),
                log,
                sighting,
            )
        else:
            yield _finding(reading, log, sighting)
    late = [each for each in consequences if each.last_line > fatal_from]
    if log.passed is False and not chosen:
        closing = (s for s, r in read if sums_up(s, r) and s.last_line > fatal_from)
        reason = _unmarked_reason(late, log, readers)
        yield reason or _without_cause(next(closing, None), late, log, readers)
    elif log.passed is False and late:
        total = sum(each.count for each in late)
        reading = Reading(
            f"{count(total, 'other error line')} only {'follows' if total == 1 else 'follow'} from "
            "the first cause.",
            "Do not search for these.",
            Role.CONSEQUENCE,
            "consequences",
            lines=sorted(line for each in late for line in each.lines),
        )
        yield _finding(reading, log)


def _without_cause(
    closing: Sighting | None, consequences: list[Sighting], log: Log, readers: _Readers
) -> Finding:
    """All that is left is what the closing lines say of the stage."""
    if closing:
        reading = _reading(closing, log, readers)
        return _finding(replace(reading, role=Role.CAUSE), log, closing)
    seen = consequences[0] if consequences else None
    is_warned = any(each.signature.role is Role.RISK for each in log.sightings)
    first = "Act on the warning below first, which may be the cause. " * is_warned
    reading = Reading(
        "The run failed, and the log does not show why.",
        f"{first}Give the whole log, with standard error; --verbose shows more.",
        Role.CAUSE,
        UNKNOWN_ERROR.id,
        lines=seen.lines if seen else [log.verdict_line],
        stage=readers.structure(seen, log).stage if seen else None,
    )
    return _finding(reading, log, seen)


def _finding(reading: Reading, log: Log, sighting: Sighting | None = None) -> Finding:
    assert reading.id and reading.role
    shown = sighting.context if sighting else []
    if sighting and not is_vague(sighting):
        shown = [each for each in shown if each[0] == sighting.lines[0]]
    rules = [reading.id] * (reading.id in all_rules()) if reading.rules is None else reading.rules
    own: dict[str, object] = {
        "role": reading.role,
        "rules": list(rules),
        "flags": list(reading.flags),
    }
    if reading.role is Role.CAUSE:
        own |= {"stage": reading.stage, "fault": reading.fault}
        own["is_known"] = bool(
            sighting and not is_vague(sighting) and sighting.signature.role is Role.CAUSE
        )
    return Finding(
        reading.id,
        _SEVERITIES.get(reading.role, Severity.NOTE),
        reading.message,
        reading.help,
        file=log.name,
        nodes=tuple(reading.nodes),
        values={**reading.values, **own},
        lines=tuple(dict.fromkeys(reading.lines)),
        excerpt=tuple(shown),
    )


def _is_recognised(state: State, read: list[tuple[Sighting, Reading]], excerpt: str) -> bool:
    log = state.log
    is_a_run = (
        log.facts.tool not in (None, "Python") or log.facts.gpu or log.facts.inputs or log.timed
    )
    if (
        state.endings
        or state.traceback_at
        or (state.has_frames and log.passed is False)
        or "[TRT]" in excerpt
        or is_a_run
        or log.kernels
        or log.timings
        or log.engine_layers
    ):
        return True
    is_about_tensorrt = state.is_about_tensorrt or is_of_the_field(excerpt)
    return any(
        is_about_tensorrt or not reading.is_general or TENSORRT_MARKS.search(sighting.text)
        for sighting, reading in read
    )
