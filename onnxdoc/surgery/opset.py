"""Raises an old model to the opset that lowerings are written for."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn

import numpy as np

from onnxdoc.diagnosis.finding import Fix
from onnxdoc.errors import CannotFixError
from onnxdoc.graph.index import Node
from onnxdoc.graph.operators import REDUCTIONS
from onnxdoc.surgery.patch import Patch
from onnxdoc.surgery.scratch import ints

# Every target reads this opset, and it has Range, Round and negative axes.
LOWERING_OPSET = 11
_MIDDLE_OPSET = 13


def raise_opset(patch: Patch, opset: int = LOWERING_OPSET) -> None:
    """To 11, or to any opset from 13 to 23."""
    if opset > max(patch.target.max_opset, _MIDDLE_OPSET):
        raise CannotFixError(f"it needs opset {opset}, which {patch.target.title} does not read")
    # Each node is changed at most once in a round.
    opset = min(opset, _MIDDLE_OPSET) if patch.opset < _MIDDLE_OPSET else opset
    if patch.opset < 7 and any(map(_predates_opset_7, patch.graph.index.nodes)):
        raise CannotFixError(f"opset {patch.opset} is too old to convert; export at 11 or later")
    patch.alone(
        Fix.exact(f"raise the opset to {opset}, which the rewrite needs", partial(_convert, opset))
    )


def _predates_opset_7(node: Node) -> bool:
    """skl2onnx writes the oldest opset that has its few standard nodes, or none at all."""
    unchanged = node.op == "Identity" or (node.op == "Cast" and isinstance(node.attr("to"), int))
    return node.op == node.proto.op_type and not unchanged


def _convert(opset: int, root: Patch) -> None:
    model = root.graph.index
    root.set_opset(opset)
    for node in model.nodes:
        changed_in, upgrade = _UPGRADES.get(node.op, (0, None))
        if upgrade and model.opset < changed_in <= opset:
            upgrade(node, root.inside(node.graph))
        elif opset == 13 and node.op in _UPGRADES_TO_13:
            _UPGRADES_TO_13[node.op](node, root.inside(node.graph))
        elif node.op in _LATER_UPGRADES and model.opset < _LATER_UPGRADES[node.op][0] <= opset:
            _LATER_UPGRADES[node.op][1](node, root.inside(node.graph))


def _slice(node: Node, patch: Patch) -> None:
    names = ("starts", "ends", "axes")
    lists = {slot: ints(node.attr(name)) for slot, name in enumerate(names, 1) if node.attr(name)}
    patch.update(node, lists, **dict.fromkeys(names))


def _pad(node: Node, patch: Patch) -> None:
    fill = np.array(node.attr("value"), node.input().dtype) if node.attr("value") else None
    patch.update(node, {1: ints(node.attr("pads")), 2: fill}, pads=None, value=None)


def _clip(node: Node, patch: Patch) -> None:
    with np.errstate(over="ignore"):
        given = {slot: node.attr(name) for slot, name in ((1, "min"), (2, "max"))}
        bounds = {
            at: np.array(x).astype(node.input().dtype) for at, x in given.items() if x is not None
        }
    patch.update(node, bounds, min=None, max=None)


def _resize(node: Node, patch: Patch) -> None:
    scales = node.optional_input(1) or np.array(node.attr("scales"), np.float32)
    mode, known = node.attr("mode", "nearest"), node.param("scales", 1)
    rounding = "floor"
    if mode == "nearest" and node.op == "Resize" and (known is None or min(known) < 1):
        if known is None or max(known) > 1:
            raise CannotFixError(f"'{node.label}' rounds in a way that opset 11 cannot state")
        rounding = "ceil"
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    [resized] = patch.add(
        "Resize", node.input(), np.zeros(0, np.float32), scales, mode=mode, outputs=1, **modes
    )
    patch.replace(node.output, resized)


def _scatter(node: Node, patch: Patch) -> None:
    patch.replace(
        node.output, patch.add("ScatterElements", *node.inputs, axis=node.attr("axis"))[0]
    )


def _batch_norm(node: Node, patch: Patch) -> None:
    if node.attr("spatial") == 0:
        _refuse(node, patch)
    if node.attr("spatial"):
        patch.update(node, spatial=None)


def _dropout(node: Node, patch: Patch) -> None:
    if any(value and (value.uses or value.is_output) for value in node.outputs[1:]):
        _refuse(node, patch)  # its mask changed type
    if len(node.outputs) > 1 or patch.opset > 11:
        # The ratio, which plays no part in inference, becomes an input in opset 12.
        patch.replace(node.output, patch.copy(node, outputs=1, ratio=None)[0])


def _list_as_input(name: str, node: Node, patch: Patch) -> None:
    if node.attr(name) is not None:
        patch.update(node, {1: ints(node.attr(name))}, **{name: None})


def _over_one_axis(node: Node, patch: Patch) -> None:
    """Before opset 13 these work on all the axes from `axis` on."""
    source, axis = patch.expr(node.input()), node.attr("axis", 1)
    if axis == -1 or (source.shape and axis == source.rank - 1):
        if node.attr("axis") is None:
            patch.update(node, axis=axis)
    else:
        rows = source.op("Flatten", axis=axis).op(node.op, axis=1)
        patch.replace(node.output, rows.op("Reshape", patch.shape_of(source)))


def _resize_modes(node: Node, patch: Patch) -> None:
    if node.attr("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        _refuse(node, patch)


def _even_split(node: Node, patch: Patch) -> None:
    if not node.optional_input(1):
        patch.update(node, num_outputs=len(node.outputs))


def _grid_modes(node: Node, patch: Patch) -> None:
    if (mode := node.attr("mode", "")).startswith("bi"):
        patch.update(node, mode=mode.removeprefix("bi"))


def _dft(node: Node, patch: Patch) -> None:
    patch.update(node, {2: np.array(node.attr("axis", 1), np.int64)}, axis=None)


def _group_norm(node: Node, patch: Patch) -> None:
    """Its scale and bias were by group, and are now by channel."""
    channels = (node.input().shape or (None, None))[1]
    scale, bias = (node.input(slot).constant for slot in (1, 2))
    if not isinstance(channels, int) or scale is None or bias is None:
        _refuse(node, patch)
    repeats = channels // scale.size
    patch.update(node, {1: np.repeat(scale, repeats), 2: np.repeat(bias, repeats)})


def _refuse(node: Node, patch: Patch) -> NoReturn:
    raise CannotFixError(f"'{node.label}' has no equivalent in opset {patch.opset}")


# For each operator: the opset in which its form last changed, and the change.
_UPGRADES: dict[str, tuple[int, Callable[[Node, Patch], None]]] = {
    "BatchNormalization": (9, _batch_norm),
    "Clip": (11, _clip),
    "Dropout": (10, _dropout),
    "Pad": (11, _pad),
    "Resize": (11, _resize),
    "Scan": (9, _refuse),
    "Scatter": (11, _scatter),
    "Slice": (10, _slice),
    "TopK": (10, lambda node, patch: patch.update(node, {1: ints([node.attr("k")])}, k=None)),
    "Upsample": (11, _resize),
}
_UPGRADES_TO_13: dict[str, Callable[[Node, Patch], None]] = {
    **dict.fromkeys(["ReduceSum", "Squeeze", "Unsqueeze"], partial(_list_as_input, "axes")),
    **dict.fromkeys(["Hardmax", "LogSoftmax", "Softmax"], _over_one_axis),
    "Dropout": lambda node, patch: (
        _dropout(node, patch) if node.attr("ratio") is not None else None
    ),
    "Resize": _resize_modes,
    "Split": partial(_list_as_input, "split"),
}
_LATER_UPGRADES: dict[str, tuple[int, Callable[[Node, Patch], None]]] = {
    **dict.fromkeys(REDUCTIONS - {"ReduceSum"}, (18, partial(_list_as_input, "axes"))),
    "DFT": (20, _dft),
    "GridSample": (20, _grid_modes),
    "GroupNormalization": (21, _group_norm),
    "RoiAlign": (
        16,
        lambda node, patch: patch.update(node, coordinate_transformation_mode="output_half_pixel"),
    ),
    "Split": (18, _even_split),
}
