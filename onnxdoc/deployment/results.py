"""What `check` of a config and `package` return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onnxdoc.results import FixResult, Report

BUILD_SCRIPT = "build.sh"


@dataclass(frozen=True, kw_only=True)
class CheckResult(Report):
    configs: Mapping[str, str | None] = field(default_factory=dict)
    """Each server's config that was read, and the model that it was compared with."""
    not_compared: Sequence[str] = ()
    """The configs that serve a model, and were not compared with one."""


@dataclass(frozen=True, kw_only=True)
class PackageResult(FixResult):
    """`findings` are those of the fixed model and of the config. With an error nothing is written."""

    server: str
    config_file: Path | None = None
    written: Sequence[Path] = ()
    unconfirmed: Sequence[str] = ()
    """The keys whose values the model could not tell. Each is marked in the config."""
