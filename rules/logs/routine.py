"""Warnings that look alarming, and do no harm or little."""

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Clue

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
            "pthread_setaffinity_np failed",
            "GPU device discovery failed",
            "ONNX: simplifier failure",
            "Error caught was: No module named",
            "Warning: Unsupported operator <> No schema registered",
            "DCGM unable to start",
            "Failed to load image Python extension",
            "Unable to allocate pinned system memory, pinned memory pool will not be available",
            "cannot be preloaded",
            "pip's dependency resolver does not currently take into account",
            "factory: Attempting to register factory for plugin",
            "failed to get power <> for GPU",
            "Truncating weight (constant in the graph)",
            "Truncating intermediate graph input type",
            "Unable to import quantization op",
            "TensorRT-LLM is not installed",
            "no version information available",
            "Unable to automatically guess model task",
            "Explicit batch network detected and batch size specified",
            "not found in plugin node",
            "Myelin graph with multiple dynamic values",
            "Unknown or legacy key specified",
            "An error has been caught in function",
            "flag has been deprecated",
            "has been ignored in this builder run",
            "without providing valid calibrator, disabling INT8",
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
        "TensorFlow looked for a GPU library[[ ({library})]] as it started, and could not load it.",
        "That matters only if TensorFlow itself is to use the GPU or TF-TRT; if so, install "
        f"the very version that it tried to open. {ENV}",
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
    Signature(
        "optional-library",
        tuple(
            f"{kind}Warning: <>{what}"
            for kind in ("User", "Runtime", "Import")
            for what in (
                "cannot open shared object file",
                "undefined symbol",
                "No module named",
                "DLL load failed",
            )
        ),
        "A package could not load one of its parts, and went on: {gist}.",
        f"That matters only if the part is used later. {ENV}",
        Role.RISK,
        quotes=True,
    ),
    Signature(
        "tensorflow-version",
        ("TensorRT mismatch. Compiled against version <built>, but loaded <loaded>",),
        "TensorFlow was made for TensorRT {built}, and this process loaded {loaded}.",
        "If TF-TRT fails, install the TensorRT that it was made for, or use NVIDIA's container.",
        Role.RISK,
    ),
]

LOG_CLUES = [
    Clue(
        "tensorflow-probe",
        r"GLIBC",
        "That library was built for a later system: install its build for this Linux release.",
    ),
]
