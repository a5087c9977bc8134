"""CUDA errors of which a program prints only the number."""

import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Sighting, Signature
from onnxdoc.kit.logs import Fault

from . import cuda
from .drivers import BY_NUMBER

_NAMED = {
    **dict.fromkeys(("48", "98", "209"), "no-kernel-image"),
    **dict.fromkeys(("33", "201", "400"), "cuda-context"),
    **dict.fromkeys(("4", "709"), "context-destroyed"),
    "702": "gpu-timeout",
    "801": "cuda-unsupported",
    **dict.fromkeys(("900", "901"), "graph-capture"),
}
_NUMBERED = re.compile(
    r"(?:cuda (?:runtime )?(?:failure|error)(?: in \S+| code)?|err_no|cudaError_?t?|"
    r"CUresult|cu[A-Z]\w+ failed)[ :=(]{1,4}(\d{1,3})\b(?!\.\d)",
    re.IGNORECASE,
)


def _by_number(seen: Sighting, log: Log) -> Reading:
    """Many programs print only the number of a CUDA error."""
    code = _code_in(seen.text)
    if code in ("77", "700", "716", "719"):
        return replace(cuda.illegal_access(seen, log), id="illegal-access")
    if code == "1":
        return Reading(
            "A CUDA call was given an invalid pointer or size: that is CUDA's error 1.",
            "Check the buffers and their sizes at that line. In a plugin of a network that is "
            "written layer by layer, make the weights file again with that project's own script.",
            fault=Fault.PROGRAM,
        )
    if code == "2":
        advice = (
            "Free the GPU of other work, or use smaller shapes or FP16; check that no buffer is "
            "sized from a shape that holds -1."
        )
        return Reading(
            "The GPU ran out of memory: that is CUDA's error 2.",
            advice,
            id="out-of-memory",
            fault=Fault.MACHINE,
        )
    if _NAMED.get(code) == "cuda-context":
        return replace(cuda.other_context(seen, log), id="cuda-context", fault=Fault.PROGRAM)
    if code in _NAMED:
        same = next(each for each in cuda.SIGNATURES if each.id == _NAMED[code])
        return Reading(
            f"{same.message} That is CUDA's error {code}.", same.help, id=same.id, fault=same.fault
        )
    message, advice = BY_NUMBER[code]
    fault = Fault.PROGRAM if code == "3" else Fault.MACHINE
    return Reading(f"{message} That is CUDA's error {code}.", advice, fault=fault)


def _code_in(line: str) -> str:
    found = _NUMBERED.search(line)
    is_known = found and found[1] in (*BY_NUMBER, *_NAMED, "1", "77", "700", "716", "719")
    return found[1] if found and is_known else ""


SIGNATURES = [
    Signature(
        "cuda-error",
        (
            "Cuda failure",
            "Cuda error",
            "Cuda runtime error",
            "err_no",
            "cudaError",
            "CUresult",
            "cuGraphicsEGLRegisterImage failed",
        ),
        is_symptom=True,
        when=_code_in,
        read=_by_number,
    ),
]
