"""Facts about NVIDIA's releases. docs/environment.md gives the sources."""

import re
from typing import NamedTuple, TypeAlias

Version: TypeAlias = tuple[int, ...]


class Edition(NamedTuple):
    title: str
    module: str
    library: str


CLASSIC = Edition("TensorRT", "tensorrt", "nvinfer")
RTX = Edition("TensorRT-RTX", "tensorrt_rtx", "tensorrt_rtx")
EDITIONS = (
    CLASSIC,
    RTX,
    Edition("TensorRT lean", "tensorrt_lean", "nvinfer_lean"),
    Edition("TensorRT dispatch", "tensorrt_dispatch", "nvinfer_dispatch"),
)
OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
RTX_CAPABILITIES = {(7, 5), (8, 6), (8, 9), (12, 0), (12, 1)}
# The first TensorRT that no longer has, and the first that has, a compute capability.
_DROPPED_BELOW = {(5, 0): (8, 6), (6, 0): (9, 0), (7, 0): (10, 0), (7, 5): (10, 5)}
_ADDED_FROM = {(10, 0): (10, 8), (8, 9): (8, 5)}
_L4T_JETPACK = """
    32.7.2=4.6.2 32.7.3=4.6.3 32.7.4=4.6.4 32.7.5=4.6.5 32.7.6=4.6.6 34.1.0=5.0 34.1.1=5.0.1
    35.1.0=5.0.2 35.2.1=5.1 35.3.1=5.1.1 35.4.1=5.1.2 35.5.0=5.1.3 35.6.0=5.1.4 35.6.1=5.1.5
    35.6.2=5.1.5 35.6.4=5.1.6 36.2.0=6.0 36.3.0=6.0 36.4.0=6.1 36.4.3=6.2 36.4.4=6.2.1 36.4.7=6.2.1
    36.5.0=6.2.2 36.5.2=6.2.3 38.2.0=7.0 38.2.1=7.0 38.2.2=7.0 38.4.0=7.1 39.2.0=7.2 39.2.1=7.2.1
    32=4.x 34=5.x 35=5.x 36=6.x 38=7.x 39=7.x
"""
_JETPACKS = dict(pair.split("=") for pair in _L4T_JETPACK.split())


def numbers(version: str | None) -> Version:
    """Major, minor and patch, as far as they are given."""
    found = re.match(r"\d{1,9}(\.\d{1,9}){0,2}", version or "")
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def differ(first: str | None, second: str | None, places: int = 3) -> bool:
    """'10' does not differ from '10.3.0': a file's name often gives no more."""
    pairs = zip(numbers(first)[:places], numbers(second), strict=False)
    return any(one != other for one, other in pairs)


def unpacked(number: int) -> str:
    """TensorRT writes 8.6.1 as 8601, and 10.3.0 as 100300."""
    major, rest = divmod(number, 1000 if number < 10000 else 10000)
    return dotted((major, *divmod(rest, 100)))


def jetpack_of(l4t: str) -> str | None:
    return _JETPACKS.get(l4t) or _JETPACKS.get(l4t.partition(".")[0])


def dropped_in(capability: Version) -> Version | None:
    return next((first for below, first in _DROPPED_BELOW.items() if capability < below), None)


def added_in(capability: Version) -> Version | None:
    return next((first for least, first in _ADDED_FROM.items() if capability >= least), None)
