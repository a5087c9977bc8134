"""Recognises the raw outputs of a YOLO-style detector."""

from dataclasses import dataclass

from onnxdoc.kit import CannotFixError, Index, NmsRequest, Value, dims_text, is_float, listing

_COCO_WITH_OBJECTNESS = 85
# Three anchors on each cell of three maps, whose cells are as 1 : 4 : 16.
_ANCHORED_MULTIPLE = 3 * 21
_PASSING_ON = ("Cast", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


@dataclass(frozen=True)
class Part:
    """Some columns of an output."""

    value: Value
    is_transposed: bool
    """The boxes lie along its last axis."""
    start: int
    end: int


@dataclass(frozen=True)
class RawHead:
    boxes: Part
    scores: Part
    objectness: Part | None
    is_centred: bool

    @property
    def reading(self) -> str:
        parts = [
            "centre and size (xywh)" if self.is_centred else "corners (xyxy)",
            *["objectness"] * bool(self.objectness),
            f"{self.scores.end - self.scores.start} class scores",
        ]
        return listing(parts)


def raw_head(model: Index, request: NmsRequest) -> RawHead:
    outputs = model.outputs
    shapes = [_matrix(value) for value in outputs]
    head = None
    if len(outputs) == 1 and shapes[0]:
        head = _one_tensor(outputs[0], shapes[0], request)
    elif len(outputs) == 2 and shapes[0] and shapes[1]:
        head = _two_tensors(outputs, request)
    if head is None:
        found = listing(dims_text(value.shape) for value in outputs)
        raise CannotFixError(
            f"the outputs ({found}) are not boxes and class scores, in one float tensor of rank 3 or in two"
        )
    return head


def _matrix(value: Value) -> tuple[object, object] | None:
    """The two sizes after the batch. Boxes may have a class axis of size 1."""
    shape = value.shape or ()
    if not is_float(value.dtype) or not (len(shape) == 3 or shape[2:] == (1, 4)):
        return None
    return shape[1], shape[-1]


def _one_tensor(value: Value, sizes: tuple[object, object], request: NmsRequest) -> RawHead | None:
    # There are more boxes than columns, and only their number is ever dynamic.
    columns = min((size for size in sizes if isinstance(size, int) and size > 4), default=None)
    if columns is None:
        return None
    is_transposed = sizes[1] != columns
    has_objectness = request.objectness
    if has_objectness is None:
        has_objectness = _has_objectness(value, columns, sizes[is_transposed], is_transposed)
    if has_objectness and columns == 5:
        return None
    scores = Part(value, is_transposed, 4 + has_objectness, columns)
    objectness = Part(value, is_transposed, 4, 5) if has_objectness else None
    return RawHead(
        Part(value, is_transposed, 0, 4), scores, objectness, request.box_format != "xyxy"
    )


def _has_objectness(value: Value, columns: int, count: object, is_transposed: bool) -> bool:
    """YOLOv5 to v7 and YOLOX have it, and YOLOv8 and later do not."""
    widths = _joined_widths(value, columns)
    if widths in ([4, 1, columns - 5], [2, 2, columns - 4]):
        return columns > 5
    if widths == [4, columns - 4] and is_transposed:
        return False
    is_anchored = isinstance(count, int) and count % _ANCHORED_MULTIPLE == 0
    is_usual = columns == _COCO_WITH_OBJECTNESS or (is_anchored and columns != 84)
    return not is_transposed and columns > 5 and is_usual


def _joined_widths(value: Value, columns: int) -> list[object]:
    """The widths of the pieces that the columns were joined from."""
    while (node := value.producer) and node.op in (*_PASSING_ON, "Concat"):
        if node.op == "Concat":
            widths = [
                (each.shape or (None,) * 8)[node.attr("axis")] for each in node.inputs if each
            ]
            if sum(each for each in widths if isinstance(each, int)) == columns:
                return list(widths)
        value = node.input()
    return []


def _two_tensors(outputs: list[Value], request: NmsRequest) -> RawHead | None:
    # With four classes the sizes cannot tell, so the names do, or else the order.
    named = sorted(outputs, key=lambda value: "box" not in value.name.lower())
    for boxes, scores in (named, named[::-1]):
        (rows, columns), others = _matrix(boxes) or (0, 0), _matrix(scores) or (0, 0)
        if 4 not in (rows, columns) or len(scores.shape or ()) != 3:
            continue
        count = rows if columns == 4 else columns
        matches = [
            size == count or not (isinstance(size, int) or isinstance(count, int))
            for size in others
        ]
        is_transposed = not matches[0] or (matches[1] and columns != 4)
        classes = others[not is_transposed]
        if any(matches) and isinstance(classes, int):
            first = int(bool(request.objectness))
            parts = Part(boxes, columns != 4, 0, 4), Part(scores, is_transposed, first, classes)
            objectness = Part(scores, is_transposed, 0, 1) if first else None
            return RawHead(*parts, objectness, request.box_format == "xywh")
    return None
