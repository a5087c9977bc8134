"""Recognises the raw outputs of a YOLO-style detector."""

from dataclasses import dataclass, replace

from onnxdoc.kit import (
    CannotFixError,
    Index,
    NmsRequest,
    Value,
    count,
    dims_text,
    is_float,
    listing,
)

from ._columns import Column, columns_of, ends_in_an_angle
from ._exporter_notes import Notes, notes_of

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
class Extras:
    """The columns after the scores, which go with their box."""

    part: Part
    name: str
    shape: tuple[int, ...]
    """For one box."""


@dataclass(frozen=True)
class RawHead:
    boxes: Part
    scores: Part
    objectness: Part | None
    is_centred: bool
    extras: Extras | None = None
    prototypes: Value | None = None
    """The masks that the coefficients combine. They stay an output."""

    @property
    def is_rotated(self) -> bool:
        return self.extras is not None and self.extras.name == "angles"

    @property
    def are_scores_given(self) -> bool:
        part = self.scores
        return (
            Column.GIVEN
            in columns_of(part.value, 1 if part.is_transposed else -1)[part.start : part.end]
        )

    @property
    def reading(self) -> str:
        parts = [
            "centre and size (xywh)" if self.is_centred else "corners (xyxy)",
            *["objectness"] * bool(self.objectness),
            count(self.scores.end - self.scores.start, "class score"),
        ]
        if self.extras:
            words = self.extras.name.replace("_", " ").replace("extras", "further columns")
            parts.append("an angle" if self.is_rotated else f"{self.extras.shape[0]} {words}")
        return listing(parts)


def raw_head(model: Index, request: NmsRequest) -> RawHead:
    notes = notes_of(model)
    if reason := _why_final(model, notes):
        raise CannotFixError(f"the head is final already, and needs no NMS: {reason}")
    masks = [v for v in model.outputs if is_float(v.dtype) and v.rank == 4 and not _matrix(v)]
    prototypes = masks[0] if len(masks) == 1 and len(model.outputs) == 2 else None
    outputs = [value for value in model.outputs if value is not prototypes]
    shapes = [_matrix(value) for value in outputs]
    head = None
    if len(outputs) == 1 and shapes[0]:
        head = _one_tensor(outputs[0], shapes[0], request, notes, prototypes)
    elif len(outputs) == 2 and shapes[0] and shapes[1]:
        head = _two_tensors(outputs, request)
    if head is None:
        found = listing(dims_text(value.shape) for value in model.outputs)
        raise CannotFixError(
            f"the outputs ({found}) are not boxes and class scores, in one float tensor of rank 3 or in two"
        )
    return head


def _why_final(model: Index, notes: Notes) -> str | None:
    if notes.final:
        return f"its metadata says {notes.final}"
    for node in model.nodes:
        if (
            node.op == "NonMaxSuppression"
            or "NMS" in node.op
            or (node.op == "TopK" and node.is_live)
        ):
            return f"'{node.label}' ({node.proto.op_type}) chooses its boxes"
    return None


def _matrix(value: Value) -> tuple[object, object] | None:
    """The two sizes after the batch. Boxes may have a class axis of size 1."""
    shape = value.shape or ()
    if not is_float(value.dtype) or not (len(shape) == 3 or shape[2:] == (1, 4)):
        return None
    return shape[1], shape[-1]


