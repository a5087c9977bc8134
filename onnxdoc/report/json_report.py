"""The JSON report. report.schema.json defines the format."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from onnxdoc import __version__
from onnxdoc.deployment.results import CheckResult, PackageResult
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.results import Accuracy, BuildResult, ExplainResult, FixResult, ReduceResult, Report
from onnxdoc.target.target import Target

if TYPE_CHECKING:
    from onnxdoc.environment.result import EnvResult

SCHEMA_VERSION = 1


def report_json(report: Report) -> str:
    body: dict[str, Any] = {
        "ok": report.ok,
        "exit_code": report.exit_code,
        "target": _target(report.target),
        "files": report.files,
        "unreadable": report.unreadable,
        "findings": [_finding(finding) for finding in report.findings],
        "evidence": {
            name: {"status": rung.status, "detail": rung.detail, "errors": rung.errors}
            for name, rung in report.evidence.items()
        },
    }
    if placements := report.placements:
        body["dla"] = report.dla and asdict(report.dla)
        body["file_dla"] = {file: asdict(each) for file, each in placements.items()}
    if report.command == "check":
        body["skipped"] = report.skipped
        body["file_targets"] = {file: _target(each) for file, each in report.targets.items()}
        body["verdicts"] = [asdict(each) for each in report.verdicts]
    if isinstance(report, CheckResult):
        body["configs"] = report.configs
    if isinstance(report, PackageResult):
        body |= {"server": report.server, "config_file": report.config_file}
        body |= {"written": report.written, "unconfirmed": report.unconfirmed}
    if isinstance(report, FixResult):
        body["applied"] = [_finding(finding) for finding in report.applied]
        body["fp32_layers"] = report.fp32_layers
        body["calibration"] = report.calibration and _calibration(report.calibration)
        body["cache"], body["weight_bytes"] = report.cache, report.weight_bytes
        body["packed_weights"] = report.packed_weights
        body["rolled_back"] = [_finding(finding) for finding in report.rolled_back]
        body["output"] = report.output and str(report.output)
    if isinstance(report, ExplainResult):
        facts = asdict(report.facts)
        facts["profile"] = {name: sizes._asdict() for name, sizes in report.facts.profile.items()}
        body |= {"kind": report.kind, "facts": facts, "fix_command": report.fix_command}
    if isinstance(report, ReduceResult):
        body["output"] = report.output and str(report.output)
        body["companions"] = report.companions
        body["nodes_before"], body["nodes"] = report.nodes_before, report.nodes
        body["builds"], body["is_complete"] = report.builds, report.is_complete
    if isinstance(report, BuildResult):
        body["engine"] = report.engine and str(report.engine)
        body["profile"] = {name: sizes._asdict() for name, sizes in report.profile.items()}
        body["build_command"] = report.build_command
    return _document(report.command, body)


def environment_json(result: "EnvResult") -> str:
    body = {
        "ok": result.ok,
        "exit_code": result.exit_code,
        "platform": result.platform,
        "python": result.python,
        "components": [asdict(each) for each in result.components],
        "findings": [_finding(each) for each in result.findings],
    }
    return _document("env", body)


def _calibration(accuracy: Accuracy) -> dict[str, Any]:
    return asdict(accuracy) | {"agreements": [each._asdict() for each in accuracy.agreements]}


def _target(target: Target) -> dict[str, str]:
    return {"name": target.name, "title": target.title, "origin": target.origin}


def listing_json(command: str, entries: Sequence[Any]) -> str:
    return _document(command, {"findings": [], command: [asdict(entry) for entry in entries]})


def _document(command: str, body: dict[str, Any]) -> str:
    head = {"schema_version": SCHEMA_VERSION, "onnxdoc_version": __version__, "command": command}
    return json.dumps(_plain(head | body), indent=2)


def _finding(finding: Finding) -> dict[str, Any]:
    fix = finding.fix
    return {
        "file": finding.file,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "help": finding.help,
        "nodes": finding.nodes,
        "subgraph": finding.subgraph,
        "tensors": finding.tensors,
        "values": finding.values,
        "fix": fix
        and {"kind": fix.kind, "description": fix.description, "cost": fix.cost, "flag": fix.flag},
        "no_fix": finding.no_fix,
        "lines": finding.lines,
        "excerpt": [{"line": number, "text": text} for number, text in finding.excerpt],
    }


def _plain(value: Any) -> Any:
    """Strict JSON has no infinity, and rules may hand over NumPy values."""
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
