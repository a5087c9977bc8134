"""Which device runs each node. A rule predicts it, and puts it in its finding's `values`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from onnxdoc.diagnosis.finding import Finding


@dataclass(frozen=True)
class Segment:
    """Nodes that run on one device with no handover between them."""

    device: str
    """'dla' or 'gpu'."""
    nodes: list[str]
    operators: Mapping[str, int]
    """How many of the nodes have each operator, the most common first."""
    outputs: list[str]
    """The tensors that leave it."""


@dataclass(frozen=True)
class Placement:
    """A prediction. A node that TensorRT folds away, such as a constant, is on neither device."""

    board: str
    subgraphs: int
    """Those that run on DLA."""
    candidates: int
    """The subgraphs before the limit of one core applies."""
    gpu_nodes: list[str]
    reasons: Mapping[str, str]
    """For each of the GPU's nodes, why it is there."""
    segments: list[Segment]
    """In the order in which they run."""

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Placement":
        return Placement(**{**values, "segments": [Segment(**each) for each in values["segments"]]})


def placements(findings: Iterable[Finding]) -> dict[str, Placement]:
    """By file."""
    return {
        each.file: Placement.of(each.values["dla"]) for each in findings if "dla" in each.values
    }
