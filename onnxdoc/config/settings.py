"""The settings for one model: arguments first, then the config file, then the defaults."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import consistent
from onnxdoc.config.arguments import PRECISIONS, calibration, make_gates, one_of, positive
from onnxdoc.config.file import REQUEST_KEYS, SERVING_KEYS, SHAPE_KEYS, ConfigFinder
from onnxdoc.config.options import LibrariesArg, NamesArg, Options
from onnxdoc.config.profiles import TypedProfile, parse_dims
from onnxdoc.diagnosis.discovery import Selection, select_rules
from onnxdoc.errors import InputError
from onnxdoc.files.reader import ModelSource, open_file
from onnxdoc.graph.profile import Profile, parse_shapes
from onnxdoc.results import Gates
from onnxdoc.target.catalog import resolve_target
from onnxdoc.target.dla import NO_BOARD, board_named, require_dla
from onnxdoc.target.target import Target
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.samples.user_inputs import profile_of

_PROFILE_KEYS = (*SHAPE_KEYS, "dims")


@dataclass(frozen=True)
class Settings:
    target: Target
    selection: Selection
    gates: Gates
    precision: str
    tolerance: float | None
    requests: Mapping[str, Any]
    given_profile: TypedProfile
    stored_profile: TypedProfile
    is_profile_shared: bool
    """The config file gives it for every model, so a model may lack what it names."""
    stored_requests: Mapping[str, Any]
    stored_serving: Mapping[str, Any]
    board: str

    def with_dla(self) -> "Settings":
        """Only `check` and `fix` heed the board."""
        if self.board == NO_BOARD:
            return self
        require_dla(self.board, self.target, self.precision)
        selection = self.selection.serving(["dla"], "", self.target)
        return replace(self, requests={**self.requests, "dla": self.board}, selection=selection)

    def profile(
        self, index: Index, samples: Sequence[Tensors], frees_batch: bool = False
    ) -> tuple[Profile, frozenset[str]]:
        """With the axes in it whose sizes are guesses."""
        given, guessed = self.given_profile.resolved(index, frees_batch)
        stored, doubtful = self.stored_profile.resolved(index, frees_batch, self.is_profile_shared)
        seen = consistent(index, profile_of(samples, index))
        return stored | seen | given, frozenset(guessed if given or seen else doubtful)


def settings_for(
    model: ModelSource, options: Options, finder: ConfigFinder | None = None
) -> Settings:
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    config = (finder or ConfigFinder(options.config)).find(path)
    shared: Mapping[str, Any] = config.shared if config else {}
    stored = dict(shared)
    for override in config.overriding(path) if config else ():
        if not override.keys().isdisjoint(_PROFILE_KEYS):
            shared = {}
            stored = {key: value for key, value in stored.items() if key not in _PROFILE_KEYS}
        stored |= override
    target = resolve_target(stored.get("target") if options.target is None else options.target)
    if config and options.target is None and "target" in stored:
        target = replace(target, origin=f"{stored['target']} in {config.path.name}")
    # Rules that are named on the command line run, whatever the file ignores.
    ignored = options.ignore or (None if options.select else stored.get("ignore"))
    precision = one_of(
        "precision", options.precision or stored.get("precision", "fp32"), PRECISIONS
    )
    scales = calibration(options.calibration_cache, precision)
    given_shapes = options.shapes, options.min_shapes, options.opt_shapes, options.max_shapes
    return Settings(
        _with_plugins(
            target, options.plugin_lib, options.assume_plugin or stored.get("assume-plugin")
        ),
        select_rules(options.select or stored.get("select"), ignored),
        make_gates(options.fail_on or stored.get("fail-on", "error"), options.require),
        precision,
        positive("tolerance", options.tolerance) or stored.get("tolerance"),
        {"calibration_cache": scales} if scales else {},
        TypedProfile([*map(parse_shapes, given_shapes)], parse_dims(options.dims)),
        TypedProfile([stored.get(key, {}) for key in SHAPE_KEYS], stored.get("dims", {})),
        not shared.keys().isdisjoint(_PROFILE_KEYS),
        {key.replace("-", "_"): stored[key] for key in REQUEST_KEYS if key in stored},
        {key.replace("-", "_"): stored[key] for key in SERVING_KEYS if key in stored},
        board_named(stored.get("dla", NO_BOARD) if options.dla is None else options.dla),
    )


def _with_plugins(target: Target, plugin_lib: LibrariesArg, assume_plugin: NamesArg) -> Target:
    """Libraries are code, so their paths come from the caller alone and never from a file."""
    paths = [plugin_lib] if isinstance(plugin_lib, str | os.PathLike) else list(plugin_lib or ())
    entries = [assume_plugin] if isinstance(assume_plugin, str) else list(assume_plugin or ())
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("assume_plugin takes the names of plugins.")
    for path in paths:
        open_file(Path(path))
    names = frozenset(name for entry in entries for name in entry.replace(",", " ").split())
    return replace(target, libraries=tuple(Path(p).absolute() for p in paths), assumed=names)
