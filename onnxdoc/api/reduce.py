"""`onnxdoc reduce`."""

import io
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from onnxdoc.builder.builder import DEFAULT_TIMEOUT, Builder
from onnxdoc.builder.command import build_command
from onnxdoc.config.arguments import PathArg, RungsArg, destination, positive
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.settings import Request
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import by_severity, diagnose
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.diagnosis.finding import Severity
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Status
from onnxdoc.files.atomic import scratch_folder, write_atomically
from onnxdoc.files.reader import ModelSource
from onnxdoc.files.writer import write_model
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.limits import SAMPLE_ELEMENTS
from onnxdoc.pipeline.build import EngineJob, require_builder
from onnxdoc.pipeline.reading import LibrariesArg, NamesArg, open_model
from onnxdoc.progress import Progress, silent
from onnxdoc.protos import static
from onnxdoc.reduction.random_weights import noise_like, with_random_weights
from onnxdoc.reduction.search import Search
from onnxdoc.reduction.submodel import Submodel
from onnxdoc.results import ReduceResult
from onnxdoc.target.catalog import nearest_target
from onnxdoc.verification.reference import Candidate, Reference
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.samples.user_inputs import InputsArg, read_samples

DEFAULT_BUDGET = 600.0
_SUFFIXES = (".inputs.npz", ".repro.txt")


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
    settings = Request(
        config=config,
        target=target,
        select=select,
        ignore=ignore,
        assume_plugin=assume_plugin,
        fail_on=fail_on,
        plugin_lib=plugin_lib,
        shapes=(shapes, min_shapes, opt_shapes, max_shapes),
        precision=precision,
        require=require,
    ).settings(model)
    selection, gates, precision = settings.selection, settings.gates, settings.precision
    positive("budget", budget)
    index, resolved = open_model(model, settings.target)
    installed, samples = require_builder(resolved), read_samples(inputs, index)
    protected = [
        *index.model.weights.paths,
        Path(inputs) if isinstance(inputs, str | os.PathLike) else None,
    ]
    path = destination(output, protected)
    companions = [path and destination(path.with_suffix(s), [*protected, path]) for s in _SUFFIXES]
    context = Context(resolved, settings.profile(index, samples), precision)
    job = EngineJob(
        context, None, positive("workspace", workspace), positive("timeout", timeout), progress
    )
    outcome = job.run(Reference(index, samples), Candidate(index, context.profile), None)
    if outcome.build.status is Status.NOT_RUN:
        raise InputError(f"The model cannot be reduced: {outcome.build.detail}.")
    whole = Submodel(index, outcome.profile, given=samples[0] if samples else None)
    result = ReduceResult(
        command="reduce",
        target=resolved,
        files=[index.model.name],
        findings=[],
        evidence=Evidence(build=outcome.build),
        gates=gates,
        nodes_before=whole.size,
    )
    if outcome.failure is None:
        return result

    with scratch_folder() as folder:
        builder = Builder(installed, folder, timeout, progress, resolved.libraries)
        search = Search(whole, outcome.failure, builder, budget, workspace, precision).run()
        best = with_random_weights(search.best) if random_weights else search.best
        if random_weights and not search.fails_alike(best, timeout):
            raise InputError(
                "With random weights the error goes away, so nothing was written; "
                "leave out --random-weights to keep the real ones."
            )
    nodes = tuple(node.label for node in best.index.nodes if node.op != "Constant")
    known = diagnose(best.index, selection.rules, replace(context, profile=best.profile))
    findings = [each.detached() for each in known if each.severity is Severity.ERROR]
    advice = "A rule knows the cause." if findings else "Attach the written files to a bug report."
    failed = replace(outcome.findings[0], nodes=nodes, help=advice)
    here = path and Path(path.name)
    command = build_command(
        here,
        replace(nearest_target(installed), libraries=resolved.libraries),
        best.profile,
        precision,
        workspace,
    )
    if path and companions[0] and companions[1]:
        write_model(best.index.model, path)
        write_atomically(companions[0], [_archive(_complete_sample(best))])
        write_atomically(companions[1], [f"{failed.message}\n\n{command}\n".encode()])
    return replace(
        result,
        findings=by_severity([*findings, failed]),
        profile=best.profile,
        build_command=command,
        output=path,
        companions=[each for each in companions if each],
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
        if sizes is not None and np.prod(sizes, dtype=float) <= SAMPLE_ELEMENTS:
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
