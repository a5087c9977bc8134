"""What DeepStream, onnxruntime's provider and the DLA ask of a model."""

from onnxdoc.kit import Role, Signature

SIGNATURES = [
    Signature(
        "deepstream-batch",
        ("Backend has maxBatchSize <has> whereas <wanted> has been requested",),
        "The engine takes a batch of {has}, and DeepStream's batch-size is {wanted}.",
        "Set batch-size to match, or free the batch with 'onnxdoc fix --dynamic-batch'.",
        rules=("frozen-batch",),
        flags=("--dynamic-batch",),
    ),
    Signature(
        "deepstream-rebuild",
        (
            "Deserialize engine failed because file path",
            "deserialize backend context from engine from file <> failed, try rebuild",
            "deserialize engine from file <> failed",
        ),
        "DeepStream found no engine to load, and builds one.",
        "That is normal on a first run.",
        Role.HARMLESS,
    ),
    Signature(
        "provider-needs-shapes",
        ("TensorRT input: <tensor> has no shape specified",),
        "onnxruntime's TensorRT provider finds no recorded shape for {tensor}, where it divides the graph.",
        "Run onnxruntime's symbolic_shape_infer on the model first.",
    ),
    Signature(
        "dla-fallback",
        (
            "layer <node> is not supported on DLA, falling back to GPU",
            "Unsupported on DLA. Switching this layer's device type to GPU",
            "does not support dynamic shapes in any dimension",
            "DLA only supports FP16 and Int8 precision type",
        ),
        "Some layers cannot run on the DLA, and run on the GPU.",
        "The DLA needs static shapes and FP16 or INT8. Leave a detection head on the GPU.",
        Role.RISK,
    ),
    Signature(
        "deepstream-config",
        ("failed to match config params",),
        "The engine does not fit nvinfer's config, usually in its batch size.",
        "Set batch-size to the model's, or free the batch with 'onnxdoc fix --dynamic-batch'.",
        Role.CONSEQUENCE,
    ),
]
