"""Shared libraries that are missing, or do not fit each other."""

import re

from onnxdoc.kit import Log, Reading, Sighting
from onnxdoc.kit.logs import Stage, gist

from ._advice import ENV, by_words, of_machine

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
    (
        "builder_resource_win.so.10.2",
    ): "TensorRT 10.2.0 asks for it by mistake: use another release.",
    ("builder_resource",): (
        "It comes with TensorRT, and must lie beside the nvinfer library of the same version. "
        "Add that folder to {path}. If it is there, glibc 2.41 or later refuses its executable stack: "
        "run 'patchelf --clear-execstack' on it."
    ),
    ("nvinfer", "nvonnxparser", "nvparsers", "myelin", "tensorrt_rtx"): (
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
    ): "It comes with PyTorch: install the release, and the CUDA build of it, that the extension was made for.",
    ("onnxruntime_providers",): (
        "Usually a library that it needs is missing. Install the TensorRT, CUDA and cuDNN "
        "versions that this onnxruntime was built for, and add their folders to {path}."
    ),
}


# What to link, by a symbol that the linker misses.
_OWNERS = {
    r"vtable for": "That class's own source file is not in the build, or lacks a virtual method.",
    r"\bcv::": "Link OpenCV's module that has it, in the release of the headers and with the same C++ ABI.",
    r"\bsample::|\bgLog|\bcreate(?:Runtime|Builder)\(": (
        "It is in the sources of TensorRT's samples, such as logger.cpp: compile those too."
    ),
    r"\bcudnn[A-Z]|\bcublas[A-Z]": "Install the cuDNN or cuBLAS that TensorRT needs, and put it on the link path.",
    r"pwgen::": "The stub libnvinfer is linked: take lib/stubs off the link path.",
    r"protobuf": "Link the protobuf whose protoc and headers were used, with the same C++ ABI.",
    r"reference to .(?:createInfer|createNv|initLib|get(?:Plugin|Infer)|nv|_*cu[A-Zd])|symbol (?:create|_*cu)": (
        "Link the library that has this symbol (nvinfer, nvinfer_plugin, nvonnxparser or cudart), in "
        "the release of the headers, and remove other copies from the link path."
    ),
}
# Whose a symbol is that the loader misses.
_EXPORTERS = {
    r"symbol: _ZNK?\d(?:c10|torch|at)": (
        "The symbol is PyTorch's: install the release of this package that goes with this torch, or "
        "compile it again."
    ),
    r"symbol: _ZNK?2cv": "The symbol is OpenCV's: link OpenCV into that library, or drop the include.",
    r"symbol: \S*protobuf": (
        "The symbol is protobuf's: link it, in the release and the C++ ABI that the library was compiled "
        "for. Importing onnx first can also load another protobuf."
    ),
    r"symbol: \S*(?:nvinfer|nvonnx|tensorrt|triton|_INTERNAL|get(?:Infer|Builder|Plugin)|cud[an]|cublas)": (
        "Two libraries are of different releases. Put those of one release first on the library "
        "path, or use the image or the package that goes with them."
    ),
}


