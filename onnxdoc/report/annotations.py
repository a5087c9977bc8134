"""Reports for code hosts: SARIF 2.1.0, and GitHub's workflow commands."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from onnxdoc import __version__
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.evidence import Status
from onnxdoc.report.text_findings import by_file, fix_text, grouped, is_in_config, places
from onnxdoc.report.verdict import verdict
from onnxdoc.results import Report
from onnxdoc.text import printable

_SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


class _Annotation(NamedTuple):
    finding: Finding
    nodes: list[str]
    lines: list[str]


def _annotations(report: Report) -> Iterator[_Annotation]:
    """One for each group of repeats, and for each other reason why the run fails."""
    for findings in by_file([*report.findings, *_other_failures(report)]).values():
        for group in grouped(findings):
            first = group[0]
            lines = [first.message, places(group) and f"At: {places(group)}"]
            lines += [first.help, f"Fix: {fix}" if (fix := fix_text(first)) else ""]
            nodes = [name for each in group for name in each.nodes]
            yield _Annotation(first, nodes, [printable(line) for line in lines if line])


def _other_failures(report: Report) -> Iterator[Finding]:
    for file, sentence in report.unreadable.items():
        yield Finding("unreadable", Severity.ERROR, sentence, "", file)
    for file, sentence in report.skipped.items():
        yield Finding("skipped", Severity.NOTE, sentence, "", file)
    for name, rung in report.evidence.items():
        is_unexplained = rung.status is Status.FAILED and not report.errors
        if is_unexplained or name in report.unmet_requirements:
            yield Finding(f"{name}-rung", Severity.ERROR, f"{name} {rung}.", "", report.files[-1])


def _shown_path(file: str) -> Path:
    """Hosts match a file by its path from the root of the checkout."""
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def github_lines(report: Report) -> Iterator[str]:
    for finding, _, lines in _annotations(report):
        level = "notice" if finding.severity is Severity.NOTE else finding.severity
        fields = {
            "file": printable(_shown_path(finding.file).as_posix()),
            "line": str(finding.lines[0] if finding.lines else 1),
            "title": f"onnxdoc ({finding.rule})",
        }
        properties = ",".join(
            f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in fields.items()
        )
        yield f"::{level} {properties}::{'%0A'.join(map(_escaped, lines))}"
    word, summary = verdict(report)
    # The runner also obeys '##[command]' in the middle of a plain line.
    yield printable(f"{word} for {report.target.name}: {summary}").replace("##[", "## [")


def _escaped(text: str) -> str:
    return text.replace("%", "%25")


def report_sarif(report: Report) -> str:
    annotations = list(_annotations(report))
    firsts = {each.finding.rule: each.finding for each in reversed(annotations)}
    rules = sorted(firsts)
    described = [_rule(firsts[rule]) for rule in rules]
    invocation = {"executionSuccessful": not report.unreadable, "exitCode": report.exit_code}
    run = {
        "tool": {"driver": {"name": "onnxdoc", "version": __version__, "rules": described}},
        "invocations": [invocation],
        "results": [_result(each, rules.index(each.finding.rule)) for each in annotations],
        "properties": {"target": report.target.name, "targetOrigin": report.target.origin},
    }
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.rule,
        "shortDescription": {"text": finding.rule.replace("-", " ").capitalize()},
        "help": {"text": _literal(finding.help or finding.message)},
    }


def _literal(text: str) -> str:
    """In a SARIF message, brackets can make a link and braces a placeholder."""
    return text.replace("](", "\\](").replace("{", "{{").replace("}", "}}")


def _result(annotation: _Annotation, rule_index: int) -> dict[str, Any]:
    finding, nodes, lines = annotation
    path = _shown_path(finding.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": max(finding.lines[0] if finding.lines else 1, 1)}
    location = {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": region},
        "logicalLocations": [{"name": name, "kind": "element"} for name in dict.fromkeys(nodes)],
    }
    # Every finding in a model is on "line 1", so a host needs this to tell them apart.
    # GitHub reads only primaryLocationLineHash.
    identity = ascii((finding.rule, finding.message, finding.subgraph, nodes[:1]))
    identity += ascii(finding.excerpt[0][1:]) if is_in_config(finding) and finding.excerpt else ""
    digest = hashlib.sha256(identity.encode()).hexdigest()
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": str(finding.severity),
        "message": {"text": _literal("\n".join(lines))},
        "locations": [location],
        "partialFingerprints": {
            "onnxdoc/v1": digest,
            "primaryLocationLineHash": f"{digest[:16]}:1",
        },
    }
