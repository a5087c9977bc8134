"""`onnxdoc check`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnxdoc.analysis.index import Index
from onnxdoc.config.arguments import CacheArg, RungsArg, calibration
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.settings import Request, Settings
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose, static_rung
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Rung, Status, not_run
from onnxdoc.files.reader import ModelSource, source_name
from onnxdoc.graph.profile import ShapesArg
from onnxdoc.pipeline.every_target import on_every_target
from onnxdoc.pipeline.folders import lfs_notice, models_in
from onnxdoc.pipeline.reading import LibrariesArg, NamesArg, read_index, with_registry
from onnxdoc.progress import Progress, silent
from onnxdoc.results import Report, TargetVerdict
from onnxdoc.target.target import Target
from onnxdoc.text import count
from onnxdoc.verification.samples.user_inputs import InputsArg, read_samples


def check(
    model: ModelSource | Sequence[ModelSource],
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
    """
    is_everywhere = str(target).strip().lower() == "all"
    request = Request(
        config=config,
        target=None if is_everywhere else target,
        select=select,
        ignore=ignore,
        assume_plugin=assume_plugin,
        fail_on=fail_on,
        plugin_lib=plugin_lib,
        shapes=(shapes, min_shapes, opt_shapes, max_shapes),
        precision=precision,
        require=require,
    )
    given: Sequence[ModelSource] = model if isinstance(model, list | tuple) else [model]  # type: ignore[list-item]
    if not given:
        raise InputError("No model was given.")
    sources = models_in(given, request.finder)
    first = request.settings(sources[0])
    findings: list[Finding] = []
    verdicts: list[TargetVerdict] = []
    unreadable, skipped, targets = {}, {}, {}
    for number, source in enumerate(sources):
        name = source_name(source)
        if skip_lfs_pointers and (notice := lfs_notice(source)):
            skipped[name] = notice
            continue
        progress(f"Checking {name}")
        settings = request.settings(source) if number else first
        checker = _Checker(
            source, settings, inputs, calibration(calibration_cache, settings.precision)
        )
        try:
            if is_everywhere:
                rows, targets[name], found = on_every_target(name, settings.target, checker.run)
                verdicts += rows
            else:
                found, targets[name] = checker.run(settings.target), settings.target
            findings += found
        except InputError as error:
            if len(sources) == 1:
                raise
            unreadable[name] = str(error)

    resolved = next(iter(targets.values()), first.target)
    is_mixed = len({each.name for each in targets.values()}) > 1
    static = static_rung(findings, None if is_mixed else resolved, first.selection.left_out)
    if unreadable and static.status is Status.PASSED:
        static = Rung(Status.INCONCLUSIVE, f"{count(len(unreadable), 'file')} could not be read")
    elif not targets:
        static = not_run("every file was skipped")
    return Report(
        command="check",
        target=resolved,
        files=[name for name in map(source_name, sources) if name not in skipped],
        findings=findings,
        evidence=Evidence(static),
        gates=first.gates,
        unreadable=unreadable,
        skipped=skipped,
        targets=targets if is_mixed else {},
        verdicts=verdicts,
        options=request.words(inputs=inputs, calibration_cache=calibration_cache),
    )


@dataclass
class _Checker:
    source: ModelSource
    settings: Settings
    inputs: InputsArg
    scales: Mapping[str, float] | None
    _index: Index | None = None

    def run(self, target: Target) -> list[Finding]:
        # Which local functions are expanded depends on the target's plugins.
        if self._index is None or self._index.model.proto.functions:
            self._index = read_index(self.source, target)
        index, settings = self._index, self.settings
        profile = settings.profile(index, read_samples(self.inputs, index))
        context = Context(
            with_registry(target, index),
            profile,
            settings.precision,
            requests={"calibration_cache": self.scales} if self.scales else {},
        )
        return [each.detached() for each in diagnose(index, settings.selection.rules, context)]
