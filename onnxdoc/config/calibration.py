"""What `--calibrate` and the flags around it ask for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from onnxdoc.analysis import int8
from onnxdoc.config.arguments import PathArg
from onnxdoc.config.images import Preprocessing
from onnxdoc.errors import InputError
from onnxdoc.target.target import Target
from onnxdoc.verification.samples.user_inputs import InputsArg

METHODS = ("percentile", "max", "entropy", "mse")


@dataclass(frozen=True)
class CalibrationRequest:
    source: InputsArg
    method: str
    max_drift: float | None
    pixels: Preprocessing
    writes_cache: bool


def folder_of(source: InputsArg) -> Path | None:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    return path if path and path.is_dir() else None


def require_scales(asked: Mapping[str, object], cache: PathArg | None, target: Target) -> None:
    sources = asked.keys() & {"calibrate", "calibration_cache"}
    if len(sources) > 1:
        raise InputError("--calibrate and --calibration-cache contradict each other.")
    if cache and not sources:
        raise InputError("--write-cache needs --calibrate, or a --calibration-cache to convert.")
    if "calibrate" in asked and not cache and int8.needs_cache(target, asked):
        where = f"{'The DLA of ' * ('dla' in asked)}{target.title}"
        raise InputError(f"{where} takes INT8 scales only from a cache; add --write-cache FILE.")
