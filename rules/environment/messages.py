"""The installation, the engine file, and the program that calls TensorRT."""

import re
from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature, operators

from .memory import workspace_setting

_SERIAL_VERSIONS = {"205": "8.2", "213": "8.4", "232": "8.5"}
_IN_THE_GRAPH = (
    "Put the precision into the graph ('onnxdoc fix --precision'), or pin tensorrt below 11."
)
_BY_NAME = (
    "Use num_io_tensors, get_tensor_name, set_input_shape, set_tensor_address and execute_async_v3."
)
_PRECISION = operators.names("""
    FP16 BF16 INT8 FP8 INT4 FP4 IInt8Calibrator IInt8EntropyCalibrator2 IInt8MinMaxCalibrator
    CalibrationAlgoType int8_calibrator platform_has_fast_fp16 platform_has_fast_int8
    OBEY_PRECISION_CONSTRAINTS PREFER_PRECISION_CONSTRAINTS --fp16 --bf16 --int8 --fp8 --int4 --best
    --calib --precisionConstraints --layerPrecisions --layerOutputTypes
""")
_BINDINGS = operators.names("""
    num_bindings get_binding_shape set_binding_shape get_binding_name get_binding_index
    binding_is_input execute_async_v2
""")
# What was removed: from which version, and what to do.
_REMOVED = {
    **dict.fromkeys(_PRECISION, ("11.0", _IN_THE_GRAPH)),
    **dict.fromkeys(_BINDINGS, ("10.0", _BY_NAME)),
    "EXPLICIT_BATCH": ("11.0", "Call create_network(0); the batch is always explicit."),
    "--explicitBatch": ("10.0", "Leave it out; the batch is always explicit."),
    "--workspace": ("10.0", "Use --memPoolSize=workspace:N, with N a bare number of MiB."),
    "--buildOnly": ("10.0", "Use --skipInference."),
    "max_workspace_size": (
        "10.0 (from the builder itself in 8.0)",
        "Use config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, size); before 8.4, set it on the config.",
    ),
    "build_engine": ("10.0", "Use builder.build_serialized_network."),
    "build_cuda_engine": ("8.0", "Use builder.build_serialized_network."),
    "STRICT_TYPES": ("10.0", "Use OBEY_PRECISION_CONSTRAINTS."),
}


def _removed(seen: Sighting, log: Log) -> Reading:
    name = seen.fields["name"].partition("=")[0]
    if name in _REMOVED:
        version, advice = _REMOVED[name]
        return Reading(f"The program uses {name}, which TensorRT removed in {version}.", advice)
    if "NoneType" in seen.text:
        return Reading("", "", Role.CONSEQUENCE, is_general=True)
    if name.startswith("-"):
        return Reading(
            f"This trtexec has no option {name}.",
            "See trtexec --help.",
            id="unknown-option",
            is_general=True,
        )
    return Reading(
        f"The program uses {name}, which the installed package lacks.",
        "Check its version.",
        is_general=True,
    )


def _other_version(seen: Sighting, log: Log) -> Reading:
    def named(key: str) -> str:
        number = seen.fields[key]
        return (
            f"{number} (TensorRT {_SERIAL_VERSIONS[number]})"
            if number in _SERIAL_VERSIONS
            else number
        )

    formats = (
        f": its format is {named('built')}, and this library's is {named('here')}"
        if seen.fields.get("built")
        else ""
    )
    return Reading(
        f"The engine was built by another TensorRT version{formats}.",
        "Rebuild it with the library that will run it. Two installations often coexist, so check "
        "the library path.",
    )


def _no_driver(seen: Sighting, log: Log) -> Reading:
    others = (s for s in log.sightings if s is not seen and s.signature.role is Role.CAUSE)
    if any(each.lines[0] <= seen.lines[0] for each in others):
        message = "With no GPU, TensorRT adds a CUDA driver error to other errors."
        return Reading(message, "It is not the cause.", Role.HARMLESS)
    if log.passed:
        return Reading(
            "CUDA found no usable driver, and the build did not need one.",
            "Nothing need be done.",
            Role.HARMLESS,
        )
    return Reading(
        "CUDA finds no GPU, or a driver that is too old.",
        "Check nvidia-smi, and that the container is given the GPU.",
    )


def _pool_in_bytes(log: Log) -> Iterator[Reading]:
    size = re.search(r"workspace:(\d{1,12})[KMG]i?B", log.facts.command or "")
    if size and log.has_version and log.target.since("10.1"):
        yield Reading(
            f"trtexec takes only the last letter of '{size[0]}' as the unit, so that is {size[1]} bytes.",
            f"Write a bare number of MiB, as in {workspace_setting(log, 4096)}.",
            Role.RISK,
            "workspace-unit",
            lines=[log.fact_lines["command"]],
        )


