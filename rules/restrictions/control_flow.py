"""Recurrent operators, loops and branches."""

from onnx import GraphProto

from onnxdoc.kit import Expr, Node, Patch, Restriction, Value, Versions, constant_sources, rewriting

from .._shared.branches import inlining
from .._shared.sources import TABLES
from .._shared.trip_count import COUNTER, counting, lacks_trip_count

_STEPS = "float[3,1,2] x"
_BRANCHES = """float[1,3] x, bool c : s = If(c) <then_branch = a () => (r1) { r1 = Relu(x) },
    else_branch = b () => (r2) { r2 = Neg(x) }> y = ReduceMax<keepdims=0>(s)"""


def _directions_differ(node: Node) -> bool:
    lists = [node.attr(name, []) for name in ("activations", "activation_alpha", "activation_beta")]
    differ = any(each[: len(each) // 2] != each[len(each) // 2 :] for each in lists[:1])
    differ |= any(len(e) % 2 == 0 and e[: len(e) // 2] != e[len(e) // 2 :] for e in lists[1:])
    return differ and node.attr("direction") == "bidirectional"


def _shared_outputs(node: Node) -> list[Value]:
    """The results of the else branch that have a namesake in the other."""
    taken = {value.name for value in node.subgraphs["then_branch"].outputs}
    return [value for value in node.subgraphs["else_branch"].outputs if value.name in taken]


def _rename_outputs(node: Node, patch: Patch) -> list[Expr]:
    branch = GraphProto()
    branch.CopyFrom(node.attr("else_branch"))
    shared = {value.name for value in _shared_outputs(node)}
    for output in branch.output:
        if output.name in shared:
            source, output.name = output.name, patch.names.fresh(output.name)
            branch.node.add(op_type="Identity", input=[source], output=[output.name])
    return patch.copy(node, else_branch=branch)


def _sizes_differ(node: Node) -> bool:
    pairs = zip(*(graph.outputs for graph in node.subgraphs.values()), strict=False)
    return not node.input().is_literal and any(
        isinstance(a, int) and isinstance(b, int) and a != b and 1 not in (a, b)
        for one, other in pairs
        for a, b in zip(one.shape or (), other.shape or (), strict=False)
    )


RULES = [
    Restriction(
        "recurrent-directions",
        "GRU LSTM RNN",
        Versions(),
        "refuses {op} whose two directions have different activations",
        _directions_differ,
        f"{_STEPS} <float[2,4,2] w, float[2,4,4] r> : "
        'y = RNN<hidden_size=4, direction="bidirectional", activations=["Relu", "Tanh"]>(x, w, r)',
        "Export each direction as a node of its own.",
        ("Relu", "Tanh"),
    ),
    Restriction(
        "lstm-input-forget",
        "LSTM",
        Versions(),
        "refuses {op} with input_forget",
        lambda node: node.attr("input_forget"),
        f"{_STEPS} <float[1,16,2] w, float[1,16,4] r> : "
        "y = LSTM<hidden_size=4, input_forget=1>(x, w, r)",
        "Export the coupled gates as weights of an ordinary LSTM.",
        ("forget=1", "forget=0"),
    ),
    Restriction(
        "loop-without-trip-count",
        "Loop",
        Versions("11.0"),
        "refuses a {op} with a scan output and no trip count",
        lacks_trip_count,
        COUNTER.replace("Loop(n,", 'Loop("",'),
        counting,
        ('Loop("",', "Loop(n,"),
    ),
    Restriction(
        "computed-condition",
        "If",
        Versions(before="8.0"),
        "takes {op} only with a constant condition",
        lambda node: constant_sources(node.input()) is None,
        _BRANCHES,
        inlining,
    ),
    Restriction(
        "branch-output-names",
        "If",
        Versions("8.0", before="8.4"),
        "refuses {op} whose branches return the same name",
        lambda node: not node.input().is_literal and _shared_outputs(node),
        _BRANCHES.replace("r2", "r1"),
        rewriting("rename one branch's outputs", _rename_outputs),
    ),
    Restriction(
        "branch-sizes",
        "If",
        Versions("8.0", before="9.0"),
        "refuses {op} whose branches' sizes do not broadcast",
        _sizes_differ,
        _BRANCHES.replace("Neg(x)", "Concat<axis=1>(x, x)"),
        inlining,
        ("Concat<axis=1>(x, x)", "Neg(x)"),
        source=TABLES,
    ),
]
