"""Reads the operands of a node that is being lowered."""

from onnxdoc.kit import CannotFixError, Expr, Node, Patch


def in_onnxruntime(ops: str) -> str:
    """Qualify names with onnxruntime's domain."""
    return " ".join(f"com.microsoft.{op}" for op in ops.split())


def operands(node: Node, patch: Patch, count: int) -> list[Expr]:
    return [patch.expr(node.input(slot)) for slot in range(count)]


def optional(node: Node, patch: Patch, slot: int) -> Expr | None:
    value = node.optional_input(slot)
    return patch.expr(value) if value and value.size != 0 else None


def required(node: Node, name: str, slot: int, default: list[int] | None = None) -> list[int]:
    """A parameter that the lowering must know."""
    values: list[int] | None = node.param(name, slot, default)
    if values is None:
        raise CannotFixError(f"its {name} must be constant")
    return values