def _one_tensor(
    value: Value,
    sizes: tuple[object, object],
    request: NmsRequest,
    notes: Notes,
    prototypes: Value | None,
) -> RawHead | None:
    # There are more boxes than columns, and only their number is ever dynamic.
    fixed = sorted(size for size in sizes if isinstance(size, int) and size > 4)
    if not fixed:
        return None
    # On a small image there are fewer, and then the graph shows along which axis the scores lie.
    scored = [n for n in fixed if _last_score(columns_of(value, 1 if sizes[1] != n else -1))]
    columns = (scored or fixed)[0]
    is_transposed = sizes[1] != columns
    if sizes[0] == sizes[1]:
        is_transposed = _last_score(columns_of(value, 1)) is not None
    kinds = columns_of(value, 1 if is_transposed else -1)
    if Column.INDEX in kinds[4:6]:
        raise CannotFixError(
            "the head is final already, and needs no NMS: one column holds the class"
        )
    extras = _extras(Part(value, is_transposed, 0, columns), kinds, notes, prototypes)
    end = extras.part.start if extras else columns
    has_objectness = request.objectness
    if notes.classes and end - 4 - notes.classes in (0, 1):
        has_objectness = end - 4 > notes.classes if has_objectness is None else has_objectness
    elif notes.classes and end != _last_score(kinds):
        raise CannotFixError(
            f"the metadata names {count(notes.classes, 'class', 'classes')}, "
            f"but {end - 4} columns are left for their scores"
        )
    elif has_objectness is None:
        has_objectness = end > 5 and _has_objectness(
            value, columns, sizes[is_transposed], is_transposed
        )
    if end <= 4 + has_objectness:
        return None
    scores = Part(value, is_transposed, 4 + has_objectness, end)
    objectness = Part(value, is_transposed, 4, 5) if has_objectness else None
    boxes = Part(value, is_transposed, 0, 4)
    return RawHead(boxes, scores, objectness, request.box_format != "xyxy", extras, prototypes)


def _last_score(kinds: list[Column]) -> int | None:
    """Where the probabilities that follow the box end, if the graph sets them apart from it."""
    if set(kinds) == {Column.PROBABILITY} or kinds[4] is not Column.PROBABILITY:
        return None
    return next(
        (at for at in range(4, len(kinds)) if kinds[at] is not Column.PROBABILITY), len(kinds)
    )


def _extras(
    whole: Part, kinds: list[Column], notes: Notes, prototypes: Value | None
) -> Extras | None:
    """The metadata says what they are, and failing that the graph."""
    end = _last_score(kinds)
    shape: tuple[int, ...] | None = None
    if prototypes:
        channels = (prototypes.shape or ())[1]
        name, shape = "mask_coefficients", (channels,) if isinstance(channels, int) else None
        width = channels if isinstance(channels, int) else None
    elif notes.task == "segment":
        raise CannotFixError(
            "the head is for segmentation, but no output holds its prototype masks"
        )
    elif notes.task == "obb" or (end == whole.end - 1 and ends_in_an_angle(whole.value)):
        name, shape, width = "angles", (), 1
    elif notes.keypoints:
        name, shape, width = "keypoints", notes.keypoints, notes.keypoint_columns
    elif notes.task == "pose" or end not in (None, whole.end):
        name, width = "keypoints" if notes.task == "pose" else "extras", None
        if end and (end == whole.end - 1 or kinds[-1] is Column.PROBABILITY) and name == "extras":
            raise CannotFixError(f"column {end} is no score, and nothing says what it is")
    else:
        return None
    start = end if width is None else whole.end - width
    if start is None or not 4 < start < whole.end or (end is not None and end < start):
        raise CannotFixError(f"it cannot be told which columns hold the {name.replace('_', ' ')}")
    return Extras(
        replace(whole, start=start), name, (whole.end - start,) if shape is None else shape
    )


def _has_objectness(value: Value, columns: int, rows: object, is_transposed: bool) -> bool:
    """YOLOv5 to v7 and YOLOX have it, and YOLOv8 and later do not."""
    widths = _joined_widths(value, columns)
    if widths[:2] == [2, 2] or (widths[:2] == [4, 1] and len(widths) > 2):
        return True
    if widths[:1] == [4] and is_transposed:
        return False
    is_anchored = isinstance(rows, int) and rows % _ANCHORED_MULTIPLE == 0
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
        length = rows if columns == 4 else columns
        matches = [
            size == length or not (isinstance(size, int) or isinstance(length, int))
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
