"""Too little workspace, and too little memory: the same errors, with opposite cures."""

import math
import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature, count
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import MEMORY_GROWTH, lines_before, nearby, number, of_config, of_machine
from ._stages import stage_of
from ._tactics import (
    LESS_MEMORY,
    MIB,
    enough,
    no_implementation,
    tactic_failed,
    too_small,
    workspace_setting,
)

_SKIP_FOLLOWS = 4
_NOT_READ = re.compile(
    r"(?:read|open).{0,300}\.(?:engine|trt|plan)\b.{0,3}(?:error|fail)", re.IGNORECASE
)


def _was_only_a_tactic(seen: Sighting, log: Log) -> bool:
    """Whether the builder went on, and then failed for a reason that memory does not explain."""
    skips = log.seen("tactic-out-of-memory", "workspace-limits-tactics")
    later = [s.signature for s in log.sightings if s.errors and s.lines[0] > seen.last_line]
    is_other = any(
        each.role is Role.CAUSE and each.message and not each.is_symptom for each in later
    )
    return is_other and any(0 < each.last_line - seen.last_line <= _SKIP_FOLLOWS for each in skips)


def _may_go_on(seen: Sighting, log: Log) -> bool:
    """The builder says this as it tries a tactic, and no line says that it gave up."""
    has_ended = any(each.signature.role is Role.CONSEQUENCE for each in log.sightings)
    return not has_ended and bool(re.search("resizePhysical|could not be allocated", seen.text))


def _out_of_memory(seen: Sighting, log: Log) -> Reading:
    requested, limit = number(seen.fields.get("requested")), log.facts.workspace_mib
    # TensorRT-RTX says this of its workspace, as it builds with no GPU.
    from_rtx = "localCheckMacros" in seen.text
    is_over = requested and (requested > limit * MIB if limit and log.target.is_rtx else from_rtx)
    if requested and is_over and "size was" in seen.text:
        return too_small(log, "A layer", requested, limit, [])
    if "OutOfMemory Error in computeCosts" in seen.text and not log.passed:
        return Reading(
            "No tactic for a layer fitted in the memory that the builder had.",
            "Most often the workspace is too small: try "
            f"{workspace_setting(log, enough(None, log))}. If it is large already, free the "
            "GPU or use smaller shapes.",
            Role.CONSEQUENCE if log.seen("no-implementation") else None,
            "workspace-too-small",
            fault=Fault.CONFIG,
        )
    amount = f" when {math.ceil(requested / MIB)} MiB was asked for" if requested else ""
    if log.passed:
        message = (
            f"Memory ran out{amount} while tactics were tried. They were skipped, and the build "
            "passed."
        )
        return Reading(message, "Nothing need be done.", Role.HARMLESS)
    if _was_only_a_tactic(seen, log):
        message = f"Memory ran out{amount} while tactics were tried, and they were skipped."
        return Reading(
            message, "With more free memory, a faster tactic might be chosen.", Role.REMARK
        )
    if requested is None and seen.fields.get("requested", "").isdecimal():
        return Reading(
            "An absurd amount of GPU memory was asked for, so a size is negative or has overflowed.",
            "More memory will not help. Set every input's shape before the run, and look for a "
            "size that depends on data, as after NonZero or an NMS, or that is negative at these "
            "shapes. If the shapes are right, try a later TensorRT.",
            id="absurd-allocation",
        )
    advice = LESS_MEMORY
    if requested and requested >= 2**40:
        advice = (
            "No GPU has that much, so a size is unbounded: lower the maximum shapes, and look "
            "for a size that depends on data."
        )
    elif "pycuda" in seen.text or "cuMem" in seen.text:
        advice = (
            "If the engine is dynamic, check that no buffer is sized from a shape that holds -1. "
            f"{advice}"
        )
    elif stage_of(seen, log) in (Stage.LOAD, Stage.RUN):
        advice = (
            "Free the GPU of other work and use fewer contexts, or rebuild with smaller maximum "
            "shapes, a smaller workspace or FP16."
        )
    elif _may_go_on(seen, log):
        advice = f"If the build goes on, only a tactic was skipped. If it fails: {advice}"
    return Reading(f"The GPU ran out of memory{amount}.", advice, fault=Fault.MACHINE)


