"""Indexing, shapes, products and normalization."""

import re

from onnxdoc.kit import (
    Answer,
    CannotFixError,
    Expr,
    Node,
    Patch,
    Restriction,
    Versions,
    constant_sources,
    ints,
    is_dynamic,
    operators,
    protos,
    rewriting,
    static,
    updating,
)

from .._shared.conditions import is_used
from .._shared.dense import as_dense_reads_it, lacks_full_bias
from .._shared.lowerings.einsum import split_equation
from .._shared.lowerings.reductions import reduces_nothing
from .._shared.sources import HEADERS, TABLES

_TOPK_LIMIT = 3840
_ROWS = "float[5,3] x, int64[2,1] at, float[2,3] new"
_ELEMENTS = "float[5,3] x, int64[2,3] at, float[2,3] new"
_CACHE = "float[2,2,6,4] x, float[2,2,1,4] new, int64[2] at"
_MATRICES = "float[2,3] x, float[3,4] w"


def _reduces(node: Node) -> bool:
    return bool(node.attr("reduction", "none") != "none")


def _more_indices_than_data(node: Node) -> bool:
    pairs = zip(node.input(1).shape or (), node.input().shape or (), strict=False)
    return any(isinstance(a, int) and isinstance(b, int) and a > b for a, b in pairs)


def _needs_expanding(node: Node) -> bool:
    return "..." in node.attr("equation") or len(node.inputs) > 2


def _has_diagonal_or_broadcast(node: Node) -> bool:
    terms, _ = split_equation(node)
    sizes: dict[str, set[object]] = {}
    for term, value in zip(terms, node.inputs, strict=False):
        shape, (before, dots, after) = (value and value.shape) or (), term.partition("...")
        hidden = len(shape) - len(before) - len(after) if dots and shape else 0
        sizes.setdefault("...", set()).update([hidden] if dots and shape else [])
        for label, dim in zip([*before, *map(str, range(hidden)), *after], shape, strict=False):
            sizes.setdefault(label, set()).update([dim] if isinstance(dim, int) else [])
    letters = (term.replace(".", "") for term in terms)
    repeats = any(len(set(term)) < len(term) for term in letters)
    return repeats or any(len(found) > 1 for found in sizes.values())


def _is_beyond_the_last_four(node: Node) -> bool:
    rank = node.input().rank
    return bool(rank and node.attr("axis", -1 if node.op == "TopK" else 0) % rank < rank - 4)


def _in_three_axes(node: Node, patch: Patch) -> list[Expr]:
    x = patch.expr(node.input())
    axis, sizes = node.attr("axis", 0) % x.rank, x.sizes()
    before, after = sizes[:axis], sizes[axis + 1 :]
    merged = x.reshape(x.product(before), sizes[axis], x.product(after))
    kept = [-1] * node.attr("keepdims", 1)
    return [each.reshape(*before, *kept, *after) for each in patch.copy(node, {0: merged}, axis=1)]


def _has_two_open_sizes(node: Node) -> bool:
    dynamic = [size for size in node.input().shape or () if isinstance(size, str)]
    return node.graph.index.opset < 13 and len(dynamic) > 1


def _short_starts(node: Node) -> bool:
    starts = node.optional_input(1)
    length, rank = starts.size if starts else None, node.input().rank
    return not node.optional_input(3) and length is not None and rank is not None and length < rank


def _with_slice_axes(node: Node, patch: Patch) -> list[Expr]:
    starts = node.input(1)
    return patch.copy(node, {3: ints(range(starts.size or 0)).astype(starts.dtype)})


def _with_squeeze_axes(node: Node, patch: Patch) -> Expr:
    shape = static(node.input().shape)
    if shape is None:
        raise CannotFixError("which axes have size 1 is not known; name them at export")
    return patch.expr(node.input()).squeeze(*(axis for axis, size in enumerate(shape) if size == 1))


def _as_plain_random(node: Node, patch: Patch) -> list[Expr]:
    like = patch.expr(node.input())
    given = {each.name: node.attr(each.name) for each in node.proto.attribute}
    attributes = {"dtype": protos.onnx_type(like.dtype), "shape": static(like.shape), **given}
    return patch.add(node.op.removesuffix("Like"), **attributes)


def _is_unsupported_cache(node: Node) -> bool | Answer:
    is_usual = node.input().rank in (None, 4) and node.attr("axis", -2) in (2, -2)
    return not is_usual or node.attr("mode", "linear") != "linear" or is_dynamic(node.input(), 2)