LOG_CHECKS = [_pool_in_bytes]
SIGNATURES = [
    Signature(
        "engine-version",
        (
            "Current Version: <here>, Serialized Engine Version: <built>",
            "Version tag does not match",
            "engine plan file is not compatible with this version of TensorRT",
        ),
        read=_other_version,
    ),
    Signature(
        "not-an-engine",
        (
            "Magic tag does not match",
            "magicTag == rt::kPLAN_MAGIC_TAG",
            "Trying to load an engine created with incompatible serialization version",
        ),
        "The file is not a bare engine. Ultralytics puts JSON ahead of it; or it is the ONNX file, "
        "or was read as text, or is from a distant version.",
        "'onnxdoc explain FILE' on the engine tells which.",
    ),
    Signature(
        "engine-gpu",
        (
            "generated on an incompatible device, expecting compute <here> got compute <built>",
            "generated on an incompatible device",
        ),
        "The engine was built for another GPU[[: for compute capability {built}, and this one has {here}]].",
        "Rebuild it on the machine that will run it.",
    ),
    Signature(
        "engine-device-model",
        ("Using an engine plan file across different models of devices",),
        "The engine was built on another model of GPU, and may be slow or wrong here.",
        "Rebuild it on the machine that will run it.",
        Role.RISK,
    ),
    Signature(
        "unsupported-gpu",
        ("Unsupported SM: <sm>", "Target GPU SM <sm> is not supported by this TensorRT release"),
        "This TensorRT release does not support the GPU (SM {sm}).",
        "RTX 30 needs 7.2.1, RTX 40 needs 8.5, and RTX 50 later than 10.7. Pascal ends before 10.0, "
        "and Kepler and Maxwell with 8.5.3.",
    ),
    Signature(
        "removed-api",
        ("has no attribute '<name>'", "Unknown option: <name>"),
        by="name",
        read=_removed,
    ),
    Signature(
        "cuda-start",
        ("CUDA initialization failure with error<code...>", "factory function returned nullptr"),
        "CUDA cannot start. The driver, CUDA and this TensorRT build do not fit together, or no GPU is visible.",
        "Error 35 is a driver that is too old, 100 is no GPU, and 2 is no memory. Use a supported "
        "set, or a container.",
        follows=("unsupported-gpu",),
    ),
    Signature(
        "no-driver",
        (
            "catchCudaError",
            "Cuda Runtime (In",
            "CUDA driver version is insufficient",
            "no CUDA-capable device is detected",
        ),
        read=_no_driver,
    ),
    Signature(
        "missing-library",
        (
            "<library>: cannot open shared object file",
            "Could not load library <library>",
            "Unable to open library: <library>",
        ),
        "The library {library} cannot be loaded.",
        "Install it, or add its folder to the library path.",
        is_general=True,
    ),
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
        "routine-warning",
        (
            "Detected invalid timing cache",
            "CUDA lazy loading is not enabled",
            "was linked against <> but loaded",
            "The logger passed into <> differs from one already",
            "module is not installed, will not use colors",
            "GPU compute time is unstable",
            "locking GPU clock frequency",
            "Throughput may be bound by",
            "may increase the throughput",
            "should not be used with an engine built from a network created with",
            "The implicit batch dimension mode has been deprecated",
            "FullyQualifiedErrorId",
        ),
        "Routine warnings about caches, libraries or timing, such as: {gist}.",
        "They do not affect the results.",
        Role.HARMLESS,
    ),
    Signature(
        "no-output",
        ("Network must have at least one output",),
        "The network has no output, because parsing failed and the program went on to build.",
        "Print the parser's errors; marking an output by hand does not help.",
        Role.CONSEQUENCE,
    ),
    Signature(
        "engine-not-loaded",
        ("Engine deserialization failed", "Could not deserialize engine"),
        "The engine cannot be loaded. Usually another TensorRT version or another GPU built it, "
        "or a plugin is not registered.",
        "'onnxdoc explain FILE' on the engine tells its version.",
        Role.CONSEQUENCE,
    ),
    Signature(
        "deepstream-config",
        ("failed to match config params",),
        "The engine does not fit nvinfer's config, usually in its batch size.",
        "Set batch-size to the model's, or free the batch with 'onnxdoc fix --dynamic-batch'.",
        Role.CONSEQUENCE,
    ),
    Signature(
        "no-engine",
        ("Assertion enginePtr != nullptr failed",),
        "No engine was built, because of an earlier error that the log does not show.",
        "Print the parser's errors.",
        Role.CONSEQUENCE,
    ),
    Signature(
        "no-valid-tactics",
        ("has no valid tactics for this config",),
        "'No valid tactics' only says that one kind of kernel does not suit a layer.",
        "It matters only beside 'Could not find any implementation'.",
        Role.HARMLESS,
    ),
    Signature(
        "crash",
        (
            "Segmentation fault",
            "core dumped",
            "terminate called",
            "exit code 137",
            "Killed trtexec",
        ),
        "The process died with no error message. A kill usually means that the host ran out of memory.",
        "Run it with --verbose; 'onnxdoc reduce' can find the nodes behind a crash.",
        Role.CONSEQUENCE,
        is_general=True,
    ),
    Signature(
        "follow-up",
        (
            "While parsing node number",
            "--- Begin node ---",
            "--- End node ---",
            "In function <>:",
            "Invalid Node -",
            "Failed to parse onnx file",
            "Failure while parsing ONNX file",
            "failed to build network",
            "Parsing model failed",
            "Failed to create engine from model",
            "Engine creation failed",
            "Engine set up failed",
            "Engine could not be created from network",
            "Building engine failed",
            "Network creation failed",
            "Network validation failed",
            "Inference set up failed",
            "Assertion engine != nullptr failed",
            "Could not parse ONNX correctly",
            "Invalid Engine. Please ensure the engine was built correctly",
            "Unable to create engine",
            "failed to load ONNX file",
            "Build engine failed from config file",
            "failed to build trt engine",
            "build engine file failed",
            "build backend context failed",
            "generate backend failed",
            "Failed to create NvDsInferContext instance",
            "TensorRT EP could not build engine",
            "TensorRT EP failed to create engine",
            "a bytes-like object is required, not 'NoneType'",
            "'NoneType' object does not support the context manager",
            "FAILED | Runtime:",
        ),
        role=Role.CONSEQUENCE,
    ),
]
