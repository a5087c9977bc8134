"""Calls and trtexec options that this TensorRT lacks or misreads."""

import re
from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature, Versions, operators

from .memory import workspace_setting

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
        message = f"This trtexec has no option {name}."
        return Reading(message, "See trtexec --help.", id="unknown-option", is_general=True)
    message = f"The program uses {name}, which the installed package lacks."
    return Reading(message, "Check its version.", is_general=True)


def _pool_in_bytes(log: Log) -> Iterator[Reading]:
    size = re.search(r"workspace:(\d{1,12})[KMG]i?B", log.facts.command or "")
    if size and log.has_version and log.target in Versions("10.1"):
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
        "removed-api",
        ("has no attribute '<name>'", "Unknown option: <name>"),
        by="name",
        read=_removed,
    ),
]
