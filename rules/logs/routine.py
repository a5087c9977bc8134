"""Warnings that look alarming, and do no harm or little."""

from onnxdoc.kit import Role, Signature

from ._advice import ENV

SIGNATURES = [
    Signature(
        "routine-warning",
        (
            "Detected invalid timing cache",
            "CUDA lazy loading is not enabled",
            "The logger passed into <> differs from one already",
            "module is not installed, will not use colors",
            "GPU compute time is unstable",
            "locking GPU clock frequency",
            "Throughput may be bound by",
            "may increase the throughput",
            "should not be used with an engine built from a network created with",
            "The implicit batch dimension mode has been deprecated",
            "FullyQualifiedErrorId",
            "Using default stream in enqueueV3",
            "Please ensure there are no enqueued operations pending",
            "Could not read timing cache from",
            "TF32, disabling TF32",
            "Tensor DataType is determined at build time for tensors not marked",
            "Unknown embedded device detected. Using",
            "Reading dangerously large protocol message",
            "The total number of bytes read was",
            "Calibration Profile is not defined",
            "is unused or used only at compile-time",
            "Could not register plugin creator",
            "Plugin creator already registered",
            "GStreamer-WARNING",
            "cannot be preloaded",
            "pip's dependency resolver does not currently take into account",
            "factory: Attempting to register factory for plugin",
            "failed to get power <> for GPU",
        ),
        "Routine warnings about caches, libraries or timing, such as: {gist}.",
        "They do not affect the results.",
        Role.HARMLESS,
        quotes=True,
    ),
    Signature(
        "library-version",
        ("was linked against <built> but loaded <loaded...>",),
        "TensorRT was made for {built}, and this process loaded {loaded}.",
        "A small difference is usually harmless. If that library fails, put the matching one first "
        "on the library path.",
        Role.REMARK,
    ),
    Signature(
        "tensorflow-probe",
        ("Could not load dynamic library '<library>'; dlerror", "TF-TRT Warning"),
        "TensorFlow looked for a GPU library[[ ({library})]] as it started, and did not find it.",
        f"That matters only if TensorFlow itself is to use the GPU or TF-TRT. {ENV}",
        Role.RISK,
        quotes=True,
    ),
    Signature(
        "no-valid-tactics",
        ("has no valid tactics for this config",),
        "'No valid tactics' only says that one kind of kernel does not suit a layer.",
        "It matters only beside 'Could not find any implementation'.",
        Role.HARMLESS,
    ),
    Signature(
        "newer-ir",
        ("ONNX model has a newer ir_version",),
        "The model is from a later ONNX than the parser.",
        "If parsing fails, export with a lower opset or use a later TensorRT.",
        Role.REMARK,
    ),
]
