from onnxdoc.kit import Signature

SIGNATURES = [
    Signature(
        "branch-ranks",
        (
            "IIfConditionalOutputLayer inputs must have the same shape. Shapes are <one> and "
            "<other>",
            "IIfConditionalOutputLayer inputs must have the same shape",
            "Must have inputs with equal ranks when condition is not a build-time constant",
        ),
        "The branches of an If[[ ({node})]] return different shapes[[, {one} and {other}]]. "
        "PyTorch writes such an If for squeeze on an axis of unknown size.",
        "'onnxdoc fix' inlines the branch where it can be proved.",
        rules=("branch-sizes", "constant-condition", "invalid-branch"),
    ),
    Signature(
        "changing-loop-shape",
        (
            "inputs to IRecurrenceLayer have different dimensions",
            "IRecurrenceLayer must have inputs with same shape",
            "inputs to IRecurrenceLayer have different shapes",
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
        ("cannot infer the shape of scan output",),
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
        "A node[[ ({node})]] reads a value that nothing defines, such as the condition that a "
        "Loop omits.",
        "'onnxdoc fix' supplies an omitted condition.",
    ),
]
