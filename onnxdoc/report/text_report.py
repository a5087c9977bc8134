"""The report for people."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from onnxdoc.diagnosis.finding import Finding, Fix, FixKind, Severity
from onnxdoc.evidence import Status
from onnxdoc.report.lines import Line
from onnxdoc.results import BuildResult, FixResult, ReduceResult, Report
from onnxdoc.text import count, listing

_SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.NOTE: "bold cyan",
}
_STATUS_STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.INCONCLUSIVE: "yellow",
    Status.NOT_RUN: "dim",
}


def report_lines(report: Report) -> Iterator[Line]:
    target = report.target
    yield [("Target: ", "bold"), f"{target.name}, {target.title} ({target.origin})"]
    if isinstance(report, FixResult):
        yield from _applied(report.applied)
        yield from _rolled_back(report.rolled_back)
    by_file = defaultdict(list)
    for finding in report.findings:
        by_file[finding.file].append(finding)
    for file, findings in by_file.items():
        yield []
        yield [(f"Left in {file}" if isinstance(report, FixResult) else file, "bold")]
        for group in _grouped(findings):
            yield from _finding(group)
    if report.command != "check":
        yield from [[], [("Evidence", "bold")]]
        for name, rung in report.evidence.attempted().items():
            yield [
                f"  {name:<7}",
                (str(rung.status), _STATUS_STYLES[rung.status]),
                f": {rung.detail}",
            ]
    yield []
    if isinstance(report, ReduceResult):
        yield from _reduction(report)
        return
    yield from _verdict(report)
    if isinstance(report, BuildResult):
        yield from _products(report)


def _grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.rule, finding.severity, finding.message, finding.no_fix].append(finding)
    return list(groups.values())


def _places(group: list[Finding]) -> str:
    return listing(
        dict.fromkeys(
            f"{name} (in {finding.subgraph})" if finding.subgraph else name
            for finding in group
            for name in finding.nodes or finding.tensors
        )
    )


def _finding(group: list[Finding]) -> Iterator[Line]:
    first = group[0]
    repeats = f" ({len(group)} times)" if len(group) > 1 else ""
    label = (f"{first.severity}[{first.rule}]", _SEVERITY_STYLES[first.severity])
    yield ["  ", label, f" {first.message}{repeats}"]
    if places := _places(group):
        yield [("    at:   ", "dim"), places]
    yield [("    help: ", "dim"), first.help]
    if first.fix:
        flag = first.fix.flag or (
            f"--select all,{first.rule}" if first.severity is Severity.NOTE else ""
        )
        how = f"{first.fix.kind}, with {flag}" if flag else str(first.fix.kind)
        yield [("    fix:  ", "dim"), f"{_described(first.fix)} ({how})"]
    elif first.severity is not Severity.NOTE:
        yield [("    fix:  ", "dim"), f"none; {first.no_fix}"]


def _described(fix: Fix) -> str:
    return f"{fix.description}; {fix.cost}" if fix.cost else fix.description


def _applied(applied: list[Finding]) -> Iterator[Line]:
    groups = defaultdict(list)
    for finding in applied:
        assert finding.fix
        groups[finding.rule, finding.fix.kind, _described(finding.fix)].append(finding)
    if groups:
        yield from [[], [("Fixed", "bold")]]
    for (rule, kind, description), group in groups.items():
        repeats = f", {len(group)} times" if len(group) > 1 else ""
        yield ["  ", (rule, "green"), f" {description} ({kind}{repeats})"]
        if places := _places(group):
            yield [("    at:   ", "dim"), places]


def _rolled_back(findings: list[Finding]) -> Iterator[Line]:
    if findings:
        yield from [[], [("Rolled back", "bold")]]
    for group in _grouped(findings):
        yield ["  ", (group[0].rule, "yellow"), f" at {_places(group)}: {group[0].no_fix}"]


def _verdict(report: Report) -> Iterator[Line]:
    totals = Counter(finding.severity for finding in report.findings)
    found = listing(count(totals[severity], severity) for severity in Severity if totals[severity])
    word = ("OK", "bold green") if report.ok else ("FAILED", "bold red")
    if report.command == "verify":
        [rung] = report.evidence.attempted().values()
        endings = {Status.PASSED: "match", Status.FAILED: "differ"}
        if rung.status not in endings and report.ok:
            word = ("UNDECIDED", "bold yellow")
        summary = f"{listing(report.files)} {endings.get(rung.status, 'were not shown to match')}"
    elif isinstance(report, FixResult):
        summary = f"{count(len(report.applied), 'fix', 'fixes')} applied, {found or 'nothing'} left"
        if report.applied and report.evidence.parity.status is not Status.PASSED:
            summary += "; the results were not shown to be unchanged"
    else:
        read = len(report.files) - len(report.unreadable)
        summary = f"{found or 'no findings'} in {count(read, 'model')}"
        if report.unreadable:
            summary += f"; {count(len(report.unreadable), 'file')} could not be read"
    yield [word, f": {summary}."]
    for name in report.unmet_requirements:
        yield [f"--require {name} is not met: {report.evidence[name]}."]
    fixable = sum(
        bool(each.fix and each.fix.kind is FixKind.EXACT and each.severity is not Severity.NOTE)
        for each in report.findings
    )
    if fixable:
        yield [f"'onnxdoc fix' repairs {fixable} of them exactly."]


def _products(result: BuildResult) -> Iterator[Line]:
    if isinstance(result, FixResult):
        reason = "the graph is invalid" if result.is_invalid else "dry run"
        yield [f"Wrote {result.output}" if result.output else f"No model was written: {reason}."]
    if result.engine:
        yield [f"Wrote {result.engine}"]
    elif result.evidence.build.status is Status.PASSED:
        yield ["The engine was not kept; --engine PATH saves it."]
    if result.build_command:
        tool = " (tensorrt_rtx is its trtexec)" if result.target.is_rtx else ""
        yield from [[], [f"To build with {result.target.title}{tool}:"]]
        yield [(f"  {result.build_command}", "bold")]


def _reduction(result: ReduceResult) -> Iterator[Line]:
    if not result.findings:
        yield [("OK", "bold green"), ": the model builds, so there is nothing to reduce."]
        return
    cut_short = (
        "" if result.is_complete else "; the time ran out, and a larger --budget may do better"
    )
    yield [
        ("REDUCED", "bold yellow"),
        f": from {count(result.nodes_before, 'node')} to {len(result.nodes)}, "
        f"in {count(result.builds, 'build')}{cut_short}.",
    ]
    yield from ([f"Wrote {path}"] for path in (result.output, *result.companions) if path)
    yield from [[], ["To see the error again, run this in that folder:"]]
    yield [(f"  {result.build_command}", "bold")]
