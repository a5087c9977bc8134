"""Findings, for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from onnxdoc.diagnosis.finding import Finding, Fix, Severity
from onnxdoc.report.lines import Line
from onnxdoc.text import listing

_SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.NOTE: "bold cyan",
}


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.rule, finding.severity, finding.message, finding.no_fix].append(finding)
    return list(groups.values())


def places(group: list[Finding]) -> str:
    return listing(
        dict.fromkeys(
            f"{name} (in {finding.subgraph})" if finding.subgraph else name
            for finding in group
            for name in finding.nodes or finding.tensors
        )
    )


def finding_lines(group: list[Finding]) -> Iterator[Line]:
    first = group[0]
    repeats = f" ({len(group)} times)" if len(group) > 1 else ""
    label = (f"{first.severity}[{first.rule}]", _SEVERITY_STYLES[first.severity])
    yield ["  ", label, f" {first.message}{repeats}"]
    if where := places(group):
        yield [("    at:   ", "dim"), where]
    if first.lines:
        total = max(first.values.get("count", 0), len(first.lines))
        more = [f"{total - 3} more"] if total > 4 else first.lines[3:]
        yield [("    line: ", "dim"), listing([*first.lines[:3], *more])]
    for number, text in first.excerpt:
        yield [(f"    {number:>6} | {text}", "dim")]
    yield [("    help: ", "dim"), first.help]
    if first.fix:
        flag = first.fix.flag or (
            f"--select all,{first.rule}" if first.severity is Severity.NOTE else ""
        )
        how = f"{first.fix.kind}, with {flag}" if flag else str(first.fix.kind)
        yield [("    fix:  ", "dim"), f"{described(first.fix)} ({how})"]
    elif first.severity is not Severity.NOTE and first.no_fix:
        yield [("    fix:  ", "dim"), f"none; {first.no_fix}"]


def described(fix: Fix) -> str:
    return f"{fix.description}; {fix.cost}" if fix.cost else fix.description
