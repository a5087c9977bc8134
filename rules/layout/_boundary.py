"""Recognises channels-last inputs and outputs by the transposes next to them."""

from collections.abc import Callable, Iterator

from onnxdoc.kit import Node, Value, inputs, operators

from ._flips import Perm, inverse, perm_of, to_channels_first

_KEEPS_AXES = (
    operators.UNARY
    | operators.BROADCASTING
    | operators.names("Concat DequantizeLinear LogSoftmax Pad QuantizeLinear Resize Slice Softmax")
    | operators.names("Split Tile Upsample")
)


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
    return [
        node
        for node, slot in inputs.downstream(value, _keeps_axes)
        if slot == 0 and _permutes(node, to_channels_first(value.rank))
        if feeds_channels_first(node.output)
    ]


def feeds_channels_first(value: Value) -> bool:
    return any(
        node.op in operators.CHANNELS_FIRST and slot == 0
        for node, slot in inputs.downstream(value, _keeps_axes)
    )


def exit_transposes(value: Value) -> list[Node]:
    if value.rank not in (4, 5):
        return []
    return [
        node
        for node in _upstream(value, _keeps_axes)
        if _permutes(node, inverse(to_channels_first(value.rank)))
        if any(each.op in operators.CHANNELS_FIRST for each in _upstream(node.input(), _keeps_axes))
    ]


def _upstream(start: Value, passes: Callable[[Node, int], bool]) -> Iterator[Node]:
    seen, pending = set(), [start]
    while pending:
        node = pending.pop().producer
        if node and node not in seen:
            seen.add(node)
            yield node
            pending += [v for slot, v in enumerate(node.inputs) if v and passes(node, slot)]
