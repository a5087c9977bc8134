"""Slips in the importers of TensorRT 8 and early 10, which JetPack 4 to 6 ship."""

import numpy as np
from onnx import numpy_helper

from onnxdoc.kit import (
    Expr,
    Fix,
    Misread,
    Node,
    Patch,
    Target,
    Value,
    Versions,
    inputs,
    is_dynamic,
    is_float,
    lowering_fix,
    operators,
    raise_opset,
    rewriting,
)

from .._shared.conditions import has_type
from .._shared.dense import as_dense_reads_it, is_dense
from .._shared.loop_counter import COUNTING, counter_of, own_counter
from .._shared.lowerings.recurrent import activations
from .._shared.wider_type import in_wider_type

_IMAGE = "float[1,2,4,4] x"
_ELEMENTWISE = operators.UNARY | operators.BROADCASTING
_CARRYING = operators.MOVEMENT | operators.CASTS | operators.names("Add Mul Neg Sub Trilu Where")


def _has_half_bounds(node: Node) -> bool:
    return any(
        has_type(value, "float16") and value and value.is_literal for value in node.inputs[1:]
    )


def _has_other_fill(node: Node) -> bool:
    fill = node.optional_input(2)
    if fill is None or not fill.is_literal or has_type(fill, "float32", "float64"):
        return False
    return is_float(fill.dtype) or node.param("value", 2) != [0]


def _with_readable_fill(node: Node, target: Target) -> Fix | str:
    if node.param("value", 2) == [0]:
        return Fix.exact("leave the zero out", lambda patch: patch.update(node, {2: None}))
    return (in_wider_type if is_float(node.input().dtype) else lowering_fix)(node, target)


def _as_tensor(node: Node, target: Target) -> Fix:
    contents = node.output.constant
    return Fix.exact("store it as a tensor", lambda patch: patch.replace(node.output, contents))


def _needs_a_scalar_counter(loop: Node) -> bool:
    """Arithmetic broadcasts the extra axis away, and a condition is made a scalar again."""
    body = loop.subgraphs["body"]

    def stays_scalar(node: Node, slot: int) -> bool:
        return node.op in _ELEMENTWISE and node.output.rank in (0, None)

    uses = list(inputs.downstream(counter_of(loop), stays_scalar))
    scalars = {counter_of(loop), *(node.output for node, slot in uses if stays_scalar(node, slot))}
    is_returned = not scalars.isdisjoint(body.outputs[1:])
    harmless = _ELEMENTWISE | operators.names("If Loop Range Reshape")
    return bool(loop.optional_input(0)) and (
        is_returned or any(n.op not in harmless for n, _ in uses)
    )


def _has_empty_axes(node: Node) -> bool:
    is_given = node.optional_input(1) or any(each.name == "axes" for each in node.proto.attribute)
    return bool(is_given) and node.param("axes", 1) == [] and not node.attr("noop_with_empty_axes")


def _over_every_axis(node: Node, target: Target) -> Fix:
    return Fix.exact("leave the axes out", lambda patch: patch.update(node, {1: None}, axes=None))


def _is_left_unflattened(node: Node) -> bool:
    rank = node.input().rank
    return rank is not None and rank <= 2 and (rank, node.attr("axis", 1)) not in ((2, 1), (2, -1))


def _as_reshape(node: Node, patch: Patch) -> Expr:
    x, axis = patch.expr(node.input()), node.attr("axis", 1)
    sizes = x.sizes()
    return x.reshape(x.product(sizes[:axis]), x.product(sizes[axis:]))


def _hands_an_input_on(node: Node) -> bool:
    rank = node.input().rank or 0
    if node.op == "Flatten":
        return node.input().is_input and rank == 2 and not _is_left_unflattened(node)
    order = node.attr("perm") or range(rank)[::-1]
    return node.input().is_input and list(order) == sorted(order)


def _may_be_infinite(value: Value) -> bool:
    for each in inputs.upstream(value, lambda node, slot: node.op in _CARRYING):
        node = each.producer
        fill = node.attr("value") if node and node.op == "ConstantOfShape" else None
        contents = (
            numpy_helper.to_array(fill) if fill else each.constant if each.is_literal else None
        )
        if contents is not None and is_float(contents.dtype) and np.isinf(contents).any():
            return True
    return False


def _misplaces_alpha(node: Node) -> bool:
    """The parser gives the nth value to the nth activation, and not to the nth that takes one."""
    found = activations(node)
    for name in ("alpha", "beta"):
        given = node.attr(f"activation_{name}", [])
        wanted = [getattr(each, name) for each in found]
        takers = [at for at, value in enumerate(wanted) if value is not None][: len(given)]
        if any(at >= len(given) or given[at] != wanted[at] for at in takers):
            return True
    return False


def _in_opset_11(node: Node, target: Target) -> Fix:
    return Fix.exact("convert the model to opset 11", raise_opset)


