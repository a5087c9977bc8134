"""Evaluates any constant part of a graph, within a size cap. `folding` is the quick subset."""

import warnings

import numpy as np
from onnx import ValueInfoProto, helper

from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import RANDOM, schema_of
from onnxdoc.protos import Array

MAX_EVALUATED_ELEMENTS = 1 << 24
# Folding a quantizer would drop INT8, and the rest give other results on each run.
_NEVER_FOLDED = RANDOM | {"DequantizeLinear", "Dropout", "QuantizeLinear"}


def constant_sources(value: Value) -> tuple[list[Node], list[Value]] | None:
    """The nodes that compute the value and the constants that they start from, if it is constant."""
    nodes: list[Node] = []
    sources: list[Value] = []
    seen, pending = {value}, [value]
    while pending:
        current = pending.pop()
        node = current.producer
        if current.is_constant:
            sources.append(current)
            continue
        if node is None or node.subgraphs or node.op in _NEVER_FOLDED:
            return None
        size = current.size
        is_small = size is not None and size <= MAX_EVALUATED_ELEMENTS
        if not (is_small and schema_of(node.op, node.graph.index.opset)):
            return None
        nodes.append(node)
        fresh = set(filter(None, node.inputs)) - seen
        seen |= fresh
        pending += fresh
    return nodes, sources


def evaluate(value: Value) -> Array | None:
    """The value's contents, in its own type."""
    found = constant_sources(value)
    if found is None or not found[0]:
        return value.constant
    from onnx.reference import ReferenceEvaluator

    index, needed = value.graph.index, set(found[0])
    graph = helper.make_graph(
        [node.proto for node in index.nodes if node in needed],
        "constant",
        [ValueInfoProto(name=source.name) for source in found[1]],
        [ValueInfoProto(name=value.name)],
    )
    feeds = {source.name: source.constant for source in found[1]}
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            [result] = ReferenceEvaluator(graph, opsets={"": index.opset}).run(None, feeds)
    except Exception:  # the evaluator's errors have no common base
        return None
    return np.asarray(result, value.dtype)
