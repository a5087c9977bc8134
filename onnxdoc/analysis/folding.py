"""Evaluates the small constant arithmetic that exporters leave in graphs."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import NodeProto, numpy_helper

from onnxdoc.protos import Array, Dim, attribute_of, numpy_type, static

MAX_ELEMENTS = 1 << 16

_Operands = Sequence[Any]


def _param(node: NodeProto, operands: _Operands, name: str, slot: int) -> Any:
    """A parameter that newer opsets moved from an attribute to an input."""
    if slot < len(operands) and operands[slot] is not None:
        return operands[slot].reshape(-1).tolist()
    return attribute_of(node, name)


def _slice(node: NodeProto, operands: _Operands) -> Any:
    starts, ends = _param(node, operands, "starts", 1), _param(node, operands, "ends", 2)
    axes = _param(node, operands, "axes", 3) or range(len(starts))
    steps = _param(node, operands, "steps", 4) or [1] * len(starts)
    window = [slice(None)] * operands[0].ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        window[axis] = slice(max(start, -operands[0].shape[axis]), end, step)
    return operands[0][tuple(window)]


def _reshape(node: NodeProto, operands: _Operands) -> Any:
    data, shape = operands
    literal_zero = attribute_of(node, "allowzero", 0)
    copied = [] if literal_zero else [axis for axis, size in enumerate(shape) if size == 0]
    return data.reshape([data.shape[at] if at in copied else n for at, n in enumerate(shape)])


def _squeeze(node: NodeProto, operands: _Operands) -> Any:
    axes = _param(node, operands, "axes", 1)
    return np.squeeze(operands[0], tuple(axes) if axes else None)


def _divide(dividend: Array, divisor: Array) -> Any:
    if dividend.dtype.kind not in "iu":
        return dividend / divisor
    return (dividend - np.fmod(dividend, divisor)) // divisor


def _filled(value: Array, shape: Sequence[int]) -> Array:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError
    return np.broadcast_to(value, shape)


def _constant_of_shape(node: NodeProto, operands: _Operands) -> Any:
    value = attribute_of(node, "value")
    fill = numpy_helper.to_array(value).reshape(()) if value else np.zeros((), np.float32)
    return _filled(fill, operands[0].tolist())


def _range(_: NodeProto, operands: _Operands) -> Any:
    start, limit, delta = (operand.item() for operand in operands)
    if (limit - start) / delta > MAX_ELEMENTS:
        raise ValueError
    return np.arange(start, limit, delta, dtype=operands[0].dtype)


def _gather(node: NodeProto, operands: _Operands) -> Any:
    (data, indices), axis = operands, attribute_of(node, "axis", 0)
    if data.size // data.shape[axis] * indices.size > MAX_ELEMENTS:
        raise ValueError
    return np.take(data, indices, axis)


def _cast(node: NodeProto, operands: _Operands) -> Any:
    dtype = operands[1].dtype if operands[1:] else numpy_type(attribute_of(node, "to"))
    if dtype is None or dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        raise TypeError
    return operands[0].astype(dtype)


def _reduction(function: np.ufunc) -> Callable[[NodeProto, _Operands], Any]:
    def apply(node: NodeProto, operands: _Operands) -> Any:
        axes = _param(node, operands, "axes", 1)
        if not axes and attribute_of(node, "noop_with_empty_axes"):
            return operands[0]
        keep, x = bool(attribute_of(node, "keepdims", 1)), operands[0]
        return function.reduce(x, tuple(axes) if axes else None, x.dtype, keepdims=keep)

    return apply


def _elementwise(function: Callable[..., Any]) -> Callable[[NodeProto, _Operands], Any]:
    def apply(node: NodeProto, operands: _Operands) -> Any:
        # Before opset 7, `axis` aligned operands differently from NumPy.
        size = math.prod(np.broadcast_shapes(*(operand.shape for operand in operands)))
        if size > MAX_ELEMENTS or attribute_of(node, "axis") is not None:
            raise ValueError
        return function(*operands)

    return apply


_FOLDERS: dict[str, Callable[[NodeProto, _Operands], Any]] = {
    "Abs": _elementwise(np.abs),
    "Add": _elementwise(np.add),
    "And": _elementwise(np.logical_and),
    "Cast": _cast,
    "CastLike": _cast,
    "Ceil": _elementwise(np.ceil),
    "Concat": lambda node, operands: np.concatenate(operands, attribute_of(node, "axis", 1)),
    "ConstantOfShape": _constant_of_shape,
    "Cos": _elementwise(np.cos),
    "Div": _elementwise(_divide),
    "Equal": _elementwise(np.equal),
    "Expand": lambda _, x: _filled(x[0], np.broadcast_shapes(x[0].shape, tuple(x[1].tolist()))),
    "Floor": _elementwise(np.floor),
    "Gather": _gather,
    "Greater": _elementwise(np.greater),
    "Identity": lambda _, x: x[0],
    "Less": _elementwise(np.less),
    "Max": _elementwise(lambda *x: reduce(np.maximum, x)),
    "Min": _elementwise(lambda *x: reduce(np.minimum, x)),
    "Mod": lambda node, x: _elementwise(np.fmod if attribute_of(node, "fmod") else np.mod)(node, x),
    "Mul": _elementwise(np.multiply),
    "Neg": _elementwise(np.negative),
    "Not": _elementwise(np.logical_not),
    "Or": _elementwise(np.logical_or),
    "Range": _range,
    "Reciprocal": _elementwise(np.reciprocal),
    "ReduceMax": _reduction(np.maximum),
    "ReduceMin": _reduction(np.minimum),
    "ReduceProd": _reduction(np.multiply),
    "Reshape": _reshape,
    "Sin": _elementwise(np.sin),
    "Slice": _slice,
    "Sqrt": _elementwise(np.sqrt),
    "Squeeze": _squeeze,
    "Sub": _elementwise(np.subtract),
    "Transpose": lambda node, x: np.transpose(x[0], attribute_of(node, "perm")),
    "Unsqueeze": lambda node, x: np.expand_dims(x[0], tuple(_param(node, x, "axes", 1))),
    "Where": _elementwise(np.where),
}
FOLDABLE = frozenset(_FOLDERS)


def fold(node: NodeProto, operands: Sequence[Array | None]) -> Array | None:
    """The node's result, or None if it is too large or the node is malformed."""
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(_FOLDERS[node.op_type](node, operands))
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
        return None
    return result if result.size <= MAX_ELEMENTS else None


def fold_shape(node: NodeProto, shape: Sequence[Dim] | None) -> Array | None:
    """The result of a Shape or Size node whose input has this shape."""
    if shape is None:
        return None
    sizes = static(shape[attribute_of(node, "start") : attribute_of(node, "end")])
    if sizes is None or math.prod(sizes) >= 2**63:
        return None
    return np.array(math.prod(sizes) if node.op_type == "Size" else sizes, np.int64)
