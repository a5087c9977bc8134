"""Proves which branch of an If runs, and puts that branch in its place."""

from functools import partial

import numpy as np
from onnx import GraphProto

from onnxdoc.kit import (
    Adapter,
    CannotFixError,
    Context,
    Expr,
    Fact,
    Fix,
    Graph,
    Index,
    Node,
    Patch,
    Propagation,
    Target,
    Value,
    evaluate,
    listing,
    protos,
    rewriting,
)

from .pinning import pin

UNDECIDED = "its condition is not known until the model runs"


def decided_branch(node: Node) -> Graph | None:
    """The branch that constants, ranks and fixed sizes choose, whatever the inputs."""
    if taken := Index.of(node).propagated().taken(node):
        return taken
    condition = evaluate(node.input())
    if condition is None:
        return None
    return node.subgraphs["then_branch" if condition.any() else "else_branch"]


def _only_viable_branch(node: Node, base: Propagation) -> Graph | None:
    """The branch that must run, because the model is certain to fail after the other."""
    viable = []
    for role, graph in node.subgraphs.items():
        trial = base.fork()
        condition = np.full(base.shape(node.input()) or (), role == "then_branch")
        trial.facts[node.input()] = Fact.of(condition)
        if not trial.run(node.graph.nodes[node.position :]).fails(node.graph):
            viable.append(graph)
    return viable[0] if len(viable) == 1 else None


def inlining(node: Node, target: Target | None = None) -> Fix | str:
    """The exact fix, if the branch is proved for every input."""
    if branch := decided_branch(node):
        return Fix.exact("inline the branch that always runs", partial(inline, node, branch))
    if branch := _only_viable_branch(node, Index.of(node).propagated()):
        description = "inline one branch, since the model cannot run after the other"
        return Fix.exact(description, partial(inline, node, branch))
    return UNDECIDED


def deciding(node: Node, context: Context) -> Fix | str:
    """The exact fix, or else the least change to the inputs that decides the If."""
    exact = inlining(node)
    if isinstance(exact, Fix):
        return exact
    ends = {name: zip(each.min, each.max, strict=False) for name, each in context.profile.items()}
    fixed = {name: [low if low == high else None for low, high in ends[name]] for name in ends}
    return _fixing_sizes(node, fixed) or _pinning(node, fixed) or exact


def _fixing_sizes(node: Node, fixed: dict[str, list[int | None]]) -> Fix | None:
    index = Index.of(node)
    if not index.propagated(fixed).taken(node):
        return None
    needed: dict[Value, dict[int, int]] = {}
    for value in index.inputs:
        sizes = fixed.get(value.name, [])
        for axis, (size, dim) in enumerate(zip(sizes, value.shape or (), strict=False)):
            sizes[axis] = None
            if size is None or isinstance(dim, int):
                continue
            if not Propagation(index, fixed).run().taken(node):
                sizes[axis] = needed.setdefault(value, {})[axis] = size
    axes = [(value.name, *each) for value in needed for each in needed[value].items()]
    described = listing(f"axis {axis} of '{name}' at {size}" for name, axis, size in axes)
    return Fix.interface(f"fix {described}, which decides the If", partial(_fix_axes, needed))


def _fix_axes(needed: dict[Value, dict[int, int]], patch: Patch) -> None:
    for value, axes in needed.items():
        dims = enumerate(value.declared_shape or ())
        patch.redeclare(value, shape=[axes.get(axis, dim) for axis, dim in dims])
    patch.adapt(Adapter())


def _pinning(node: Node, fixed: dict[str, list[int | None]]) -> Fix | None:
    """For a switch such as a sample rate, where the profile suits only one setting."""
    branch = _only_viable_branch(node, Index.of(node).propagated(fixed))
    switch = node.input()
    if branch is None:
        return None
    setting = np.array(branch.role == "then_branch")
    if (test := switch.producer) and test.op == "Equal" and setting:
        switch, other = sorted((test.input(0), test.input(1)), key=lambda each: each.is_constant)
        if other.constant is None:
            return None
        setting = other.constant
    if not switch.is_input or switch.size != 1:
        return None
    contents = setting.reshape((1,) * (switch.rank or 0))
    return Fix.interface(
        f"make '{switch.name}' a constant, since the shapes suit only one branch",
        partial(pin, switch, contents),
        flag=f"--pin {switch.name}={int(contents.item()) if contents.dtype == bool else contents.item()}",
    )


def _results(branch: Graph, patch: Patch) -> list[Expr]:
    """Add the branch's nodes to the scope around it."""
    if branch.proto.sparse_initializer:
        raise CannotFixError("the branch holds a sparse constant")
    body = GraphProto()
    body.CopyFrom(branch.proto)
    # Sibling scopes may use the same names, and those would now be shadowed.
    repeated = branch.index.repeated_names
    renames = {name: patch.names.fresh(name) for name in branch.values if name in repeated}
    protos.rename_values(body, renames)
    for tensor in body.initializer:
        tensor.name = renames.get(tensor.name, tensor.name)
    made = patch.inline(GraphProto(node=body.node, initializer=body.initializer))
    return [
        patch.expr(made[renames.get(v.name, v.name)] if v.graph is branch else v, v.dtype)
        for v in branch.outputs
    ]


def inline(node: Node, branch: Graph, root: Patch) -> None:
    patch = root.inside(node.graph)
    for outer, result in zip(node.outputs, _results(branch, patch), strict=True):
        if outer:
            patch.replace(outer, result)


def enclosing_branches(node: Node) -> list[Graph]:
    """Innermost first."""
    return [graph for graph in node.graph.lineage() if graph.owner and graph.owner.op == "If"]


def _both_branches(node: Node, patch: Patch) -> list[Expr]:
    if node.op != "If":
        raise CannotFixError("it is no If")
    branches = [node.subgraphs[role] for role in ("then_branch", "else_branch")]
    for one, other in zip(*(branch.outputs for branch in branches), strict=True):
        if one.shape is None or None in one.shape or one.shape != other.shape:
            raise CannotFixError("its branches may differ in shape")
    condition = patch.expr(node.input()).reshape()
    pairs = zip(*(_results(branch, patch) for branch in branches), strict=True)
    return [
        (condition & a) | (~condition & b) if a.dtype == bool else condition.where(a, b)
        for a, b in pairs
    ]


selecting = rewriting("run both branches, and select", _both_branches)
