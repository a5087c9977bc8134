from onnxdoc.kit import Signature

SIGNATURES = [
    Signature(
        "data-dependent-shape",
        (
            "incompatible with data-dependent shapes",
            "does not support data-dependent shape",
            "<node> has no runners that implement it",
        ),
        "An operator[[ ({node})]] whose size depends on data, such as NonZero or "
        "NonMaxSuppression, cannot be built here.",
        "'onnxdoc fix' rewrites masks, and with --allow-interface-change pads an NMS. Otherwise do that step "
        "outside the engine.",
        rules=("unpadded-nms", "computed-size"),
    ),
    Signature(
        "input-sets-shape",
        (
            "network input that is shape tensor must have type Int32",
            "Network input <tensor> is a shape tensor and must have type",
        ),
        "An input[[ ({tensor})]] that is not an integer sets a size.",
        "Make it a constant with 'onnxdoc fix --pin NAME=VALUE'.",
        rules=("computed-size",),
    ),
]
