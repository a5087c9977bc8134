"""Layers that compute on elements, rows and matrices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxdoc.replay.kernels import (
    Doubtful,
    FaultError,
    along,
    axes_of,
    doubtful_if,
    kernel,
    require_broadcast,
)
from onnxdoc.replay.network import Array, Layer, UnreadableError

_LARGEST = {"float8_e4m3fn": 448.0, "float4_e2m1fn": 6.0}


def erf(x: Array) -> Any:
    """Abramowitz and Stegun's 7.1.26, good to 1.5e-7, and the series near 0."""
    t, square = 1 / (1 + 0.3275911 * np.abs(x)), x * x
    tail = t * (
        0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
    )
    far = np.copysign(1 - tail * np.exp(-square), x)
    return np.where(square < 1e-3, x * (1 - square / 3) * (2 / math.sqrt(math.pi)), far)


def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    powers: Array = np.exp(x - x.max(axes, keepdims=True, initial=-np.inf))
    powers /= powers.sum(axes, keepdims=True)
    return powers


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Any:
    if a.dtype.kind == b.dtype.kind == "i":
        return np.where((b < 0) & (abs(a) != 1), 0, a ** abs(b))
    return a**b


def _unless_overflowed(result: Array, exact: Array) -> Array | Doubtful:
    """ONNX leaves it open, and onnxruntime's powers and reductions stop at the end of the type."""
    is_beyond = np.any(abs(exact) > np.iinfo(result.dtype).max)
    return doubtful_if(is_beyond, result, "it overflows its integer type")


_BINARY: dict[str, Callable[[Array, Array], Any]] = {
    "SUM": np.add,
    "PROD": np.multiply,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "SUB": np.subtract,
    "DIV": _divide,
    "POW": _power,
    "FLOOR_DIV": lambda a, b: np.floor(a / b) if a.dtype.kind == "f" else a // b,
    "AND": np.logical_and,
    "OR": np.logical_or,
    "XOR": np.logical_xor,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "LESS": np.less,
}
_UNARY: dict[str, Callable[[Array], Any]] = {
    **{
        name: getattr(np, name.lower())
        for name in ("ABS", "CEIL", "EXP", "FLOOR", "LOG", "SIGN", "SQRT")
    },
    **{
        name: getattr(np, name.lower())
        for name in ("COS", "COSH", "SIN", "SINH", "TAN", "ISINF", "ISNAN")
    },
    **{
        f"A{n}": getattr(np, f"arc{n.lower()}")
        for n in ("COS", "COSH", "SIN", "SINH", "TAN", "TANH")
    },
    "ERF": erf,
    "NEG": np.negative,
    "NOT": np.logical_not,
    "RECIP": np.reciprocal,
    "ROUND": np.rint,
}
_ACTIVATIONS: dict[str, Callable[[Array, float, float], Any]] = {
    "RELU": lambda x, a, b: np.maximum(x, 0),
    "SIGMOID": lambda x, a, b: 1 / (1 + np.exp(-x, dtype=float)),  # float32 reaches 1 too early
    "TANH": lambda x, a, b: np.tanh(x),
    "LEAKY_RELU": lambda x, a, b: np.where(x >= 0, x, a * x),
    "ELU": lambda x, a, b: np.where(x >= 0, x, a * np.expm1(x)),
    "SELU": lambda x, a, b: b * np.where(x > 0, x, a * np.expm1(x)),
    "SOFTSIGN": lambda x, a, b: x / (1 + abs(x)),
    "SOFTPLUS": lambda x, a, b: a * np.logaddexp(b * x, 0),
    "CLIP": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "HARD_SIGMOID": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "SCALED_TANH": lambda x, a, b: a * np.tanh(b * x),
    "THRESHOLDED_RELU": lambda x, a, b: np.where(x > a, x, 0),
    "GELU_ERF": lambda x, a, b: 0.5 * x * (1 + erf(x * 0.5**0.5)),
    "GELU_TANH": lambda x, a, b: (
        0.5 * x * (1 + np.tanh((2 / math.pi) ** 0.5 * x * (1 + 0.044715 * x * x)))
    ),
}


