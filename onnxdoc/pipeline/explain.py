"""Reads a log, a layer profile, a list of kernels or an engine's header."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.diagnosis.log import Log
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Rung, Status, not_run
from onnxdoc.files import sniff
from onnxdoc.logs.engine_file import EngineHeader, engine_header
from onnxdoc.logs.interpretation import interpret
from onnxdoc.logs.layer_times import exported_times
from onnxdoc.logs.source import LogSource, Source, opened
from onnxdoc.results import ExplainResult, Gates
from onnxdoc.target.catalog import TARGETS
from onnxdoc.target.target import Target
from onnxdoc.text import shell_command

_MAX_PROFILE_BLOCKS = 32


def explain_log(log: LogSource, target: Target | None, gates: Gates) -> tuple[ExplainResult, bool]:
    """The result, and whether the version is known."""
    assumed = replace(TARGETS["trt-11"], origin="assumed: the log gives no version")
    with opened(log) as source:
        record = Log(source.name, target or assumed, target is not None)
        kind, findings = _read(source, record)
    result = ExplainResult(
        command="explain",
        target=record.target,
        files=[record.name],
        findings=findings,
        evidence=Evidence(build=_outcome(kind, record)),
        gates=gates,
        kind=kind,
        facts=record.facts,
    )
    return result, record.has_version


def _read(source: Source, log: Log) -> tuple[str, list[Finding]]:
    if header := engine_header(source.head):
        log.facts.version, log.facts.is_rtx = header.version, header.is_rtx
        log.fact_lines["version"] = 0
        interpret(log, ())
        log.target = replace(log.target, origin="from the engine") if header.version else log.target
        return "engine", _engine_findings(header, source.name)
    if source.encoding is None or source.head[:1] in (b"", b"\x08"):
        is_model = source.head[:1] == b"\x08"
        other = "is an ONNX model; 'onnxdoc check' takes those" if is_model else "is a binary file"
        what = (sniff.impostor(source.head) or other).partition(", not an")[0]
        raise InputError(f"{source.name} {what}, and not a log.")
    blocks = source.blocks()
    start = source.head[:2000].decode(source.encoding, "replace").lstrip("\ufeff \r\n\t")
    if start.startswith("[") and '"timeMs"' in start and start[1:].lstrip().startswith("{"):
        log.timings = exported_times("".join(islice(blocks, _MAX_PROFILE_BLOCKS)))
        blocks = iter(())
    found = interpret(log, blocks)
    if not found.is_recognised:
        raise InputError(
            f"{source.name} holds no output of TensorRT or its tools that onnxdoc recognises."
        )
    if log.passed is None and (log.kernels or (log.timings and not log.facts.tool)):
        return "kernel listing" if log.kernels else "layer profile", found.findings
    return "build log", found.findings


def _outcome(kind: str, log: Log) -> Rung:
    if kind != "build log":
        return not_run(f"this is {'an' if kind == 'engine' else 'a'} {kind}, not a build")
    if log.passed is None:
        return Rung(Status.INCONCLUSIVE, "the log shows no failure, and no end of a build")
    if not log.passed:
        return Rung(Status.FAILED, f"the run failed (line {log.verdict_line})")
    detail, facts = f"{log.success} (line {log.verdict_line})", log.facts
    if facts.latency_ms is not None:
        detail += f"; median latency {facts.latency_ms:g} ms"
    if facts.gpu_latency_ms is not None:
        detail += f"; median GPU time {facts.gpu_latency_ms:g} ms"
    return Rung(Status.PASSED, detail)


def _engine_findings(header: EngineHeader, name: str) -> list[Finding]:
    maker = f"TensorRT{'-RTX' * header.is_rtx} {header.version}"
    findings = [
        Finding(
            "engine-version",
            Severity.NOTE,
            f"This engine was built by {maker}."
            if header.version
            else "This engine's header does not tell which TensorRT built it; that takes 10 or later.",
            "Unless it was built to be version-compatible, only that version can load it.",
            file=name,
            values={"version": header.version},
        )
    ]
    if header.prefix_bytes:
        strip = shell_command(["tail", "-c", f"+{header.prefix_bytes + 1}", str(Path(name))])
        prefix = Finding(
            "engine-prefix",
            Severity.WARNING,
            f"The file starts with {header.prefix_bytes} bytes of JSON from Ultralytics {header.exporter}".rstrip()
            + ", which TensorRT refuses with 'Magic tag does not match'.",
            f"Skip those bytes when you load it, or cut them off: {strip} > bare.engine",
            file=name,
            values={"prefix_bytes": header.prefix_bytes},
        )
        findings.insert(0, prefix)
    return findings
