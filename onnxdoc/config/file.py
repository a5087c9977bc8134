"""Finds and reads `onnxdoc.toml`, or `[tool.onnxdoc]` in `pyproject.toml`."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from onnxdoc.config.arguments import PRECISIONS, PathArg, make_gates, one_of, positive
from onnxdoc.config.calibration import METHODS
from onnxdoc.config.images import numbers, resolution
from onnxdoc.config.profiles import parse_dims
from onnxdoc.diagnosis.discovery import select_rules
from onnxdoc.errors import InputError
from onnxdoc.files.encoding import text_of
from onnxdoc.files.reader import open_file
from onnxdoc.graph.profile import parse_shapes
from onnxdoc.limits import TOML_BYTES
from onnxdoc.target.catalog import resolve_target
from onnxdoc.target.dla import board_named
from onnxdoc.text import first_line, suggestion

ConfigArg: TypeAlias = PathArg | Literal[False] | None
SHAPE_KEYS = ("shapes", "min-shapes", "opt-shapes", "max-shapes")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise InputError("it must be a string.")
    return value


def _texts(value: object) -> list[str]:
    entries: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("it must be a string, or a list of strings.")
    return entries


def _shapes(value: Any) -> object:
    """trtexec's text, or a table whose sizes are lists or that text."""
    if not isinstance(value, dict):
        return parse_shapes(_text(value))
    shapes = {}
    for name, sizes in value.items():
        is_text = isinstance(sizes, str)
        shapes[name] = parse_shapes(f"x:{sizes}")["x"] if is_text else sizes
    return parse_shapes(shapes)


def _checked(read: Callable[[Any], Any], check: Callable[[Any], object]) -> Callable[[Any], Any]:
    def convert(value: object) -> Any:
        check(result := read(value))
        return result

    return convert


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError("it must be true or false.")
    return value


# Only `fix` reads these.
REQUEST_KEYS: dict[str, Callable[[Any], Any]] = {
    "outputs": _texts,
    "resolution": resolution,
    "bake-preprocessing": _flag,
    "mean": partial(numbers, "it"),
    "std": partial(numbers, "it"),
    "bgr": _flag,
    "calibrate": _text,
    "calibration-method": lambda value: one_of("it", value, METHODS),
    "max-drift": lambda value: positive("it", value),
    "write-cache": _text,
    "keep-fp32": _texts,
}
# Only `package` reads these. A parser's library is code, so only a flag names one.
SERVING_KEYS: dict[str, Callable[[Any], Any]] = {
    "batch-size": lambda value: positive("it", value),
    "labels": _text,
    "network-type": _text,
    "letterbox": _flag,
}
_OF_A_MODEL: dict[str, Callable[[Any], Any]] = {
    "target": _checked(_text, resolve_target),
    "dla": board_named,
    "select": _checked(_texts, select_rules),
    "ignore": _checked(_texts, select_rules),
    "assume-plugin": _texts,
    **dict.fromkeys(SHAPE_KEYS, _shapes),
    "dims": parse_dims,
    "precision": lambda value: one_of("it", value, PRECISIONS),
    "tolerance": lambda value: positive("it", value),
    "model": _text,
    **REQUEST_KEYS,
    **SERVING_KEYS,
}
_OF_A_RUN = {"fail-on": _checked(_text, lambda value: make_gates(value, None)), "exclude": _texts}


class Config(NamedTuple):
    path: Path
    shared: Mapping[str, Any]
    overrides: list[Mapping[str, Any]]

    def matches(self, patterns: list[str], model: Path) -> bool:
        for place in (model.absolute(), model.parent.resolve() / model.name):
            for root in (self.path.parent.absolute(), self.path.parent.resolve()):
                if ".." not in place.parts and place.is_relative_to(root):
                    relative = place.relative_to(root).as_posix()
                    return any(_pattern(each).fullmatch(relative) for each in patterns)
        return False

    def overriding(self, model: Path | None) -> Iterator[Mapping[str, Any]]:
        return (each for each in self.overrides if model and self.matches(each["files"], model))


