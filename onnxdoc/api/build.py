"""`onnxdoc build`."""

from onnxdoc.api.arguments import (
    PRECISIONS,
    PathArg,
    RungsArg,
    destination,
    make_gates,
    one_of,
    positive,
)
from onnxdoc.api.opening import LibrariesArg, NamesArg, open_model, with_user_plugins
from onnxdoc.api.upper_rungs import EngineJob, require_builder
from onnxdoc.builder.builder import DEFAULT_TIMEOUT
from onnxdoc.builder.command import build_command
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import by_severity, diagnose, static_rung
from onnxdoc.diagnosis.discovery import RuleIds, select_rules
from onnxdoc.evidence import Evidence, Status
from onnxdoc.model.profile import ShapesArg, make_profile
from onnxdoc.model.reader import ModelSource
from onnxdoc.progress import Progress, silent
from onnxdoc.results import BuildResult
from onnxdoc.target.catalog import resolve_target
from onnxdoc.verification.reference import Candidate, Reference
from onnxdoc.verification.user_inputs import InputsArg, profile_of, read_samples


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
    precision: str = "fp32",
    tolerance: float | None = None,
    workspace: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    fail_on: str = "error",
    require: RungsArg = None,
    progress: Progress = silent,
) -> BuildResult:
    """Check a model, build it as it stands, and on a GPU compare the engine with onnxruntime.

    The engine is kept only if `engine` names a file. `workspace` is in MiB, `timeout` in seconds.
    """
    resolved = with_user_plugins(resolve_target(target), plugin_lib, assume_plugin)
    selection = select_rules(select, ignore)
    gates = make_gates(fail_on, require)
    profile = make_profile(shapes, min_shapes, opt_shapes, max_shapes)
    progress("Checking the model")
    index, resolved = open_model(model, resolved)
    require_builder(resolved)
    samples = read_samples(inputs, index)
    context = Context(
        resolved, profile_of(samples, index) | profile, one_of("precision", precision, PRECISIONS)
    )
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
    reference = Reference(index, samples, tolerance=positive("tolerance", tolerance))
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
