"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from onnxdoc.kit import CannotFixError, Node, Patch, Tensor, static

from .._lowering import rewriting
from .._table import Versions, has_type
from ._restriction import Restriction

_PAIR = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"


def _with_zero_point(node: Node, patch: Patch) -> list[Tensor]:
    quantized = patch.expr(node.output if node.op == "QuantizeLinear" else node.input())
    sizes = static(node.input(1).shape)
    if sizes is None:
        raise CannotFixError("the shape of its scale is not known")
    return patch.redo(node, {2: np.zeros(sizes, quantized.dtype)})


RULES = [
    Restriction(
        "missing-zero-point",
        "QuantizeLinear DequantizeLinear",
        Versions("7.2-8.6", False),
        "refuses {op} with no zero point",
        lambda node: not node.optional_input(2),
        "float[4] x <float s = {0.1}, int8 z = {0}> : q = QuantizeLinear(x, s, z) "
        "y = DequantizeLinear(q, s)",
        rewriting("write the zero point out", _with_zero_point),
    ),
    Restriction(
        "asymmetric-quantization",
        "QuantizeLinear DequantizeLinear",
        Versions("8.0-11.0+", True),
        "refuses {op} with a zero point other than 0",
        lambda node: any(node.param("zero_point", 2) or ()),
        f"float[4] x <float s = {{0.1}}, int8 z = {{3}}> : {_PAIR}",
        "Quantize again, with symmetric INT8.",
        ("{3}", "{0}"),
    ),
    Restriction(
        "odd-int4",
        "DequantizeLinear",
        Versions("10.1-11.0+", True),
        "refuses {op} on an odd number of INT4 values",
        lambda node: has_type(node.input(), "int4") and (node.input().size or 0) % 2 == 1,
        "float[3] x <float s = {0.1}, int4[3] q = {33, 3}> : w = DequantizeLinear(q, s) y = Add(x, w)",
        "Pad the weights to an even size.",
        ("[3]", "[4]"),
        opset=21,
    ),
    Restriction(
        "non-positive-scale",
        "QuantizeLinear DequantizeLinear",
        Versions("8.0-11.0+", True),
        "refuses {op} with a scale that is not positive",
        lambda node: (
            (node.input(1).size or 0) < 1 << 16 and min(node.param("scale", 1) or [1]) <= 0
        ),
        f"float[4] x <float s = {{-0.1}}, int8 z = {{0}}> : {_PAIR}",
        "Quantize again; a channel of zeros often gets a scale of 0.",
        ("-0.1", "0.1"),
    ),
]
