"""Reads an error that no signature lists, by the first reader that can."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from onnxdoc.kit import Log, Reading, Sighting, Signature
from onnxdoc.kit.logs import ErrorParts, Fault, Stage, parts_of

from ._advice import REBUILD, TRY_TRTEXEC, first_try, worded
from ._assertions import from_assertion
from ._closings import from_closing
from ._conditions import CONDITIONS
from ._error_classes import DOING, from_tensorrt
from ._exceptions import MISTAKES, OF_FILES, OF_IMPORTS
from ._remedies import demand, instruction
from ._stages import stage_of
from ._surroundings import SURROUNDINGS
from ._tools import from_tool
from ._topics import TOPICS, Topic
from .compiling import from_compiler
from .libraries import library_not_loaded
from .shapes import sizes_assumed

_CODE_ONLY = re.compile(r"[=!<>]=|\|\||\(\)|^!")
_OF_SIZES = re.compile(r"shape|dimension|dims\b|volume", re.IGNORECASE)
_NODE_NAMES = re.compile(r"(?<!\S)/\S*|ForeignNode\[[^}]*")
_NOT_LOADED = re.compile(
    r"(?:not? (?:be )?(?:find|found|load|open|locate)|(?:unable|failed) to (?:load|open|find)|missing)"
    r".{0,200}\.(?:dll|so)\b|\.(?:dll|so)\b.{0,60}(?:not (?:be )?(?:found|loaded)|missing)"
    r"|open shared object",
    re.IGNORECASE,
)
_GIVES_REASON = re.compile(r"\[Hint: |: cannot |No such file|Permission denied|Caused by")
_UNMARKED = re.compile(r"(?!\[?\d|[IWEF]\d{4}|\[(?!Hint)|[A-Z]{4})")
_REASON_FOLLOWS, _REASON_PRECEDES = 6, 2
_LACKS = ("bad-path", "missing-library", "out-of-memory", "plugin-not-registered")
# Their advice is for a whole class of errors.
_BROAD = (
    "unknown-error",
    "program-error",
    "llm-failed",
    "torch-conversion",
    "provider-failed",
    "polygraphy-refused",
    "triton-request",
    "calibration-failed",
    "export-failed",
)


def _first_topic(topics: list[Topic], parts: ErrorParts, stage: Stage | None) -> Reading | None:
    reason = _NODE_NAMES.sub("", parts.reason.removeprefix(parts.layer))
    words = f"{parts.kind} {parts.source.rpartition('/')[2]} {reason}"
    topic = next((each for each in topics if each.words.search(words)), None)
    if topic is None:
        return None
    start = f"An error{DOING[stage] if stage else ''} concerns {topic.subject}"
    return worded(topic.id, topic.fault, start, parts, topic.help)


def _may_explain_check(topic: Topic) -> bool:
    return topic.fault is not Fault.MODEL and topic.id != "refit-refused"


def _by_topic(parts: ErrorParts, seen: Sighting, stage: Stage | None) -> Reading | None:
    """A node's name may hold any word, and so may the text of an ordinary Python mistake."""
    raised = parts.exception.rpartition(".")[2].removesuffix("Error")
    if "op" in seen.fields or (raised in MISTAKES and raised != "Value"):
        return None
    if reading := from_compiler(parts, seen):
        return reading
    if _NOT_LOADED.search(parts.reason):
        return library_not_loaded(seen.text)
    if raised in OF_FILES + OF_IMPORTS:
        return None
    # In a failed check of TensorRT's own, a word is only part of a variable's name.
    is_own_check = parts.condition and (
        parts.code == 2 or (parts.code == 1 and _CODE_ONLY.search(parts.condition))
    )
    topics = [each for each in TOPICS if not is_own_check or _may_explain_check(each)]
    # The advice for a model is about its ONNX form, which these tools have not made yet.
    if parts.exception and not seen.before.keys().isdisjoint(("in-torch-converter", "in-exporter")):
        topics = [each for each in topics if each.fault is not Fault.MODEL]
    reading = _first_topic(topics, parts, stage)
    # Once the engine is built, its profile is a given.
    if reading and reading.id == "profile-refused" and stage is Stage.RUN:
        advice = (
            "Select a profile, and give each input a shape between its min and max; or build the "
            "engine again with a wider one."
        )
        return replace(reading, fault=Fault.PROGRAM, help=advice)
    return reading


