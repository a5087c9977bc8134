"""Reads TensorRT's calibration cache: a header, then a line `name: hhhhhhhh` for each tensor."""

import math
import re
import struct
from pathlib import Path

from onnxdoc.errors import InputError
from onnxdoc.files.encoding import text_of
from onnxdoc.files.reader import open_file
from onnxdoc.text import first_line

_MAX_BYTES = 64 << 20
# TensorRT writes the bits of a float32 without their leading zeros.
_BITS = re.compile(r"[0-9a-fA-F]{1,8}")
_UNNAMED = "(Unnamed Layer"


def read_cache(path: Path) -> dict[str, float]:
    file = open_file(path)
    if file.size > _MAX_BYTES:
        raise InputError(f"{path} is too large to be a calibration cache.")
    with file.open() as stream:
        return parse_cache(stream.read(), str(path))


def parse_cache(data: bytes, name: str) -> dict[str, float]:
    """The scale of each tensor, whose range is 127 times that."""
    scales: dict[str, float] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text_of(data, name)), start=1):
        if not line.strip() or (not scales and re.fullmatch(r"TRT-[\w.-]+", line.strip())):
            continue
        try:
            tensor, scale = _entry(line)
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
