"""Shared libraries that cannot be loaded."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import ENV, nearby, of_machine

_LIBRARY = re.compile(r"[\w.+-]{1,100}\.(?:so(?:\.\d+){0,4}|dll)(?!\w)", re.IGNORECASE)
_OF_THE_GPU = re.compile(r"trt|cu|onnx|pybind|bindings|driver|_C$", re.IGNORECASE)
OF_JETSON = ("nvdla", "nvmedia", "nvcudla", "nvos", "nvrm", "nvbuf")
_ON_A_JETSON = (
    "It belongs to the Jetson's own system. Start a container with --runtime nvidia (for docker "
    "build, make that the default runtime), from an image for the host's JetPack; on the host, "
    "install the JetPack package that has it, such as nvidia-l4t-dla-compiler."
)
_STACK = (
    " If it is there, glibc 2.41 or later refuses its executable stack: run "
    "'patchelf --clear-execstack' on it."
)
# By a part of the library's name: what to do when it is missing.
_SOURCES = {
    OF_JETSON: _ON_A_JETSON,
    (
        "libcuda.",
        "nvcuda",
        "nvidia-ml",
    ): (
        "It comes with the NVIDIA driver. Install that, and start a container with --gpus all; "
        "docker build does not have it."
    ),
    ("cusparselt",): "It is no part of CUDA: install cuSPARSELt, and add its folder to {path}.",
    ("libmpi.",): "Install Open MPI (libopenmpi-dev).",
    ("libpython",): (
        "Add this Python's lib folder to {path}, as under conda, or install its libpython package."
    ),
    ("zlibwapi",): "cuDNN 8 needs zlib on Windows. Put the 64-bit zlibwapi.dll on {path}.",
    (
        "builder_resource_win.so.10.2",
    ): "TensorRT 10.2.0 asks for it by mistake: use another release.",
    ("builder_resource",): (
        "It comes with TensorRT, and must lie beside the nvinfer library of the same version. "
        "Add that folder to {path}.{stack}"
    ),
    ("nvinfer", "nvonnxparser", "nvparsers", "nvcaffe", "myelin", "tensorrt_rtx"): (
        "Install the TensorRT whose major version is in that name, and add its lib folder (pip's is "
        "tensorrt_libs) to {path}. If you have another version, as a Jetson's is fixed by JetPack, use a "
        "build of the program for that one."
    ),
    (
        "cudnn",
    ): "Install the cuDNN whose major version is in that name, and add its folder to {path}.",
    ("cublas", "cudart", "nvrtc", "cufft", "curand", "cusparse"): (
        "Install the CUDA whose version is in that name and add its folder to {path}, or use a "
        "build for the CUDA that you have."
    ),
    (
        "libtorch",
        "libc10",
        "torch_cuda",
    ): (
        "It comes with PyTorch: import torch first, or add its lib folder to {path}. If it is not "
        "there, install the release, and the CUDA build of it, that the extension was made for."
    ),
    ("providers_shared",): "Copy onnxruntime's provider libraries beside the program.",
    ("onnxruntime_providers",): (
        "Usually a library that it needs is missing. Install the TensorRT, CUDA and cuDNN "
        "versions that this onnxruntime was built for, and add their folders to {path}."
    ),
}


def library_not_loaded(line: str) -> Reading:
    before = re.split(r"cannot open shared|file too short|, needed by|Note: Paths", line)[0]
    name = next(reversed(_LIBRARY.findall(before)), "")
    is_windows = name.lower().endswith(".dll") or re.search(
        "DLL|WinError|LoadLibrary|0x[Cc]0000135|1073741515", line
    )
    advice = next(
        (text for parts, text in _SOURCES.items() if any(part in name.lower() for part in parts)),
        "Install the package that holds it, or compile it if it is the project's own. Add its folder, "
        "and those of the libraries that it needs, to {path}.",
    )
    if is_windows and not name and "tensorrt" not in line.lower():
        advice = (
            "Windows does not find a DLL that it depends on. Put the TensorRT, CUDA and cuDNN that it "
            "was built for on {path}."
        )
        module = re.search(r"while importing (\w{1,60})", line)
        if module and not _OF_THE_GPU.search(module[1]):
            advice = (
                f"Install the native library that {module[1]} wraps, or the Visual C++ runtime, and "
                "put it on {path}. If it uses the GPU, so too the CUDA and TensorRT that it was built for."
            )
    if re.match(r"lib(?:ssl|crypto|ffi|opencv|protobuf|boost)", name):
        advice = (
            "The program was built for a system that has this version of it. Use a build of the "
            "program for this system or JetPack, or install that version and add its folder to {path}."
        )
    if name == "libcurand.so.10":
        advice = (
            "In a JetPack 4 container, the host's CUDA is not mounted: use --runtime nvidia, and for "
            f"docker build make that the default runtime in daemon.json. Elsewhere: {advice}"
        )
    elif re.fullmatch(r"lib(?:cu|nvrtc)\w*\.so\.10(?:\.2)?", name):
        advice += (
            " A JetPack 4 container gets it from the host, with --runtime nvidia (for docker build, "
            "as the default runtime)."
        )
    if not name and re.search("tensorrt|getPluginRegistry", line, re.IGNORECASE):
        advice = (
            "Add the lib folder of the TensorRT that goes with these bindings to {path}, with "
            "the folders of its CUDA and cuDNN."
        )
    message = (
        f"The library {name} cannot be loaded."
        if name
        else "A library, or one that it needs, cannot be loaded."
    )
    if "executable stack" in line:
        advice = (
            "It asks for an executable stack, which glibc refuses from 2.41 on. Use a later release, "
            "or clear that flag with 'patchelf --clear-execstack'."
        )
    if "file too short" in line or "invalid ELF" in line:
        message = f"The library {name or 'that is named'} is an empty or damaged file."
        advice = (
            "In a container on a Jetson, that is a file which the NVIDIA runtime did not mount: "
            "use --runtime nvidia. Otherwise reinstall it."
        )
    path, stack = ("PATH", "") if is_windows else ("LD_LIBRARY_PATH", _STACK)
    return Reading(
        message,
        f"{advice.format(path=path, stack=stack)} {ENV}",
        id="missing-library",
        values={"library": name},
        fault=Fault.MACHINE,
    )


def _missing(seen: Sighting, log: Log) -> Reading:
    """A loader may name the library that it was asked for, and on the next line the one that it lacks."""
    following = [text for number, text in seen.context if number == seen.lines[0] + 1]
    is_split = seen.text.endswith(":") and following and "cannot open shared" in following[0]
    return library_not_loaded(following[0] if is_split else seen.text)


SIGNATURES = [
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
            "Unable to load DLL",
            "failed to preload <>errno 126",
            "WinError 126",
            "0xC0000135",
            "file too short",
            "invalid ELF header",
            "cannot enable executable stack",
            "needed by <>not found (try using -rpath",
            "Could not find: <>.dll",
            "Failed to dlopen",
            "TensorRT that Paddle depends on is not configured",
            "TensorRT installation path is not in LD_LIBRARY_PATH",
            "Load symbol getPluginRegistry failed",
            "Load tensorrt api <> failed",
            "error while loading shared libraries",
            "The specified module could not be found",
            "Unable to load any of",
            "Failed to load libcudnn.so",
            "Failed to load libcublas.so",
            "code -1073741515",
        ),
        read=_missing,
        follows=("library-mismatch",),
        stage=Stage.START,
    ),
    of_machine(
        "static-tls",
        ("cannot allocate memory in static TLS block",),
        "A library that needs thread-local storage is loaded too late.",
        "On a Jetson it is most often libgomp. Name it in LD_PRELOAD, or import its package first.",
        quotes=True,
    ),
    of_machine(
        "missing-library",
        ("Failed to load plugin '<>libnvdsgst_infer.so': <>cannot open shared object file",),
        read=_missing,
        quotes=True,
        stage=Stage.START,
    ),
    of_machine(
        "paddle-probe",
        ("but TensorRT dynamic library is not found",),
        "Paddle does not find TensorRT's library, which matters only if it is to use TensorRT.",
        f"Install the TensorRT that this Paddle was built for, and put it on the library path. {ENV}",
        Role.RISK,
    ),
]

LOG_CLUES = [
    Clue(
        "missing-library",
        r"cudnn_(?:cnn|adv)_\w+64_8\.dll.*(?:126|193)",
        "If that file is on PATH, it lacks the 64-bit zlibwapi.dll, which cuDNN 8 needs: put that "
        "there too.",
    ),
    Clue(
        "missing-library",
        r"libcuda\.so:",
        "Under WSL, add /usr/lib/wsl/lib to LD_LIBRARY_PATH.",
    ),
    nearby(
        "missing-library",
        r"(?:^|\$ )sudo (?!apt|make|dpkg|ldconfig|pip)",
        "sudo drops LD_LIBRARY_PATH: run without it, or register the folder with ldconfig.",
    ),
    Clue(
        "missing-library library-mismatch",
        r"onnx_cpp2py_export.*(?:initialization|初始化)",
        "Some wheels of onnx fail so on Windows: install onnx 1.16.1, or update the Visual C++ "
        "runtime.",
    ),
    Clue(
        "missing-library",
        r"libmosquitto|libav(?:codec|format|util)",
        "In DeepStream's container, run its user_additional_install.sh.",
    ),
    Clue(
        "missing-library",
        r"or one of its dependencies",
        "From 3.8 on Python ignores PATH for these: load it with winmode=0, or name the folders "
        "of TensorRT and CUDA with os.add_dll_directory.",
    ),
    nearby(
        "missing-library",
        r"PyInstaller",
        "Bundle the libraries too, as with --collect-all tensorrt_libs.",
    ),
    Clue(
        "missing-library",
        r"gcc-cross",
        "To cross-compile, copy the board's libraries, and give their folder with -rpath-link.",
    ),
]
