from onnxdoc.kit import Context, Example, Findings, Index, Node, Rule, Shape, count, inputs


class ChannelMismatch(Rule):
    """The channels that reach a convolution or a normalization are not those of its weights.

    The usual causes are an NHWC tensor that was never transposed, and an input whose shape was
    edited from RGB to grayscale without touching the weights.
    """

    id = "channel-mismatch"
    source = "onnx-tensorrt, the Conv importer; real builds with TensorRT-RTX 1.7"

    def check_model(self, model: Index, context: Context) -> Findings:
        profiled = inputs.given_sizes(model, context.profile)
        for node in model.nodes_of(*sorted(inputs.WEIGHTED_BY_CHANNEL)):
            expected = inputs.expected_channels(node)
            shape = node.input().shape if expected else None
            if not expected or not shape or len(shape) < 2 or not node.graph.is_parsed:
                continue
            dim = shape[1]
            from_profile = isinstance(dim, str) and dim in profiled
            actual = profiled[dim][1] if isinstance(dim, str) and from_profile else dim
            if isinstance(actual, int) and actual != expected:
                cause, advice = _likely_cause(node, shape, actual, expected)
                yield self.error(
                    [node, node.input()],
                    f"{node.op} gets {count(actual, 'channel')}"
                    f"{' from the profile' if from_profile else ''}, but its weights expect "
                    f"{expected}{cause}.",
                    f"Give that axis the size {expected} in the profile."
                    if from_profile
                    else advice,
                    "only the model's author knows which side is right",
                    invalid=not from_profile,
                    channels=actual,
                    expected=expected,
                )

    flagged = (
        Example("""
            not_transposed (float[1,8,8,3] x) => (float[1,4,?,?] y) <float[4,3,3,3] w> {
                y = Conv(x, w)
            }"""),
        Example("""
            edited_to_gray (float[1,1,8,8] x) => (float[1,3,8,8] y) <float[3] w> {
                y = InstanceNormalization(x, w, w)
            }"""),
        Example("""
            wrong_width (float[1,6,8,8] x) => (float[1,2,?,?] y) <float[4,2,3,3] w> {
                y = ConvTranspose(x, w)
            }"""),
    )
    near_misses = (
        Example("""
            grouped (float[1,6,8,8] x) => (float[1,4,6,6] y) <float[4,3,3,3] w> {
                y = Conv<group=2>(x, w)
            }"""),
    )


def _likely_cause(node: Node, shape: Shape, actual: int, expected: int) -> tuple[str, str]:
    if len(shape) > 2 and shape[-1] == expected:
        return (
            "; the tensor looks channels-last (NHWC), which is the wrong layout",
            "Transpose it to NCHW first, or declare the input as NCHW.",
        )
    if (actual, expected) == (1, 3):
        return (
            "; a grayscale image seems to meet RGB weights",
            "Restore the 3-channel input, then run 'onnxdoc fix --input-channels 1'.",
        )
    if actual in (3, 4) and expected in (1, 3):
        kinds = {1: "grayscale", 3: "RGB", 4: "RGBA"}
        return (
            f"; an {kinds[actual]} image seems to meet {kinds[expected]} weights",
            f"Declare the input with {count(expected, 'channel')}, and convert the images.",
        )
    if node.op == "Conv" and actual % (per_group := expected // node.attr("group", 1)) == 0:
        return "", f"Check the layer before it, and whether group should be {actual // per_group}."
    return "", "Check that the weights belong to this model, and the layer before it."
