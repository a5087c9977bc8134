"""Questions about values that several families ask."""

from collections.abc import Container

from onnxdoc.kit import Node, Value, protos


def has_type(value: Value | None, *names: str) -> bool:
    return value is not None and protos.type_name(value.dtype) in names


def is_integer(node: Node, slot: int = 0) -> bool:
    return has_type(node.optional_input(slot), "int32", "int64")


def is_used(value: Value | None) -> bool:
    return value is not None and bool(value.uses or value.is_output)


def passed_on(value: Value, through: Container[str] = ("Identity",)) -> Value:
    """The value that these operators hand on as this one."""
    while value.producer and value.producer.op in through:
        value = value.producer.input()
    return value


def before_casts(value: Value) -> Value:
    return passed_on(value, ("Cast", "CastLike", "Identity"))
