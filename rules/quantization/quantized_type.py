from onnxdoc.kit import Context, Example, Findings, Node, Rule, Value, Versions, inputs

from .._shared.quantization.forms import repair
from .._shared.quantization.nodes import (
    DEQUANTIZERS,
    QUANTIZERS,
    is_dequantizer,
    is_quantizer,
    quantized_value,
)

_REFUSED = ("int32", "int16", "uint16", "uint4", "int2", "uint2")


class QuantizedType(Rule):
    """Q or DQ on a type that TensorRT does not quantize, most often an INT32 bias.

    TensorRT wants the bias as floats, and quantizes it by itself. So folding it is exact, and
    the layer still runs in INT8. The other types are computed in float.
    """

    id = "quantized-type"
    versions = Versions(inferred="classic")
    source = "NvInfer.h (IDequantizeLayer); real TensorRT-RTX builds"
    ops = (*QUANTIZERS, *DEQUANTIZERS)

    def check(self, node: Node, context: Context) -> Findings:
        target, value = context.target, quantized_value(node)
        name = str(value.dtype)
        # With another zero point, or after a quantizer, UINT8 has rules of its own.
        is_alone = is_dequantizer(node) and not _follows_quantizer(value)
        plain_uint8 = (
            name == "uint8" and is_alone and not any(node.param("zero_point", 2, [0]) or [1])
        )
        is_too_new = name == "int4" and target in Versions(before="10.0")
        if name in _REFUSED or plain_uint8 or is_too_new:
            yield self.error(
                node,
                f"{target.title} refuses {node.proto.op_type} on {name.upper()}.",
                "Leave the bias unquantized."
                if name == "int32"
                else "Quantize again, with symmetric INT8.",
                repair(node, target, context.allow_lossy),
                operator=node.op,
                type=name,
            )

    flagged = (
        Example("""
            bias (float[N,3] x) => (y) <int32[3] levels = {100,-20000,7}, float s = {0.001}> {
                bias = DequantizeLinear(levels, s)
                y = Add(x, bias)
            }"""),
        Example("""
            unsigned_weights (float[N,2] x) => (y) <uint8[2,2] q = {1,200,30,255}, float s = {0.1}> {
                w = DequantizeLinear(q, s)
                y = MatMul(x, w)
            }"""),
        Example(
            """
            sixteen_bits (float[N,4] x) => (y) <float s = {0.0001}, int16 z = {0}> {
                q = QuantizeLinear(x, s, z)
                y = DequantizeLinear(q, s, z)
            }""",
            opset=21,
        ),
    )
    near_misses = (
        Example("""
            signed_weights (float[N,2] x) => (y) <int8[2,2] q, float s = {0.1}> {
                w = DequantizeLinear(q, s)
                y = MatMul(x, w)
            }"""),
    )


def _follows_quantizer(levels: Value) -> bool:
    """The parser has then made it INT8."""
    chain = inputs.upstream(
        levels, lambda node, slot: slot == 0 and node.input().dtype == levels.dtype
    )
    return any(value.producer and is_quantizer(value.producer) for value in chain)
