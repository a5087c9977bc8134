"""What the API returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.diagnosis.placement import Placement, placements
from onnxdoc.errors import BlockedError, InputError
from onnxdoc.evidence import Evidence, Status
from onnxdoc.text import count

if TYPE_CHECKING:
    from onnx import ModelProto

    from onnxdoc.diagnosis.log import Facts
    from onnxdoc.graph.profile import Profile
    from onnxdoc.target.target import Target
    from onnxdoc.verification.tasks import Agreement


@dataclass(frozen=True)
class Gates:
    """What fails a run, beyond errors and failed rungs."""

    fail_on: Severity = Severity.ERROR
    require: Sequence[str] = ()


@dataclass(frozen=True)
class TargetVerdict:
    """How one model fares on one target."""

    file: str
    target: str
    aliases: list[str]
    errors: int
    fixable: int
    """The errors that have an exact fix."""
    warnings: int
    rules: list[str]
    """Those that found the errors."""


@dataclass(frozen=True)
class Accuracy:
    """What INT8 from data did, and what it costs on the samples kept out of the calibration."""

    method: str
    samples: int
    held_out: int
    noun: str
    """'sample', 'image' or 'batch'."""
    preparation: str
    int8_layers: int
    float_layers: Mapping[str, str]
    """Each with its reason."""
    errors: Mapping[str, float]
    """The relative L2 error of each output, or of what an NMS, a TopK or an ArgMax chooses from."""
    largest_differences: Mapping[str, float]
    agreements: Sequence[Agreement]
    drift_by_layer: Mapping[str, float]
    """The relative error of what each layer reads, in the graph's order."""

    @property
    def worst_error(self) -> float:
        return max(self.errors.values(), default=0)

    def counted(self, number: int) -> str:
        return count(number, self.noun, "batches" if self.noun == "batch" else None)

    def __str__(self) -> str:
        layers = (
            f"{self.int8_layers} of {count(self.int8_layers + len(self.float_layers), 'layer')}"
        )
        text = f"{layers} in INT8, calibrated by {self.method} on {self.counted(self.samples)}"
        return "; ".join(filter(None, [text, self.preparation]))


class Box(NamedTuple):
    op: str
    name: str
    particulars: list[str]
    """Its attributes and constants, starting with those that the fix changed."""
    role: str
    """'same', 'changed', 'boundary' or 'boundary changed'."""


class Link(NamedTuple):
    source: int
    sink: int
    label: str


class Diagram(NamedTuple):
    """A part of a graph. Each box comes after those that feed it."""

    boxes: list[Box]
    links: list[Link]
    is_cut: bool


class Picture(NamedTuple):
    applied: int
    """The place of its fix in `FixResult.applied`."""
    before: Diagram
    after: Diagram


@dataclass(frozen=True, kw_only=True)
class Report:
    command: str
    target: Target
    files: list[str]
    findings: list[Finding]
    evidence: Evidence
    gates: Gates = Gates()
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """When several files are checked: why each of those that could not be read was refused."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The Git LFS pointers that were passed over, each with its notice."""
    targets: Mapping[str, Target] = field(default_factory=dict)
    """Each file's target, if they are not all the same."""
    verdicts: Sequence[TargetVerdict] = ()
    """For `target="all"`: each file on each target."""
    options: Sequence[str] = field(default=(), repr=False)
    """The words that a suggested `fix` command must repeat."""

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.ERROR]

    @property
    def placements(self) -> dict[str, Placement]:
        """For `dla`: what each file is predicted to run there."""
        return placements(self.findings)

    @property
    def dla(self) -> Placement | None:
        """The same, if there is one file."""
        return next(iter(self.placements.values()), None) if len(self.files) == 1 else None

    @property
    def reasons(self) -> list[str]:
        """Why the run is not ok, one line each."""
        severities = list(Severity)
        failing = severities[: severities.index(self.gates.fail_on) + 1]
        reasons = list(self.unreadable.values())
        failed = [finding for finding in self.findings if finding.severity in failing]
        reasons += [f"{each.severity}[{each.rule}] {each.message}" for each in failed]
        reasons += [
            f"{name} {rung}" for name, rung in self.evidence.items() if rung.status is Status.FAILED
        ]
        return reasons + [
            f"{name} is required, but was {self.evidence[name]}" for name in self.unmet_requirements
        ]

    @property
    def unmet_requirements(self) -> list[str]:
        decided = (Status.PASSED, Status.FAILED)
        return [name for name in self.gates.require if self.evidence[name].status not in decided]

    @property
    def ok(self) -> bool:
        return not self.reasons

    @property
    def exit_code(self) -> int:
        return 2 if self.unreadable else int(not self.ok)

    def raise_for_errors(self) -> None:
        """Raise BlockedError unless `ok`."""
        if reasons := list(dict.fromkeys(self.reasons)):
            heading = f"{', '.join(self.files)} is not ready for {self.target.title}:"
            kind = InputError if self.unreadable else BlockedError
            raise kind("\n  ".join([heading, *reasons]))


@dataclass(frozen=True, kw_only=True)
class BuildResult(Report):
    engine: Path | None = None
    """The engine file, if one was asked for and written."""
    profile: Profile = field(default_factory=dict)
    build_command: str | None = None
    """The command that builds the model with the target's own tool."""


@dataclass(frozen=True, kw_only=True)
class FixResult(BuildResult):
    """`findings` are those of the fixed model."""

    output: Path | None = None
    applied: list[Finding]
    rolled_back: list[Finding]
    """Findings whose fix failed verification; `no_fix` says how."""
    fp32_layers: list[str] = field(default_factory=list)
    """After a conversion to FP16 or BF16: TensorRT's names for the layers that stay in FP32."""
    calibration: Accuracy | None = None
    cache: Path | None = None
    """The calibration cache, if one was asked for and written."""
    weight_bytes: tuple[int, int] = (0, 0)
    """Before and after."""
    packed_weights: tuple[int, int] = (0, 0)
    """The layers whose weights have under 8 bits, before and after."""
    pictures: Sequence[Picture] = field(default=(), repr=False)
    is_invalid: bool = False
    """The graph is invalid and no rule repairs it, so there is no fixed model."""
    load_model: Callable[[], ModelProto] = field(repr=False, compare=False)

    @property
    def remaining(self) -> list[Finding]:
        return self.findings

    @cached_property
    def model(self) -> ModelProto | None:
        """The fixed model, weights included. A large one is read on first use."""
        return None if self.is_invalid else self.load_model()


@dataclass(frozen=True, kw_only=True)
class ReduceResult(BuildResult):
    """`profile` and `build_command` are those of the reduced model."""

    nodes_before: int
    nodes: tuple[str, ...] = ()
    """The nodes that are left. There are none if the model builds."""
    builds: int = 0
    is_complete: bool = True
    """False if the time budget ended the search."""
    output: Path | None = None
    companions: list[Path] = field(default_factory=list)
    """The files that hold its inputs, and its error and build command."""
    load_model: Callable[[], ModelProto] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def model(self) -> ModelProto | None:
        """The reduced model, or None if the model builds."""
        return self.load_model() if self.load_model else None


@dataclass(frozen=True, kw_only=True)
class ExplainResult(Report):
    """The `build` rung is what the log shows. The first finding is the first cause."""

    kind: str
    """'build log', 'layer profile', 'kernel listing' or 'engine'."""
    facts: Facts
    fix_command: str | None = None
    """If a model was given."""
