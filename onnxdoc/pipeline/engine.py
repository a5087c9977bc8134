"""The rungs that need TensorRT: `replay`, `build` and `engine`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from onnxdoc.analysis.inputs import by_phase, completed_profile, profile_flags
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
from onnxdoc.graph.index import Node
from onnxdoc.graph.profile import Profile
from onnxdoc.pipeline.ranges import RangeBuild, extent, needed_profile
from onnxdoc.pipeline.replay import replayed
from onnxdoc.progress import Progress
from onnxdoc.reduction.search import Search, named_node
from onnxdoc.reduction.submodel import Submodel
from onnxdoc.target.installed import Installed, builder_for
from onnxdoc.target.target import Target
from onnxdoc.text import listing, shell_command
from onnxdoc.verification.engine import compare_engine
from onnxdoc.verification.parity import rebased
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.replay import Misread
from onnxdoc.verification.stage import Stage

# The time that `fix` and `build` spend on finding the nodes behind a failure, in seconds.
LOCATING_BUDGET = 120.0
NO_GPU = not_run("no GPU")
_NO_RULE = "it comes from the builder, not from a rule"
NO_TENSORRT = "no TensorRT is installed (the rtx extra adds one that needs no GPU)"


@dataclass(frozen=True)
class Outcome:
    build: Rung
    engine: Rung
    replay: Rung
    profile: Profile
    findings: list[Finding] = field(default_factory=list)
    engine_file: Path | None = None
    failure: Failure | None = None
    suspects: Sequence[Sequence[Node]] = ()
    """The nodes behind the failure, or else those behind each misread."""


def skipped(reason: str, stage: Stage) -> Outcome:
    engine = not_run("no engine was built") if has_gpu() else NO_GPU
    return Outcome(not_run(reason), engine, not_run(reason), needed_profile(stage))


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
    replays: bool = True

    def run(
        self, reference: Reference, stage: Stage, saved_at: Path | None, locate: bool = False
    ) -> Outcome:
        """`saved_at` is a file that holds the stage, if there is one.

        With `locate`, a failure for which the parser names no node is bisected.
        """
        with open_builder(self.context.target, self.options, reference.progress) as builder:
            if builder is None:
                return skipped(NO_TENSORRT, stage)
            path, own = (
                saved_at or _saved(stage.index.model, builder.folder),
                rebased(reference, stage),
            )
            settings = (self.options.workspace, self.context.precision, self.fp32_layers)
            try:
                built, profile = RangeBuild(
                    lambda sizes: builder.build(path, stage.index, sizes, *settings), own, stage
                ).run()
            except BuilderUnavailableError as error:
                reason = f"{builder.installed.title} cannot be used: {error}"
                if self.engine_file:
                    raise InputError(f"An engine cannot be built: {reason}.") from error
                return skipped(reason, stage)
            given, stage = stage.profile, replace(stage, profile=profile)
            outcome = self._of_build(builder, built, stage)
            if built.failure and built.failure.is_from_parser:
                outcome = replace(outcome, replay=not_run("the model does not parse"))
            elif self.replays:
                outcome = self._with_replay(outcome, builder, *replayed(builder, path, own, given))
            if built.engine:
                outcome = self._with_engine(outcome, builder, built.engine, reference, stage)
        named = [replace(each, file=reference.index.model.name) for each in outcome.findings]
        outcome = replace(outcome, findings=named)
        return self.located(outcome, stage, reference.progress) if locate else outcome

    def _who(self, builder: Builder) -> tuple[str, bool]:
        """The builder's name, and whether it is a stand-in."""
        target, installed = self.context.target, builder.installed
        if installed.matches(target):
            return installed.title, False
        return f"{installed.title} (a stand-in for {target.title})", True

    def _of_build(self, builder: Builder, built: Built, stage: Stage) -> Outcome:
        (who, stand_in), failure, outcome = self._who(builder), built.failure, skipped("", stage)
        if failure is None:
            assert built.engine
            detail = f"{who} built an engine of {built.engine.stat().st_size / 2**20:.1f} MiB"
            if self.context.precision != "fp32" and not builder.takes_precision_flags:
                detail += ", in the types that the graph itself holds"
            detail += extent(stage, stage.profile)
            if len(by_phase(stage.index, stage.profile)) > 1:
                detail += ", with profile 0 for prefill and 1 for decoding"
            if built.assumed:
                detail += f", with the values of {listing(map(repr, built.assumed))} taken to be 1"
            return replace(outcome, build=Rung(Status.PASSED, detail))
        counts, node = failure.is_sure and not stand_in, named_node(failure, stage.index)
        finding = Finding(
            failure.rule,
            Severity.ERROR if counts else Severity.NOTE,
            f"{who} {failure.message}.",
            f"This proves nothing about {self.context.target.title}." if stand_in else failure.help,
            nodes=(node.label,) if node else (),
            subgraph=node.graph.path if node else "",
            no_fix=_NO_RULE,
        )
        rung = Rung(Status.FAILED if counts else Status.INCONCLUSIVE, f"{who} {failure.summary}")
        suspects = [[node]] if node and counts else []
        return replace(outcome, build=rung, findings=[finding], failure=failure, suspects=suspects)

    def _with_replay(
        self, outcome: Outcome, builder: Builder, rung: Rung, misreads: list[Misread]
    ) -> Outcome:
        who, stand_in = self._who(builder)
        findings = [
            Finding(
                "replay-mismatch",
                Severity.WARNING if stand_in else Severity.ERROR,
                f"{who} reads {each.nodes[-1].op} differently from ONNX: {each.description}.",
                "An engine would give wrong results. Write this node in another way at export.",
                nodes=tuple(node.label for node in reversed(each.nodes)),
                subgraph=each.value.graph.path,
                tensors=(each.value.name,),
                values={"expected": each.expected, "actual": each.actual},
                no_fix=_NO_RULE,
            )
            for each in misreads
        ]
        if stand_in and rung.status is not Status.NOT_RUN:
            status = Status.INCONCLUSIVE if misreads else rung.status
            rung = Rung(status, f"{rung.detail}, with the stand-in's parser", rung.errors)
        # A wrong shape of an output is the misread itself, which the replay locates.
        is_explained = not outcome.failure or outcome.failure.rule == "output-mismatch"
        suspects = [each.nodes for each in misreads] if is_explained else outcome.suspects
        return replace(
            outcome, replay=rung, findings=outcome.findings + findings, suspects=suspects
        )

    def _with_engine(
        self, outcome: Outcome, builder: Builder, engine: Path, reference: Reference, stage: Stage
    ) -> Outcome:
        rung = engine_rung(builder, engine, reference, stage, self.context.precision)
        if self._who(builder)[1] and rung.status is Status.FAILED:
            rung = replace(rung, status=Status.INCONCLUSIVE)
        is_wrong = Status.FAILED in (rung.status, outcome.replay.status)
        if kept := None if is_wrong else self.engine_file:
            with engine.open("rb") as stream:
                write_atomically(kept, iter(partial(stream.read, 1 << 23), b""))
        return replace(outcome, engine=rung, engine_file=kept)

    def located(
        self, outcome: Outcome, stage: Stage, progress: Progress, budget: float = LOCATING_BUDGET
    ) -> Outcome:
        """With the nodes behind a failed build, which are found by bisection."""
        failure = outcome.failure
        if outcome.build.status is not Status.FAILED or outcome.suspects or not failure:
            return outcome
        if failure.rule in ("build-timeout", "workspace-too-small"):
            return outcome
        whole = Submodel(stage.index, stage.profile | outcome.profile)
        with open_builder(self.context.target, self.options, progress) as builder:
            assert builder
            settings = (budget, self.options.workspace, self.context.precision)
            search = Search(whole, failure.cause or failure, builder, *settings).run()
        found = search.best
        if found.size == whole.size and not search.is_complete:
            return outcome
        advice = (
            "These nodes alone give the same error; 'onnxdoc reduce' writes them to a file."
            if search.is_complete
            else "The cause is among these nodes; 'onnxdoc reduce' searches for longer."
        )
        outputs = {tuple(node.proto.output) for node in found.nodes}
        nodes = [node for node in stage.index.nodes if tuple(node.proto.output) in outputs]
        is_known = failure.signature != "unknown-error" or failure.cause
        finding = replace(
            outcome.findings[0],
            nodes=tuple(node.label for node in found.nodes),
            help=" ".join(
                [
                    *[failure.help] * bool(is_known),
                    advice,
                    *_switches(nodes, stage, self.context.profile, self.context.target),
                ]
            ),
            values={"operators": [node.op for node in found.nodes], "builds": search.builds},
        )
        return replace(outcome, findings=[finding, *outcome.findings[1:]], suspects=[nodes])


