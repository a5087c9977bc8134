"""The arguments that describe an image: its size, and how its pixels are prepared."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from onnxdoc.errors import InputError
from onnxdoc.protos import Array
from onnxdoc.text import count

NumbersArg: TypeAlias = str | float | Sequence[float] | None
ResolutionArg: TypeAlias = str | int | Sequence[int] | None
_LONGEST_SIDE = 1 << 15


@dataclass(frozen=True)
class Preprocessing:
    """(pixel - mean) / std, in the model's channel order. With `bgr`, a frame has the reverse."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False

    @property
    def normalizes(self) -> bool:
        return any(self.mean) or any(each != 1 for each in self.std)

    def prepared(self, frame: Array) -> Array:
        """Of a frame with its channels last."""
        for flag, given in (("--mean", self.mean), ("--std", self.std)):
            if len(given) not in (1, frame.shape[-1]):
                channels = count(frame.shape[-1], "channel")
                raise InputError(f"{flag} has {len(given)} values, and the image input {channels}.")
        pixels = (
            frame[..., [2, 1, 0, 3][: frame.shape[-1]]]
            if self.bgr and frame.shape[-1] > 2
            else frame
        )
        return np.asarray(
            (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        )

    def __str__(self) -> str:
        mean, std = (",".join(f"{each:g}" for each in part) for part in (self.mean, self.std))
        return f"mean {mean} and std {std}{', from BGR' * self.bgr}"


def numbers(name: str, given: NumbersArg) -> tuple[float, ...]:
    """None gives none."""
    words = given.strip(" []()").replace(",", " ").split() if isinstance(given, str) else given
    try:
        entries = [words] if isinstance(words, int | float) else [] if words is None else words
        found = tuple(float(each) for each in entries)
    except (TypeError, ValueError):
        found = ()
    if given is not None and not (found and all(map(math.isfinite, found))):
        raise InputError(
            f"{name} takes a number, or one for each channel, as in 123.7,116.3,103.5."
        )
    return found


def preprocessing(mean: NumbersArg, std: NumbersArg, bgr: bool) -> Preprocessing:
    divisors = numbers("--std", std) or (1.0,)
    if min(divisors) <= 0:
        raise InputError("--std must be above 0.")
    return Preprocessing(numbers("--mean", mean) or (0.0,), divisors, bgr)


def resolution(given: ResolutionArg) -> tuple[int, int] | None:
    """One number stands for a square."""
    if given is None:
        return None
    text = "x".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    match = re.fullmatch(r"\s*([0-9]{1,6})\s*(?:[xX\u00d7,]\s*([0-9]{1,6})\s*)?", text)
    size = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 0 < min(size) <= max(size) <= _LONGEST_SIDE:
        raise InputError(
            f"--resolution takes a height and a width up to {_LONGEST_SIDE}, as in 480x640."
        )
    return size
