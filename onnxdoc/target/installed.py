"""Finds the installed TensorRT from package metadata, without importing it."""

import importlib.metadata
import importlib.util
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from onnxdoc.target.target import Target, parse_version

_PACKAGE_SUFFIXES = ("", "-cu13", "-cu12", "-cu11")


class Installed(NamedTuple):
    module: str
    version: str

    @property
    def is_rtx(self) -> bool:
        return self.module == "tensorrt_rtx"

    @property
    def title(self) -> str:
        return f"TensorRT{'-RTX' if self.is_rtx else ''} {self.version}"

    def matches(self, target: Target) -> bool:
        version = parse_version(self.version)
        if self.is_rtx != target.is_rtx:
            return False
        if target.name == "rtx":
            return version >= target.version
        return version[0] == 11 if target.name == "trt-11" else version == target.version


def installed_builders() -> list[Installed]:
    """Classic TensorRT comes before TensorRT-RTX."""
    found = []
    for module in ("tensorrt", "tensorrt_rtx"):
        if importlib.util.find_spec(module) and (version := _version_of(module)):
            found.append(Installed(module, version))
    return found


@cache
def _version_of(module: str) -> str | None:
    for suffix in _PACKAGE_SUFFIXES:
        try:
            return importlib.metadata.version(module + suffix)
        except importlib.metadata.PackageNotFoundError:
            continue
    # On a Jetson, people link the system's package folder alone into a venv.
    spec = importlib.util.find_spec(module)
    source = Path(spec.origin).read_bytes() if spec and spec.origin else b""
    stated = re.search(rb"""^__version__ = ["'](\d+\.\d+[\d.]*)["']""", source, re.MULTILINE)
    return stated[1].decode() if stated else None


def builder_for(target: Target) -> Installed | None:
    """The target itself if it is installed, and otherwise the nearest stand-in."""
    builders = sorted(installed_builders(), key=lambda each: each.is_rtx != target.is_rtx)
    return min(builders, key=lambda builder: not builder.matches(target), default=None)


def has_two_onnxruntimes() -> bool:
    """Both packages install into one folder, and whichever came last wins."""
    return all(
        any(importlib.metadata.distributions(name=n)) for n in ("onnxruntime", "onnxruntime-gpu")
    )
