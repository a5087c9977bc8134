"""A model in memory: its graph, with references in place of large weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx import ModelProto

from onnxdoc.files.functions import Calls
from onnxdoc.files.weights import Weights


@dataclass(frozen=True)
class Model:
    """`proto` is sorted, has its local functions expanded, and is never edited in place."""

    proto: ModelProto
    weights: Weights
    name: str
    calls: Calls = field(default_factory=Calls)
    path: Path | None = None
    edited: bool = False

    def with_proto(self, proto: ModelProto) -> "Model":
        return replace(self, proto=proto, edited=True)

    def stored_form(self) -> ModelProto:
        """The proto as it is saved: calls that no fix touched are calls again."""
        return self.calls.restore(self.proto)

    def to_proto(self) -> ModelProto:
        """A self-contained copy, with every weight read in."""
        return self.weights.loaded(self.stored_form())
