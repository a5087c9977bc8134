"""The figures that the rules report of a partition."""

import math
import weakref
from collections import Counter
from dataclasses import replace
from itertools import accumulate
from typing import Any

from onnxdoc.kit import Context, Index, Node

from ._dla import Dla
from ._layers import is_approximate, softmax_axis
from ._partition import Partition, Subgraph

_SHARED: dict[tuple[int, int], Partition] = {}


def partition_of(model: Index, context: Context) -> Partition:
    """The rules of one checking pass share it, and it goes when their context does."""
    key = id(model), id(context)
    if key not in _SHARED:
        _SHARED[key] = Partition(Dla(model, replace(context)))
        weakref.finalize(context, _SHARED.pop, key)
    return _SHARED[key]


def summary(partition: Partition) -> dict[str, Any]:
    """In the form that reports read."""
    crowded = f"a DLA core holds only {partition.dla.max_subgraphs} subgraphs"
    reasons = {node: each.reason for node, each in partition.on_gpu.items()}
    reasons |= dict.fromkeys(partition.sent_back, crowded)
    on_gpu = [node for node in partition.nodes if node in reasons]
    return {
        "board": partition.dla.board,
        "subgraphs": len(partition.kept),
        "candidates": len(partition.candidates),
        "gpu_nodes": [node.label for node in on_gpu],
        "reasons": {node.label: reasons[node] for node in on_gpu},
        "segments": [
            {
                "device": device,
                "nodes": [node.label for node in nodes],
                "operators": dict(Counter(node.op for node in nodes).most_common()),
                "outputs": [value.name for value in partition.outputs(nodes)],
            }
            for device, nodes in partition.segments()
        ],
    }


def tensor_bytes(partition: Partition, subgraph: Subgraph) -> int:
    """The most that its inner tensors take at one time."""
    dla, places = partition.dla, {node: at for at, node in enumerate(subgraph.nodes)}
    changes = [0] * (len(places) + 1)
    for node, at in places.items():
        readers = [places.get(each) for each in partition.readers[node]]
        if readers and None not in readers:
            size = sum(math.prod(dla.sizes(value)) for value in node.results)
            changes[at] += size
            changes[max(filter(None, readers))] -= size
    return max(accumulate(changes)) * dla.element_bytes


def weight_bytes(partition: Partition, subgraph: Subgraph) -> int:
    dla = partition.dla
    weights = {v for node in subgraph.nodes for v in node.inputs if v and dla.is_constant(v)}
    return sum(math.prod(dla.sizes(value)) for value in weights) * dla.element_bytes


def approximated(partition: Partition) -> list[Node]:
    dla = partition.dla
    found = (node for each in partition.kept for node in each.nodes if node.op == "Softmax")
    return [
        node for node in found if is_approximate(dla.sizes(node.input()), softmax_axis(node, dla))
    ]
