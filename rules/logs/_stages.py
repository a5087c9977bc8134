"""Tells the stage at which an error arose."""

import re

from onnxdoc.kit import Log, Sighting
from onnxdoc.kit.logs import Stage, parts_of

# The names of calls, functions and source files. The first stage that fits is taken.
_PLACES = {
    Stage.EXIT: r"~|dealloc|destroy|terminatecommon|cudeleter|unload|::free\b",
    Stage.CALIBRATE: r"calibrat|histogram",
    Stage.LOAD: r"deserializ|archivereader|readarchive|parseplan|readheader|verifyheader|iruntime|runtime\.cpp"
    r"|createexecutioncontext|initializeexecutioncontext",
    Stage.START: r"createinfer|libloader",
    Stage.PARSE: r"import[a-z]|parsenode|parsegraph|onnx|itensor::|inetworkdefinition|network\.cpp add",
    Stage.BUILD: r"builder|optimiz|network\.cpp|graph\w*\.cpp|node\.cpp|tactic|codegen"
    r"|symbolic|shapecompiler|checksanity",
    Stage.RUN: r"executioncontext|enqueue|execute|runner|shapemachine|engine\.cpp|icudaengine|reformat",
}
_PATTERNS = {stage: re.compile(pattern) for stage, pattern in _PLACES.items()}
_RUNNING = re.compile(r"execut|enqueue|engine")
_MYELIN_RUNS = re.compile(r"\[[\w.:]{0,60}(?:exec|Execute)\b")
_NO_ENGINE = re.compile(r"(?:creat|build).*Assertion.{1,20}engine\w* != nullptr", re.IGNORECASE)
_SAME_FAILURE = 30
_SAME_TACTIC = 6


def stage_of(seen: Sighting, log: Log) -> Stage | None:
    parts = parts_of(seen.text)
    places = (parts.call.lower(), f"{parts.source} {parts.function}".lower())
    own = next(
        (s for place in places for s, names in _PATTERNS.items() if names.search(place)), None
    )
    if own is None and _MYELIN_RUNS.search(parts.reason):
        own = Stage.RUN
    if seen.stage is Stage.CALIBRATE and own in (None, Stage.RUN, Stage.EXIT):
        return Stage.CALIBRATE
    if own in (Stage.START, Stage.CALIBRATE, Stage.LOAD):
        return own
    if own in (Stage.BUILD, Stage.RUN) and parts.call.startswith(("IBuilder", "IExecutionContext")):
        return own
    # The builder prepares the same runners that later run the engine.
    is_building = seen.stage is Stage.BUILD or any(
        _NO_ENGINE.search(text) for number, text in seen.context if number > seen.lines[0]
    )
    if own is Stage.RUN and is_building and not _RUNNING.search(" ".join(places)):
        own = Stage.BUILD
    # Only the builder times tactics.
    timed = log.seen("tactic-failed", "no-implementation")
    if any(abs(each.lines[0] - seen.lines[0]) <= _SAME_TACTIC for each in timed):
        return seen.signature.stage or Stage.BUILD
    closing = (
        each.signature.stage
        for each in log.seen(*CLOSING)
        if 0 <= each.lines[0] - seen.lines[0] <= _SAME_FAILURE
    )
    ended = next(closing, None)
    # A program goes on to load an engine that was never built.
    if ended is Stage.LOAD and (
        own in (Stage.PARSE, Stage.BUILD, Stage.EXIT) or "op" in seen.fields
    ):
        ended = None
    # The builder runs kernels to time them, and the parser works out shapes with the builder's code.
    return (
        seen.signature.stage or ended or own or ("op" in seen.fields and Stage.PARSE) or seen.stage
    )


CLOSING = ("start-failed", "parse-failed", "build-failed", "engine-not-loaded", "run-failed")
