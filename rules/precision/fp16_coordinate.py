from onnxdoc.kit import Context, Example, Findings, Index, Rule, counting, fp16, operators

from ._risk import HELP, OPTIONS, is_convertible, kept, loses_digits

_ANCHORS = ",".join(f"{place}.5" for place in range(32))


class Fp16Coordinate(Rule):
    """Coordinates, a grid or an offset by class are computed in FP16.

    Between 512 and 1024 FP16 has a step of half a pixel, and from 2048 it skips whole numbers.
    Small samples do not show that. So the arithmetic that starts at a count, an index or a grid of
    places, and that which ends in a GridSample, a RoiAlign, an NMS or an index, always stays in FP32.
    """

    id = "fp16-coordinate"
    source = "the FP16 format; models compared at the end of their profiles"
    serves = ("fp16", "bf16")

    def check_model(self, model: Index, context: Context) -> Findings:
        if context.precision not in fp16.TYPES and fp16.HALF not in model.types:
            return
        nodes = list(filter(loses_digits(model, context), counting.nodes(model)))
        if any(node.op not in operators.MOVEMENT | {"Cast"} for node in nodes) and is_convertible(
            model
        ):
            yield self.warning(
                nodes,
                "Values that count or index are computed in 16 bits, which round them more as they grow.",
                HELP,
                kept("keep the coordinates in FP32", context),
            )

    flagged = (
        Example(
            """
            warp (float[1,4,8,8] x) => (y) <float[2,4,1,1] w, float size = {4}> {
                flow = Conv(x, w)
                last = Transpose<perm=[0,2,3,1]>(flow)
                grid = Div(last, size)
                y = GridSample(x, grid)
            }""",
            options=OPTIONS,
        ),
        Example(
            f"""
            boxes (float[1,8,32] x) => (y) <float[2,8,1] w,
                float[1,1,32] anchors = {{{_ANCHORS}}}, float s = {{8}}> {{
                distances = Conv(x, w)
                centres = Add(anchors, distances)
                y = Mul(centres, s)
            }}""",
            options=OPTIONS,
        ),
    )
    near_misses = (
        Example(flagged[0].text),
        Example(
            "bias (float[1,8,32] x) => (y) <float[1,1,32] b> { h = Add(x, b) y = Relu(h) }",
            options=OPTIONS,
        ),
    )
