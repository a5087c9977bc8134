"""The two rungs that need TensorRT: `build` and `engine`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from onnxdoc.analysis.inputs import completed_profile, dynamic_inputs, is_shape_input
from onnxdoc.builder.builder import Builder, BuilderUnavailableError, Built, EngineError
from onnxdoc.builder.failure import Failure
from onnxdoc.builder.gpu import has_gpu
from onnxdoc.config.options import BuildOptions
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.errors import InputError
from onnxdoc.evidence import Rung, Status, not_run
from onnxdoc.files.atomic import scratch_folder, write_atomically
from onnxdoc.files.model import Model
from onnxdoc.files.writer import write_model
from onnxdoc.graph.profile import Profile, spanning
from onnxdoc.progress import Progress
from onnxdoc.reduction.search import Search, named_node
from onnxdoc.reduction.submodel import Submodel
from onnxdoc.target.installed import Installed, builder_for
from onnxdoc.target.target import Target
from onnxdoc.verification.engine import compare_engine
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.runner import RunError
from onnxdoc.verification.stage import Stage

# The time that `fix` and `build` spend on finding the nodes behind a failure, in seconds.
LOCATING_BUDGET = 120.0
NO_GPU = not_run("no GPU")
NO_TENSORRT = "no TensorRT is installed (the rtx extra adds one that needs no GPU)"


@dataclass(frozen=True)
class Outcome:
    build: Rung
    engine: Rung
    profile: Profile
    findings: list[Finding] = field(default_factory=list)
    engine_file: Path | None = None
    failure: Failure | None = None


def skipped(reason: str, stage: Stage) -> Outcome:
    engine = not_run("no engine was built") if has_gpu() else NO_GPU
    return Outcome(not_run(reason), engine, _buildable_profile(stage))


def require_builder(target: Target) -> Installed:
    installed = builder_for(target)
    if installed is None:
        raise InputError(f"An engine cannot be built: {NO_TENSORRT}.")
    return installed


@contextmanager
def open_builder(
    target: Target, options: BuildOptions, progress: Progress
) -> Iterator[Builder | None]:
    """The installed TensorRT that is nearest to the target, with a scratch folder."""
    installed = builder_for(target)
    with scratch_folder() as folder:
        yield (
            Builder(installed, folder, options.timeout, progress, target.libraries)
            if installed
            else None
        )


@dataclass(frozen=True)
class EngineJob:
    context: Context
    options: BuildOptions
    engine_file: Path | None = None
    fp32_layers: Sequence[str] = ()

    def run(
        self,
        reference: Reference,
        stage: Stage,
        saved_at: Path | None,
        locate: bool = False,
    ) -> Outcome:
        """`saved_at` is a file that holds the stage, if there is one.

        With `locate`, a failure for which the parser names no node is bisected.
        """
        with open_builder(self.context.target, self.options, reference.progress) as builder:
            if builder is None:
                return skipped(NO_TENSORRT, stage)
            path = saved_at or _saved(stage.index.model, builder.folder)
            try:
                built, profile = self._build(builder, path, reference, stage)
            except BuilderUnavailableError as error:
                reason = f"{builder.installed.title} cannot be used: {error}"
                if self.engine_file:
                    raise InputError(f"An engine cannot be built: {reason}.") from error
                return skipped(reason, stage)
            outcome = self._judge(builder, built, reference, replace(stage, profile=profile))
            if locate and outcome.build.status is Status.FAILED:
                outcome = self._located(outcome, builder, Submodel(stage.index, profile))
            return outcome

    def _located(self, outcome: Outcome, builder: Builder, whole: Submodel) -> Outcome:
        failure, [finding] = outcome.failure, outcome.findings
        if not failure or finding.nodes or failure.rule in ("build-timeout", "workspace-too-small"):
            return outcome
        precision = self.context.precision
        search = Search(
            whole, failure, builder, LOCATING_BUDGET, self.options.workspace, precision
        ).run()
        found = search.best
        if found.size == whole.size and not search.is_complete:
            return outcome
        advice = (
            "These nodes alone give the same error; 'onnxdoc reduce' writes them to a file."
            if search.is_complete
            else "The cause is among these nodes; 'onnxdoc reduce' searches for longer."
        )
        located = replace(
            finding,
            nodes=tuple(node.label for node in found.nodes),
            help=f"{failure.help} {advice}" if failure.signature != "unknown-error" else advice,
            values={"operators": [node.op for node in found.nodes], "builds": search.builds},
        )
        return replace(outcome, findings=[located])

    def _build(
        self, builder: Builder, path: Path, reference: Reference, stage: Stage
    ) -> tuple[Built, Profile]:
        def attempt(profile: Profile) -> tuple[Built, Profile]:
            precision = self.context.precision
            built = builder.build(
                path, stage.index, profile, self.options.workspace, precision, self.fp32_layers
            )
            return built, profile | built.assumed

        # Sizes for static inputs go in too, so that the builder judges a contradiction.
        names = {value.name for value in stage.index.inputs}
        given = {name: sizes for name, sizes in stage.profile.items() if name in names}
        built, profile = attempt(given | _buildable_profile(stage))
        guessed = profile.keys() - stage.profile.keys()
        if not (guessed and built.failure and built.failure.depends_on_sizes):
            return built, profile
        # The guess may be at fault, so try sizes at which the model is known to run.
        try:
            sample = reference.cases(stage)[0][0]
        except RunError:
            doubt = "The sizes were a guess and may be the cause; give real ones with --shapes."
            return replace(
                built, failure=replace(built.failure, help=doubt, is_sure=False)
            ), profile
        proven = dict(profile)
        for name in guessed:
            sizes = sample[name].ravel().tolist() if name in built.assumed else sample[name].shape
            proven[name] = spanning([tuple(sizes)])
        return (built, profile) if proven == profile else attempt(proven)

    def _judge(self, builder: Builder, built: Built, reference: Reference, stage: Stage) -> Outcome:
        target, installed = self.context.target, builder.installed
        stand_in = not installed.matches(target)
        who = f"{installed.title} (a stand-in for {target.title})" if stand_in else installed.title
        if built.failure:
            failure = built.failure
            counts = failure.is_sure and not stand_in
            node = named_node(failure, stage.index)
            finding = Finding(
                failure.rule,
                Severity.ERROR if counts else Severity.NOTE,
                f"{who} {failure.message}.",
                f"This proves nothing about {target.title}." if stand_in else failure.help,
                file=reference.index.model.name,
                nodes=(node.label,) if node else (),
                subgraph=node.graph.path if node else "",
                no_fix="it comes from the builder, not from a rule",
            )
            status = Status.FAILED if counts else Status.INCONCLUSIVE
            outcome = skipped("", stage)
            rung = Rung(status, f"{who} {failure.summary}")
            return replace(outcome, build=rung, findings=[finding], failure=failure)

        assert built.engine
        detail = f"{who} built an engine of {built.engine.stat().st_size / 2**20:.1f} MiB"
        if self.context.precision != "fp32" and not builder.takes_precision_flags:
            detail += ", in the types that the graph itself holds"
        engine = engine_rung(builder, built.engine, reference, stage, self.context.precision)
        if stand_in and engine.status is Status.FAILED:
            engine = replace(engine, status=Status.INCONCLUSIVE)
        kept = self.engine_file if engine.status is not Status.FAILED else None
        if kept:
            with built.engine.open("rb") as stream:
                write_atomically(kept, iter(partial(stream.read, 1 << 23), b""))
        return Outcome(Rung(Status.PASSED, detail), engine, _buildable_profile(stage), [], kept)


def engine_rung(
    builder: Builder, engine: Path, reference: Reference, stage: Stage, precision: str
) -> Rung:
    if not has_gpu():
        return NO_GPU
    try:
        return compare_engine(reference, stage, partial(builder.run, engine), precision)
    except BuilderUnavailableError as error:
        return not_run(f"{builder.installed.title} cannot be used: {error}")
    except EngineError as error:
        return Rung(Status.FAILED, f"the engine does not run: {error}")


def _buildable_profile(stage: Stage) -> Profile:
    """Every input that needs a range has one. trtexec refuses ranges for the others."""
    index = stage.index
    wanted = {v.name for v in dynamic_inputs(index)} | {
        value.name for value in index.inputs if is_shape_input(value)
    }
    complete = completed_profile(index, stage.profile)
    return {name: sizes for name, sizes in complete.items() if name in wanted}


def _saved(model: Model, folder: Path) -> Path:
    if model.path and not model.edited:
        return model.path
    write_model(model, folder / "model.onnx")
    return folder / "model.onnx"
