"""Quantized operators, each as a float operator between DequantizeLinear and QuantizeLinear.

The rules of the quantization family then keep the pairs that TensorRT takes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Fact, Node, Operands, Patch, infers, lowers, static

from ..layout import Perm, to_channels_first, to_channels_last
from ..operands import in_onnxruntime, scalar
from .levels import as_float, spread, to_real

_COST = "a result that lies between two levels may round to the other one"
_WINDOW = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
_POOL = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")


def attributes(node: Node, names: Sequence[str]) -> dict[str, Any]:
    return {name: node.attr(name) for name in names if node.attr(name) != []}


def window_attributes(node: Node) -> dict[str, Any]:
    return attributes(node, _WINDOW)


def _real(node: Node, patch: Patch, slot: int, axis: int = 1) -> Expr:
    """The input in this slot, dequantized by the scale and the zero point that follow it."""
    levels, scale, zero = node.input(slot), node.input(slot + 1), node.optional_input(slot + 2)
    x, factor = patch.expr(levels), patch.expr(scale)
    offset = patch.expr(zero or np.zeros(static(scale.shape) or (), x.dtype))
    if scale.size == 1:
        return x.op("DequantizeLinear", scalar(factor), scalar(offset), dtype=factor.dtype)
    if scale.rank == 1 and scale.size is not None and patch.opset >= 13 and x.shape:
        if zero and zero.size == 1 and zero.constant is not None:
            offset = x.like(np.full(scale.size, zero.constant.item()))
        return x.op("DequantizeLinear", factor, offset, dtype=factor.dtype, axis=axis % x.rank)
    both = [as_float(value, patch) for value in (scale, zero)]
    both = [spread(each, x, axis) if each.rank == 1 else each for each in both]
    return to_real(as_float(levels, patch), *both).cast(factor.dtype)


def _quantized(y: Expr, node: Node, patch: Patch, slot: int) -> Expr:
    dtype = patch.expr(node.output).dtype
    if node.input(slot).size != 1:
        raise CannotFixError("its output has more than one scale")
    zero = patch.expr(node.optional_input(slot + 1) or np.zeros((), dtype))
    return y.op("QuantizeLinear", scalar(patch.expr(node.input(slot))), scalar(zero), dtype=dtype)


def _bias(node: Node, patch: Patch, slot: int) -> Expr | None:
    """An INT32 bias is in units of the two operands' scales."""
    if not node.optional_input(slot):
        return None
    first, second = (as_float(node.input(at), patch).reshape(-1) for at in (1, 4))
    return as_float(node.input(slot), patch) * (first * second)


def _channels_first(node: Node, x: Expr) -> tuple[Expr, Perm]:
    """The image, and the permutation that takes a result back."""
    if not _is_channels_last(node):
        return x, ()
    return x.transpose(to_channels_first(x.rank)), to_channels_last(x.rank)


def _is_channels_last(node: Node) -> bool:
    return bool(node.attr("channels_last")) or node.proto.op_type == "NhwcMaxPool"


@lowers(f"QLinearConv {in_onnxruntime('QLinearConv')}", cost=_COST)
def conv(node: Node, patch: Patch) -> Expr:
    x, back = _channels_first(node, _real(node, patch, 0))
    y = x.op("Conv", _real(node, patch, 3, 0), _bias(node, patch, 8), **window_attributes(node))
    return _quantized(y.transpose(back), node, patch, 6)


@lowers("QLinearMatMul", cost=_COST)
def matmul(node: Node, patch: Patch) -> Expr:
    return _quantized(_real(node, patch, 0, -2) @ _real(node, patch, 3, -1), node, patch, 6)


@lowers(in_onnxruntime("QGemm"), cost=_COST)
def gemm(node: Node, patch: Patch) -> Expr:
    b, bias = _real(node, patch, 3, 0 if node.attr("transB") else 1), _bias(node, patch, 6)
    alpha, flips = node.attr("alpha"), attributes(node, ("transA", "transB"))
    y = _real(node, patch, 0).op("Gemm", b, bias, alpha=alpha, beta=alpha, **flips)
    return _quantized(y, node, patch, 7) if node.optional_input(7) else y


def _float_name(node: Node) -> str:
    return node.proto.op_type.removeprefix("QLinear")


