"""Finds the lowering of an operator: one that rules registered, or else its ONNX function body."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from onnxdoc.analysis.shape_functions import load_deferred
from onnxdoc.diagnosis.finding import Fix
from onnxdoc.errors import CannotFixError
from onnxdoc.graph.index import GraphIndex, Node
from onnxdoc.protos import type_name
from onnxdoc.surgery.expression import Expr
from onnxdoc.surgery.function_body import expand_body, has_body
from onnxdoc.surgery.opset import LOWERING_OPSET, raise_opset
from onnxdoc.surgery.patch import Patch, rehearsed
from onnxdoc.surgery.scratch import Operand
from onnxdoc.target.target import MISSING_TYPES, Target

# Returns what computes the node's outputs, in order; None leaves one alone.
Lower = Callable[[Node, Patch], Expr | Sequence[Operand] | None]
_L = TypeVar("_L", bound=Lower)
Cost = str | Callable[[Node], str | None] | None


class _Lowering(NamedTuple):
    lower: Lower
    cost: Cost = None


_LOWERINGS: dict[str, _Lowering] = {}
# Once so many like nodes of a model have rehearsed a fix, the rest are taken to pass too.
_REHEARSALS = 64
_PASSED: WeakKeyDictionary[GraphIndex, Counter[Hashable]] = WeakKeyDictionary()


def lowers(ops: str, cost: Cost = None) -> Callable[[_L], _L]:
    """Register a function that returns what computes a node's outputs, from other operators."""

    def register(function: _L) -> _L:
        _LOWERINGS.update(dict.fromkeys(ops.split(), _Lowering(function, cost)))
        return function

    return register


def _can_lower(op: str, opset: int) -> bool:
    load_deferred()
    return op in _LOWERINGS or has_body(op, opset)


def _registered(node: Node) -> _Lowering | None:
    """The domain '*' stands for any, since TensorRT finds a plugin whatever its domain."""
    load_deferred()
    return _LOWERINGS.get(node.op) or _LOWERINGS.get(f"*.{node.proto.op_type}")


def _lowering_of(node: Node) -> _Lowering:
    return _registered(node) or _Lowering(partial(expand_body, can_lower=_can_lower))


def _apply(function: Lower, node: Node, patch: Patch) -> None:
    if any(type_name(value.dtype) in MISSING_TYPES for value in node.inputs if value):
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
    if not (_registered(node) or has_body(node.op, patch.opset)):
        raise CannotFixError(f"no rule rewrites {node.op}")
    _apply_or_raise_opset(_lowering_of(node).lower, node, patch)


def rewriting(
    description: str, function: Lower, cost: str | None = None
) -> Callable[[Node, Target], Fix | str]:
    """A fix that replaces a node's outputs with what the function returns."""

    def offer(node: Node, target: Target) -> Fix | str:
        fix = Fix.exact(description, partial(_apply_or_raise_opset, function, node), cost=cost)
        index = node.graph.index
        if len(index.by_op[node.op]) <= _REHEARSALS or node.subgraphs:
            return rehearsed(fix, node, target)
        passed, kind = _PASSED.setdefault(index, Counter()), (description, target.name, _kind(node))
        found = fix if passed[kind] >= _REHEARSALS else rehearsed(fix, node, target)
        passed[kind] += found is fix
        return found

    return offer


def _kind(node: Node) -> Hashable:
    operands = (v and (v.dtype, v.shape, v.is_literal) for v in node.inputs)
    return *operands, *(each.SerializeToString() for each in node.proto.attribute)


def lowering_fix(node: Node, target: Target) -> Fix | str:
    """The fix that lowers the node, or the reason that there is none."""
    if not (_registered(node) or has_body(node.op, node.graph.index.opset)):
        return "no rule rewrites this operator"
    found = _lowering_of(node)
    cost = found.cost(node) if callable(found.cost) else found.cost
    return rewriting(f"express {node.op} in other operators", found.lower, cost)(node, target)


def function_body_fix(node: Node, target: Target) -> Fix | str:
    """ONNX's own definition of the operator, where a registered lowering would be used instead."""
    if not (_registered(node) and has_body(node.op, node.graph.index.opset)):
        return "it has no function body besides its lowering"
    expand = partial(expand_body, can_lower=_can_lower)
    return rewriting(f"expand {node.op} by its ONNX definition", expand)(node, target)


def lowered_operators() -> set[str]:
    """The operators of other domains that have a lowering, without their domain."""
    load_deferred()
    return {op.rpartition(".")[2] for op in _LOWERINGS if "." in op}
