"""What a rule reports, and the repair that it offers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from onnxdoc.evidence import Word

Rewrite = Callable[[Any], object]  # takes a Patch
_R = TypeVar("_R")


class Severity(Word):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class FixKind(Word):
    EXACT = "exact"
    LOSSY = "lossy"
    INTERFACE = "interface"


@dataclass(frozen=True)
class Fix:
    kind: FixKind
    description: str
    rewrite: Rewrite | None = field(default=None, repr=False, compare=False)
    cost: str | None = None
    flag: str | None = None
    """The option that applies it, when it is not applied by default."""
    requested: bool = False
    """Whether the user gave that option."""
    last_resort: bool = False
    """Wait until no other exact fix is left, since one of those may remove the problem."""
    redefines: bool = False
    """It gives a broken node, or the model, its meaning. It goes first, and later fixes are held to it."""

    precision: str | None = None
    """In place of a rewrite: the precision that the conversion is to give the subjects."""

    def redefining(self) -> Fix:
        return replace(self, redefines=True)

    @staticmethod
    def in_precision(precision: str, description: str) -> Fix:
        """'fp32' keeps the finding's nodes out of a conversion; 'fp16', 'bf16' or 'int8' asks for one."""
        flag = f"--precision {'fp16' if precision == 'fp32' else precision}"
        return Fix(FixKind.LOSSY, description, flag=flag, precision=precision)

    @staticmethod
    def exact(description: str, rewrite: Rewrite, *, cost: str | None = None) -> Fix:
        """Same interface and same results, up to float rounding, for every input shape."""
        return Fix(FixKind.EXACT, description, rewrite, cost)

    @staticmethod
    def lossy(
        description: str,
        rewrite: Rewrite,
        *,
        cost: str | None = None,
        flag: str = "--allow-lossy",
        requested: bool = False,
    ) -> Fix:
        """Results move measurably."""
        return Fix(FixKind.LOSSY, description, rewrite, cost, flag, requested)

    @staticmethod
    def interface(
        description: str,
        rewrite: Rewrite,
        *,
        cost: str | None = None,
        flag: str = "--allow-interface-change",
        requested: bool = False,
    ) -> Fix:
        """Inputs or outputs change. The rewrite must give the patch an Adapter."""
        return Fix(FixKind.INTERFACE, description, rewrite, cost, flag, requested)


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    help: str
    file: str = ""
    nodes: tuple[str, ...] = ()
    subgraph: str = ""
    """The If, Loop, Scan or local function that holds the nodes; empty for the main graph."""
    tensors: tuple[str, ...] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    """The figures at fault, as JSON values."""
    fix: Fix | None = None
    no_fix: str | None = None
    """Why there is no fix."""
    invalid: bool = False
    """Whether the fault makes the model invalid ONNX, whatever the target."""
    subjects: tuple[Any, ...] = field(default=(), repr=False, compare=False)
    """The index's nodes and values. Results do not carry them."""
    lines: tuple[int, ...] = ()
    """Where a log shows it."""
    excerpt: tuple[tuple[int, str], ...] = ()
    """The first of those lines, by number, and for an unknown error the lines around it."""

    def detached(self) -> Finding:
        """Plain data, which no longer keeps the model alive."""
        return _changed(self, subjects=(), fix=self.fix and _changed(self.fix, rewrite=None))

    def in_file(self, file: str) -> Finding:
        return _changed(self, file=file)


def _changed(record: _R, **changes: object) -> _R:
    """As `dataclasses.replace`, at a fifth of the cost, for the thousands that a large graph has."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy
