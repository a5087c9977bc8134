"""Too little workspace, and too little memory: the same errors, with opposite cures."""

import math
import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature, Versions, count
from onnxdoc.kit.logs import Fault, Stage, gist

from ._advice import ENV, first_try, number, of_machine
from ._stages import stage_of

_MIB = 2**20
# Without --verbose, a clue this few lines before the error is taken to belong to it.
_NEAR = 60
_SKIP_FOLLOWS = 4
_NOT_READ = re.compile(
    r"(?:read|open).{0,300}\.(?:engine|trt|plan)\b.{0,3}(?:error|fail)", re.IGNORECASE
)
_OF_ANOTHER_LAYER = (
    " If it still fails, those tactics were another layer's: try another precision or a later "
    "TensorRT; --verbose shows which."
)
_LESS_MEMORY = (
    "Use smaller maximum shapes, FP16, or a smaller workspace, and free the GPU of other work."
)


def workspace_setting(log: Log, mib: int) -> str:
    """How to set it, in the tool and the version that wrote the log."""
    pools = log.target in Versions("8.4")
    command = f"--memPoolSize=workspace:{mib}" if pools else f"--workspace={mib}"
    if not log.has_version:
        command += f" (before 8.4, --workspace={mib})"
    python = f"config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, {mib} << 20)"
    return {
        "DeepStream": f"workspace-size={mib} in nvinfer's config",
        "Polygraphy": f"--pool-limit workspace:{mib}M",
        "Python": python if pools else f"config.max_workspace_size = {mib} << 20",
        "onnxdoc": f"--workspace {mib}",
        "onnxruntime": f"the provider option trt_max_workspace_size={mib * _MIB}",
        "Torch-TensorRT": f"workspace_size={mib} << 20",
        "tao-converter": f"-w {mib * _MIB}",
    }.get(log.facts.tool or "", command)


def _enough(needed: int | None, log: Log) -> int:
    """A round number of MiB."""
    least = needed / _MIB if needed else max(1024, 2 * (log.facts.workspace_mib or 0))
    return int(2 ** math.ceil(math.log2(max(least, 1))))


def _too_small(
    log: Log, start: str, needed: int | None, limit: float | None, lines: list[int]
) -> Reading:
    sizes = (
        f" needed {math.ceil(needed / _MIB)} MiB" if needed else " needed more than the workspace"
    )
    sizes += f", and the workspace was {limit:g} MiB" if limit is not None else ""
    return Reading(
        f"{start}{sizes}.",
        f"Raise the workspace: {workspace_setting(log, _enough(needed, log))}.",
        id="workspace-too-small",
        fault=Fault.CONFIG,
        lines=lines,
        values={"needed_mib": needed and math.ceil(needed / _MIB), "workspace_mib": limit},
    )


