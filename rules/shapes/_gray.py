"""Carries a gray image through the per-channel arithmetic that precedes the first convolution."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from onnxdoc.kit import Array, Expr, Node, Operand, Patch, Value, ints, is_float, operators

from .._shared.layout import perm_of
from .._shared.resize import resize_parameter, resized_axes

_SAME_FOR_EACH_CHANNEL = operators.UNARY | {"AveragePool", "MaxPool"}


@dataclass(frozen=True)
class Mix:
    """Three channels made of one-channel tensors: the sum of gain * tensor, plus an offset.

    The first tensor is the image. Any others mark where a Pad's input lay, and hold one sample.
    """

    terms: tuple[tuple[Array, Expr], ...]
    offset: Array
    axis: int
    rank: int

    @staticmethod
    def gray(image: Expr, axis: int, rank: int) -> "Mix":
        return Mix(((np.ones(3), image),), np.zeros(3), axis, rank)

    @property
    def image(self) -> Expr:
        return self.terms[0][1]

    @property
    def is_gray(self) -> bool:
        return (
            len(self.terms) == 1 and bool(np.all(self.terms[0][0] == 1)) and not self.offset.any()
        )

    def mapped(self, change: Callable[[Expr], Expr]) -> "Mix":
        return replace(self, terms=tuple((gain, change(tensor)) for gain, tensor in self.terms))

    def affine(self, scale: Array, shift: Array) -> "Mix":
        terms = tuple((gain * scale, tensor) for gain, tensor in self.terms)
        return replace(self, terms=terms, offset=self.offset * scale + shift)

    def along_channels(self, values: Array) -> Array:
        return values.reshape([3 if axis == self.axis else 1 for axis in range(self.rank)])


def feed_gray(rgb: Value, gray: Expr, axis: int, patch: Patch) -> None:
    """Compute from `gray` everything that was computed from `rgb`."""
    carrier = _Carrier(patch)
    mixes = {rgb: Mix.gray(gray, axis, rgb.rank or 0)}
    carried = set()
    for node in rgb.graph.nodes:
        slots = [slot for slot, value in enumerate(node.inputs) if value in mixes]
        if len(slots) != 1 or any(node.outputs[1:]):
            continue
        result = carrier.carry(node, slots[0], mixes[node.input(slots[0])])
        if isinstance(result, Mix):
            mixes[node.output] = result
        elif result is not None:
            patch.replace(node.output, result)
        if result is not None:
            carried.add(node)
    for value, mix in mixes.items():
        if value.is_output or not carried.issuperset(value.consumers):
            patch.replace(value, carrier.three_channels(mix, value))


@dataclass
class _Carrier:
    patch: Patch

    def carry(self, node: Node, slot: int, mix: Mix) -> Mix | Expr | None:
        """The node's result, or None if the node needs three real channels."""
        if node.op in operators.BROADCASTING:
            return self._arithmetic(node, slot, mix) if len(node.inputs) == 2 else None
        if slot:
            return None
        keeps_linear = node.op == "Identity" or (node.op == "Cast" and is_float(node.output.dtype))
        is_pool = node.op.endswith("Pool")
        if keeps_linear or (mix.is_gray and node.op in _SAME_FOR_EACH_CHANNEL):
            return None if is_pool and mix.axis != 1 else self._each(node, mix)
        handler = {
            "BatchNormalization": self._batch_norm,
            "Conv": self._conv,
            "Gather": self._reorder,
            "Pad": self._pad,
            "Resize": self._resize,
            "Shape": self._shape,
            "Slice": self._slice,
            "Transpose": self._transpose,
            "Upsample": self._resize,
        }.get(node.op)
        return handler(node, mix) if handler else None

    def _each(self, node: Node, mix: Mix, inputs: dict[int, Operand] | None = None) -> Mix:
        return mix.mapped(lambda x: self.patch.copy(node, {0: x, **(inputs or {})})[0])

    def _arithmetic(self, node: Node, slot: int, mix: Mix) -> Mix | None:
        constant = node.input(1 - slot).constant
        if constant is None or constant.ndim > mix.rank:
            return None
        constant = constant[(None,) * (mix.rank - constant.ndim)]
        first = constant.take([0], mix.axis)
        if mix.is_gray and np.all(constant == first):
            return mix.mapped(lambda x: self.patch.copy(node, {slot: x, 1 - slot: first})[0])
        if first.size != 1 or not is_float(constant.dtype):
            return None
        values = np.broadcast_to(constant.ravel().astype(float), 3)
        ones, zeros = np.ones(3), np.zeros(3)
        if node.op == "Mul" or (node.op == "Div" and slot == 0 and values.all()):
            return mix.affine(values if node.op == "Mul" else 1 / values, zeros)
        if node.op not in ("Add", "Sub"):
            return None
        if node.op == "Sub" and slot == 1:
            return mix.affine(-ones, values)
        shift = values if node.op == "Add" else -values
        if mix.is_gray:
            # Centre the image first, so that FP16 does not subtract large sums later.
            centre = np.array(shift.mean(), constant.dtype)
            mix, shift = mix.mapped(lambda x: x + centre), shift - float(centre)
        return mix.affine(ones, shift)

    def _batch_norm(self, node: Node, mix: Mix) -> Mix | None:
        found = [node.input(slot).constant for slot in range(1, 5)]
        known = [each.astype(float) for each in found if each is not None]
        if mix.axis != 1 or len(known) < 4:
            return None
        scale, bias, mean, variance = known
        gain = scale / np.sqrt(variance + node.attr("epsilon", 1e-5))
        return mix.affine(gain, bias - mean * gain)

    def _transpose(self, node: Node, mix: Mix) -> Mix | None:
        perm = perm_of(node)
        if not perm or perm[0] != 0:
            return None
        return replace(self._each(node, mix), axis=perm.index(mix.axis))

    def _slice(self, node: Node, mix: Mix) -> Mix | None:
        starts, ends = node.param("starts", 1), node.param("ends", 2)
        axes = node.param("axes", 3, starts and list(range(len(starts))))
        axes = axes and [axis % mix.rank for axis in axes]
        if axes and mix.axis not in axes and (0 not in axes or len(mix.terms) == 1):
            return self._each(node, mix)
        steps = node.param("steps", 4, [1])
        if axes == [mix.axis] and starts and ends and steps:
            return _reordered(mix, list(range(3))[starts[0] : ends[0] : steps[0]])
        return None

    def _reorder(self, node: Node, mix: Mix) -> Mix | None:
        order = node.input(1).constant
        if order is None or order.ndim != 1 or node.attr("axis", 0) % mix.rank != mix.axis:
            return None
        return _reordered(mix, order.tolist())

    def _resize(self, node: Node, mix: Mix) -> Mix | None:
        name, slot = resize_parameter(node)
        scaled = resized_axes(node, mix.rank)
        crops = node.attr("coordinate_transformation_mode") == "tf_crop_and_resize"
        if crops or len(mix.terms) > 1 or mix.axis in (scaled or ()) or node.attr("axes"):
            return None
        if name == "scales":
            return None if scaled is None else self._each(node, mix)
        narrow = self.patch.expr(node.input(slot)) / self._threefold(mix)
        return self._each(node, mix, {slot: narrow})

    def _threefold(self, mix: Mix) -> Array:
        return ints([3 if axis == mix.axis else 1 for axis in range(mix.rank)])

    def _shape(self, node: Node, mix: Mix) -> Expr:
        factors = self._threefold(mix)[node.attr("start") : node.attr("end")]
        return self.patch.copy(node, {0: mix.image})[0] * factors

    def _pad(self, node: Node, mix: Mix) -> Mix | None:
        pads, fill = node.param("pads", 1), node.param("value", 2, [0])
        if not pads or not fill or node.optional_input(3):
            return None
        if any(pads[axis] or pads[axis + mix.rank] for axis in (0, mix.axis)):
            return None
        if mix.is_gray or node.attr("mode", "constant") != "constant":
            return self._each(node, mix)
        # The border takes the fill value, so the offset applies only inside it.
        inside = self._offset_as_term(replace(mix, offset=mix.offset - fill[0]), node.input())
        return replace(inside.mapped(lambda x: x.pad(pads)), offset=np.full(3, fill[0]))

    def _offset_as_term(self, mix: Mix, value: Value) -> Mix:
        if not mix.offset.any():
            return mix
        sizes = self.patch.shape_of(mix.image).gather(ints(range(1, mix.rank)))
        ones = self.patch.expr(np.ones((1,) * mix.rank, value.dtype)).expand(1, sizes)
        return replace(mix, terms=(*mix.terms, (mix.offset, ones)), offset=np.zeros(3))

    def _conv(self, node: Node, mix: Mix) -> Expr | None:
        weights, given_bias = node.input(1).constant, node.optional_input(2)
        if weights is None or mix.axis != 1 or node.attr("group", 1) != 1:
            return None
        bias = given_bias.constant if given_bias else np.zeros(len(weights))
        pads = any(node.attr("pads", [])) or node.attr("auto_pad", "").startswith("SAME")
        if pads or bias is None:
            mix = self._offset_as_term(mix, node.input())

        def kernel(gain: Array) -> Array:
            summed: Array = (weights.astype(float) * mix.along_channels(gain)).sum(1, keepdims=True)
            return summed

        inputs: dict[int, Operand] = {
            0: mix.image,
            1: kernel(mix.terms[0][0]).astype(weights.dtype),
        }
        if bias is not None and mix.offset.any():
            extra = kernel(mix.offset).reshape(len(weights), -1).sum(1)
            inputs[2] = (bias.astype(float) + extra).astype(weights.dtype)
        [result] = self.patch.copy(node, inputs)
        for gain, tensor in mix.terms[1:]:
            border = {0: tensor, 1: kernel(gain).astype(weights.dtype), 2: None}
            result += self.patch.copy(node, border)[0]
        return result

    def three_channels(self, mix: Mix, value: Value) -> Expr:
        if mix.is_gray:
            return mix.image.concat([mix.image] * 2, mix.axis)
        result = self.patch.expr(mix.along_channels(mix.offset).astype(value.dtype))
        for gain, tensor in mix.terms:
            result = tensor * mix.along_channels(gain) + result
        return result


def _reordered(mix: Mix, order: list[int]) -> Mix | None:
    """The channels in another order, as from RGB to BGR."""
    if len(order) != 3:
        return None
    terms = tuple((gain[order], tensor) for gain, tensor in mix.terms)
    return replace(mix, terms=terms, offset=mix.offset[order])
