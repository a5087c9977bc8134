"""Tests of values that the tables of restrictions and misreads share."""

from onnxdoc.kit import Node, Value, protos


def has_type(value: Value | None, *names: str) -> bool:
    return value is not None and protos.type_name(value.dtype) in names


def is_integer(node: Node, slot: int = 0) -> bool:
    return has_type(node.optional_input(slot), "int32", "int64")


def is_used(value: Value | None) -> bool:
    return value is not None and bool(value.uses or value.is_output)


def inputs_behind(start: Value) -> list[Value]:
    """The inputs whose contents, as opposed to sizes, the value follows."""
    seen, pending = {start}, [start]
    while pending:
        node = pending.pop().producer
        if node and node.op not in ("Shape", "Size"):
            fresh = set(filter(None, node.inputs)) - seen
            seen |= fresh
            pending += fresh
    return [value for value in seen if value.is_input]
