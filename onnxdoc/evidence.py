"""The ladder of evidence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum

RUNGS = ("static", "parity", "replay", "build", "engine")


class Word(str, Enum):
    """An enum member that prints, compares and serializes as its value."""

    def __str__(self) -> str:
        return str(self.value)


class Status(Word):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Rung:
    status: Status
    detail: str
    errors: Mapping[str, float] = field(default_factory=dict)
    """For a comparison: each output's largest absolute difference."""

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"


def not_run(reason: str) -> Rung:
    return Rung(Status.NOT_RUN, reason)


_UNASKED = not_run("not part of this command")


@dataclass(frozen=True)
class Evidence(Mapping[str, Rung]):
    """The rungs, by attribute or by name."""

    static: Rung = _UNASKED
    parity: Rung = _UNASKED
    build: Rung = _UNASKED
    engine: Rung = _UNASKED
    replay: Rung = _UNASKED

    def __getitem__(self, name: str) -> Rung:
        if name not in RUNGS:
            raise KeyError(name)
        rung: Rung = getattr(self, name)
        return rung

    def __iter__(self) -> Iterator[str]:
        return iter(RUNGS)

    def __len__(self) -> int:
        return len(RUNGS)

    def attempted(self) -> dict[str, Rung]:
        """The rungs that belong to the command."""
        return {name: rung for name, rung in self.items() if rung != _UNASKED}
