"""Pads the channels between weighted layers with zeros.

A run is the set of values that share one channel axis. Its added channels may hold any finite
number, since the layers that end the run multiply them by zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from onnxdoc.kit import Array, Expr, Index, Node, Operand, Patch, Value, int8, operators

# Finite wherever their input is.
_CHANNELWISE = operators.names("""
    Abs Celu Clip Elu Erf Gelu HardSigmoid HardSwish Identity LeakyRelu Mish Neg Relu Selu Sigmoid
    Softplus Softsign Swish Tanh
""")
_SPATIAL = operators.names("""
    AveragePool BatchNormalization GlobalAveragePool GlobalMaxPool InstanceNormalization MaxPool
""")
_ARITHMETIC = operators.names("Add Sub Mul Div Max Min PRelu")


@dataclass
class Run:
    size: int
    axes: dict[Value, int] = field(default_factory=dict)
    """The channel axis of each value, counted from the end."""


def weight_axes(node: Node) -> tuple[int, int] | None:
    """The axes of a dense layer's literal weights that count its inputs and its outputs."""
    parameters = [_literal(value) for value in node.inputs[1:] if value]
    if node.op not in int8.LAYERS or not parameters or not all(parameters):
        return None
    if node.attr("group", 1) != 1 or node.attr("transA"):
        return None
    if node.op == "MatMul" and node.input(1).rank != 2:
        return None
    return (1, 0) if node.op == "Conv" or node.attr("transB") else (0, 1)


def _literal(value: Value) -> Value | None:
    while value.producer and value.producer.op == "Identity":
        value = value.producer.input()
    return value if value.is_literal else None


def _contents(value: Value) -> Array:
    literal = _literal(value)
    contents = literal.constant if literal else None
    assert contents is not None
    return contents


def _channel_axis(layer: Node) -> int:
    return 1 - (layer.input(1).rank or 0) if layer.op.startswith("Conv") else -1


def paddable_runs(model: Index, multiple: int) -> Iterator[Run]:
    seen: set[Value] = set()
    for layer in model.nodes_of(*int8.LAYERS):
        if (axes := weight_axes(layer)) and layer.output not in seen:
            size = _size(layer.input(1), axes[1])
            if size and size % multiple:
                run = Run(size, {layer.output: _channel_axis(layer)})
                if _grow(run):
                    yield run
                seen.update(run.axes)


def _size(value: Value, axis: int) -> int | None:
    shape = value.shape
    size = shape[axis] if shape and -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else None


def _grow(run: Run) -> bool:
    """Follow the axis both ways. False if it meets a node that would notice the padding."""
    pending = list(run.axes)
    for value in pending:
        axis, source = run.axes[value], value.producer
        if source is None or value.is_output or _size(value, axis) not in (None, run.size):
            return False
        for node, slot in ((source, None), *value.uses):
            if node.graph is not value.graph:
                return False
            if axes := weight_axes(node):
                size = _size(node.input(1), axes[slot is None])
                if slot or axis != _channel_axis(node) or size != run.size:
                    return False
                continue
            joined = _joined(node, axis, run.size, slot is None)
            if joined is None or value not in joined:
                return False
            for other, place in joined.items():
                if other not in run.axes:
                    pending.append(other)
                if run.axes.setdefault(other, place) != place:
                    return False
    return True


def _joined(node: Node, axis: int, size: int, is_producer: bool) -> dict[Value, int] | None:
    """The node's values that carry the channels, if it treats each channel by itself."""
    source, result = node.input() if node.inputs else None, node.output
    if source is None or len(node.results) > 1:
        return None
    parameters = all(_literal(value) for value in node.inputs[1:] if value)
    is_channels_first = source.rank is not None and source.rank + axis == 1
    if node.op == "Flatten" and node.attr("axis", 1) == 1 and source.shape:
        if all(each == 1 for each in source.shape[2:]) and (is_producer or is_channels_first):
            return {source: 1 - len(source.shape), result: -1}
        return None
    if node.op in _ARITHMETIC:
        if node.op == "Div" and not parameters:
            return None
        varying = [value for value in node.inputs if value and not _literal(value)]
        # An operand with one channel is broadcast over the added ones too.
        return dict.fromkeys([*(v for v in varying if _size(v, axis) != 1), result], axis)
    is_depthwise = node.op == "Conv" and node.attr("group") == size == _size(node.input(1), 0)
    is_spatial = node.op in _SPATIAL or (is_depthwise and _size(node.input(1), 1) == 1)
    if parameters and (node.op in _CHANNELWISE or (is_spatial and is_channels_first)):
        return {source: axis, result: axis}
    return None


def pad_runs(model: Index, runs: list[Run], multiple: int, root: Patch) -> None:
    run_of = {value: run for run in runs for value in run.axes}
    padded: dict[Value, Expr] = {}
    for node in model.nodes:
        result = run_of.get(node.output) if any(node.outputs) else None
        inputs: dict[int, Operand] = {
            slot: padded[value] for slot, value in enumerate(node.inputs) if value in padded
        }
        if result is None and not inputs:
            continue
        more = -result.size % multiple if result else 0
        attributes = {}
        if axes := weight_axes(node):
            fewer = -run_of[node.input()].size % multiple if inputs else 0
            inputs[1] = _pad(_pad(_contents(node.input(1)), axes[0], fewer), axes[1], more)
            if result and (bias := node.optional_input(2)) and _size(bias, -1) == result.size:
                inputs[2] = _pad(_contents(bias), -1, more)
        elif result and node.op in _ARITHMETIC:
            axis = result.axes[node.output]
            for slot, value in enumerate(node.inputs):
                if value and _literal(value) and _size(value, axis) == result.size:
                    inputs[slot] = _pad(_contents(value), axis, more, 1)
        elif result and node.op not in _CHANNELWISE:
            # Ones keep a variance positive.
            fill, others = int(node.op != "Conv"), enumerate(node.inputs[1:], start=1)
            inputs |= {
                slot: _pad(_contents(value), 0, more, fill) for slot, value in others if value
            }
            attributes = {"group": result.size + more} if node.op == "Conv" else {}
        patch = root.inside(node.graph)
        [new, *_] = patch.copy(node, inputs, None, **attributes)
        if result:
            padded[node.output] = new
        else:
            patch.replace(node.output, new)


def _pad(array: Array, axis: int, more: int, fill: int = 0) -> Array:
    widths = [(0, more if at == axis % array.ndim else 0) for at in range(array.ndim)]
    return np.pad(array, widths, constant_values=fill)
