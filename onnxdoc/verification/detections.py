"""Compares the results of an NMS: as sets, and on inputs that make it do some work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, helper

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.graph.index import Node
from onnxdoc.protos import Array
from onnxdoc.verification.difference import difference
from onnxdoc.verification.runtime.adapter import Adapter, Tensors
from onnxdoc.verification.runtime.emulation import Detections, emulation_of
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import Runner

_SAMPLES = 3


@dataclass(frozen=True)
class Head:
    """An NMS plugin that has a reference."""

    node: Node
    layout: Detections

    def aligned(
        self, expected: Tensors, actual: Tensors, tolerance: float
    ) -> tuple[Tensors, Tensors]:
        """Both, with tied rows in the same order and the count readable."""
        names, (expected, actual) = self.node.proto.output, (dict(expected), dict(actual))
        slot = self.layout.integer_bits
        for tensors in (expected, actual) if slot is not None and slot < len(names) else ():
            array = tensors.get(names[slot or 0])
            if array is not None and array.dtype == np.float32:
                tensors[names[slot or 0]] = array.view(np.int32)
        axes = {names[s]: axis for s, axis in self.layout.row_axes.items() if s < len(names)}
        if not axes or len(axes) < len(self.layout.row_axes):
            return expected, actual
        if any(
            n not in expected or n not in actual or expected[n].shape != actual[n].shape
            for n in axes
        ):
            return expected, actual
        wanted, got = (
            [_rows(side[n], axis) for n, axis in axes.items()] for side in (expected, actual)
        )
        scored, column = (
            list(self.layout.row_axes).index(self.layout.score[0]),
            self.layout.score[1],
        )
        column += sum(part.shape[2] for part in wanted[:scored])
        tables = zip(np.concatenate(wanted, 2), np.concatenate(got, 2), strict=True)
        orders = [_matching(a, b, column, tolerance) for a, b in tables]
        for name, axis in axes.items():
            images = [
                image.take(order, axis - 1)
                for image, order in zip(actual[name], orders, strict=True)
            ]
            actual[name] = np.stack(images) if images else actual[name]
        return expected, actual


def heads_of(*indexes: Index) -> list[Head]:
    """Those of the main graphs, once each."""
    found = {
        tuple(node.proto.output): Head(node, emulation.detections)
        for index in indexes
        for node in index.foreign
        if not node.graph.owner and (emulation := emulation_of(node)) and emulation.detections
    }
    return list(found.values())


def aligned(
    heads: Sequence[Head],
    adapters: Sequence[Adapter],
    expected: Tensors,
    actual: Tensors,
    tolerance: float,
) -> tuple[Tensors, Tensors]:
    """Both, without the differences that mean nothing."""
    for adapter in reversed(adapters):
        actual = adapter.trim(actual)
    for head in heads:
        expected, actual = head.aligned(expected, actual, tolerance)
    return expected, actual


def _rows(array: Array, axis: int) -> Array:
    moved = np.moveaxis(array.astype(np.float64), axis, 1)
    return moved.reshape(*moved.shape[:2], int(np.prod(moved.shape[2:])))


def _matching(wanted: Array, got: Array, score: int, tolerance: float) -> list[int]:
    """For each wanted row, the nearest row that is left among those of the same score."""
    order, is_left = [], np.ones(len(got), bool)
    for position, row in enumerate(wanted):
        tied = is_left & (np.abs(got[:, score] - row[score]) <= tolerance * abs(row[score]))
        if not tied.any():
            return list(range(len(got)))
        distances = np.where(tied, np.nan_to_num(np.abs(got - row).sum(1), nan=1e30), np.inf)
        order.append(
            position if distances[position] == distances.min() else int(distances.argmin())
        )
        is_left[order[-1]] = False
    return order


@dataclass(frozen=True)
class NmsCheck:
    """How the replacement of a head fared on made-up boxes and scores."""

    head: Head
    detections: int
    mismatch: str | None


def check_replaced_nms(
    old: Index, new: Index, sample: Tensors, tolerance: float
) -> Iterator[NmsCheck]:
    """A trained detector finds nothing in noise, and two empty results prove nothing."""
    for head in heads_of(old):
        node, values = head.node, new.graph.values
        outputs = [name for name in node.proto.output if name in values]
        sources = [values[name].producer for name in outputs]
        if not outputs or all(each and each.proto == node.proto for each in sources):
            continue
        live = [v.name for v in node.inputs if v and not v.is_constant and v.name in values]
        whole = Runnable(old).model([value.name for value in node.inputs if value])
        protos.prune(whole.graph)
        reached = Runner(whole, old.model.weights, lenient=True)(sample)
        fed = {name: reached[name] for name in live}
        before = Runner(_fed(old, list(node.proto.output), fed), old.model.weights, lenient=True)
        after = Runner(_fed(new, outputs, fed), new.model.weights, lenient=True)
        random, found, mismatch = np.random.default_rng(0), 0, None
        for _ in range(_SAMPLES):
            boxes = head.layout.crowd(node.proto, [reached[n] for n in node.proto.input], random)
            feeds = sample | {
                n: a for n, a in zip(node.proto.input, boxes, strict=True) if n in fed
            }
            expected = before(feeds)
            found += head.layout.found(list(expected.values()))
            expected, actual = head.aligned(expected, after(feeds), tolerance)
            for name in outputs:
                if not (gap := difference(expected[name], actual[name])).within(tolerance):
                    mismatch = mismatch or f"'{name}' {gap.description}"
        yield NmsCheck(head, found, mismatch)


def _fed(index: Index, wanted: Sequence[str], fed: Tensors) -> ModelProto:
    """A model that takes these inner values as inputs."""
    model = Runnable(index).model(wanted)
    graph, names = model.graph, protos.Names(index.graph.proto)
    inner = [name for name in fed if index.graph.values[name].producer]
    for node in graph.node:
        protos.replace_items(
            node.output, [names.fresh(n) if n in inner else n for n in node.output]
        )
    protos.prune(graph)
    for name in inner:
        graph.input.append(
            helper.make_tensor_value_info(name, protos.onnx_type(fed[name].dtype), None)
        )
    return model
