"""Libraries, packages and containers, and what a GPU lacks."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Stage, gist

from ._advice import ENV, number, of_config, of_machine, of_program

_LIBRARY = re.compile(r"[\w.+-]{1,100}\.(?:so(?:\.\d+){0,4}|dll)(?!\w)", re.IGNORECASE)
_OF_JETSON = ("nvdla", "nvmedia", "nvcudla", "nvos", "nvrm", "nvbuf")
_ON_A_JETSON = (
    "It belongs to the Jetson's own system. Start a container with --runtime nvidia (for docker "
    "build, make that the default runtime), from an image for the host's JetPack; on the host, "
    "install the JetPack package that has it, such as nvidia-l4t-dla-compiler."
)
# By a part of the library's name: what to do when it is missing.
_SOURCES = {
    _OF_JETSON: _ON_A_JETSON,
    (
        "libcuda.",
        "nvcuda",
        "nvidia-ml",
    ): "It comes with the NVIDIA driver. Install that, and start a container with --gpus all.",
    ("zlibwapi",): "cuDNN 8 needs zlib on Windows. Put the 64-bit zlibwapi.dll on {path}.",
    ("builder_resource",): (
        "It comes with TensorRT, and must lie beside the nvinfer library of the same version. "
        "Add that folder to {path}."
    ),
    ("nvinfer", "nvonnxparser", "nvparsers", "myelin", "tensorrt_rtx"): (
        "Install the TensorRT whose major version is in that name, and add its lib folder to "
        "{path}."
    ),
    (
        "cudnn",
    ): "Install the cuDNN whose major version is in that name, and add its folder to {path}.",
    ("cublas", "cudart", "nvrtc", "cufft", "curand", "cusparse"): (
        "Install the CUDA whose version is in that name and add its folder to {path}, or use a "
        "build for the CUDA that you have."
    ),
    ("onnxruntime_providers",): (
        "Usually a library that it needs is missing. Install the TensorRT, CUDA and cuDNN "
        "versions that this onnxruntime was built for, and add their folders to {path}."
    ),
}


def library_not_loaded(line: str) -> Reading:
    before = re.split(r"cannot open shared|file too short|, needed by|Note: Paths", line)[0]
    name = next(reversed(_LIBRARY.findall(before)), "")
    is_windows = name.lower().endswith(".dll") or "DLL" in line or "LoadLibrary" in line
    advice = next(
        (text for parts, text in _SOURCES.items() if any(part in name.lower() for part in parts)),
        "Check that it exists, or compile it, and add its folder and those of the libraries that "
        "it needs to {path}.",
    )
    message = (
        f"The library {name} cannot be loaded."
        if name
        else "A library, or one that it needs, cannot be loaded."
    )
    if "file too short" in line or "invalid ELF" in line:
        message = f"The library {name or 'that is named'} is an empty or damaged file."
        advice = (
            "In a container on a Jetson, that is a file which the NVIDIA runtime did not mount: "
            "use --runtime nvidia. Otherwise reinstall it."
        )
    advice = advice.format(path="PATH" if is_windows else "LD_LIBRARY_PATH")
    return Reading(message, f"{advice} {ENV}", values={"library": name})


def _mismatch(seen: Sighting, log: Log) -> Reading:
    advice = (
        "Install or compile both for the same versions, and remove the other copy from the "
        "library path."
    )
    if any(part in seen.text for part in _OF_JETSON):
        advice = (
            "The container or wheel is for another JetPack than the host's. Use one for the same "
            "L4T release, with --runtime nvidia."
        )
    elif re.search("undefined reference|unresolved external", seen.text):
        advice = (
            "Link the library that has this symbol (nvinfer, nvinfer_plugin, nvonnxparser or "
            "cudart), in the release of the headers, and remove other copies from the link path."
        )
    elif re.search(r"WinError 127|error 127|procedure", seen.text):
        advice = (
            "Windows found a DLL of the right name and another version first, often the cuDNN or "
            "cuBLAS in PyTorch's lib folder. Keep one version of each on PATH, or import tensorrt "
            "before torch."
        )
    elif "GLIBC" in seen.text or "CXXABI" in seen.text:
        advice = (
            "It was built for a later system or C++ runtime. Use a build for this system, or "
            "update libstdc++; conda's own copy is often the old one."
        )
    elif re.search(r"_ZNK?\d(?:c10|torch|at)", seen.text):
        advice = (
            "The symbol is PyTorch's: install the Torch-TensorRT release that goes with this "
            "torch, or compile the extension again."
        )
    start = "Two libraries are of versions that do not fit"
    if re.search("undefined reference|unresolved external", seen.text):
        start = "The linker lacks a library, or finds another version of it"
    return Reading(f"{start}: {gist(seen.text)}.", f"{advice} {ENV}")


def _missing_package(seen: Sighting, log: Log) -> Reading:
    name = seen.fields.get("name", "")
    if "pip-step" in seen.before and name != "torch":
        return Reading(
            f"pip could not build a package, whose setup script cannot import {name}.",
            "Update pip, setuptools and wheel. Install that package's real wheel first, with "
            "--no-cache-dir and from NVIDIA's index if it is NVIDIA's, or use "
            f"--no-build-isolation. {ENV}",
            id="install-failed",
        )
    advice = (
        "Install it with the pip of the Python that runs the program; if it is the project's "
        "own, check PYTHONPATH."
    )
    if name.startswith(("tensorrt_bindings", "tensorrt_libs")):
        advice = (
            "The tensorrt package is half installed. Install its bindings and libs packages, "
            "such as tensorrt-cu12-bindings and tensorrt-cu12-libs, in the same version and "
            "without pip's cache."
        )
    elif name.startswith("tensorrt") and not name.startswith("tensorrt_llm"):
        advice = (
            "Install tensorrt into this Python, with its bindings and libs packages in one "
            "version. On a Jetson it comes with JetPack, for the system's Python only: make the "
            "environment with --system-site-packages."
        )
    elif name in ("uff", "graphsurgeon"):
        advice = "UFF is no longer part of TensorRT. Export the model to ONNX."
    elif name.startswith("pycuda"):
        advice = "Install pycuda into this Python; it is compiled, so nvcc must be on PATH."
    elif name.startswith("cuda"):
        advice = "Install cuda-python. From 13 on, import from cuda.bindings."
    what = f"what the program asks of {name}" if "import name" in seen.text else name
    return Reading(f"Python cannot import {what}.", f"{advice} {ENV}")


def _unsupported_gpu(seen: Sighting, log: Log) -> Reading:
    sm = seen.fields.get("sm", "")
    coded = re.fullmatch(r"0x([0-9a-f]{1,2})0(\d)", sm)
    level = int(coded[1], 16) * 10 + int(coded[2]) if coded else number(sm)
    newer = "Use a later TensorRT: RTX 30 needs 7.2.1, RTX 40 needs 8.5, and RTX 50 needs 10.8."
    older = (
        "Use an older TensorRT or a newer GPU: Kepler and Maxwell end with 8.5.3, Pascal before "
        "10.0, and Volta with 10.4."
    )
    advice = f"{newer} {older}" if level is None or level == 75 else older if level < 75 else newer
    which = f" (compute capability {level // 10}.{level % 10})" if level else ""
    return Reading(f"This TensorRT release does not support the GPU{which}.", f"{advice} {ENV}")


SIGNATURES = [
    of_machine(
        "unsupported-gpu",
        (
            "Unsupported SM: <sm>",
            "Unsupported SM",
            "Assertion major >= 0 && major < 10",
            "SM version not supported",
            "Target GPU SM <sm> is not supported",
            "is not yet supported in this version of the container",
            "No supported GPU(s) detected to run this container",
            "Unsupported compute capability",
        ),
        read=_unsupported_gpu,
    ),
    of_machine(
        "gpu-lacks-type",
        (
            "require hardware with <type> support",
            "requires hardware with <type> support",
            "with <type> precision require hardware",
            "<type> is not supported on this platform",
            "<type> precision require<>Ampere",
            "only supported on Turing",
            "not compatible with GPU arch",
        ),
        "The GPU lacks the hardware for what the model or the flags ask[[ ({type})]]: {gist}.",
        "Use a precision that it has, such as FP16, or another GPU. INT8 needs compute "
        "capability 6.1, BF16 8.0 (Ampere), FP8 8.9 (Ada or Hopper) and FP4 10.0 (Blackwell).",
    ),
    Signature(
        "slow-precision",
        ("without native <type> support", "<type> not supported by platform"),
        "The GPU has no fast {type}, or this TensorRT is too old to know the GPU.",
        "The build goes on in another precision, and gains nothing from the flag.",
        Role.RISK,
    ),
    of_machine(
        "missing-library",
        (
            "cannot open shared object file",
            "Could not load library",
            "Unable to open library",
            "Unable to load library",
            "unable to load shared library",
            "Failed to load library",
            "Failed to load shared library",
            "Is it on your PATH",
            "Is it on your loader path",
            "Could not locate <>.dll",
            ".dll was not found",
            "Could not find module<>.dll",
            "Error loading<>.dll",
            "LoadLibrary failed with error",
            "DLL load failed",
            "WinError 126",
            "file too short",
            "invalid ELF header",
            "needed by <>not found (try using -rpath",
            "Could not find: <>.dll",
            "Failed to dlopen",
            "error while loading shared libraries",
            "The specified module could not be found",
            "Unable to load any of",
        ),
        read=lambda seen, _: library_not_loaded(seen.text),
        follows=("library-mismatch",),
    ),
    of_machine(
        "library-mismatch",
        (
            "undefined symbol",
            "undefined reference to",
            "symbol lookup error",
            "version <>GLIBC<> not found",
            "version <>GLIBCXX<> not found",
            "version <>CXXABI<> not found",
            "version <>.so<> not found (required by",
            "The specified procedure could not be found",
            "WinError 127",
            "LoadLibrary failed with error 127",
            "procedure entry point",
            "Cannot load symbol",
            "Could not load symbol",
            "DLL initialization routine failed",
            "compiled against <> but is linked against",
            "Loaded runtime CuDNN library",
            "cuDNN version incompatibility",
            "CUDNN_STATUS_SUBLIBRARY",
            "CUDNN_STATUS_VERSION_MISMATCH",
            "Loaded TensorRT <> but linked TensorFlow against",
            "compiled using NumPy 1.x cannot be run in",
            "not defined in file <> with link time reference",
            "unresolved external symbol",
            "Entry Point Not Found",
        ),
        quotes=True,
        read=_mismatch,
    ),
    of_machine(
        "myelin-library",
        (
            "Compiled against <built> but running against <loaded>.)",
            "Compiled against <built> but running against <loaded...>",
        ),
        "The engine was built with {built}, and this process loads another version, {loaded}. "
        "PyTorch often brings an older one.",
        "Use the same libraries to build and to run: put them first on the library path "
        f"(LD_LIBRARY_PATH), import tensorrt before torch, or rebuild here. {ENV}",
    ),
    of_machine(
        "missing-package",
        (
            "No module named '<name>'",
            "No module named <name>",
            "cannot import name 'cudart' from '<name>'",
            "cannot import name 'cuda' from '<name>'",
            "Module: '<name>' is required but could not be imported",
        ),
        read=_missing_package,
        stage=Stage.START,
    ),
    of_machine(
        "install-failed",
        (
            "Failed building wheel for tensorrt",
            "Failed to build tensorrt",
            "No matching distribution found for <>tensorrt",
            "TensorRT does not currently build wheels for Tegra",
            "TensorRT currently only builds wheels for",
            "is only a placeholder project on PyPI",
            "is not a supported wheel on this platform",
            "Could not find a version that satisfies the requirement <>tensorrt",
            "Could not build wheels for tensorrt",
            "Failed building wheel for nvidia",
            "Failed to build installable wheels for some pyproject.toml based projects (tensorrt",
        ),
        "pip found no TensorRT wheel for this platform and Python, or could not fetch it.",
        "On a Jetson, use the TensorRT of JetPack. Elsewhere update pip and wheel, use a Python "
        f"version that the release supports, and allow NVIDIA's package index. {ENV}",
        when=lambda line: (
            not re.search(r"build tensorrt (?!tensorrt|nvidia)\w", line, re.IGNORECASE)
        ),
        stage=Stage.START,
    ),
    of_machine(
        "missing-headers",
        (
            "NvInfer.h: No such file",
            "NvOnnxParser.h: No such file",
            "cuda_runtime_api.h: No such file",
            "cannot find -lnvinfer",
            "cannot find -lnvonnxparser",
            "cannot find -lnvparsers",
            "NvInferPlugin.h: No such file",
            "NvInferRuntime.h: No such file",
            "NvInferVersion.h: No such file",
            "cuda_runtime.h: No such file",
            "Cannot open include file: 'NvInfer",
            'cannot open source file "NvInfer.h',
            "cannot find -lcudart",
            "cannot find -lcudnn",
            "Could NOT find TensorRT (missing",
            "Cannot find TensorRT lib",
            "TENSORRT_LIBRARY<>NOTFOUND",
            "TENSORRT_INCLUDE_DIR<>NOTFOUND",
            "nvinfer_LIB_PATH-NOTFOUND",
            "cannot open input file 'nvinfer",
            "cannot open file 'nvinfer",
        ),
        "The compiler does not find TensorRT or CUDA: {gist}.",
        "Install the development packages, and give their include and lib folders to the build; "
        f"pip's wheel has no headers. nvparsers was removed in 10.0. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "missing-tool",
        (
            "trtexec: command not found",
            "trtexec: not found",
            "command not found: trtexec",
            "trtexec' is not recognized",
            "No such file or directory: 'trtexec'",
        ),
        "trtexec is not on PATH.",
        "It lies in /usr/src/tensorrt/bin, or in the bin folder of the archive; pip's wheel "
        f"lacks it. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "wrong-architecture",
        (
            "exec format error",
            "Illegal instruction (core dumped)",
            "wrong ELF class",
            "is not a valid Win32 application",
        ),
        "The program, a library or the image was built for another processor.",
        "Use a build for this machine, such as aarch64 on a Jetson. If NumPy dies there, set "
        f"OPENBLAS_CORETYPE=ARMV8. {ENV}",
    ),
    of_machine(
        "static-tls",
        ("cannot allocate memory in static TLS block",),
        "A library that needs thread-local storage, often libgomp on a Jetson, is loaded too late.",
        "Name it in LD_PRELOAD, or import its package first.",
        quotes=True,
    ),
    of_machine(
        "container-runtime",
        (
            "could not select device driver",
            "unknown or invalid runtime name: nvidia",
            "Unknown runtime specified nvidia",
            "nvidia-container-cli: initialization error",
            "nvidia-container-cli: mount error",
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
            "Cannot open engine file",
            "Cannot write to FileStreamWriter",
            "Serialize engine failed",
            "failed to serialize cuda engine to file",
        ),
        "The engine was built, and its file cannot be written.",
        "Give a folder that exists and that this user may write to, with room on the disk.",
    ),
    of_machine(
        "parser-mismatch",
        (
            "EnumMax",
            "libprotobuf FATAL",
            "File already exists in database",
            "requires version <> of the Protocol Buffer runtime",
            "Descriptors cannot not be created directly",
            "Descriptors cannot be created directly",
        ),
        "The parser, TensorRT or protobuf are of versions that do not fit: {gist}.",
        "Use the parser and the headers of the very TensorRT release that is installed, and the "
        f"protobuf that they were made for. {ENV}",
    ),
    of_machine(
        "unknown-board",
        ("Unknown embedded device detected. Please update", "Assertion upperBound != 0"),
        "This TensorRT does not know the Jetson module, or the size of its memory.",
        f"Update JetPack to a release that supports the module. {ENV}",
    ),
    of_machine(
        "cpu-only-package",
        (
            "Torch not compiled with CUDA enabled",
            "Invalid CUDA 'device",
            "export running on CPU but must be on GPU",
            "on a CUDA device but torch.cuda.is_available() is False",
            "TensorRT is not available, please install",
        ),
        "The framework has no GPU to use: it is a build without CUDA, sees no GPU, or was told "
        "to use the CPU.",
        "Install its CUDA build (on a Jetson, the wheel for that JetPack), and choose device 0. "
        f"{ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "built-without-tensorrt",
        (
            "not been built with TensorRT",
            "to be built with TensorRT support",
            "not built with CUDA or TensorRT",
            "not compiled with TensorRT",
            "Please compile with TENSORRT",
        ),
        "This build of the framework has no TensorRT support.",
        "Install a build that has it, such as NVIDIA's container, or export to ONNX.",
        stage=Stage.START,
    ),
    Signature("pip-step", ("subprocess-exited-with-error",), role=Role.CONTEXT),
    of_machine(
        "install-failed-step",
        ("metadata-generation-failed", "python setup.py egg_info did not run successfully"),
        "pip could not build a package, and the log does not show which step failed.",
        "Update pip, setuptools and wheel, and try again with --no-cache-dir. On a Jetson, use "
        f"the TensorRT of JetPack. {ENV}",
        Role.CONSEQUENCE,
        is_general=True,
        stage=Stage.START,
    ),
    of_machine(
        "package-conflict",
        (
            "Depends: <package> (<>) but",
            "Depends: <package> but it is not",
            "you have held broken packages",
            "Unable to locate package <>nvinfer",
            "Unable to locate package <>tensorrt",
        ),
        "apt cannot install a matching set of packages[[, because of {package}]]. It takes the "
        "newest of each, and TensorRT's need one exact version and its CUDA.",
        "Give the same =VERSION for every libnvinfer, libnvonnxparsers and tensorrt package, or "
        "pin the repository. CUDA must come from apt too; otherwise use the tar archive.",
        is_general=True,
        stage=Stage.START,
    ),
    of_machine(
        "no-cuda-toolkit",
        (
            "Failed building wheel for pycuda",
            "Could not build wheels for pycuda",
            "cuda.h: No such file",
            "nvcc not in path",
            "nvcc: not found",
            "nvcc: command not found",
            "nvcc: No such file",
            "No CMAKE_CUDA_COMPILER could be found",
            "CUDA_HOME environment variable is not set",
            "CUDA_VER is not set",
        ),
        "Something is compiled against CUDA, and the toolkit is not found: {gist}.",
        "Install the CUDA toolkit, put its bin folder on PATH, and set CUDA_HOME (for "
        f"DeepStream's makefiles, CUDA_VER). {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "other-python",
        ("Python version mismatch: module was compiled for Python <built>,",),
        "The bindings were compiled for another Python[[, {built}]].",
        "Install the wheel for this Python. On a Jetson they exist only for the system's: use "
        f"that one, or compile them. {ENV}",
        stage=Stage.START,
    ),
    of_program(
        "shadowed-package",
        ("partially initialized module 'tensorrt'",),
        "A file or a folder of the program's own is called tensorrt, and hides the package.",
        "Rename it.",
        stage=Stage.START,
    ),
    of_machine(
        "egl-display",
        ("eglCreateStreamKHR", "eglGetDisplay", "eglInitialize failed"),
        "EGL cannot start, which TensorRT needs for the DLA. Usually DISPLAY names a display that "
        "is forwarded or missing.",
        "Unset DISPLAY, or use the board's own; start a container with --runtime nvidia.",
    ),
    Signature(
        "gpu-memory-unknown",
        ("Unable to determine GPU memory usage",),
        "TensorRT cannot ask CUDA about the GPU, which usually means no GPU or too old a driver.",
        f"A CUDA error after it has the reason. {ENV}",
        Role.RISK,
    ),
]
