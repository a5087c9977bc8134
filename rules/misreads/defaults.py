"""Attributes that the parser passes over, or whose default it gets wrong."""

from typing import Any

from onnxdoc.kit import (
    Expr,
    Fix,
    Misread,
    Node,
    Patch,
    Target,
    Versions,
    lowering_fix,
    operators,
    rewriting,
    updating,
)

from .._shared.conditions import is_integer
from .._shared.lowerings.reductions import reduces_nothing
from .._shared.opset_down import conversion

_IMAGE = "float[1,2,6,8] x"
_GRID = f"{_IMAGE}, float[1,3,3,2] grid"
_OTHER_REDUCTIONS = " ".join(sorted(operators.REDUCTIONS - {"ReduceSum"}))


def _by_conversion(node: Node, target: Target) -> Fix:
    return conversion(target)


def _grid_sample_mode(node: Node, target: Target) -> Fix | str:
    if node.attr("mode") == "linear":
        return updating("drop the mode, whose default is the same", mode=None)(node, target)
    return conversion(target) if target in Versions(before="9.0") else lowering_fix(node, target)


def _negated_topk(node: Node, patch: Patch) -> list[Expr]:
    def reverse_order(x: Expr) -> Expr:
        return -1 - x if is_integer(node) else -x  # the complement cannot overflow

    values, indices = patch.copy(node, {0: reverse_order(patch.expr(node.input()))}, largest=None)
    return [reverse_order(values), indices]


def _sequence_first(node: Node, patch: Patch) -> list[Expr | None]:
    swap, given = (1, 0, 2), [slot for slot in (0, 5, 6) if node.optional_input(slot)]
    states = {slot: patch.expr(node.input(slot)).transpose(swap) for slot in given}
    results = patch.copy(node, states, layout=None)
    triples = zip(node.outputs, results, [(2, 0, 1, 3), swap, swap], strict=False)
    return [result.transpose(perm) if value else None for value, result, perm in triples]


def _is_per_axis(node: Node) -> bool:
    return node.attr("axis") is None and (node.input(1).size or 0) > 1


def _softmax_differs(node: Node) -> bool:
    """7.2 normalizes over everything from `axis` on, and takes 1 for a missing axis."""
    rank = node.input().rank
    return node.graph.index.opset >= 13 and not (
        node.attr("axis") == -1 or (rank and node.attr("axis", 1) == rank - 1)
    )


def _splits_unevenly(node: Node) -> bool:
    size = (node.input().shape or (0,) * 8)[node.attr("axis", 0)]
    is_uneven = isinstance(size, int) and size % len(node.outputs) != 0
    return is_uneven and not node.has_param("split", 1)


def _resize_is_newer(node: Node) -> bool:
    keeps_aspect = node.attr("keep_aspect_ratio_policy", "stretch") != "stretch"
    return bool(node.attr("antialias") or node.attr("axes") or keeps_aspect)


def _ignored_axes(
    id: str, ops: str, versions: Versions, op: str = "", fix: Any = _by_conversion, opset: int = 18
) -> Misread:
    claim = "reduces every axis when {op} has its axes as an input"
    example = f"float[2,3,4] x <int64[1] axes = {{1}}> : y = {op or ops}(x, axes)"
    return Misread(
        id, ops, versions, claim, lambda n: n.optional_input(1), example, fix, opset=opset
    )


