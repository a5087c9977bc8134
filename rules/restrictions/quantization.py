"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from onnxdoc.kit import (
    CannotFixError,
    Expr,
    Node,
    Patch,
    Restriction,
    Value,
    Versions,
    rewriting,
    static,
)

from .._shared.conditions import before_casts, has_type
from .._shared.quantization.forms import dequantized, repair
from .._shared.quantization.nodes import is_dequantizer

_PAIR = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
_DECONVOLUTION = """float[1,4,3,3] x <float s = {0.1}, int8 z = {0}, float[4,2,2,2] w> :
    q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z)
    y = ConvTranspose<kernel_shape=[2,2], group=%d>(x, d)"""


def _with_zero_point(node: Node, patch: Patch) -> list[Expr]:
    quantized = patch.expr(node.output if node.op == "QuantizeLinear" else node.input())
    sizes = static(node.input(1).shape)
    if sizes is None:
        raise CannotFixError("the shape of its scale is not known")
    return patch.copy(node, {2: np.zeros(sizes, quantized.dtype)})


def _has_partial_block(node: Node) -> bool:
    sizes, block = static(node.input().shape), node.attr("block_size")
    return bool(block and sizes and sizes[node.attr("axis", 1)] % block)


def _aliased_levels(node: Node) -> dict[int, Value]:
    """By slot: the INT8 constants that reach the node through an Identity or a Cast."""
    given = {slot: node.optional_input(slot) for slot in (0, 2)}
    behind = {
        at: before_casts(v)
        for at, v in given.items()
        if v and not v.is_literal and has_type(v, "int8")
    }
    return {slot: v for slot, v in behind.items() if v.is_literal and has_type(v, "int8")}


def _with_direct_levels(node: Node, patch: Patch) -> list[Expr]:
    return patch.copy(node, _aliased_levels(node))


def _swaps_unequal_channels(node: Node) -> bool:
    inner, outer = (node.input(1).shape or (None, None))[:2]
    is_unequal = isinstance(outer, int) and inner != outer * node.attr("group", 1)
    return is_unequal and not node.input(1).is_literal


def _has_thin_quantized_groups(node: Node) -> bool:
    inner, outer = (static(node.input(1).shape) or (4, 4))[:2]
    source = node.input(1).producer
    is_thin = min(inner // node.attr("group", 1), outer) < 4
    return is_thin and source is not None and is_dequantizer(source)


def _stored_weights(node: Node, patch: Patch) -> list[Expr]:
    return patch.copy(node, {1: dequantized(node.input(1), patch)})


_with_float_weights = rewriting("store the weights as floats", _stored_weights, "it runs in float")


RULES = [
    Restriction(
        "deconv-tensor-weights",
        "ConvTranspose",
        Versions("8.0", before="8.2"),
        "refuses {op} with computed or quantized weights, unless it has as many inputs as outputs",
        _swaps_unequal_channels,
        _DECONVOLUTION % 1,
        _with_float_weights,
        opset=13,
        lifted_in="trt-8.6",
    ),
    Restriction(
        "quantized-convtranspose",
        "ConvTranspose",
        Versions("8.0", before="8.6", confirmed="8.4"),
        "has no INT8 kernel for a quantized {op} with fewer than 4 channels in each group",
        _has_thin_quantized_groups,
        _DECONVOLUTION.replace("[4,2,2,2]", "[4,1,2,2]") % 4,
        _with_float_weights,
        opset=13,
        source="github.com/NVIDIA/TensorRT/issues/1934",
        lifted_in="trt-8.6",
    ),
    Restriction(
        "aliased-int8-constant",
        "QuantizeLinear DequantizeLinear",
        Versions("8.0", before="8.5", rtx=True),
        "refuses an INT8 constant, such as a shared zero point, that reaches {op} through an Identity or a Cast",
        _aliased_levels,
        "float[4] x <float s = {0.1}, int8 z = {0}, int8[4] q> : "
        "same = Identity(q) w = DequantizeLinear(same, s, z) y = Add(x, w)",
        rewriting("fold the Identity away", _with_direct_levels),
        ("same = Identity(q) w = DequantizeLinear(same", "w = DequantizeLinear(q"),
        source="github.com/NVIDIA/TensorRT/issues/2163",
        on_rtx=lambda node: 0 in _aliased_levels(node),
    ),
    Restriction(
        "scalar-int8-constant",
        "DequantizeLinear",
        Versions.RTX,
        "refuses {op} on an INT8 constant of rank 0",
        lambda node: (
            node.input().is_literal and has_type(node.input(), "int8") and node.input().rank == 0
        ),
        "float[4] x <float s = {0.1}, int8 q = {3}> : w = DequantizeLinear(q, s) y = Add(x, w)",
        repair,
        ("int8 q", "int8[1] q"),
    ),
    Restriction(
        "missing-zero-point",
        "QuantizeLinear DequantizeLinear",
        Versions(before="9.0"),
        "refuses {op} with no zero point",
        lambda node: not node.optional_input(2),
        "float[4] x <float s = {0.1}, int8 z = {0}> : q = QuantizeLinear(x, s, z) "
        "y = DequantizeLinear(q, s)",
        rewriting("write the zero point out", _with_zero_point),
    ),
    Restriction(
        "odd-int4",
        "DequantizeLinear",
        Versions("10.1"),
        "refuses {op} on an odd number of INT4 values",
        lambda node: has_type(node.input(), "int4") and (node.input().size or 0) % 2 == 1,
        "float[3] x <float s = {0.1}, int4[3] q = {33, 3}> : w = DequantizeLinear(q, s) y = Add(x, w)",
        repair,
        ("[3]", "[4]"),
        opset=21,
    ),
    Restriction(
        "partial-block",
        "QuantizeLinear DequantizeLinear",
        Versions.RTX,
        "refuses {op} whose last block is not full",
        _has_partial_block,
        "float[2,5] x <float[2,2] s = {0.1,0.2,0.3,0.4}, int8[5,2] q> : "
        "w = DequantizeLinear<axis=0, block_size=3>(q, s) y = MatMul(x, w)",
        repair,
        ("5", "6"),
        opset=21,
    ),
    Restriction(
        "non-positive-scale",
        "QuantizeLinear DequantizeLinear",
        Versions("8.0"),
        "refuses {op} with a scale that is not positive",
        lambda node: (
            (node.input(1).size or 0) < 1 << 16 and min(node.param("scale", 1) or [1]) <= 0
        ),
        f"float[4] x <float s = {{-0.1}}, int8 z = {{0}}> : {_PAIR}",
        repair,
        ("-0.1", "0.1"),
    ),
]
