"""The set-up of a machine, for people."""

from collections import Counter
from collections.abc import Iterator

from onnxdoc.diagnosis.finding import Severity
from onnxdoc.environment.result import EnvResult
from onnxdoc.report.lines import Line
from onnxdoc.report.text_findings import finding_lines
from onnxdoc.text import count, listing

_ALWAYS_SHOWN = ("TensorRT", "CUDA runtime", "cuDNN", "driver", "GPU")


def environment_lines(result: EnvResult) -> Iterator[Line]:
    yield [(result.platform, "bold"), f", with {result.python}"]
    yield []
    yield from _table(result)
    for finding in result.findings:
        yield []
        heading, *rest = finding_lines([finding])
        yield heading
        if finding.file and finding.file not in finding.message:
            yield [("    at:   ", "dim"), finding.file]
        yield from rest
    totals = Counter(finding.severity for finding in result.findings)
    found = listing(count(totals[severity], severity) for severity in Severity if totals[severity])
    word = ("OK", "bold green") if result.ok else ("FAILED", "bold red")
    yield []
    yield [word, f" {found or 'Nothing was found that does not fit'}."]


def _table(result: EnvResult) -> Iterator[Line]:
    names = [each.name for each in result.components]
    absent = [name for name in _ALWAYS_SHOWN if not any(each.startswith(name) for each in names)]
    name_width = max(map(len, [*names, "not found"])) + 2
    version_width = max((len(each.version or "") for each in result.components), default=0) + 2
    for each in result.components:
        head: Line = [
            (f"  {each.name:<{name_width}}", "cyan"),
            f"{each.version or '':<{version_width}}",
        ]
        yield [*head, "; ".join(filter(None, [each.source, each.detail]))]
        if each.path:
            yield [" " * (2 + name_width + version_width), (each.path, "dim")]
    if absent:
        yield [(f"  {'not found':<{name_width}}", "dim"), ", ".join(absent)]
