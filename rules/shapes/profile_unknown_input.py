from onnxdoc.kit import Context, Example, Findings, Index, Rule, listing, suggestion


class ProfileUnknownInput(Rule):
    """The profile names an input that the model does not have.

    Old versions of trtexec pass over the entry, and build the real input with every dynamic
    size set to 1.
    """

    id = "profile-unknown-input"
    source = "NVIDIA/TensorRT, samples/common/sampleEngines.cpp"

    def check_model(self, model: Index, context: Context) -> Findings:
        names = [value.name for value in model.inputs]
        for name in context.profile:
            if name not in names:
                yield self.error(
                    [],
                    f"The profile names '{name}', which is not an input{suggestion(name, names)}.",
                    f"The model's inputs are {listing(map(repr, names), limit=12) or 'none'}.",
                    "the profile has to change",
                    name=name,
                    inputs=names,
                )

    flagged = (
        Example(
            'keras (float[N,4] "input:0") => (float[N,4] y) { y = Relu("input:0") }',
            target="trt-8.6",
            options={"shapes": "input:2x4"},
        ),
    )
    near_misses = (Example(flagged[0].text, options={"shapes": "input:0:2x4"}),)
