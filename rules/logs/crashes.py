"""A process that crashed, was killed or fell silent."""

import re
from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Fault, Stage

from ._advice import ENV, REDUCE, TRY_TRTEXEC, nearby, of_machine
from ._stages import stage_of

_KILLED = re.compile(
    r"(?:^|[\]|>.] ?|\d |\.\.\.)Killed(?:: 9)?$|\d [Kk]illed \S|^Killed trtexec|zsh: killed"
    r"|(?:code|status):? \(?(?:137|-9)\b|SIGKILL|OOMKilled|Kill(?:ed)? process"
)
_TOP_FRAMES = 6
_ABORTED = re.compile(r"^Aborted$|: +\d+ Aborted ")


def _crash(seen: Sighting, log: Log) -> Reading:
    stage, fault = stage_of(seen, log), None
    if "compiling-cuda" in seen.before and stage is None:
        return Reading(
            "The compiler itself crashed.",
            "Use a host compiler that this CUDA supports, or reinstall the toolkit; with little "
            f"memory, compile with one job. {ENV}",
            fault=Fault.MACHINE,
            stage=Stage.START,
        )
    if log.seen("in-exporter") and stage is None:
        return Reading(
            "The process crashed in the export to ONNX, before TensorRT was reached.",
            "On Windows that is most often a clash with a library that tensorrt or onnx loaded "
            "first. Export in a process of its own, or import tensorrt only afterwards; else try "
            "another release of onnx.",
            fault=Fault.MACHINE,
        )
    if any("nvinfer1::LogStream" in each for each in seen.after):
        return Reading(
            "The process crashed as TensorRT wrote to its logger.",
            "TensorRT keeps only a pointer to it. Use one logger that outlives every TensorRT object.",
            id="destroyed-early",
            fault=Fault.PROGRAM,
        )
    frames = " ".join(seen.after[:_TOP_FRAMES])
    if re.search(r" in \S.{0,200}::~|__run_exit_handlers|_dl_close|_dl_fini", frames):
        return Reading(
            "The process crashed in a destructor, or as a library was unloaded.",
            "Free contexts, engines and sessions yourself, in that order and before the exit, and "
            "leave the library loaded. If the frame is a library's own, use a later release of it.",
            stage=Stage.EXIT,
        )
    if log.seen("crashed-in-plugin"):
        return Reading(
            "The process crashed inside a plugin.",
            "Check the plugin's attributes and input sizes against its limits, such as a topK of "
            "4096 for an NMS, and that it was compiled for this TensorRT; or try a later release.",
            id="plugin-failed",
        )
    if "weights-loading" in seen.before and stage is None:
        return Reading(
            "The program crashed after it read its weights file.",
            "Most often the file is for another release or size of the model. Make the file "
            "(.wts) with that project's script for this release, and give the right size and "
            "class count.",
            fault=Fault.PROGRAM,
            stage=Stage.BUILD,
        )
    if stage in (Stage.PARSE, Stage.BUILD):
        fault = Fault.TENSORRT
        advice = (
            "Probably the model sets off a defect of TensorRT; or two TensorRT versions are mixed, "
            f"or a plugin fails. Try a later release. {REDUCE}"
        )
    elif stage is Stage.CALIBRATE:
        advice = "Check that the calibrator gives a device buffer of the full size for every input."
    elif stage in (Stage.LOAD, Stage.RUN):
        advice = (
            "Check that the engine and the context are not null, that the runtime and the logger "
            f"outlive them, and that each buffer is large enough. {TRY_TRTEXEC}"
        )
    else:
        advice = (
            "The log does not show where; --verbose or gdb does. Look for a model or an engine that "
            "failed to load and is used unchecked, for mixed library versions, for a buffer that is "
            f"too small and, at the exit, for objects that are freed in the wrong order. {ENV}"
        )
    return Reading("The process crashed with no error message.", advice, stage=stage, fault=fault)


def _cut_short(log: Log) -> Iterator[Reading]:
    if log.passed is None and log.facts.tool == "trtexec" and log.facts.command:
        yield Reading(
            "trtexec gives no verdict: it is still running, the log is cut short, or it died "
            "silently.",
            "On Windows a silent end is usually a DLL that is missing or of another version; on "
            f"Linux and Jetson, a kill for want of memory, which dmesg shows. {ENV}",
            Role.REMARK,
            "no-verdict",
            lines=[log.fact_lines["command"]],
        )


LOG_CHECKS = [_cut_short]

SIGNATURES = [
    of_machine(
        "killed",
        (
            "Killed",
            "code 137",
            "code: 137",
            "status 137",
            "code -9",
            "SIGKILL",
            "OOMKilled",
            "Kill process",
        ),
        "The process was killed.",
        "Nearly always the host ran out of memory, which a Jetson's GPU shares. Add swap, close "
        "other programs, or raise the container's memory limit; or lower the workspace and the "
        "maximum shapes. dmesg confirms it.",
        follows=("host-out-of-memory",),
        when=_KILLED.search,
    ),
    Signature(
        "crash",
        (
            "Segmentation fault",
            "core dumped",
            "Speicherzugriffsfehler",
            "Erreur de segmentation",
            "Violación de segmento",
            "Falha de segmentação",
            "Errore di segmentazione",
            "Floating point exception",
            "exit code -1073740791",
            "0xC0000409",
            "0xC0000374",
            "0xC00000FD",
            "Fatal Python error: Aborted",
            "malloc(): corrupted",
            "munmap_chunk(): invalid pointer",
            "SIGSEGV",
            "Signal (11) received",
            "exit code 139",
            "Bus error",
            "stack smashing detected",
            "corrupted size vs",
            "exit code -11",
            "0xC0000005",
            "code 3221225477",
            "code: 3221225477",
            "exit code -1073741819",
            "access violation",
            "double free or corruption",
            "free(): invalid",
        ),
        role=Role.CONSEQUENCE,
        read=_crash,
    ),
    Signature(
        "abort",
        ("terminate called", "what(): std::exception"),
        role=Role.CONSEQUENCE,
    ),
    Signature("abort", ("Aborted",), role=Role.CONSEQUENCE, is_general=True, when=_ABORTED.search),
    Signature(
        "interrupted",
        ("KeyboardInterrupt",),
        "The run was stopped by hand.",
        "If it seemed to hang in a build, wait: that can take an hour on a small board, and "
        "--verbose shows its progress. Otherwise the traceback shows where it waited.",
        Role.CONSEQUENCE,
        is_general=True,
        when=lambda line: line.endswith("KeyboardInterrupt"),
    ),
    Signature(
        "crashed-in-plugin",
        ("#1 <> from <>libnvinfer_plugin", "#0 <> from <>libnvinfer_plugin"),
        role=Role.CONTEXT,
    ),
]

LOG_CLUES = [
    nearby(
        "crash",
        r"Num classes mismatch",
        "Set num-detected-classes to the model's, as the warning before it says.",
    ),
    nearby(
        "crash",
        r"OUTPUT kFLOAT output0",
        "DeepStream's parser may not fit this output: export with the script that comes with that "
        "parser.",
    ),
]
