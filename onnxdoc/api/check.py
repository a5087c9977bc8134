"""`onnxdoc check`."""

from collections.abc import Sequence

from onnxdoc.api.arguments import PRECISIONS, CacheArg, RungsArg, calibration, make_gates, one_of
from onnxdoc.api.opening import LibrariesArg, NamesArg, open_model, with_user_plugins
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose, static_rung
from onnxdoc.diagnosis.discovery import RuleIds, select_rules
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Rung, Status
from onnxdoc.model.profile import ShapesArg, make_profile
from onnxdoc.model.reader import ModelSource, source_name
from onnxdoc.progress import Progress, silent
from onnxdoc.results import Report
from onnxdoc.target.catalog import resolve_target
from onnxdoc.text import count
from onnxdoc.verification.user_inputs import InputsArg, profile_of, read_samples


def check(
    model: ModelSource | Sequence[ModelSource],
    *,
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
    calibration_cache: CacheArg = None,
    fail_on: str = "error",
    require: RungsArg = None,
    progress: Progress = silent,
) -> Report:
    """Name what will stop a model's conversion or corrupt its results. Needs no TensorRT.

    `model` is a path, bytes or a ModelProto, or a list of them. One unreadable model raises
    InputError; among several it is listed in `Report.unreadable` and the rest are checked.
    """
    resolved = with_user_plugins(resolve_target(target), plugin_lib, assume_plugin)
    selection = select_rules(select, ignore)
    gates = make_gates(fail_on, require)
    profile = make_profile(shapes, min_shapes, opt_shapes, max_shapes)
    one_of("precision", precision, PRECISIONS)
    scales = calibration(calibration_cache, precision)
    sources: Sequence[ModelSource] = model if isinstance(model, list | tuple) else [model]  # type: ignore[list-item]
    if not sources:
        raise InputError("No model was given.")

    findings: list[Finding] = []
    unreadable = {}
    for source in sources:
        progress(f"Checking {source_name(source)}")
        try:
            index, own_target = open_model(source, resolved)
            sampled = profile_of(read_samples(inputs, index), index)
            context = Context(own_target, sampled | profile, precision, scales=scales)
            findings += [each.detached() for each in diagnose(index, selection.rules, context)]
        except InputError as error:
            if len(sources) == 1:
                raise
            unreadable[source_name(source)] = str(error)

    static = static_rung(findings, resolved, selection.left_out)
    if unreadable and static.status is Status.PASSED:
        static = Rung(Status.INCONCLUSIVE, f"{count(len(unreadable), 'file')} could not be read")
    return Report(
        command="check",
        target=resolved,
        files=[source_name(source) for source in sources],
        findings=findings,
        evidence=Evidence(static),
        gates=gates,
        unreadable=unreadable,
    )
