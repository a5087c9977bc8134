"""The fix that gives every size that depends on data a bound."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from onnxdoc.kit import (
    LOWERING_OPSET,
    Adapter,
    CannotFixError,
    Context,
    Count,
    Expr,
    Fix,
    Graph,
    Index,
    Node,
    Patch,
    Target,
    Value,
    listing,
    raise_opset,
    rehearsed,
    rewriting,
    symbols,
)

from .limits import upper_bound
from .outputs import pad_outputs
from .rows import Padded
from .scope import Scope
from .selecting import top
from .walk import Walk

_BOUND = "give each size that depends on data its upper bound"
_COST = "the work is done for every slot, whether it holds a row or not"
_EVERY_BOX = "; the NMS takes a step for each box, unless --max-detections limits it"


class _Outcome(NamedTuple):
    rewritten: set[str]
    counts: list[Count]
    is_capped: bool
    is_uncapped: bool


# Several rules offer this fix, and a rehearsal writes out the whole post-processing.
_REHEARSALS: WeakKeyDictionary[Graph, dict[Hashable, _Outcome | str]] = WeakKeyDictionary()


def scope_of(node: Node) -> Graph:
    """The branches of an If are written out into the scope around it."""
    return next(g for g in node.graph.lineage() if not g.owner or g.owner.op != "If")


def bounding(nodes: Sequence[Node], context: Context) -> Fix | str:
    """For some nodes of one scope. It rewrites all others of their kind there too."""
    graph, cap = scope_of(nodes[0]), context.requests.get("max_detections")
    if graph.index.opset < LOWERING_OPSET:
        fix = Fix.exact("raise the opset, so that the sizes can be bounded", raise_opset)
        return rehearsed(fix, nodes[0], context.target)
    known = _REHEARSALS.setdefault(graph, {})
    if (key := (context.target.name, cap)) not in known:
        known[key] = _rehearsal(nodes[0], cap, context.target)
    if isinstance(outcome := known[key], str):
        return outcome
    if not outcome.rewritten.issuperset(node.output.name for node in nodes):
        return "its size follows the inputs, and the graph gives it no bound"
    rewrite = partial(_bound, graph, cap)
    cost = _COST + _EVERY_BOX * outcome.is_uncapped
    if not (outcome.counts or outcome.is_capped):
        return Fix.exact(_BOUND, rewrite, cost=cost)
    description = "; ".join(map(_described, outcome.counts)) or _BOUND
    if outcome.is_capped:
        description += f"; rows after the first {cap} are dropped"
    elif cap:
        description += "; the graph has its own limit, so --max-detections is not used"
    return Fix.interface(description, rewrite, cost=cost, requested=bool(cap))


def _rehearsal(node: Node, cap: int | None, target: Target) -> _Outcome | str:
    found: list[_Outcome] = []
    trial = Fix.exact(_BOUND, lambda patch: found.append(_bound(scope_of(node), cap, patch)))
    return reason if isinstance(reason := rehearsed(trial, node, target), str) else found[0]


def _described(count: Count) -> str:
    names = listing(dict.fromkeys(repr(name) for name, _ in count.axes))
    rows = f"{count.most} rows" if count.most else "the most rows that the input's size allows"
    return f"pad {names} to {rows}, and return the number of real ones as '{count.name}'"


def _bound(graph: Graph, cap: int | None, root: Patch) -> _Outcome:
    scope = Scope(graph, root.inside(graph), cap)
    walk = Walk(scope)
    walk.run(graph)
    counts = pad_outputs(scope)
    if scope.is_capped and not counts:
        root.adapt(Adapter())
    names = {node.output.name for node in walk.visited}
    return _Outcome(names, counts, scope.is_capped, scope.is_uncapped)


def fixing_k(node: Node, context: Context) -> Fix | str:
    """Outputs of a fixed size are better, and failing that the TopK alone is padded."""
    origins = symbols.origins(Index.of(node).propagated()[node.output].shape or ())
    if context.allow_interface_change and any(isinstance(each, Value) for each in origins):
        fix = bounding([node], context)
        if isinstance(fix, Fix):
            return fix
    offer = rewriting("take as many places as K can be, and cut them to K", _cut_to_k)
    return offer(node, context.target)


def _cut_to_k(node: Node, patch: Patch) -> list[Expr]:
    x, most = patch.expr(node.input()), upper_bound(node.input(1))
    if not most:
        raise CannotFixError("it depends on the inputs, and the graph gives it no bound")
    axis, count = node.attr("axis", -1) % x.rank, patch.expr(node.input(1))
    results = top(Padded(x), axis, most, bool(node.attr("largest", 1)), patch)
    return [each.slice(axis, 0, count) for each in results]
