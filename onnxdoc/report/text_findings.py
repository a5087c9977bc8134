"""Findings, for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from onnxdoc.diagnosis.finding import Finding, Fix, Severity
from onnxdoc.report.lines import Line
from onnxdoc.text import listing

_GROUPS_PER_RULE = 8
_SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.NOTE: "bold cyan",
}


def is_in_config(finding: Finding) -> bool:
    return bool(finding.lines) and "section" in finding.values


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        # Each line of a config gets an annotation of its own.
        line = finding.lines if is_in_config(finding) else ()
        groups[finding.rule, finding.severity, finding.message, finding.no_fix, line].append(
            finding
        )
    return list(groups.values())


def grouped_fixes(applied: Iterable[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in applied:
        assert finding.fix
        groups[finding.rule, finding.fix.kind, described(finding.fix)].append(finding)
    return list(groups.values())


def by_file(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    files = defaultdict(list)
    for finding in findings:
        files[finding.file].append(finding)
    return files


def findings_lines(findings: Iterable[Finding]) -> Iterator[Line]:
    """A rule with many different things to say is cut short."""
    by_rule = defaultdict(list)
    for group in grouped(findings):
        by_rule[group[0].rule, group[0].severity].append(group)
    for (rule, severity), groups in by_rule.items():
        for group in groups[:_GROUPS_PER_RULE]:
            yield from finding_lines(group)
        if rest := sum(map(len, groups[_GROUPS_PER_RULE:])):
            label = (f"{severity}[{rule}]", _SEVERITY_STYLES[severity])
            yield ["  ", label, f" and {rest} more; --format json lists them all."]


def places(group: list[Finding], limit: int = 4) -> str:
    if is_in_config(first := group[0]):
        key, section = first.values["key"], first.values["section"]
        inside = f" in {section}" if key and section else ""
        return f"{first.file}:{first.lines[0]}{', ' * bool(key)}{key}{inside}"
    named = ((name, each.subgraph) for each in group for name in each.nodes or each.tensors)
    shown = (f"{name} (in {subgraph})" if subgraph else name for name, subgraph in named)
    return listing(dict.fromkeys(shown), limit)


def finding_lines(group: list[Finding]) -> Iterator[Line]:
    first = group[0]
    repeats = f" ({len(group)} times)" if len(group) > 1 else ""
    label = (f"{first.severity}[{first.rule}]", _SEVERITY_STYLES[first.severity])
    yield ["  ", label, f" {first.message}{repeats}"]
    if where := places(group):
        yield [("    at:   ", "dim"), where]
    if first.lines and not is_in_config(first):
        total = max(first.values.get("count", 0), len(first.lines))
        more = [f"{total - 3} more"] if total > 4 else first.lines[3:]
        yield [("    line: ", "dim"), listing([*first.lines[:3], *more])]
    for number, text in first.excerpt:
        yield [(f"    {number:>6} | {text}", "dim")]
    yield [("    help: ", "dim"), first.help]
    if fix := fix_text(first):
        yield [("    fix:  ", "dim"), fix]


def fix_text(finding: Finding) -> str | None:
    is_note, fix = finding.severity is Severity.NOTE, finding.fix
    if fix is None:
        return f"none; {finding.no_fix}" if finding.no_fix and not is_note else None
    flag = fix.flag or (f"--select all,{finding.rule}" if is_note else "")
    return f"{described(fix)} ({fix.kind}{f', with {flag}' if flag else ''})"


def described(fix: Fix) -> str:
    return f"{fix.description}; {fix.cost}" if fix.cost else fix.description
