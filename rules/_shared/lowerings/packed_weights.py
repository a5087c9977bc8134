"""Weights that onnxruntime stores in blocks of a few bits."""

import numpy as np
from onnx import TensorProto

from onnxdoc.kit import (
    Array,
    CannotFixError,
    Expr,
    Fact,
    Node,
    Operands,
    Patch,
    constant_sources,
    evaluate,
    infers,
    lowers,
    numpy_type,
)

from ..operands import in_onnxruntime, optional

# NVIDIA's "Working with Quantized Types" names these; real TensorRT-RTX builds take others too.
_CLASSIC_BLOCKS = (64, 128)


def _only_rehearsed(node: Node, patch: Patch, slots: tuple[int, ...]) -> bool:
    if not all(constant_sources(value) for value in map(node.optional_input, slots) if value):
        raise CannotFixError("its weights are not constant")
    return patch.is_rehearsal


def _stored(node: Node, slot: int) -> Array | None:
    value = node.optional_input(slot)
    return evaluate(value) if value else None


def _unpacked(packed: Array, bits: int) -> Array:
    """Along the last axis, low bits first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    levels: Array = (packed[..., None] >> shifts) & (2**bits - 1)
    return levels.reshape(*packed.shape[:-1], -1)


@lowers(
    in_onnxruntime("MatMulNBits"),
    cost="symmetric 4-bit weights stay INT4 from opset 21 and TensorRT 10; others become floats",
)
def matmul_n_bits(node: Node, patch: Patch) -> Expr:
    x, bits, block = patch.expr(node.input()), node.attr("bits", 4), node.attr("block_size")
    depth, width = node.attr("K"), node.attr("N")
    if bits not in (2, 4, 8):
        raise CannotFixError(f"it packs {bits} bits")
    if _only_rehearsed(node, patch, (1, 2, 3, 4)):
        return x
    packed, scales, zeros, groups = (_stored(node, slot) for slot in (1, 2, 3, 4))
    assert packed is not None and scales is not None
    levels = _unpacked(packed.reshape(width, -1), bits)[:, :depth]
    scales = scales.reshape(width, -1)
    if zeros is None:
        zeros = np.full(scales.shape, 2 ** (bits - 1), np.uint8)
    elif zeros.dtype == np.uint8:
        zeros = _unpacked(zeros.reshape(width, -1), bits)[:, : scales.shape[1]]
    zeros = zeros.reshape(scales.shape)

    target = patch.target
    has_int4 = (
        patch.opset >= 21 and target.since("10.0") and (target.is_rtx or block in _CLASSIC_BLOCKS)
    )
    regular = (
        bits == 4 and groups is None and depth % block == 0 and depth > block and width % 2 == 0
    )
    signed = levels.astype(np.int8) - 8 if bits == 4 else levels
    if (
        has_int4
        and regular
        and (zeros == 8).all()
        and (moved := _with_positive_scales(signed, scales))
    ):
        stored = patch.expr(moved[0].T.astype(numpy_type(TensorProto.INT4)))
        weights = stored.op("DequantizeLinear", moved[1].T, dtype=x.dtype, axis=0, block_size=block)
    else:
        owner = np.arange(depth) // block if groups is None else groups[:depth]
        real = (levels.astype(np.float32) - zeros[:, owner]) * scales[:, owner].astype(np.float32)
        weights = x.like(real.T)
    return x @ weights + (optional(node, patch, 5) or 0)


def _with_positive_scales(levels: Array, scales: Array) -> tuple[Array, Array] | None:
    """TensorRT takes no other scale. A level of -8 has no opposite, so it cannot change sign."""
    flipped = levels * np.repeat(
        np.sign(scales).astype(np.int8), levels.shape[1] // scales.shape[1], 1
    )
    return (
        None
        if flipped.max() > 7
        else (flipped, np.where(scales == 0, 1, abs(scales)).astype(scales.dtype))
    )


@lowers(in_onnxruntime("GatherBlockQuantized"), cost="the table becomes floats")
def gather_blocks(node: Node, patch: Patch) -> Expr:
    if _only_rehearsed(node, patch, (0, 2, 3)):
        return patch.expr(node.input(2))
    table, scales, zeros = (_stored(node, slot) for slot in (0, 2, 3))
    assert table is not None and scales is not None
    axis, bits = node.attr("quantize_axis", 1), node.attr("bits", 4)
    if table.dtype == np.uint8:
        table = _unpacked(table, bits)
        zeros = np.full(scales.shape, 2 ** (bits - 1)) if zeros is None else _unpacked(zeros, bits)
    owner = np.arange(table.shape[axis]) // node.attr("block_size", 128)
    offset = 0 if zeros is None else zeros.astype(np.float32).take(owner, axis)
    real = (table.astype(np.float32) - offset) * scales.astype(np.float32).take(owner, axis)
    return patch.expr(real.astype(scales.dtype)).gather(
        patch.expr(node.input(1)), node.attr("gather_axis", 0)
    )


@infers(in_onnxruntime("MatMulNBits"))
def _matmul_shape(x: Operands) -> Fact:
    return x.like((*x.shape()[:-1], x.node.attr("N")))


@infers(in_onnxruntime("GatherBlockQuantized"))
def _gather_shape(x: Operands) -> Fact:
    table = list(x.shape())
    table[-1] *= 8 // x.node.attr("bits", 4) if x[0].dtype == np.uint8 else 1
    axis = x.node.attr("gather_axis", 0) % len(table)
    return x.like((*table[:axis], *x.shape(1), *table[axis + 1 :]), 2)
