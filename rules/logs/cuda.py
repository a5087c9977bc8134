"""Errors of CUDA, cuBLAS and cuDNN. Most come in three spellings: a sentence, a name and a number."""

import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Fault, Stage, gist, parts_of

from ._advice import ENV, TRY_TRTEXEC, mentions, of_machine, of_program
from ._stages import stage_of

_OLD_DRIVER = (
    "The NVIDIA driver is too old for the CUDA that this TensorRT was built with, or there is "
    "none.",
    "Update the driver, or install a TensorRT built for an older CUDA (pip's default is the "
    f"newest). A container needs --gpus all, or --runtime nvidia on a Jetson. {ENV}",
)
_NO_GPU = (
    "CUDA finds no GPU.",
    "Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container is started with --gpus all, "
    f"or --runtime nvidia on a Jetson. {ENV}",
)
_MIXED_DRIVER = (
    "The driver's library and its kernel module are of different versions, or a compatibility "
    "package of CUDA does not suit this GPU.",
    "Reboot after a driver update. In a container, update the host's driver, use an older image, "
    f"or take cuda-compat off the library path. {ENV}",
)
_NEW_TOOLCHAIN = (
    "The code was compiled with a later CUDA than the driver supports.",
    f"Update the driver, or use a TensorRT, container or plugin built for its CUDA version. {ENV}",
)
_FORKED = (
    "CUDA cannot be initialized. Most often the process was forked after CUDA had started.",
    "Start workers with 'spawn', and create the engine inside each. If there is no fork, check the "
    f"driver. {ENV}",
)
_BAD_STATE = (
    "The driver is in a bad state, or the GPU is busy or not ready.",
    "Reboot, or reload nvidia_uvm after a suspend. Check nvidia-smi for exclusive mode, and on a "
    f"server with NVSwitch that the fabric manager runs. {ENV}",
)
_NO_MEMORY = (
    "CUDA cannot start, because the GPU is out of memory.",
    "Stop what else uses it, or choose another with CUDA_VISIBLE_DEVICES.",
)
_OTHER_CONTEXT = (
    "The engine, its stream or its memory belongs to another CUDA context than the current "
    "one: another thread or device, or PyCUDA's context beside PyTorch's.",
    "Create and use them under one context. In a thread, push it before each call and pop it "
    "after; beside PyTorch, import pycuda.autoprimaryctx and not autoinit.",
)
_BY_NUMBER = {
    "2": _NO_MEMORY,
    "3": _FORKED,
    **dict.fromkeys(("34", "35"), _OLD_DRIVER),
    **dict.fromkeys(("38", "100"), _NO_GPU),
    "222": _NEW_TOOLCHAIN,
    **dict.fromkeys(("803", "804"), _MIXED_DRIVER),
    **dict.fromkeys(("30", "46", "802", "999"), _BAD_STATE),
}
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
_SAME_NODE = 100  # lines within which the parser reports the node that it failed at
_LEFT_OVER = ("illegal-access", "gpu-timeout", "out-of-memory")


def _cannot_start(seen: Sighting, log: Log) -> Reading:
    code = re.search(r"\d+", seen.fields.get("code", ""))
    if code and code[0] in _BY_NUMBER:
        message, advice = _BY_NUMBER[code[0]]
        return Reading(f"{message} That is CUDA's error {code[0]}.", advice)
    return Reading(
        "CUDA cannot start. The driver, CUDA and this TensorRT build do not fit together, or no "
        "GPU is visible.",
        f"Use a supported set, or a container. {ENV}",
    )


def _by_number(seen: Sighting, log: Log) -> Reading:
    """Many programs print only the number of a CUDA error."""
    code = _code_in(seen.text)
    if code in ("77", "700", "716", "719"):
        return replace(_illegal_access(seen, log), id="illegal-access")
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
        return replace(_other_context(seen, log), id="cuda-context", fault=Fault.PROGRAM)
    if code in _NAMED:
        same = next(each for each in SIGNATURES if each.id == _NAMED[code])
        return Reading(
            f"{same.message} That is CUDA's error {code}.", same.help, id=same.id, fault=same.fault
        )
    message, advice = _BY_NUMBER[code]
    fault = Fault.PROGRAM if code == "3" else Fault.MACHINE
    return Reading(f"{message} That is CUDA's error {code}.", advice, fault=fault)


