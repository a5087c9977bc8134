"""NumPy references for plugins, which let verification run a model to its end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from onnxdoc.graph.index import Node
from onnxdoc.protos import Array

Compute = Callable[[NodeProto, Sequence[Array]], Sequence[Array]]


@dataclass(frozen=True)
class Detections:
    """How an NMS lays out its results. Slots count its outputs, whose first axis is the image."""

    row_axes: Mapping[int, int]
    """For each output with a row for each detection, the axis of the rows."""
    score: tuple[int, int]
    """The slot and the column of the score. Rows of equal score may come in any order."""
    found: Callable[[Sequence[Array]], int]
    """The number of detections in some results."""
    crowd: Callable[[NodeProto, Sequence[Array], np.random.Generator], Sequence[Array]]
    """Inputs like the given ones, with boxes that overlap and scores that pass."""
    integer_bits: int | None = None
    """A float output that holds the bits of an INT32."""


class Emulation(NamedTuple):
    compute: Compute
    accepts: Callable[[Node], bool] = lambda node: True
    """False for a node that breaks the plugin's contract, and so has no meaning."""
    detections: Detections | None = None


# By operator type, since TensorRT finds a plugin whatever the node's domain.
EMULATIONS: dict[str, Emulation] = {}


def emulates(
    ops: str,
    accepts: Callable[[Node], bool] = lambda node: True,
    detections: Detections | None = None,
) -> Callable[[Compute], Compute]:
    def register(compute: Compute) -> Compute:
        EMULATIONS.update(dict.fromkeys(ops.split(), Emulation(compute, accepts, detections)))
        return compute

    return register


def emulation_of(node: Node) -> Emulation | None:
    found = EMULATIONS.get(node.proto.op_type)
    return found if found and found.accepts(node) else None
