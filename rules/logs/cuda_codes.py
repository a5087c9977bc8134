"""CUDA errors of which a program prints only the number. CUDA 10.1 renumbered most of them."""

import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage, parts_of

from . import cuda, drivers
from ._advice import as_listed
from ._stages import stage_of

_LISTED = {
    **dict.fromkeys(("8", "48", "98", "200", "209"), "no-kernel-image"),
    **dict.fromkeys(("29", "709"), "context-destroyed"),
    **dict.fromkeys(("6", "702"), "gpu-timeout"),
    **dict.fromkeys(("7", "9", "701"), "launch-too-large"),
    **dict.fromkeys(("59", "710"), "device-assertion"),
    **dict.fromkeys(("71", "801"), "cuda-unsupported"),
    **dict.fromkeys(("900", "901"), "graph-capture"),
}
_BAD_ACCESS = ("4", "74", "77", "700", "715", "716", "719")
_BAD_HANDLE = ("33", "201", "400")
_BAD_VALUE = ("1", "11")
_BAD_DEVICE = ("10", "101")
_KNOWN = {*drivers.BY_NUMBER, *_LISTED, *_BAD_ACCESS, *_BAD_HANDLE, *_BAD_VALUE, *_BAD_DEVICE}
_NUMBERED = re.compile(
    r"(?:cuda (?:runtime )?(?:failure|failed|error)"
    r"(?: in file \S+ (?:at )?line \d+| in \S+| code| with (?:error|status|code))?"
    r"|myelin \(.{0,200} failed(?= \()|myelin error in \w+(?=: 7\d\d)|err_no|cudaError_?t?|"
    r"CUresult|cu[A-Z]\w+ failed)[ :=(]{1,4}(\d{1,3})\b(?!\.\d)",
    re.IGNORECASE,
)
# Up to TensorRT 5, these places print cuDNN's status as if it were CUDA's.
_OF_CUDNN = re.compile(r"in initializeCommonContext: [14]$|cudnn\w+Layer\.cpp .{0,60}: [3789]$")


def _code_in(line: str) -> str:
    found = _NUMBERED.search(line)
    return found[1] if found and found[1] in _KNOWN else ""


def _by_number(seen: Sighting, log: Log) -> Reading:
    code, stage = _code_in(seen.text), stage_of(seen, log)
    if _OF_CUDNN.search(seen.text):
        return replace(cuda.library_failed(seen, log), id="cuda-library-failed")
    if code == "4" and stage is Stage.EXIT:
        return cuda.at_teardown()
    if code == "4":
        return Reading(
            "CUDA's error 4 means that CUDA was shutting down, or before CUDA 10.1 that a kernel "
            "crashed.",
            "If it comes as the program exits, free TensorRT's objects and the buffers earlier. "
            "Otherwise check the buffers' sizes, and that the plugins fit the model.",
            fault=Fault.PROGRAM,
        )
    if code in _BAD_ACCESS:
        return replace(cuda.illegal_access(seen, log), id="illegal-access")
    if code in _BAD_HANDLE:
        return replace(cuda.other_context(seen, log), id="cuda-context", fault=Fault.PROGRAM)
    if code in _BAD_VALUE and parts_of(seen.text).kind:
        reading = cuda.kernel_failed(seen, log)
        return replace(reading, id=reading.id or "kernel-failed")
    reading = _meaning(code)
    return replace(reading, message=f"{reading.message} That is CUDA's error {code}.")


def _meaning(code: str) -> Reading:
    if code in _BAD_VALUE:
        return Reading(
            "A CUDA call was given an invalid pointer or size.",
            "Check the buffers at that line, and that none is sized from a shape that holds "
            "-1. In a plugin of a network that is "
            "written layer by layer, make the weights file again with that project's own script.",
            fault=Fault.PROGRAM,
        )
    if code == "2":
        advice = (
            "Free the GPU of other work, or use smaller shapes or FP16; check that no buffer is "
            "sized from a shape that holds -1."
        )
        return Reading(
            "The GPU ran out of memory.", advice, id="out-of-memory", fault=Fault.MACHINE
        )
    if code in _BAD_DEVICE:
        reading = as_listed("wrong-device", drivers.SIGNATURES)
        return replace(reading, message="The GPU that was asked for does not exist.")
    if code in _LISTED:
        return as_listed(_LISTED[code], cuda.SIGNATURES)
    return Reading(*drivers.BY_NUMBER[code], fault=Fault.PROGRAM if code == "3" else Fault.MACHINE)


SIGNATURES = [
    Signature(
        "cuda-error",
        (
            "Cuda failure",
            "Cuda failed",
            "cuInit failed",
            "Cuda error",
            "Cuda runtime error",
            "err_no",
            "Myelin Error in",
            "Myelin (<> failed (",
            "cudaError",
            "CUresult",
            "cuGraphicsEGLRegisterImage failed",
        ),
        is_symptom=True,
        when=_code_in,
        read=_by_number,
    ),
]

LOG_CLUES = [
    Clue(
        "cuda-error",
        r"preprocess\.cu",
        "The image may be larger than the buffer for preprocessing: raise the program's maximum "
        "image size.",
    ),
]
