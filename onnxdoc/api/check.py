"""`onnxdoc check`."""

from collections.abc import Sequence

from onnxdoc.config.arguments import CacheArg, RungsArg
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.options import LibrariesArg, NamesArg, Options
from onnxdoc.config.profiles import DimsArg
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.errors import InputError
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.pipeline.check import check_models
from onnxdoc.progress import Progress, silent
from onnxdoc.results import Report
from onnxdoc.verification.samples.user_inputs import InputsArg


def check(
    model: ModelSource | Sequence[ModelSource],
    *,
    served_model: ModelSource | None = None,
    configs: bool = False,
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
    precision: str | None = None,
    calibration_cache: CacheArg = None,
    fail_on: str | None = None,
    require: RungsArg = None,
    skip_lfs_pointers: bool = False,
    config: ConfigArg = None,
    progress: Progress = silent,
) -> Report:
    """Name what will stop a model's conversion or corrupt its results. Needs no TensorRT.

    `model` is a path, a folder, bytes or a ModelProto, or a list of them. One unreadable model raises
    InputError; among several it is listed in `Report.unreadable` and the rest are checked.
    With the target "all", the findings are those of the oldest target that fares best.

    A path may also be a config of DeepStream's nvinfer or of Triton. It is compared with
    `served_model`, the command's `--model`, or else with the model that it names. With `configs`,
    folders are searched for them too, and a text file that is none is passed over.
    """
    options = Options.among(locals())
    given: Sequence[ModelSource] = model if isinstance(model, list | tuple) else [model]  # type: ignore[list-item]
    if not given:
        raise InputError("No model was given.")
    return check_models(given, options, skip_lfs_pointers, served_model, configs)
