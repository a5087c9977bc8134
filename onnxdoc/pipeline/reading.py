"""Reads a model, and settles which plugins its target has."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from onnxdoc.analysis.index import Index
from onnxdoc.config.arguments import PathArg
from onnxdoc.errors import InputError
from onnxdoc.files.atomic import scratch_folder
from onnxdoc.files.reader import ModelSource, open_file, read_model
from onnxdoc.graph.operators import is_foreign
from onnxdoc.target.installed import builder_for
from onnxdoc.target.target import Target

LibrariesArg: TypeAlias = PathArg | Iterable[PathArg] | None
NamesArg: TypeAlias = str | Iterable[str] | None


def with_user_plugins(target: Target, plugin_lib: LibrariesArg, assume_plugin: NamesArg) -> Target:
    """Libraries are code, so their paths come from the caller alone and never from a file."""
    paths = [plugin_lib] if isinstance(plugin_lib, str | os.PathLike) else list(plugin_lib or ())
    entries = [assume_plugin] if isinstance(assume_plugin, str) else list(assume_plugin or ())
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("assume_plugin takes the names of plugins.")
    for path in paths:
        open_file(Path(path))
    names = frozenset(name for entry in entries for name in entry.replace(",", " ").split())
    target = replace(target, libraries=tuple(Path(p).absolute() for p in paths), assumed=names)
    return _asked(target) if paths else target


def open_model(source: ModelSource, target: Target) -> tuple[Index, Target]:
    index = read_index(source, target)
    return index, with_registry(target, index)


def read_index(source: ModelSource, target: Target) -> Index:
    known = {*target.plugins, *target.assumed, *(key.name for key in target.loaded)}
    return Index(read_model(source, known))


def with_registry(target: Target, index: Index) -> Target:
    """Only a model with plugins pays for starting TensorRT."""
    has_plugins = any(is_foreign(nodes[0].proto) for nodes in index.by_op.values() if nodes)
    return _asked(target) if has_plugins and not target.libraries else target


def _asked(target: Target) -> Target:
    installed = builder_for(target)
    if installed is None or not (target.libraries or installed.matches(target)):
        return target
    from onnxdoc.builder.registry import registry_of  # so that `check` starts sooner

    with scratch_folder() as folder:
        registry = registry_of(installed, target.libraries, folder)
    if registry is None:
        return target
    stock = registry.stock if installed.matches(target) else None
    return replace(target, registered=stock, loaded=registry.added)
