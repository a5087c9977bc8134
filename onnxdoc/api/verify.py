"""`onnxdoc verify`."""

from onnxdoc.config.arguments import RungsArg
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.options import BuildOptions, LibrariesArg, Options
from onnxdoc.config.profiles import DimsArg
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.limits import DEFAULT_TIMEOUT
from onnxdoc.pipeline.job import open_job
from onnxdoc.pipeline.verify import verify_model
from onnxdoc.progress import Progress, silent
from onnxdoc.results import Report
from onnxdoc.verification.samples.user_inputs import InputsArg


def verify(
    original: ModelSource,
    other: ModelSource,
    *,
    target: str | None = None,
    plugin_lib: LibrariesArg = None,
    shapes: ShapesArg = None,
    min_shapes: ShapesArg = None,
    opt_shapes: ShapesArg = None,
    max_shapes: ShapesArg = None,
    dims: DimsArg = None,
    inputs: InputsArg = None,
    precision: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    require: RungsArg = None,
    config: ConfigArg = None,
    progress: Progress = silent,
) -> Report:
    """Compare a model with another of the same interface, or with an engine file (on a GPU)."""
    options, building = Options.among(locals()), BuildOptions.among(locals())
    return verify_model(open_job(original, options), other, building)
