"""The whole of `fix`: repair, convert, verify, write and build."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from onnxdoc.analysis.inputs import by_phase
from onnxdoc.builder.command import build_command
from onnxdoc.builder.flags import flags_for, for_dla, with_cache
from onnxdoc.config.options import BuildOptions
from onnxdoc.diagnosis.diagnose import by_severity, static_rung
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.evidence import Evidence, Status
from onnxdoc.files.calibration import write_cache
from onnxdoc.graph.index import Node
from onnxdoc.pipeline.costs import packed_weights, weight_bytes, with_costs
from onnxdoc.pipeline.destinations import Destinations, model_loader, write
from onnxdoc.pipeline.diagrams import pictures
from onnxdoc.pipeline.engine import EngineJob, Outcome, skipped
from onnxdoc.pipeline.fix_loop import FixLoop, Repair
from onnxdoc.pipeline.fp16 import converted_to_fp16
from onnxdoc.pipeline.int8 import calibrated
from onnxdoc.pipeline.job import Job
from onnxdoc.pipeline.policy import Policy
from onnxdoc.pipeline.trial import State, Trial
from onnxdoc.results import FixResult
from onnxdoc.verification.parity import compare, engine_sides

# A sentence that names the command with no flag.
_PROMISE = re.compile(r"(?:^|(?<=\.) )(?:[^.]|\.\S)*?'onnxdoc fix'(?:[^.]|\.\S)*\.")


def fix_model(job: Job, policy: Policy, building: BuildOptions, files: Destinations) -> FixResult:
    context = replace(
        job.context,
        allow_lossy=policy.allow_lossy,
        allow_interface_change=policy.allow_interface_change,
    )
    job = replace(job, context=context)
    policy = replace(policy, named_rules=job.selection.named)
    repair = calibrated(job, policy, converted_to_fp16(job, FixLoop(job, policy).run()))
    repair = replace(repair, remaining=repair.remaining + job.unmet_requests(repair.stage))
    output = None if files.options.dry_run or repair.is_invalid else files.model
    # In place, the original is needed until the engine has been compared with it.
    early = None if files.options.in_place else output
    write(repair.stage.index.model, early, job.progress)
    state = _built(
        job, policy, repair, building, None if files.options.dry_run else files.engine, early
    )
    result = _result(job, state.repair, state.outcome, building, files, output)
    if not early or state.repair.stage is not repair.stage:
        write(state.repair.stage.index.model, output, job.progress)
    if result.cache:
        write_cache(result.cache, _scales(job, repair), job.context.target.version)
    return result


def _scales(job: Job, repair: Repair) -> Mapping[str, float]:
    return repair.scales or job.given_scales(repair.stage)


def _built(
    job: Job,
    policy: Policy,
    repair: Repair,
    options: BuildOptions,
    engine: Path | None,
    saved_at: Path | None,
) -> State:
    """Replay and build, and repair by trial what fails."""
    if repair.is_invalid or not options.build:
        reason = "the graph is invalid" if repair.is_invalid else "--no-build"
        return State(repair, skipped(reason, repair.stage))
    building = EngineJob(job.context, options, engine, repair.fp32_layers)
    is_unexplained = static_rung(repair.remaining, None).status is not Status.FAILED
    outcome = building.run(*engine_sides(job.reference, repair.stage), saved_at, is_unexplained)
    if outcome.build.status is Status.FAILED and not outcome.suspects:
        outcome = replace(outcome, suspects=_flagged_nodes(repair))
    return Trial(job, policy, building).run(State(repair, outcome))


def _flagged_nodes(repair: Repair) -> list[list[Node]]:
    """Those of each error that its rule cannot fix."""
    errors = (each for each in repair.remaining if each.severity is Severity.ERROR and not each.fix)
    by_label = {node.label: node for node in repair.stage.index.nodes}
    groups = ([by_label[name] for name in each.nodes if name in by_label] for each in errors)
    return list(filter(None, groups))


def _without_promise(finding: Finding) -> Finding:
    """`fix` has just not repaired it, so the help must not say that it does."""
    if finding.fix or not _PROMISE.search(finding.help):
        return finding
    rest = _PROMISE.sub("", finding.help).strip()
    return replace(finding, help=rest or "Avoid this form at export.")


def _result(
    job: Job,
    repair: Repair,
    outcome: Outcome,
    building: BuildOptions,
    files: Destinations,
    output: Path | None,
) -> FixResult:
    target, stage = job.context.target, repair.stage
    parity = repair.parity
    if parity.status is Status.NOT_RUN and "parity" in job.gates.require:
        parity = compare(job.reference, stage)
    static = static_rung(repair.remaining, target, job.selection.left_out)
    flags = flags_for(stage.index, target, job.context.precision, repair.fp32_layers)
    cache = files.scales if _scales(job, repair) else None
    flags = (
        for_dla(flags, target, cache) if "dla" in job.context.requests else with_cache(flags, cache)
    )
    settings = (flags, building.workspace, files.engine)
    command = build_command(
        files.named_in_command(stage), target, by_phase(stage.index, outcome.profile), *settings
    )
    applied, costly = with_costs(stage)
    return FixResult(
        **job.report_of("fix"),
        findings=by_severity(map(_without_promise, repair.remaining + costly + outcome.findings)),
        evidence=Evidence(static, parity, outcome.build, outcome.engine, outcome.replay),
        engine=outcome.engine_file,
        profile=outcome.profile,
        build_command=None if repair.is_invalid else command,
        output=output,
        applied=applied,
        rolled_back=repair.rolled_back,
        fp32_layers=list(repair.fp32_layers),
        calibration=repair.accuracy,
        cache=files.cache if _scales(job, repair) and not files.options.dry_run else None,
        weight_bytes=(weight_bytes(job.original.index), weight_bytes(stage.index)),
        packed_weights=(packed_weights(job.original.index), packed_weights(stage.index)),
        pictures=pictures(stage),
        is_invalid=repair.is_invalid,
        load_model=model_loader(stage.index.model, output),
    )