def _switches(nodes: Sequence[Node], stage: Stage, profile: Profile, target: Target) -> list[str]:
    """An If on an input, as in a merged decoder, can become two models."""
    owners = [*nodes, *(graph.owner for node in nodes for graph in node.graph.lineage())]
    names = [
        node.input().name for node in owners if node and node.op == "If" and node.input().is_input
    ]
    if not names:
        return []
    source, flags = (
        stage.index.model.name,
        ["--target", target.name, *profile_flags(stage.index, profile)],
    )
    commands = [
        shell_command(
            [
                "onnxdoc",
                "fix",
                source,
                "-o",
                f"{source.removesuffix('.onnx')}.{value}.onnx",
                "--pin",
                f"{names[0]}={value}",
                *flags,
            ]
        )
        for value in (0, 1)
    ]
    return [f"Or make an engine of each branch, with --pin {names[0]}: {' && '.join(commands)}"]


def engine_rung(
    builder: Builder,
    engine: Path,
    reference: Reference,
    stage: Stage,
    precision: str,
    is_foreign: bool = False,
) -> Rung:
    """A foreign engine was built elsewhere, with a profile and flags of its own."""
    if not has_gpu():
        return NO_GPU
    try:
        if is_foreign:
            profile = builder.profile_of(engine) | stage.profile
            stage = replace(stage, profile=completed_profile(stage.index, profile))
        return compare_engine(reference, stage, partial(builder.run, engine), precision, is_foreign)
    except BuilderUnavailableError as error:
        return not_run(f"{builder.installed.title} cannot be used: {error}")
    except EngineError as error:
        return Rung(Status.FAILED, f"the engine does not run: {error}")


def _saved(model: Model, folder: Path) -> Path:
    if model.path and not model.edited:
        return model.path
    write_model(model, folder / "model.onnx")
    return folder / "model.onnx"
