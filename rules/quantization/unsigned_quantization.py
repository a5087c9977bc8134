import numpy as np

from onnxdoc.kit import Context, Example, Findings, Node, Rule, Versions

from .._shared.quantization.forms import repair
from .._shared.quantization.nodes import QUANTIZERS
from .._shared.sources import PARSER

_PAIR = """
    pair (float[8] x) => (y) <float s = {0.01}, %s z = {0}> {
        q = QuantizeLinear(x, s, z)
        y = DequantizeLinear(q, s, z)
    }"""


class UnsignedQuantization(Rule):
    """TensorRT quantizes to signed INT8 when QuantizeLinear asks for UINT8 with a zero point of 0.

    The model builds, but keeps its negative values and loses the upper half of its range.
    """

    id = "unsigned-quantization"
    versions = Versions("8.0", inferred="rtx")
    source = PARSER
    ops = QUANTIZERS

    def check(self, node: Node, context: Context) -> Findings:
        zeros = node.param("zero_point", 2, [0])
        if node.output.dtype == np.uint8 and zeros is not None and not any(zeros):
            target = context.target
            inferred = target in Versions("11.1")
            yield self.error(
                node,
                f"{target.title} quantizes to signed INT8 when QuantizeLinear asks for UINT8 with "
                f"a zero point of 0{' (inferred from other versions)' if inferred else ''}.",
                "Quantize again, with symmetric INT8.",
                repair(node, target, context.allow_lossy),
                operator=node.op,
                inferred=inferred,
            )

    flagged = (
        Example(_PAIR % "uint8", misread=True),
        Example(_PAIR % "uint8", target="trt-8.0", opset=13),
    )
    near_misses = (Example(_PAIR % "int8"),)
