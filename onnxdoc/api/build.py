"""`onnxdoc build`."""

from onnxdoc.config.arguments import PathArg, RungsArg
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.options import BuildOptions, LibrariesArg, NamesArg, Options
from onnxdoc.config.profiles import DimsArg
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.limits import DEFAULT_TIMEOUT
from onnxdoc.pipeline.build import build_model
from onnxdoc.pipeline.job import open_job
from onnxdoc.progress import Progress, silent
from onnxdoc.results import BuildResult
from onnxdoc.verification.samples.user_inputs import InputsArg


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
    dims: DimsArg = None,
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
    options, building = Options.among(locals()), BuildOptions.among(locals())
    return build_model(open_job(model, options), building)
