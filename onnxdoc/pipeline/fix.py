"""The whole of `fix`: repair, convert, verify, write and build."""

from dataclasses import replace
from pathlib import Path

from onnxdoc.builder.command import build_command
from onnxdoc.config.options import BuildOptions
from onnxdoc.diagnosis.diagnose import by_severity, static_rung
from onnxdoc.evidence import Evidence, Status
from onnxdoc.pipeline.destinations import Destinations, model_loader, write
from onnxdoc.pipeline.diagrams import pictures
from onnxdoc.pipeline.engine import EngineJob, Outcome, skipped
from onnxdoc.pipeline.fix_loop import FixLoop, Repair
from onnxdoc.pipeline.fp16 import converted_to_fp16
from onnxdoc.pipeline.job import Job
from onnxdoc.pipeline.policy import Policy
from onnxdoc.results import FixResult
from onnxdoc.verification.parity import compare, engine_sides


def fix_model(job: Job, policy: Policy, building: BuildOptions, files: Destinations) -> FixResult:
    job = replace(job, context=replace(job.context, allow_lossy=policy.allow_lossy))
    repair = FixLoop(job, replace(policy, named_rules=job.selection.named)).run()
    repair = converted_to_fp16(job, repair)
    repair = replace(repair, remaining=repair.remaining + job.unmet_requests(repair.stage))
    if repair.parity.status is Status.NOT_RUN and "parity" in job.gates.require:
        repair = replace(repair, parity=compare(job.reference, repair.stage))
    model = repair.stage.index.model
    output = None if files.options.dry_run or repair.is_invalid else files.model
    # In place, the original is needed until the engine has been compared with it.
    early, late = (None, output) if files.options.in_place else (output, None)
    write(model, early, job.progress)
    outcome = _build(job, repair, building, None if files.options.dry_run else files.engine, early)
    result = _result(job, repair, outcome, building, files, output)
    write(model, late, job.progress)
    return result


def _build(
    job: Job, repair: Repair, options: BuildOptions, engine: Path | None, saved_at: Path | None
) -> Outcome:
    if repair.is_invalid or not options.build:
        return skipped("the graph is invalid" if repair.is_invalid else "--no-build", repair.stage)
    is_unexplained = static_rung(repair.remaining, None).status is not Status.FAILED
    return EngineJob(job.context, options, engine, repair.fp32_layers).run(
        *engine_sides(job.reference, repair.stage), saved_at, is_unexplained
    )


def _result(
    job: Job,
    repair: Repair,
    outcome: Outcome,
    building: BuildOptions,
    files: Destinations,
    output: Path | None,
) -> FixResult:
    target, stage = job.context.target, repair.stage
    static = static_rung(repair.remaining, target, job.selection.left_out)
    settings = (job.context.precision, building.workspace, files.engine, repair.fp32_layers)
    command = build_command(files.named_in_command(stage), target, outcome.profile, *settings)
    return FixResult(
        **job.report_of("fix"),
        findings=by_severity(repair.remaining + outcome.findings),
        evidence=Evidence(static, repair.parity, outcome.build, outcome.engine),
        engine=outcome.engine_file,
        profile=outcome.profile,
        build_command=None if repair.is_invalid else command,
        output=output,
        applied=list(stage.applied),
        rolled_back=repair.rolled_back,
        fp32_layers=list(repair.fp32_layers),
        pictures=pictures(stage),
        is_invalid=repair.is_invalid,
        load_model=model_loader(stage.index.model, output),
    )
