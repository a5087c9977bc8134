"""Validation of the arguments that several commands share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

from onnxdoc.diagnosis.finding import Severity
from onnxdoc.errors import InputError
from onnxdoc.evidence import RUNGS
from onnxdoc.files.atomic import require_writable, same_file
from onnxdoc.files.calibration import read_cache
from onnxdoc.results import Gates

PathArg: TypeAlias = str | os.PathLike[str]
CacheArg: TypeAlias = PathArg | Mapping[str, float] | None
RungsArg: TypeAlias = str | Iterable[str] | None

PRECISIONS = ("fp32", "fp16", "bf16", "int8")

_T = TypeVar("_T")


def one_of(option: str, value: _T, choices: Sequence[object]) -> _T:
    if value not in choices:
        known = " or ".join(repr(choice) for choice in choices if choice is not None)
        raise InputError(f"{option} must be {known}, not {value!r}.")
    return value


def positive(option: str, value: _T) -> _T:
    if value is not None and (
        isinstance(value, bool) or not (isinstance(value, int | float) and 0 < value < 1e9)
    ):
        raise InputError(f"{option} must be a positive number below 1e9, not {value!r}.")
    return value


def make_gates(fail_on: str, require: RungsArg) -> Gates:
    rungs = require.split(",") if isinstance(require, str) else list(require or ())
    return Gates(
        Severity(one_of("fail_on", fail_on, [str(severity) for severity in Severity])),
        tuple(one_of("require", rung, RUNGS) for rung in rungs),
    )


def destination(path: PathArg | None, protected: Iterable[Path | None]) -> Path | None:
    """A file that can be written without destroying one that the run reads or writes."""
    if path is None:
        return None
    for other in filter(None, protected):
        if same_file(Path(path), other):
            raise InputError(f"Writing {path} would overwrite {other}, which this run needs.")
    require_writable(Path(path))
    return Path(path)


def calibration(cache: CacheArg, precision: str) -> dict[str, float] | None:
    if cache is None:
        return None
    if precision != "int8":
        raise InputError("--calibration-cache needs --precision int8.")
    if not isinstance(cache, Mapping):
        return read_cache(Path(cache))
    if not cache:
        raise InputError("calibration_cache holds no scale.")
    return {name: positive(f"The scale of '{name}'", float(cache[name])) for name in cache}
