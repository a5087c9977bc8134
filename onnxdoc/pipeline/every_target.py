"""`check --target all`: one model against every TensorRT."""

from collections.abc import Callable
from dataclasses import replace

from onnxdoc.diagnosis.finding import Finding, FixKind, Severity
from onnxdoc.results import TargetVerdict
from onnxdoc.target.catalog import TARGETS, aliases_of
from onnxdoc.target.target import Target


def on_every_target(
    file: str, base: Target, check: Callable[[Target], list[Finding]]
) -> tuple[list[TargetVerdict], Target, list[Finding]]:
    """The verdicts, and the findings of the oldest target that fares best."""
    verdicts, checked = [], []
    for known in TARGETS.values():
        target = replace(known, assumed=base.assumed, libraries=base.libraries, loaded=base.loaded)
        findings = check(target)
        errors = [each for each in findings if each.severity is Severity.ERROR]
        fixable = sum(bool(each.fix and each.fix.kind is FixKind.EXACT) for each in errors)
        checked.append(((len(errors) - fixable, len(errors)), target, findings))
        warnings = sum(each.severity is Severity.WARNING for each in findings)
        counts, rules = (len(errors), fixable, warnings), sorted({each.rule for each in errors})
        verdicts.append(TargetVerdict(file, target.name, aliases_of(target), *counts, rules))
    _, best, findings = min(checked, key=lambda each: each[0])
    return verdicts, replace(best, origin="--target all: the oldest that fares best"), findings
