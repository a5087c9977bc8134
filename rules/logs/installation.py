"""Containers, disks and permissions."""

import re

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Clue, Stage

from ._advice import ENV, nearby, of_config, of_machine

_SCRIPT = re.compile(r"format error: \S{1,300}\.(?:sh|py)\b")

SIGNATURES = [
    of_machine(
        "wrong-architecture",
        (
            "exec format error",
            "wrong ELF class",
            "Relocations in generic ELF",
            "File in wrong format",
            "skipping incompatible <>libnvinfer",
            "is not a valid Win32 application",
            "WinError 193",
            "package architecture <> does not match system",
            "BadImageFormatException",
        ),
        "The program, a library or the image was built for another processor or system.",
        "Use a build for this machine, such as aarch64 on a Jetson or an x64 DLL on Windows, "
        "or run 'make clean' and "
        f"compile it here. {ENV}",
        when=lambda line: not _SCRIPT.search(line),
    ),
    of_machine(
        "container-runtime",
        (
            "could not select device driver",
            "unknown or invalid runtime name: nvidia",
            "Unknown runtime specified nvidia",
            "nvidia-container-cli: initialization error",
            "nvidia-container-cli: mount error",
            "nvidia-container-cli: device error",
            "nvidia-container-cli: detection error",
            "nvidia-container-cli: ldcache error",
            "invoking the NVIDIA Container Runtime Hook directly",
            "failed to inject CDI devices",
            "unresolvable CDI devices",
        ),
        "Docker cannot give the container a GPU: {gist}.",
        "Install the driver and the NVIDIA Container Toolkit on the host, run 'nvidia-ctk runtime "
        f"configure' and restart Docker. On a Jetson use --runtime nvidia. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "device-permission",
        ("NvRmMemInitNvmap failed", "NvRmGpuLibOpen failed", "NvRmMemMgrInit failed"),
        "The process may not open the Jetson's GPU devices.",
        "Add the user to the groups video and render, and start a container with --runtime "
        f"nvidia. {ENV}",
    ),
    of_machine(
        "driver-failure",
        ("NvRmMemInit failed",),
        "The Jetson's driver cannot open the GPU's memory.",
        "If it fails for root on the host too, the driver did not start: read dmesg, and reboot. "
        "Otherwise add the user to the group video, or start the container with --runtime nvidia.",
        is_symptom=True,
    ),
    of_machine(
        "disk-full",
        ("No space left on device", "Disk quota exceeded"),
        "The disk is full.",
        "Free some space where the engine and the temporary files go. For /dev/shm, raise "
        "--shm-size.",
    ),
    of_config(
        "cannot-write",
        (
            "Saving engine to file failed",
            "Failed to save engine",
            "failed to open engine cache file for writing",
            "Cannot write to FileStreamWriter",
            "Serialize engine failed",
            "failed to serialize cuda engine to file",
        ),
        "The engine was built, and its file cannot be written.",
        "Give a file's name, in a folder that exists and that this user may write to, with room on the "
        "disk. On Windows, keep the path under 260 characters.",
    ),
    of_machine(
        "egl-display",
        ("eglCreateStreamKHR", "eglGetDisplay", "eglInitialize failed"),
        "EGL cannot start, which TensorRT needs for the DLA.",
        "Usually DISPLAY names a display that is forwarded or missing. Unset DISPLAY, or use the "
        "board's own; start a container with --runtime nvidia.",
    ),
    Signature(
        "gpu-memory-unknown",
        ("Unable to determine GPU memory usage",),
        "TensorRT cannot ask CUDA about the GPU.",
        "That usually means no GPU, or too old a driver. A CUDA error after it has the reason. "
        f"{ENV}",
        Role.RISK,
    ),
    of_config(
        "cannot-write",
        ("Cannot open engine file",),
        "The engine's file cannot be opened, to save it or to load it.",
        "Check the path, and that its folder exists and this user may write to it.",
    ),
    of_machine(
        "container-runtime",
        ("nvidia-container-cli: mount error<>file exists",),
        "NVIDIA's container runtime cannot mount a file of the host, because the image already has it.",
        "Use an image for this platform (on a Jetson, an l4t one for the host's JetPack), or "
        "delete the driver's files from the image.",
        stage=Stage.START,
    ),
    of_machine(
        "wrong-architecture",
        ("Illegal instruction (core dumped)",),
        "The process ran an instruction that this CPU does not have.",
        "On a Jetson that is most often NumPy's OpenBLAS: set OPENBLAS_CORETYPE=ARMV8. Otherwise "
        "a package was compiled for a later CPU; 'python -X faulthandler' shows which import it "
        "is. Use another build of it, or compile it here.",
    ),
    of_config(
        "no-interpreter",
        ("format error: <>.sh", "format error: <>.py"),
        "A script cannot be started, because its first line names no interpreter.",
        "Begin it with a #! line, or run it with bash or python.",
        when=lambda line: "Errno 8" in line,
    ),
    of_config(
        "image-not-found",
        (
            "manifest for <image> not found",
            "failed to solve: <>: not found",
            "failed to resolve source metadata for <image>",
        ),
        "The registry has no image of that name and tag.",
        "Take a tag from its list: NVIDIA's have no 'latest', and old CUDA tags are deleted.",
        stage=Stage.START,
    ),
    of_machine(
        "download-failed",
        (
            "is not a Debian format archive",
            "not in gzip format",
            "DO NOT MATCH THE HASHES",
            "Hash mismatch, removing",
            "unexpected EOF, expected <> more bytes",
        ),
        "A downloaded file is not the one that was expected: {gist}.",
        "Most often it is cut short, or is a login page: fetch it again, with no cache, and from "
        "NVIDIA in a browser. If its publisher changed it, use a later release of the project.",
        stage=Stage.START,
    ),
    of_machine(
        "download-failed",
        (
            "CERTIFICATE_VERIFY_FAILED",
            "Each download failed",
            "IOException: Error downloading",
            "not supported or disabled in libcurl",
        ),
        "A download failed, and TensorRT is not at fault: {gist}.",
        "Check the network, the proxy and its certificate, or fetch the file by hand; NVIDIA's "
        "archives need a login.",
        is_symptom=True,
        stage=Stage.START,
    ),
]

LOG_CLUES = [
    Clue(
        "container-runtime",
        r"Runtime Hook directly",
        "Start it with --runtime nvidia, in place of --gpus.",
    ),
    Clue(
        "container-runtime",
        r"WSL environment detected",
        "WSL sees no GPU: update the Windows driver, and run 'wsl --update'.",
    ),
    Clue(
        "bad-path",
        r"No such file.*\.(?:engine|trt|plan)\W*$",
        "That is an engine, which must be built first: see that its build ran, passed, and saved "
        "to this path in a folder that exists.",
    ),
    Clue(
        "bad-path",
        r"saved_model\.pb",
        "TF-TRT takes a SavedModel's folder, and not an .h5 file.",
    ),
    nearby(
        "bad-path unreadable-model engine-missing",
        r"[=' ]~/",
        "Nothing expands ~ there: give the full path.",
    ),
]
