"""How each operator is told to work on a transposed tensor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from onnxdoc.kit import Node, Operand, Patch, Target, Value, Versions, ints, operators

from .._shared.layout import Perm, to_channels_first
from .._shared.resize import resize_parameter, resized_axes


@dataclass
class Flip:
    """The changes that let a node take `Transpose(x, perm)` in place of `x`."""

    data: Sequence[int] = (0,)
    """The input slots that are transposed."""
    inputs: dict[int, Callable[[Patch], Operand]] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    transposes_outputs: bool = True


def flip_of(node: Node, perm: Perm, target: Target) -> Flip | None:
    """None if the node has to stay in its layout."""
    if node.op in operators.UNARY:
        return Flip()
    planner = _PLANNERS.get(node.op)
    return planner(_Site(node, perm, target)) if planner else None


@dataclass
class _Site:
    node: Node
    perm: Perm
    target: Target

    @property
    def rank(self) -> int:
        return len(self.perm)

    def moved(self, axes: Sequence[int]) -> list[int]:
        return [self.perm.index(axis % self.rank) for axis in axes]

    def set_list(self, flip: Flip, name: str, slot: int, values: Sequence[Any]) -> Flip:
        """Write a parameter in the form that the node has it in."""
        given = self.node.optional_input(slot)
        if given is None and (self.node.attr(name) is not None or self.node.graph.index.opset < 10):
            flip.attributes[name] = list(values)
        else:
            like = given or self.node.input(1)
            flip.inputs[slot] = lambda _: np.array(values, like.dtype)
        return flip

    def reorder_list(self, flip: Flip, name: str, slot: int, order: Sequence[int]) -> Flip:
        values = self.node.param(name, slot)
        if values is not None:
            return self.set_list(flip, name, slot, [values[position] for position in order])
        flip.inputs[slot] = lambda patch: patch.expr(self.node.input(slot)).gather(ints(order))
        return flip


def _broadcasting(site: _Site) -> Flip | None:
    if site.node.graph.index.opset < 7:
        return None
    data, inputs = [], dict[int, Callable[[Patch], Operand]]()
    for slot, value in enumerate(site.node.inputs):
        if value is None or value.rank is None or value.rank > site.rank:
            return None
        if value.size == 1:
            if value.rank == site.rank and not value.is_constant:
                data.append(slot)
        elif value.rank == site.rank:
            data.append(slot)
        elif value.is_constant or value.rank == 1:
            inputs[slot] = partial(_aligned, site, value)
        else:
            return None
    return Flip(data, inputs)


def _aligned(site: _Site, value: Value, patch: Patch) -> Operand:
    """An operand of lower rank, which broadcasting lines up with the last axes."""
    constant = value.constant
    if constant is not None:
        return constant[(None,) * (site.rank - constant.ndim)].transpose(site.perm)
    [place] = site.moved([-1])
    return patch.expr(value).unsqueeze(*(axis for axis in range(site.rank) if axis != place))


def _along_axis(site: _Site, default: int) -> Flip:
    data = range(len(site.node.inputs)) if site.node.op == "Concat" else [0]
    return Flip(data, attributes={"axis": site.moved([site.node.attr("axis", default)])[0]})


def _softmax(site: _Site) -> Flip | None:
    node = site.node
    if node.graph.index.opset >= 13 and site.target in Versions("8.0"):
        return _along_axis(site, -1)
    # Before opset 13 it normalizes over every axis from `axis` on, and 7.2 always reads it so.
    axis = node.attr("axis", 1) % site.rank
    same_axes = sorted(site.perm[axis:]) == list(range(axis, site.rank))
    return Flip() if same_axes and node.graph.index.opset < 13 else None


def _slice(site: _Site) -> Flip | None:
    node = site.node
    starts = node.optional_input(1)
    length = starts.size if starts else len(node.attr("starts"))
    axes = node.param("axes", 3, length and list(range(length)))
    return site.set_list(Flip(), "axes", 3, site.moved(axes)) if axes else None


def _pad(site: _Site) -> Flip | None:
    node = site.node
    if node.optional_input(3):
        axes = node.param("axes", 3)
        return site.set_list(Flip(), "axes", 3, site.moved(axes)) if axes else None
    pads = node.param("pads", 1)
    outer = [pads is None or pads[axis] or pads[axis + site.rank] for axis in site.perm[:-2]]
    if site.target in Versions(before="8.0") and any(outer):  # it pads only the last two axes
        return None
    return site.reorder_list(Flip(), "pads", 1, [*site.perm, *(site.rank + a for a in site.perm)])


def _dropping(site: _Site, axes: Sequence[int], keeps_dims: bool) -> Flip | None:
    """Axes that are dropped take the transposition with them, if the rest stay in order."""
    if keeps_dims:
        return Flip()
    dropped = {axis % site.rank for axis in axes}
    left = [axis for axis in site.perm if axis not in dropped]
    return Flip(transposes_outputs=False) if left == sorted(left) else None


def _reduction(site: _Site) -> Flip | None:
    node = site.node
    axes = node.param("axes", 1, [])
    if axes is None or (node.op == "Squeeze" and not axes):
        return None
    keeps_dims = node.op != "Squeeze" and bool(node.attr("keepdims", 1))
    if not axes:
        return Flip(transposes_outputs=keeps_dims or bool(node.attr("noop_with_empty_axes")))
    flip = _dropping(site, axes, keeps_dims)
    return flip and site.set_list(flip, "axes", 1, sorted(site.moved(axes)))


def _arg_reduction(site: _Site) -> Flip | None:
    axes = [site.node.attr("axis", 0)]
    flip = _dropping(site, axes, bool(site.node.attr("keepdims", 1)))
    if flip:
        flip.attributes["axis"] = site.moved(axes)[0]
    return flip


def _resize(site: _Site) -> Flip | None:
    node = site.node
    if node.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        return None
    name, slot = resize_parameter(node)
    if node.attr("mode", "nearest") != "nearest":
        # Runtimes interpolate only the spatial axes of a channels-first tensor.
        scaled = resized_axes(node, site.rank)
        if scaled is None and site.perm != to_channels_first(site.rank):
            return None
        if scaled is not None and min(site.moved(scaled), default=2) < min(2, site.rank - 2):
            return None
    if node.attr("axes"):
        return Flip(attributes={"axes": site.moved(node.attr("axes"))})
    return site.reorder_list(Flip(), name, slot, site.perm)


def _quantization(site: _Site) -> Flip | None:
    scale = site.node.input(1)
    if site.node.attr("block_size"):
        return None
    return Flip() if scale.size == 1 else _along_axis(site, 1) if scale.rank == 1 else None


_PLANNERS: dict[str, Callable[[_Site], Flip | None]] = {
    **dict.fromkeys(operators.BROADCASTING, _broadcasting),
    **dict.fromkeys([*operators.REDUCTIONS, "Squeeze"], _reduction),
    **dict.fromkeys(["ArgMax", "ArgMin"], _arg_reduction),
    **dict.fromkeys(["Softmax", "LogSoftmax"], _softmax),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], _quantization),
    "Concat": partial(_along_axis, default=1),
    "Split": partial(_along_axis, default=0),
    "Slice": _slice,
    "Pad": _pad,
    "Tile": lambda site: site.reorder_list(Flip(), "repeats", 1, site.perm),
}
