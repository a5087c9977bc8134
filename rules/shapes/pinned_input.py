from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Rule

from .._shared.pinning import pin


class PinnedInput(Rule):
    """`--pin NAME=VALUE` turns an input into a constant.

    That suits an input such as a sample rate or a size, which TensorRT wants to know when it
    builds the engine.
    """

    id = "pinned-input"
    source = "github.com/NVIDIA/TensorRT/issues/2301"
    serves = ("pin",)

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.inputs:
            if value.name in context.requests.get("pin", {}):
                yield self.note(
                    value,
                    f"'{value.name}' is an input, and was given a fixed value.",
                    "Check that the model runs with that value.",
                    Fix.interface(
                        f"make '{value.name}' a constant",
                        partial(pin, value, context.requests["pin"][value.name]),
                        flag="--pin",
                        requested=True,
                    ),
                )

    flagged = (
        Example(
            "resized (float[12] x, int64[2] size) => (float[?,?] y) { y = Reshape(x, size) }",
            options={"pin": "size=3,4", "shapes": "size:3x4"},
        ),
    )
    near_misses = (Example("plain (float[2] x, float gain) => (float[2] y) { y = Mul(x, gain) }"),)
