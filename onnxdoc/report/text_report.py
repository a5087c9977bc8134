"""The report for people."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from onnxdoc.diagnosis.finding import Finding, FixKind, Severity
from onnxdoc.evidence import Status
from onnxdoc.report.lines import Line
from onnxdoc.report.text_explanation import explanation_lines
from onnxdoc.report.text_findings import described, finding_lines, grouped, places
from onnxdoc.results import BuildResult, ExplainResult, FixResult, ReduceResult, Report
from onnxdoc.text import count, listing

_STATUS_STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.INCONCLUSIVE: "yellow",
    Status.NOT_RUN: "dim",
}


def report_lines(report: Report) -> Iterator[Line]:
    if isinstance(report, ExplainResult):
        yield from explanation_lines(report)
        return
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
        for group in grouped(findings):
            yield from finding_lines(group)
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


def _applied(applied: list[Finding]) -> Iterator[Line]:
    groups = defaultdict(list)
    for finding in applied:
        assert finding.fix
        groups[finding.rule, finding.fix.kind, described(finding.fix)].append(finding)
    if groups:
        yield from [[], [("Fixed", "bold")]]
    for (rule, kind, description), group in groups.items():
        repeats = f", {len(group)} times" if len(group) > 1 else ""
        yield ["  ", (rule, "green"), f" {description} ({kind}{repeats})"]
        if where := places(group):
            yield [("    at:   ", "dim"), where]


def _rolled_back(findings: list[Finding]) -> Iterator[Line]:
    if findings:
        yield from [[], [("Rolled back", "bold")]]
    for group in grouped(findings):
        yield ["  ", (group[0].rule, "yellow"), f" at {places(group)}: {group[0].no_fix}"]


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
