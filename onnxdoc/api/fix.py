"""`onnxdoc fix`."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from onnx import ModelProto

from onnxdoc.builder.builder import DEFAULT_TIMEOUT
from onnxdoc.builder.command import build_command
from onnxdoc.config.arguments import (
    CacheArg,
    PathArg,
    RungsArg,
    calibration,
    destination,
    nms_request,
    one_of,
    positive,
)
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.settings import Request
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import by_severity, static_rung
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.diagnosis.finding import Severity
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Status
from onnxdoc.files.atomic import same_file
from onnxdoc.files.model import Model
from onnxdoc.files.reader import ModelSource, read_model
from onnxdoc.files.writer import write_model
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.pipeline.build import EngineJob, require_builder, skipped
from onnxdoc.pipeline.diagrams import pictures
from onnxdoc.pipeline.fix_loop import FixLoop
from onnxdoc.pipeline.fp16_step import halved
from onnxdoc.pipeline.policy import Policy
from onnxdoc.pipeline.reading import LibrariesArg, NamesArg, open_model
from onnxdoc.progress import Progress, silent
from onnxdoc.results import FixResult
from onnxdoc.verification.parity import compare, engine_sides, rebased
from onnxdoc.verification.reference import Candidate, Reference
from onnxdoc.verification.samples.user_inputs import InputsArg, PinsArg, read_pins, read_samples
from onnxdoc.verification.stage import Stage

# Up to this size the result holds the model itself, and so outlives the files that it came from.
_EAGER_BYTES = 128 << 20


def fix(
    model: ModelSource,
    output: PathArg | None = None,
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
    input_layout: str | None = None,
    output_layout: str | None = None,
    input_channels: int | None = None,
    dynamic_batch: bool = False,
    static_shapes: bool = False,
    pin: PinsArg = None,
    attach_nms: bool = False,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    box_format: str | None = None,
    objectness: bool | None = None,
    allow_lossy: bool = False,
    allow_interface_change: bool = False,
    precision: str | None = None,
    calibration_cache: CacheArg = None,
    fp16_io: bool = False,
    align_channels: bool = False,
    tolerance: float | None = None,
    build: bool = True,
    engine: PathArg | None = None,
    workspace: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    dry_run: bool = False,
    in_place: bool = False,
    fail_on: str | None = None,
    require: RungsArg = None,
    config: ConfigArg = None,
    progress: Progress = silent,
) -> FixResult:
    """Repair a model, prove in onnxruntime that its results are unchanged, and build it.

    `model` is never modified, unless it is a path and `in_place` is set. The shapes describe the
    fixed model, and `inputs` are samples for the original. `dry_run` writes no file.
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
    if dynamic_batch and static_shapes:
        raise InputError("--dynamic-batch and --static-shapes contradict each other.")
    if engine is not None and not build:
        raise InputError("--engine and --no-build contradict each other.")

    if fp16_io and precision != "fp16":
        raise InputError("--fp16-io needs --precision fp16.")
    scales = calibration(calibration_cache, precision)
    progress("Checking the model")
    index, resolved = open_model(model, settings.target)
    cache = Path(calibration_cache) if isinstance(calibration_cache, str | PathLike) else None
    path = destination(_output_path(index.model, output, in_place), [cache])
    engine_file = destination(engine, [path, cache, *index.model.weights.paths])
    if engine_file:
        require_builder(resolved)
    samples = read_samples(inputs, index, any_batch=dynamic_batch)
    nms = nms_request(
        attach_nms,
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        max_detections=max_detections,
        class_agnostic=class_agnostic or None,
        box_format=box_format,
        objectness=objectness,
    )
    asked = {
        "input_layout": one_of("input_layout", input_layout, [None, "nchw"]),
        "output_layout": one_of("output_layout", output_layout, [None, "nchw"]),
        "input_channels": one_of("input_channels", input_channels, [None, 1]),
        "dynamic_batch": dynamic_batch,
        "static_shapes": static_shapes,
        "pin": read_pins(pin, index),
        "attach_nms": nms,
        "fp16_io": fp16_io,
        "align_channels": align_channels,
        "calibration_cache": scales,
    }
    context = Context(
        resolved,
        settings.profile(index, samples),
        precision,
        allow_lossy=allow_lossy,
        requests={name: value for name, value in asked.items() if value},
    )
    job = EngineJob(
        context,
        None if dry_run else engine_file,
        positive("workspace", workspace),
        positive("timeout", timeout),
        progress,
    )

    reference = Reference(
        index, samples, context.requests.get("pin", {}), progress, settings.tolerance
    )
    policy = Policy(allow_lossy, allow_interface_change, selection.named)
    repair = FixLoop(
        Stage(index, context),
        selection.rules,
        policy,
        lambda stage: compare(reference, _candidate(stage)),
        progress,
    ).run()
    repair, fp32_layers = halved(
        repair, selection.rules, rebased(reference, _candidate(repair.stage))
    )
    candidate, fixed = _candidate(repair.stage), repair.stage.index.model
    parity = repair.parity
    if parity.status is Status.NOT_RUN and "parity" in gates.require:
        parity = compare(reference, candidate)

    invalid = any(each.invalid and each.severity is Severity.ERROR for each in repair.remaining)
    written = None if dry_run or invalid else path
    # In place, the original is needed until the engine has been compared with it.
    written_early = None if in_place else written
    _write(fixed, written_early, progress)
    static = static_rung(repair.remaining, resolved, selection.left_out)
    if build and not invalid:
        outcome = replace(job, fp32_layers=fp32_layers).run(
            *engine_sides(reference, candidate), written_early, static.status is not Status.FAILED
        )
    else:
        outcome = skipped("the graph is invalid" if invalid else "--no-build", candidate)
    load_model = _model_loader(fixed, written)
    _write(fixed, written if in_place else None, progress)

    command = build_command(
        path, resolved, outcome.profile, precision, workspace, engine_file, fp32_layers
    )
    return FixResult(
        command="fix",
        target=resolved,
        files=[index.model.name],
        findings=by_severity(repair.remaining + outcome.findings),
        evidence=Evidence(static, parity, outcome.build, outcome.engine),
        gates=gates,
        engine=outcome.engine_file,
        profile=outcome.profile,
        build_command=None if invalid else command,
        output=written,
        applied=list(repair.stage.applied),
        rolled_back=repair.rolled_back,
        fp32_layers=fp32_layers,
        pictures=pictures(repair.stage),
        is_invalid=invalid,
        load_model=load_model,
    )


