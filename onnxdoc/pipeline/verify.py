"""Compares a model with another model, or with an engine."""

import os
from pathlib import Path

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import is_shape_input
from onnxdoc.config.options import BuildOptions
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, not_run
from onnxdoc.files import sniff
from onnxdoc.files.reader import ModelSource, open_file, read_model, source_name
from onnxdoc.graph.profile import Profile
from onnxdoc.pipeline.engine import NO_TENSORRT, engine_rung, open_builder
from onnxdoc.pipeline.job import Job
from onnxdoc.protos import fits
from onnxdoc.results import Report
from onnxdoc.verification.padding import padding_adapters
from onnxdoc.verification.parity import compare
from onnxdoc.verification.stage import Stage


def verify_model(job: Job, other: ModelSource, options: BuildOptions) -> Report:
    index, profile = job.original.index, job.original.profile
    _require_fit(profile, index)
    if engine := _engine_path(other):
        stage = Stage(index, profile)
        with open_builder(job.context.target, options, job.progress) as builder:
            rung = builder and engine_rung(
                builder, engine, job.reference, stage, job.context.precision, is_foreign=True
            )
        evidence = Evidence(engine=rung or not_run(NO_TENSORRT))
    else:
        second = Index(read_model(other))
        stage = Stage(second, profile, padding_adapters(index, second), is_patched=False)
        evidence = Evidence(parity=compare(job.reference, stage))
    return Report(**job.report_of("verify", source_name(other)), findings=[], evidence=evidence)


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
        return None if sniff.engine_start(stream.read(sniff.HEAD_BYTES)) is None else Path(source)