RULES = [
    Misread(
        "trilu-default",
        "Trilu com.microsoft.Trilu",
        Versions("8.5"),
        "keeps the lower triangle when {op} omits upper, where ONNX keeps the upper one",
        lambda node: node.attr("upper") is None,
        "float[3,3] x : y = Trilu(x)",
        updating("write upper=1", upper=1),
        ("Trilu", "Trilu<upper=1>"),
    ),
    Misread(
        "batch-first-recurrence",
        "GRU LSTM RNN",
        Versions(),
        "ignores layout=1 on {op}, and takes the batch for the sequence",
        lambda node: node.attr("layout"),
        "float[3,3,2] x <float[1,4,2] w, float[1,4,4] r> : s, "
        "last = RNN<hidden_size=4, layout=1>(x, w, r) y = ReduceMax<axes=[1,2], keepdims=0>(s)",
        rewriting("transpose, and use layout 0", _sequence_first),
        ("layout=1", "layout=0"),
    ),
    Misread(
        "grid-sample-mode-name",
        "GridSample",
        Versions("8.5", rtx=False),
        "samples the nearest pixel when {op} has the opset 20 mode linear or cubic",
        lambda node: node.attr("mode") in ("linear", "cubic"),
        f'{_GRID} : y = GridSample<mode="cubic">(x, grid)',
        _grid_sample_mode,
        opset=20,
    ),
    Misread(
        "roi-align-default",
        "RoiAlign",
        Versions("8.5", inferred="rtx"),
        "takes one sample for each bin when {op} omits sampling_ratio, where ONNX adapts",
        lambda node: node.attr("sampling_ratio") is None,
        f"{_IMAGE} <float[1,4] rois = {{0,0,6,5}}, int64[1] at = {{0}}> : y = RoiAlign(x, rois, at)",
        updating("write sampling_ratio=0", sampling_ratio=0),
        ("Align", "Align<sampling_ratio=2>"),
    ),
    Misread(
        "topk-smallest",
        "TopK",
        Versions(before="8.5"),
        "returns the largest values when {op} has largest=0",
        lambda node: node.attr("largest") == 0,
        "float[6] x <int64[1] k = {2}> : y, y2 = TopK<largest=0>(x, k)",
        rewriting("negate before and after", _negated_topk),
    ),
    Misread(
        "ignored-scatter-reduction",
        "ScatterElements ScatterND",
        Versions("8.0", before="9.0"),
        "overwrites when {op} has a reduction",
        lambda node: node.attr("reduction", "none") != "none",
        'float[5,3] x, int64[2,1] at, float[2,3] new : y = ScatterND<reduction="add">(x, at, new)',
        fine=("add", "none"),
    ),
    Misread(
        "ignored-shape-range",
        "Shape",
        Versions(before="9.0"),
        "returns the whole shape when {op} has start or end",
        lambda node: node.attr("start") or node.attr("end") is not None,
        "float[N,3,4] x : y = Shape<end=2>(x)",
    ),
    _ignored_axes("ignored-sum-axes", "ReduceSum", Versions(before="8.0"), opset=17),
    _ignored_axes("ignored-reduce-axes", _OTHER_REDUCTIONS, Versions(before="9.0"), "ReduceMean"),
    _ignored_axes(
        "ignored-log-sum-exp-axes",
        "ReduceLogSumExp",
        Versions("10.0", before="11.0", confirmed="10.10"),
        fix=lowering_fix,
    ),
    Misread(
        "ignored-reduce-noop",
        " ".join(sorted(operators.REDUCTIONS)),
        Versions(before="9.0"),
        "reduces every axis when {op} has noop_with_empty_axes and no axes",
        reduces_nothing,
        "float[2,3] x : y = ReduceSum<noop_with_empty_axes=1>(x)",
    ),
    Misread(
        "idle-norm",
        "ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare",
        Versions("10.0"),
        "returns its input when {op} reduces no axis, and leaves out the rest of the formula",
        lambda node: reduces_nothing(node) and len(node.inputs) == 1,
        "float[2,3] x : y = ReduceL1<noop_with_empty_axes=1>(x)",
        fine=("axes=1", "axes=0"),
        opset=18,
    ),
    Misread(
        "flattening-softmax",
        "LogSoftmax Softmax",
        Versions(before="8.0"),
        "reads an opset 13 {op} as the older one, which flattens from its axis on",
        _softmax_differs,
        "float[2,3,4] x : y = Softmax(x)",
        _by_conversion,
        ("Softmax", "Softmax<axis=2>"),
    ),
    Misread(
        "axes-as-input",
        "Split Squeeze Unsqueeze",
        Versions(before="8.0"),
        "does not read the second input that {op} has from opset 13",
        lambda node: node.optional_input(1),
        "float[6] x <int64[2] n = {2,4}> : y, y2 = Split(x, n)",
        _by_conversion,
    ),
    Misread(
        "ignored-resize-options",
        "Resize",
        Versions(before="9.0"),
        "ignores antialias, axes and keep_aspect_ratio_policy on {op}",
        _resize_is_newer,
        f'{_IMAGE} <float[2] k = {{2,2}}> : y = Resize<mode="linear", axes=[2,3]>(x, , k)',
        opset=18,
    ),
    Misread(
        "uneven-split",
        "Split",
        Versions(before="9.0"),
        "drops the remainder when {op} has no sizes and the axis does not divide",
        _splits_unevenly,
        "float[7] x : y, y2 = Split<num_outputs=2>(x)",
        _by_conversion,
        ("7", "6"),
        opset=18,
    ),
    Misread(
        "ignored-last-index",
        "ArgMax ArgMin",
        Versions(before="8.0"),
        "ignores select_last_index on {op}",
        lambda node: node.attr("select_last_index"),
        "float[2,5] x : f = Floor(x) y = ArgMax<axis=1, select_last_index=1>(f)",
    ),
    Misread(
        "ignored-allowzero",
        "Reshape",
        Versions(before="8.0"),
        "copies a size where {op} with allowzero means 0",
        lambda node: node.attr("allowzero") and 0 in (node.param("shape", 1) or ()),
        "float[0,3] x <int64[2] s = {3,0}> : y = Reshape<allowzero=1>(x, s)",
        "Avoid empty tensors.",
    ),
    Misread(
        "ignored-training-mode",
        "BatchNormalization",
        Versions(before="8.5"),
        "uses the running statistics when {op} has training_mode=1",
        lambda node: node.attr("training_mode"),
        "float[2,3,4] x <float[3] w> : y, y2, y3 = BatchNormalization<training_mode=1>(x, w, w, w, w)",
        fine=("y, y2, y3 = BatchNormalization<training_mode=1>", "y = BatchNormalization"),
    ),
    Misread(
        "quantization-axis-default",
        "DequantizeLinear QuantizeLinear",
        Versions("8.0", before="11.0", confirmed="10.10"),
        "scales along axis 0 when {op} omits axis, where ONNX takes 1",
        _is_per_axis,
        "float[3,3] x <float[3] s = {0.1,0.2,0.3}, int8[3] z = {0,0,0}> : "
        "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        updating("write axis=1", axis=1),
    ),
    Misread(
        "ignored-attention-lengths",
        "Attention",
        Versions.RTX,
        "ignores nonpad_kv_seqlen in {op}, and attends to the padding",
        lambda node: node.optional_input(6),
        "float16[2,2,4,16] q, float16[2,2,6,16] k <int64[2] n = {3,5}> : "
        "y = Attention(q, k, k, , , , n)",
        fine=(", , , , n", ""),
        opset=24,
    ),
    Misread(
        "ignored-block-order",
        "SpaceToDepth",
        Versions(inferred="rtx"),
        "does not know mode=CRD on {op}",
        lambda node: node.attr("mode") == "CRD",
        f'{_IMAGE} : y = SpaceToDepth<blocksize=2, mode="CRD">(x)',
        fine=("CRD", "DCR"),
        opset=28,
        source="the attribute is newer than every parser",
    ),
]
