"""What a run comes to, and the one thing to do next. Every format says it in these words."""

from collections import Counter
from pathlib import Path

from onnxdoc.deployment.results import BUILD_SCRIPT, CheckResult, PackageResult
from onnxdoc.diagnosis.finding import FixKind, Severity
from onnxdoc.evidence import Status
from onnxdoc.report.text_findings import is_in_config
from onnxdoc.results import BuildResult, ExplainResult, FixResult, ReduceResult, Report
from onnxdoc.text import count, listing, shell_command

_OF_A_LOG = {
    Status.PASSED: "PASSED",
    Status.FAILED: "FAILED",
    Status.INCONCLUSIVE: "UNDECIDED",
    Status.NOT_RUN: "NO BUILD",
}


def verdict(report: Report) -> tuple[str, str]:
    """One word, and a sentence."""
    word = "OK" if report.ok else "FAILED"
    if isinstance(report, ExplainResult):
        return _OF_A_LOG[report.evidence.build.status], f"{report.evidence.build.detail}."
    if isinstance(report, ReduceResult):
        return _of_reduction(report)
    if report.command == "verify":
        [rung] = report.evidence.attempted().values()
        ending = {Status.PASSED: "match", Status.FAILED: "differ"}.get(rung.status)
        word = "UNDECIDED" if report.ok and not ending else word
        return word, f"{listing(report.files)} {ending or 'were not shown to match'}."
    totals = Counter(finding.severity for finding in report.findings)
    found = listing(count(totals[severity], severity) for severity in Severity if totals[severity])
    if isinstance(report, FixResult):
        summary = f"{count(len(report.applied), 'fix', 'fixes')} applied, {found or 'nothing'} left"
        if report.applied and report.evidence.parity.status is not Status.PASSED:
            summary += "; the results were not shown to be unchanged"
        if report.ok and (unproven := _unproven(report)):
            summary += f"; {unproven}"
        if isinstance(report, PackageResult) and not report.written:
            summary += "; nothing was written"
        elif isinstance(report, PackageResult) and report.unconfirmed:
            summary += f"; confirm {listing(report.unconfirmed, 6)}"
        return word, f"{summary}."
    summary = f"{found or 'no findings'} in {_files_read(report)}"
    if isinstance(report, CheckResult) and report.not_compared:
        summary += f"; {count(len(report.not_compared), 'config')} not compared with a model"
    if isinstance(report, BuildResult) and report.ok and (unproven := _unproven(report)):
        summary += f"; {unproven}"
    if report.unreadable:
        summary += f"; {count(len(report.unreadable), 'file')} could not be read"
    if report.skipped:
        summary += f"; {count(len(report.skipped), 'file')} skipped"
    return word, f"{summary}."


def _files_read(report: Report) -> str:
    configs = len(report.configs) if isinstance(report, CheckResult) else 0
    models = len(report.files) - len(report.unreadable) - configs
    kinds = [count(configs, "config")] * bool(configs)
    return listing(kinds + [count(models, "model")] * bool(models or not configs))


def _unproven(report: Report) -> str:
    build, replay = report.evidence.build.status, report.evidence.replay.status
    if build is not Status.PASSED:
        return "it was not shown to build"
    return "" if replay is Status.PASSED else "TensorRT was not shown to read all of it rightly"


def _of_reduction(result: ReduceResult) -> tuple[str, str]:
    if not result.findings:
        return "OK", "the model builds, so there is nothing to reduce."
    cut_short = (
        "" if result.is_complete else "; the time ran out, and a larger --budget may do better"
    )
    sizes = f"from {count(result.nodes_before, 'node')} to {len(result.nodes)}"
    return "REDUCED", f"{sizes}, in {count(result.builds, 'build')}{cut_short}."


def next_step(report: Report) -> tuple[str, str | None] | None:
    """A sentence, and the command for it if there is one."""
    if isinstance(report, ExplainResult):
        serious = (each for each in report.findings if each.severity is not Severity.NOTE)
        if report.fix_command:
            return "repair the model.", report.fix_command
        if any(each.values.get("rules") for each in serious):
            return (
                "add --model MODEL to tie this to nodes, and to get the 'onnxdoc fix' command.",
                None,
            )
        return None
    if isinstance(report, ReduceResult):
        step = "see the error again, in that folder.", report.build_command
        return step if report.findings else None
    if isinstance(report, CheckResult) and report.not_compared and not report.errors:
        return "add --model MODEL, to compare the config with the ONNX model.", None
    if isinstance(report, PackageResult) and report.config_file:
        first = "confirm the marked settings, then " * bool(report.unconfirmed)
        script = shell_command(["sh", str(report.config_file.with_name(BUILD_SCRIPT))])
        return f"{first}copy the folder and build the engine with {report.target.title}.", script
    if isinstance(report, PackageResult):
        return _repair(report)
    if (repair := _repair(report)) or report.errors or not isinstance(report, BuildResult):
        return repair
    tool = " (tensorrt_rtx is its trtexec)" if report.target.is_rtx else ""
    is_unsaved = isinstance(report, FixResult) and report.applied and not report.output
    first = "run again with an output and without --dry-run, then " if is_unsaved else ""
    return f"{first}build with {report.target.title}{tool}.", report.build_command


def _repair(report: Report) -> tuple[str, str | None] | None:
    serious = [each for each in report.findings if each.severity is not Severity.NOTE]
    if not serious or (isinstance(report, BuildResult) and not report.errors):
        return None
    if wrong := next(filter(is_in_config, report.errors), None):
        where = "" if isinstance(report, PackageResult) else f" at {wrong.file}:{wrong.lines[0]}"
        return f"{wrong.help} ({wrong.rule}{where})", None
    first = next((each for each in serious if each.fix), None)
    if first is None or first.fix is None:
        return (f"{serious[0].help} ({serious[0].rule})", None) if report.errors else None
    own = [each for each in serious if each.file == first.file]
    exact = sum(bool(each.fix and each.fix.kind is FixKind.EXACT) for each in own)
    if isinstance(report, FixResult):
        return f"run again with {first.fix.flag}, to {first.fix.description}.", None
    model, target = Path(first.file), report.targets.get(first.file, report.target)
    source = f"./{model}" if str(model).startswith("-") else str(model)
    words = ["onnxdoc", "fix", source, "-o", f"{source.removesuffix(model.suffix)}.fixed.onnx"]
    words += ["--target", target.name, *report.options]
    if exact:
        return f"repair {exact} of {len(own)} exactly.", shell_command(words)
    flags = [word for word in (first.fix.flag or "").split() if word not in words]
    return f"{first.fix.description} ({first.fix.kind}).", shell_command([*words, *flags])
