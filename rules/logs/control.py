from onnxdoc.kit import Log, Reading, Sighting, Signature


def _undefined_input(seen: Sighting, log: Log) -> Reading:
    op = seen.fields.get("op", "")
    node = " ".join(filter(None, ("The", op, "node", seen.fields.get("node"))))
    if op == "Loop":
        return Reading(
            f"{node} reads a value that nothing defines, such as the condition that it omits.",
            "'onnxdoc fix' supplies an omitted condition.",
        )
    if "input_name" in seen.text or log.seen("newer-ir"):
        return Reading(
            "The parser is too old for the model: a node reads a "
            "weight that is not listed among the graph's inputs, as IR version 3 required.",
            "Use TensorRT 7 or later, or export with keep_initializers_as_inputs=True.",
            id="model-too-new",
            rules=("opset-too-new",),
        )
    return Reading(
        f"{node} reads a value that the parser has not seen: an optional input that is empty or "
        "omitted, such as the roi of a Resize, or a value that nothing defines.",
        "Use a later TensorRT, as 7.0 refuses empty inputs, or fold the constants. 'onnxdoc "
        "check' finds an undefined value.",
        id="undefined-input",
        rules=("omitted-loop-condition",),
    )


SIGNATURES = [
    Signature(
        "branch-ranks",
        (
            "IIfConditionalOutputLayer inputs must have the same shape. Shapes are <one> and "
            "<other>",
            "IIfConditionalOutputLayer inputs must have the same shape",
            "dimensions not compatible for if-conditional outputs",
            "Must have inputs with equal ranks when condition is not a build-time constant",
        ),
        "The branches of an If[[ ({node})]] return different shapes[[, {one} and {other}]]. "
        "PyTorch writes such an If for squeeze on an axis of unknown size.",
        "'onnxdoc fix' inlines the branch where it can be proved. In the source, index or reshape "
        "in place of the squeeze. Build the branches of a merged decoder as two engines.",
        rules=("branch-sizes", "constant-condition", "invalid-branch"),
    ),
    Signature(
        "changing-loop-shape",
        (
            "inputs to IRecurrenceLayer have different dimensions",
            "IRecurrenceLayer must have inputs with same shape",
            "inputs to IRecurrenceLayer have different shapes",
            "inputs to IRecurrenceLayer mismatched",
        ),
        "A value that a Loop carries changes its shape from step to step.",
        "Carry a buffer of the final size, or run the loop outside the engine.",
    ),
    Signature(
        "loop-types",
        ("recurrence inputs must have same type",),
        "A value that a Loop carries changes its type.",
        "Cast its first value to the type that the body returns.",
        rules=("type-mismatch", "mixed-integer-types"),
    ),
    Signature(
        "loop-unavailable",
        ("Loop API is not supported on this configuration",),
        "This build of TensorRT has no loops.",
        "Unroll the loop, or run it outside the engine.",
    ),
    Signature(
        "loop-without-trip-count",
        (
            "cannot infer the shape of scan output",
            "[LoopOutput]<>tensor volume exceeds (2^31)-1, dimensions are [2147483647",
        ),
        "A Loop[[ ({node})]] has a scan output and no trip count.",
        "'onnxdoc fix' derives the count where a counter ends the loop.",
    ),
    Signature(
        "omitted-loop-condition",
        (
            "Node input was not registered",
            "tensors().count(inputName)",
            "tensors.count(input_name)",
        ),
        read=_undefined_input,
    ),
]
