"""Writes symmetric INT8 Q/DQ nodes."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxdoc.analysis import fp16
from onnxdoc.analysis.evaluation import evaluate
from onnxdoc.analysis.int8 import LEVELS, Site, scale_of, with_shared_scales
from onnxdoc.errors import CannotFixError
from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.protos import Array
from onnxdoc.surgery.expression import Expr
from onnxdoc.surgery.opset import raise_opset
from onnxdoc.surgery.patch import Patch

_PER_CHANNEL_OPSET, _HALF_OPSET = 13, 19


def opset_for(chosen: Sequence[Site]) -> int:
    has_half = any(value.dtype == fp16.HALF for site in chosen for value in site.values)
    return _HALF_OPSET if has_half else _PER_CHANNEL_OPSET


def quantize(
    chosen: Sequence[Site],
    scales: Mapping[str, float],
    root: Patch,
    means: Mapping[str, Array] = {},
) -> None:
    """With the `means` of its input's channels, a layer's bias makes up for its rounded weights."""
    if root.opset < (needed := opset_for(chosen)):
        raise_opset(root, needed)
        return
    scales = with_shared_scales(chosen, scales)
    # One pair serves every layer that reads a tensor, so that the tensor itself can be INT8.
    shared: dict[tuple[Value, Graph], Expr] = {}
    changes: dict[Node, dict[int, Expr]] = {}
    for node, activations, weights, _ in chosen:
        patch, inputs = root.inside(node.graph), changes.setdefault(node, {})
        for slot in activations:
            value = node.input(slot)
            if (value, node.graph) not in shared:
                shared[value, node.graph] = _pair(patch, value, np.array(scale_of(value, scales)))
            inputs[slot] = shared[value, node.graph]
        for slot in weights:
            contents, axis, scale = _weights(node, slot)
            inputs[slot] = _pair(patch, node.input(slot), scale, axis)
            mean = means.get(node.input().name) if slot else None
            if (
                mean is not None
                and (bias := _corrected_bias(node, contents, scale, mean)) is not None
            ):
                inputs[2] = patch.expr(bias)
    for node, inputs in changes.items():
        root.inside(node.graph).update(node, inputs)


def _weights(node: Node, slot: int) -> tuple[Array, int | None, Array]:
    """With their axis and scales. They stay float in the file, which every TensorRT from 8.0 takes."""
    value = node.input(slot)
    weights = evaluate(value)
    if weights is None or not np.isfinite(weights).all():
        raise CannotFixError(f"the weights of '{node.label}' are not known, finite numbers")
    axis = _output_axis(node, slot, weights.ndim)
    others = tuple(each for each in range(weights.ndim) if each != axis)
    peaks = np.maximum(weights.max(others, initial=0), -weights.min(others, initial=0))
    scale = np.where(peaks > 0, peaks.astype(np.float32) / LEVELS, 1)
    return weights, axis, scale


def _corrected_bias(node: Node, weights: Array, scale: Array, mean: Array) -> Array | None:
    """Rounded weights shift each output by their errors times the mean of what they read."""
    is_plain = node.attr("alpha", 1) == node.attr("beta", 1) == 1 and not node.attr("transA")
    bias = (
        evaluate(given)
        if (given := node.optional_input(2))
        else np.zeros(scale.shape, weights.dtype)
    )
    if node.op not in ("Conv", "Gemm") or not is_plain or bias is None or bias.shape != scale.shape:
        return None
    rows = weights.T if node.op == "Gemm" and not node.attr("transB") else weights
    levels = rows.reshape(*rows.shape[:2], -1).astype(np.float32) / scale[:, None, None]
    errors, by_group = (levels.round() - levels).sum(2), mean.reshape(-1, 1, rows.shape[1])
    shift = (errors.reshape(len(by_group), -1, rows.shape[1]) * by_group).sum(2).ravel() * scale
    return np.asarray(bias - shift, bias.dtype) if np.isfinite(shift).all() else None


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
    assert value.dtype is not None
    step = patch.constant(np.maximum(scale, np.finfo(value.dtype).tiny).astype(value.dtype))
    zero = patch.constant(np.zeros(scale.shape, np.int8))
    levels = patch.expr(value).op("QuantizeLinear", step, zero, axis=axis)
    return levels.op("DequantizeLinear", step, zero, axis=axis)
