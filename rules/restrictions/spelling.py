"""Ways of writing a node that mean nothing unusual, and that a parser refuses all the same."""

from functools import partial

import numpy as np

from onnxdoc.kit import (
    CannotFixError,
    Expr,
    Fix,
    Node,
    Operand,
    Patch,
    Restriction,
    Target,
    Value,
    Versions,
    evaluate,
    ints,
    rewriting,
    static,
    updating,
)

from .._shared.conditions import has_type, passed_on

_IMAGE = "float[1,2,4,4] x"
_QUANTIZED = "float s = {0.1}, int8 z = {0}"
# The slots in which an empty name is refused, where a shorter list of inputs would pass.
_EMPTY_SLOTS = {
    "Clip": 1,
    "Conv": 2,
    "DequantizeLinear": 2,
    "Dropout": 2,
    "Gemm": 2,
    "QuantizeLinear": 2,
    "Slice": 4,
    "Split": 1,
    "Squeeze": 1,
    "Trilu": 1,
}
_OLD_EMPTY_SLOTS = {"ConvTranspose": 2, "NonMaxSuppression": -1, "Pad": 2, "Resize": 3}


def _ends_in_empty(slots: dict[str, int], node: Node) -> bool:
    return node.inputs[-1] is None and slots[node.op] in (-1, len(node.inputs) - 1)


_shortened = updating("leave the input out")


def _with_slice_axes(node: Node, patch: Patch) -> list[Expr]:
    starts = node.input(1)
    if starts.size is None:
        raise CannotFixError("the number of its axes is not known")
    return patch.copy(node, {3: ints(range(starts.size)).astype(starts.dtype)})


def _lacks_kernel_shape(node: Node) -> bool:
    is_computed = any(value and not value.is_literal for value in node.inputs[1:])
    return is_computed and not node.attr("kernel_shape")


def _with_kernel_shape(node: Node, target: Target) -> Fix | str:
    kernel = static((node.input(1).shape or (None,) * 3)[2:])
    if kernel is None:
        return "the size of its kernel is not fixed"
    return updating("write kernel_shape out", kernel_shape=kernel)(node, target)


def _is_empty_constant(value: Value | None) -> bool:
    return value is not None and value.is_literal and value.size == 0


def _without_empty_constant(node: Node, patch: Patch) -> Expr:
    if node.op == "Concat":
        first, *others = (patch.expr(v) for v in node.inputs if v and not _is_empty_constant(v))
        return first.concat(others, node.attr("axis"))
    if node.op == "ConstantOfShape":
        return patch.expr(node.output.constant)
    x = patch.expr(node.input())
    return x.squeeze(*range(x.rank)) if node.op == "Reshape" else x


def _transposes_odd_constant(node: Node) -> bool:
    source = passed_on(node.input(), ("Transpose",))
    is_float = has_type(source, "float16", "float32", "float64")
    return source.is_literal and (not is_float or (source.rank or 0) > 4)


def _folded(node: Node, patch: Patch) -> list[Operand]:
    if patch.is_rehearsal:
        return []
    if (contents := evaluate(node.output)) is None:
        raise CannotFixError("it is too large to fold")
    return [contents]


def _with_scan_axes(node: Node, target: Target) -> Fix | str:
    count, attributes = node.attr("num_scan_inputs"), {}
    carried = len(node.inputs) - count
    for name, values in (("scan_input_axes", node.inputs), ("scan_output_axes", node.outputs)):
        pairs = list(zip(node.attr(name, []), values[carried:], strict=False))
        if any(axis < 0 and not (value and value.rank) for axis, value in pairs):
            return "the rank of what it scans is not known"
        attributes[name] = [a if a >= 0 else a + ((v and v.rank) or 0) for a, v in pairs] or None
    return updating("count the axes from the start", **attributes)(node, target)


def _crops(node: Node) -> bool:
    pads = node.optional_input(1)
    return (pads is None or pads.is_literal) and min(node.param("pads", 1) or [0]) < 0


