"""Reads and writes TensorRT's calibration cache, and reads onnxruntime's calibration tables.

A cache is a header, then a line `name: hhhhhhhh` for each tensor.
"""

import json
import math
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxdoc.errors import InputError
from onnxdoc.files.atomic import write_atomically
from onnxdoc.files.encoding import text_of
from onnxdoc.files.reader import open_file
from onnxdoc.text import first_line

_MAX_BYTES = 64 << 20
# TensorRT writes the bits of a float32 without their leading zeros.
_BITS = re.compile(r"[0-9a-fA-F]{1,8}")
_UNNAMED = "(Unnamed Layer"
_HEADER = re.compile(r"TRT-[\w.-]+")
# onnxruntime always writes a point or an exponent, which tells its ranges from a scale's bits.
_RANGE_LINE = re.compile(r"(.*[^:\s]) (-?(?:\d+\.\d*(?:e[+-]\d+)?|\d+e[+-]\d+|inf|nan))\s*")
_LEVELS = 127


def cache_text(scales: Mapping[str, float], version: tuple[int, ...]) -> str:
    """The header names the one calibrator that trtexec, DLA and DeepStream take a cache from."""
    major, minor = version[:2]
    number = f"{major}{minor:02}00" if major > 9 else f"{major}{minor}00"
    usable = {
        name: scale for name, scale in scales.items() if name.isprintable() and 1e-29 < scale < 1e38
    }
    lines = (f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in usable.items())
    return "\n".join([f"TRT-{number}-EntropyCalibration2", *lines, ""])


def write_cache(path: Path, scales: Mapping[str, float], version: tuple[int, ...]) -> None:
    write_atomically(path, [cache_text(scales, version).encode()])


def is_cache(path: Path) -> bool:
    with open_file(path).open() as stream:
        return b"TRT-" in stream.read(16)


def read_cache(path: Path) -> dict[str, float]:
    if path.suffix == ".flatbuffers":
        raise InputError(
            f"{path} is for onnxruntime's provider; give the calibration.json beside it."
        )
    file = open_file(path)
    if file.size > _MAX_BYTES:
        raise InputError(f"{path} is too large to be a calibration cache.")
    with file.open() as stream:
        return parse_cache(stream.read(), str(path))


def parse_cache(data: bytes, name: str) -> dict[str, float]:
    """The scale of each tensor, whose range is 127 times that."""
    scales: dict[str, float] = {}
    text = text_of(data, name)
    lines = re.split(r"\r\n?|\n", text)
    if re.match(r'\s*\{\s*"', text):
        lines, scales = [], _of_json_table(text, name)
    is_table = bool(_RANGE_LINE.fullmatch(next(filter(str.strip, lines), "")))
    for number, line in enumerate(lines, start=1):
        if not line.strip() or (not scales and _HEADER.fullmatch(line.strip())):
            continue
        try:
            tensor, scale = _table_entry(line) if is_table else _entry(line)
            if scales.setdefault(tensor, scale) != scale:
                raise ValueError("it gives a tensor a second, different scale")
        except ValueError as error:
            shown = first_line(line, 60)
            raise InputError(f"{name} is damaged at line {number} ('{shown}'): {error}.") from error
    if not scales:
        raise InputError(f"{name} holds no scale, so it is not a calibration cache.")
    return scales


def _entry(line: str) -> tuple[str, float]:
    tensor, _, digits = line.rpartition(":")
    digits = digits.strip()
    if not tensor or not _BITS.fullmatch(digits):
        raise ValueError("expected a tensor's name, a colon and 8 hexadecimal digits")
    [scale] = struct.unpack(">f", int(digits, 16).to_bytes(4, "big"))
    # Fewer digits give a scale below 1e-29, which is no measurement but a line cut short.
    if len(digits) < 8 and scale:
        raise ValueError("its scale is cut short")
    if scale < 0 and not tensor.startswith(_UNNAMED):
        raise ValueError(f"its scale is {scale:g}")
    # TensorRT writes an infinite scale for a tensor that overflowed, or that holds a mask.
    return tensor, abs(scale) if math.isfinite(scale) else math.inf


def _table_entry(line: str) -> tuple[str, float]:
    if not (match := _RANGE_LINE.fullmatch(line)):
        raise ValueError("expected a tensor's name, a space and its range")
    return match[1], _scale(float(match[2]))


def _scale(size: float) -> float:
    return abs(size) / _LEVELS if math.isfinite(size) else math.inf


def _of_json_table(text: str, name: str) -> dict[str, float]:
    """Each tensor has its two ends, as a pair or, in later releases, as arrays by name."""

    def ends(entry: Any) -> list[Any]:
        pair = [entry["lowest"], entry["highest"]] if isinstance(entry, dict) else entry[:2]
        values = [each["data"] if isinstance(each, dict) else each for each in pair]
        return [each[0] if isinstance(each, list) else each for each in values]

    try:
        table = json.loads(text)
        tensors = table["data"] if "CLS" in table else table
        return {key: max(_scale(end) for end in ends(entry)) for key, entry in tensors.items()}
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(
            f"{name} is neither a calibration cache nor onnxruntime's calibration.json ({first_line(error)})."
        ) from error
