"""Operators that TensorRT computes in its own way."""

from onnxdoc.kit import (
    Answer,
    CannotFixError,
    Expr,
    Misread,
    Node,
    Patch,
    Severity,
    Versions,
    evaluate,
    is_float,
    never_stops,
    operators,
    rewriting,
)

from .._shared.ceil_mode import (
    has_extra_window,
    refuses_extra_window,
    rounds_up,
    without_extra_window,
)
from .._shared.conditions import has_type, is_integer
from .._shared.higher_rank import at_higher_rank
from .._shared.quantization.forms import repair
from .._shared.resize import resize_parameter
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


def _crops_and_wraps(node: Node) -> bool:
    pads = node.param("pads", 1) or []
    pairs = zip(pads, pads[len(pads) // 2 :], strict=False)
    return node.attr("mode") == "wrap" and any(a * b < 0 for a, b in pairs)


def _drops_the_batch_axis(node: Node) -> bool:
    """The vector's own axis is then left. With another first size, the model is refused."""
    batch = (node.input(1).shape or ())[:-2] if node.input().rank == 1 else ()
    return batch[:1] == (1,) and any(size != 1 for size in batch)


def _has_rounded_scales(node: Node) -> bool | Answer:
    name, slot = resize_parameter(node)
    scales, shape = node.optional_input(slot), node.input().shape
    if name != "scales" or scales is None or scales.is_literal or shape is None:
        return False
    if node.attr("coordinate_transformation_mode") == "align_corners":
        return False  # it follows the sizes anyway
    if (factors := evaluate(scales)) is None:
        return Answer.MAYBE
    pairs = zip(
        factors.tolist(), (shape[a] for a in node.attr("axes", range(len(shape)))), strict=True
    )
    return any(k % 1 and (not isinstance(size, int) or k * size % 1) for k, size in pairs)


def _with_literal_scales(node: Node, patch: Patch) -> list[Expr]:
    slot = resize_parameter(node)[1]
    if (scales := evaluate(node.input(slot))) is None:
        raise CannotFixError("the scales depend on the inputs")
    return patch.copy(node, {slot: scales})


RULES = [
    Misread(
        "single-group-norm",
        "GroupNormalization",
        Versions("8.6"),
        "normalizes each channel by itself when {op} has one group",
        lambda node: node.attr("num_groups") == 1 and (node.input().shape or (0, 0))[1] != 1,
        "float[2,4,3] x <float[1] w, float[1] b> : y = GroupNormalization<num_groups=1>(x, w, b)",
        fine=("2,4,3", "2,1,3"),
        opset=18,
    ),
    Misread(
        "extra-pool-window",
        "AveragePool LpPool MaxPool",
        Versions(inferred="classic"),
        "keeps a last window that starts in the padding when {op} has ceil_mode",
        lambda node: has_extra_window(node) and not refuses_extra_window(node),
        "float[1,2,5,5] x : "
        "y = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)",
        without_extra_window,
        ("5,5", "6,6"),
    ),
    Misread(
        "lp-pool-ceil",
        "LpPool",
        Versions("8.0"),
        "leaves out or miscounts the last window of {op} with ceil_mode",
        rounds_up,
        "float[1,2,5,5] x : y = LpPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)",
        fine=("5,5", "6,6"),
        opset=18,
    ),
    Misread(
        "quantized-scalar",
        "DequantizeLinear QuantizeLinear",
        Versions.RTX,
        "gives rank 1 to the result of {op} on a scalar",
        lambda node: node.input().rank == 0 and not node.input().is_literal,
        "float x <float s = {0.1}, int8 z = {0}, int64[1] one = {1}> : "
        "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Reshape(d, one)",
        repair,
        ("float x", "float[1] x"),
    ),
    Misread(
        "clipped-cell-state",
        "LSTM",
        Versions(),
        "also clips the cell state when {op} has clip, and onnxruntime does not",
        lambda node: node.attr("clip"),
        "float[6,1,2] x <float[1,16,2] w, float[1,16,4] r> : "
        "y = LSTM<hidden_size=4, clip=0.3>(x, w, r)",
        fine=(", clip=0.3", ""),
        severity=Severity.WARNING,
    ),
    Misread(
        "cropping-wrap-pad",
        "Pad",
        Versions.RTX,
        "wraps around the whole axis when {op} also crops it",
        _crops_and_wraps,
        'float[5] x <int64[2] pads = {-2,2}> : y = Pad<mode="wrap">(x, pads)',
        fine=("-2,2", "2,2"),
        opset=19,
    ),
    Misread(
        "vector-times-batch-shape",
        "MatMul",
        Versions("8.0"),
        "drops the first batch axis when {op} multiplies a vector by a batch of matrices",
        _drops_the_batch_axis,
        "float[4] x, float[1,2,4,3] w : p = MatMul(x, w) y = ReduceMax<keepdims=0>(p)",
        at_higher_rank,
        ("1,2,4,3", "1,4,3"),
    ),
    Misread(
        "rounded-resize-scales",
        "Resize",
        Versions("8.4"),
        "turns computed scales of {op} into whole sizes, and then samples at other places",
        _has_rounded_scales,
        "float[1,1,5,5] x <float[2] a = {1,1}, float[2] b = {1.7,1.7}> : "
        'k = Concat<axis=0>(a, b) y = Resize<mode="linear">(x, , k)',
        rewriting("fold the scales into a constant", _with_literal_scales),
        ("1.7,1.7", "2,2"),
    ),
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
        Versions("10.0"),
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
        "rounded-power",
        "Pow",
        Versions("10.12", inferred="classic"),
        "computes {op} on integers in FP32, which rounds results beyond 2^24",
        is_integer,
        "int32[6] x <int32 n = {3}, int32 c = {301}> : s = Add(x, c) y = Pow(s, n)",
        fine=("int32", "float"),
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
        Versions(before="11.0", confirmed="10.10"),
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
