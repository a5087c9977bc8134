"""What Ultralytics and YOLOv5 record about a detector in the model's metadata."""

import ast
import math
from contextlib import suppress
from dataclasses import dataclass

from onnxdoc.kit import Index

_LONGEST = 1 << 20


@dataclass(frozen=True)
class Notes:
    task: str | None
    classes: int | None
    keypoints: tuple[int, ...] | None
    """Their number, and that of the values of each."""
    final: str | None
    """The entry that says that the head needs no NMS."""

    @property
    def keypoint_columns(self) -> int:
        return math.prod(self.keypoints or [0])


def notes_of(model: Index) -> Notes:
    entries = {each.key: each.value.strip() for each in model.model.proto.metadata_props}
    names, shape, arguments = (_literal(entries.get(key)) for key in ("names", "kpt_shape", "args"))
    is_shape = isinstance(shape, list | tuple) and all(isinstance(n, int) and n > 0 for n in shape)
    signs = {
        "end2end=True": entries.get("end2end", "").lower() == "true",
        "nms=True": isinstance(arguments, dict) and arguments.get("nms") is True,
        "head=RTDETRDecoder": entries.get("head") == "RTDETRDecoder",
    }
    return Notes(
        entries.get("task"),
        len(names) or None if isinstance(names, dict | list) else None,
        tuple(shape) if isinstance(shape, list | tuple) and is_shape else None,
        next((sign for sign, holds in signs.items() if holds), None),
    )


def _literal(text: str | None) -> object:
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text) if text and len(text) <= _LONGEST else None
    return None
