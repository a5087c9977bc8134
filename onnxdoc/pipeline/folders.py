"""Turns folders into the models and configs that they hold."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from onnxdoc.config.file import ConfigFinder
from onnxdoc.errors import InputError
from onnxdoc.files import sniff
from onnxdoc.files.reader import ModelSource, open_file, source_name

# Packages ship thousands of test models.
_NOT_THE_USERS = ("node_modules", "site-packages", "__pycache__")

_CONFIG_SUFFIXES = (".txt", ".yml", ".yaml", ".pbtxt", ".cfg", ".conf", ".ini")


def models_in(
    sources: Sequence[ModelSource], finder: ConfigFinder, with_configs: bool = False
) -> list[ModelSource]:
    """A path that is reached twice is listed once."""
    found: dict[object, ModelSource] = {}
    for number, source in enumerate(sources):
        if not isinstance(source, str | os.PathLike):
            found[number] = source
        elif not os.path.isdir(source):  # noqa: PTH112 (it never raises)
            found.setdefault(Path(source), source)
        elif inside := list(_walk(Path(source), finder, with_configs)):
            found |= {path: path for path in inside}
        else:
            others = " and no config" if with_configs else ""
            raise InputError(f"The folder {source} holds no .onnx file{others} to check.")
    return list(found.values())


def may_be_config(source: ModelSource, of_any_name: bool = False) -> bool:
    """By its name, unless it starts as every ONNX model does."""
    if not isinstance(source, str | os.PathLike):
        return False
    suffix = Path(source).suffix.lower()
    if suffix not in _CONFIG_SUFFIXES and (suffix == ".onnx" or not of_any_name):
        return False
    with suppress(InputError), open_file(Path(source)).open() as stream:
        return not stream.read(10).startswith((b"\x08", b"ir_version"))
    return True


def is_config(source: ModelSource) -> bool:
    """By its contents too."""
    if not may_be_config(source):
        return False
    from onnxdoc.deployment import reader  # so that `check` of a model starts sooner

    return reader.is_config(Path(source_name(source)))


def _walk(root: Path, finder: ConfigFinder, with_configs: bool) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for folder, children, names in os.walk(root, onerror=refuse):
        children[:] = sorted(n for n in children if n[0] != "." and n not in _NOT_THE_USERS)
        for path in (Path(folder, name) for name in sorted(names)):
            if not (path.name.lower().endswith(".onnx") or (with_configs and is_config(path))):
                continue
            config = finder.find(path)
            if not (config and config.matches(config.shared.get("exclude", []), path)):
                yield path


def lfs_notice(source: ModelSource) -> str | None:
    """Why the file is passed over, if it is a Git LFS pointer."""
    if isinstance(source, str | os.PathLike):
        with suppress(InputError), open_file(Path(source)).open() as stream:
            if stream.read(len(sniff.LFS_POINTER)) == sniff.LFS_POINTER:
                return f"Skipped {source}, a Git LFS pointer; 'git lfs pull' fetches the model."
    return None
