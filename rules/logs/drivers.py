"""A driver or a GPU that CUDA cannot use."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import ENV, TRY_TRTEXEC, nearby, of_machine, of_program
from ._stages import stage_of

_OLD_DRIVER = (
    "The NVIDIA driver is too old for the CUDA that this TensorRT was built with, or there is "
    "none.",
    "Update the driver, or install a TensorRT built for an older CUDA (pip's default is the "
    f"newest). A container needs --gpus all, or --runtime nvidia on a Jetson. {ENV}",
)
_STUB = (
    "The stub of the driver's library is loaded, which is only for linking.",
    "Take CUDA's stubs folder off the library path. The real library comes with the driver; a "
    f"container needs --gpus all. {ENV}",
)
_NO_GPU = (
    "CUDA finds no GPU.",
    "Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container is started with --gpus all, "
    f"or --runtime nvidia on a Jetson. {ENV}",
)
_MIXED_DRIVER = (
    "The driver's library and its kernel module are of different versions, or a compatibility "
    "package of CUDA does not suit this GPU.",
    "Reboot after a driver update. In a container whose CUDA is newer than the host's "
    "driver, update the host's driver, use an older image, "
    f"or take cuda-compat off the library path. {ENV}",
)
_NEW_TOOLCHAIN = (
    "The code was compiled with a later CUDA than the driver supports.",
    f"Update the driver, or use a TensorRT, container or plugin built for its CUDA version. {ENV}",
)
_FORKED = (
    "CUDA cannot be initialized.",
    "Most often the process was forked after CUDA had started. Start workers with 'spawn', and "
    f"create the engine inside each. If there is no fork, check the driver. {ENV}",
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
BY_NUMBER = {
    "2": _NO_MEMORY,
    "3": _FORKED,
    "34": _STUB,
    "35": _OLD_DRIVER,
    **dict.fromkeys(("38", "100"), _NO_GPU),
    "222": _NEW_TOOLCHAIN,
    **dict.fromkeys(("803", "804"), _MIXED_DRIVER),
    **dict.fromkeys(("30", "46", "802", "999"), _BAD_STATE),
}
_SAME_NODE = 100  # lines within which the parser reports the node that it failed at
LEFT_OVER = ("illegal-access", "gpu-timeout", "out-of-memory")


def _cannot_start(seen: Sighting, log: Log) -> Reading:
    code = re.search(r"\d+", seen.fields.get("code", ""))
    if code and code[0] in BY_NUMBER:
        message, advice = BY_NUMBER[code[0]]
        return Reading(f"{message} That is CUDA's error {code[0]}.", advice)
    return Reading(
        "CUDA cannot start.",
        "The driver, CUDA and this TensorRT build do not fit together, or no GPU is visible. Use "
        f"a supported set, or a container. {ENV}",
    )


def _not_initialized(seen: Sighting, log: Log) -> Reading:
    if "Cuda failure" not in seen.text and log.facts.tool != "trtexec":
        return Reading(*_FORKED)
    return Reading(
        "CUDA cannot be initialized.",
        "Most often the driver does not suit this CUDA, as when a container is for another "
        "JetPack than the host's; next, the process was forked after CUDA had started. Use an "
        f"image for the host's JetPack or driver, with the NVIDIA runtime. {ENV}",
        id="cuda-start",
        fault=Fault.MACHINE,
    )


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
    if "stub" in seen.text:
        return Reading(*_STUB)
    if re.search("insufficient", seen.text, re.IGNORECASE):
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


def _unknown_error(seen: Sighting, log: Log) -> Reading:
    if stage_of(seen, log) is not Stage.RUN:
        return Reading(*_BAD_STATE, fault=Fault.MACHINE)
    return Reading(
        "CUDA failed while the engine ran, and gives no reason.",
        "Look for an Xid in dmesg, and reboot. If it comes back at the same place, a kernel "
        f"crashes: check the buffers and any plugin. {TRY_TRTEXEC}",
        id="gpu-call-failed",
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
        "TensorRT could not create its builder or runtime.",
        "The driver, CUDA and this TensorRT build do not fit together, a library is missing, or "
        f"no GPU is visible. The line before the traceback has the reason. {ENV}",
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
            "GPU memory usage: CUDA driver version is insufficient",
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
            "nvidia-container-cli: initialization error: nvml error: driver/library version mismatch",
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
            "Cuda failure: unknown error",
            "cuInit failed: unknown error",
            "able to create a context on any of the",
            "uncorrectable ECC error",
            "Failed to initialize NVML: Unknown Error",
        ),
        *_BAD_STATE,
        follows=LEFT_OVER,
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
        read=_not_initialized,
    ),
    Signature(
        "gpu-unavailable",
        ("CUDA error: unknown error", "Cuda Runtime (unknown error"),
        follows=LEFT_OVER,
        read=_unknown_error,
    ),
    of_machine(
        "driver-failure",
        (
            "couldn't communicate with the NVIDIA driver",
            "could not insert 'nvidia",
            "Nouveau kernel driver is currently in use",
            "requires use of the NVIDIA open kernel modules",
        ),
        "NVIDIA's kernel module is not loaded: {gist}.",
        "Install the driver again for this kernel, as after an update, and reboot; an RTX 50 "
        "needs the open modules. Blacklist nouveau, and with Secure Boot enroll the module's key. "
        f"{ENV}",
    ),
    of_machine(
        "driver-mismatch",
        ("Named symbol not found (error 500)", "Error 500: named symbol not found"),
        "The container lacks a part of the host's driver.",
        "Under WSL with driver 555 or later, update Docker Desktop or the NVIDIA Container "
        "Toolkit.",
    ),
    of_machine(
        "compiler-library",
        ("running using the stub version of",),
        "A stub library is loaded, which is only for linking: {gist}.",
        f"Take the stubs folders off the library path, and put the real library there. {ENV}",
    ),
    of_program(
        "cuda-not-started",
        (
            "cuDeviceGet failed: not initialized",
            "cuDeviceGet failed: initialization error",
            "cuDeviceGetCount failed: not initialized",
        ),
        "CUDA is used before it is initialized in this process.",
        "Call cuda.init() or import pycuda.autoinit first. In a worker, do it there, and start "
        "workers with 'spawn'.",
    ),
]

LOG_CLUES = [
    Clue(
        "gpu-unavailable",
        r"system not yet initialized",
        "On a server with NVSwitch, start nvidia-fabricmanager, in the driver's version.",
    ),
    Clue(
        "gpu-unavailable",
        r"NVML: Unknown Error",
        "A running container loses its GPU when systemd reloads: restart it, and use cgroupfs or "
        "CDI.",
    ),
    nearby(
        "no-driver triton-instance",
        r"pinned system memory.*driver version is insufficient",
        "The driver is too old for this image, or is not passed in: update it, or use an older "
        "image.",
    ),
]
