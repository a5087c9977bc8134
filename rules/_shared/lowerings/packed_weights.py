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
    Versions,
    constant_sources,
    evaluate,
    infers,
    lowers,
    numpy_type,
    raise_opset,
)

from ..operands import in_onnxruntime, or_zero

# NVIDIA's "Working with Quantized Types" names these; real TensorRT-RTX builds take others too.
_CLASSIC_BLOCKS = (64, 128)
_INT4_OPSET = 21


def _weights(node: Node, patch: Patch, *slots: int) -> list[Array | None] | None:
    """The contents of these inputs, or None in a rehearsal, which reads no weights."""
    values = [node.optional_input(slot) for slot in slots]
    if not all(constant_sources(value) for value in values if value):
        raise CannotFixError("its weights are not constant")
    return None if patch.is_rehearsal else [evaluate(each) if each else None for each in values]


def _unpacked(packed: Array, bits: int) -> Array:
    """Along the last axis, low bits first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    levels: Array = (packed[..., None] >> shifts) & (2**bits - 1)
    return levels.reshape(*packed.shape[:-1], -1)


@lowers(in_onnxruntime("MatMulNBits"), cost="its weights stay INT4 if they can, or become floats")
def matmul_n_bits(node: Node, patch: Patch) -> Expr | None:
    x, bits, block = patch.expr(node.input()), node.attr("bits", 4), node.attr("block_size")
    depth, width = node.attr("K"), node.attr("N")
    if bits not in (2, 4, 8):
        raise CannotFixError(f"it packs {bits} bits")
    if (inputs := _weights(node, patch, 1, 2, 3, 4)) is None:
        return x
    packed, scales, zeros, groups = inputs
    assert packed is not None and scales is not None
    levels = _unpacked(packed.reshape(width, -1), bits)[:, :depth]
    scales = scales.reshape(width, -1)
    if zeros is None:
        zeros = np.full(scales.shape, 2 ** (bits - 1), np.uint8)
    elif zeros.dtype == np.uint8:
        zeros = _unpacked(zeros.reshape(width, -1), bits)[:, : scales.shape[1]]
    zeros = zeros.reshape(scales.shape)

    is_regular = groups is None and depth % block == 0 and depth > block and width % 2 == 0
    obstacles = {
        f"they have {bits} bits": bits != 4,
        f"{patch.target.title} has no INT4": patch.target not in Versions("10.0"),
        f"INT4 needs opset {_INT4_OPSET}, which {patch.target.title} does not read": max(
            patch.opset, patch.target.max_opset
        )
        < _INT4_OPSET,
        "they have zero points, which TensorRT's INT4 lacks": (zeros != 8).any(),
        f"blocks of {block} are not known to work": not patch.target.is_rtx
        and block not in _CLASSIC_BLOCKS,
        "their blocks are uneven": not is_regular,
        "the rank of the input is not known": x.shape is None and (scales < 0).any(),
    }
    obstacle = next((reason for reason, holds in obstacles.items() if holds), None)
    if not obstacle and patch.opset < _INT4_OPSET:
        raise_opset(patch, _INT4_OPSET)
        return None
    patch.set_cost(
        f"its weights become floats, as {obstacle}" if obstacle else "its weights stay INT4"
    )
    if not obstacle:
        return _by_int4(x, levels.astype(np.int8) - 8, scales, patch) + or_zero(node, patch, 5)
    owner = np.arange(depth) // block if groups is None else groups[:depth]
    real = (levels.astype(np.float32) - zeros[:, owner]) * scales[:, owner].astype(np.float32)
    return x @ x.like(real.T) + or_zero(node, patch, 5)


def _by_int4(x: Expr, levels: Array, scales: Array, patch: Patch) -> Expr:
    """TensorRT takes only positive scales, and a level of -8 has no opposite.

    For a negative scale, q * s is (-q - 1) * |s| + |s|. The last term is the same throughout a
    block, so it takes only the sum of that block's inputs.
    """
    blocks, block = scales.shape[1], levels.shape[1] // scales.shape[1]
    signs = np.repeat(np.sign(scales).astype(np.int8), block, 1)
    is_shifted = (levels * signs).max() > 7
    stored = np.where(signs < 0, -levels - is_shifted, levels * signs)
    sizes = np.where(scales == 0, 1, abs(scales)).astype(scales.dtype)
    weights = patch.expr(stored.T.astype(numpy_type(TensorProto.INT4))).op(
        "DequantizeLinear", sizes.T, dtype=x.dtype, axis=0, block_size=block
    )
    if not is_shifted:
        return x @ weights
    sums = x.reshape(*[0] * (x.rank - 1), blocks, block).reduce("Sum", [x.rank])
    return x @ weights + sums @ x.like(np.maximum(-scales, 0).T)


@lowers(in_onnxruntime("GatherBlockQuantized"), cost="the table becomes floats")
def gather_blocks(node: Node, patch: Patch) -> Expr:
    if (inputs := _weights(node, patch, 0, 2, 3)) is None:
        return patch.expr(node.input(2))
    table, scales, zeros = inputs
    assert table is not None and scales is not None
    axis, bits = node.attr("quantize_axis", 1), node.attr("bits", 4)
    if table.dtype == np.uint8:
        table = _unpacked(table, bits)
        zeros = np.full(scales.shape, 2 ** (bits - 1)) if zeros is None else _unpacked(zeros, bits)
    owner = np.arange(table.shape[axis]) // node.attr("block_size", 128)
    offset = 0 if zeros is None else zeros.astype(np.float32).take(owner, axis)
    real = (table.astype(np.float32) - offset) * scales.astype(np.float32).take(owner, axis)
    indices = patch.expr(node.input(1))
    return patch.expr(real.astype(scales.dtype)).gather(indices, node.attr("gather_axis", 0))


@infers(in_onnxruntime("MatMulNBits"))
def _matmul_shape(x: Operands) -> Fact:
    return x.like((*x.shape()[:-1], x.node.attr("N")))


@infers(in_onnxruntime("GatherBlockQuantized"))
def _gather_shape(x: Operands) -> Fact:
    table = list(x.shape())
    table[-1] *= 8 // x.node.attr("bits", 4) if x[0].dtype == np.uint8 else 1
    axis = x.node.attr("gather_axis", 0) % len(table)
    return x.like((*table[:axis], *x.shape(1), *table[axis + 1 :]), 2)
