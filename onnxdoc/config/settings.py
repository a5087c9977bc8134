"""The settings for one model: arguments first, then the config file, then the defaults."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from onnxdoc.analysis.index import Index
from onnxdoc.config.arguments import PRECISIONS, RungsArg, make_gates, one_of, positive
from onnxdoc.config.file import SHAPE_KEYS, ConfigArg, ConfigFinder
from onnxdoc.diagnosis.discovery import RuleIds, Selection, select_rules
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import Profile, ShapesArg, make_profile, parse_shapes, shapes_text
from onnxdoc.pipeline.reading import LibrariesArg, NamesArg, with_user_plugins
from onnxdoc.results import Gates
from onnxdoc.target.catalog import resolve_target
from onnxdoc.target.target import Target
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.samples.user_inputs import profile_of


@dataclass(frozen=True)
class Settings:
    target: Target
    selection: Selection
    gates: Gates
    precision: str
    tolerance: float | None
    given_profile: Profile
    stored_profile: Profile
    shared_inputs: Collection[str]
    """Those that the config file sizes for every model, so that a model may lack them."""

    def profile(self, index: Index, samples: Sequence[Tensors]) -> Profile:
        names = {value.name for value in index.inputs}
        stored = {
            name: sizes
            for name, sizes in self.stored_profile.items()
            if name in names or name not in self.shared_inputs
        }
        return stored | profile_of(samples, index) | self.given_profile


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments that the commands share. None leaves a choice to the config file."""

    config: ConfigArg = None
    target: str | None = None
    select: RuleIds = None
    ignore: RuleIds = None
    plugin_lib: LibrariesArg = None
    assume_plugin: NamesArg = None
    shapes: tuple[ShapesArg, ShapesArg, ShapesArg, ShapesArg]
    precision: str | None = None
    tolerance: float | None = None
    fail_on: str | None = None
    require: RungsArg = None

    @cached_property
    def finder(self) -> ConfigFinder:
        return ConfigFinder(self.config)

    def words(self, **files: object) -> list[str]:
        """The options that ask the same of another command. Only files can stand in one."""
        names = ("shapes", "min_shapes", "opt_shapes", "max_shapes")
        shapes = (shapes_text(parse_shapes(spec)) for spec in self.shapes)
        given = {**dict(zip(names, shapes, strict=True)), **files}
        for name in ("select", "ignore", "plugin_lib", "assume_plugin", "precision", "config"):
            given[name] = getattr(self, name)
        words = ["--no-config"] if self.config is False else []
        for name, value in given.items():
            for each in value if isinstance(value, list | tuple) else [value]:
                if each and isinstance(each, str | os.PathLike):
                    words += [f"--{name.replace('_', '-')}", str(each)]
        return words

    def settings(self, model: ModelSource) -> Settings:
        path = Path(model) if isinstance(model, str | os.PathLike) else None
        config = self.finder.find(path)
        shared: Mapping[str, Any] = config.shared if config else {}
        stored = dict(shared)
        for override in config.overriding(path) if config else ():
            if not override.keys().isdisjoint(SHAPE_KEYS):
                shared = {}
                stored = {key: value for key, value in stored.items() if key not in SHAPE_KEYS}
            stored |= override
        target = resolve_target(stored.get("target") if self.target is None else self.target)
        if config and self.target is None and "target" in stored:
            target = replace(target, origin=f"{stored['target']} in {config.path.name}")
        assumed = self.assume_plugin or stored.get("assume-plugin")
        # Rules that are named on the command line run, whatever the file ignores.
        ignored = self.ignore or (None if self.select else stored.get("ignore"))
        return Settings(
            with_user_plugins(target, self.plugin_lib, assumed),
            select_rules(self.select or stored.get("select"), ignored),
            make_gates(self.fail_on or stored.get("fail-on", "error"), self.require),
            one_of("precision", self.precision or stored.get("precision", "fp32"), PRECISIONS),
            positive("tolerance", self.tolerance) or stored.get("tolerance"),
            make_profile(*self.shapes),
            make_profile(*map(stored.get, SHAPE_KEYS)),
            {name for key in SHAPE_KEYS for name in shared.get(key, ())},
        )