def _has_dynamic_depth(node: Node) -> Answer:
    """Before opset 13, Hardmax works on every axis from `axis` on."""
    x, is_old = node.input(), node.graph.index.opset < 13
    first = node.attr("axis", 1 if is_old else -1)
    axes = range(first % x.rank, x.rank) if is_old and x.rank else [first]
    return max((is_dynamic(x, axis) for axis in axes), key=lambda answer: answer.value)


def _normalizes_one_element(node: Node) -> bool:
    _, channels, *image = node.input().shape or (None, None)
    is_by_channel = node.attr("num_groups", 1) in (1, channels)  # as the parser reads one group
    return set(image) == {1} and is_by_channel and node.is_live


def _is_unsupported_stft(node: Node) -> bool:
    signal = node.input()
    is_complex = signal.rank == 3 and (signal.shape or ())[-1] == 2
    computed = any(value and not value.is_literal for value in node.inputs[1:])
    return is_complex or computed or str(signal.dtype) in ("float16", "bfloat16")


RULES = [
    Restriction(
        "topk-limit",
        "TopK",
        Versions(confirmed="11.1"),
        f"refuses {{op}} with K above {_TOPK_LIMIT}",
        lambda node: max(node.param("k", 1) or [0]) > _TOPK_LIMIT,
        "float[5000] x <int64[1] k = {3841}> : y, y2 = TopK(x, k)",
        f"Keep at most {_TOPK_LIMIT} candidates, or sort outside the engine.",
        ("3841", "3840"),
        source=HEADERS,
    ),
    Restriction(
        "scatter-nd-reduction",
        "ScatterND",
        Versions("10.0"),
        "refuses {op} with a reduction",
        _reduces,
        f'{_ROWS} : y = ScatterND<reduction="add">(x, at, new)',
        fine=('<reduction="add">', ""),
    ),
    Restriction(
        "scatter-nd-written-default",
        "ScatterND",
        Versions("10.0", before="10.9"),
        "refuses {op} that spells out reduction=none",
        lambda node: node.attr("reduction") == "none",
        f'{_ROWS} : y = ScatterND<reduction="none">(x, at, new)',
        updating("drop the attribute", reduction=None),
    ),
    Restriction(
        "scatter-elements-reduction",
        "ScatterElements",
        Versions.RTX,
        "refuses {op} with a reduction",
        _reduces,
        f'{_ELEMENTS} : y = ScatterElements<reduction="mul">(x, at, new)',
        fine=("mul", "none"),
    ),
    Restriction(
        "scatter-elements-size",
        "Scatter ScatterElements",
        Versions("8.2", confirmed="10.10"),
        "refuses {op} with more indices than data along any axis",
        _more_indices_than_data,
        "float[3,3] x, int64[4,3] at, float[4,3] new : y = ScatterElements(x, at, new)",
        fine=("4,3", "2,3"),
    ),
    Restriction(
        "dynamic-gather-elements",
        "GatherElements",
        Versions("8.0", before="8.2"),
        "refuses {op} on dynamic shapes",
        lambda node: is_dynamic(node.input()) or is_dynamic(node.input(1)),
        "float[N,3] x, int64[N,2] at : y = GatherElements<axis=1>(x, at)",
    ),
    Restriction(
        "dynamic-reverse-sequence",
        "ReverseSequence",
        Versions("8.0", before="8.6"),
        "refuses {op} on dynamic shapes",
        lambda node: is_dynamic(node.input()),
        "float[T,2,3] x <int64[2] n = {2,3}> : y = ReverseSequence(x, n)",
    ),
    Restriction(
        "dynamic-eye",
        "EyeLike",
        Versions("8.0"),
        "refuses {op} on a dynamic shape",
        lambda node: is_dynamic(node.input()),
        "float[N,3] x : e = EyeLike(x) y = Add(x, e)",
        fine=("N", "4"),
    ),
    Restriction(
        "dynamic-hardmax",
        "Hardmax",
        Versions("10.1", confirmed="11.1"),
        "refuses {op} along a dynamic axis",
        _has_dynamic_depth,
        "float[2,N] x : y = Hardmax(x)",
        fine=("2,N", "N,2"),
        source=TABLES,
    ),
    Restriction(
        "squeeze-without-axes",
        "Squeeze",
        Versions("8.0", rtx_before="1.7"),
        "refuses {op} with no axes on a dynamic shape",
        lambda node: not node.has_param("axes", 1) and is_dynamic(node.input()),
        "float[N,1,3] x : s = Squeeze(x) y = ReduceMax<keepdims=0>(s) ",
        "Name the axes at export, as in x.squeeze(1).",
    ),
    Restriction(
        "implicit-squeeze",
        "Squeeze",
        Versions(before="8.0"),
        "refuses {op} with no axes",
        lambda node: not node.has_param("axes", 1),
        "float[2,1,3] x : y = Squeeze(x)",
        rewriting("write the axes out", _with_squeeze_axes),
    ),
    Restriction(
        "constant-shorthand",
        "Constant",
        Versions(before="8.0"),
        "does not know value_int and value_ints on {op}",
        lambda node: node.attr("value_int") is not None or node.attr("value_ints") is not None,
        "int64[2] x : k = Constant<value_ints=[1,2]>() y = Add(x, k)",
        rewriting("store it as a tensor", lambda node, patch: [node.output.constant]),
    ),
    Restriction(
        "random-like-constant",
        "RandomNormalLike RandomUniformLike",
        Versions(before="10.11"),
        "refuses {op} whose input is a constant",
        lambda node: node.input().is_literal,
        "float[3] x <float[3] k> : r = RandomUniformLike(k) y = Add(x, r)",
        rewriting("give the shape as an attribute", _as_plain_random),
    ),
    Restriction(
        "one-hot-depth",
        "OneHot",
        Versions("8.5", confirmed="11.1", rtx=False),
        "needs the depth of {op} when it builds",
        lambda node: node.input(1).is_input,
        "int64[3] x, int64 n <float[2] v = {0,1}> : y = OneHot(x, n, v)",
        "Fix the depth with --pin.",
        ("x, int64 n <", "x <int64 n = {4}, "),
        source=TABLES,
    ),
    Restriction(
        "slice-without-axes",
        "Slice",
        Versions(),
        "refuses {op} that omits axes and covers only the first few",
        _short_starts,
        "float[4,3] x <int64[1] a = {1}, int64[1] b = {3}> : y = Slice(x, a, b)",
        rewriting("write the axes out", _with_slice_axes),
        ("[4,3]", "[4]"),
    ),
    Restriction(
        "trilu-rank",
        "Trilu",
        Versions("8.5", before="8.6"),
        "refuses {op} beyond rank 3",
        lambda node: (node.input().rank or 0) > 3,
        "float[2,2,3,3] x : y = Trilu<upper=0>(x)",
    ),
    Restriction(
        "tensor-scatter-form",
        "TensorScatter",
        Versions("10.15"),
        "takes {op} only in linear mode, on a fixed axis 2 of rank 4",
        _is_unsupported_cache,
        f'{_CACHE} : y = TensorScatter<mode="circular">(x, new, at)',
        fine=("circular", "linear"),
        opset=24,
    ),
    Restriction(
        "einsum-labels",
        "Einsum",
        Versions("8.2"),
        "takes only lower-case labels in {op}",
        lambda node: re.search("[A-Z]", node.attr("equation")),
        f'{_MATRICES} : y = Einsum<equation="Ij,jk->Ik">(x, w)',
        fine=("Ij,jk->Ik", "ij,jk->ik"),
    ),
    Restriction(
        "einsum-form",
        "Einsum",
        Versions("8.2", before="9.0"),
        "refuses {op} with an ellipsis or three inputs",
        _needs_expanding,
        f'{_MATRICES} : y = Einsum<equation="...j,jk->...k">(x, w)',
        lifted_in="trt-10.0",
    ),
    Restriction(
        "einsum-diagonal",
        "Einsum",
        Versions("8.2", before="11.0", confirmed="8.6"),
        "refuses {op} with a diagonal or broadcasting",
        _has_diagonal_or_broadcast,
        'float[3,3] x : y = Einsum<equation="ii->i">(x)',
        source=TABLES,
    ),
    Restriction(
        "topk-axis",
        "ArgMax ArgMin TopK",
        Versions(before="11.0", confirmed="8.2"),
        "makes {op} a TopK, which works only on the last four axes",
        _is_beyond_the_last_four,
        "float[3,2,2,2,2] x : y = ArgMin<axis=0>(x)",
        rewriting("merge the axes on either side", _in_three_axes),
        source="NvInfer.h (addTopK); github.com/onnx/onnx-tensorrt/issues/803",
    ),
    Restriction(
        "flattened-hardmax",
        "Hardmax",
        Versions("10.0"),
        "refuses {op} before opset 13 on a tensor with two dynamic axes",
        _has_two_open_sizes,
        "float[N,H,3] x : y = Hardmax<axis=2>(x)",
        fine=("N,H", "N,2"),
        opset=11,
    ),
    Restriction(
        "random-double",
        "RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
        Versions("8.2"),
        "refuses {op} in float64",
        lambda node: node.attr("dtype") == 11,
        "float[2] x : r = RandomUniform<dtype=11, shape=[2]>() f = Cast<to=1>(r) y = Add(x, f)",
        "Draw the numbers in float32.",
        ("dtype=11", "dtype=1"),
    ),
    Restriction(
        "vector-times-batch",
        "MatMul",
        Versions("8.0"),
        "fails on {op} of a vector by a batch of matrices",
        lambda node: (
            node.input().rank == 1 and (node.input(1).shape or ())[:-2][:1] not in ((), (1,))
        ),
        "float[4] x, float[2,4,3] w : y = MatMul(x, w)",
        fine=("2,4,3", "1,4,3"),
    ),
    Restriction(
        "scalar-reduction",
        " ".join(sorted(operators.REDUCTIONS)),
        Versions(inferred="classic"),
        "refuses {op} on a scalar, which has no axes to reduce",
        lambda node: node.input().rank == 0 and not reduces_nothing(node),
        "float x : y = ReduceL2(x)",
        fine=("float", "float[1]"),
    ),
    Restriction(
        "single-element-norm",
        "GroupNormalization InstanceNormalization",
        Versions.RTX,
        "fails on {op} over a single element",
        _normalizes_one_element,
        "float[2,3,1] x <float[3] w, float[3] b> : y = InstanceNormalization(x, w, b)",
        fine=("2,3,1", "2,3,2"),
    ),
    Restriction(
        "scalar-tile",
        "Tile",
        Versions.RTX,
        "crashes on {op} of a scalar before a unary operator",
        lambda node: (
            node.input().rank == 0
            and any(each.op in operators.UNARY for each in node.output.consumers)
        ),
        "float x <int64[0] none = {}> : same = Tile(x, none) y = Abs(same)",
        rewriting("leave it out", lambda node, patch: patch.expr(node.input())),
        ("Tile(x, none)", "Neg(x)"),
    ),
    Restriction(
        "channel-norm-rank",
        "GroupNormalization InstanceNormalization",
        Versions(),
        "refuses {op} on a tensor of rank 2",
        lambda node: node.input().rank == 2,
        "float[2,4] x <float[2] w, float[2] b> : y = GroupNormalization<num_groups=2>(x, w, b)",
        fine=("2,4", "2,4,3"),
        opset=18,
    ),
    Restriction(
        "gemm-without-bias",
        "Gemm",
        Versions("8.0", before="8.4"),
        "takes the width of {op} from its bias, and so refuses one with none, or with one element",
        lacks_full_bias,
        "float[2,3] x <float[3,4] w> : y = Gemm(x, w)",
        as_dense_reads_it,
        opset=13,
    ),
    Restriction(
        "stft-form",
        "STFT",
        Versions("10.5"),
        "takes {op} only on a real FP32 signal, with constant parameters",
        _is_unsupported_stft,
        "float[1,32,2] x <int64 hop = {4}, int64 n = {8}> : y = STFT<onesided=0>(x, hop, , n)",
        fine=("32,2", "32,1"),
    ),
    Restriction(
        "layer-norm-statistics",
        "LayerNormalization",
        Versions("8.6"),
        "has no Mean or InvStdDev output for {op}",
        lambda node: any(map(is_used, node.outputs[1:])),
        "float[2,4] x <float[4] w> : y, y2, y3 = LayerNormalization(x, w)",
        fine=("y, y2, y3", "y"),
    ),
    Restriction(
        "group-norm-per-channel",
        "GroupNormalization",
        Versions("8.6", before="10.9"),
        "refuses the per-channel weights that {op} has from opset 21",
        lambda node: node.graph.index.opset >= 21,
        "float[2,4,3,3] x <float[4] w, float[4] b> : y = GroupNormalization<num_groups=2>(x, w, b)",
        opset=21,
    ),
    Restriction(
        "instance-norm-form",
        "InstanceNormalization",
        Versions(before="9.0"),
        "takes {op} only with constant weights, and up to rank 5 (4 in 7.2)",
        lambda node: (
            (node.input().rank or 0) > 5 or not all(constant_sources(node.input(n)) for n in (1, 2))
        ),
        "float[1,2,3,4] x, float[2] w : y = InstanceNormalization(x, w, w)",
    ),
    Restriction(
        "training-batch-norm",
        "BatchNormalization",
        Versions("8.5", confirmed="10.10"),
        "refuses {op} in training mode",
        lambda node: node.attr("training_mode"),
        "float[2,3,4] x <float[3] w> : y, y2, y3 = BatchNormalization<training_mode=1>(x, w, w, w, w)",
        fine=("y, y2, y3 = BatchNormalization<training_mode=1>", "y = BatchNormalization"),
    ),
    Restriction(
        "training-dropout",
        "Dropout",
        Versions("8.0"),
        "refuses {op} in training mode",
        lambda node: node.param("training_mode", 2, [False]) != [False],
        "float[4] x <float ratio = {0}, bool on = {1}> : y = Dropout(x, ratio, on)",
        fine=("on = {1}", "on = {0}"),
    ),
]
