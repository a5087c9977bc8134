"""The files that `fix` writes. They are checked before any work is done."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from onnx import ModelProto

from onnxdoc.analysis import int8
from onnxdoc.config.arguments import CacheArg, PathArg, destination
from onnxdoc.config.options import BuildOptions, OutputOptions
from onnxdoc.errors import InputError
from onnxdoc.files.atomic import same_file
from onnxdoc.files.calibration import is_cache
from onnxdoc.files.model import Model
from onnxdoc.files.reader import read_model
from onnxdoc.files.writer import write_model
from onnxdoc.pipeline.engine import require_builder
from onnxdoc.pipeline.job import Job
from onnxdoc.progress import Progress
from onnxdoc.verification.stage import Stage

# Up to this size the result holds the model itself, and so outlives the files that it came from.
_EAGER_BYTES = 128 << 20


@dataclass(frozen=True)
class Destinations:
    model: Path | None
    engine: Path | None
    options: OutputOptions
    cache: Path | None = None
    scales: Path | None = None
    """The cache that the build reads, if it cannot use Q/DQ nodes."""

    @staticmethod
    def plan(
        job: Job, options: OutputOptions, building: BuildOptions, cache: CacheArg
    ) -> "Destinations":
        source = job.original.index.model
        cache_file = Path(cache) if isinstance(cache, str | PathLike) else None
        data = getattr(job.context.requests.get("calibrate"), "source", None)
        read = [cache_file, Path(data) if isinstance(data, str | PathLike) else None]
        model = destination(_output_path(source, options.output, options.in_place), read)
        engine = destination(building.engine, [model, *read, *source.weights.paths])
        if engine and "dla" in job.context.requests:
            raise InputError("--engine builds for the GPU; for DLA, run the printed command.")
        if engine:
            require_builder(job.context.target)
        written = destination(job.cache_to_write, [model, engine, *read, *source.weights.paths])
        if written and written.is_file() and not is_cache(written):
            raise InputError(
                f"{written} exists and is no calibration cache, so it is not overwritten."
            )
        if not int8.needs_cache(job.context.target, job.context.requests):
            return Destinations(model, engine, options, written)
        if cache and not written and not (cache_file and is_cache(cache_file)):
            raise InputError(
                "trtexec needs these scales as TensorRT's cache; add --write-cache FILE."
            )
        return Destinations(model, engine, options, written, written or cache_file)

    def named_in_command(self, stage: Stage) -> Path | None:
        """The file that holds the fixed model, or that a run with an output would write."""
        source = stage.history[0].index.model.path
        beside = source.with_suffix(".fixed.onnx") if source and stage.previous else source
        return self.model or beside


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


def write(model: Model, path: Path | None, progress: Progress) -> None:
    if path:
        progress(f"Writing {path}")
        write_model(model, path)


def model_loader(model: Model, written: Path | None) -> Callable[[], ModelProto]:
    if model.weights.total_bytes <= _EAGER_BYTES:
        proto = model.to_proto()
        return lambda: proto
    if written is None:
        return model.to_proto
    path = written.absolute()
    return lambda: read_model(path).to_proto()
