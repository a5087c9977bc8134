from onnxdoc.kit import Context, Example, Findings, Node, Rule, Versions, constant_sources, evaluate

from .._shared.quantization.forms import repair
from .._shared.quantization.nodes import DEQUANTIZERS, QUANTIZERS
from .._shared.sources import PARSER

_PAIR = """
    pair (float[N,4] x) => (y) <float s = {0.01}, %s> {
        q = QuantizeLinear(x, s, z)
        y = DequantizeLinear(q, s, z)
    }"""


class AsymmetricQuantization(Rule):
    """A zero point is not 0, and TensorRT quantizes only symmetrically.

    onnxruntime's quantizer writes such zero points by default. UINT8 around 128 becomes INT8
    exactly. Otherwise the fix does the same arithmetic in float, which loses INT8 speed; with
    `--allow-lossy` it rescales to symmetric INT8. See [quantized models](quantized-models.md).
    """

    id = "asymmetric-quantization"
    versions = Versions("8.0")
    source = f"{PARSER}; real TensorRT-RTX builds"
    ops = (*QUANTIZERS, *DEQUANTIZERS)

    def check(self, node: Node, context: Context) -> Findings:
        zero = node.optional_input(2)
        if zero is None:
            return
        known = evaluate(zero) if constant_sources(zero) else None
        if known is None or known.astype(float).any():
            yield self.error(
                node,
                f"{context.target.title} refuses {node.proto.op_type} with a zero point "
                f"{'that is computed' if known is None else 'other than 0'}.",
                "Quantize again, with symmetric INT8.",
                repair(node, context.target, context.allow_lossy),
                operator=node.op,
            )

    flagged = (
        Example(_PAIR % "int8 z = {3}"),
        Example(_PAIR % "uint8 z = {128}"),
        Example(_PAIR % "uint8 z = {100}", target="trt-8.0", opset=13),
        Example("""
            pooled (float[N,2,4,4] x) => (y) <float s = {0.02}, uint8 z = {90}> {
                q = QuantizeLinear(x, s, z)
                largest = MaxPool<kernel_shape=[2,2]>(q)
                y = DequantizeLinear(largest, s, z)
            }"""),
        Example("""
            live_zero_point (float[N,4] x, int8 z) => (y) <float s = {0.01}> {
                q = QuantizeLinear(x, s, z)
                y = DequantizeLinear(q, s, z)
            }"""),
    )
    near_misses = (Example(_PAIR % "int8 z = {0}"),)
