from onnxdoc.kit import Context, Example, Findings, Fix, Index, Node, Rule, operators

from ._risk import HELP, OPTIONS, is_square, reach, runs_in_half

_SUMS = frozenset({"ReduceMean", "ReduceSum", "GlobalAveragePool"})
# Between the sum of squares and the division, the values are still squares or their root.
_ON_THE_WAY = (
    operators.names("Add Sub Max Min Clip Relu Sqrt Reciprocal Pow Cast") | operators.MOVEMENT
)


class Fp16Norm(Rule):
    """A layer norm or RMS norm is written out, and squares its input in FP16.

    The square passes 65504 once a value passes 256, which is usual in transformers, and the result
    is NaN or zero. Samples cannot show that this never happens, so the nodes from the square to the
    division always stay in FP32. The LayerNormalization operator computes in FP32 by itself.
    """

    id = "fp16-norm"
    source = "github.com/NVIDIA/TensorRT issues 2781 and 4493; the builder's own warning"
    serves = ("fp16",)

    def check_model(self, model: Index, context: Context) -> Findings:
        is_half = runs_in_half(model, context)
        for square in model.nodes_of("Pow", "Mul", "ReduceSumSquare"):
            sums_itself = square.op == "ReduceSumSquare"
            if not (sums_itself or _is_summed_square(square)) or not is_half(square):
                continue
            nodes = [square, *reach(square.output, _still_squared)]
            if any(node.op in ("Sqrt", "Pow") for node in nodes[1:]):
                yield self.warning(
                    nodes,
                    "A written-out norm squares its input, which overflows FP16 beyond 256.",
                    f"{HELP} From opset 17 and TensorRT 8.6, LayerNormalization does that itself.",
                    Fix.in_precision(
                        "fp32", "keep the norm in FP32, from its square to its division"
                    ),
                )

    flagged = (
        Example(
            """
            rms (float[2,16] x) => (y) <float[16,16] w, float eps = {1e-5}> {
                h = MatMul(x, w)
                square = Mul(h, h)
                mean = ReduceMean<axes=[1]>(square)
                safe = Add(mean, eps)
                root = Sqrt(safe)
                y = Div(h, root)
            }""",
            options=OPTIONS,
        ),
    )
    near_misses = (
        Example(flagged[0].text),
        Example(
            "native (float[2,16] x) => (y) <float[16] scale> { y = LayerNormalization(x, scale) }",
            options=OPTIONS,
        ),
    )


def _is_summed_square(node: Node) -> bool:
    if len(node.inputs) != 2 or not all(node.inputs) or not is_square(node):
        return False
    users = reach(node.output, lambda each, slot: operators.is_data_slot(each.op, slot))
    return any(user.op in _SUMS for user in users)


def _still_squared(node: Node, slot: int) -> bool:
    """False at the node that brings the values back to their old scale."""
    others = [value for at, value in enumerate(node.inputs) if value and at != slot]
    if node.op in ("Mul", "Div"):  # by a count or a gain, or as 1 / root
        return all(value.is_constant for value in others)
    return node.op in _SUMS or node.op in _ON_THE_WAY
