"""The step of `fix --precision int8 --calibrate` that follows the repairs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from onnxdoc.analysis import int8
from onnxdoc.config.calibration import CalibrationRequest, folder_of
from onnxdoc.config.images import Preprocessing
from onnxdoc.diagnosis.diagnose import by_severity
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.errors import CannotFixError, InputError
from onnxdoc.evidence import Rung, Status
from onnxdoc.files.atomic import scratch_folder
from onnxdoc.graph.index import Node
from onnxdoc.pipeline.fix_loop import FixLoop, Repair, continued, joined
from onnxdoc.pipeline.job import Job
from onnxdoc.pipeline.policy import Policy
from onnxdoc.precision.calibration import Calibrated, Calibration, Plan
from onnxdoc.results import Accuracy
from onnxdoc.text import count, listing
from onnxdoc.verification.parity import rebased
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.runner import RunError
from onnxdoc.verification.samples.dataset import Dataset, arrays_of
from onnxdoc.verification.stage import Stage

# With no --max-drift: the relative error, and the agreement on the task, of a doubtful and a ruined model.
_DOUBTFUL, _RUINED = (0.2, 0.9), (0.6, 0.5)
_LEAST_CASES = 8
_ADVICE = "Check that the data is prepared as in deployment. --max-drift leaves sensitive layers in float."


def calibrated(job: Job, policy: Policy, repair: Repair) -> Repair:
    asking = [each for each in repair.remaining if each.fix and each.fix.precision == "int8"]
    if not asking:
        return repair
    request: CalibrationRequest = job.context.requests["calibrate"]
    try:
        if repair.is_invalid:
            raise CannotFixError("the graph is invalid")
        done = _calibration(job, repair.stage, request)
        rung = _rung(done.accuracy, request.max_drift)
        if rung.status is Status.FAILED:
            raise CannotFixError(f"the model stays in float, since {rung.detail}")
    except (CannotFixError, RunError) as error:
        failed = replace(
            asking[0], severity=Severity.ERROR, help=_ADVICE, fix=None, no_fix=str(error)
        )
        left = [failed, *(each for each in repair.remaining if not _sets_precision(each))]
        return replace(repair, remaining=by_severity(left))
    remaining = [each for each in repair.remaining if not _sets_precision(each)]
    if not int8.needs_cache(job.context.target, job.context.requests):
        repair = _accepted(job, policy, replace(repair, stage=done.stage))
        remaining = repair.remaining
    remaining = by_severity([*remaining, *_remarks(asking[0], done.accuracy, request.max_drift)])
    parity = joined(repair.parity, rung)
    return replace(
        repair, remaining=remaining, parity=parity, accuracy=done.accuracy, scales=done.scales
    )


def _accepted(job: Job, policy: Policy, repair: Repair) -> Repair:
    """Checked and repaired again, as the target may refuse beside Q/DQ nodes what it took in float."""
    start = Stage(repair.stage.index, repair.stage.profile)
    context = replace(
        job.context, requests={k: v for k, v in job.context.requests.items() if k == "dla"}
    )
    own = replace(
        job, original=start, reference=rebased(job.reference, repair.stage), context=context
    )
    new = FixLoop(own, replace(policy, allow_lossy=False), repair.refused).run()
    serving = {
        rule.id for rule in job.selection.rules if {*rule.serves} & job.context.requests.keys()
    }
    unmet = [
        each
        for each in repair.remaining
        if each.rule in serving and each.severity is Severity.ERROR
    ]
    return replace(
        repair,
        stage=continued(repair.stage, new.stage),
        remaining=unmet + [each for each in new.remaining if each not in unmet],
        rolled_back=repair.rolled_back + new.rolled_back,
    )


def _sets_precision(finding: Finding) -> bool:
    return bool(finding.fix and finding.fix.precision)


def _calibration(job: Job, stage: Stage, request: CalibrationRequest) -> Calibrated:
    findings = [each for each in job.diagnose(stage) if _sets_precision(each)]
    [asking] = [each for each in findings if each.fix and each.fix.precision == "int8"]
    kept = {node for each in findings for node in each.subjects if isinstance(node, Node)}
    writes_nodes = not int8.needs_cache(job.context.target, job.context.requests)
    plan = Plan(asking, request.method, request.max_drift, kept, request.writes_cache, writes_nodes)
    with scratch_folder() as folder:
        calibration = Calibration(stage, job.context.target, plan, job.progress)
        return calibration.run(_dataset(job, stage, request), folder)


def _dataset(job: Job, stage: Stage, request: CalibrationRequest) -> Dataset:
    """Arrays are inputs of the original, and images are prepared for the fixed model."""
    if folder := folder_of(request.source):
        return _images(folder, stage, request.pixels, "bake_preprocessing" in job.context.requests)
    data = arrays_of(request.source, job.original.index, job.reference.pins)

    def converted() -> Iterator[Tensors]:
        for sample in data.read():
            yield rebased(replace(job.reference, samples=[sample]), stage).samples[0]

    return replace(data, read=converted)


def _images(folder: Path, stage: Stage, pixels: Preprocessing, is_baked: bool) -> Dataset:
    from onnxdoc.verification.samples.images import images_of  # it imports Pillow

    is_integer = any(
        value.dtype is not None and value.dtype.kind in "iu" for value in stage.index.inputs
    )
    if is_integer and pixels.normalizes and not is_baked:
        raise InputError("The model takes integer pixels, so --mean and --std do not apply.")
    prepare = (Preprocessing() if is_baked else pixels).prepared
    return images_of(folder, stage.index, stage.profile, prepare, str(pixels))


def _is_worse(accuracy: Accuracy, limits: tuple[float, float]) -> bool:
    shares = [
        each.share
        for each in accuracy.agreements
        if each.share is not None and each.cases >= _LEAST_CASES
    ]
    return accuracy.worst_error > limits[0] or min(shares, default=1) < limits[1]


def _rung(accuracy: Accuracy, limit: float | None) -> Rung:
    where = f"{accuracy.counted(accuracy.held_out)} kept out of the calibration"
    where = where if accuracy.held_out else f"the one {accuracy.noun} that it was calibrated on"
    if not accuracy.errors:
        return Rung(Status.INCONCLUSIVE, f"the outputs are all zero or NaN on {where}")
    name = max(accuracy.errors, key=accuracy.errors.__getitem__)
    figures = [f"relative error {accuracy.worst_error:.2g} in '{name}'"]
    detail = f"INT8 on {where}: {', '.join(figures + [each.text for each in accuracy.agreements])}"
    if accuracy.worst_error > limit if limit else _is_worse(accuracy, _RUINED):
        return Rung(Status.FAILED, detail, accuracy.largest_differences)
    if limit and accuracy.held_out and not _is_worse(accuracy, (limit, _RUINED[1])):
        return Rung(
            Status.PASSED, f"{detail}; within --max-drift {limit:g}", accuracy.largest_differences
        )
    detail += "; --max-drift says how much is acceptable" * (not limit)
    return Rung(Status.INCONCLUSIVE, detail, accuracy.largest_differences)


def _remarks(template: Finding, accuracy: Accuracy, limit: float | None) -> Iterator[Finding]:
    plain = replace(template, fix=None, subjects=())
    if _is_worse(accuracy, (limit or _DOUBTFUL[0], _DOUBTFUL[1])):
        losses = [
            f"a relative error of {accuracy.worst_error:.2g}",
            *(each.text for each in accuracy.agreements),
        ]
        message = f"INT8 changes the results markedly: {listing(losses)}."
        yield replace(
            plain,
            severity=Severity.WARNING,
            message=message,
            help=_ADVICE,
            no_fix="it is the cost of INT8",
        )
    by_reason: dict[str, list[str]] = {}
    for layer, reason in accuracy.float_layers.items():
        by_reason.setdefault(reason, []).append(layer)
    for reason, layers in by_reason.items():
        message = f"{count(len(layers), 'layer stays', 'layers stay')} in float."
        advice = "A second run with --precision fp16 halves what is not in INT8."
        yield replace(plain, message=message, help=advice, nodes=tuple(layers), no_fix=reason)