@kernel("ELEMENTWISE")
def _elementwise(layer: Layer, a: Array, b: Array) -> Array | Doubtful:
    require_broadcast(a, b)
    op = layer["op"]
    if a.dtype.kind == "i" and (op == "POW" or (op == "PROD" and a is b)):
        return _unless_overflowed(
            _BINARY[op](a, b).astype(a.dtype), _BINARY[op](a.astype(float), b)
        )
    by_zero = "DIV" in op and b.dtype.kind != "f" and not b.all()
    return doubtful_if(by_zero, _BINARY[op](a, b), "an integer is divided by 0")


@kernel("UNARY")
def _unary(layer: Layer, x: Array) -> Any:
    return _UNARY[layer["op"]](x)


@kernel("ACTIVATION")
def _activation(layer: Layer, x: Array) -> Array | Doubtful:
    kind, alpha, beta = layer["type"], layer["alpha"], layer["beta"]
    is_inverted = kind == "CLIP" and alpha > beta
    reason = "a clip's lower bound lies above its upper one"
    return doubtful_if(is_inverted, _ACTIVATIONS[kind](x, alpha, beta), reason)


@kernel("PARAMETRIC_RELU")
def _parametric_relu(layer: Layer, x: Array, slopes: Array) -> Array:
    require_broadcast(x, slopes)
    return np.where(x >= 0, x, x * slopes)


@kernel("SELECT")
def _select(layer: Layer, condition: Array, then: Array, otherwise: Array) -> Array:
    require_broadcast(condition, then, otherwise)
    return np.where(condition, then, otherwise)


@kernel("SCALE")
def _scale(layer: Layer, x: Array) -> Array:
    axis = layer["channel_axis"]
    for name, apply in (("scale", np.multiply), ("shift", np.add), ("power", np.power)):
        if (weights := layer.weights(name).astype(x.dtype)).size:
            is_whole = layer["mode"] == "ELEMENTWISE"
            x = apply(
                x, weights.reshape(x.shape[axis:]) if is_whole else along(weights, axis, x.ndim)
            )
    return x


@kernel("CAST", "IDENTITY")
def _cast(layer: Layer, x: Array) -> Array | Doubtful:
    dtype = layer.outputs[0].dtype
    if dtype is None:
        raise UnreadableError("its type has no NumPy form")
    if dtype.kind in "iu" and not np.can_cast(x.dtype, dtype):
        limits, whole = np.iinfo(dtype), np.trunc(x) if x.dtype.kind == "f" else x
        fits = np.all((whole >= limits.min) & (whole <= limits.max))
        wrapped = whole.astype(np.int64).astype(dtype)
        return doubtful_if(not fits, wrapped, f"a cast to {dtype} may or may not saturate")
    if dtype.name in _LARGEST:
        top = _LARGEST[dtype.name]
        saturated = np.clip(x, -top, top).astype(dtype)
        return doubtful_if(np.any(abs(x) > top), saturated, "a cast to FP8 may or may not saturate")
    return x if x.dtype == dtype else x.astype(dtype)


@kernel("REDUCE")
def _reduce(layer: Layer, x: Array) -> Any:
    op, axes, keep = layer["op"], axes_of(layer["axes"], x.ndim), layer["keep_dims"]
    if op in ("MAX", "MIN"):
        limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        low, high = (limits.min, limits.max) if limits else (-np.inf, np.inf)
        if op == "MAX":
            return x.max(axes, keepdims=keep, initial=low)
        return x.min(axes, keepdims=keep, initial=high)
    combine = np.prod if op == "PROD" else np.sum
    total = np.asarray(combine(x, axes, keepdims=keep))
    if x.dtype.kind == "i" and op != "AVG":
        return _unless_overflowed(total.astype(x.dtype), combine(x, axes, float, keepdims=keep))
    terms = np.array(math.prod(x.shape[axis] for axis in axes), total.dtype)
    return _divide(total, terms) if op == "AVG" else total


@kernel("CUMULATIVE")
def _cumulative(layer: Layer, x: Array, axis: Array) -> Array:
    rows = np.moveaxis(x, axis.item(), 0)[:: -1 if layer["reverse"] else 1]
    sums = np.cumsum(rows, 0)
    if layer["exclusive"]:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if layer["reverse"] else 1], 0, axis.item())


@kernel("SOFTMAX")
def _softmax(layer: Layer, x: Array) -> Array:
    return softmax(x, axes_of(layer["axes"], x.ndim))


