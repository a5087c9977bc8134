"""`onnxdoc fix`."""

from onnxdoc.config.arguments import CacheArg, PathArg, RungsArg
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.images import NumbersArg, ResolutionArg
from onnxdoc.config.options import BuildOptions, LibrariesArg, NamesArg, Options, OutputOptions
from onnxdoc.config.profiles import DimsArg
from onnxdoc.config.requests import Requests, RequestsArg, nms_request
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.limits import DEFAULT_TIMEOUT, TRIAL_SECONDS
from onnxdoc.pipeline.destinations import Destinations
from onnxdoc.pipeline.fix import fix_model
from onnxdoc.pipeline.job import open_job
from onnxdoc.pipeline.policy import Policy
from onnxdoc.progress import Progress, silent
from onnxdoc.results import FixResult
from onnxdoc.verification.samples.user_inputs import InputsArg, PinsArg


def fix(
    model: ModelSource,
    output: PathArg | None = None,
    *,
    target: str | None = None,
    dla: str | None = None,
    select: RuleIds = None,
    ignore: RuleIds = None,
    plugin_lib: LibrariesArg = None,
    assume_plugin: NamesArg = None,
    shapes: ShapesArg = None,
    min_shapes: ShapesArg = None,
    opt_shapes: ShapesArg = None,
    max_shapes: ShapesArg = None,
    dims: DimsArg = None,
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
    outputs: NamesArg = None,
    resolution: ResolutionArg = None,
    bake_preprocessing: bool = False,
    mean: NumbersArg = None,
    std: NumbersArg = None,
    bgr: bool = False,
    allow_lossy: bool = False,
    allow_interface_change: bool = False,
    precision: str | None = None,
    calibration_cache: CacheArg = None,
    calibrate: InputsArg = None,
    calibration_method: str | None = None,
    max_drift: float | None = None,
    write_cache: PathArg | None = None,
    keep_fp32: NamesArg = None,
    fp16_io: bool = False,
    align_channels: bool = False,
    tolerance: float | None = None,
    build: bool = True,
    engine: PathArg | None = None,
    workspace: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    trial_budget: float = TRIAL_SECONDS,
    dry_run: bool = False,
    in_place: bool = False,
    fail_on: str | None = None,
    require: RungsArg = None,
    config: ConfigArg = None,
    request: RequestsArg = None,
    progress: Progress = silent,
) -> FixResult:
    """Repair a model, compare its results with the original's in onnxruntime, and build it.

    `model` is never modified, unless it is a path and `in_place` is set. The shapes describe the
    fixed model, and `inputs` are samples for the original. `dry_run` writes no file. `request`
    asks for changes that the rules of other packages make.
    """
    given = dict(locals())
    given["attach_nms"] = nms_request(given)
    building, saving = BuildOptions.among(given), OutputOptions.among(given)
    job = open_job(model, Options.among(given), Requests.among(given))
    files = Destinations.plan(job, saving, building, calibration_cache)
    return fix_model(job, Policy(allow_lossy, allow_interface_change), building, files)