def no_implementation(seen: Sighting, log: Log) -> Reading:
    node, line = seen.fields.get("node") or "A node", seen.lines[0]
    start = f"{node} has no implementation"

    def clue(*ids: str) -> list[tuple[int, dict[str, str]]]:
        marks = [seen.before[each] for each in ids if each in seen.before]
        # A verbose log says which layer each clue is about.
        is_timed = node in log.timed
        own = [
            m for m in marks if (m.node == node if m.node and is_timed else line - m.line <= _NEAR)
        ]
        return [(mark.line, mark.fields) for mark in own]

    # Tactics are skipped for memory in many builds, so a later reason is the more likely one.
    routine = clue("tactic-out-of-memory", "workspace-limits-tactics")
    failed = clue("tactic-failed")
    if (
        routine
        and failed
        and failed[0][0] > max(at for at, _ in routine)
        and not clue("out-of-memory", "illegal-access")
    ):
        return _with_reason(start, gist(failed[0][1].get("reason", "")), failed[0][0], log)
    if clues := clue("out-of-memory", "tactic-out-of-memory"):
        is_reported = "out-of-memory" in seen.before
        return Reading(
            f"{start}, and the GPU ran out of memory before it. More workspace would make it worse.",
            _LESS_MEMORY + _OF_ANOTHER_LAYER * (node not in log.timed),
            Role.CONSEQUENCE if is_reported else None,
            "out-of-memory",
            lines=[] if is_reported else [clues[0][0]],
            fault=Fault.MACHINE,
        )
    if "QuantizeLinear" in node and ("ConvTranspose" in node or "Deconv" in node):
        return Reading(
            f"{start}: a quantized ConvTranspose with per-channel scales, groups or unequal "
            "channels has none.",
            "Leave that layer unquantized, or use 8.5 or later. More workspace does not help.",
            id="quantized-convtranspose",
        )
    if skipped := log.scratch.get(node) or (None if log.timed else log.scratch.get("")):
        tactics = skipped.tactics
        which = "only candidate" if tactics == 1 else f"smallest of {tactics} candidates"
        return _too_small(
            log, f"{start}. Its {which}", skipped.least, skipped.available / _MIB, [skipped.line]
        )
    if "insufficient workspace" in seen.text and not clue("workspace-limits-tactics"):
        return _too_small(log, f"{start}. Each candidate", None, log.facts.workspace_mib, [])
    if clues := clue("workspace-limits-tactics"):
        needed = number(clues[0][1].get("requested"))
        reading = _too_small(
            log, f"{start}. A candidate", needed, log.facts.workspace_mib, [clues[0][0]]
        )
        return replace(reading, help=reading.help + _OF_ANOTHER_LAYER * (node not in log.timed))
    if clue("illegal-access"):
        return Reading("", "", Role.CONSEQUENCE)
    if failed:
        return _with_reason(start, gist(failed[0][1].get("reason", "")), failed[0][0], log)
    if "dla" in (log.facts.command or "").lower() or "DLA" in node:
        return Reading(
            f"{start} in a build for the DLA.",
            "Allow GPU fallback and keep that part on the GPU, or use smaller static shapes; "
            "'onnxdoc check --dla' lists the layers.",
        )
    around = " ".join(text for _, text in seen.context).lower() + seen.text
    is_deconvolution = "ConvTranspose" in node or "Deconvolution" in node
    limit = log.facts.workspace_mib or (
        log.has_version and log.facts.tool == "trtexec" and log.target.default_workspace_mib
    )
    if node not in log.timed and (
        is_deconvolution or (limit and limit < 1024) or "try increasing" in around
    ):
        return Reading(
            f"{start}, and the log does not show why.",
            "Here too little workspace is the usual cause. Try "
            f"{workspace_setting(log, _enough(None, log))}; --verbose shows what was skipped. "
            "If nothing was, this version lacks the layer in that form, so try a later one.",
        )
    fused = " The brackets name the two ends of a fused region." * ("ForeignNode" in node)
    if node not in log.timed:
        return Reading(
            f"{start}, and the log does not show why.{fused}",
            f"{first_try(log)}The causes are too little workspace or free GPU memory, a defect "
            "in TensorRT, or CUDA libraries that do not fit it; --verbose shows why each tactic "
            "was skipped. For memory, raise the workspace or use smaller shapes; for a library, "
            f"{ENV.rstrip('.')}. Otherwise try without INT8 or the DLA, or a later TensorRT; "
            "'onnxdoc reduce' finds the nodes.",
        )
    return Reading(
        f"{start}, and the log shows no lack of memory.{fused}",
        f"It may be a defect in TensorRT. {first_try(log)}Try another precision or a later "
        "TensorRT; 'onnxdoc reduce' finds the nodes at fault.",
    )


def _with_reason(start: str, reason: str, line: int, log: Log) -> Reading:
    message, lower = f"{start}. Its tactic was skipped with: {reason}.", reason.lower()
    advice = (
        f"{first_try(log)}That is a limit or a defect of TensorRT. Try a later release or another "
        "precision; 'onnxdoc reduce' finds the nodes."
    )
    fault: Fault | None = Fault.TENSORRT
    rules = []
    if "output tensor" in lower:
        advice = f"If many tensors are marked as outputs, mark only a few. {advice}"
    if any(word in lower for word in ("out of memory", "outofmemory", "cuda error 2 ", "allocat")):
        return Reading(
            f"{message} The GPU ran out of memory.",
            _LESS_MEMORY,
            id="out-of-memory",
            lines=[line],
            fault=Fault.MACHINE,
        )
    if "incompatible with data-dependent" in lower:
        return Reading(
            message,
            "'onnxdoc fix' bounds the sizes that depend on data.",
            id="data-dependent-shape",
            lines=[line],
        )
    if any(
        word in lower
        for word in (
            "type mismatch",
            "mismatched type",
            "mismatched input type",
            "infer output types",
        )
    ):
        advice = (
            "Operands of different types meet there. Cast them to one type; 'onnxdoc fix' adds "
            "the casts."
        )
        fault, rules = Fault.MODEL, ["type-mismatch", "mixed-integer-types"]
    elif "illegal memory" in lower:
        advice = (
            f"A kernel crashed as it was timed, and every later error follows from that. {advice}"
        )
    elif "unknown input tensor" in lower:
        advice = (
            "Attention inside an If or a loop does this: write it out as MatMul and Softmax, as "
            "'onnxdoc fix' does."
        )
        fault, rules = Fault.MODEL, ["attention-in-subgraph"]
    elif any(
        word in lower
        for word in ("nvrtc", "ptx", "driver", "cublas", "no kernel image", "invalid argument")
    ):
        advice = (
            "Check that this TensorRT and its CUDA libraries suit the GPU and the driver; if so, "
            f"try a later release. {ENV}"
        )
        fault = None
    return Reading(message, advice, lines=[line], fault=fault, rules=rules)


