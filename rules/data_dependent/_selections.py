"""The NonZero nodes and the counts that stand for one and the same choice of elements."""

from typing import NamedTuple

from onnxdoc.kit import Index, Node, Propagation, Value, operators, symbols

from .._shared.identity import identity

_IN_ORDER = operators.names("Flatten Identity Reshape Squeeze Unsqueeze")


class Selection(NamedTuple):
    mask: Value
    """Each of its elements is a row, which is selected unless it is zero."""
    finders: dict[Node, symbols.Size]
    """NonZero nodes, each with the number of elements that it finds in a selected row."""
    counters: dict[Node, symbols.Size]
    """Likewise the sums that count the mask."""


def selection_of(finder: Node) -> Selection:
    index = Index.of(finder)
    known = index.propagated()
    mask = _source(finder.input(), known)[0]
    key = identity(mask)

    def members(nodes: list[Node]) -> dict[Node, symbols.Size]:
        sources = {
            node: _source(node.input(), known) for node in nodes if node.graph is finder.graph
        }
        return {node: width for node, (root, width) in sources.items() if identity(root) == key}

    sums = [node for node in index.nodes_of("ReduceSum") if _counts(node, known)]
    return Selection(mask, members(index.nodes_of("NonZero")), members(sums))


def _counts(node: Node, known: Propagation) -> bool:
    cast = node.input().producer
    whole = not node.has_param("axes", 1) and not node.attr("noop_with_empty_axes")
    return bool(whole and cast and cast.op == "Cast" and known[cast.input()].dtype == bool)


def _source(mask: Value, known: Propagation) -> tuple[Value, symbols.Size]:
    """Look through whatever keeps the order of the elements, or repeats each in place."""
    width: symbols.Size = 1
    while node := mask.producer:
        if node.op == "Expand":
            repeats = _repeats(known[node.input()].shape, known[mask].shape)
            if repeats is None:
                break
            width = width * repeats
        elif node.op not in _IN_ORDER and not (
            node.op == "Cast" and bool in (known[node.input()].dtype, known[mask].dtype)
        ):
            break
        mask = node.input()
    return mask, width


def _repeats(
    before: tuple[symbols.Size, ...] | None, after: tuple[symbols.Size, ...] | None
) -> symbols.Size | None:
    if before is None or after is None:
        return None
    before = (1,) * (len(after) - len(before)) + before
    same = next((at for at in range(len(after)) if before[at] != after[at]), len(after))
    return symbols.product(after[same:]) if all(size == 1 for size in before[same:]) else None