RULES = [
    Misread(
        "half-instance-norm",
        "InstanceNormalization",
        Versions(before="9.0"),
        "reads the FP16 scale and bias of {op} as FP32",
        lambda node: has_type(node.input(1), "float16"),
        "float16[1,2,4,4] x <float16[2] w, float16[2] b> : y = InstanceNormalization(x, w, b)",
        in_wider_type,
        opset=11,
    ),
    Misread(
        "half-clip-bounds",
        "Clip",
        Versions(before="8.5"),
        "reads the FP16 bounds of {op} as FP32",
        _has_half_bounds,
        "float16[8] x <float16 low = {0}, float16 high = {15360}> : y = Clip(x, low, high)",
        opset=11,
    ),
    Misread(
        "pad-value-type",
        "Pad",
        Versions("8.0", before="8.4"),
        "reads an FP16 or integer fill value of {op} as FP32",
        _has_other_fill,
        "int32[2,5] x <int64[4] pads = {0,0,0,3}, int32 fill = {7}> : y = Pad(x, pads, fill)",
        _with_readable_fill,
        opset=13,
    ),
    Misread(
        "constant-int-shorthand",
        "Constant",
        Versions("8.0", before="10.0"),
        "reads value_int of {op} as 0, and value_ints as empty",
        lambda node: node.attr("value_int") is not None or node.attr("value_ints") is not None,
        "float[2,6] x : k = Constant<value_ints=[3,4]>() y = Reshape(x, k)",
        _as_tensor,
        opset=13,
    ),
    Misread(
        "loop-counter-rank",
        "Loop",
        Versions("8.0", before="8.6"),
        "gives the counter of {op} rank 1, so what it indexes keeps an axis",
        _needs_a_scalar_counter,
        COUNTING,
        own_counter,
        opset=13,
    ),
    Misread(
        "reduce-empty-axes",
        " ".join(sorted(operators.REDUCTIONS)),
        Versions("8.0", before="10.0"),
        "reduces nothing when {op} has an empty list of axes, where ONNX reduces all",
        _has_empty_axes,
        "float[2,3] x <int64[0] axes = {}> : y = ReduceSum<keepdims=0>(x, axes)",
        _over_every_axis,
        opset=13,
    ),
    Misread(
        "celu-formula",
        "Celu",
        Versions("8.0", before="8.4"),
        "raises alpha to a power in {op}, so negative inputs give 0",
        lambda node: True,
        "float[8] x : y = Celu<alpha=0.5>(x)",
        opset=13,
    ),
    Misread(
        "flatten-low-rank",
        "Flatten",
        Versions(before="8.5"),
        "returns the input of {op} unchanged if its rank is below 3 (repaired in 8.4.3)",
        _is_left_unflattened,
        "float[N,4] x : y = Flatten<axis=0>(x)",
        rewriting("write it as a Reshape", _as_reshape),
        opset=11,
    ),
    Misread(
        "renamed-input",
        "Flatten Transpose",
        Versions("8.0", before="8.5"),
        "renames an input of the model when a {op} hands it on unchanged",
        _hands_an_input_on,
        "float[2,3] x : same = Transpose<perm=[0,1]>(x) y = Relu(same)",
        rewriting("leave the node out", lambda node, patch: patch.expr(node.input())),
        opset=13,
    ),
    Misread(
        "dropout-renames-input",
        "Dropout",
        Versions("8.0", before="10.0"),
        "renames an input of the model when a {op} with two outputs reads it",
        lambda node: node.input().is_input and len(node.outputs) > 1,
        "float[2,3] x : same, mask = Dropout(x) y = Relu(same)",
        opset=13,
    ),
    Misread(
        "gemm-ignores-transpose",
        "Gemm",
        Versions("8.0", before="8.4"),
        "ignores transA in a {op} with constant weights",
        lambda node: node.attr("transA") and is_dense(node),
        "float[3,3] x <float[3,4] w, float[4] b> : y = Gemm<transA=1>(x, w, b)",
        as_dense_reads_it,
        opset=13,
    ),
    Misread(
        "resize-10-nearest",
        "Resize",
        Versions(before="8.2"),
        "aligns the corners in a nearest {op} of opset 10",
        lambda node: node.graph.index.opset == 10 and node.attr("mode", "nearest") == "nearest",
        f"{_IMAGE} <float[4] k = {{1,1,3,3}}> : y = Resize(x, k)",
        _in_opset_11,
        opset=10,
    ),
    Misread(
        "trilu-infinite",
        "Trilu",
        Versions("8.5", before="10.2"),
        "makes the zeros of {op} as its input times 0, so an infinite mask becomes NaN",
        lambda node: _may_be_infinite(node.input()),
        "float[T,T] x : sizes = Shape(x) all = ConstantOfShape<value=float[1] {-inf}>(sizes) "
        "mask = Trilu<upper=0>(all) shifted = Max(mask, x) y = Relu(shifted)",
    ),
    Misread(
        "last-index-dynamic",
        "ArgMax ArgMin",
        Versions("8.0", before="8.4"),
        "takes dynamic sizes for -1 when {op} has select_last_index",
        lambda node: node.attr("select_last_index") and is_dynamic(node.input()),
        "float[2,K] x : y = ArgMin<axis=1, select_last_index=1>(x)",
        opset=13,
    ),
    Misread(
        "recurrent-alpha",
        "GRU",
        Versions("8.0", before="11.0", confirmed="10.10"),
        "matches activation_alpha and activation_beta of {op} by position",
        _misplaces_alpha,
        "float[3,1,2] x <float[1,12,2] w, float[1,12,4] r> : "
        'y = GRU<hidden_size=4, activations=["Sigmoid", "Elu"], activation_alpha=[0.3]>(x, w, r)',
        opset=13,
    ),
    Misread(
        "lstm-alpha",
        "LSTM",
        Versions("8.0", before="8.2"),
        "matches activation_alpha and activation_beta of {op} by position",
        _misplaces_alpha,
        "float[3,1,2] x <float[1,16,2] w, float[1,16,4] r> : y = LSTM<hidden_size=4, "
        'activations=["Sigmoid", "Elu", "Tanh"], activation_alpha=[0.3]>(x, w, r)',
        opset=13,
    ),
]
