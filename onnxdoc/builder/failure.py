"""Picks the cause out of a failed build, as `explain` does from a log."""

import re
from dataclasses import dataclass

from onnxdoc.builder.process import Transcript
from onnxdoc.diagnosis.finding import Severity
from onnxdoc.diagnosis.log import Facts, Log
from onnxdoc.logs.interpretation import interpret
from onnxdoc.logs.wording import gist
from onnxdoc.target.target import Target

_EXHAUSTED = re.compile(
    r"std::bad_alloc|bad allocation|Cannot allocate memory|No space left on device"
)
_LIMITS = {
    "9": "TensorRT was killed, as when memory runs out",
    "24": "it reached the limit on CPU time",
    "25": "it reached the limit on a file's size",
}


@dataclass(frozen=True)
class Failure:
    rule: str
    message: str
    help: str
    node: str = ""
    depends_on_sizes: bool = False
    """Whether another profile might build."""
    is_sure: bool = True
    """False if the fault may lie in sizes that were only guessed."""
    is_from_parser: bool = False
    signature: str = ""
    """The id that `explain` gives to the message."""
    cause: "Failure | None" = None
    """The builder's own failure, if this one says more."""

    @property
    def summary(self) -> str:
        return self.message.partition(": ")[0]


def machine_fault(transcript: Transcript, counts_memory: bool) -> str | None:
    """A disk, the memory or a limit that stopped the worker. A replay may instead be given up."""
    if faults := transcript.messages("machine"):
        return f"a temporary file cannot be written ({faults[0]})"
    if transcript.of("built") or not counts_memory:
        return None
    errors = [each["message"] for each in transcript.of("log") if each["is_error"]]
    words = [*errors, *transcript.messages("exception"), transcript.abrupt_end or ""]
    if found := _EXHAUSTED.search(" ".join(words + transcript.messages("parse_error"))):
        return f"it ran out of {'disk space' if 'space' in found[0] else 'memory'} ({found[0]})"
    if signal := re.match(r"crashed with status -(9|24|25)\b", transcript.abrupt_end or ""):
        return _LIMITS[signal[1]]
    return None


def failure_of(transcript: Transcript, workspace_mib: int | None, builder: Target) -> Failure:
    if transcript.abrupt_end:
        hung = transcript.abrupt_end.startswith("did not finish")
        return Failure(
            "build-timeout" if hung else "build-crashed",
            transcript.abrupt_end,
            "Allow more time with --timeout." if hung else "Check the plugins and the free memory.",
        )
    lines, errors = _as_log(transcript), transcript.of("parse_error")
    log = Log("<build>", builder, True, Facts(tool="onnxdoc", workspace_mib=workspace_mib))
    findings = interpret(log, ["\n".join(lines)]).findings
    cause = next((each for each in findings if each.severity is Severity.ERROR), None)
    if cause and cause.rule == "workspace-too-small":
        message = f"ran out of workspace: {cause.message.rstrip('.')}"
        return Failure(cause.rule, message, cause.help, signature=cause.rule)
    if not errors and log.seen("no-driver") and (cause is None or cause.rule == "no-driver"):
        advice = "TensorRT-RTX 1.4 does this for INT8; use a GPU or a later version."
        return Failure("build-failed", "wants a GPU to build this model", advice, is_sure=False)
    words = gist(lines[cause.lines[0] - 1]) if cause else ""
    words = "it gives no reason" if words in ("", "false") else words
    is_known = cause is not None and cause.rule != "unknown-error"
    return Failure(
        "build-failed",
        f"cannot {'parse' if errors else 'build'} the model: {words}",
        f"{cause.message} {cause.help}" if cause and is_known else _advice(bool(errors)),
        errors[0]["node"] if errors else "",
        depends_on_sizes=not errors,
        is_from_parser=bool(errors),
        signature=cause.rule if cause else "",
    )


def _advice(is_from_parser: bool) -> str:
    if is_from_parser:
        return "Rewrite the node, or leave it out of the engine."
    return "Check the findings above and the profile; the cause is in TensorRT's own words."


def _as_log(transcript: Transcript) -> list[str]:
    """The parser's own errors hold all that its logger said, with the node."""
    if errors := transcript.of("parse_error"):
        text = "In node 0 with name: {node} and operator: {op} ({function}): {code}: {message}"
        return [f"[E] {line}" for line in text.format(**errors[0]).splitlines()]
    marked = [
        ("[E]" if each["is_error"] else "[W]", each["message"]) for each in transcript.of("log")
    ]
    marked += [("[E]", message) for message in transcript.messages("exception")]
    return [f"{mark} {line}" for mark, text in marked for line in text.splitlines() if line.strip()]
