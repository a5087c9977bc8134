"""Finds the replacement of a plugin."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from onnxdoc.kit import CannotFixError, Expr, Fix, Node, Patch, Target, rewriting

from .._contract import breaches
from .._settings import Settings

Replace = Callable[[Node, Patch, Settings], Expr | Sequence[Expr]]

_REPLACEMENTS: dict[str, tuple[Replace, str | None]] = {}


def replaces(ops: str, cost: str | None = None) -> Callable[[Replace], Replace]:
    def register(function: Replace) -> Replace:
        _REPLACEMENTS.update(dict.fromkeys(ops.split(), (function, cost)))
        return function

    return register


def replacement(node: Node, target: Target) -> Fix | str:
    name = node.proto.op_type
    if name not in _REPLACEMENTS:
        return "no rule replaces this plugin"
    function, cost = _REPLACEMENTS[name]
    description, faults = f"replace {name} by standard operators", breaches(node)
    if not faults:
        return rewriting(description, partial(_typed, function), cost)(node, target)
    reason = "the node breaks the plugin's contract, so its meaning is not known"
    if any(isinstance(fault.fix, str) for fault in faults):
        return reason
    # The repair goes first, and the node is then looked at anew.
    return replace(Fix.exact(description, partial(_decline, reason), cost=cost), last_resort=True)


def _decline(reason: str, _: Patch) -> None:
    raise CannotFixError(reason)


def _typed(function: Replace, node: Node, patch: Patch) -> list[Expr | None]:
    results = function(node, patch, Settings(node))
    pairs = zip(node.outputs, [results] if isinstance(results, Expr) else results, strict=False)
    return [result.cast(patch.expr(value).dtype) if value else None for value, result in pairs]
