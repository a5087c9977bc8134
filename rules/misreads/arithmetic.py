"""Operators that TensorRT computes in its own way."""

from onnxdoc.kit import (
    Expr,
    Misread,
    Node,
    Patch,
    Severity,
    Versions,
    is_float,
    never_stops,
    operators,
    rewriting,
)

from .._shared.conditions import has_type, is_integer
from .._shared.sources import HEADERS, TABLES
from .._shared.trip_count import COUNTER, counting, lacks_trip_count, scans

_BOXES = "float[1,6,4] boxes, float[1,2,6] scores <int64[1] n = {3}> : y = NonMaxSuppression(boxes, scores, n)"


def _with_abs(node: Node, patch: Patch) -> list[Expr]:
    return patch.copy(node, {0: abs(patch.expr(node.input()))})


def _may_be_negative(node: Node) -> bool:
    source = node.input().producer
    return node.attr("p", 2) % 2 == 1 and not (source and source.op in ("Abs", "Relu", "Sigmoid"))


def _from_the_start(node: Node, patch: Patch) -> list[Expr]:
    indices, size = patch.expr(node.input(1)), patch.expr(node.input()).size(node.attr("axis", 0))
    shift = (indices < 0).cast(indices.dtype) * size.squeeze(0).cast(indices.dtype)
    return patch.copy(node, {1: indices + shift})


def _has_negative_indices(node: Node) -> bool:
    indices = node.graph.index.folded(node.input(1))
    return indices is not None and bool((indices < 0).any())


def _may_stop_early(node: Node) -> bool:
    if not scans(node) or lacks_trip_count(node) or not node.optional_input(1):
        return False
    return not never_stops(node.subgraphs["body"])


def _may_overflow_uint8(node: Node) -> bool:
    source = node.input().producer
    # A Sub is how the integer rules end a wrap-around.
    bounded = source is not None and source.op in ("Clip", "Max", "Min", "Sub")
    return has_type(node.output, "uint8") and is_float(node.input().dtype) and not bounded


def _differs_by_axis(node: Node) -> bool:
    return any(len(set(node.attr(name, [])[:2])) > 1 for name in ("strides", "pads", "dilations"))


def _only_marks_boxes(nms: Node) -> bool:
    """Whether its rows are only scattered, so that their order does not matter."""
    users = nms.output.consumers
    marks = len(users) == 1 and "ScatterND" in {each.op for each in users[0].output.consumers}
    return marks and not nms.output.is_output and nms.optional_input(4) is not None


