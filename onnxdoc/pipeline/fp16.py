"""The step of `fix --precision fp16` or `bf16` that follows the repairs."""

from dataclasses import replace

from onnxdoc.analysis import fp16
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import by_severity
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.errors import CannotFixError
from onnxdoc.pipeline.fix_loop import Repair, joined
from onnxdoc.pipeline.job import Job
from onnxdoc.precision.conversion import Conversion
from onnxdoc.verification.parity import rebased


def converted_to_fp16(job: Job, repair: Repair) -> Repair:
    stage, precision = repair.stage, job.context.precision
    if precision not in fp16.TYPES or not any(map(_is_request, repair.remaining)):
        return repair
    try:
        if repair.is_invalid:
            raise CannotFixError("the graph is invalid")
        reference = rebased(job.reference, stage)
        converted = Conversion(
            stage, reference, job.diagnose, "fp16_io" in job.context.requests, precision
        ).run()
    except CannotFixError as error:
        remaining = [_unmet(each, str(error), job.context) for each in repair.remaining]
        return replace(repair, remaining=by_severity(remaining))
    # What the fix loop found out about a finding, such as a rollback, still holds.
    settled = {(each.rule, each.nodes, each.tensors): each for each in repair.remaining}
    remaining = [
        each.detached()
        if _is_request(each)
        else settled.get((each.rule, each.nodes, each.tensors), each.detached())
        for each in converted.findings
        if not (each.fix and each.fix.precision == precision)  # however much had to stay in FP32
    ]
    parity = joined(repair.parity, converted.parity)
    return Repair(
        converted.stage, by_severity(remaining), repair.rolled_back, parity, converted.fp32_layers
    )


def _is_request(finding: Finding) -> bool:
    return bool(finding.fix and finding.fix.precision)


def _unmet(finding: Finding, reason: str, context: Context) -> Finding:
    if not (finding.fix and finding.fix.precision):
        return finding
    if finding.fix.precision == "fp32":
        return replace(finding, fix=None, no_fix=reason)
    # A target with weak typing still has its --fp16 flag, which leaves inputs and outputs alone.
    is_needed = context.target.strongly_typed or "fp16_io" in context.requests
    severity = Severity.ERROR if is_needed else Severity.WARNING
    return replace(finding, fix=None, no_fix=reason, severity=severity)
