from functools import partial

from onnxdoc.kit import Context, Findings, Fix, Index, Rule

from ._examples import SOURCE, on_orin


class DlaFoldableLayer(Rule):
    """A layer on DLA that the weights of a Conv could absorb.

    A constant scale or shift after a Conv goes into its weights and bias. Convolutions of one tensor
    whose results are joined become one. Each layer that goes is one less that needs an INT8 scale,
    and a Div that DLA would refuse goes with them.
    """

    id = "dla-foldable-layer"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dla" not in context.requests:
            return
        from ._dla import Dla
        from ._folding import fold, merge, scaled_convs, sibling_convs

        dla = Dla(model, context)
        for conv, node in scaled_convs(dla):
            yield self.warning(
                [node, conv],
                f"{node.op} by a constant follows a Conv, as a layer of its own.",
                "Fold the constant into the weights.",
                Fix.exact("fold the constant into the Conv", partial(fold, conv, node)),
            )
        for concat, convs in sibling_convs(dla):
            yield self.warning(
                [concat, *convs],
                "A Concat joins like convolutions of one tensor.",
                "Use one Conv with all of their filters.",
                Fix.exact("merge the convolutions", partial(merge, concat, convs)),
            )

    flagged = (
        on_orin("""
            scaled (float[1,4,6,6] x) => (y) <float[8,4,3,3] w, float[8,1,1] gain, float[1] shift> {
                features = Conv(x, w)
                scaled = Mul(gain, features)
                y = Add(scaled, shift)
            }"""),
        on_orin("""
            siblings (float[1,4,6,6] x) => (y) <float[8,4,3,3] w1, float[2,4,3,3] w2, float[2] b2> {
                one = Conv(x, w1)
                other = Conv(x, w2, b2)
                y = Concat<axis=1>(one, other)
            }"""),
    )
    near_misses = (on_orin(flagged[0].text.replace("=> (y)", "=> (y, features)")),)
