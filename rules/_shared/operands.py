"""Reads the operands of a node that is being lowered."""

import numpy.typing as npt

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, Value, protos


def in_onnxruntime(ops: str) -> str:
    """Qualify names with onnxruntime's domain."""
    return " ".join(f"com.microsoft.{op}" for op in ops.split())


def operands(node: Node, patch: Patch, count: int | None = None) -> list[Expr]:
    """The first `count` inputs, or all of them."""
    return [patch.expr(node.input(slot)) for slot in range(count or len(node.inputs))]


def optional(node: Node, patch: Patch, slot: int) -> Expr | None:
    value = node.optional_input(slot)
    return patch.expr(value) if value and value.size != 0 else None


def or_zero(node: Node, patch: Patch, slot: int) -> Expr | int:
    """An optional input that is added to something. Adding 0 builds no node."""
    return 0 if (x := optional(node, patch, slot)) is None else x


def required(node: Node, name: str, slot: int, default: list[int] | None = None) -> list[int]:
    """A parameter that the lowering must know."""
    values: list[int] | None = node.param(name, slot, default)
    if values is None:
        raise CannotFixError(f"its {name} must be constant")
    return values


def scalar(x: Expr) -> Expr:
    """A tensor of one element, with rank 0."""
    return x if x.shape == () else x.reshape()


def cast_value(value: Value, dtype: npt.DTypeLike, root: Patch) -> Expr:
    """A constant of any size is converted at once, and anything else in the scope that makes it."""
    patch, constant = root.inside(value.graph), value.constant
    if constant is not None:
        return patch.expr(constant.astype(dtype))
    # Not `cast`, which trusts the value's type; an earlier repair may have changed that.
    return patch.expr(value).op("Cast", dtype=dtype, to=protos.onnx_type(dtype))
