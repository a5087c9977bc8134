"""For each operator, how to draw its inputs and attributes. A draw may be invalid, and is then dropped."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from benchmarks.random_graphs.draft import Draft, RejectedError, Tensor

Recipe = Callable[[Draft, str], Tensor | list[Tensor]]
RECIPES: dict[str, Recipe] = {}
TYPES = (
    ["float32"] * 4
    + ["float16"] * 2
    + ["int32", "int64"] * 2
    + ["bool", "float64", "int8", "uint8"]
)
_RARE_TYPES = ["int16", "uint16", "uint32", "uint64"]
_PARAMETERS = {
    **dict.fromkeys(["Celu", "Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Shrink": ("bias", "lambd"),
}


def draws(ops: str) -> Callable[[Recipe], Recipe]:
    def register(recipe: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(ops.split(), recipe))
        return recipe

    return register


def _partner(d: Draft, x: Tensor) -> Tensor:
    """Something that may broadcast with it."""
    if d.chance():
        return d.pick(lambda y: y.dtype == x.dtype and y.dims[-1:] in (x.dims[-1:], [1], []))
    sizes = [size if size and d.chance(0.7) else 1 for size in x.dims]
    return d.weights(x, *sizes[d.between(0, x.rank) :])


def _with_axes(
    d: Draft, op: str, x: Tensor, axes: list[int] | None, since: int, **attributes: Any
) -> Tensor:
    if d.opset < since:
        return d.node(op, x, axes=axes or None, **attributes)
    return d.node(op, x, d.ints(axes) if axes else None, **attributes)


def _positive(d: Draft, like: Tensor, *shape: int) -> Tensor:
    return d.constant(d.random.uniform(1, 3, shape), like.dtype)


@draws("""Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Floor HardSigmoid
    HardSwish Identity IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Size""")
def _unary(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.dtype.kind == "b") if op == "Not" else d.pick()
    if op in ("Acos", "Asin", "Atanh", "Log", "Sqrt", "Acosh", "Reciprocal"):
        x = d.node("Sigmoid", x)
        x = d.node("Exp", x) if op == "Acosh" else x
    return d.node(op, x, **{name: d.maybe(0.3, 0.5, 1.5) for name in _PARAMETERS.get(op, ())})


@draws("Gelu IsInf Dropout")
def _unary_with_options(d: Draft, op: str) -> Tensor:
    if op == "IsInf":
        return d.node(op, d.floats(), detect_negative=d.maybe(0, 1), detect_positive=d.maybe(0, 1))
    return d.node(op, d.floats(), approximate=d.maybe("tanh", "none") if op == "Gelu" else None)


@draws(
    "Add Sub Mul Equal Greater GreaterOrEqual Less LessOrEqual PRelu And Or Xor BitwiseAnd BitwiseOr BitwiseXor"
)
def _binary(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: (x.dtype.kind == "b") == (op in ("And", "Or", "Xor")) or op == "Equal")
    return d.node(op, *[x, _partner(d, x)][:: d.one_of(1, 1, -1)])


@draws("Max Min Sum Mean")
def _variadic(d: Draft, op: str) -> Tensor:
    x = d.pick()
    return d.node(op, x, *(_partner(d, x) for _ in range(d.between(0, 2))))


@draws("Div Mod Pow BitShift")
def _with_safe_operand(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.dtype.kind != "b")
    if op == "Pow":
        return d.node(
            op, x, d.constant(d.one_of(2, 3, 1), d.one_of(x.dtype, x.dtype, np.int64, np.float32))
        )
    if op == "BitShift":
        return d.node(
            op, x, d.constant(d.between(1, 3), x.dtype), direction=d.one_of("LEFT", "RIGHT")
        )
    divisor = d.constant(d.one_of(2, 3, 3, -3 if x.dtype.kind != "u" else 5), x.dtype)
    return d.node(
        op, x, divisor, fmod=(1 if x.dtype.kind == "f" else d.maybe(0, 1)) if op == "Mod" else None
    )


@draws("Where")
def _where(d: Draft, op: str) -> Tensor:
    x = d.pick()
    condition = x if x.dtype.kind == "b" else d.node("Greater", x, d.constant(1, x.dtype))
    return d.node(op, condition, x, _partner(d, x))


@draws("Clip")
def _clip(d: Draft, op: str) -> Tensor:
    x = d.pick()
    return d.node(
        op, x, *(d.constant(bound, x.dtype) if d.chance(0.7) else None for bound in (0, 2))
    )


@draws("Cast CastLike")
def _cast(d: Draft, op: str) -> Tensor:
    x, dtype = d.pick(), np.dtype(d.one_of(*(_RARE_TYPES if d.chance(0.1) else TYPES)))
    if dtype.kind == "u" and x.dtype.kind in "fi":  # a negative value would be undefined
        x = d.node("Abs", x)
    if (
        dtype.itemsize == 1
        and dtype.kind != "b"
        and any(abs(each.astype(float)).max() > 100 for each in x.arrays)
    ):
        raise RejectedError
    if op == "Cast":
        return d.node(op, x, to=helper.np_dtype_to_tensor_dtype(dtype))
    return d.node(
        op, x, d.constant(0, dtype) if d.chance(0.7) else d.pick(lambda y: y.dtype == dtype)
    )


@draws("""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare""")
def _reduction(d: Draft, op: str) -> Tensor:
    x, since = d.pick(), 13 if op == "ReduceSum" else 18
    x = d.node("Exp", x) if op == "ReduceLogSum" else x
    idle = 1 if d.opset >= since and d.chance(0.1) else None
    axes = d.axes(x.rank) if d.chance(0.8) else None
    return _with_axes(d, op, x, axes, since, keepdims=d.maybe(0, 1), noop_with_empty_axes=idle)


@draws("ArgMax ArgMin")
def _arg_extreme(d: Draft, op: str) -> Tensor:
    x, last = d.pick(), d.maybe(0, 1) if d.opset >= 12 else None
    return d.node(
        op, x, axis=d.maybe(d.axis(x.rank)), keepdims=d.maybe(0, 1), select_last_index=last
    )


@draws("Softmax LogSoftmax Hardmax Flatten LpNormalization")
def _along_axis(d: Draft, op: str) -> Tensor:
    x = d.pick() if op == "Flatten" else d.floats(1)
    return d.node(
        op, x, axis=d.maybe(d.axis(x.rank)), p=d.maybe(1, 2) if op == "LpNormalization" else None
    )


@draws("CumSum")
def _cumulative(d: Draft, op: str) -> Tensor:
    x = d.pick()
    axis = d.constant(d.axis(x.rank), d.one_of(np.int32, np.int64))
    return d.node(op, x, axis, exclusive=d.maybe(0, 1), reverse=d.maybe(0, 1))


@draws("TopK")
def _top_k(d: Draft, op: str) -> list[Tensor]:
    x = d.pick()
    axis = d.axis(x.rank)
    return d.add(
        op, [x, d.ints([d.between(1, x.shape[axis])])], 2, axis=axis, largest=d.maybe(0, 1)
    )


@draws("Reshape")
def _reshape(d: Draft, op: str) -> Tensor:
    x = d.pick()
    if d.chance(0.3):
        return d.node(op, d.node(op, x, d.ints([-1])), d.node("Shape", x))
    kept = d.between(0, x.rank)
    target = [0 if size is None or d.chance() else size for size in x.dims[:kept]]
    return d.node(op, x, d.ints([*target, *d.one_of([-1], [-1, 1], [1, -1], [2, -1], [-1, 2, 1])]))


@draws("Transpose")
def _transpose(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.rank)
    return d.node(op, x, perm=d.random.permutation(x.rank).tolist() if d.chance(0.85) else None)


@draws("Squeeze Unsqueeze")
def _squeeze(d: Draft, op: str) -> Tensor:
    if op == "Unsqueeze":
        x = d.pick()
        return _with_axes(d, op, x, d.axes(x.rank + 1)[:1], 13)
    x = d.pick(lambda x: 1 in x.dims)
    return _with_axes(
        d, op, x, [x.dims.index(1) - x.rank * d.chance(0.3)] if d.chance(0.7) else None, 13
    )


@draws("Concat")
def _concat(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.rank)
    other = (
        d.pick(lambda y: y.dtype == x.dtype and y.dims == x.dims)
        if d.chance(0.7)
        else d.weights(x, *x.shape)
    )
    return d.node(op, x, other, *[x] * d.chance(0.2), axis=d.axis(x.rank))


@draws("Split")
def _split(d: Draft, op: str) -> list[Tensor]:
    x = d.pick()
    axis = d.axis(x.rank)
    if d.chance():
        return d.add(op, [x], 2, axis=axis, num_outputs=2 if d.opset >= 18 else None)
    sizes = [first := d.between(1, x.shape[axis]), x.shape[axis] - first]
    return (
        d.add(op, [x], 2, axis=axis, split=sizes)
        if d.opset < 13
        else d.add(op, [x, d.ints(sizes)], 2, axis=axis)
    )


@draws("Slice")
def _slice(d: Draft, op: str) -> Tensor:
    x, has_axes, has_steps = d.pick(lambda x: x.rank), d.chance(0.8), d.chance(0.6)
    axes = d.axes(x.rank)
    steps = [d.one_of(1, 1, 2, -1, -2) if has_steps else 1 for _ in axes]
    starts = [d.one_of(0, 1, -2, -99) if step > 0 else d.one_of(-1, 2, 99) for step in steps]
    ends = [
        d.one_of(2, -1, 99, 2**31 - 1, 2**63 - 1) if s > 0 else d.one_of(0, -99, -(2**63))
        for s in steps
    ]
    optional = [d.ints(axes) if has_axes else None, d.ints(steps) if has_steps else None]
    return d.node(op, x, d.ints(starts), d.ints(ends), *optional)


def _indices(d: Draft, size: int, shape: Any, dtype: Any = None) -> Tensor:
    drawn = d.random.integers(-size * d.chance(0.4), size, shape)
    return d.constant(drawn, dtype or d.one_of(np.int64, np.int64, np.int32))


@draws("Gather GatherElements GatherND")
def _gather(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.rank)
    axis = d.axis(x.rank)
    if op == "GatherND":
        batch = int(d.opset >= 12 and x.rank > 1 and x.dims[0] is not None and d.chance(0.3))
        depth = d.between(1, x.rank - batch)
        shape = [*x.shape[:batch], *d.several(d.between(0, 2), 1, 3), depth]
        return d.node(
            op,
            x,
            _indices(d, min(x.shape[batch:][:depth]), shape, np.int64),
            batch_dims=batch or None,
        )
    if d.chance(0.2):
        return d.node(op, x, d.node("ArgMax", x, axis=axis), axis=axis)
    shape = (
        d.several(d.between(0, 2), 1, 3) if op == "Gather" else [d.between(1, n) for n in x.shape]
    )
    return d.node(op, x, _indices(d, x.shape[axis], shape), axis=axis)


@draws("ScatterElements ScatterND")
def _scatter(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.rank)
    reduction = d.one_of(None, None, "add", "mul", "max", "min") if d.opset >= 16 else None
    axis = 0 if op == "ScatterND" else d.axis(x.rank)
    places = d.random.permutation(x.shape[axis])[: d.between(1, 3)] - x.shape[axis] * d.chance(0.3)
    if op == "ScatterND":
        updates = (
            d.node("Gather", x, d.ints(places * 0))
            if d.chance()
            else d.weights(x, len(places), *x.shape[1:])
        )
        return d.node(op, x, d.ints(places[:, None]), updates, reduction=reduction)
    shape = [d.between(1, size) for size in x.shape]
    shape[axis] = len(places)
    indices = np.moveaxis(np.broadcast_to(places, [*np.delete(shape, axis), len(places)]), -1, axis)
    return d.node(op, x, d.ints(indices), d.weights(x, *shape), axis=axis, reduction=reduction)


@draws("Expand Tile")
def _repeat(d: Draft, op: str) -> Tensor:
    x = d.pick()
    if op == "Tile":
        return d.node(op, x, d.ints(d.several(x.rank, 1, 2)))
    sizes = [d.between(1, 3) if size == 1 else 1 for size in x.dims]
    return d.node(
        op, x, d.node("Shape", d.pick()) if d.chance(0.3) else d.ints([*[2] * d.chance(), *sizes])
    )


@draws("Pad")
def _pad(d: Draft, op: str) -> Tensor:
    x, mode = (
        d.pick(lambda x: x.rank),
        d.maybe("constant", "reflect", "edge", "wrap" if d.opset >= 19 else "edge"),
    )
    axes = d.axes(x.rank) if d.opset >= 18 and d.chance(0.3) else None
    pads = [d.one_of(0, 0, 0, 1, 1, 2, -1) for _ in range(2 * len(axes or x.shape))]
    fill = d.weights(x) if mode in (None, "constant") and d.chance() else None
    return d.node(op, x, d.ints(pads), fill, d.ints(axes) if axes else None, mode=mode)


@draws("Shape ConstantOfShape Range EyeLike")
def _from_sizes(d: Draft, op: str) -> Tensor:
    x, dtype = (
        d.pick(lambda x: x.rank == 2 if op == "EyeLike" else x.rank),
        np.dtype(d.one_of(*TYPES)),
    )
    if op == "EyeLike":
        return d.node(
            op, x, k=d.maybe(0, 1, -1), dtype=d.maybe(helper.np_dtype_to_tensor_dtype(dtype))
        )
    if op == "Shape":
        return d.node(
            op, x, **({"start": d.maybe(1, -1), "end": d.maybe(2, -1, 9)} if d.opset >= 15 else {})
        )
    if op == "ConstantOfShape":
        return d.node(
            op, d.node("Shape", x), value=d.maybe(numpy_helper.from_array(d.noise([1], dtype)))
        )
    size = d.node("Gather", d.node("Shape", x), d.ints(d.axis(x.rank)))
    size = d.node("Cast", size, to=d.one_of(1, 6)) if d.chance(0.4) else size
    first, step = (d.constant(each, size.dtype) for each in d.one_of((0, 1), (-1, 2), (20, -3)))
    return d.node(op, first, size, step)


@draws("OneHot")
def _one_hot(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.dtype.kind == "i")
    values = d.constant([0, 3], d.one_of(np.float32, np.int64, np.int32))
    return d.node(
        op,
        x,
        d.constant(d.one_of(4, [4]), d.one_of(np.int64, np.float32)),
        values,
        axis=d.maybe(d.axis(x.rank + 1)),
    )


@draws("Trilu")
def _trilu(d: Draft, op: str) -> Tensor:
    return d.node(
        op,
        d.pick(lambda x: x.rank > 1),
        d.ints(d.between(-2, 2)) if d.chance() else None,
        upper=d.maybe(0, 1),
    )


@draws("ReverseSequence")
def _reverse_sequence(d: Draft, op: str) -> Tensor:
    x, batch = d.pick(lambda x: x.rank > 1), d.between(0, 1)
    lengths = d.ints(d.several(x.shape[batch], 1, x.shape[1 - batch]))
    return d.node(op, x, lengths, batch_axis=batch, time_axis=1 - batch)


@draws("DepthToSpace SpaceToDepth")
def _blocks(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.rank == 4)
    return d.node(op, x, blocksize=2, mode=d.maybe("DCR", "CRD") if op == "DepthToSpace" else None)


@draws("CenterCropPad")
def _centre_crop(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.rank)
    axes = d.axes(x.rank) if d.chance() else None
    return d.node(op, x, d.ints(d.several(len(axes or x.shape), 1, 6)), axes=axes)


@draws("MatMul Gemm Einsum")
def _product(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.rank == 2 if op == "Gemm" else x.rank)
    if op == "Gemm":
        left, right, width = d.maybe(0, 1), d.maybe(0, 1), d.between(1, 4)
        weights = d.weights(x, *[x.shape[0 if left else 1], width][:: -1 if right else 1])
        bias = d.weights(x, *d.one_of([], [width], [1, width])) if d.chance() else None
        return d.node(
            op, x, weights, bias, transA=left, transB=right, alpha=d.maybe(0.5), beta=d.maybe(2.0)
        )
    if op == "Einsum":
        own = "abcdef"[: x.rank]
        single = d.one_of(f"{own}->{own[::-1]}", f"{own}->{own[1:]}", own, "...a->...", "aa->a")
        if d.chance(0.3):
            return d.node(op, x, equation=single)
        pair = d.one_of(
            f"{own},{own[-1]}z->{own[:-1]}z",
            "...a,az->...z",
            f"{own},{own[-1]}z",
            f"{own},{own[-1]}z->z",
        )
        return d.node(op, x, d.weights(x, x.shape[-1], 3), equation=pair)
    if x.rank > 1 and d.chance(0.3):
        return d.node(
            op, x, d.node("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        )
    size = x.shape[-1]
    return d.node(
        op, x, d.weights(x, *d.one_of([size], [size, 3], [size, 4], [1, size, 2], [2, size, 2]))
    )


def _window(d: Draft, rank: int, dilates: bool) -> dict[str, Any]:
    kernel = d.several(rank, 1, 3)
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": d.maybe(d.several(rank, 1, 2))}
    if d.chance(0.25):
        return attributes | {"auto_pad": d.one_of("SAME_UPPER", "SAME_LOWER", "VALID")}
    attributes["pads"] = d.maybe([d.between(0, size - 1) for size in kernel * 2])
    return attributes | {"dilations": d.several(rank, 1, 2) if dilates and d.chance(0.3) else None}


@draws("Conv ConvTranspose")
def _convolution(d: Draft, op: str) -> Tensor:
    x = d.floats(3, 5)
    window, channels = _window(d, x.rank - 2, True), x.shape[1]
    groups = d.one_of(1, 1, channels, math.gcd(channels, 2))
    maps = groups * d.between(1, 2)
    shape = [maps, channels // groups] if op == "Conv" else [channels, maps // groups]
    weights, bias = (
        d.weights(x, *shape, *window["kernel_shape"]),
        d.weights(x, maps) if d.chance() else None,
    )
    if op == "ConvTranspose" and window["strides"] and d.chance(0.4):
        window["output_padding"] = [d.between(0, stride - 1) for stride in window["strides"]]
    window["kernel_shape"] = d.maybe(window["kernel_shape"])
    return d.node(op, x, weights, bias, group=groups, **window)


@draws("AveragePool MaxPool LpPool")
def _pool(d: Draft, op: str) -> list[Tensor]:
    x, since = d.pick(lambda x: 3 <= x.rank <= 5), {"AveragePool": 19, "LpPool": 18}.get(op, 0)
    window = _window(d, x.rank - 2, d.opset >= since)
    window["ceil_mode"] = (
        d.maybe(0, 1) if (op != "LpPool" or d.opset >= 18) and "pads" in window else None
    )
    own = {"AveragePool": {"count_include_pad": d.maybe(0, 1)}, "LpPool": {"p": d.maybe(1, 2, 3)}}
    return d.add(op, [x], 1 + (op == "MaxPool" and d.chance(0.15)), **window, **own.get(op, {}))


@draws("GlobalAveragePool GlobalMaxPool GlobalLpPool LRN MeanVarianceNormalization")
def _whole_image(d: Draft, op: str) -> Tensor:
    x = d.floats(3, 5)
    own: dict[str, dict[str, Any]] = {
        "GlobalLpPool": {"p": d.maybe(1, 2)},
        "LRN": {
            "size": d.one_of(1, 3, 5),
            "alpha": d.maybe(0.5),
            "beta": d.maybe(0.5),
            "bias": d.maybe(2.0),
        },
        "MeanVarianceNormalization": {
            "axes": (d.maybe if x.rank > 3 else d.one_of)([0, 2], [1, 2])
        },
    }
    return d.node(op, x, **own.get(op, {}))


@draws("BatchNormalization InstanceNormalization GroupNormalization")
def _channel_norm(d: Draft, op: str) -> Tensor:
    x = d.floats(2, 5)
    channels, groups = x.shape[1], None
    if op == "GroupNormalization":
        groups = d.one_of(1, channels, math.gcd(channels, 2))
        channels = groups if d.opset < 21 else channels
    running = (
        [d.weights(x, channels), _positive(d, x, channels)] if op == "BatchNormalization" else []
    )
    return d.node(
        op,
        x,
        d.weights(x, channels),
        d.weights(x, channels),
        *running,
        epsilon=d.maybe(0.01),
        num_groups=groups,
    )


@draws("LayerNormalization RMSNormalization")
def _layer_norm(d: Draft, op: str) -> list[Tensor]:
    x = d.floats(1)
    axis, is_layer = d.maybe(d.axis(x.rank)), op == "LayerNormalization"
    shape = x.shape[-1 if axis is None else axis :]
    inputs = [x, d.weights(x, *shape), d.weights(x, *shape) if is_layer and d.chance() else None]
    return d.add(
        op, inputs, 3 if is_layer and d.chance(0.1) else 1, axis=axis, epsilon=d.maybe(0.01)
    )


@draws("Resize")
def _resize(d: Draft, op: str) -> Tensor:
    x, mode = d.pick(lambda x: 3 <= x.rank <= 5), d.maybe("nearest", "linear", "linear", "cubic")
    transforms = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    attributes: dict[str, Any] = {
        "coordinate_transformation_mode": d.maybe(*transforms),
        "mode": mode,
    }
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.maybe(0, 1)}
    elif mode != "linear":
        attributes["nearest_mode"] = d.maybe(
            "floor", "ceil", "round_prefer_ceil", "round_prefer_floor"
        )
    if d.opset >= 18 and mode in ("linear", "cubic") and d.chance(0.15):
        attributes["antialias"] = 1
    empty = d.constant([], np.float32) if d.opset < 13 else None
    if d.chance(0.6):
        scales = [1, 1, *(d.one_of(0.5, 1, 1.5, 2, 2, 3) for _ in x.shape[2:])]
        return d.node(op, x, empty, d.constant(scales, np.float32), **attributes)
    leading = d.node("Slice", d.node("Shape", x), d.ints([0]), d.ints([2]))
    return d.node(
        op,
        x,
        empty,
        empty,
        d.node("Concat", leading, d.ints(d.several(x.rank - 2, 1, 8)), axis=0),
        **attributes,
    )


@draws("GridSample")
def _grid_sample(d: Draft, op: str) -> Tensor:
    x = d.floats(4, 5)
    modes = ("linear", "nearest", "cubic") if d.opset >= 20 else ("bilinear", "nearest", "bicubic")
    grid, edge = (
        d.weights(x, x.shape[0], *d.several(x.rank - 2, 1, 3), x.rank - 2),
        d.maybe("zeros", "border", "reflection"),
    )
    return d.node(op, x, grid, mode=d.maybe(*modes), padding_mode=edge, align_corners=d.maybe(0, 1))


@draws("RoiAlign")
def _roi_align(d: Draft, op: str) -> Tensor:
    x = d.floats(4, 4)
    regions = d.constant(np.sort(d.random.uniform(0, 4, (2, 2, 2)), 1).reshape(2, 4), x.dtype)
    return d.node(
        op,
        x,
        regions,
        d.ints([0, 0]),
        output_height=2,
        output_width=d.maybe(3),
        sampling_ratio=d.maybe(1, 2),
    )


@draws("RNN GRU LSTM")
def _recurrent(d: Draft, op: str) -> list[Tensor]:
    x, size, direction = (
        d.floats(3, 3),
        d.between(1, 3),
        d.maybe("forward", "reverse", "bidirectional"),
    )
    ways, rows = 1 + (direction == "bidirectional"), size * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    lengths = d.constant(d.several(x.shape[1], 1, x.shape[0]), np.int32) if d.chance(0.2) else None
    inputs = [x, d.weights(x, ways, rows, x.shape[2]), d.weights(x, ways, rows, size)]
    optional = [
        [ways, 2 * rows],
        *[[ways, x.shape[1], size]] * (1 + (op == "LSTM")),
        *[[ways, 3 * size]] * (op == "LSTM"),
    ]
    bias, *states = (d.weights(x, *shape) if d.chance(0.3) else None for shape in optional)
    reset, clip = d.maybe(0, 1) if op == "GRU" else None, 0.7 if d.chance(0.15) else None
    attributes: dict[str, Any] = {
        "direction": direction,
        "linear_before_reset": reset,
        "clip": clip,
    }
    if d.chance(0.25):
        kinds = ("Tanh", "Sigmoid", "Relu", "LeakyRelu", "HardSigmoid", "Elu", "Softsign", "Affine")
        chosen = [d.one_of(*kinds) for _ in range({"RNN": 1, "GRU": 2, "LSTM": 3}[op])] * ways
        alphas = [0.3 for name in chosen if name in ("LeakyRelu", "HardSigmoid", "Elu", "Affine")]
        betas = [0.4 for name in chosen if name in ("HardSigmoid", "Affine")]
        attributes |= {"activations": chosen, "activation_alpha": alphas or None}
        attributes["activation_beta"] = betas or None
    return d.add(
        op,
        [*inputs, bias, lengths, *states],
        d.between(1, 2 + (op == "LSTM")),
        hidden_size=size,
        **attributes,
    )


@draws("QuantizeLinear DequantizeLinear")
def _quantization(d: Draft, op: str) -> Tensor:
    x, dtype = d.floats(), d.one_of(np.int8, np.int8, np.uint8)
    axis = d.axis(x.rank) if x.rank and d.opset >= 13 and d.chance(0.3) else None
    shape = [] if axis is None else [x.shape[axis]]
    scale = d.constant(d.random.uniform(0.02, 0.1, shape), x.dtype)
    zero = d.constant(np.full(shape, d.one_of(0, 0, 0, 3)), dtype) if d.chance(0.85) else None
    if op == "QuantizeLinear":
        return d.node(
            "DequantizeLinear", d.node(op, x, scale, zero, axis=axis), scale, zero, axis=axis
        )
    levels = d.constant(d.noise([size or 1 for size in x.dims], dtype))
    return d.node("Add", x, d.node(op, levels, scale, zero, axis=axis))


@draws("Attention")
def _attention(d: Draft, op: str) -> Tensor:
    x = d.floats(3, 4)
    heads: dict[str, Any] = {"q_num_heads": 1, "kv_num_heads": 1} if x.rank == 3 else {}
    mask = d.constant(d.noise([x.shape[-2]] * 2, x.dtype)) if d.chance(0.3) else None
    return d.node(
        op, x, d.node("Tanh", x), x, mask, is_causal=d.maybe(0, 1), scale=d.maybe(0.5), **heads
    )


@draws("RotaryEmbedding")
def _rotary(d: Draft, op: str) -> Tensor:
    x = d.pick(lambda x: x.dtype.kind == "f" and x.rank == 4 and x.shape[3] % 2 == 0)
    tables = [d.weights(x, x.shape[0], x.shape[2], x.shape[3] // 2) for _ in range(2)]
    return d.node(op, x, *tables, interleaved=d.maybe(0, 1))