@cache
def _pattern(glob: str) -> re.Pattern[str]:
    """As in .gitignore: a pattern with no inner slash matches at any depth, and a folder's files too."""
    anywhere = "" if "/" in glob.rstrip("/") else "(?:.*/)?"
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", glob.removeprefix("./").strip("/"))
    body = "".join(wildcards.get(part) or re.escape(part) for part in parts)
    return re.compile(f"{anywhere}{body}(?:/.*)?")


class ConfigFinder:
    """The nearest file above the model counts, and failing that the nearest above the working folder."""

    def __init__(self, given: ConfigArg) -> None:
        self._is_off = given is False
        self._given = _read(Path(given)) if given else None
        if given and self._given is None:
            raise InputError(f"{given} has no [tool.onnxdoc] table.")
        self._in_folder = cache(_in_folder)

    def find(self, model: Path | None) -> Config | None:
        if self._is_off or self._given:
            return self._given
        starts = [model.parent.resolve()] if model else []
        folders = (each for start in (*starts, Path.cwd()) for each in (start, *start.parents))
        return next(filter(None, map(self._in_folder, folders)), None)


def _in_folder(folder: Path) -> Config | None:
    paths = (folder / name for name in ("onnxdoc.toml", "pyproject.toml"))
    return next(filter(None, (_read(path) for path in paths if os.path.isfile(path))), None)  # noqa: PTH113 (it never raises)


def _read(path: Path) -> Config | None:
    file = open_file(path)
    if file.size > TOML_BYTES:
        raise InputError(f"{path} is too large for a config file, at over {TOML_BYTES >> 20} MiB.")
    with file.open() as stream:
        return _config(stream.read(), path)


@lru_cache(maxsize=16)
def _config(data: bytes, path: Path) -> Config | None:
    is_shared = path.name == "pyproject.toml"
    if is_shared and b"onnxdoc" not in data:
        return None
    table = _parsed(data, path)
    if is_shared or table.keys() == {"tool"}:
        tools = table.get("tool")
        table = tools.get("onnxdoc") if isinstance(tools, dict) else None
    if table is None:
        return None
    overrides = table.pop("overrides", []) if isinstance(table, dict) else None
    if not isinstance(overrides, list) or not all(isinstance(each, dict) for each in overrides):
        raise InputError(f"{path}: the settings must be a table, and 'overrides' a list of tables.")
    read = [_settings(each, {**_OF_A_MODEL, "files": _texts}, path) for each in overrides]
    if not all("files" in each for each in read):
        raise InputError(f"{path}: each override needs 'files', the paths that it is for.")
    return Config(path, _settings(table, {**_OF_A_MODEL, **_OF_A_RUN}, path), list(read))


def _parsed(data: bytes, path: Path) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text = text_of(data, str(path))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {first_line(error)}.") from error


def _settings(
    table: Mapping[str, Any], readers: Mapping[str, Callable[[Any], Any]], path: Path
) -> dict[str, Any]:
    settings = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key == "plugin-lib":
            raise InputError(f"{path}: a library is code, so only --plugin-lib can name one.")
        if key not in readers:
            known = [*readers, "overrides"]
            hint = suggestion(key, known) or f"; the keys are {', '.join(readers)}"
            raise InputError(f"{path}: unknown key '{written}'{hint}.")
        try:
            settings[key] = readers[key](value)
        except InputError as error:
            raise InputError(f"{path}: '{written}' is wrong: {error}") from error
        if key in ("calibrate", "labels", "model", "write-cache"):
            settings[key] = path.parent / settings[key]
        # The file may have come with a download, so it must not aim a write at any other file.
        if key == "write-cache" and not settings[key].resolve().is_relative_to(
            path.parent.resolve()
        ):
            raise InputError(f"{path}: '{written}' must lie below the folder of this file.")
    return settings