def _not_allocated(seen: Sighting, log: Log) -> Reading:
    """C++ throws the same for a lack of memory and for a size of -1."""
    before = " ".join(lines_before(seen))
    if log.seen("empty-model"):
        return Reading(
            "The parser read an empty model, and then an allocation failed.",
            "Check the model's path and size: the file is missing or empty.",
            id="unreadable-model",
            fault=Fault.MODEL,
            stage=Stage.PARSE,
        )
    if _NOT_READ.search(before):
        return Reading(
            "The program could not read its engine's file, and went on to allocate for it.",
            "Check the path, the working folder and the permissions, and that the engine was built.",
            id="engine-missing",
            fault=Fault.ENGINE,
            stage=Stage.LOAD,
        )
    if seen.fields.get("node"):
        return Reading(
            f"The parser asked for an absurd amount of memory at {seen.fields['node']}.",
            "A size or a rank there is probably invalid. Fold the constants and give static "
            "shapes; 'onnxdoc check' may name the fault.",
            id="model-refused",
            fault=Fault.MODEL,
        )
    if stage_of(seen, log) in (Stage.BUILD, Stage.CALIBRATE) or "in building engine" in before:
        return replace(_host_memory(seen, log), id="host-out-of-memory", fault=Fault.MACHINE)
    return Reading(
        "An allocation in host memory failed.",
        "Watch the process with top. If memory is not full, the size was absurd: most often a "
        "file did not open and its length of -1 was used, so check the paths; next, a shape still "
        "holds -1, or a count was read from an output of another layout. If it is full, add RAM "
        "or swap.",
    )


def _host_memory(seen: Sighting, log: Log) -> Reading:
    if "cuMemHostAlloc" in seen.text:
        return Reading(
            "A page-locked buffer could not be allocated.",
            "Most often its size comes from a dynamic shape that still holds -1; otherwise the "
            "host is out of memory. Print the size. Set the input shapes first and take the "
            "sizes from the context, or allocate for the profile's maximum.",
            fault=Fault.PROGRAM,
        )
    return Reading(
        "The host ran out of memory, or a buffer was given an absurd size.",
        "Add RAM or swap, or use smaller maximum shapes. With a dynamic engine, check that no "
        "buffer is sized from a shape that holds -1.",
    )


def _skipped_for_memory(seen: Sighting, log: Log) -> Reading:
    lines = count(seen.errors, "ERROR line") if seen.errors else count(seen.count, "line")
    if log.passed is None:
        return Reading(
            "The GPU has less free memory than some tactics ask for, so they were skipped.",
            f"That does no harm if the build ends well. If it stalls, is killed or fails: {LESS_MEMORY}",
            Role.RISK,
            values={"error_lines": seen.errors},
        )
    return Reading(
        f"{lines} about device memory: these are tactics that were skipped, not a failure.",
        "Nothing need be done. With more free memory, a faster tactic might be chosen.",
        Role.CONTEXT if log.passed is False else None,
        values={"error_lines": seen.errors},
    )


def _limited(seen: Sighting, log: Log) -> Reading:
    scratch = list(log.scratch.values())
    limit = scratch[0].available / MIB if scratch else log.facts.workspace_mib
    tactics = count(sum(each.tactics for each in scratch), "tactic") if scratch else "some tactics"
    is_short_of_memory = bool(log.seen("tactic-out-of-memory", "out-of-memory"))
    return Reading(
        f"The {'' if limit is None else f'{limit:g} MiB '}workspace excluded {tactics}, which may "
        "have been faster.",
        "Memory was short too, so a larger one may not help."
        if is_short_of_memory
        else f"That does not stop a build. For speed, try {workspace_setting(log, enough(None, log))}.",
        Role.CONTEXT if log.passed is False else Role.REMARK if is_short_of_memory else None,
    )


