"""Where Q/DQ nodes go, after NVIDIA's recommendations for explicit quantization.

The inputs of weighted layers are quantized, and not their outputs, which TensorRT fuses with what
follows. So is the shortcut of a residual Add, and both ends of an average pool.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from onnxdoc.analysis import fp16
from onnxdoc.analysis.inputs import downstream, independent_of_data
from onnxdoc.graph.index import GraphIndex, Node, Value
from onnxdoc.graph.operators import MOVEMENT, is_data_slot
from onnxdoc.target.target import Target
from onnxdoc.target.versions import Versions

LEVELS = 127
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_POOLS = ("AveragePool", "GlobalAveragePool")
# Their results are among their input's elements, so its scale serves.
_KEEPS_RANGE = (MOVEMENT - {"Concat", "Gather"}) | {"Cast", "MaxPool"}
# Beside a part that is this many times larger, one is left with under four levels.
_MIXED = 32


class Site(NamedTuple):
    """A node, the slots that take an activation's scale, and the slots that hold weights."""

    node: Node
    activations: list[int]
    weights: list[int]
    serves: Sequence[Node] = ()
    """It is of use only while one of these layers is in INT8. A layer serves itself."""

    @property
    def values(self) -> list[Value]:
        return [self.node.input(slot) for slot in self.activations]

    @property
    def is_layer(self) -> bool:
        return self.node.op in LAYERS

    def lacking(self, scales: Mapping[str, float]) -> list[Value]:
        return [value for value in self.values if scale_of(value, scales) is None]


def needs_cache(target: Target, requests: Collection[str]) -> bool:
    """Whether the build takes its scales from a cache, as it cannot use Q/DQ nodes."""
    return target in Versions(before="10.8" if "dla" in requests else "8.0")


def sites(model: GraphIndex) -> Iterator[Site]:
    """The places that are not quantized yet."""
    fixed = independent_of_data(model)
    for node in (each for each in model.nodes if each not in fixed):
        if node.op in LAYERS and len(node.inputs) > 1:
            found = [(node, [0, 1], [node])]
        elif node.op in _POOLS and node.optional_input(0):
            found = _around_pool(node)
        elif node.op == "Add" and (shortcut := _shortcut(node)) is not None:
            fused = _convolution_before(node.inputs[1 - shortcut])
            found = [(node, [shortcut], [*filter(None, [fused])])]
        else:
            continue
        for reader, slots, served in found:
            if all((value := reader.optional_input(s)) and _is_plain_float(value) for s in slots):
                weights = [slot for slot in slots if weight_of(reader.input(slot))]
                if activations := [slot for slot in slots if slot not in weights]:
                    yield Site(reader, activations, weights, served)


def in_use(found: Iterable[Site], layers: Collection[Node]) -> list[Site]:
    """What is quantized when these layers are."""
    return [site for site in found if any(layer in layers for layer in site.serves)]


def _around_pool(pool: Node) -> list[tuple[Node, list[int], list[Node]]]:
    """A layer with no weights runs in INT8 only between two pairs, which pays only before another."""
    served = [n for n, slot in downstream(pool.output, _carries) if n.op in LAYERS and slot < 2]
    readers = [(n, [slot], served) for n, slot in pool.output.uses if _carries(n, slot)]
    return [(pool, [0], served), *readers] if served else []


def _carries(node: Node, slot: int) -> bool:
    return is_data_slot(node.op, slot) or node.op == "MaxPool"


def _is_plain_float(value: Value) -> bool:
    source = value.producer
    return fp16.is_retypable(value) and not (source and source.op == "DequantizeLinear")


def weight_of(value: Value) -> Value | None:
    """The literal that the value is, or is a rearrangement of."""
    while value.producer and value.producer.op in ("Identity", "Transpose", "Reshape", "Cast"):
        value = value.producer.input()
    return value if value.is_literal else None


def _convolution_before(value: Value | None) -> Node | None:
    node = value.producer if value and len(value.uses) == 1 else None
    if node and node.op == "BatchNormalization":
        return _convolution_before(node.inputs[0])
    return node if node and node.op == "Conv" else None


def _shortcut(add: Node) -> int | None:
    """The slot that is not the later convolution's, with which the Add is fused."""
    if len(add.inputs) != 2 or not all(value and not weight_of(value) for value in add.inputs):
        return None
    depths = [_depth(value) for value in add.inputs]
    return depths.index(min(depths)) if any(depths) else None


def _depth(value: Value | None) -> int:
    """0 after no convolution, 1 after one whose input is shared, and 2 after the main path's."""
    node = _convolution_before(value)
    return 0 if node is None else 1 if len(node.input().uses) > 1 else 2


def scale_of(value: Value, scales: Mapping[str, float]) -> float | None:
    """A scale that is zero or infinite is of no use."""
    while not 0 < scales.get(value.name, 0) < math.inf:
        node = value.producer
        if node is None or node.op not in _KEEPS_RANGE:
            return None
        value = node.input()
    return scales[value.name]


def parts_of(value: Value) -> list[Value]:
    """The tensors that were concatenated into this one. If none were, itself."""
    parts, seen, pending = [], set(), [(value, value)]
    while pending:
        part, source = pending.pop()
        node = source.producer
        if source in seen:
            continue
        seen.add(source)
        if node and node.op == "Concat":
            pending += [(each, each) for each in reversed(node.inputs) if each]
        elif node and node.op in _KEEPS_RANGE - {"Slice", "Split", "GatherElements", "GatherND"}:
            pending.append((part, node.input()))
        else:
            parts.append(part)
    return parts


def mixed_ranges(value: Value, peaks: Mapping[str, float]) -> tuple[Value, Value] | None:
    """A small part and a large one that no one scale can serve, as scores beside boxes."""
    parts = sorted((p for p in parts_of(value) if peaks.get(p.name)), key=lambda p: peaks[p.name])
    is_mixed = parts and peaks[parts[-1].name] > _MIXED * peaks[parts[0].name]
    return (parts[0], parts[-1]) if is_mixed else None


def with_shared_scales(chosen: Iterable[Site], scales: Mapping[str, float]) -> dict[str, float]:
    """One scale for the tensors that Concat, MaxPool or a copy joins, so that none is requantized."""
    quantized = dict.fromkeys(value for site in chosen for value in site.values)
    groups = {value: [value] for value in quantized}
    for value in quantized:
        for source in _quantized_sources(value, quantized):
            small, large = sorted((groups[source], groups[value]), key=len)
            if small is not large:
                large += small
                groups |= dict.fromkeys(small, large)
    shared = dict(scales)
    for group in {id(each): each for each in groups.values()}.values():
        largest = max(scale_of(value, scales) or 0 for value in group)
        shared |= {value.name: largest for value in group}
    return shared


def _quantized_sources(start: Value, quantized: Collection[Value]) -> Iterator[Value]:
    seen, pending = set[Value](), [start]
    while pending:
        node = pending.pop().producer
        if node and node.op in ("Concat", "MaxPool", "Flatten", "Reshape", "Squeeze", "Identity"):
            for slot, value in enumerate(node.inputs):
                if value and value not in seen and _carries(node, slot):
                    seen.add(value)
                    if value in quantized:
                        yield value
                    else:
                        pending.append(value)
