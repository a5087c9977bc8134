"""Decides which of the GPU's nodes are worth a rewrite."""

from onnxdoc.kit import Fix, Node

from ._dense import runs
from ._partition import Partition
from ._recipes import recipe_for
from ._recipes.masks import logic_before


def offers(partition: Partition) -> dict[Node, Fix | str]:
    """For each of the GPU's nodes, its fix or the reason that it has none."""
    dla, on_gpu = partition.dla, partition.on_gpu
    found = {
        node: why.reason if why.remedy else recipe_for(node, dla) for node, why in on_gpu.items()
    }
    flattening = {node for run in runs(dla) for node in run.flattening} & on_gpu.keys()
    for node in flattening:
        found[node] = "the fix of dla-dense-layers moves it to the end"
    masked = [n for n, fix in found.items() if n.op in ("Cast", "Where") and isinstance(fix, Fix)]
    logic = {each for node in masked for each in logic_before(node.input(), dla)} & on_gpu.keys()
    for node in logic:
        found[node] = "the fix of the Where or Cast after it takes its place"
    staying = {node for node, fix in found.items() if isinstance(fix, str)} - flattening - logic
    for node, fix in found.items():
        sources = partition.sources[node]
        is_surrounded = sources and staying.issuperset([*sources, *partition.readers[node]])
        if is_surrounded and isinstance(fix, Fix):
            found[node] = "between nodes on the GPU, it would only add a subgraph"
    return found
