"""Finds the lowering of an operator: one written here, or else its ONNX function body."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from onnxdoc.kit import (
    CannotFixError,
    Expr,
    Fix,
    Node,
    Operand,
    Patch,
    Target,
    rehearsed,
    signatures,
)

from .function_body import expand_body, has_body
from .opset_up import LOWERING_OPSET, raise_opset

# Returns what computes the node's outputs, in order; None leaves one alone.
Lower = Callable[[Node, Patch], Expr | Sequence[Operand] | None]
Cost = str | Callable[[Node], str | None] | None


@dataclass(frozen=True)
class _Lowering:
    lower: Lower
    cost: Cost = None


_LOWERINGS: dict[str, _Lowering] = {}


@cache
def _load() -> None:
    """Each module of this package registers its lowerings. Most models need none."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f".{module.name}", __package__)


signatures.defer(_load)


def lowers(ops: str, cost: Cost = None) -> Callable[[Lower], Lower]:
    def register(function: Lower) -> Lower:
        _LOWERINGS.update(dict.fromkeys(ops.split(), _Lowering(function, cost)))
        return function

    return register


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


def _can_lower(op: str, opset: int) -> bool:
    _load()
    return op in _LOWERINGS or has_body(op, opset)


def _lowering_of(node: Node) -> _Lowering:
    return _LOWERINGS.get(node.op) or _Lowering(partial(expand_body, can_lower=_can_lower))


def _apply(function: Lower, node: Node, patch: Patch) -> None:
    for dtype in (value.dtype for value in node.inputs if value):
        if str(dtype) in ("uint32", "uint64", "object"):
            raise CannotFixError("TensorRT lacks the type of its operands")
    results = function(node, patch)
    listed = [results] if isinstance(results, Expr) else results or ()
    for value, result in zip(node.outputs, listed, strict=False):
        if value and result is not None:
            patch.replace(value, result)


def _apply_or_raise_opset(function: Lower, node: Node, patch: Patch) -> None:
    if patch.opset < LOWERING_OPSET:
        raise_opset(patch)
    else:
        _apply(function, node, patch.inside(node.graph))


def lower(node: Node, patch: Patch) -> None:
    """Lower a node as part of a larger fix."""
    if not _can_lower(node.op, patch.opset):
        raise CannotFixError(f"no rule rewrites {node.op}")
    _apply_or_raise_opset(_lowering_of(node).lower, node, patch)


def rewriting(
    description: str, function: Lower, cost: str | None = None
) -> Callable[[Node, Target], Fix | str]:
    """A fix that replaces a node's outputs with what the function returns."""

    def offer(node: Node, target: Target) -> Fix | str:
        fix = Fix.exact(description, partial(_apply_or_raise_opset, function, node), cost=cost)
        return rehearsed(fix, node, target)

    return offer


def lowering_fix(node: Node, target: Target) -> Fix | str:
    if not _can_lower(node.op, node.graph.index.opset):
        return "no rule rewrites this operator"
    found = _lowering_of(node)
    cost = found.cost(node) if callable(found.cost) else found.cost
    return rewriting(f"express {node.op} in other operators", found.lower, cost)(node, target)


def foreign_names() -> set[str]:
    """The operators of other domains that have a lowering, as a log names them."""
    _load()
    return {op.rpartition(".")[2] for op in _LOWERINGS if "." in op}
