"""`onnxdoc reduce`."""

from onnxdoc.config.arguments import PathArg, RungsArg, positive
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.options import BuildOptions, LibrariesArg, NamesArg, Options
from onnxdoc.config.profiles import DimsArg
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.limits import DEFAULT_TIMEOUT
from onnxdoc.pipeline.job import open_job
from onnxdoc.pipeline.reduce import files_for, reduce_model
from onnxdoc.progress import Progress, silent
from onnxdoc.results import ReduceResult
from onnxdoc.verification.samples.user_inputs import InputsArg

DEFAULT_BUDGET = 600.0


def reduce(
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
    dims: DimsArg = None,
    inputs: InputsArg = None,
    precision: str | None = None,
    workspace: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    budget: float = DEFAULT_BUDGET,
    random_weights: bool = False,
    fail_on: str | None = None,
    require: RungsArg = None,
    config: ConfigArg = None,
    progress: Progress = silent,
) -> ReduceResult:
    """Find the smallest part of a model that fails to build with the same error.

    Beside `output` go its inputs (`.inputs.npz`) and its error and build command (`.repro.txt`).
    `budget` is the time for the search, in seconds, after the first build.
    """
    options, building = Options.among(locals()), BuildOptions.among(locals())
    positive("budget", budget)
    job = open_job(model, options)
    return reduce_model(job, building, files_for(job, output, inputs), budget, random_weights)
