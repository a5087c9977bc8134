"""Recognises a computation that an exporter wrote twice."""

from collections.abc import Hashable

from onnxdoc.kit import Value, operators


def identity(value: Value, depth: int = 3) -> Hashable:
    """Equal for two values that are computed in the same way."""
    node = value.producer
    if value.is_literal and value.size == 1 and value.constant is not None:
        return str(value.dtype), value.shape, value.constant.item()
    if node is None or not depth or node.op in operators.RANDOM or len(node.outputs) > 1:
        return value
    attributes = tuple(each.SerializeToString() for each in node.proto.attribute)
    return node.op, attributes, *(each and identity(each, depth - 1) for each in node.inputs)
