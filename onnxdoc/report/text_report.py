"""The report for people: the verdict, the findings, the evidence and one next step."""

from collections.abc import Iterator

from onnxdoc.deployment.results import PackageResult
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.evidence import Status
from onnxdoc.report.lines import Line
from onnxdoc.report.text_explanation import explanation_lines
from onnxdoc.report.text_findings import (
    by_file,
    described,
    findings_lines,
    grouped,
    grouped_fixes,
    places,
)
from onnxdoc.report.text_precision import sizes_and_scales
from onnxdoc.report.text_targets import table_lines
from onnxdoc.report.verdict import next_step, verdict
from onnxdoc.results import BuildResult, ExplainResult, FixResult, ReduceResult, Report

_STATUS_STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.INCONCLUSIVE: "yellow",
    Status.NOT_RUN: "dim",
}
_VERDICT_STYLES = {"OK": "bold green", "PASSED": "bold green", "FAILED": "bold red"}


def report_lines(report: Report) -> Iterator[Line]:
    word, summary = verdict(report)
    opening = (word, _VERDICT_STYLES.get(word, "bold yellow"))
    if isinstance(report, ExplainResult):
        yield [opening, f": {summary}"]
        yield from explanation_lines(report)
    else:
        names = {target.name for target in report.targets.values()} or {report.target.name}
        yield [opening, f" for {', '.join(sorted(names))}: {summary}"]
        yield from _body(report)
    if step := next_step(report):
        sentence, command = step
        yield []
        yield [("Next: ", "bold"), sentence]
        if command:
            yield [(f"  {command}", "bold")]


def _body(report: Report) -> Iterator[Line]:
    target = report.target
    if not report.targets:
        yield [("Target: ", "dim"), f"{target.name}, {target.title} ({target.origin})"]
    for file, own in report.targets.items():
        yield [("Target: ", "dim"), f"{own.name} for {file} ({own.origin})"]
    for name in report.unmet_requirements:
        yield [f"--require {name} is not met: {report.evidence[name]}."]
    yield from table_lines(report.verdicts)
    if isinstance(report, FixResult):
        yield from _applied(report.applied)
        yield from _rolled_back(report.rolled_back)
    for file, findings in by_file(report.findings).items():
        yield from [[], [(f"Left in {file}" if isinstance(report, FixResult) else file, "bold")]]
        yield from findings_lines(findings)
    if report.command != "check":
        yield from [[], [("Evidence", "bold")]]
        for name, rung in report.evidence.attempted().items():
            status = (str(rung.status), _STATUS_STYLES[rung.status])
            yield [f"  {name:<7}", status, f": {rung.detail}"]
    if isinstance(report, BuildResult) and (products := list(_products(report))):
        yield []
        yield from ([each] for each in products)


def _applied(applied: list[Finding]) -> Iterator[Line]:
    if applied:
        yield from [[], [("Fixed", "bold")]]
    for group in grouped_fixes(applied):
        first = group[0]
        assert first.fix
        repeats = f", {len(group)} times" if len(group) > 1 else ""
        yield ["  ", (first.rule, "green"), f" {described(first.fix)} ({first.fix.kind}{repeats})"]
        if where := places(group):
            yield [("    at:   ", "dim"), where]


def _rolled_back(findings: list[Finding]) -> Iterator[Line]:
    if findings:
        yield from [[], [("Rolled back", "bold")]]
    for group in grouped(findings):
        yield ["  ", (group[0].rule, "yellow"), f" at {places(group)}: {group[0].no_fix}"]


def _products(result: BuildResult) -> Iterator[str]:
    if isinstance(result, PackageResult):
        yield from (f"Wrote {path}" for path in result.written)
        return
    if isinstance(result, ReduceResult):
        yield from (f"Wrote {path}" for path in (result.output, *result.companions) if path)
        return
    if isinstance(result, FixResult):
        yield from sizes_and_scales(result)
        reason = "the graph is invalid" if result.is_invalid else "dry run"
        yield f"Wrote {result.output}" if result.output else f"No model was written: {reason}."
        yield from [f"Wrote {result.cache}"] * bool(result.cache)
    if result.engine:
        yield f"Wrote {result.engine}"
    elif result.evidence.build.status is Status.PASSED:
        yield "The engine was not kept; --engine PATH saves it."
    if result.errors and result.build_command:
        yield f"Once no error is left, build with: {result.build_command}"
