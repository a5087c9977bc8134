"""The operators into which onnxruntime's optimizers fuse standard ones."""

from collections.abc import Sequence

from onnxdoc.kit import Expr, Fact, Node, Operands, Patch, infers, lowers, shape_functions

from ..operands import in_onnxruntime, operands, optional, or_zero
from .elementwise import gelu_formula
from .integer_operators import attributes, window_attributes


def _activated(x: Expr, name: str | None, parameters: Sequence[float | None]) -> Expr:
    alpha, beta, gamma = [*parameters, None, None, None][:3]
    if name is None:
        return x
    if name == "Clip":
        return x.op("Clip", alpha, beta)
    if name == "HardSwish":
        return x * x.op("HardSigmoid", alpha=1 / 6, beta=0.5)
    if inner := {"ScaledTanh": "Tanh", "ParametricSoftplus": "Softplus"}.get(name):
        return (x * (beta or 0)).op(inner) * (alpha or 0)
    return x.op(name, alpha=alpha, beta=beta, gamma=gamma)


@lowers(in_onnxruntime("FusedConv"))
def fused_conv(node: Node, patch: Patch) -> Expr:
    x, weights = operands(node, patch, 2)
    y = x.op("Conv", weights, optional(node, patch, 2), **window_attributes(node))
    y = y + or_zero(node, patch, 3)
    return _activated(y, node.attr("activation"), node.attr("activation_params", []))


@lowers(in_onnxruntime("FusedGemm"))
def fused_gemm(node: Node, patch: Patch) -> Expr:
    a, b = operands(node, patch, 2)
    own = attributes(node, ("alpha", "beta", "transA", "transB"))
    parameters = [node.attr(f"activation_{name}") for name in ("alpha", "beta", "gamma")]
    y = a.op("Gemm", b, optional(node, patch, 2), **own)
    return _activated(y, node.attr("activation"), parameters)


def _matmul_axes(node: Node, side: str, rank: int) -> list[int]:
    axes = list(range(rank))
    if node.attr(f"transBatch{side}"):
        axes = [*axes[1:-1], 0, rank - 1]
    return [*axes[:-2], *axes[:-3:-1]] if node.attr(f"trans{side}") else axes


@lowers(in_onnxruntime("FusedMatMul TransposeMatMul"))
def fused_matmul(node: Node, patch: Patch) -> Expr:
    a, b = (
        x.transpose(_matmul_axes(node, side, x.rank))
        if node.attr(f"trans{side}") or node.attr(f"transBatch{side}")
        else x
        for x, side in zip(operands(node, patch, 2), "AB", strict=True)
    )
    return (a @ b) * float(node.attr("alpha", 1.0))


@lowers(in_onnxruntime("BiasGelu FastGelu Gelu"))
def gelu(node: Node, patch: Patch) -> Expr:
    x = patch.expr(node.input()) + or_zero(node, patch, 1)
    approximate = node.proto.op_type == "FastGelu"
    if patch.opset >= 20 and "Gelu" in patch.target.operators:
        return x.op("Gelu", approximate="tanh" if approximate else None)
    return gelu_formula(x, approximate)


@lowers(in_onnxruntime("QuickGelu"))
def quick_gelu(node: Node, patch: Patch) -> Expr:
    x = patch.expr(node.input())
    return x * (x * float(node.attr("alpha", 1.702))).op("Sigmoid")


@infers(in_onnxruntime("BiasGelu FastGelu Gelu QuickGelu RotaryEmbedding"))
def _same_shape(x: Operands) -> Fact:
    return x.like(x[0].shape)


infers(in_onnxruntime("FusedConv"))(shape_functions.convolution)


@infers(in_onnxruntime("FusedGemm"))
def _gemm_shape(x: Operands) -> Fact:
    return x.like(x.gemm(x.shape(0), x.shape(1)))


@infers(in_onnxruntime("FusedMatMul TransposeMatMul"))
def _matmul_shape(x: Operands) -> Fact:
    a, b = (
        [shape[axis] for axis in _matmul_axes(x.node, side, len(shape))]
        for shape, side in ((x.shape(0), "A"), (x.shape(1), "B"))
    )
    return x.like(x.matmul(a, b))
