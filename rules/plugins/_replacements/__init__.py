"""Stock plugins expressed in standard operators."""

from . import anchors, layers, nms  # noqa: F401 (each registers its replacements)
from .registry import replacement

__all__ = ["replacement"]
