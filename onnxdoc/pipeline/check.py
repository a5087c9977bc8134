"""Runs the rules over each model and config."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnxdoc.analysis.index import Index
from onnxdoc.config.file import ConfigFinder
from onnxdoc.config.options import Options
from onnxdoc.config.settings import Settings, settings_for
from onnxdoc.cores import on_all_cores
from onnxdoc.deployment.results import CheckResult
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose, static_rung
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.errors import InputError
from onnxdoc.evidence import Evidence, Rung, Status, not_run
from onnxdoc.files.reader import ModelSource, source_name
from onnxdoc.pipeline.every_target import on_every_target
from onnxdoc.pipeline.folders import is_config, lfs_notice, may_be_config, models_in
from onnxdoc.pipeline.reading import read_index, with_libraries, with_registry
from onnxdoc.results import Report, TargetVerdict
from onnxdoc.target.dla import NO_BOARD
from onnxdoc.target.target import Target
from onnxdoc.text import count
from onnxdoc.verification.samples.user_inputs import InputsArg, read_samples

_Checked = tuple[list[TargetVerdict], Target, list[Finding]]


def check_models(
    given: Sequence[ModelSource],
    options: Options,
    skip_lfs_pointers: bool,
    served_model: ModelSource | None = None,
    with_configs: bool = False,
) -> Report:
    is_everywhere = str(options.target).strip().lower() == "all"
    if is_everywhere and options.dla not in (None, NO_BOARD):
        raise InputError("--dla needs one target, not --target all.")
    options = replace(options, target=None, dla=NO_BOARD) if is_everywhere else options
    finder = ConfigFinder(options.config)
    sources = models_in(given, finder, with_configs)
    first = settings_for(sources[0], options, finder)
    if served_model is not None and not all(may_be_config(each, True) for each in sources):
        raise InputError(
            "--model names the model for a config: a .txt or .yml of nvinfer, or a config.pbtxt."
        )
    if with_configs:
        sources = [each for each in sources if not may_be_config(each) or _is_wanted(each)]
    run = _Run(options, finder, is_everywhere, skip_lfs_pointers, served_model)
    run.check(sources)
    if len(sources) == 1 and run.unreadable:
        raise next(iter(run.unreadable.values()))
    return run.report(first, [*map(source_name, sources)])


def _is_wanted(source: ModelSource) -> bool:
    return is_config(source) or not Path(source_name(source)).exists()


@dataclass
class _Run:
    options: Options
    finder: ConfigFinder
    is_everywhere: bool
    skips_lfs_pointers: bool
    served_model: ModelSource | None
    findings: list[Finding] = field(default_factory=list)
    verdicts: list[TargetVerdict] = field(default_factory=list)
    unreadable: dict[str, InputError] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    configs: dict[str, str | None] = field(default_factory=dict)
    not_compared: list[str] = field(default_factory=list)
    served: dict[str, str] = field(default_factory=dict)
    """The names of the models that configs were compared with, by their real paths."""
    checked: set[str] = field(default_factory=set)
    """Those of the paths whose models were checked for TensorRT on the way."""
    flags: list[str] = field(default_factory=list)

    def check(self, sources: Sequence[ModelSource]) -> None:
        """Configs go first, as a model that one of them serves is checked with it."""
        models = []
        for source in (each for each in sources if not self._skips(each)):
            if self.served_model is None and not may_be_config(source):
                models.append(source)
                continue
            self.options.progress(f"Checking {(name := source_name(source))}")
            try:
                self._check_config(name)
            except InputError as error:
                self.unreadable[name] = error
        models = [
            each for each in models if os.path.realpath(source_name(each)) not in self.checked
        ]
        # Settings that are wrong concern the whole run, and not one file.
        work = [(each, settings_for(each, self.options, self.finder).with_dla()) for each in models]
        with on_all_cores(self._of_model, work) as outcomes:
            for number, name in enumerate(map(source_name, models), 1):
                self.options.progress(
                    f"Checking {name}" + f" ({number} of {len(models)})" * (len(models) > 1)
                )
                if isinstance(outcome := next(outcomes), InputError):
                    self.unreadable[name] = outcome
                else:
                    rows, self.targets[name], found = outcome
                    self.verdicts += rows
                    self.findings += found

    def _of_model(self, work: tuple[ModelSource, Settings]) -> _Checked | InputError:
        source, settings = work
        try:
            checker = _Checker(source, settings, self.options.inputs)
            return self._diagnosed(source_name(source), settings.target, checker.run)
        except InputError as error:
            return error

    def _is_served(self, name: str) -> bool:
        return bool(self.served) and os.path.realpath(name) in self.served

    def _skips(self, source: ModelSource) -> bool:
        if self.skips_lfs_pointers and (notice := lfs_notice(source)):
            self.skipped[source_name(source)] = notice
        return source_name(source) in self.skipped

    def _check_config(self, name: str) -> None:
        from onnxdoc.pipeline import server_config  # so that `check` of a model starts sooner

        config, model = server_config.open_config(Path(name), self._model_for(Path(name)))
        model = None if model is None or self._skips(model) else model
        settings = settings_for(self._owner(config.path, model), self.options, self.finder)
        target = server_config.target_for(config.server, settings.target, config.written_for)
        settings = replace(settings, target=target).with_dla()
        checker = server_config.ConfigChecker(config, model, settings, self.options)
        rows, self.targets[name], found = self._diagnosed(name, target, checker.run)
        self.verdicts += rows
        found = [
            replace(each, file=name) if Path(each.file) == config.path else each for each in found
        ]
        self.findings += [each for each in found if each.file == name or each not in self.findings]
        self.configs[name] = None if model is None else source_name(model)
        self.flags = checker.flags if len(self.configs) == 1 else []
        if model is not None:
            self.served.setdefault(os.path.realpath(source_name(model)), source_name(model))
            self.checked |= (
                {os.path.realpath(source_name(model))} if config.uses_tensorrt else set()
            )
        elif config.uses_onnx or self.served_model is not None:
            self.not_compared.append(name)

    def _model_for(self, config: Path) -> ModelSource | None:
        if self.served_model is not None or not (stored := self.finder.find(config)):
            return self.served_model
        tables = (stored.shared, *stored.overriding(config))
        return next((each["model"] for each in reversed(tables) if "model" in each), None)

    def _owner(self, config: Path, model: ModelSource | None) -> ModelSource:
        """The file whose settings count: the model, unless an override names the config."""
        stored = self.finder.find(config)
        is_named = stored is not None and any(stored.overriding(config))
        return model if isinstance(model, str | os.PathLike) and not is_named else config

    def _diagnosed(
        self, name: str, target: Target, check: Callable[[Target], list[Finding]]
    ) -> _Checked:
        target = with_libraries(target)
        return (
            on_every_target(name, target, check)
            if self.is_everywhere
            else ([], target, check(target))
        )

    def report(self, first: Settings, names: list[str]) -> Report:
        targets, unreadable = (
            self.targets,
            {name: str(each) for name, each in self.unreadable.items()},
        )
        resolved = next(iter(targets.values()), first.target)
        is_mixed = len({each.name for each in targets.values()}) > 1
        static = static_rung(
            self.findings, None if is_mixed else resolved, first.selection.left_out
        )
        if unreadable and static.status is Status.PASSED:
            static = Rung(
                Status.INCONCLUSIVE, f"{count(len(unreadable), 'file')} could not be read"
            )
        elif self.not_compared and static.status is Status.PASSED:
            configs = count(len(self.not_compared), "config")
            static = Rung(Status.INCONCLUSIVE, f"{configs} not compared with a model")
        elif not targets:
            static = not_run("every file was skipped")
        names = [n for n in names if n not in self.skipped and not self._is_served(n)]
        return CheckResult(
            command="check",
            target=resolved,
            files=[*names, *self.served.values()],
            findings=self.findings,
            evidence=Evidence(static),
            gates=first.gates,
            unreadable=unreadable,
            skipped=self.skipped,
            targets=targets if is_mixed else {},
            verdicts=self.verdicts,
            options=[*self.options.words(), *self.flags],
            configs=self.configs,
            not_compared=self.not_compared,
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
