"""Recurrent operators, loops and branches."""

from itertools import takewhile

from onnx import GraphProto

from onnxdoc.kit import (
    Expr,
    Graph,
    Node,
    Patch,
    Restriction,
    Value,
    Versions,
    constant_sources,
    protos,
    rewriting,
    static,
)

from .._shared.branches import inlining
from .._shared.conditions import is_used, passed_on
from .._shared.loop_counter import COUNTING, counter_of, own_counter
from .._shared.sources import TABLES
from .._shared.trip_count import COUNTER, NO_LIMIT, counting, lacks_trip_count

_RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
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


def _captured_results(node: Node) -> list[Value]:
    """Its results that are the direct output of a loop, and that another loop's body reads."""
    results = node.results if node.subgraphs else filter(None, node.outputs[:1])
    return [
        value
        for value in results
        if any(_varies_in_a_loop_below(user, node.graph) for user in value.consumers)
    ]


def _varies_in_a_loop_below(node: Node, scope: Graph) -> bool:
    inner = list(takewhile(lambda graph: graph is not scope, node.graph.lineage()))
    varies = any(value and value.graph in inner and not value.is_literal for value in node.inputs)
    is_in_loop = any(graph.owner and graph.owner.op != "If" for graph in inner)
    return is_in_loop and varies and not node.subgraphs and node.is_live


def _behind_identity(node: Node, patch: Patch) -> list[Expr]:
    return [each.op("Identity") for each in patch.copy(node)]


def _stacks_without_reading(node: Node) -> bool:
    """Whether it has an unusual scan output, and no result depends on what it scans."""
    options = (node.attr(f"scan_output_{each}", []) for each in ("axes", "directions"))
    body = node.subgraphs["body"]
    if not any(map(any, options)):
        return False
    names = {v.name for v in body.inputs[len(body.inputs) - node.attr("num_scan_inputs") :]}
    for inner in body.nodes:
        if inner.op not in ("Shape", "Size") and names.intersection(protos.reads(inner.proto)):
            names.update(inner.proto.output)
    return names.isdisjoint(value.name for value in body.outputs)


def _reshapes_a_scan_back(node: Node) -> bool:
    source = passed_on(node.input(), _RESHAPES)
    loop = source.producer
    if loop is None or loop.op != "Loop" or loop.outputs.index(source) < len(loop.inputs) - 2:
        return False
    return (
        node.output.is_output
        and static(source.shape) is not None
        and source.shape == node.output.shape
    )


def _as_scanned(node: Node, patch: Patch) -> Expr:
    return patch.expr(passed_on(node.input(), _RESHAPES))


def _is_endless_and_counts(node: Node) -> bool:
    trips = node.optional_input(0)
    is_endless = trips and trips.is_literal and max(node.param("M", 0)) >= NO_LIMIT
    return bool(is_endless) and is_used(counter_of(node))


def _loop(step: str, scans: str = "") -> str:
    body = f"(int64 i, bool go, float[2,3] a) => (bool more, float[2,3] next{scans})"
    return f"Loop(n, on, x) <body = b {body} {{ more = Identity(go) {step} }}>"


RULES = [
    Restriction(
        "loop-reads-loop",
        "GRU LSTM Loop RNN Scan",
        Versions.RTX,
        "fails when a loop's body reads the result of {op} from outside",
        _captured_results,
        "float[2,3] x <int64 n = {2}, bool on = {1}, int64[1] flat = {6}> : "
        f"t = {_loop('next = Sin(a)')} u = {_loop('next = Max(a, t)')} y = Reshape(u, flat)",
        rewriting("put an Identity in between", _behind_identity),
        ("Max(a, t)", "Max(a, x)"),
    ),
    Restriction(
        "reshaped-scan-output",
        "Reshape",
        Versions.RTX,
        "fails when {op} gives a Loop's scan output its own shape again",
        _reshapes_a_scan_back,
        "float[2,3] x <int64 n = {2}, bool on = {1}> : "
        f"last, all = {_loop('next = Sin(a) step = Identity(next)', ', float[2,3] step')} "
        "sizes = Shape(all) flat = Flatten(all) y = Reshape(flat, sizes)",
        rewriting("leave the reshapes out", _as_scanned),
        ("Reshape(flat, sizes)", "Relu(flat)"),
    ),
    Restriction(
        "scan-without-reading",
        "Scan",
        Versions.RTX,
        "fails on {op} that ignores what it scans, and stacks in reverse or along a later axis",
        _stacks_without_reading,
        "float[3] z, float[4,3] x : y, y2 = Scan(z, x) <num_scan_inputs=1, scan_output_axes=[1], "
        "body = b (float[3] s, float[3] item) => (float[3] t, float[3] u) { t = Sin(s) u = Cos(s) }>",
        fine=("Cos(s)", "Cos(item)"),
    ),
    Restriction(
        "recurrent-directions",
        "GRU LSTM RNN",
        Versions(),
        "refuses {op} whose two directions have different activations",
        _directions_differ,
        f"{_STEPS} <float[2,4,2] w, float[2,4,4] r> : "
        'y = RNN<hidden_size=4, direction="bidirectional", activations=["Relu", "Tanh"]>(x, w, r)',
        fine=("Relu", "Tanh"),
    ),
    Restriction(
        "lstm-input-forget",
        "LSTM",
        Versions(),
        "refuses {op} with input_forget",
        lambda node: node.attr("input_forget"),
        f"{_STEPS} <float[1,16,2] w, float[1,16,4] r> : "
        "y = LSTM<hidden_size=4, input_forget=1>(x, w, r)",
        fine=("forget=1", "forget=0"),
    ),
    Restriction(
        "affine-activation",
        "GRU LSTM RNN",
        Versions(),
        "does not know the activation Affine in {op}",
        lambda node: b"Affine" in node.attr("activations", []),
        f"{_STEPS} <float[1,4,2] w, float[1,4,4] r> : y = RNN<hidden_size=4, "
        'activations=["Affine"], activation_alpha=[0.5], activation_beta=[0.1]>(x, w, r)',
        fine=("Affine", "HardSigmoid"),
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
        "loop-counter-missing",
        "Loop",
        Versions("8.0"),
        "has no counter in a {op} with no trip count, and refuses a body that reads it",
        lambda node: not node.optional_input(0) and is_used(counter_of(node)),
        COUNTING.replace("Loop(n,", 'Loop("",'),
        own_counter,
        ('Loop("",', "Loop(last,"),
    ),
    Restriction(
        "endless-loop-counter",
        "Loop",
        Versions("8.5"),
        "has no counter in a {op} whose trip count is 2^31 - 1 or more, as a while loop is exported, "
        "and refuses a body that reads it",
        _is_endless_and_counts,
        COUNTING.replace("n = {4}", "n = {9223372036854775807}"),
        own_counter,
        ("9223372036854775807", "4"),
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