def _code_in(line: str) -> str:
    found = _NUMBERED.search(line)
    is_known = found and found[1] in (*_BY_NUMBER, *_NAMED, "1", "77", "700", "716", "719")
    return found[1] if found and is_known else ""


def _no_driver(seen: Sighting, log: Log) -> Reading:
    others = (s for s in log.sightings if s is not seen and s.signature.role is Role.CAUSE)
    # TensorRT-RTX builds with no GPU, and then adds this line to each error.
    if "catchCudaError" in seen.text and any(each.lines[0] <= seen.lines[0] for each in others):
        message = "With no GPU, TensorRT adds a CUDA driver error to other errors."
        return Reading(message, "It is not the cause.", Role.HARMLESS)
    lacked = [
        s for s in log.seen("plugin-not-found") if 0 < s.lines[0] - seen.lines[0] < _SAME_NODE
    ]
    if log.target.is_rtx and lacked and "Plugin" in seen.text:
        message = "With no GPU, the plugin that the parser fell back on could not be created."
        return Reading(message, "The operator is the cause.", Role.HARMLESS)
    if log.passed:
        message = "CUDA found no usable driver, and the build did not need one."
        return Reading(message, "Nothing need be done.", Role.HARMLESS)
    if re.search("insufficient|stub", seen.text, re.IGNORECASE):
        return Reading(*_OLD_DRIVER)
    if "KIND_GPU" in seen.text:
        message, advice = _NO_GPU
        old = "Triton also passes over a GPU below --min-supported-compute-capability."
        return Reading(message, f"{advice} {old}")
    if "Cuda Runtime (In" in seen.text:
        return Reading(
            "A CUDA call failed, and the log does not say how.",
            f"Check that a GPU can be used. {ENV}",
        )
    return Reading(*_NO_GPU)


def _illegal_access(seen: Sighting, log: Log) -> Reading:
    stage = stage_of(seen, log)
    start = (
        "A kernel touched memory that is not its own, and every later CUDA error follows from that."
    )
    if stage is Stage.CALIBRATE and "--calib" in (log.facts.command or ""):
        return cache_not_used(seen, log)
    if stage is Stage.CALIBRATE:
        advice = (
            "The calibrator must give a device buffer for every input, as large as the calibration "
            "profile's shape, and keep it alive."
        )
        return Reading(f"{start} It happened during calibration.", advice, fault=Fault.PROGRAM)
    if stage is Stage.BUILD:
        advice = (
            "While building, that is a faulty plugin or a defect of TensorRT. Try smaller maximum "
            "shapes or a later release; compute-sanitizer names the kernel."
        )
        return Reading(start, advice, fault=Fault.TENSORRT)
    if log.facts.tool == "DeepStream":
        advice = (
            "Check that the custom parser and plugin fit the model's outputs and input size, and "
            "try the parser's CPU form; rebuild the engine. If trtexec runs it, the fault is in "
            "the pipeline."
        )
        return Reading(start, advice)
    if log.facts.tool == "trtexec" or "Error[" in seen.text:  # Only trtexec writes that prefix.
        advice = (
            "trtexec feeds random values, so give real ones with --loadInputs if an input holds "
            "indices or sizes. Otherwise a plugin or TensorRT is at fault; try a later release."
        )
        return Reading(start, advice)
    advice = (
        "Most often a buffer is too small for the shapes and types in use, is in host memory, was "
        "freed, or the bindings are in the wrong order; next, two threads share a context, or an "
        f"index is out of range. {TRY_TRTEXEC}"
    )
    return Reading(start, advice, fault=Fault.PROGRAM)


def cache_not_used(seen: Sighting, log: Log) -> Reading:
    return Reading(
        "trtexec began to calibrate although it was given a cache, so the cache was not accepted. "
        "It has no data of its own to calibrate with.",
        "Check the path, and the cache's first line: trtexec reads only EntropyCalibration2, not "
        "MinMax. Calibrate again with that calibrator, for this model.",
        id="calibration-cache-unused",
        fault=Fault.CONFIG,
        stage=Stage.CALIBRATE,
    )


def at_teardown() -> Reading:
    return Reading(_TEARDOWN.message, _TEARDOWN.help, id=_TEARDOWN.id, fault=Fault.PROGRAM)


