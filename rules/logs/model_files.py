"""A model file, or its weights, that cannot be read."""

from onnxdoc.kit import Signature

SIGNATURES = [
    Signature(
        "not-onnx",
        ('has no field named "version"',),
        "The file is a Git LFS pointer, not the model itself.",
        "Run 'git lfs pull'.",
    ),
    Signature(
        "unreadable-model",
        (
            "MODEL_DESERIALIZE_FAILED",
            "Failed to parse ONNX model from file",
            "Failed to parse the ONNX model",
            "Could not open file <>.onnx",
            "Input file cannot be found",
        ),
        "The file is missing, damaged, or not an ONNX model.",
        "'onnxdoc check' on it says which.",
        follows=("not-onnx", "external-weights", "follow-up"),
    ),
    Signature(
        "external-weights",
        ("Failed to open file: <file>", "convertOnnxWeights(initializer, &weights, ctx)"),
        "The parser cannot read the model's weights[[ from {file}]].",
        "Keep the data files beside the model, and give the parser the model's path and not its bytes.",
        follows=("unsupported-type",),
    ),
    Signature(
        "model-over-2gb",
        ("exceeds maximum protobuf size of 2GB",),
        "A tool tried to hold a model of over 2 GB in one message.",
        "Save it with external data, and pass its path.",
    ),
]
