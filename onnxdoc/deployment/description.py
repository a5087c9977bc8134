"""What a config is written from: the fixed model, how it is built, and what the user said."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onnxdoc.analysis.index import Index
from onnxdoc.graph.profile import Profile
from onnxdoc.target.target import Target

MODEL, LABELS, CACHE = "model.onnx", "labels.txt", "calibration.cache"


@dataclass(frozen=True)
class Description:
    """None is what the user did not say."""

    name: str
    model: Index
    target: Target
    profile: Profile
    guessed_axes: frozenset[str]
    """The dynamic axes whose sizes in the profile nobody gave."""
    build_flags: Sequence[str]
    """The words of the command that builds the engine."""
    fp32_layers: Sequence[str] = ()
    batch_size: int | None = None
    labels: Sequence[str] | None = None
    network_type: str | None = None
    parser_lib: str | None = None
    parser_function: str | None = None
    letterbox: bool | None = None
    mean: Sequence[float] | None = None
    std: float | None = None
    bgr: bool = False


class Package(NamedTuple):
    config: str
    engine: str
    """Paths inside the folder."""
    files: Mapping[str, str]
    """The text of the config and of the files that go with it."""


@dataclass
class Lines:
    """The lines of a config, some of them marked for the user to confirm."""

    mark: str
    written: list[str] = field(default_factory=list)

    def add(self, line: str, doubt: str | None = None) -> None:
        self.written += [f"{self.mark} {doubt}", line] if doubt else [line]

    def __str__(self) -> str:
        return "\n".join([*self.written, ""])


def label_lines(labels: Sequence[str]) -> list[str]:
    """A label cannot hold what divides labels, nor be empty, or the later ones would shift."""
    plain = (
        " ".join("".join(c if c.isprintable() else " " for c in each).split()) for each in labels
    )
    return [label.replace(";", ",") or str(at) for at, label in enumerate(plain)]
