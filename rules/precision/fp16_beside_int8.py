from onnxdoc.kit import Context, Example, Findings, Fix, Index, Node, Rule, fp16, inputs, operators

from ._risk import OPTIONS, runs_in_half

_FUSED = operators.names("Add BatchNormalization Clip LeakyRelu MaxPool Mul Relu Sigmoid")


class Fp16BesideInt8(Rule):
    """In a Q/DQ model, a cast to FP16 would part a layer from its quantizers.

    TensorRT runs a layer in INT8 by fusing it with the Q/DQ nodes next to it. So those layers keep
    their type, and the conversion takes the rest of the graph.
    """

    id = "fp16-beside-int8"
    source = "NVIDIA's guide to explicit quantization, on Q/DQ layer fusion"
    serves = ("fp16",)

    def check_model(self, model: Index, context: Context) -> Findings:
        is_half = runs_in_half(model, context)
        sources = (
            n.output for n in model.nodes_of("DequantizeLinear") if n.output.dtype == fp16.SINGLE
        )
        reached = (node for source in sources for node, _ in inputs.downstream(source, _is_fused))
        if nodes := [n for n in dict.fromkeys(reached) if is_half(n) and not fp16.is_half(n)]:
            yield self.note(
                nodes,
                "Layers that run in INT8 must not be parted from their Q/DQ nodes by a cast.",
                "Convert only the other layers to FP16.",
                Fix.in_precision("fp32", "leave the INT8 layers between their Q/DQ nodes"),
            )

    flagged = (
        Example(
            """
            mixed (float[4,32] x) => (y) <
                float[32,32] w, float[32,32] w2, float[32,32] w3, float scale = {0.05}, int8 zero = {0}> {
                levels = QuantizeLinear(x, scale, zero)
                rounded = DequantizeLinear(levels, scale, zero)
                h = MatMul(rounded, w)
                bent = Tanh(h)
                h2 = MatMul(bent, w2)
                y = MatMul(h2, w3)
            }""",
            options=OPTIONS,
        ),
    )
    near_misses = (Example(flagged[0].text),)


def _is_fused(node: Node, slot: int) -> bool:
    """Whether what reads the node's result may be part of the same INT8 layer."""
    is_layer = node.op in operators.WEIGHTED or node.op in _FUSED or node.op in operators.MOVEMENT
    users = node.output.consumers
    return is_layer and all(u.op in _FUSED or u.op == "QuantizeLinear" for u in users)
