"""Operators that refuse a type."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxdoc.kit import (
    Expr,
    Fix,
    Node,
    Patch,
    Restriction,
    Target,
    Versions,
    is_float,
    lowering_fix,
    operators,
    rewriting,
)

from .._shared.conditions import has_type, is_integer, passed_on
from .._shared.higher_rank import at_higher_rank
from .._shared.lowerings.reductions import reduces_nothing
from .._shared.wider_type import in_wider_type


def _computed_as(wide: type, narrow: str, node: Node, patch: Patch) -> list[Expr]:
    """Run the node itself, with casts around the operands and results of the narrow type."""
    data = list(enumerate(node.inputs))[node.op == "Where" :]
    inputs = {slot: patch.expr(value).cast(wide) for slot, value in data if has_type(value, narrow)}
    pairs = zip((patch.expr(v).dtype for v in node.outputs), patch.copy(node, inputs), strict=True)
    return [
        new > 0 if old.kind == "b" and new.dtype != old else new.cast(old) for old, new in pairs
    ]


_bool_as_int32 = rewriting("compute in INT32", partial(_computed_as, np.int32, "bool"))
_bool_as_float = rewriting("compute in float32", partial(_computed_as, np.float32, "bool"))
_bfloat16_as_float = rewriting("compute in float32", partial(_computed_as, np.float32, "bfloat16"))


def _integers_as_float(node: Node, target: Target) -> Fix:
    def rewrite(patch: Patch) -> None:
        results = _computed_as(np.float32, str(node.input().dtype), node, patch)
        for value, result in zip(node.results, results, strict=False):
            patch.replace(value, result)

    return Fix.lossy("compute in float32", rewrite, cost="integers beyond 2^24 are rounded")


def _range_by_count(node: Node, patch: Patch) -> Expr:
    start, limit, delta = (patch.expr(value) for value in node.inputs)
    wide = [each.cast(np.float32) for each in (start, limit, delta)]
    count = ((wide[1] - wide[0]) / wide[2]).op("Ceil").at_least(0).cast(np.int64).reshape(1)
    return (count.range().cast(np.float32) * wide[2] + wide[0]).cast(start.dtype)


def _follows_widening_cast(node: Node) -> bool:
    cast = passed_on(node.input()).producer
    if cast is None or cast.op not in operators.CASTS or node.attr("direction") == "bidirectional":
        return False
    return has_type(cast.input(), "float16") and has_type(cast.output, "float32")


def _behind_max(node: Node, patch: Patch) -> list[Expr]:
    return patch.copy(node, {0: patch.expr(node.input()).at_least(-np.inf)})


def _has_bool_data(node: Node) -> bool:
    return has_type(node.input(1 if node.op == "Where" else 0), "bool")


def _type_refused(
    words: str, when: Callable[[Node], bool], dtype: str, default_fix: Any
) -> Callable[..., Restriction]:
    """Makes the rows for one type. Where TensorRT-RTX has the limit, float is the near miss."""

    def row(
        id: str, ops: str, versions: Versions, example: str, fix: Any = default_fix, opset: int = 17
    ) -> Restriction:
        fine = (dtype, "float") if versions.rtx or not versions.before else None
        claim = f"refuses {{op}} on {words}"
        return Restriction(id, ops, versions, claim, when, example, fix, fine, opset=opset)

    return row


_on_integers = _type_refused("integers", is_integer, "int32", lowering_fix)
_on_bool = _type_refused("BOOL", _has_bool_data, "bool", _bool_as_int32)

RULES = [
    Restriction(
        "integer-activation",
        "Relu",
        Versions(confirmed="10.10"),
        "refuses {op} on integers",
        is_integer,
        "int32[4] x : y = Relu(x)",
        fine=("int32", "float"),
        on_rtx=lambda node: has_type(node.input(), "int32"),
    ),
    _on_integers(
        "integer-prelu", "PRelu", Versions(), "int32[4] x <int32[4] slope> : y = PRelu(x, slope)"
    ),
    _on_integers("integer-sign", "Sign", Versions("8.2", before="9.0"), "int32[4] x : y = Sign(x)"),
    _on_integers(
        "integer-arg-extreme",
        "ArgMax ArgMin",
        Versions(before="8.6"),
        "int32[3,4] x : y = ArgMax<axis=1>(x)",
    ),
    _on_integers(
        "integer-topk",
        "TopK",
        Versions(before="8.6"),
        "int32[6] x <int64[1] k = {2}> : y, y2 = TopK(x, k)",
        _integers_as_float,
    ),
    _on_integers(
        "integer-matmul",
        "MatMul Gemm",
        Versions(),
        "int32[2,3] x <int32[3,4] w> : y = MatMul(x, w)",
    ),
    _on_integers(
        "integer-einsum",
        "Einsum",
        Versions("11.0"),
        'int32[2,3] x <int32[3,4] w> : y = Einsum<equation="ij,jk->ik">(x, w)',
    ),
    Restriction(
        "integer-norm",
        "ReduceL2 ReduceLogSum ReduceLogSumExp",
        Versions("8.0"),
        "refuses {op} on integers",
        lambda node: is_integer(node) and not reduces_nothing(node),
        "int32[3,4] x : y = ReduceL2<axes=[1]>(x)",
        fine=("int32", "float"),
    ),
    Restriction(
        "half-sequence-lengths",
        "GRU LSTM RNN",
        Versions.RTX,
        "refuses {op} in 16-bit floats with sequence_lens",
        lambda node: has_type(node.input(), "float16", "bfloat16") and node.optional_input(4),
        "float16[4,2,3] x <float16[1,2,3] w, float16[1,2,2] r, int32[2] n = {4,1}> : "
        "y = RNN<hidden_size=2>(x, w, r, , n)",
        in_wider_type,
        ("float16", "float"),
    ),
    Restriction(
        "cast-before-recurrence",
        "GRU LSTM RNN",
        Versions.RTX,
        "fails on a one-way {op} whose input has just been cast from FP16",
        _follows_widening_cast,
        "float16[4,2,3] x <float[1,2,3] w, float[1,2,2] r> : "
        "wide = Cast<to=1>(x) y = RNN<hidden_size=2>(wide, w, r)",
        rewriting("keep the Cast apart with a Max that changes nothing", _behind_max),
        ("float16", "int32"),
    ),
    _on_integers(
        "integer-clip",
        "Clip",
        Versions(before="8.2"),
        "int32[4] x <int32 low = {0}, int32 high = {3}> : y = Clip(x, low, high)",
    ),
    Restriction(
        "half-clip-computed",
        "Clip",
        Versions("8.2", before="8.5"),
        "refuses an FP16 {op} with a bound that is computed, or an empty name",
        lambda node: (
            has_type(node.input(), "float16")
            and not all(v and v.is_literal for v in node.inputs[1:])
        ),
        "float16[4] x, float16 low : y = Clip(x, low)",
        opset=13,
    ),
    Restriction(
        "integer-exponent",
        "Pow",
        Versions(before="10.8"),
        "refuses {op} with an integer exponent",
        lambda node: is_integer(node, 1) and not is_integer(node),
        "float[4] x <int64 n = {3}> : y = Pow(x, n)",
    ),
    Restriction(
        "integer-base",
        "Pow",
        Versions(before="10.12"),
        "refuses {op} with an integer base",
        is_integer,
        "int32[4] x <int32 n = {3}> : y = Pow(x, n)",
    ),
    _on_integers(
        "integer-resize",
        "Resize",
        Versions(before="8.5", rtx=True),
        "int32[1,1,2,3] x <float[4] k = {1,1,2,2}> : y = Resize(x, , k)",
    ),
    Restriction(
        "mod-type",
        "Mod",
        Versions("8.5"),
        "refuses {op} with fmod=0 except on INT32 and INT64",
        lambda node: (
            not node.attr("fmod")
            and (is_float(node.input().dtype) or has_type(node.input(), "int8"))
        ),
        "float[4] x <float[4] m = {2,-3,0.5,7}> : y = Mod(x, m)",
        fine=("Mod", "Mod<fmod=1>"),
        opset=28,
    ),
    Restriction(
        "bool-arithmetic",
        "Add Div Greater Less Max Min Mul Sub",
        Versions(confirmed="10.10"),
        "refuses {op} on BOOL, as ONNX does",
        _has_bool_data,
        "bool[4] x : s = Add(x, x) y = Cast<to=1>(s)",
        "Cast the operands, or use And and Or.",
        ("Add", "Or"),
    ),
    Restriction(
        "numeric-logic",
        "And Or Xor",
        Versions(confirmed="10.10"),
        "refuses {op} except on BOOL, as ONNX does",
        lambda node: any(
            v and v.dtype is not None and not has_type(v, "bool") for v in node.inputs
        ),
        "int32[4] x : s = And(x, x) y = Cast<to=1>(s)",
        "Cast the operands to BOOL.",
        ("int32", "bool"),
    ),
    _on_bool(
        "bool-gather",
        "Gather GatherElements GatherND",
        Versions(before="8.5"),
        "bool[2,3] x <int64[1] at = {1}> : y = Gather(x, at)",
    ),
    _on_bool(
        "bool-equal", "Equal", Versions(before="8.5"), "bool[4] x, bool[4] z : y = Equal(x, z)"
    ),
    Restriction(
        "bool-where",
        "Where",
        Versions(before="8.5"),
        "refuses {op} on BOOL values",
        _has_bool_data,
        "bool[4] c, bool[4] x, bool[4] z : y = Where(c, x, z)",
        _bool_as_int32,
    ),
    _on_bool("bool-slice", "Slice Split", Versions(before="8.0"), "bool[4] x : y, y2 = Split(x)"),
    _on_bool(
        "bool-tile", "Tile", Versions(before="8.2"), "bool[4] x <int64[1] n = {2}> : y = Tile(x, n)"
    ),
    _on_bool(
        "bool-reduction",
        "ReduceMax ReduceMin",
        Versions(),
        "bool[3,4] x : y = ReduceMax(x)",
        _bool_as_float,
        opset=20,
    ),
    _on_bool(
        "bool-image",
        "DepthToSpace SpaceToDepth Resize",
        Versions(),
        "bool[1,4,2,2] x : y = DepthToSpace<blocksize=2>(x)",
        _bool_as_float,
    ),
    Restriction(
        "bfloat16-operand",
        "HardSwish Mish GlobalLpPool LpNormalization LpPool",
        Versions("10.0"),
        "refuses {op} on BF16",
        lambda node: has_type(node.input(), "bfloat16"),
        "float[4] x : b = Cast<to=16>(x) h = HardSwish(b) y = Cast<to=1>(h)",
        _bfloat16_as_float,
        ("to=16", "to=10"),
        opset=22,
    ),
    Restriction(
        "half-celu",
        "Celu",
        Versions.RTX,
        "fails on {op} in half precision",
        lambda node: has_type(node.input(), "float16", "bfloat16"),
        "float16[4] x : y = Celu(x)",
        fine=("float16", "float"),
        opset=28,
    ),
    Restriction(
        "range-type",
        "Range",
        Versions("8.4"),
        "refuses {op} in 16-bit floats",
        lambda node: has_type(node.input(), "float16", "bfloat16"),
        "float[5] x : n = Size(x) b = Cast<to=10>(n) a = Sub(b, b) c = Div(b, b) y = Range(a, b, c)",
        rewriting("count in integers", _range_by_count),
        ("to=10", "to=1"),
        opset=27,
    ),
    Restriction(
        "computed-float-range",
        "Range",
        Versions(before="8.4"),
        "refuses {op} on computed floats",
        lambda node: (
            is_float(node.input().dtype) and not all(v and v.is_literal for v in node.inputs)
        ),
        "float[N] x <float a = {0}, float c = {0.5}> : n = Size(x) b = Cast<to=1>(n) "
        "y = Range(a, b, c)",
        rewriting("count in integers", _range_by_count),
    ),
    Restriction(
        "vector-arg-extreme",
        "ArgMax ArgMin",
        Versions.RTX,
        "refuses {op} on a tensor of rank 1",
        lambda node: node.input().rank == 1,
        "float[8] x : y = ArgMax(x)",
        at_higher_rank,
        ("[8]", "[8,2]"),
    ),
    Restriction(
        "vector-softmax",
        "Hardmax LogSoftmax Softmax",
        Versions.RTX,
        "refuses {op} on a tensor of rank 1, from opset 13",
        lambda node: node.input().rank == 1 and node.graph.index.opset >= 13,
        "float[8] x : y = Softmax(x)",
        at_higher_rank,
        ("[8]", "[2,8]"),
    ),
    Restriction(
        "window-type",
        "BlackmanWindow HammingWindow HannWindow",
        Versions("10.4"),
        "refuses a {op} that is not FP32",
        lambda node: node.attr("output_datatype", 1) != 1,
        "float16[8] x <int64 n = {8}> : w = HannWindow<output_datatype=10>(n) "
        "c = Cast<to=10>(w) y = Mul(x, c)",
        fine=("datatype=10", "datatype=1"),
    ),
]