def _other_context(seen: Sighting, log: Log) -> Reading:
    if stage_of(seen, log) is Stage.EXIT:
        return at_teardown()
    return Reading(*_OTHER_CONTEXT)


def _kernel_failed(seen: Sighting, log: Log) -> Reading:
    stage = stage_of(seen, log)
    if stage is Stage.EXIT:
        return at_teardown()
    if stage is Stage.BUILD or log.facts.tool == "trtexec":
        return Reading(
            f"A kernel could not be launched: {gist(seen.text)}.",
            "Check that this TensorRT and its CUDA libraries suit the GPU and the driver, and that "
            f"memory is not short; then try a later release. {ENV}",
            fault=Fault.MACHINE,
        )
    if "memcpy" in seen.text.lower():
        return Reading(
            f"A copy inside the engine failed: {gist(seen.text)}.",
            "Most often a buffer is too small for the shapes and types in use, or is not on the "
            f"GPU; next, the engine runs under another CUDA context than its own. {TRY_TRTEXEC}",
            fault=Fault.PROGRAM,
        )
    return Reading(
        f"A kernel could not be launched: {gist(seen.text)}.",
        "Most often the engine runs under another CUDA context, thread or device than it was "
        "created in, as when PyCUDA and PyTorch are mixed: use one context "
        "(pycuda.autoprimaryctx), or push it around each call. Next, a buffer is too small or "
        f"not on the GPU. {TRY_TRTEXEC}",
        fault=Fault.PROGRAM,
    )


def _library_failed(seen: Sighting, log: Log) -> Reading:
    name = "cuDNN" if "cudnn" in seen.text.lower() else "cuBLAS"
    is_running = stage_of(seen, log) is Stage.RUN and log.facts.tool != "trtexec"
    if is_running and re.search(r"MAPPING_ERROR|BAD_PARAM|Cudnn Error in \w+: [37]\b", seen.text):
        return _kernel_failed(seen, log)
    advice = (
        f"Most often the {name} that is loaded does not fit this TensorRT or CUDA: install the "
        "matching one, and mind the copy that PyTorch brings. Next, the GPU's memory is full."
    )
    if is_running and "EXECUTION_FAILED" in seen.text:
        advice += (
            " While an engine runs, a buffer that is too small, or another CUDA context, does "
            "this too."
        )
    if name == "cuBLAS" and mentions(log, "ltwrapper", "cublaslt", "cublasstatus"):
        advice = (
            "CUDA 10.2 needs its two cuBLAS patches; or build with --tacticSources=-CUBLAS_LT. "
            "Otherwise another cuBLAS is loaded than TensorRT was made for, such as PyTorch's."
        )
    return Reading(
        f"{name} failed: {parts_of(seen.text).reason}.", f"{advice} {ENV}", fault=Fault.MACHINE
    )


_TEARDOWN = of_program(
    "context-destroyed",
    (
        "context is destroyed",
        "CUDA_ERROR_CONTEXT_IS_DESTROYED",
        "driver shutting down",
        "cudaErrorCudartUnloading",
        "CUDA_ERROR_DEINITIALIZED",
        "Error 709 destroying",
        "Error 201 destroying",
        "Error 4 destroying",
    ),
    "The CUDA context was gone before TensorRT's objects were freed, usually as the program exits. "
    "The results up to then are good.",
    "Delete the execution context, the engine and the runtime, in that order, before the CUDA "
    "context and while it is current; do not leave them to globals.",
    follows=_LEFT_OVER,
)

