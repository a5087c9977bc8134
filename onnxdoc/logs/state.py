"""What the scanner remembers from line to line, and the readers that fill it in."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from onnxdoc.diagnosis.log import Log, Mark, Stage
from onnxdoc.diagnosis.phrase import Phrase

_NUMBER = re.compile(r"-?\d{1,18}")


class Line(NamedTuple):
    number: int
    text: str
    lower: str
    level: str
    fields: dict[str, str]


class Ending(NamedTuple):
    line: int
    passed: bool
    model: str | None
    is_declared: bool
    """The tool said so itself, as opposed to a step that succeeded."""


@dataclass
class State:
    log: Log
    is_about_tensorrt: bool = False
    follower: Callable[[Line], bool] | None = None
    """It is given each line for as long as it answers True."""
    next_line: Literal["", "error", "source", "raised", "quoted"] = ""
    """What the next line is known to be: an error with no mark of its own, a traceback's code, its
    exception unless a frame follows, or, if it is indented, the code that a warning quotes."""
    stage: Stage | None = None
    worked_at: int = 0
    """The last line that shows TensorRT at work."""
    traceback_at: int = 0
    """The line at which the last one starts."""
    has_frames: bool = False
    """Whether there are lines of one, even with no start."""
    heading: str = ""
    timed_layer: str = ""
    node: Mark | None = None
    """The node that the parser last spoke of."""
    latest: dict[str, Mark] = field(default_factory=dict)
    endings: list[Ending] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    """The lines at which runs begin."""
    _ranks: dict[str, int] = field(default_factory=dict)

    def note(self, fact: str, value: object, line: Line, rank: int, replaces: bool = True) -> bool:
        """Record a fact, unless a better source has given it. A later run replaces an earlier one."""
        if rank < self._ranks.get(fact, -1) + (not replaces):
            return False
        self._ranks[fact] = rank
        if getattr(self.log.facts, fact) != value:
            self.log.fact_lines[fact] = line.number
        setattr(self.log.facts, fact, value)
        return True

    def start_run(self, line: int) -> None:
        """What an earlier run said of its settings no longer holds."""
        facts = self.log.facts
        facts.profile, facts.inputs = {}, {}
        for fact in ("workspace_mib", "precision", "model", "latency_ms", "gpu_latency_ms"):
            setattr(facts, fact, None)
            self._ranks.pop(fact, None)
        self.latest, self.node, self.timed_layer, self.stage = {}, None, "", None
        self.starts = [*self.starts[-999:], line]

    def end_run(
        self, line: int, passed: bool, model: str | None = None, is_declared: bool = False
    ) -> None:
        self.endings = [*self.endings[-999:], Ending(line, passed, model, is_declared)]


Reader = Callable[[State, Line], None]
READERS: list[tuple[Phrase, Reader]] = []


def reads(*phrases: str) -> Callable[[Reader], Reader]:
    """The reader is called once for each line that holds one of the phrases."""

    def register(reader: Reader) -> Reader:
        READERS.extend((Phrase(each), reader) for each in phrases)
        return reader

    return register


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, _NUMBER.findall(text)))