def _cropped_first(node: Node, patch: Patch) -> Expr:
    x, pads = patch.expr(node.input()), node.param("pads", 1)
    axes = node.param("axes", 3, range(len(pads) // 2))
    if axes is None:
        raise CannotFixError("its axes must be constant")
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if min(before, after) < 0:
            x = x.slice(axis, max(-before, 0), *[after] * (after < 0))
    rest = np.maximum(ints(pads), 0)
    return patch.copy(node, {0: x, 1: rest})[0] if rest.any() else x


def _backward_axes(node: Node) -> list[int]:
    """Those on which a Slice with constant bounds starts beyond its end."""
    starts, ends, shape = node.param("starts", 1), node.param("ends", 2), node.input().shape
    if starts is None or ends is None or shape is None:
        return []
    axes, steps = (
        node.param("axes", 3, range(len(starts))),
        node.param("steps", 4, [1] * len(starts)),
    )
    found = []
    for axis, start, end, step in zip(axes or (), starts, ends, steps or (), strict=False):
        if isinstance(size := shape[axis], int):
            first, stop, _ = slice(start, end, step).indices(size)
            found += [axis] * ((first - stop) // step > 0)
    return found


def _empty_from_the_start(node: Node, patch: Patch) -> list[Expr]:
    starts, ends = (node.input(slot).constant for slot in (1, 2))
    assert starts is not None and ends is not None
    is_backward = np.isin(node.param("axes", 3, range(len(starts))), _backward_axes(node))
    return patch.copy(node, {2: np.where(is_backward, starts, ends)})


RULES = [
    Restriction(
        "empty-optional-input",
        " ".join(_EMPTY_SLOTS),
        Versions("8.0"),
        "refuses {op} whose last input is an empty name, where a shorter list would pass",
        partial(_ends_in_empty, _EMPTY_SLOTS),
        'float[2,3] x <float[3,2] w> : y = Gemm<alpha=2.0>(x, w, "")',
        _shortened,
        (', ""', ""),
    ),
    Restriction(
        "trailing-empty-input",
        " ".join(_OLD_EMPTY_SLOTS),
        Versions("8.0", before="8.5"),
        "refuses {op} whose last input is an empty name, where a shorter list would pass",
        partial(_ends_in_empty, _OLD_EMPTY_SLOTS),
        f'{_IMAGE} <float[4] k = {{1,1,2,2}}> : y = Resize(x, "", k, "")',
        _shortened,
    ),
    Restriction(
        "empty-layer-norm-bias",
        "LayerNormalization",
        Versions("8.6", before="10.0"),
        "refuses {op} whose bias is an empty name",
        lambda node: node.inputs[-1] is None,
        'float[2,4] x <float[4] w> : y = LayerNormalization(x, w, "")',
        _shortened,
    ),
    Restriction(
        "empty-slice-axes",
        "Slice",
        Versions("8.0", before="10.9"),
        "refuses {op} whose axes are an empty name",
        lambda node: len(node.inputs) > 3 and node.inputs[3] is None,
        'float[4] x <int64[1] a = {0}, int64[1] b = {2}> : y = Slice(x, a, b, "", b)',
        rewriting("write the axes out", _with_slice_axes),
    ),
    Restriction(
        "empty-constant",
        "Concat ConstantOfShape Expand Reshape Tile",
        Versions("8.0", before="8.4"),
        "reads a constant with no elements as a float scalar, which {op} then refuses",
        lambda node: any(
            map(_is_empty_constant, node.inputs[node.op in ("Expand", "Reshape", "Tile") :])
        ),
        "float[2,6] x <int64[0] none = {}, int64[2] k = {3,4}> : "
        "s = Concat<axis=0>(none, k) r = Reshape(x, s) y = Reshape(r, k)",
        rewriting("do without the empty constant", _without_empty_constant),
        opset=13,
    ),
    Restriction(
        "conv-no-kernel-shape",
        "Conv",
        Versions("8.0", before="10.4"),
        "refuses {op} with computed or quantized weights, or a computed bias, and no kernel_shape",
        _lacks_kernel_shape,
        f"{_IMAGE}, float[3,2,3,3] w : y = Conv(x, w)",
        _with_kernel_shape,
        opset=13,
    ),
    Restriction(
        "deconv-no-kernel-shape",
        "ConvTranspose",
        Versions("8.0", before="8.2"),
        "refuses {op} with computed or quantized weights, and no kernel_shape",
        _lacks_kernel_shape,
        f"{_IMAGE}, float[2,2,3,3] w : y = ConvTranspose(x, w)",
        _with_kernel_shape,
        opset=13,
        lifted_in="trt-8.2",
    ),
    Restriction(
        "reshape-no-allowzero",
        "Reshape",
        Versions("8.0", before="8.5"),
        "refuses {op} that omits allowzero, from opset 14 (repaired in 8.4.3)",
        lambda node: node.graph.index.opset >= 14 and node.attr("allowzero") is None,
        "float[2,3,4] x <int64[2] s = {0,-1}> : y = Reshape(x, s)",
        updating("write allowzero=0", allowzero=0),
    ),
    Restriction(
        "per-tensor-axis",
        "DequantizeLinear QuantizeLinear",
        Versions("8.0", before="8.2"),
        "refuses {op} that has one scale and an axis",
        lambda node: node.input(1).size == 1 and node.attr("axis") is not None,
        f"float[2,4] x <{_QUANTIZED}> : q = QuantizeLinear<axis=0>(x, s, z) "
        "y = DequantizeLinear(q, s, z)",
        updating("drop the axis", axis=None),
        opset=13,
    ),
    Restriction(
        "transposed-constant",
        "Transpose",
        Versions("8.0", before="8.4"),
        "refuses {op} of a constant that is no float, or has more than four axes",
        _transposes_odd_constant,
        "int32[3,2] x <int32[2,3] w> : t = Transpose(w) y = Add(x, t)",
        rewriting("fold it into a constant", _folded),
        opset=13,
    ),
    Restriction(
        "norm-of-constant",
        "ReduceL2 ReduceSumSquare",
        Versions(before="8.2"),
        "refuses {op} of a constant",
        lambda node: node.input().is_literal,
        "float[3] x <float[3] w> : n = ReduceL2(w) y = Div(x, n)",
        opset=11,
    ),
    Restriction(
        "scan-negative-axis",
        "Scan",
        Versions("8.0"),
        "counts a negative axis of {op} from rank 8, and so refuses it",
        lambda node: (
            min([0, *node.attr("scan_input_axes", []), *node.attr("scan_output_axes", [])]) < 0
        ),
        "float[3] z, float[3,5] x : y, y2 = Scan(z, x) <num_scan_inputs=1, scan_input_axes=[-1], "
        "body = b (float[3] s, float[3] item) => (float[3] t, float[3] u) "
        "{ t = Add(s, item) u = Relu(t) }>",
        _with_scan_axes,
        ("[-1]", "[1]"),
    ),
    Restriction(
        "negative-pads",
        "Pad",
        Versions("8.2", before="11.0", confirmed="10.10"),
        "refuses {op} with constant pads below 0",
        _crops,
        f"{_IMAGE} <int64[8] pads = {{0,0,-1,1,0,0,2,-2}}> : y = Pad(x, pads)",
        rewriting("crop with Slice, and then pad", _cropped_first),
        opset=13,
    ),
    Restriction(
        "backward-slice",
        "Slice",
        Versions("8.0", before="8.4"),
        "gives {op} a negative size when its start lies beyond its end",
        _backward_axes,
        "float[4] x <int64[1] a = {3}, int64[1] b = {1}> : "
        "none = Slice(x, a, b) y = Concat<axis=0>(x, none)",
        rewriting("end it where it starts", _empty_from_the_start),
        opset=13,
    ),
]
