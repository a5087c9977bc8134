"""Writes out the steps of a Loop or a Scan whose length is fixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto

from onnxdoc.kit import CannotFixError, Expr, Graph, Node, Patch, never_stops, protos, rewriting

_MAX_NODES = 2000  # that the steps may add up to


def _step(body: Graph, arguments: Sequence[Expr], patch: Patch) -> list[Expr]:
    """One copy of the body, under new names."""
    graph = GraphProto(node=body.proto.node, initializer=body.proto.initializer)
    scopes = list(protos.all_graphs(body.proto))
    renames = {
        name: patch.names.fresh(name)
        for each in scopes
        for name in sorted(protos.defined_names(each))
    }
    renames |= {v.name: x.op("Identity").name for v, x in zip(body.inputs, arguments, strict=True)}
    for scope in protos.all_graphs(graph):
        declared: list[Any] = [*scope.initializer, *scope.input, *scope.output]
        for named in declared:
            named.name = renames.get(named.name, named.name)
        del scope.value_info[:]
        for node in scope.node:
            node.name = patch.names.fresh(node.name or node.op_type)
            node.input[:] = [renames.get(name, name) for name in node.input]
            node.output[:] = [renames.get(name, name) for name in node.output]
    made = {
        **patch.inline(graph),
        **{v.name: x for v, x in zip(body.inputs, arguments, strict=True)},
    }
    results = []
    for value in body.outputs:
        own = made.get(renames.get(value.name, ""), made.get(value.name, value))
        results.append(patch.expr(own, value.dtype))
        results[-1].shape = value.shape and protos.fixed_sizes(value.shape)
    return results


def _unrolled(node: Node, patch: Patch) -> list[Expr]:
    if node.op not in ("Loop", "Scan"):
        raise CannotFixError("it is no loop")
    body, given = (
        node.subgraphs["body"],
        [patch.expr(v) for v in node.inputs[2 * (node.op == "Loop") :]],
    )
    scanned = node.attr("num_scan_inputs", 0)
    states, sources = given[: len(given) - scanned], given[len(given) - scanned :]
    axes, backwards = (
        node.attr(f"scan_input_{each}", [0] * scanned) for each in ("axes", "directions")
    )
    if node.op == "Loop":
        starts = node.param("cond", 1, [True]) == [True] and never_stops(body)
        steps = (node.param("M", 0) or [None])[0] if starts else None
    else:
        steps = sources[0].shape[axes[0]] if sources[0].shape else None
    if not isinstance(steps, int) or not 0 < steps * len(body.nodes) <= _MAX_NODES:
        raise CannotFixError("its length is not fixed, or too great")
    rows = []
    for step in range(steps):
        items = [
            x.gather(steps - 1 - step if back else step, axis)
            for x, axis, back in zip(sources, axes, backwards, strict=True)
        ]
        counters = [patch.expr(np.array(step, np.int64)), patch.expr(np.array(True))] * (
            node.op == "Loop"
        )
        results = _step(body, [*counters, *states, *items], patch)[node.op == "Loop" :]
        states, row = results[: len(states)], results[len(states) :]
        rows.append(row)
    scans = []
    for at, column in enumerate(zip(*rows, strict=True)):
        axis, back = (
            node.attr(f"scan_output_{each}", [0] * (at + 1))[at] for each in ("axes", "directions")
        )
        first, *others = column[::-1] if back else column
        scans.append(first.stack(others, axis))
    return [*states, *scans]


unrolled = rewriting("write out its steps", _unrolled)
