"""What `explain` found, for people."""

from collections.abc import Iterator

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.report.lines import Line
from onnxdoc.report.text_findings import finding_lines, grouped
from onnxdoc.results import ExplainResult
from onnxdoc.text import dims_text

_HEADINGS = ("Cause", "Also in the model", "Worth attention", "Worth knowing", "Harmless")
_STAGES = {
    "start": "starting up",
    "parse": "parsing the model",
    "build": "building the engine",
    "calibrate": "calibrating for INT8",
    "load": "loading the engine",
    "run": "running the engine",
    "exit": "shutting down",
}
_FAULTS = {
    "model": "the model",
    "program": "the calling program",
    "config": "the options or the config",
    "machine": "the machine, or what is installed on it",
    "engine": "the engine's file",
    "tensorrt": "probably TensorRT itself",
}


def explanation_lines(result: ExplainResult) -> Iterator[Line]:
    for label, text in log_facts(result):
        yield [(f"  {label + ':':<12}", "dim"), text]
    for heading in _HEADINGS:
        if members := [each for each in result.findings if _heading(each, result) == heading]:
            yield from [[], [(heading, "bold")]]
            for group in grouped(members):
                yield from finding_lines(group)


def _heading(finding: Finding, result: ExplainResult) -> str:
    if finding.severity is Severity.ERROR:
        return _HEADINGS[finding.file != result.files[0]]
    if finding.severity is Severity.WARNING:
        return _HEADINGS[2]
    return _HEADINGS[4 if finding.values.get("role") in ("harmless", "consequence") else 3]


def log_facts(result: ExplainResult) -> Iterator[tuple[str, str]]:
    facts, target = result.facts, result.target
    if facts.version:
        yield "Version", f"TensorRT{'-RTX' * facts.is_rtx} {facts.version}"
    if result.kind == "build log":
        yield "Advice for", f"{target.title} ({target.origin})"
    named = {"Tool": facts.tool, "GPU": facts.gpu, "Command": facts.command}
    named["Precision"] = facts.precision
    yield from ((label, text) for label, text in named.items() if text)
    if facts.workspace_mib is not None:
        yield "Workspace", f"{facts.workspace_mib:g} MiB"
    for name, given in facts.inputs.items():
        yield (
            "Input",
            f"{name} {dims_text(given.dims)} {given.dtype or ''}",
        )
    for name, sizes in facts.profile.items():
        yield "Profile", f"{name} {' to '.join(dict.fromkeys(map(dims_text, sizes)))}"
    cause = result.errors[0].values if result.errors else {}
    if stage := _STAGES.get(cause.get("stage", "")):
        yield "Failed in", stage
    if fault := _FAULTS.get(cause.get("fault", "")):
        yield "At fault", fault