RULES = [
    Misread(
        "signed-lp-pool",
        "GlobalLpPool",
        Versions(inferred="rtx"),
        "takes no absolute value in {op} with an odd p",
        _may_be_negative,
        "float[1,2,3,3] x : y = GlobalLpPool<p=1>(x)",
        rewriting("take Abs first", _with_abs),
        ("p=1", "p=2"),
    ),
    Misread(
        "half-mean",
        "Mean",
        Versions("10.1", inferred="rtx"),
        "divides by a wrong constant in a 16-bit {op}",
        lambda node: has_type(node.input(), "float16", "bfloat16"),
        "float16[4] x, float16[4] z : y = Mean(x, z)",
        fine=("float16", "float"),
    ),
    Misread(
        "negative-gather-index",
        "Gather",
        Versions("8.0", before="8.2"),
        "does not support negative indices in {op}",
        _has_negative_indices,
        "float[N,3] x <int64 at = {-1}> : y = Gather(x, at)",
        rewriting("count from the start", _from_the_start),
        source=TABLES,
    ),
    Misread(
        "rounded-arg-extreme",
        "ArgMax ArgMin",
        Versions("8.6", before="9.0"),
        "compares integers as FP32 in {op}, which rounds large ones",
        is_integer,
        "int32[3,4] x : y = ArgMax(x)",
        severity=Severity.WARNING,
    ),
    Misread(
        "rounded-topk",
        "TopK",
        Versions("8.6", before="9.0"),
        "compares integers as FP32 in {op}, which rounds large ones",
        is_integer,
        "int32[6] x <int64[1] k = {2}> : y, y2 = TopK(x, k)",
        "Keep the values below 2^24.",
        severity=Severity.WARNING,
    ),
    Misread(
        "swapped-deform-conv",
        "DeformConv",
        Versions("10.1", before="10.2"),
        "seems to swap the height and width of strides, pads and dilations in {op}",
        _differs_by_axis,
        "float[1,2,5,4] x, float[1,8,2,3] at <float[3,2,2,2] w> : "
        "y = DeformConv<strides=[2,1]>(x, w, at)",
        fine=("[2,1]", "[2,2]"),
        opset=19,
        severity=Severity.WARNING,
    ),
    Misread(
        "padded-nms",
        "NonMaxSuppression",
        Versions("8.0", before="8.5"),
        "pads the result of {op} to a fixed size, and caps each image across all classes",
        lambda node: True,
        _BOXES,
        "Expect repeated rows, or use EfficientNMS_TRT, which returns a count.",
        lifted_in="trt-8.5",
    ),
    Misread(
        "nms-order",
        "NonMaxSuppression",
        Versions("8.5", confirmed="10.3", inferred="rtx"),
        "orders the result of {op} by score, keeps the best 5000 boxes, "
        "and drops scores of 0 or less by default",
        lambda node: not _only_marks_boxes(node),
        _BOXES,
        "Compare detections as sets, and give a score threshold.",
        severity=Severity.NOTE,
        source=HEADERS,
        lifted_in="trt-8.4",
    ),
    Misread(
        "fixed-scan-length",
        "Loop",
        Versions(before="11.0", confirmed="10.1"),
        "makes a scan output 1024 long when {op} has no trip count",
        lacks_trip_count,
        COUNTER.replace("Loop(n,", 'Loop("",'),
        counting,
        ('Loop("",', "Loop(n,"),
    ),
    Misread(
        "full-scan-length",
        "Loop",
        Versions("11.0"),
        "makes a scan output as long as the trip count, even if {op} stops early",
        _may_stop_early,
        COUNTER,
        counting,
        ("Less(top, limit)", "Identity(c)"),
        severity=Severity.WARNING,
    ),
    Misread(
        "both-branches-run",
        "If",
        Versions("8.0", before="8.2"),
        "runs both branches of {op}, and selects one result",
        lambda node: not node.input().is_literal,
        "float[3] x, bool c : y = If(c) <then_branch = a () => (r1) "
        "{ r1 = Relu(x) }, else_branch = b () => (r2) { r2 = Neg(x) }>",
        "Make sure that each branch is valid for every input.",
        severity=Severity.NOTE,
    ),
    Misread(
        "ignored-seed",
        " ".join(sorted(op for op in operators.RANDOM if op.startswith("Random"))),
        Versions("8.2", confirmed="11.1", inferred="rtx"),
        "ignores the seed of {op}",
        lambda node: node.attr("seed") is not None,
        "float[3] x : r = RandomUniformLike<seed=1.0>(x) y = Add(x, r)",
        "Pass the noise in as an input.",
        ("<seed=1.0>", ""),
        severity=Severity.NOTE,
        source=TABLES,
    ),
    Misread(
        "unclipped-uint8-cast",
        "Cast",
        Versions("10.3", confirmed="10.3", inferred="rtx"),
        "leaves a {op} to UINT8 undefined outside 0 to 255",
        _may_overflow_uint8,
        "float[4] x <float a = {0}, float b = {255}> : c = Abs(x) y = Cast<to=2>(c)",
        "Clip first, unless the values are known to fit.",
        ("Abs(x)", "Clip(x, a, b)"),
        severity=Severity.NOTE,
        source=HEADERS,
    ),
]