def _candidate(last: Stage) -> Candidate:
    candidate = None
    for stage in last.history:
        candidate = Candidate(
            stage.index,
            stage.context.profile,
            stage.adapters,
            stage.is_lossy,
            previous=candidate,
            is_redefined=stage.is_redefined,
        )
    assert candidate
    return candidate


def _output_path(model: Model, output: PathArg | None, in_place: bool) -> Path | None:
    over_input = (
        model.path is not None and output is not None and same_file(model.path, Path(output))
    )
    if not in_place:
        if over_input:
            raise InputError(f"{output} is the input itself; use --in-place to overwrite it.")
        return destination(output, model.weights.paths)
    if model.path is None:
        raise InputError("in_place needs a model that is given by its path.")
    if output is not None and not over_input:
        raise InputError("--in-place and --output contradict each other.")
    return destination(model.path, [])


def _write(model: Model, path: Path | None, progress: Progress) -> None:
    if path:
        progress(f"Writing {path}")
        write_model(model, path)


def _model_loader(model: Model, written: Path | None) -> Callable[[], ModelProto]:
    if sum(map(model.weights.size, model.weights.sources)) <= _EAGER_BYTES:
        proto = model.to_proto()
        return lambda: proto
    if written is None:
        return model.to_proto
    path = written.absolute()
    return lambda: read_model(path).to_proto()
