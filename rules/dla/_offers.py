"""Decides which of the GPU's nodes are worth a rewrite."""

from collections.abc import Iterator

from onnxdoc.kit import Fix, Node

from ._dense import runs
from ._dla import Dla
from ._partition import Partition
from ._recipes import recipe_for
from ._recipes.masks import logic_before


def _offer(node: Node, dla: Dla) -> Fix | str:
    fix = recipe_for(node, dla)
    if isinstance(fix, Fix) and node.op != "GRU":
        ranks = (len(dla.sizes(value)) for value in (node.input(), node.output))
        return fix if max(ranks) >= 4 else "below rank 4, it would only add a subgraph"
    return fix


def offers(partition: Partition) -> dict[Node, Fix | str]:
    """For each of the GPU's nodes, its fix or the reason that it has none."""
    dla, on_gpu = partition.dla, partition.on_gpu
    found = {node: why.reason if why.remedy else _offer(node, dla) for node, why in on_gpu.items()}
    flattening = {node for run in runs(dla) for node in run.flattening} & on_gpu.keys()
    for node in flattening:
        found[node] = "the fix of dla-dense-layers moves it to the end"
    masked = [n for n, fix in found.items() if n.op in ("Cast", "Where") and isinstance(fix, Fix)]
    logic = {each for node in masked for each in logic_before(node.input(), dla)} & on_gpu.keys()
    for node in logic:
        found[node] = "the fix of the Where or Cast after it takes its place"
    moving = {node for node, fix in found.items() if isinstance(fix, Fix)} | flattening | logic
    for group in _groups(partition, moving):
        if _would_be_an_island(partition, group):
            found |= dict.fromkeys(group, "among nodes on the GPU, it would only add a subgraph")
    return found


def _groups(partition: Partition, nodes: set[Node]) -> Iterator[set[Node]]:
    """Those that touch each other."""
    left = set(nodes)
    while left:
        group = [left.pop()]
        for node in group:
            touching = left.intersection([*partition.sources[node], *partition.readers[node]])
            left -= touching
            group += touching
        yield set(group)


def _would_be_an_island(partition: Partition, group: set[Node]) -> bool:
    before = {each for node in group for each in partition.sources[node]} - group
    after = {each for node in group for each in partition.readers[node]} - group
    if not all(each in partition.on_gpu for each in before | after):
        return False
    # At the model's input, it is worth a subgraph if there is no other.
    return bool(before or (after and partition.candidates))
