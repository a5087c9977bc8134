from functools import partial

from onnxdoc.kit import Adapter, Context, Example, Findings, Fix, Index, Patch, Rule, Value


class InputWithoutRank(Rule):
    """An input has no shape at all, so TensorRT takes it for a scalar.

    Given `--shapes` for the input, the fix declares its rank and leaves every size dynamic.
    """

    id = "input-without-rank"
    source = "real builds with TensorRT-RTX 1.7"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.inputs:
            if value.dtype is not None and value.declared_shape is None and value.uses:
                given = context.profile.get(value.name)
                yield self.error(
                    value,
                    f"The input '{value.name}' has no rank, so TensorRT takes it for a scalar.",
                    "Declare its shape when you export.",
                    Fix.interface(
                        "declare the rank that --shapes gives",
                        partial(_declare, value, len(given.opt)),
                        flag="--shapes",
                        requested=True,
                    )
                    if given
                    else "give its sizes with --shapes",
                )

    flagged = (
        Example(
            "unranked (float[] x) => (float[?,2] y) <float[3,2] w> { y = MatMul(x, w) }",
            options={"shapes": "x:4x3"},
        ),
    )
    near_misses = (Example("scalar (float x) => (float y) { y = Relu(x) }"),)


def _declare(value: Value, rank: int, patch: Patch) -> None:
    patch.redeclare(value, shape=[None] * rank)
    patch.adapt(Adapter())
