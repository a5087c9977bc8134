"""What the graph and the exporter's metadata say about a vision model."""

import ast
from contextlib import suppress
from functools import cached_property

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import downstream, required_sizes, upstream
from onnxdoc.analysis.postprocessing import suppresses
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import BROADCASTING, CHANNELS_FIRST, is_data_slot

_LONGEST_ENTRY = 1 << 20
_MOST_CHANNELS = 4


class Vision:
    """Whatever is not known is None."""

    def __init__(self, model: Index) -> None:
        self._model = model
        self.metadata = {each.key: each.value for each in model.model.proto.metadata_props}

    def literal(self, key: str) -> object:
        """An entry of the metadata, which Ultralytics and YOLOv5 write as Python."""
        text = self.metadata.get(key, "")
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(text.strip()) if len(text) <= _LONGEST_ENTRY else None
        return None

    @property
    def task(self) -> str | None:
        return self.metadata.get("task")

    @property
    def is_ultralytics(self) -> bool:
        """Its models take RGB pixels from 0 to 1, unless preprocessing was added to the graph."""
        is_exported = self.metadata.get("author") == "Ultralytics" or (
            self.labels is not None and not self.metadata.keys().isdisjoint(["stride", "task"])
        )
        first = self._model.inputs[0].consumers if self._model.inputs else []
        return is_exported and not any(node.op in BROADCASTING for node in first)

    @cached_property
    def labels(self) -> list[str] | None:
        names = self.literal("names")
        if isinstance(names, dict):
            names = [names.get(at, names.get(str(at), at)) for at in range(len(names))]
        return [str(name) for name in names] if names and isinstance(names, list) else None

    @cached_property
    def channel_axis(self) -> int | None:
        """Of the first input: 1 or 3."""
        shape = self._model.inputs[0].shape if self._model.inputs else None
        if shape is None or len(shape) != 4:
            return None

        def keeps_axes(node: Node, slot: int) -> bool:
            return node.op in BROADCASTING or node.op in ("Cast", "Clip", "Identity")

        for node, slot in downstream(self._model.inputs[0], keeps_axes):
            if node.op == "Transpose" and node.attr("perm") == [0, 3, 1, 2]:
                return 3
            if node.op in CHANNELS_FIRST and slot == 0:
                return 1
        sizes = {axis: shape[axis] for axis in (1, 3)}
        few = [a for a, size in sizes.items() if isinstance(size, int) and size <= _MOST_CHANNELS]
        return few[0] if len(few) == 1 else None

    @cached_property
    def image_size(self) -> tuple[int | None, ...]:
        """Channels, height and width, where the graph fixes them."""
        shape = self._model.inputs[0].shape if self._model.inputs else None
        if shape is None or len(shape) != 4:
            return None, None, None
        required = required_sizes(self._model)
        sizes = [dim if isinstance(dim, int) else required.get(str(dim)) for dim in shape]
        return (sizes[3], *sizes[1:3]) if self.channel_axis == 3 else tuple(sizes[1:])

    @property
    def coverage(self) -> Value | None:
        """If the outputs are named as DetectNet's: the one that has a channel for each class."""
        outputs = self._model.outputs
        named = [value for value in outputs if "cov" in value.name]
        return named[-1] if named and any("bbox" in value.name for value in outputs) else None

    @property
    def raw_head(self) -> tuple[int, int] | None:
        """The columns and the boxes, if the first output looks like a YOLO head with no NMS."""
        shape = self._model.outputs[0].shape or ()
        if len(shape) != 3 or self.has_final_boxes:
            return None
        columns, boxes = shape[1:]
        if not (isinstance(columns, int) and isinstance(boxes, int)):
            return None
        return (min(columns, boxes), max(columns, boxes)) if min(columns, boxes) > 4 else None

    @cached_property
    def classes(self) -> int | None:
        """Where that is certain."""
        size = (*((self.coverage and self.coverage.shape) or ()), None, None)[1]
        return size if isinstance(size, int) else len(self.labels or ()) or None

    @cached_property
    def has_final_boxes(self) -> bool:
        """The graph has an NMS, or its exporter says that it needs none."""
        is_final = self.metadata.get("end2end", "").lower() == "true"
        is_detr = "DETR" in self.metadata.get("head", "")
        is_detr |= "pred_boxes" in [value.name for value in self._model.outputs]
        return is_final or is_detr or any(map(suppresses, self._model.graph.nodes))


def is_probability(value: Value) -> bool:
    def moves(node: Node, slot: int) -> bool:
        return is_data_slot(node.op, slot) or node.op == "Cast"

    makers = (each.producer for each in upstream(value, moves))
    return any(node and node.op in ("Softmax", "Sigmoid") for node in makers)
