from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Node,
    Rule,
    Value,
    inputs,
    is_float,
    operators,
)

from ._risk import HELP, OPTIONS, kept, loses_digits

# What makes an angle of a position and a frequency, or a frequency of its base.
_ARITHMETIC = operators.MOVEMENT | operators.names(
    "Add Sub Mul Div Neg Pow Exp Reciprocal MatMul Einsum Cast Expand Tile Concat Where CumSum"
)
_STEPS = _ARITHMETIC | {"Range"}
_ROTARY = """
    rotary (float[1,N,8] x, int64[1,N,1] positions) => (y) <float[1,8] frequencies, float[8,8] w> {
        places = Cast<to=1>(positions)
        angles = MatMul(places, frequencies)
        turn = Cos(angles)
        query = MatMul(x, w)
        y = Mul(query, turn)
    }"""


class Fp16Position(Rule):
    """An angle is computed from a position in FP16, as in a rotary or sinusoidal embedding.

    FP16 holds whole numbers only up to 2048, and an angle of 1000 only to a quarter of a radian.
    Samples from the start of a sequence do not show that, so the nodes from the position and the
    frequencies to the sine or cosine always stay in FP32.
    """

    id = "fp16-position"
    source = "the FP16 format; decoders compared at late positions"
    serves = ("fp16", "bf16")

    def check_model(self, model: Index, context: Context) -> Findings:
        is_half = loses_digits(model, context)
        found: dict[Node | None, None] = {}
        for wave in model.nodes_of("Sin", "Cos"):
            values = list(inputs.upstream(wave.input(), _computes_angle))
            if any(map(_is_position, values)):
                makers = (v.producer for v in values if v.producer and v.producer.op in _STEPS)
                found |= dict.fromkeys([*makers, wave])
        nodes = sorted((n for n in found if n and is_half(n)), key=lambda node: node.position)
        if any(node.op not in operators.MOVEMENT | {"Cast"} for node in nodes):
            yield self.warning(
                nodes,
                "Angles are computed from positions, which 16 bits round more the later they are.",
                HELP,
                kept("keep the positions and their angles in FP32", context),
            )

    flagged = (Example(_ROTARY, options=OPTIONS),)
    near_misses = (
        Example(flagged[0].text),
        Example(
            "snake (float[1,4,8] x) => (y) <float[4,1] a> { h = Mul(x, a) y = Sin(h) }",
            options=OPTIONS,
        ),
    )


def _computes_angle(node: Node, slot: int) -> bool:
    return node.op in _ARITHMETIC and is_float(node.input(slot).dtype)


def _is_position(value: Value) -> bool:
    """An integer made a float, a count, or an input with one number a sample, such as a time step."""
    if (node := value.producer) is None:
        return value.is_input and value.rank in (0, 1)
    return node.op in ("Range", "CumSum") or (
        node.op == "Cast" and not is_float(node.input().dtype)
    )
