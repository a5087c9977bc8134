"""Permutations, and the transposes that show an input or output to be channels-last."""

from collections.abc import Sequence

from onnxdoc.kit import Node, Value, inputs, operators

Perm = tuple[int, ...]

_KEEPS_AXES = (
    operators.UNARY
    | operators.BROADCASTING
    | operators.names("Concat DequantizeLinear LogSoftmax Pad QuantizeLinear Resize Slice Softmax")
    | operators.names("Split Tile Upsample")
)


def inverse(perm: Sequence[int]) -> Perm:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def to_channels_first(rank: int) -> Perm:
    return (0, rank - 1, *range(1, rank - 1))


def to_channels_last(rank: int) -> Perm:
    return (0, *range(2, rank), 1)


def perm_of(node: Node | None) -> Perm | None:
    """The permutation, if the node is a Transpose whose rank is known."""
    if node is None or node.op != "Transpose":
        return None
    perm = tuple(node.attr("perm") or reversed(range(node.input().rank or 0)))
    return perm if perm and sorted(perm) == list(range(len(perm))) else None


def _keeps_axes(node: Node, slot: int) -> bool:
    is_data = slot == 0 or node.op in operators.BROADCASTING or node.op == "Concat"
    return node.op in _KEEPS_AXES and is_data and node.input(slot).rank == node.output.rank


def _permutes(node: Node, perm: Perm) -> bool:
    """With one channel, tf2onnx writes a Reshape in place of a Transpose."""
    if node.op != "Reshape":
        return perm_of(node) == perm
    before, after = node.input().shape, node.output.shape
    if not before or not after or not len(before) == len(after) == len(perm):
        return False
    moved = [before[axis] for axis in perm]
    channels = moved[1] if perm == to_channels_first(len(perm)) else moved[-1]
    sizes_known = all(isinstance(dim, int) for dim in moved[1:])
    return channels == 1 and sizes_known and moved[1:] == list(after[1:]) != list(before[1:])


def entry_transposes(value: Value) -> list[Node]:
    """The nodes that turn a channels-last input into what a convolution or a pool takes."""
    if value.rank not in (4, 5):
        return []
    readers = (node for node, slot in inputs.downstream(value, _keeps_axes) if slot == 0)
    perm = to_channels_first(value.rank)
    return [node for node in readers if _permutes(node, perm) and feeds_channels_first(node.output)]


def feeds_channels_first(value: Value) -> bool:
    uses = inputs.downstream(value, _keeps_axes)
    return any(node.op in operators.CHANNELS_FIRST and slot == 0 for node, slot in uses)


def exit_transposes(value: Value) -> list[Node]:
    if value.rank not in (4, 5):
        return []
    return [
        node
        for node in _producers(value)
        if _permutes(node, to_channels_last(value.rank))
        if any(each.op in operators.CHANNELS_FIRST for each in _producers(node.input()))
    ]


def _producers(value: Value) -> list[Node]:
    return list(
        dict.fromkeys(v.producer for v in inputs.upstream(value, _keeps_axes) if v.producer)
    )
