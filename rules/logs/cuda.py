"""Errors of CUDA, cuBLAS and cuDNN. Most come in three spellings: a sentence, a name and a number."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage, gist, numbers, parts_of

from ._advice import ENV, MEMORY_GROWTH, TRY_TRTEXEC, mentions, nearby, of_machine, of_program
from ._stages import stage_of
from .drivers import LEFT_OVER

_CALIBRATOR = (
    "The calibrator must give a device buffer for every input, as large as the calibration "
    "profile's shape, and keep it alive. With fewer images than one batch, it reads past their end."
)
_OTHER_CONTEXT = (
    "CUDA was given a handle that is not valid in the current context.",
    "Most often the engine, its stream or its memory belongs to another thread or device, or to "
    "PyCUDA's context beside PyTorch's. Create and use them under one context. In a thread, push "
    "it before each call and pop it after; beside PyTorch, import pycuda.autoprimaryctx and not "
    "autoinit. With several GPUs, select the engine's own before it is loaded.",
)


def illegal_access(seen: Sighting, log: Log) -> Reading:
    stage = Stage.CALIBRATE if mentions(log, "calibrator.cpp") else stage_of(seen, log)
    start = (
        "A kernel touched memory that is not its own, and every later CUDA error follows from that."
    )
    if re.search("launch.fail|illegal instruction", seen.text, re.IGNORECASE):
        start = "A kernel crashed, and every later CUDA error follows from that."
    if stage is Stage.CALIBRATE and "--calib" in (log.facts.command or ""):
        return cache_not_used(seen, log)
    if stage is Stage.CALIBRATE:
        return Reading(f"{start} It happened during calibration.", _CALIBRATOR, fault=Fault.PROGRAM)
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
    # Only trtexec has that prefix and that source file.
    is_marked = any("Error[" in text or "sampleInference.cpp" in text for _, text in seen.context)
    if log.facts.tool == "trtexec" or is_marked:
        advice = (
            "trtexec feeds random values, so give real ones with --loadInputs if an input holds "
            "indices or sizes. Otherwise a plugin or TensorRT is at fault; try a later release."
        )
        return Reading(start, advice)
    if "misaligned" in seen.text:
        start += " Its address was not aligned, as when several buffers share one allocation."
    advice = (
        "Most often a buffer is too small for the shapes and types in use, is in host memory, was "
        "freed, or the bindings are in the wrong order; next, two threads share a context, a buffer "
        f"is on another GPU than the engine, or an index is out of range. {TRY_TRTEXEC}"
    )
    return Reading(start, advice, fault=Fault.PROGRAM)


def cache_not_used(seen: Sighting, log: Log) -> Reading:
    return Reading(
        "trtexec began to calibrate although it was given a cache, and it has no data of its own.",
        "The cache was probably not accepted. Check the path, and the cache's first line: "
        "trtexec reads only EntropyCalibration2, not MinMax. Calibrate again with that "
        "calibrator, for this model.",
        id="calibration-cache-unused",
        fault=Fault.CONFIG,
        stage=Stage.CALIBRATE,
    )


def at_teardown() -> Reading:
    return Reading(_TEARDOWN.message, _TEARDOWN.help, id=_TEARDOWN.id, fault=Fault.PROGRAM)


def _context_gone(seen: Sighting, log: Log) -> Reading:
    if "stream" in parts_of(seen.text).function.lower() and stage_of(seen, log) is not Stage.EXIT:
        return Reading(
            "A stream was used after it, or its CUDA context, had been destroyed.",
            "Keep every stream that the execution context was given, and that CUDA context, for as "
            "long as the execution context lives.",
        )
    if "enqueue" not in seen.text.lower():
        return at_teardown()
    return Reading(
        "The engine was run after its CUDA context had been destroyed.",
        "Keep the context in which the engine was loaded until its last run: do not detach it "
        "or reset the device, and join the threads that run it before the program exits.",
    )


def other_context(seen: Sighting, log: Log) -> Reading:
    if stage_of(seen, log) is Stage.EXIT:
        return at_teardown()
    if "no currently active" in seen.text:
        return Reading(
            "This thread has no CUDA context: none was made, or it belongs to another thread.",
            "Import pycuda.autoinit (beside PyTorch, autoprimaryctx) before the first CUDA call. In "
            "a thread or a web handler, push the context before each call and pop it after.",
        )
    return Reading(*_OTHER_CONTEXT)


def kernel_failed(seen: Sighting, log: Log) -> Reading:
    stage = stage_of(seen, log)
    if stage is Stage.EXIT:
        return at_teardown()
    if "plugin" in parts_of(seen.text).source.lower():
        return Reading(
            f"A CUDA call failed inside a plugin: {gist(seen.text)}.",
            "Check its attributes and input sizes, and that it was compiled for this GPU; for a stock "
            "plugin, try a later TensorRT. Rebuild the engine afterwards.",
            id="plugin-failed",
        )
    if stage is Stage.CALIBRATE and "--calib" in (log.facts.command or ""):
        return cache_not_used(seen, log)
    if stage is Stage.CALIBRATE:
        return Reading(
            f"A CUDA call failed during calibration: {gist(seen.text)}.",
            _CALIBRATOR,
            fault=Fault.PROGRAM,
        )
    if stage is Stage.BUILD or log.facts.tool == "trtexec" or "Error[" in seen.text:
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
        f"not on the GPU, or two threads share one execution context. {TRY_TRTEXEC}",
        fault=Fault.PROGRAM,
    )


def _older_library(name: str, log: Log) -> str:
    """A sentence, if the log shows that an earlier major release of it was loaded."""
    for each in log.seen("library-version"):
        built, loaded = (each.fields.get(key, "") for key in ("built", "loaded"))
        if name in built and () < numbers(loaded)[:1] < numbers(built)[:1]:
            return f"TensorRT was made for {built}, and this process loaded {loaded}."
    return ""


def _is_building(seen: Sighting, log: Log) -> bool:
    return log.facts.tool == "trtexec" or stage_of(seen, log) in (Stage.BUILD, Stage.CALIBRATE)


def library_failed(seen: Sighting, log: Log) -> Reading:
    name = "cuBLAS" if re.search("cublas|ltwrapper", seen.text, re.IGNORECASE) else "cuDNN"
    is_running = stage_of(seen, log) is Stage.RUN and log.facts.tool != "trtexec"
    if older := _older_library(name, log):
        return Reading(
            f"{name} failed: {parts_of(seen.text).reason}. {older}",
            f"Put the matching {name} first on the library path, and mind the copy that PyTorch "
            "brings. If it still fails, check the free memory, the buffers, and that the engine "
            f"runs under the CUDA context that made it. {ENV}",
            fault=Fault.MACHINE,
        )
    if "MAPPING_ERROR" in seen.text and not (is_running or _is_building(seen, log)):
        return Reading(*_OTHER_CONTEXT, fault=Fault.PROGRAM)
    if is_running and re.search(r"MAPPING_ERROR|BAD_PARAM|Cudnn Error in \w+: [37]\b", seen.text):
        return kernel_failed(seen, log)
    advice = (
        f"Most often the {name} that is loaded does not fit this TensorRT or CUDA: install the "
        "matching one, and mind the copy that PyTorch brings. Next, the GPU's memory is full."
    )
    if is_open := is_running and "EXECUTION_FAILED" in seen.text:
        advice += (
            " While an engine runs, a buffer that is too small, or another CUDA context, does "
            "this too."
        )
    if name == "cuBLAS" and mentions(log, "ltwrapper", "cublaslt", "heuristic", "cublasstatus"):
        advice = (
            "CUDA 10.2 needs its two cuBLAS patches; or build with --tacticSources=-CUBLAS_LT. "
            "Otherwise another cuBLAS is loaded than TensorRT was made for, such as PyTorch's."
        )
    return Reading(
        f"{name} failed: {parts_of(seen.text).reason}.",
        f"{advice} {ENV}",
        fault=None if is_open else Fault.MACHINE,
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
    "The CUDA context was gone before TensorRT's objects were freed.",
    "If that is as the program exits, the results are good. Delete the execution context, the "
    "engine and the runtime, in that order, before the CUDA context and while it is current; do "
    "not leave them to globals.",
    read=_context_gone,
    follows=(*LEFT_OVER, "kernel-failed"),
)

SIGNATURES = [
    of_machine(
        "no-kernel-image",
        (
            "no kernel image is available",
            "CUDA_ERROR_NO_BINARY_FOR_GPU",
            "Compatible cubin or ptx module for device target",
            "invalid device function",
            "device kernel image is invalid",
            "is not compatible with the current PyTorch installation",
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
        read=other_context,
        follows=(*LEFT_OVER, "context-destroyed", "kernel-failed", "cuda-error"),
    ),
    _TEARDOWN,
    of_program(
        "context-not-popped",
        ("context stack was not empty upon module cleanup",),
        "The program ended with a PyCUDA context still pushed.",
        "Often an earlier error skipped the pop. Match each make_context and push with a pop, in "
        "a finally block.",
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
            "synchronize failed (700",
        ),
        follows=(
            "deepstream-copy",
            "outside-profile",
            "static-shape",
            "shape-not-taken",
            "shape-not-set",
            "buffer-not-set",
            "calibration-cache-unused",
        ),
        read=illegal_access,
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
        "branches, data-dependent shapes or a plugin that uses another stream cannot be "
        "captured: drop --useCudaGraph.",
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
        "A copy to or from a buffer failed: {gist}.",
        "Most often the two differ in size. Size each buffer from the engine's shape and type, "
        "with the batch, and prepare the input to match; for a larger batch, rebuild with a dynamic "
        "one.",
        is_symptom=True,
    ),
    Signature(
        "launch-too-large",
        ("invalid configuration argument", "too many resources requested for launch"),
        "A kernel was launched with a size that the GPU refuses, as for an empty or a very large "
        "tensor.",
        "Check that every input's shape is set and has no 0, and use a smaller batch. In a plugin, "
        "use fewer threads a block. If trtexec fails too, rebuild the engine on this GPU.",
    ),
    Signature(
        "kernel-failed",
        (
            "Cask convolution execution",
            "Cask (Cask",
            "Cask Error in checkCaskExecError",
            "cuTensor permutate execute failed",
            "Cuda Runtime (invalid argument",
        ),
        is_symptom=True,
        read=kernel_failed,
    ),
    Signature(
        "cuda-library-failed",
        (
            "CUDNN_STATUS",
            "CUBLAS_STATUS",
            "Could not initialize cudnn",
            "unable to find an engine to execute this computation",
            "cuDNN Frontend error",
            "Could not initialize cublas",
            "Cudnn Error in",
            "No results returned from cublas heuristic search",
            "cuBLAS Error in",
        ),
        is_symptom=True,
        read=library_failed,
    ),
    of_machine(
        "cuda-unsupported",
        (
            "(operation not supported",
            "failure: operation not supported",
            "error: operation not supported",
            "CUDA runtime error in <>: operation not supported",
            "CUDA_ERROR_NOT_SUPPORTED",
            "cudaErrorNotSupported",
        ),
        "This GPU or driver does not have a CUDA feature that is used.",
        "That happens on a virtual GPU, under WSL and with an old driver. Update the driver; on "
        f"a virtual GPU, check its licence and enable unified memory. {ENV}",
    ),
    of_machine(
        "compiler-library",
        (
            "nvrtc: error",
            "what(): NVRTC error",
            "NVRTC Compilation failure",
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
        "device-assertion",
        ("device-side assert triggered", "cudaErrorAssert"),
        "A kernel's own check failed.",
        "Most often an index is out of range. Check the values of the inputs that hold indices "
        "or token ids, and their type. CUDA_LAUNCH_BLOCKING=1 shows which call it is.",
    ),
    of_program(
        "bad-argument",
        (
            "CUDA error: invalid argument",
            "Cuda failure: invalid argument",
            "Error text: invalid argument",
            "CUDA Failure at <>: invalid argument",
            "cudaErrorInvalidValue",
        ),
        "A CUDA call was given an invalid pointer or size.",
        "Size each buffer from the engine's own shapes and types, once the input shapes are set, "
        "and check that the engine has the outputs that the program expects. With several GPUs, "
        "select the engine's own before each call.",
        is_symptom=True,
    ),
]

LOG_CLUES = [
    Clue(
        "graph-capture",
        r"cudaDeviceSynchronize",
        "Synchronize only the thread's own stream, and not the device, while any thread captures.",
    ),
    nearby(
        "kernel-failed cuda-context illegal-access",
        r"cuda:[1-9]\b|device=[1-9]\b|gpu[-_]id=[1-9]",
        "It runs on a GPU other than the first: select that one before the engine is loaded, and "
        "in each thread.",
    ),
    Clue(
        "compiler-library",
        r"invalid value for --gpu-architecture",
        "This CUDA is older than the GPU: use a later TensorRT with its CUDA.",
    ),
    nearby(
        "cuda-library-failed",
        r"Created TensorFlow device",
        MEMORY_GROWTH,
    ),
]