SIGNATURES = [
    Signature(
        "no-implementation",
        (
            "any implementation for node <node>, try increasing",
            "any implementation for node <node> due to insufficient workspace",
            "any implementation for node <node>.)",
            "any implementation for node <node>. In",
            "any implementation for node <node...>",
            "Autotuner: no tactics to implement operation",
        ),
        by="node",
        read=no_implementation,
        stage=Stage.BUILD,
    ),
    Signature(
        "tactic-failed",
        (
            "Skipping tactic<> due to exception <reason...>",
            "Skipping tactic<> due to Myelin error: <reason...>",
            "GPU error during getBestTactic: <> : <reason...>",
        ),
        role=Role.REMARK,
        read=tactic_failed,
        quotes=True,
        when=lambda line: "insufficient workspace" not in line and "mem budget" not in line,
    ),
    of_machine(
        "host-out-of-memory",
        (
            "Cannot allocate memory",
            "MemoryError",
            "paging file is too small",
            "cuMemHostAlloc failed: out of memory",
        ),
        follows=("out-of-memory",),
        read=_host_memory,
    ),
    Signature(
        "out-of-memory",
        (
            "OutOfMemory (Requested size was <requested> bytes",
            "Requested amount of GPU memory (<requested> bytes) could not be allocated",
            "Cuda Runtime (out of memory)",
            "Cuda Error in <>: 2 (out of memory)",
            "Error Code 2: OutOfMemory",
            "OutOfMemory Error in",
            "CUDA out of memory",
            "Cuda failure: out of memory",
            "CUDA error: out of memory",
            "failure 2: out of memory",
            "failed: out of memory",
            "(out of memory",
            "CUDA_ERROR_OUT_OF_MEMORY",
            "cudaErrorMemoryAllocation",
            "CUDNN_STATUS_ALLOC_FAILED",
            "CUBLAS_STATUS_ALLOC_FAILED",
            "GPU memory allocation failed",
            "NVML_SUCCESS == r INTERNAL ASSERT FAILED",
            "NvMapMemAllocInternalTagged",
            "Failed to allocate cuda <> buffer during context initialization",
            "Could not allocate <> device memory",
            "Unable to find a valid cuDNN algorithm",
            "Failed to allocate memory for requested buffer of size <requested>",
            "CUDA error 2 for <requested>-byte allocation",
            "CUDA error 2 allocating <requested>-byte",
            "unable to allocate memory for input",
            "unable to allocate memory for output",
            "Requested amount of memory (<requested> bytes) could not be allocated",
            "Out of memory error during getBestTactic",
            "GPU memory allocation error",
            "Could not allocate region",
            "CUDA failure 2:",
            "Cuda <>: out of memory",
        ),
        read=_out_of_memory,
    ),
    Signature(
        "tactic-out-of-memory",
        (
            "Device memory is insufficient to use tactic",
            "due to oom error on requested size",
            "cannot reformat, disabling format",
            "Memory requirements of format conversion cannot be satisfied",
            "Try decreasing the workspace size",
        ),
        role=Role.HARMLESS,
        read=_skipped_for_memory,
    ),
    Signature(
        "workspace-limits-tactics",
        (
            "Scratch requested: <requested>, available",
            "due to insufficient memory on requested size of <requested>",
            "due to insuficient memory on requested size of <requested>",
            "Some tactics do not have sufficient workspace memory",
            "Need <requested> bytes<> insufficient workspace",
            "Exceeded mem budget of <>. Need <requested>",
        ),
        role=Role.RISK,
        read=_limited,
    ),
    Signature(
        "workspace-too-small",
        (
            "Myelin Error in <>Exceeded mem budget of <>. Need <requested>",
            "Error Code 1: Myelin (<>Exceeded mem budget of <>. Need <requested>",
            "myelinTargetSetPropertyMemorySize called with invalid memory size",
        ),
        when=lambda line: "Skipping" not in line,
        read=lambda seen, log: too_small(
            log, "A fused region", number(seen.fields.get("requested")), log.facts.workspace_mib, []
        ),
        stage=Stage.BUILD,
    ),
    of_machine(
        "allocation-failed",
        ("FAILED_ALLOCATION: std::exception",),
        "TensorRT could not allocate memory.",
        f"Most often it is the GPU's, for an execution context. {LESS_MEMORY}",
        Role.CONSEQUENCE,
    ),
    Signature(
        "allocation-failed",
        ("std::bad_alloc", "an instance of 'std::bad_alloc'", "bad allocation"),
        follows=("out-of-memory", "host-out-of-memory"),
        read=_not_allocated,
        is_symptom=True,
    ),
    Signature("empty-model", ("ONNX IR version: 0.0.0",), role=Role.CONTEXT),
    of_config(
        "workspace-too-small",
        ("requires <needed> bytes of scratch space, but only <available> is available",),
        "A plugin needs {needed} bytes of scratch space at the largest shapes, and has "
        "{available}.",
        "Raise the workspace if the GPU has that much. Otherwise lower the maximum batch and "
        "lengths.",
        stage=Stage.BUILD,
    ),
]