def _skipped(seen: Sighting, log: Log) -> Reading:
    reason = gist(seen.fields.get("reason", ""))
    advice = "That matters only if a layer is left with none."
    if log.passed is None:
        advice += f" If one is: {_with_reason('', reason, 0, log).help}"
    return Reading(f"Some tactics failed and were skipped, such as: {reason}.", advice)


def _was_only_a_tactic(seen: Sighting, log: Log) -> bool:
    """Whether the builder went on, and then failed for a reason that memory does not explain."""
    skips = log.seen("tactic-out-of-memory", "workspace-limits-tactics")
    later = [s.signature for s in log.sightings if s.errors and s.lines[0] > seen.last_line]
    is_other = any(
        each.role is Role.CAUSE and each.message and not each.is_symptom for each in later
    )
    return is_other and any(0 < each.last_line - seen.last_line <= _SKIP_FOLLOWS for each in skips)


def _out_of_memory(seen: Sighting, log: Log) -> Reading:
    requested, limit = number(seen.fields.get("requested")), log.facts.workspace_mib
    # TensorRT-RTX says this of its workspace, as it builds with no GPU.
    from_rtx = "localCheckMacros" in seen.text
    is_over = requested and (requested > limit * _MIB if limit and log.target.is_rtx else from_rtx)
    if requested and is_over and "size was" in seen.text:
        return _too_small(log, "A layer", requested, limit, [])
    if "OutOfMemory Error in computeCosts" in seen.text and not log.passed:
        return Reading(
            "No tactic for a layer fitted in the memory that the builder had.",
            "Most often the workspace is too small: try "
            f"{workspace_setting(log, _enough(None, log))}. If it is large already, free the "
            "GPU or use smaller shapes.",
            Role.CONSEQUENCE if log.seen("no-implementation") else None,
            "workspace-too-small",
            fault=Fault.CONFIG,
        )
    amount = f" when {math.ceil(requested / _MIB)} MiB was asked for" if requested else ""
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
    advice = _LESS_MEMORY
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
            "shapes or FP16."
        )
    return Reading(f"The GPU ran out of memory{amount}.", advice, fault=Fault.MACHINE)


def _not_allocated(seen: Sighting, log: Log) -> Reading:
    """C++ throws the same for a lack of memory and for a size of -1."""
    before = " ".join(text for number, text in seen.context if number < seen.lines[0])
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
    if stage_of(seen, log) in (Stage.BUILD, Stage.CALIBRATE):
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
    return Reading(
        f"{lines} about device memory: these are tactics that were skipped, not a failure.",
        "Nothing need be done. With more free memory, a faster tactic might be chosen.",
        Role.CONTEXT if log.passed is False else None,
        values={"error_lines": seen.errors},
    )


def _limited(seen: Sighting, log: Log) -> Reading:
    scratch = list(log.scratch.values())
    limit = scratch[0].available / _MIB if scratch else log.facts.workspace_mib
    tactics = count(sum(each.tactics for each in scratch), "tactic") if scratch else "some tactics"
    is_short_of_memory = bool(log.seen("tactic-out-of-memory", "out-of-memory"))
    return Reading(
        f"The {'' if limit is None else f'{limit:g} MiB '}workspace excluded {tactics}, which may "
        "have been faster.",
        "Memory was short too, so a larger one may not help."
        if is_short_of_memory
        else f"That does not stop a build. For speed, try {workspace_setting(log, _enough(None, log))}.",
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
            "Skipping tactic <> due to exception <reason...>",
            "Skipping tactic <> due to Myelin error: <reason...>",
            "GPU error during getBestTactic: <> : <reason...>",
        ),
        role=Role.REMARK,
        read=_skipped,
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
        read=lambda seen, log: _too_small(
            log, "A fused region", number(seen.fields.get("requested")), log.facts.workspace_mib, []
        ),
        stage=Stage.BUILD,
    ),
    of_machine(
        "allocation-failed",
        ("FAILED_ALLOCATION: std::exception",),
        "TensorRT could not allocate memory.",
        f"Most often it is the GPU's, for an execution context. {_LESS_MEMORY}",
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
]
