"""Checks a model and builds it as it stands."""

from onnxdoc.analysis.inputs import by_phase
from onnxdoc.builder.command import build_command
from onnxdoc.builder.flags import flags_for
from onnxdoc.config.arguments import destination
from onnxdoc.config.options import BuildOptions
from onnxdoc.diagnosis.diagnose import by_severity, static_rung
from onnxdoc.evidence import Evidence, Status
from onnxdoc.pipeline.engine import EngineJob, require_builder
from onnxdoc.pipeline.job import Job
from onnxdoc.results import BuildResult


def build_model(job: Job, options: BuildOptions) -> BuildResult:
    context, model = job.context, job.original.index.model
    require_builder(context.target)
    engine = destination(options.engine, model.weights.paths)
    findings = [each.detached() for each in job.diagnose(job.original)]
    static = static_rung(findings, context.target, job.selection.left_out)
    unexplained = static.status is not Status.FAILED
    outcome = EngineJob(context, options, engine).run(
        job.reference, job.original, None, unexplained
    )
    flags = flags_for(job.original.index, context.target, context.precision)
    command = build_command(
        model.path,
        context.target,
        by_phase(job.original.index, outcome.profile),
        flags,
        options.workspace,
        engine,
    )
    return BuildResult(
        **job.report_of("build"),
        findings=by_severity(findings + outcome.findings),
        evidence=Evidence(
            static, build=outcome.build, engine=outcome.engine, replay=outcome.replay
        ),
        engine=outcome.engine_file,
        profile=outcome.profile,
        build_command=command,
    )