@kernel("TOPK")
def _top_k(layer: Layer, x: Array, k: Array | None = None) -> list[Array]:
    """Ties go to the lower index, as in ONNX. TensorRT promises no order."""
    [axis], count = axes_of(layer["axes"], x.ndim), layer["k"] if k is None else k.item()
    if count > x.shape[axis]:
        raise FaultError(f"K is {count}, and there are {x.shape[axis]} elements")
    keys = x if layer["op"] == "MIN" else -x if x.dtype.kind == "f" else ~x
    order = np.argsort(keys, axis, kind="stable").take(range(count), axis)
    return [np.take_along_axis(x, order, axis), order]


@kernel("NORMALIZATION")
def _normalization(layer: Layer, x: Array, scale: Array, bias: Array) -> Any:
    axes, groups, rows = axes_of(layer["axes"], x.ndim), layer["num_groups"], x
    if groups > 1:  # with one group only the axes count
        rows = x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])
        axes = (2, *(axis + 1 for axis in axes if axis > 1))
        if scale.shape[1] == groups:
            scale, bias = (each.repeat(x.shape[1] // groups, 1) for each in (scale, bias))
    centred = rows - rows.mean(axes, keepdims=True)
    centred /= np.sqrt(np.square(centred).mean(axes, keepdims=True) + layer["epsilon"])
    require_broadcast(x, scale, bias)
    return centred.reshape(x.shape) * scale + bias


@kernel("LRN")
def _local_response(layer: Layer, x: Array) -> Any:
    window, channels = layer["window_size"], x.shape[-3]
    pads = [(0, 0)] * (x.ndim - 3) + [(window // 2, window // 2), (0, 0), (0, 0)]
    squares = np.pad(x * x, pads)
    total = sum(squares[..., at : at + channels, :, :] for at in range(window))
    return x / (layer["k"] + layer["alpha"] / window * total) ** layer["beta"]


@kernel("MATRIX_MULTIPLY")
def _matrix_multiply(layer: Layer, a: Array, b: Array) -> Any:
    first, second = layer["op0"], layer["op1"]
    a = a[..., None, :] if first == "VECTOR" else a.swapaxes(-1, -2) if first == "TRANSPOSE" else a
    b = b[..., None] if second == "VECTOR" else b.swapaxes(-1, -2) if second == "TRANSPOSE" else b
    if a.shape[-1] != b.shape[-2]:
        raise FaultError(f"{a.shape} cannot multiply {b.shape}")
    require_broadcast(np.empty((*a.shape[:-2], 0)), np.empty((*b.shape[:-2], 0)))
    vectors = tuple(axis for axis, op in ((-2, first), (-1, second)) if op == "VECTOR")
    return (a @ b).squeeze(vectors)


@kernel("EINSUM")
def _einsum(layer: Layer, *operands: Array) -> Any:
    return np.einsum(layer["equation"].replace(" ", ""), *operands, optimize=len(operands) > 1)


def _spread(layer: Layer, parameter: Array, x: Array) -> Array:
    """A scale or a zero point for the tensor, for one axis, or for each block."""
    if parameter.size == 1 or parameter.ndim != x.ndim:
        return along(parameter, layer["axis"] % max(x.ndim, 1), x.ndim)
    for axis, (size, blocks) in enumerate(zip(x.shape, parameter.shape, strict=True)):
        if blocks not in (1, size):
            stated = layer.get("block_shape", ())
            block = (
                stated[axis] if len(stated) == x.ndim and stated[axis] > 0 else -(-size // blocks)
            )
            parameter = parameter.take(np.arange(size) // block, axis)
    return parameter


@kernel("QUANTIZE")
def _quantize(layer: Layer, x: Array, scale: Array, zero: Array | None = None) -> Any:
    dtype, steps = layer.outputs[0].dtype, x / _spread(layer, scale, x)
    if dtype is not None and dtype.name in _LARGEST:
        top = _LARGEST[dtype.name]
        return np.clip(steps, -top, top)
    # Where typing is weak, the tensor is called a float and holds INT8 levels.
    low, high = {"int4": (-8, 7), "uint8": (0, 255)}.get(str(dtype), (-128, 127))
    levels = np.rint(steps) + (0 if zero is None else _spread(layer, zero, x))
    return np.clip(levels, low, high)


@kernel("DEQUANTIZE")
def _dequantize(layer: Layer, x: Array, scale: Array, zero: Array | None = None) -> Any:
    levels = x.astype(scale.dtype) - (0 if zero is None else _spread(layer, zero, x))
    return levels * _spread(layer, scale, x)
