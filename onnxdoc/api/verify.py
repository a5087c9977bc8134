"""`onnxdoc verify`."""

import os
from pathlib import Path

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import completed_profile, is_shape_input
from onnxdoc.builder.builder import DEFAULT_TIMEOUT, Builder
from onnxdoc.config.arguments import RungsArg, positive
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.settings import Request
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Rung, not_run
from onnxdoc.files import sniff
from onnxdoc.files.atomic import scratch_folder
from onnxdoc.files.reader import ModelSource, open_file, read_model, source_name
from onnxdoc.graph.profile import Profile, ShapesArg
from onnxdoc.pipeline.build import NO_TENSORRT, engine_rung
from onnxdoc.pipeline.reading import LibrariesArg
from onnxdoc.progress import Progress, silent
from onnxdoc.protos import fits
from onnxdoc.results import Report
from onnxdoc.target.installed import builder_for
from onnxdoc.verification.parity import compare
from onnxdoc.verification.reference import Candidate, Reference
from onnxdoc.verification.samples.user_inputs import InputsArg, read_samples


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
    inputs: InputsArg = None,
    precision: str | None = None,
    tolerance: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    require: RungsArg = None,
    config: ConfigArg = None,
    progress: Progress = silent,
) -> Report:
    """Compare a model with another of the same interface, or with an engine file (on a GPU)."""
    settings = Request(
        config=config,
        target=target,
        tolerance=tolerance,
        plugin_lib=plugin_lib,
        shapes=(shapes, min_shapes, opt_shapes, max_shapes),
        precision=precision,
        require=require,
    ).settings(original)
    resolved, gates, precision = settings.target, settings.gates, settings.precision
    positive("timeout", timeout)
    index = Index(read_model(original))
    samples = read_samples(inputs, index)
    profile = settings.profile(index, samples)
    _require_fit(profile, index)
    reference = Reference(index, samples, progress=progress, tolerance=settings.tolerance)

    if engine := _engine_path(other):
        rung: Rung = not_run(NO_TENSORRT)
        if installed := builder_for(resolved):
            candidate = Candidate(index, completed_profile(index, profile))
            with scratch_folder() as folder:
                builder = Builder(installed, folder, timeout, progress, resolved.libraries)
                rung = engine_rung(builder, engine, reference, candidate, precision)
        evidence = Evidence(engine=rung)
    else:
        candidate = Candidate(Index(read_model(other)), profile, is_patched=False)
        evidence = Evidence(parity=compare(reference, candidate))
    return Report(
        command="verify",
        target=resolved,
        files=[source_name(original), source_name(other)],
        findings=[],
        evidence=evidence,
        gates=gates,
    )


def _require_fit(profile: Profile, index: Index) -> None:
    """No rules run here, and a shape that is silently left unused would mislead."""
    inputs = {value.name: value for value in index.inputs}
    for name, sizes in profile.items():
        if name not in inputs:
            raise InputError(f"The shapes name '{name}', which is not an input of the model.")
        if not is_shape_input(inputs[name]) and not fits(inputs[name].shape, sizes.opt):
            raise InputError(f"The shape given for '{name}' does not fit the model.")


def _engine_path(source: ModelSource) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    with open_file(Path(source)).open() as stream:
        return Path(source) if sniff.is_engine(stream.read(4)) else None
