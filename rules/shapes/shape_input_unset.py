from onnxdoc.kit import Context, Example, Findings, Index, Rule, inputs

_EXPANDS = "expands (float[1,3] x, int64[2] n) => (y) { y = Expand(x, n) }"


class ShapeInputUnset(Rule):
    """The values of an input set a size, and no range was given for them.

    The profile must hold those values. Without them the engine takes nothing but 1.
    """

    id = "shape-input-unset"
    source = "NVIDIA/TensorRT, samples/common/sampleEngines.cpp"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.inputs:
            if value.name not in context.profile and inputs.is_shape_input(value):
                form = "x".join(["VALUE"] * (value.size or 1))
                yield self.warning(
                    value,
                    f"The values of '{value.name}' set a size, and no range was given for them.",
                    f"Give them with --min-shapes and --max-shapes {value.name}:{form}, or fix "
                    "them with --pin.",
                    "only you know the values",
                )

    flagged = (Example(_EXPANDS),)
    near_misses = (Example(_EXPANDS, options={"shapes": "n:4x3"}),)
