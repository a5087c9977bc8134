"""The step of `fix --precision fp16` that follows the repairs."""

from collections.abc import Sequence
from dataclasses import replace

from onnxdoc.diagnosis.diagnose import by_severity, diagnose
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.diagnosis.rule import Rule
from onnxdoc.errors import CannotFixError
from onnxdoc.evidence import Rung, Status
from onnxdoc.pipeline.fix_loop import Repair
from onnxdoc.precision.conversion import Conversion
from onnxdoc.target.target import Target
from onnxdoc.verification.reference import Reference


def halved(repair: Repair, rules: Sequence[Rule], reference: Reference) -> tuple[Repair, list[str]]:
    """The repair with FP16 written into the graph, and the layers that stay in FP32.

    `reference` is the repaired model.
    """
    stage = repair.stage
    if stage.context.precision != "fp16" or not any(map(_is_request, repair.remaining)):
        return repair, []
    try:
        if any(each.invalid and each.severity is Severity.ERROR for each in repair.remaining):
            raise CannotFixError("the graph is invalid")
        findings = diagnose(stage.index, rules, stage.context)
        converted = Conversion(stage, findings, rules, reference).run()
    except CannotFixError as error:
        remaining = [_unmet(each, str(error), stage.context.target) for each in repair.remaining]
        return replace(repair, remaining=by_severity(remaining)), []
    # What the fix loop found out about a finding, such as a rollback, still holds.
    settled = {(each.rule, each.nodes, each.tensors): each for each in repair.remaining}
    remaining = [
        each.detached()
        if _is_request(each)
        else settled.get((each.rule, each.nodes, each.tensors), each.detached())
        for each in converted.findings
        if not (each.fix and each.fix.precision == "fp16")  # however much had to stay in FP32
    ]
    parity = _joined(repair.parity, converted.parity)
    repair = Repair(converted.stage, by_severity(remaining), repair.rolled_back, parity)
    return repair, converted.fp32_layers


def _is_request(finding: Finding) -> bool:
    return bool(finding.fix and finding.fix.precision)


def _unmet(finding: Finding, reason: str, target: Target) -> Finding:
    if not (finding.fix and finding.fix.precision):
        return finding
    if finding.fix.precision == "fp32":
        return replace(finding, fix=None, no_fix=reason)
    # A target with weak typing still has its --fp16 flag.
    severity = Severity.ERROR if target.strongly_typed else Severity.WARNING
    return replace(finding, fix=None, no_fix=reason, severity=severity)


def _joined(repairs: Rung, conversion: Rung) -> Rung:
    if repairs.status is Status.NOT_RUN:
        return conversion
    status = conversion.status if repairs.status is Status.PASSED else repairs.status
    return Rung(status, f"{repairs.detail}; then {conversion.detail}", conversion.errors)
