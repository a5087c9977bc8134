from functools import partial

from onnx import GraphProto

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Graph,
    Node,
    Patch,
    Rule,
    Value,
    Versions,
    protos,
)

from .._shared.branches import enclosing_branches

_BRANCH = """
    branch (float[3,1,2] x, bool c) => (float[3,1,2] y) <int64 n = {2}, bool on = {1}, float[1,2,2] w> {
        y = If(c) <then_branch = a () => (r) { %s }, else_branch = b () => (q) { q = Neg(x) }>
    }"""
_LOOP = """%s = Loop(n, on, x) <body = step (int64 i, bool go, float[3,1,2] s)
    => (bool more, float[3,1,2] next%s) { %s next = Add(s, p) }>"""


class UnusedInBranch(Rule):
    """Inside an If, a loop computes something that nothing reads.

    That is a scan output, or the full output of an LSTM, beside a last state that is read; or a whole
    loop, part of whose body does not change from step to step; or an If on a condition computed there.
    The builder then loses track of its scopes.
    """

    id = "unused-in-branch"
    versions = Versions.RTX
    source = "real builds"
    ops = ("GRU", "If", "LSTM", "Loop", "RNN", "Scan")

    def check(self, node: Node, context: Context) -> Findings:
        owners = (branch.owner for branch in enclosing_branches(node))
        if not node.graph.is_parsed or all(owner and owner.input().is_literal for owner in owners):
            return
        if _unused_scans(node) or _is_unused_with_invariants(node):
            yield self.error(
                node,
                f"{context.target.title} fails on a {node.op} inside an If that computes "
                "something unused.",
                "Remove what nothing reads.",
                Fix.exact("drop what nothing reads", partial(_prune, node)),
            )

    flagged = (
        Example(_BRANCH % "all, last = RNN<hidden_size=2>(x, w, w) r = Add(last, x)"),
        Example(
            _BRANCH % (_LOOP % ("r, all", ", float[3,1,2] p", "more = Identity(go) p = Cos(s)"))
        ),
        Example(_BRANCH % (_LOOP % ("t", "", "more = Identity(go) p = Cos(x)") + " r = Relu(x)")),
        Example(
            _BRANCH
            % """other = Not(c) r = Relu(x) unused = If(other)
            <then_branch = f () => (g) { g = Sin(x) }, else_branch = h () => (k) { k = Cos(x) }>"""
        ),
    )
    near_misses = (Example(_BRANCH % (_LOOP % ("r", "", "more = Identity(go) p = Cos(x)"))),)


def _scans(node: Node) -> list[Value | None]:
    if not node.subgraphs:
        return node.outputs[:1]
    return node.outputs[len(node.inputs) - node.attr("num_scan_inputs", 2) :]


def _unused_scans(node: Node) -> list[Value]:
    if node.op == "If":
        return []
    unused = [value for value in _scans(node) if value and value not in node.graph.index.live]
    return unused if node.is_live else []


def _is_unused_with_invariants(node: Node) -> bool:
    if node.op == "If":
        return not node.is_live and node.input().graph is node.graph and not node.input().is_literal
    if node.is_live or not (body := node.subgraphs.get("body")):
        return False
    operands = ([v for v in inner.inputs if v and not v.is_literal] for inner in body.nodes)
    return any(each and all(value.graph is not body for value in each) for each in operands)


def _discard_unused(graph: Graph, patch: Patch) -> None:
    for node in graph.nodes:
        if node.is_unused:
            patch.discard(node)


def _prune(node: Node, patch: Patch) -> None:
    _discard_unused(node.graph, patch)
    if not node.is_live:
        return
    dropped = _unused_scans(node)
    if not node.subgraphs:
        for old, new in zip(
            node.outputs[1:], patch.copy(node, {}, [None, *node.outputs[1:]])[1:], strict=True
        ):
            if old:
                patch.replace(old, new)
        return
    body, kept = GraphProto(), [value for value in node.outputs if value not in dropped]
    body.CopyFrom(node.subgraphs["body"].proto)
    returned = [*body.output[: node.op == "Loop"]]
    pairs = zip(body.output[len(returned) :], node.outputs, strict=False)
    protos.replace_items(body.output, returned + [info for info, v in pairs if v not in dropped])
    protos.prune(body)
    options = {
        name: [x for x, v in zip(given, _scans(node), strict=False) if v not in dropped] or None
        for name in ("scan_output_axes", "scan_output_directions")
        if (given := node.attr(name))
    }
    for old, new in zip(kept, patch.copy(node, {}, kept, body=body, **options), strict=True):
        if old:
            patch.replace(old, new)