LOG_CLUES = [
    Clue(
        "out-of-memory",
        r"cuCtxCreate",
        "Make one CUDA context for the process, and not one for each request.",
    ),
    Clue(
        "out-of-memory",
        r"NvMapMemAlloc|NVML_SUCCESS == r",
        "A Jetson's GPU shares the RAM: close other programs and drop the caches. If much is "
        "free, update L4T, as some releases refuse large blocks.",
    ),
    nearby(
        "out-of-memory",
        r"(?i)paged kv cache",
        "Lower the share of memory for the KV cache (kv_cache_free_gpu_mem_fraction).",
    ),
    nearby(
        "out-of-memory",
        r"Created TensorFlow device|tf2tensorrt",
        MEMORY_GROWTH,
    ),
    nearby(
        "out-of-memory no-context",
        r"ModelInstanceInitialize: \S+_[1-9]",
        "Lower the count in instance_group.",
    ),
    nearby(
        "out-of-memory",
        r"Starting Calibration|calibrateEngine",
        "Calibrate with a smaller batch.",
    ),
    nearby(
        "no-implementation",
        r"left shift count >= width",
        "A shift in the program overflows, which makes the workspace 0: write 1ULL << 32.",
    ),
    nearby(
        "no-implementation",
        r"builder\.max_workspace_size ?=",
        "A build with a config ignores the builder's workspace: set it on the config.",
    ),
    nearby(
        "no-implementation",
        r"No low-precision \w+ kernel|No matching rules found for input operand types",
        "TensorRT has no kernel for that layer in this type: keep it in FP32, or use another "
        "release.",
    ),
    nearby(
        "no-implementation",
        r"\[DlaLayer\] \{ForeignNode",
        "That part is the DLA's, which cannot compile it: keep some of its layers on the GPU, or "
        "raise the DLA's memory pools.",
    ),
    nearby(
        "no-implementation",
        r"compiled with an unsupported toolchain",
        "The driver is older than this TensorRT's CUDA: update it.",
    ),
    nearby(
        "out-of-memory",
        r"LLM\]\[INFO\] Loaded engine size",
        "If the engine is larger than the free memory, quantize it or split it over more GPUs.",
    ),
    nearby(
        "no-implementation",
        r"failed to open \S*nvrtc-builtins",
        "Install the NVRTC of the version that the log names, and put it on the library path.",
    ),
]
