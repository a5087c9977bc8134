"""Asks the installed TensorRT which plugins it has."""

from dataclasses import dataclass
from pathlib import Path

from onnxdoc.builder.builder import Builder
from onnxdoc.target.installed import Installed
from onnxdoc.target.target import PluginKey

_TIMEOUT = 120.0
# TensorRT-RTX lists it, and its parser then cannot create it.
_ONLY_LISTED = "ROIAlign_TRT"


@dataclass(frozen=True)
class Registry:
    stock: frozenset[PluginKey]
    added: frozenset[PluginKey]
    """By the user's libraries."""


_bare: dict[Installed, Registry] = {}


def registry_of(installed: Installed, libraries: tuple[Path, ...], folder: Path) -> Registry | None:
    """None if TensorRT cannot say."""
    if installed in _bare and not libraries:
        return _bare[installed]
    answer = Builder(installed, folder, _TIMEOUT, libraries=libraries).plugins()
    if answer is None:
        return None
    stock, loaded = answer
    usable = frozenset(key for key in stock if not (installed.is_rtx and key.name == _ONLY_LISTED))
    _bare[installed] = Registry(usable, frozenset())
    return Registry(usable, loaded - stock)
