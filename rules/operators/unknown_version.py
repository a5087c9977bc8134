from onnxdoc.kit import Context, Example, Findings, Index, Rule

_ANY = "any (float[3] x) => (y) { y = Relu(x) }"


class UnknownVersion(Rule):
    """The target is newer than any that onnxdoc knows, so it is given the newest facts."""

    id = "unknown-version"
    source = "the list of targets"

    def check_model(self, model: Index, context: Context) -> Findings:
        if asked := context.target.stands_for:
            yield self.note(
                (),
                f"{asked} is newer than any version that onnxdoc knows, and is taken to behave "
                f"like {context.target.title}.",
                "It may take more than this report says; a real build decides.",
                "nothing is wrong with the model",
            )

    flagged = (Example(_ANY, "trt-19.0"),)
    near_misses = (Example(_ANY),)
