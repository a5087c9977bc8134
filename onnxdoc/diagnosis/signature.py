"""What a message in a log means."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnxdoc.diagnosis.log import Log, Sighting, Stage
from onnxdoc.evidence import Word


class Role(Word):
    CAUSE = "cause"
    """It stops a build."""
    RISK = "risk"
    """The build goes on, at a cost."""
    REMARK = "remark"
    HARMLESS = "harmless"
    CONSEQUENCE = "consequence"
    """It follows from an earlier error."""
    CONTEXT = "context"
    """It is evidence for another message, and is not reported."""


class Fault(Word):
    """What has to change."""

    MODEL = "model"
    PROGRAM = "program"
    """The code that calls TensorRT."""
    CONFIG = "config"
    """Options, profiles and config files."""
    MACHINE = "machine"
    """The hardware, or what is installed on it."""
    ENGINE = "engine"
    """The engine's file."""
    TENSORRT = "tensorrt"
    """A defect of TensorRT's own."""


@dataclass(frozen=True)
class Reading:
    """What to tell the user. For a signature's own lines, what is left out stays as it has it."""

    message: str
    help: str
    role: Role | None = None
    id: str | None = None
    rules: Sequence[str] | None = None
    flags: Sequence[str] = ()
    """The options of `onnxdoc fix` that it calls for."""
    lines: Sequence[int] = ()
    is_general: bool = False
    nodes: Sequence[str] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    fault: Fault | None = None
    stage: Stage | None = None


@dataclass(frozen=True)
class Signature:
    """A module of rules lists these in `SIGNATURES`. See `Phrase` for the form of `phrases`."""

    id: str
    phrases: Sequence[str]
    message: str = ""
    """It may use the fields of its phrases, as {name}. A part in [[ ]] goes if one of them is absent."""
    help: str = ""
    role: Role = Role.CAUSE
    rules: Sequence[str] = ()
    """The rules that see the same fault in the model, besides one of the same id."""
    flags: Sequence[str] = ()
    by: str | None = None
    """A field whose values are reported one by one."""
    follows: Sequence[str] = ()
    """After one of these signatures it is only a consequence."""
    is_general: bool = False
    """Any program might print it, so by itself it does not make a file a TensorRT log."""
    read: Callable[[Sighting, Log], Reading] | None = None
    """For a message whose meaning depends on the version, or on the lines around it."""
    fault: Fault | None = None
    """Left out, it is the model if the message points to a rule, and otherwise open."""
    stage: Stage | None = None
    """Left out, it is worked out from the line and those before it."""
    is_symptom: bool = False
    """Many faults end in it, so it gives way to a message that names one."""
    quotes: bool = False
    """Its line repeats another message, which is not to be taken for an error of its own."""
    when: Callable[[str], object] | None = None
    """A further test of the line, for phrases that are too common by themselves."""


@dataclass(frozen=True)
class Clue:
    """Words that tell which of a message's causes it has. A module lists these in `LOG_CLUES`."""

    ids: str
    """Those of the findings that it bears on, with spaces between them."""
    pattern: str
    """A regular expression, for one line."""
    help: str
    """It goes before the finding's own."""
    is_nearby: bool = False
    """Whether the command and the 30 lines on either side count too."""


# A module of rules lists these in `LOG_CHECKS`. They find what no single line says.
LogCheck = Callable[[Log], Iterable[Reading]]
