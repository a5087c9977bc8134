"""Bounded shapes: a tensor whose size depends on data gets its upper bound, and a mask beside it.

See docs/detectors.md. The rewrites are loaded only when a model needs them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from onnxdoc.kit import Context, Fix, Graph, Node


def bounded(nodes: Iterable[Node], context: Context) -> Iterator[tuple[list[Node], Fix | str]]:
    """The nodes in groups that one fix serves, each with that fix or the reason for none."""
    groups: dict[Graph, list[Node]] = defaultdict(list)
    for node in nodes:
        from .offer import bounding, scope_of

        groups[scope_of(node)].append(node)
    for group in groups.values():
        yield group, bounding(group, context)


def fixed_k(node: Node, context: Context) -> Fix | str:
    """For a TopK whose K is computed."""
    from .offer import fixing_k

    return fixing_k(node, context)