def _by_condition(parts: ErrorParts, seen: Sighting) -> Reading | None:
    """A converter's calls are not the program's, so those are left to the reader of its errors."""
    known = next((each for each in CONDITIONS if each.words.search(seen.text)), None)
    if known is None or "torch_tensorrt" in seen.text:
        return None
    is_parsers = known.fault is Fault.PROGRAM and "op" in seen.fields
    return None if is_parsers else worded(known.id, known.fault, known.subject, parts, known.help)


def _rest(seen: Sighting) -> list[str]:
    """The lines after an error's first that may be more of it."""
    return list(takewhile(_UNMARKED.match, seen.after[:_REASON_FOLLOWS]))


def _topics_of(lines: Iterable[str], seen: Sighting, stage: Stage | None) -> Iterator[Reading]:
    """Reads each line as though it were the error."""
    for line in lines:
        if reading := _by_topic(parts_of(line), replace(seen, text=line), stage):
            yield reading


def _by_next_lines(seen: Sighting, stage: Stage | None) -> Reading | None:
    """Bazel, Paddle and others announce an error, and give its reason further down."""
    reasons = filter(_GIVES_REASON.search, _rest(seen))
    return next(_topics_of(reasons, seen, stage), None)


def _by_earlier_lines(seen: Sighting, stage: Stage | None) -> Reading | None:
    """A program's function says what it lacks, with no level, and then its caller gives up."""
    unmarked = takewhile(_UNMARKED.match, reversed(seen.earlier[-_REASON_PRECEDES:]))
    return next((each for each in _topics_of(unmarked, seen, stage) if each.id in _LACKS), None)


def _with_own_words(reading: Reading, parts: ErrorParts, seen: Sighting) -> Reading:
    # A library's exception is a sentence, of which a topic has read only one word.
    is_broad = reading.id in _BROAD or bool(parts.exception and not parts.code)
    step = instruction(parts.reason, _rest(seen) if is_broad else [])
    if is_broad and not step:
        step = demand(parts.reason)
    return replace(reading, help=f"{step} Failing that: {reading.help}") if step else reading


def _by_structure(seen: Sighting, log: Log) -> Reading:
    parts, stage = parts_of(seen.text), stage_of(seen, log)
    reading = (
        from_assertion(parts, seen)
        or _by_condition(parts, seen)
        or _by_topic(parts, seen, stage)
        or ("op" not in seen.fields and from_closing(parts))
        or from_tensorrt(parts, seen, log, stage)
        or from_tool(parts, seen, log)
        or _first_topic(SURROUNDINGS, parts, stage)
        or _by_next_lines(seen, stage)
        or _by_earlier_lines(seen, stage)
    )
    # After its own builds onnxdoc finds the nodes itself, and gives its own advice.
    if reading is None or log.facts.tool == "onnxdoc":
        place = f" at a {seen.fields['op']} node" if seen.fields.get("op") else ""
        advice = "Read the lines around it; --verbose shows more."
        if stage in (Stage.PARSE, Stage.BUILD):
            advice += " 'onnxdoc check' tells whether the model is at fault."
        elif stage is Stage.LOAD:
            advice += f" Most often another version or GPU built the engine. {REBUILD}"
        elif stage is Stage.RUN:
            advice += f" Check the input shapes and the buffers. {TRY_TRTEXEC}"
        elif stage is None:
            advice += (
                " If trtexec builds and runs the model, the fault is in the program; if it fails "
                "on a stock model too, 'onnxdoc env' checks the installation."
            )
        start = f"An error that onnxdoc does not know{place or (DOING[stage] if stage else '')}"
        reading = worded("unknown-error", None, start, parts, advice)
    elif (
        _OF_SIZES.search(seen.text)
        and stage in (Stage.PARSE, Stage.BUILD)
        and (assumed := sizes_assumed(seen))
    ):
        reading = assumed
    elif reading.fault is Fault.TENSORRT:
        reading = replace(reading, help=first_try(log) + reading.help)
    elif reading.fault is Fault.MODEL and seen.fields.get("op"):
        reading = replace(
            reading,
            message=reading.message.replace("the model", f"the {seen.fields['op']} node", 1),
        )
    if reading.role is None and log.facts.tool != "onnxdoc":
        reading = _with_own_words(reading, parts, seen)
    is_general = reading.is_general or reading.id == "program-error"
    return replace(reading, stage=reading.stage or stage, is_general=is_general)


SIGNATURES = [Signature("unknown-error", (), read=_by_structure)]
