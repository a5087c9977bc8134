"""Finds the smallest part of a model that fails to build, and writes it out."""

import io
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from onnxdoc.builder.command import build_command
from onnxdoc.builder.flags import flags_for
from onnxdoc.config.arguments import PathArg, destination
from onnxdoc.config.options import BuildOptions
from onnxdoc.diagnosis.diagnose import by_severity
from onnxdoc.diagnosis.finding import Severity
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Status
from onnxdoc.files.atomic import write_atomically
from onnxdoc.files.writer import write_model
from onnxdoc.limits import SAMPLE_BYTES
from onnxdoc.pipeline.engine import EngineJob, open_builder, require_builder
from onnxdoc.pipeline.job import Job
from onnxdoc.protos import static
from onnxdoc.reduction.random_weights import noise_like, with_random_weights
from onnxdoc.reduction.search import Search
from onnxdoc.reduction.submodel import Submodel
from onnxdoc.results import ReduceResult
from onnxdoc.target.catalog import nearest_target
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.samples.user_inputs import InputsArg
from onnxdoc.verification.stage import Stage


def files_for(job: Job, output: PathArg | None, inputs: InputsArg) -> list[Path]:
    """Where the reduced model, its inputs and its error go, if anywhere."""
    given = Path(inputs) if isinstance(inputs, str | os.PathLike) else None
    protected = [*job.original.index.model.weights.paths, given]
    if not (path := destination(output, protected)):
        return []
    companions = [path.with_suffix(suffix) for suffix in (".inputs.npz", ".repro.txt")]
    return [path, *filter(None, (destination(each, [*protected, path]) for each in companions))]


def reduce_model(
    job: Job, options: BuildOptions, files: list[Path], budget: float, random_weights: bool
) -> ReduceResult:
    index, target, precision = job.original.index, job.context.target, job.context.precision
    installed = require_builder(target)
    outcome = EngineJob(job.context, options, replays=False).run(job.reference, job.original, None)
    if outcome.build.status is Status.NOT_RUN:
        raise InputError(f"The model cannot be reduced: {outcome.build.detail}.")
    whole = Submodel(index, outcome.profile, given=next(iter(job.reference.samples), None))
    evidence = Evidence(build=outcome.build)
    result = ReduceResult(
        **job.report_of("reduce"), findings=[], evidence=evidence, nodes_before=whole.size
    )
    if outcome.failure is None:
        return result

    with open_builder(target, options, job.progress) as builder:
        assert builder
        search = Search(
            whole,
            outcome.failure.cause or outcome.failure,
            builder,
            budget,
            options.workspace,
            precision,
        ).run()
        best = with_random_weights(search.best) if random_weights else search.best
        if random_weights and not search.fails_alike(best, options.timeout):
            raise InputError(
                "With random weights the error goes away, so nothing was written; "
                "leave out --random-weights to keep the real ones."
            )
    nodes = tuple(node.label for node in best.index.nodes if node.op != "Constant")
    known = job.diagnose(Stage(best.index, best.profile))
    findings = [each.detached() for each in known if each.severity is Severity.ERROR]
    advice = "A rule knows the cause." if findings else "Attach the written files to a bug report."
    failed = replace(outcome.findings[0], nodes=nodes, help=advice)
    builds_with = replace(nearest_target(installed), libraries=target.libraries)
    here = Path(files[0].name) if files else None
    flags = flags_for(best.index, builds_with, precision)
    command = build_command(here, builds_with, [best.profile], flags, options.workspace)
    if files:
        write_model(best.index.model, files[0])
        write_atomically(files[1], [_archive(_complete_sample(best))])
        write_atomically(files[2], [f"{failed.message}\n\n{command}\n".encode()])
    return replace(
        result,
        findings=by_severity([*findings, failed]),
        profile=best.profile,
        build_command=command,
        output=next(iter(files), None),
        companions=files[1:],
        nodes=nodes,
        builds=search.builds,
        is_complete=search.is_complete,
        load_model=best.index.model.to_proto,
    )


def _complete_sample(submodel: Submodel) -> Tensors:
    """Noise stands in for the inputs that onnxruntime could not compute."""
    sample, random = dict(submodel.sample), np.random.default_rng(0)
    for value in submodel.index.inputs:
        sizes, given = static(value.shape), submodel.profile.get(value.name)
        if value.name in sample or value.dtype is None:
            continue
        if given and sizes is not None:
            sample[value.name] = np.array(given.opt, value.dtype).reshape(sizes)
            continue
        sizes = given.opt if given else sizes
        if sizes is not None and np.prod(sizes, dtype=float) <= SAMPLE_BYTES // 4:
            zeros = np.zeros(sizes, value.dtype)
            sample[value.name] = zeros if value.dtype.kind in "iu" else noise_like(zeros, random)
    return sample


def _archive(sample: Tensors) -> bytes:
    # np.savez takes names as keywords, and so refuses an input called 'file'.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, array in sample.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array)
    return buffer.getvalue()
