"""Picks the cause out of a failed build."""

import re
from dataclasses import dataclass

from onnxdoc.builder.process import Transcript

# With no GPU, TensorRT appends this to failures that have nothing to do with it.
_DRIVER_NOISE = re.compile(
    r"catchCudaError|Cuda Runtime \(In|CUDA driver version|cudaError (35|100)\b"
)
_WORKSPACE = re.compile(
    r"in?suff?icient workspace|sufficient workspace|increas\w+ the workspace", re.I
)
_REQUESTED = re.compile(r"(?:Requested size was|requested size of|Scratch requested:) (\d+)")
_SOURCE_PLACE = re.compile(r"\s*In [\w()]+ at /\S+:\d+")
_PREAMBLE = re.compile(r"^.*?Error Code:? \d+: (?:[\w ]+ \((?P<inner>.*)\)$)?")
_ASSERTION = re.compile(r'^(?:Assertion failed: )?[^"]*&& "([^"]+)"\)?$')
_PARSER_FILLER = re.compile(r"Invalid Node - .*|false")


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

    @property
    def summary(self) -> str:
        return self.message.partition(": ")[0]


def failure_of(transcript: Transcript, workspace_mib: int | None) -> Failure:
    if transcript.abrupt_end:
        hung = transcript.abrupt_end.startswith("did not finish")
        return Failure(
            "build-timeout" if hung else "build-crashed",
            transcript.abrupt_end,
            "Allow more time with --timeout." if hung else "Check the plugins and the free memory.",
        )
    if errors := transcript.of("parse_error"):
        described = [line for error in errors for line in error["message"].splitlines()]
        return Failure(
            "build-failed",
            f"cannot parse the model: {_cause(described)}",
            "Rewrite the node, or leave it out of the engine.",
            errors[0]["node"],
            is_from_parser=True,
        )
    lines = transcript.messages("log")
    requested = [int(size) for line in lines for size in _REQUESTED.findall(line)]
    over_limit = workspace_mib is not None and any(s > workspace_mib << 20 for s in requested)
    if over_limit or (workspace_mib is not None and any(map(_WORKSPACE.search, lines))):
        needed = f"; a layer asked for {-(-max(requested) >> 20)} MiB" if requested else ""
        return Failure(
            "workspace-too-small",
            f"ran out of workspace at {workspace_mib} MiB{needed}",
            "Raise --workspace, or leave it out to allow all of the device's memory.",
        )
    logged = [event["message"] for event in transcript.of("log") if event["is_error"]]
    if logged and all(map(_DRIVER_NOISE.search, logged)):
        advice = "TensorRT-RTX 1.4 does this for INT8; use a GPU or a later version."
        return Failure("build-failed", "wants a GPU to build this model", advice, is_sure=False)
    return Failure(
        "build-failed",
        f"cannot build the model: {_cause(logged + transcript.messages('exception'))}",
        "Check the findings above and the profile; the cause is in TensorRT's own words.",
        depends_on_sizes=True,
    )


def _cause(lines: list[str]) -> str:
    for line in (text.strip().partition("\n")[0] for text in lines):
        if line.strip() and not _DRIVER_NOISE.search(line) and not _PARSER_FILLER.fullmatch(line):
            short = _SOURCE_PLACE.sub("", " ".join(line[:2000].split()))
            short = _ASSERTION.sub(r"\1", short)
            return _PREAMBLE.sub(lambda match: match["inner"] or "", short).strip().rstrip(".?!")
    return "it gives no reason"
