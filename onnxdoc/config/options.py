"""The arguments of the API, in groups. Each field has the name of its keyword."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeAlias, TypeVar

from onnxdoc.config.arguments import CacheArg, PathArg, RungsArg, positive
from onnxdoc.config.file import ConfigArg
from onnxdoc.config.profiles import DimsArg
from onnxdoc.diagnosis.discovery import RuleIds
from onnxdoc.errors import InputError
from onnxdoc.graph.profile import ShapesArg, parse_shapes, shapes_text
from onnxdoc.limits import DEFAULT_TIMEOUT, TRIAL_SECONDS
from onnxdoc.progress import Progress, silent
from onnxdoc.verification.samples.user_inputs import InputsArg

LibrariesArg: TypeAlias = PathArg | Iterable[PathArg] | None
NamesArg: TypeAlias = str | Iterable[str] | None

_G = TypeVar("_G", bound="Group")


@dataclass(frozen=True, kw_only=True)
class Group:
    @classmethod
    def among(cls: type[_G], arguments: Mapping[str, Any]) -> _G:
        """Take this group's fields from the arguments of a function."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})


@dataclass(frozen=True, kw_only=True)
class Options(Group):
    """What the commands share. None leaves a choice to the config file."""

    shapes: ShapesArg = None
    min_shapes: ShapesArg = None
    opt_shapes: ShapesArg = None
    max_shapes: ShapesArg = None
    dims: DimsArg = None
    inputs: InputsArg = None
    calibration_cache: CacheArg = None
    select: RuleIds = None
    ignore: RuleIds = None
    plugin_lib: LibrariesArg = None
    assume_plugin: NamesArg = None
    precision: str | None = None
    config: ConfigArg = None
    target: str | None = None
    dla: str | None = None
    tolerance: float | None = None
    fail_on: str | None = None
    require: RungsArg = None
    progress: Progress = silent

    def words(self) -> list[str]:
        """The flags that a suggested command must repeat. Arrays and mappings are left out."""
        words = ["--no-config"] if self.config is False else []
        for name, value in vars(self).items():
            value = shapes_text(parse_shapes(value)) if name.endswith("shapes") else value
            for each in value if isinstance(value, list | tuple) else [value]:
                if each and isinstance(each, str | os.PathLike) and name not in _NOT_REPEATED:
                    words += [f"--{name.replace('_', '-')}", str(each)]
        return words


_NOT_REPEATED = ("target", "fail_on", "require")


@dataclass(frozen=True, kw_only=True)
class BuildOptions(Group):
    build: bool = True
    engine: PathArg | None = None
    workspace: int | None = None
    """In MiB."""
    timeout: float = DEFAULT_TIMEOUT
    trial_budget: float = TRIAL_SECONDS

    def __post_init__(self) -> None:
        positive("workspace", self.workspace)
        positive("timeout", self.timeout)
        positive("trial_budget", self.trial_budget or None)
        if self.engine is not None and not self.build:
            raise InputError("--engine and --no-build contradict each other.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Group):
    output: PathArg | None = None
    in_place: bool = False
    dry_run: bool = False
