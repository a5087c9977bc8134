"""Mask R-CNN's last Loop, which resizes each mask to its box and pastes it into the image."""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Index, Node, Patch, Value, is_float, static

from .._shared.loops import carried

_COLUMNS = {"x": (0, 2), "y": (1, 3)}
_PROBE = np.array([2, 3, 8, 7])  # 7 wide and 5 high


def _tables(loop: Node) -> tuple[Value, Value] | None:
    """The masks and the boxes, of which each step reads a row."""
    body = loop.subgraphs["body"]
    read = [n.input() for n in body.nodes if n.op == "Gather" and n.input().graph is not body]
    masks = [value for value in read if is_float(value.dtype) and value.rank == 4]
    boxes = [v for v in read if not is_float(v.dtype) and (v.shape or ())[1:] == (4,)]
    return (masks[0], boxes[0]) if len(masks) == len(boxes) == 1 else None


def pastes_masks(loop: Node) -> bool:
    """Tried on one box: the mask must get the box's size, and zeros up to its corner."""
    body, tables = loop.subgraphs["body"], _tables(loop)
    resizes = [node for node in body.nodes if node.op == "Resize"]
    if not tables or len(resizes) != 1 or resizes[0].attr("mode") != "linear":
        return False
    if "half_pixel" not in resizes[0].attr("coordinate_transformation_mode", "half_pixel"):
        return False
    known = Index.of(loop).propagated().fork()
    for node in body.nodes:
        known.run([node])
        if node.op == "Gather" and node.input() is tables[1]:
            fact = known[node.output]
            known.facts[node.output] = fact._replace(contents=_PROBE.reshape(fact.sizes or 4))
    margins = {
        node.attr("axis"): (known[node.input()].shape or (0, 0))[node.attr("axis")]
        for node in body.nodes
        if node.op == "Concat" and len(node.inputs) == 3 and is_float(node.output.dtype)
    }
    return (known[resizes[0].output].shape or ())[-2:] == (5, 7) and margins == {0: 3, 1: 2}


def paste_at_once(loop: Node, patch: Patch) -> list[Expr | None]:
    """Resizing and pasting are linear along each axis, so they are two matrix products."""
    masks, boxes = (patch.expr(each) for each in _tables(loop) or ())
    [resize] = (node for node in loop.subgraphs["body"].nodes if node.op == "Resize")
    [(position, start)] = (
        (at, start) for at, (start, *_) in enumerate(carried(loop)) if is_float(start.dtype)
    )
    image = patch.expr(start)
    if (start.shape or ())[:1] != (0,) or image.rank != 3 or not static((masks.shape or ())[2:]):
        raise CannotFixError("the masks have no fixed size, or are added to others")
    is_pytorch = resize.attr("coordinate_transformation_mode") == "pytorch_half_pixel"
    corners = boxes.cast(np.float32)
    down = _weights(corners, "y", image.size(1), masks.size(2), is_pytorch).cast(masks.dtype)
    across = _weights(corners, "x", image.size(2), masks.size(3), is_pytorch).cast(masks.dtype)
    pasted = down @ masks.gather(0, 1) @ across.transpose([0, 2, 1])
    return [pasted if at == position else None for at in range(len(loop.outputs))]


def _weights(corners: Expr, axis: str, pixels: Expr, cells: Expr, is_pytorch: bool) -> Expr:
    """[boxes, pixels, cells]: the share of each cell of the mask in each pixel of the image."""
    first, last = (corners.slice(1, at, at + 1).unsqueeze(2) for at in _COLUMNS[axis])
    offset, count = pixels.range().cast(np.float32).unsqueeze(1) - first, cells.cast(np.float32)
    length = (last - first + 1).at_least(1)
    place = ((offset + 0.5) * count / length - 0.5).clamp(0, count - 1)
    place = (length > 1).where(place, 0) if is_pytorch else place
    shares = (1 - abs(place - cells.range().cast(np.float32))).at_least(0)
    return ((offset > -1) & (offset < last - first + 1)).where(shares, 0)