SIGNATURES = [
    of_machine(
        "cuda-start",
        ("CUDA initialization failure with error<code...>",),
        follows=("unsupported-gpu",),
        read=_cannot_start,
        stage=Stage.START,
    ),
    of_machine(
        "builder-missing",
        ("factory function returned nullptr",),
        "TensorRT could not create its builder or runtime: the driver, CUDA and this TensorRT "
        "build do not fit together, a library is missing, or no GPU is visible.",
        f"The line before the traceback has the reason. {ENV}",
        Role.CONSEQUENCE,
        stage=Stage.START,
    ),
    of_machine(
        "no-driver",
        (
            "catchCudaError<>Cuda Runtime (In",
            "buildSerializedNetwork<>Cuda Runtime (In",
            "CUDA driver version is insufficient",
            "cudaErrorInsufficientDriver",
            "CUDA driver is a stub library",
            "no CUDA-capable device is detected",
            "CUDA_ERROR_NO_DEVICE",
            "cudaErrorNoDevice",
            "No CUDA GPUs are available",
            "Found no NVIDIA driver",
            "NVIDIA Driver was not detected",
            "kind KIND_GPU but no GPUs are available",
            "Unable to read CUDA capable devices",
            "no CUDA-capable device detected",
        ),
        when=lambda line: "In allocate" not in line,
        read=_no_driver,
    ),
    of_machine(
        "old-driver",
        (
            "NVIDIA driver on your system is too old",
            "unsatisfied condition: cuda>=",
            "compatibility mode is UNAVAILABLE",
            "API call is not supported in the installed CUDA driver",
            "This container was built for NVIDIA Driver Release",
            "driver is too old",
        ),
        "The NVIDIA driver is too old for the CUDA in this program or container.",
        f"Update the host's driver, or use a build or an image for an older CUDA. {ENV}",
    ),
    of_machine(
        "driver-mismatch",
        (
            "forward compatibility was attempted on non supported HW",
            "unsupported display driver / cuda driver combination",
            "Driver/library version mismatch",
            "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
            "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
        ),
        *_MIXED_DRIVER,
    ),
    of_machine(
        "new-toolchain",
        (
            "compiled with an unsupported toolchain",
            "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
            "cudaErrorUnsupportedPtxVersion",
        ),
        *_NEW_TOOLCHAIN,
    ),
    of_machine(
        "gpu-unavailable",
        (
            "devices are busy or unavailable",
            "is/are busy or unavailable",
            "system not yet initialized",
            "CUDA unknown error",
            "cuInit failed: unknown error",
            "Cuda Runtime (unknown error",
            "uncorrectable ECC error",
            "couldn't communicate with the NVIDIA driver",
            "Failed to initialize NVML: Unknown Error",
        ),
        *_BAD_STATE,
        follows=_LEFT_OVER,
    ),
    of_machine(
        "no-kernel-image",
        (
            "no kernel image is available",
            "CUDA_ERROR_NO_BINARY_FOR_GPU",
            "invalid device function",
            "device kernel image is invalid",
            "is not compatible with the current PyTorch installation",
            "Unsupported gpu architecture",
            "cudaErrorNoKernelImageForDevice",
            "cudaErrorInvalidDeviceFunction",
            "CUDNN_STATUS_ARCH_MISMATCH",
            "CUBLAS_STATUS_ARCH_MISMATCH",
        ),
        "Some CUDA code was not compiled for this GPU's architecture: a plugin, the program, "
        "PyTorch or TensorRT itself.",
        "Compile it for this compute capability (-gencode, CMAKE_CUDA_ARCHITECTURES or "
        f"GPU_ARCHS), or install a build that supports the GPU. {ENV}",
    ),
    Signature(
        "wrong-device",
        (
            "invalid device ordinal",
            "Invalid gpu device ID",
            "invalid or unsupported gpu id",
            "Failed to set cuda device",
        ),
        "The GPU that was asked for does not exist or cannot be used: {gist}.",
        "Give an index that nvidia-smi lists. CUDA_VISIBLE_DEVICES numbers the visible ones from "
        "0.",
        fault=Fault.CONFIG,
        is_symptom=True,
    ),
    of_program(
        "cuda-forked",
        (
            "Cannot re-initialize CUDA in forked subprocess",
            "(initialization error",
            "failed: initialization error",
            "error: initialization error",
            "failure: initialization error",
        ),
        *_FORKED,
    ),
    of_program(
        "cuda-context",
        (
            "invalid resource handle",
            "CUDA_ERROR_INVALID_HANDLE",
            "cudaErrorInvalidResourceHandle",
            "invalid device context",
            "CUDA_ERROR_INVALID_CONTEXT",
            "no currently active context",
        ),
        read=_other_context,
        follows=(*_LEFT_OVER, "context-destroyed"),
    ),
    _TEARDOWN,
    of_program(
        "context-not-popped",
        ("context stack was not empty upon module cleanup",),
        "The program ended with a PyCUDA context still pushed, often because an earlier error "
        "skipped the pop.",
        "Match each make_context and push with a pop, in a finally block.",
        Role.CONSEQUENCE,
        stage=Stage.EXIT,
    ),
    Signature(
        "illegal-access",
        (
            "illegal memory access",
            "CUDA_ERROR_ILLEGAL_ADDRESS",
            "cudaErrorIllegalAddress",
            "misaligned address",
            "unspecified launch failure",
            "CUDA_ERROR_LAUNCH_FAILED",
            "illegal instruction was encountered",
            "device-side assert triggered",
            "synchronize failed (700",
        ),
        follows=(
            "deepstream-copy",
            "outside-profile",
            "static-shape",
            "shape-not-set",
            "buffer-not-set",
            "calibration-cache-unused",
        ),
        read=_illegal_access,
    ),
    of_machine(
        "gpu-timeout",
        (
            "launch timed out and was terminated",
            "CUDA_ERROR_LAUNCH_TIMEOUT",
            "cudaErrorLaunchTimeout",
        ),
        "A kernel ran for longer than the GPU's watchdog allows.",
        "Use smaller shapes or a GPU with no display, or raise the limit (TdrDelay on Windows). "
        "On a Jetson, use the highest power mode.",
    ),
    of_program(
        "graph-capture",
        (
            "not permitted when stream is capturing",
            "previous error during capture",
            "cudaErrorStreamCaptureUnsupported",
            "cudaErrorStreamCaptureInvalidated",
            "depend on a capturing blocking stream",
        ),
        "A CUDA graph was being captured, and something synchronized or allocated.",
        "Run once before the capture and after each change of shape. An engine with loops, "
        "branches or data-dependent shapes cannot be captured: drop --useCudaGraph.",
    ),
    of_program(
        "bad-copy",
        (
            "cuMemcpyHtoDAsync failed: invalid argument",
            "cuMemcpyDtoHAsync failed: invalid argument",
            "cuMemcpyHtoD failed: invalid argument",
            "cuMemcpyDtoH failed: invalid argument",
            "could not broadcast input array from",
            "cuMemcpyDtoD<> failed: invalid argument",
            "cudaMemcpy<>invalid argument",
        ),
        "The data and the buffer that it is copied to differ in size: {gist}.",
        "Size each buffer from the engine's shape and type, with the batch, and prepare the "
        "input to match.",
        is_symptom=True,
    ),
    Signature(
        "launch-too-large",
        ("invalid configuration argument", "too many resources requested for launch"),
        "A kernel was launched with a size that the GPU refuses, as for an empty or a very large "
        "tensor.",
        "Check the input shapes and use a smaller batch. In a plugin, use fewer threads a block.",
    ),
    Signature(
        "kernel-failed",
        (
            "Cask convolution execution",
            "Cask (Cask",
            "cuTensor permutate execute failed",
            "Cuda Runtime (invalid argument",
        ),
        is_symptom=True,
        read=_kernel_failed,
    ),
    Signature(
        "cuda-library-failed",
        (
            "CUDNN_STATUS",
            "CUBLAS_STATUS",
            "Could not initialize cudnn",
            "Could not initialize cublas",
            "Cudnn Error in",
            "cuBLAS Error in",
        ),
        is_symptom=True,
        read=_library_failed,
    ),
    of_machine(
        "cuda-unsupported",
        (
            "(operation not supported",
            "failure: operation not supported",
            "error: operation not supported",
            "CUDA_ERROR_NOT_SUPPORTED",
            "cudaErrorNotSupported",
        ),
        "This GPU or driver does not have a CUDA feature that is used, as on a virtual GPU, "
        "under WSL or with an old driver.",
        f"Update the driver; on a virtual GPU, check its licence and enable unified memory. {ENV}",
    ),
    of_machine(
        "compiler-library",
        (
            "nvrtc: error",
            "NVRTC_ERROR",
            "PTX JIT compiler library not found",
            "PTX JIT compilation failed",
            "Could not load NVRTC",
            "failed to open <>nvrtc-builtins",
        ),
        "CUDA's run-time compiler failed: {gist}.",
        "Its library is missing or too old for this GPU. Install the CUDA that this TensorRT was "
        f"built for, with NVRTC, and put it first on the library path. {ENV}",
        is_symptom=True,
    ),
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
