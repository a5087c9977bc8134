"""Why a layer was left with no tactic, and how much workspace would have served it."""

import math
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Role, Sighting, Versions
from onnxdoc.kit.logs import Fault, gist

from ._advice import ENV, first_try, number

MIB = 2**20
# Without --verbose, a clue this few lines before the error is taken to belong to it.
_NEAR = 60
_REASON_FOLLOWS = 6
_OF_ANOTHER_LAYER = (
    " If it still fails, those tactics were another layer's: try another precision or a later "
    "TensorRT; --verbose shows which."
)
LESS_MEMORY = (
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
        "onnxruntime": f"the provider option trt_max_workspace_size={mib * MIB}",
        "Torch-TensorRT": f"workspace_size={mib} << 20",
        "tao-converter": f"-w {mib * MIB}",
    }.get(log.facts.tool or "", command)


def enough(needed: int | None, log: Log) -> int:
    """A round number of MiB."""
    least = needed / MIB if needed else max(1024, 2 * (log.facts.workspace_mib or 0))
    return int(2 ** math.ceil(math.log2(max(least, 1))))


def too_small(
    log: Log, start: str, needed: int | None, limit: float | None, lines: list[int]
) -> Reading:
    sizes = (
        f" needed {math.ceil(needed / MIB)} MiB" if needed else " needed more than the workspace"
    )
    sizes += f", and the workspace was {limit:g} MiB" if limit is not None else ""
    return Reading(
        f"{start}{sizes}.",
        f"Raise the workspace: {workspace_setting(log, enough(needed, log))}.",
        id="workspace-too-small",
        fault=Fault.CONFIG,
        lines=lines,
        values={"needed_mib": needed and math.ceil(needed / MIB), "workspace_mib": limit},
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
        return _with_reason(start, _skip_reason(*failed[0], log), failed[0][0], log)
    if clues := clue("out-of-memory", "tactic-out-of-memory"):
        is_reported = "out-of-memory" in seen.before
        return Reading(
            f"{start}, and the GPU ran out of memory before it. More workspace would make it worse.",
            LESS_MEMORY + _OF_ANOTHER_LAYER * (node not in log.timed),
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
        return too_small(
            log, f"{start}. Its {which}", skipped.least, skipped.available / MIB, [skipped.line]
        )
    if "insufficient workspace" in seen.text and not clue("workspace-limits-tactics"):
        return too_small(log, f"{start}. Each candidate", None, log.facts.workspace_mib, [])
    if clues := clue("workspace-limits-tactics"):
        needed = number(clues[0][1].get("requested"))
        reading = too_small(
            log, f"{start}. A candidate", needed, log.facts.workspace_mib, [clues[0][0]]
        )
        return replace(reading, help=reading.help + _OF_ANOTHER_LAYER * (node not in log.timed))
    if clue("illegal-access"):
        return Reading("", "", Role.CONSEQUENCE)
    if failed:
        return _with_reason(start, _skip_reason(*failed[0], log), failed[0][0], log)
    if checked := [(n, text) for n, text in seen.context if n < line and "DCHECK(" in text]:
        return _with_reason(start, gist(checked[0][1]), checked[0][0], log)
    if "QuantizeLinear" in node and node not in log.timed:
        return Reading(
            f"{start}. It is a layer fused with its Q/DQ nodes.",
            "Most often there is no INT8 kernel for that fusion: allow FP16 too, leave that layer "
            "unquantized, or use a later TensorRT. Next, the workspace is too small.",
        )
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
            f"{workspace_setting(log, enough(None, log))}; --verbose shows what was skipped. "
            "If nothing was, this version lacks the layer in that form, so try a later one.",
        )
    fused = " The brackets name the two ends of a fused region." * ("ForeignNode" in node)
    if node not in log.timed:
        return Reading(
            f"{start}, and the log does not show why.{fused}",
            f"{first_try(log)}The causes are too little workspace or free GPU memory, a defect "
            "in TensorRT, or CUDA libraries that do not fit it; --verbose shows why each tactic "
            "was skipped. For memory, raise the workspace or use smaller shapes; for a library, "
            "run 'onnxdoc env'. Otherwise try without INT8 or the DLA, or a later TensorRT; "
            "'onnxdoc reduce' finds the nodes.",
        )
    return Reading(
        f"{start}, and the log shows no lack of memory.{fused}",
        f"It may be a defect in TensorRT. {first_try(log)}Try another precision or a later "
        "TensorRT; 'onnxdoc reduce' finds the nodes at fault.",
    )


def _skip_reason(line: int, fields: dict[str, str], log: Log) -> str:
    """Myelin may quote its own code first, and give the reason some lines down."""
    for each in log.seen("tactic-failed"):
        after = [text.strip() for text in each.after[:_REASON_FOLLOWS]]
        if line in each.lines and "Error is:" in after[:-1]:
            return gist(after[after.index("Error is:") + 1])
    return gist(fields.get("reason", ""))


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
            LESS_MEMORY,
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
            "element type",
        )
    ):
        advice = (
            "Operands of different types meet there. Cast them to one type; 'onnxdoc fix' adds "
            "the casts. If the model has one type there, TensorRT chose them: build in FP32, or "
            "with another release."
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


def tactic_failed(seen: Sighting, log: Log) -> Reading:
    reason = _skip_reason(seen.lines[0], seen.fields, log)
    advice = "That matters only if a layer is left with none."
    if log.passed is None:
        advice += f" If one is: {_with_reason('', reason, 0, log).help}"
    return Reading(f"Some tactics failed and were skipped, such as: {reason}.", advice)