@lowers(in_onnxruntime("QLinearAdd QLinearMul"), cost=_COST)
def binary(node: Node, patch: Patch) -> Expr:
    y = _real(node, patch, 0).op(_float_name(node), _real(node, patch, 3))
    return _quantized(y, node, patch, 6)


@lowers(in_onnxruntime("QLinearLeakyRelu QLinearSigmoid"), cost=_COST)
def activation(node: Node, patch: Patch) -> Expr:
    y = _real(node, patch, 0).op(_float_name(node), alpha=node.attr("alpha"))
    return _quantized(y, node, patch, 3)


@lowers(in_onnxruntime("QLinearAveragePool QLinearGlobalAveragePool"), cost=_COST)
def pool(node: Node, patch: Patch) -> Expr:
    x, back = _channels_first(node, _real(node, patch, 0))
    y = x.op(_float_name(node), **attributes(node, _POOL))
    return _quantized(y.transpose(back), node, patch, 3)


@lowers(in_onnxruntime("NhwcMaxPool"))
def channels_last_max_pool(node: Node, patch: Patch) -> Expr:
    x, back = _channels_first(node, patch.expr(node.input()))
    wide = x.cast(np.float32) if patch.opset < 12 else x  # before that, MaxPool takes only floats
    y = wide.op("MaxPool", **attributes(node, ("ceil_mode", *_WINDOW)))
    return y.cast(x.dtype).transpose(back)


@lowers(in_onnxruntime("QLinearSoftmax"), cost=_COST)
def softmax(node: Node, patch: Patch) -> Expr:
    x = _real(node, patch, 0)
    y = x.softmax(node.attr("axis", -1), flattens=node.attr("opset", 13) < 13)
    return _quantized(y, node, patch, 3)


@lowers(in_onnxruntime("QLinearConcat"), cost=_COST)
def concat(node: Node, patch: Patch) -> Expr:
    first, *others = (_real(node, patch, slot) for slot in range(2, len(node.inputs), 3))
    return _quantized(first.concat(others, node.attr("axis")), node, patch, 0)


@lowers(in_onnxruntime("QLinearWhere"), cost=_COST)
def where(node: Node, patch: Patch) -> Expr:
    y = patch.expr(node.input()).where(_real(node, patch, 1), _real(node, patch, 4))
    return _quantized(y, node, patch, 7)


@infers(in_onnxruntime("QLinearLeakyRelu QLinearSigmoid QLinearSoftmax"))
def _same_shape(x: Operands) -> Fact:
    return x.like(x[0].shape)


@infers(in_onnxruntime("QLinearAdd QLinearMul"))
def _binary_shape(x: Operands) -> Fact:
    return x.like(x.broadcast(x.shape(0), x.shape(3)))


@infers(in_onnxruntime("QLinearWhere"))
def _where_shape(x: Operands) -> Fact:
    return x.like(x.broadcast(x.shape(0), x.shape(1), x.shape(4)), 1)


@infers(in_onnxruntime("QLinearConcat"))
def _concat_shape(x: Operands) -> Fact:
    return x.like(x.concat([x.shape(slot) for slot in range(2, len(x.facts), 3)]), 2)


@infers(in_onnxruntime("QGemm"))
def _gemm_shape(x: Operands) -> Fact:
    dtype = x[8].dtype if x.node.optional_input(8) else np.dtype(np.float32)
    return Fact(dtype, x.gemm(x.shape(0), x.shape(3)))


@infers(in_onnxruntime("NhwcMaxPool QLinearAveragePool QLinearConv QLinearGlobalAveragePool"))
def _image_shape(x: Operands) -> Fact:
    node, last = x.node, _is_channels_last(x.node)
    batch, *image = x.shape()
    channels, kernel = image.pop(-1 if last else 0), node.attr("kernel_shape")
    if node.op.endswith("Conv"):
        channels, _, *kernel = x.shape(3)
    image = x.windows(image, kernel) if kernel else [1] * len(image)
    return x.like([batch, *image, channels] if last else [batch, channels, *image])


@infers(in_onnxruntime("QuantizeLinear"))
def _quantized_shape(x: Operands) -> Fact:
    return Fact(x[2].dtype if x.node.optional_input(2) else np.dtype(np.uint8), x[0].shape)


@infers(in_onnxruntime("DequantizeLinear"))
def _dequantized_shape(x: Operands) -> Fact:
    return x.like(x[0].shape, 1)
