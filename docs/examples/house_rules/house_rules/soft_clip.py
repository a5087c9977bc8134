"""A custom operator: its shape, its meaning in NumPy, and its lowering to standard operators.

The built-in rule third-party-plugin finds the operator, and offers this lowering as its fix.
"""

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto

from onnxdoc.kit import (
    Array,
    Example,
    Expr,
    Fact,
    Node,
    Operands,
    Patch,
    emulates,
    infers,
    lowers,
    protos,
)


@infers("house.SoftClip")
def _shape(x: Operands) -> Fact:
    return x.like(x.shape())


@emulates("SoftClip")
def _reference(node: NodeProto, inputs: Sequence[Array]) -> list[Array]:
    limit = protos.attribute_of(node, "limit", 1.0)
    return [(np.tanh(inputs[0] / limit) * limit).astype(inputs[0].dtype)]


@lowers("house.SoftClip")
def _lowering(node: Node, patch: Patch) -> Expr:
    limit: float = node.attr("limit", 1.0)
    return (patch.expr(node.input()) / limit).op("Tanh") * limit


EXAMPLE = Example("g (float[N,4] x) => (float[N,4] y) { y = house.SoftClip<limit=0.5>(x) }")
