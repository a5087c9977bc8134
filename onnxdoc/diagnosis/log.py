"""What was read from a log, as signatures and log checks see it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from onnxdoc.evidence import Word
from onnxdoc.graph.profile import Profile
from onnxdoc.target.target import Target

if TYPE_CHECKING:
    from onnxdoc.diagnosis.signature import Signature

# Each collection stops growing here, so that memory does not follow the log's length.
MAX_NAMES = 20_000
MAX_LINES = 200


class Stage(Word):
    """What a run was doing."""

    START = "start"
    """Loading libraries, starting CUDA and reading options."""
    PARSE = "parse"
    BUILD = "build"
    CALIBRATE = "calibrate"
    LOAD = "load"
    RUN = "run"
    EXIT = "exit"


@dataclass
class Facts:
    """What the log says of its run. None is 'it does not say'."""

    tool: str | None = None
    version: str | None = None
    is_rtx: bool = False
    gpu: str | None = None
    command: str | None = None
    model: str | None = None
    precision: str | None = None
    workspace_mib: float | None = None
    inputs: dict[str, Input] = field(default_factory=dict)
    profile: Profile = field(default_factory=dict)
    latency_ms: float | None = None
    """The median, on the host."""
    gpu_latency_ms: float | None = None


@dataclass
class Input:
    shape: tuple[int, ...]
    """-1 is dynamic."""
    dtype: str | None
    line: int

    @property
    def dims(self) -> list[int | None]:
        return [None if size < 0 else size for size in self.shape]


class Mark(NamedTuple):
    """One sighting of a signature."""

    line: int
    fields: dict[str, str]
    node: str


@dataclass
class Sighting:
    """The lines that say the same thing."""

    signature: Signature
    text: str
    fields: dict[str, str]
    """Those of the first line. `node` and `op` may come from the lines before it."""
    before: dict[str, Mark]
    """For each signature id, where it was last seen in the same run before the first line."""
    context: list[tuple[int, str]]
    lines: list[int] = field(default_factory=list)
    last_line: int = 0
    count: int = 0
    errors: int = 0
    """How many of the lines are marked as errors."""
    names: dict[str, None] = field(default_factory=dict)
    """The nodes or tensors that the lines name."""
    stage: Stage | None = None
    """The last one that the log announced before the first line."""
    is_mild: bool = False
    """Whether every line is marked as a warning or as information."""
    after: list[str] = field(default_factory=list)
    """Up to 30 lines after the first, for a message that goes on. They are not shown."""
    earlier: list[str] = field(default_factory=list)
    """As many before it."""


class Scratch(NamedTuple):
    """The tactics of one layer that were skipped for want of workspace, in bytes."""

    tactics: int
    least: int
    available: int
    line: int


class Layer(NamedTuple):
    """A node or a layer, with what the log shows of it."""

    name: str
    op: str
    line: int
    inputs: list[tuple[str, tuple[int, ...]]]


class Kernel(NamedTuple):
    line: int
    is_forward: bool
    layer: str
    op: str
    parameters: str
    name: str


@dataclass
class Log:
    name: str
    target: Target
    """The log's version, if `has_version`."""
    has_version: bool = False
    facts: Facts = field(default_factory=Facts)
    fact_lines: dict[str, int] = field(default_factory=dict)
    passed: bool | None = None
    """None if it shows no end."""
    verdict_line: int = 0
    sightings: list[Sighting] = field(default_factory=list)
    timed: set[str] = field(default_factory=set)
    """The layers whose tactics the log shows."""
    scratch: dict[str, Scratch] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)
    """The transposes, and those with three inputs."""
    paddings: dict[str, tuple[int, tuple[int, ...], tuple[int, ...]]] = field(default_factory=dict)
    """For each ConvTranspose: the line, and its padding before and after."""
    engine_layers: dict[str, int] = field(default_factory=dict)
    """The line of each."""
    timings: Counter[str] = field(default_factory=Counter)
    """A layer profile, in microseconds."""
    kernels: list[Kernel] = field(default_factory=list)

    success: str = "the engine was built"
    """What passed, if anything did."""

    def seen(self, *ids: str) -> list[Sighting]:
        return [each for each in self.sightings if each.signature.id in ids]
