"""The plugins that lay out prior boxes, as constants."""

import numpy as np

from onnxdoc.kit import Array, CannotFixError, Expr, Node, Patch, static

from .._settings import Settings
from .._shapes import anchor_grids, prior_ratios
from .registry import replaces

_MAX_BOXES = 1 << 24


def _grid(down: Array, across: Array, sizes: Array) -> Array:
    """Corners, for each size at each centre, row by row."""
    if len(down) * len(across) * len(sizes) > _MAX_BOXES:
        raise CannotFixError(f"it makes more than {_MAX_BOXES} boxes")
    centres = np.stack(np.meshgrid(across, down), -1)[:, :, None]
    corners: Array = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)
    return corners.reshape(-1, 4)


def _for_each_image(corners: Array, node: Node, patch: Patch, s: Settings) -> Expr:
    variances = np.broadcast_to(s.each("variance"), corners.shape)
    table = patch.expr(np.array([corners, variances], np.float32).reshape(1, 2, -1, 1))
    images = patch.expr(node.input()).size(0)
    return table if images.is_all(1) else table.expand(images, 1, 1, 1)


def _image_size(node: Node, slot: int) -> tuple[int, ...]:
    sizes = static((node.input(slot).shape or (None,) * 4)[2:])
    if sizes is None:
        raise CannotFixError(
            "the height and width of its inputs must be fixed; use --static-shapes"
        )
    return sizes


@replaces("PriorBox_TRT")
def prior_box(node: Node, patch: Patch, s: Settings) -> Expr:
    cells = np.array(_image_size(node, 0))
    image = np.array([s["imgH"], s["imgW"]] if s["imgH"] and s["imgW"] else _image_size(node, 1))
    steps = np.array([s["stepH"], s["stepW"]]) if s["stepH"] and s["stepW"] else image / cells
    least, roots = np.array(s.each("minSize"))[:, None], np.sqrt(prior_ratios(s))
    sizes = np.stack([least * roots, least / roots], -1)
    if s.each("maxSize"):
        sizes = np.insert(sizes, 1, np.sqrt(least * np.array(s.each("maxSize"))[:, None]), 1)
    down, across = ((np.arange(cells[at]) + s["offset"]) * steps[at] / image[at] for at in (0, 1))
    corners = _grid(down, across, sizes.reshape(-1, 2) / image[::-1])
    return _for_each_image(corners.clip(0, 1) if s["clip"] else corners, node, patch, s)


@replaces("GridAnchor_TRT GridAnchorRect_TRT")
def grid_anchor(node: Node, patch: Patch, s: Settings) -> list[Expr]:
    scales = [*np.linspace(s["minSize"], s["maxSize"], s["numLayers"]), 1]
    ratios = s.each("aspectRatios")
    tables = []
    for layer, cells in enumerate(anchor_grids(s, "Rect" in node.op)):
        own, between = scales[layer], np.sqrt(scales[layer] * scales[layer + 1])
        sides = np.array([*[own] * len(ratios), between] if layer else [0.1, own, own])
        roots = np.sqrt([*ratios, 1] if layer else ratios[:3])
        down, across = ((np.arange(count) + 0.5) / count for count in cells)
        corners = _grid(down, across, np.stack([sides * roots, sides / roots], 1))
        tables.append(_for_each_image(corners, node, patch, s))
    return tables
