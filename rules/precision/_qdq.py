"""Writes symmetric INT8 Q/DQ nodes."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxdoc.kit import (
    Array,
    CannotFixError,
    Expr,
    Graph,
    Node,
    Patch,
    Value,
    evaluate,
    fp16,
    raise_opset,
)

from ._placement import Site, scale_of

_LEVELS = 127
_PER_CHANNEL_OPSET, _HALF_OPSET = 13, 19


def quantize(chosen: Sequence[Site], scales: Mapping[str, float], root: Patch) -> None:
    if root.opset < _PER_CHANNEL_OPSET:
        raise_opset(root, _PER_CHANNEL_OPSET)
        return
    # One pair serves every layer that reads a tensor, so that the tensor itself can be INT8.
    shared: dict[tuple[Value, Graph], Expr] = {}
    for node, activations, weights in chosen:
        patch, inputs = root.inside(node.graph), {}
        for slot in activations:
            value = node.input(slot)
            if (value, node.graph) not in shared:
                shared[value, node.graph] = _pair(patch, value, np.array(scale_of(value, scales)))
            inputs[slot] = shared[value, node.graph]
        for slot in weights:
            inputs[slot] = _weight_pair(patch, node, slot)
        patch.update(node, inputs)


def _weight_pair(patch: Patch, node: Node, slot: int) -> Expr:
    """The weights stay float in the file, which every TensorRT from 8.0 takes."""
    value = node.input(slot)
    weights = evaluate(value)
    if weights is None or not np.isfinite(weights).all():
        raise CannotFixError(f"the weights of '{node.label}' are not known, finite numbers")
    axis = _output_axis(node, slot, weights.ndim)
    others = tuple(each for each in range(weights.ndim) if each != axis)
    peaks = np.maximum(weights.max(others, initial=0), -weights.min(others, initial=0))
    scale = np.where(peaks > 0, peaks.astype(np.float32) / _LEVELS, 1)
    return _pair(patch, value, scale, axis)


def _output_axis(node: Node, slot: int, rank: int) -> int | None:
    """None where no one axis counts the outputs, so that one scale serves the tensor."""
    if slot == 0:
        return None
    if node.op == "Conv":
        return 0
    if node.op == "ConvTranspose":
        return 1 if node.attr("group", 1) == 1 else None
    return None if rank != 2 else 0 if node.attr("transB") else 1


def _pair(patch: Patch, value: Value, scale: Array, axis: int | None = None) -> Expr:
    if value.dtype == fp16.HALF and patch.opset < _HALF_OPSET:
        raise CannotFixError("FP16 tensors can be quantized only from opset 19; use the FP32 model")
    assert value.dtype is not None
    step = patch.constant(np.maximum(scale, np.finfo(value.dtype).tiny).astype(value.dtype))
    zero = patch.constant(np.zeros(scale.shape, np.int8))
    levels = patch.expr(value).op("QuantizeLinear", step, zero, axis=axis)
    return levels.op("DequantizeLinear", step, zero, axis=axis)
