"""Measures how large each float tensor gets, and finds those that FP16 cannot hold."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis import fp16
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import BOUNDING
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import RunError, Runner
from onnxdoc.verification.runtime.wide_floats import widened_feeds, with_fp16_widened

# Other inputs will give larger values than the samples do.
HEADROOM = 4


def measure(part: Runnable, samples: Sequence[Tensors]) -> dict[Value, float]:
    """Each value's largest finite magnitude. Inside a loop, that is of the first iteration."""
    index = part.index
    peaks: dict[Value, float] = {}
    for graph in index.graphs:
        floats = [v for v in graph.values.values() if fp16.is_retypable(v)]
        peaks |= {v: fp16.peak(c) for v in floats if v.is_literal and (c := v.constant) is not None}
        computed = [v for v in floats if not v.is_literal and v not in part.blocked]
        # A branch may not run on these samples. The comparison still covers what does.
        with suppress(*([RunError] if graph.owner else [])):
            model = with_fp16_widened(part.model([v.name for v in computed], graph))
            run = Runner(_returning_peaks(model, index.opset), index.model.weights, lenient=True)
            run.run_ahead(feeds := [widened_feeds(sample) for sample in samples if computed])
            for sample in feeds:
                for value, found in zip(computed, run(sample).values(), strict=True):
                    peaks[value] = max(peaks.get(value, 0.0), fp16.peak(found))
    return peaks


def _returning_peaks(model: ModelProto, opset: int) -> ModelProto:
    """Each tensor is reduced as soon as it is made, as memory would not hold them all."""
    if opset < 9:  # there is no Where yet
        return model
    graph, fresh = model.graph, protos.Names(model.graph).fresh
    zero, infinity = fresh("zero"), fresh("infinity")
    peaks = {value.name: fresh("peak") for value in graph.output}
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(x, "f")))
        for name, x in ((zero, 0), (infinity, np.inf))
    ]

    def reduction(name: str) -> list[NodeProto]:
        size, is_finite, finite = fresh("size"), fresh("is_finite"), fresh("finite")
        return [
            helper.make_node("Abs", [name], [size]),
            helper.make_node("Less", [size, infinity], [is_finite]),
            helper.make_node("Where", [is_finite, size, zero], [finite]),
            helper.make_node("ReduceMax", [finite], [peaks[name]], keepdims=0),
        ]

    nodes += [new for value in graph.input if value.name in peaks for new in reduction(value.name)]
    for node in graph.node:
        nodes += [node, *(new for name in node.output if name in peaks for new in reduction(name))]
    protos.replace_items(graph.node, nodes)
    protos.replace_items(graph.output, [ValueInfoProto(name=name) for name in peaks.values()])
    return model


def out_of_range(peaks: dict[Value, float]) -> Iterator[tuple[Value, list[Node]]]:
    """Each value that needs FP32, with the nodes that make and read it."""
    for value, peak in peaks.items():
        limit = fp16.LARGEST / (1 if value.is_literal else HEADROOM)
        # A tiny literal, such as an epsilon, counts only through what is computed from it.
        is_tiny = 0 < peak < fp16.SMALLEST_NORMAL and not value.is_literal
        if peak > limit or is_tiny:
            readers = [n for n in value.consumers if not (value.is_literal and n.op in BOUNDING)]
            yield value, [*filter(None, [value.producer]), *readers]
