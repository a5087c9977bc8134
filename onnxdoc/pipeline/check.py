"""Runs the rules over each model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxdoc.analysis.index import Index
from onnxdoc.config.file import ConfigFinder
from onnxdoc.config.options import Options
from onnxdoc.config.settings import Settings, settings_for
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose, static_rung
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Rung, Status, not_run
from onnxdoc.files.reader import ModelSource, source_name
from onnxdoc.pipeline.every_target import on_every_target
from onnxdoc.pipeline.folders import lfs_notice, models_in
from onnxdoc.pipeline.reading import read_index, with_libraries, with_registry
from onnxdoc.results import Report, TargetVerdict
from onnxdoc.target.dla import NO_BOARD
from onnxdoc.target.target import Target
from onnxdoc.text import count
from onnxdoc.verification.samples.user_inputs import InputsArg, read_samples


def check_models(given: Sequence[ModelSource], options: Options, skip_lfs_pointers: bool) -> Report:
    is_everywhere = str(options.target).strip().lower() == "all"
    if is_everywhere and options.dla not in (None, NO_BOARD):
        raise InputError("--dla needs one target, not --target all.")
    options = replace(options, target=None, dla=NO_BOARD) if is_everywhere else options
    finder = ConfigFinder(options.config)
    sources = models_in(given, finder)
    first = settings_for(sources[0], options, finder).with_dla()
    findings: list[Finding] = []
    verdicts: list[TargetVerdict] = []
    unreadable, skipped, targets = {}, {}, {}
    for number, source in enumerate(sources):
        name = source_name(source)
        if skip_lfs_pointers and (notice := lfs_notice(source)):
            skipped[name] = notice
            continue
        options.progress(f"Checking {name}")
        settings = settings_for(source, options, finder).with_dla() if number else first
        checker, target = (
            _Checker(source, settings, options.inputs),
            with_libraries(settings.target),
        )
        try:
            if is_everywhere:
                rows, targets[name], found = on_every_target(name, target, checker.run)
                verdicts += rows
            else:
                found, targets[name] = checker.run(target), target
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
        options=options.words(),
    )


@dataclass
class _Checker:
    source: ModelSource
    settings: Settings
    inputs: InputsArg
    _index: Index | None = None

    def run(self, target: Target) -> list[Finding]:
        # Which local functions are expanded depends on the target's plugins.
        if self._index is None or self._index.model.proto.functions:
            self._index = read_index(self.source, target)
        index, settings = self._index, self.settings
        profile, guessed = settings.profile(index, read_samples(self.inputs, index))
        context = Context(
            with_registry(target, index),
            profile,
            settings.precision,
            requests=settings.requests,
            guessed_axes=guessed,
        )
        return [each.detached() for each in diagnose(index, settings.selection.rules, context)]