def library_not_loaded(line: str) -> Reading:
    before = re.split(r"cannot open shared|file too short|, needed by|Note: Paths", line)[0]
    name = next(reversed(_LIBRARY.findall(before)), "")
    is_windows = name.lower().endswith(".dll") or re.search("DLL|LoadLibrary|0x[Cc]0000135", line)
    advice = next(
        (text for parts, text in _SOURCES.items() if any(part in name.lower() for part in parts)),
        "Check that it exists, or compile it, and add its folder and those of the libraries that "
        "it needs to {path}.",
    )
    if is_windows and not name and "tensorrt" not in line.lower():
        advice = (
            "Windows does not find a DLL that it depends on. Put the TensorRT, CUDA and cuDNN that it "
            "was built for on {path}."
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
    advice = advice.format(path="PATH" if is_windows else "LD_LIBRARY_PATH")
    return Reading(message, f"{advice} {ENV}", values={"library": name})


def _missing(seen: Sighting, log: Log) -> Reading:
    """A loader may name the library that it was asked for, and on the next line the one that it lacks."""
    following = [text for number, text in seen.context if number == seen.lines[0] + 1]
    is_split = seen.text.endswith(":") and following and "cannot open shared" in following[0]
    return library_not_loaded(following[0] if is_split else seen.text)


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
        advice = by_words(_OWNERS, re.split(r"referenced in|\(\?", seen.text)[0]).strip() or (
            "If the symbol is the project's own, add its source file to the build. Otherwise link "
            "the library that has it, in the release of the headers."
        )
    elif re.search(r"WinError 127|error 127|procedure", seen.text):
        advice = (
            "Windows found a DLL of the right name and another version first, often the cuDNN or "
            "cuBLAS in PyTorch's lib folder. Use builds for the same CUDA, keep one version of "
            "each on PATH, or swap the imports of torch and tensorrt."
        )
    elif "numpy" in seen.text.lower():
        advice = "Install the NumPy that the package was compiled for, most often one below 2."
    elif "GLIBC" in seen.text or "CXXABI" in seen.text:
        advice = (
            "It was built for a later system or C++ runtime. Use a build for this system, or "
            "update libstdc++; conda's own copy is often the old one."
        )
    elif owner := by_words(_EXPORTERS, seen.text):
        advice = owner.strip()
    elif "undefined symbol" in seen.text:
        advice = (
            "See with 'ldd -r' that it links every library that it needs. If so, "
            f"{advice[0].lower()}{advice[1:]}"
        )
    start = "Two libraries are of versions that do not fit"
    if "undefined symbol" in seen.text:
        start = "A library needs a symbol that no loaded library has"
    if re.search("undefined reference|unresolved external", seen.text):
        start = "The linker lacks a library, or finds another version of it"
    return Reading(f"{start}: {gist(seen.text)}.", f"{advice} {ENV}")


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
            "exit code -1073741515",
            "0xC0000135",
            "file too short",
            "invalid ELF header",
            "cannot enable executable stack",
            "needed by <>not found (try using -rpath",
            "Could not find: <>.dll",
            "Failed to dlopen",
            "TensorRT installation path is not in LD_LIBRARY_PATH",
            "Load symbol getPluginRegistry failed",
            "Load tensorrt api <> failed",
            "error while loading shared libraries",
            "The specified module could not be found",
            "Unable to load any of",
        ),
        read=_missing,
        follows=("library-mismatch",),
        stage=Stage.START,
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
            "failed to preload <>errno 127",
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
            "numpy.dtype size changed",
            "numpy.core.multiarray failed to import",
            "RuntimeError: Numpy is not available",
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
        "The engine was built with {built}, and this process loads another version, {loaded}.",
        "PyTorch often brings an older one. Use the same libraries to build and to run: put them "
        "first on the library path (LD_LIBRARY_PATH), import tensorrt before torch, or rebuild "
        f"here. {ENV}",
    ),
    of_machine(
        "static-tls",
        ("cannot allocate memory in static TLS block",),
        "A library that needs thread-local storage is loaded too late.",
        "On a Jetson it is most often libgomp. Name it in LD_PRELOAD, or import its package first.",
        quotes=True,
    ),
    of_machine(
        "parser-mismatch",
        (
            "EnumMax",
            "libprotobuf FATAL<>version",
            "libprotobuf FATAL<>GeneratedDatabase",
            "File already exists in database",
            "requires version <> of the Protocol Buffer runtime",
            "Descriptors cannot not be created directly",
            "Descriptors cannot be created directly",
        ),
        "The parser, TensorRT or protobuf are of versions that do not fit: {gist}.",
        "Use the parser and the headers of the very TensorRT release that is installed, and the "
        f"protobuf that they were made for. {ENV}",
    ),
]
