"""`onnxdoc build`."""

from onnxdoc.builder.builder import DEFAULT_TIMEOUT
from onnxdoc.builder.command import build_command
from onnxdoc.config.arguments import PathArg, RungsArg, destination, positive
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.settings import Request
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import by_severity, diagnose, static_rung
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.evidence import Evidence, Status
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.pipeline.build import EngineJob, require_builder
from onnxdoc.pipeline.reading import LibrariesArg, NamesArg, open_model
from onnxdoc.progress import Progress, silent
from onnxdoc.results import BuildResult
from onnxdoc.verification.reference import Candidate, Reference
from onnxdoc.verification.samples.user_inputs import InputsArg, read_samples


def build(
    model: ModelSource,
    *,
    engine: PathArg | None = None,
    target: str | None = None,
    select: RuleIds = None,
    ignore: RuleIds = None,
    plugin_lib: LibrariesArg = None,
    assume_plugin: NamesArg = None,
    shapes: ShapesArg = None,
    min_shapes: ShapesArg = None,
    opt_shapes: ShapesArg = None,
    max_shapes: ShapesArg = None,
    inputs: InputsArg = None,
    precision: str | None = None,
    tolerance: float | None = None,
    workspace: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    fail_on: str | None = None,
    require: RungsArg = None,
    config: ConfigArg = None,
    progress: Progress = silent,
) -> BuildResult:
    """Check a model, build it as it stands, and on a GPU compare the engine with onnxruntime.

    The engine is kept only if `engine` names a file. `workspace` is in MiB, `timeout` in seconds.
    """
    settings = Request(
        config=config,
        target=target,
        select=select,
        ignore=ignore,
        assume_plugin=assume_plugin,
        fail_on=fail_on,
        tolerance=tolerance,
        plugin_lib=plugin_lib,
        shapes=(shapes, min_shapes, opt_shapes, max_shapes),
        precision=precision,
        require=require,
    ).settings(model)
    selection, gates, precision = settings.selection, settings.gates, settings.precision
    progress("Checking the model")
    index, resolved = open_model(model, settings.target)
    require_builder(resolved)
    samples = read_samples(inputs, index)
    context = Context(resolved, settings.profile(index, samples), precision)
    job = EngineJob(
        context,
        destination(engine, index.model.weights.paths),
        positive("workspace", workspace),
        positive("timeout", timeout),
        progress,
    )
    findings = [each.detached() for each in diagnose(index, selection.rules, context)]
    static = static_rung(findings, resolved, selection.left_out)
    unexplained = static.status is not Status.FAILED
    reference = Reference(index, samples, tolerance=settings.tolerance)
    outcome = job.run(reference, Candidate(index, context.profile), None, unexplained)
    return BuildResult(
        command="build",
        target=resolved,
        files=[index.model.name],
        findings=by_severity(findings + outcome.findings),
        evidence=Evidence(static, build=outcome.build, engine=outcome.engine),
        gates=gates,
        engine=outcome.engine_file,
        profile=outcome.profile,
        build_command=build_command(
            index.model.path, resolved, outcome.profile, precision, workspace, job.engine_file
        ),
    )
