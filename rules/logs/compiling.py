"""A program or a plugin that does not compile or link."""

import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue, ErrorParts, Fault, Stage, gist

from ._advice import ENV, by_words, nearby, of_config, of_machine, of_program, worded

_COMPILER = re.compile(
    r"\.(?:cpp|cc|cxx|cu|h|hpp|cuh)(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)) ?: (?:fatal )?error(?!: \(-\d)"
    r"|^error: .*nvinfer1::"
)
_OF_NVIDIA = re.compile(
    r"nvinfer|nvonnx|\bI[A-Z][a-z]|\bcu(?:da|dnn|blas)|\.cuh?\b|[Dd]ims|overrid"
)
_LINKER = re.compile(r"\bLNK\d{4}\b|\bld(?:\.\w+)?: ")
_ABSENT = re.compile(r"no such file|file not found|cannot (?:open|find)", re.IGNORECASE)
_REMOVED_IN_10 = "TensorRT 10 no longer has it: drop it from the sources and the build, or use 8.6."
# Where a header, a library or a CMake package comes from, by its name.
_SOURCES = {
    r"opencv_dep_cudart": "Set CUDA_USE_STATIC_CUDA_RUNTIME to OFF before OpenCV is searched for.",
    r"opencv2/cuda": (
        "It needs an OpenCV that was compiled with CUDA and the contrib modules, which JetPack's "
        "and apt's are not."
    ),
    r"^onnx/optimizer": "ONNX 1.9 dropped it: check out the submodule's own commit, or ONNX 1.8.",
    r"^(?:dirent|unistd|sys/\w+)\.h": (
        "That header is Unix's: on Windows, add a port of it, or use std::filesystem and <chrono>."
    ),
    r"^(?:filesystem|optional|variant|string_view)$": (
        "That header needs C++17: use GCC 8 or later, with -std=c++17."
    ),
    r"^(?:Python|pyconfig)\.h": "It comes with python3-dev, for this very Python.",
    r"^xlocale\.h": (
        "glibc dropped it, and an old NumPy is being compiled: update pip, so that it takes a "
        "wheel."
    ),
    r"^mpi\.h": "It comes with libopenmpi-dev.",
    r"^(?:-l)?(?:boost|yaml|eigen|glog|gflags|gst|glib|spdlog|fmt|pcl|curl|ssl)": (
        "It comes with that library's development package; see under which name that installs it."
    ),
    r"nvcaffe_parser": f"Up to 8.6 it is part of nvparsers. {_REMOVED_IN_10}",
    r"nvcaffe|nvuff|nvutils|nvparsers": _REMOVED_IN_10,
    r"myelin": "Only TensorRT 7 has it: use the branch for your release, or drop it from the build.",
    r"cublaslt": "It comes with the CUDA toolkit from 10.1 on.",
    r"\bcub\b": "It comes with the CUDA toolkit from 11 on; before that, fetch the project's submodule.",
    r"nvinfer|nvonnx|tensorrt": (
        "It comes with TensorRT's development packages or its archive, and not with pip's wheel; on "
        "Windows, from 10.0, a library's name ends in its version (nvinfer_10)."
    ),
    r"cudnn": "It comes with cuDNN's development package.",
    r"cublas_device": (
        "CUDA 10 dropped that library, and CMake before 3.12.2 still asks for it: update CMake."
    ),
    r"nvds|nvbuf|gstnv": (
        "It comes with DeepStream, under sources/includes; a container needs the development image."
    ),
    r"cuda|cublas|nvrtc|thrust|\bnpp|crt/": (
        "It comes with the CUDA toolkit; see that the version in the build's paths (CUDA_VER) is installed."
    ),
    r"opencv": "It comes with OpenCV's development package, under include/opencv4.",
    r"proto|onnx": "Install protobuf's development package, and clone the project with its submodules.",
    r"logg(?:er|ing)\.h|argsparser|buffers\.h": "It is one of the files in TensorRT's samples/common.",
}
_NAMES_FOLLOW = 4
_OWN = "If it is the project's own, fetch its submodules, and take all its parts from one release. "


def _not_found(seen: Sighting, log: Log | None = None) -> Reading:
    below = (line for line in seen.after[:_NAMES_FOLLOW] if "linked by" not in line)
    near = " ".join([seen.text, *below])
    header = re.search(r"error: (\S{1,200}): No such file", seen.text)
    unset = " ".join(re.findall(r"(\w{1,80})-NOTFOUND", seen.text))
    source = by_words(_SOURCES, header[1] if header else unset or seen.fields.get("name") or near)
    # A part that was dropped explains nothing if the rest is missing too.
    if re.search(
        "cannot find -lnv(?:infer|onnx)|INFER-NOTFOUND", " ".join(text for _, text in seen.context)
    ):
        source = by_words(_SOURCES, "nvinfer")
    if re.search(r"\b(?!NvInfer)(?i:nvinfer)\w*\.h\b", seen.text):
        source = "The header's name starts with NvInfer, and on Linux the case matters. "
    return Reading(
        f"The build does not find a header or a library: {gist(seen.text)}.",
        f"{source or _OWN}Install what is missing, and give its include and lib folders to the build. {ENV}",
    )


def from_compiler(parts: ErrorParts, seen: Sighting) -> Reading | None:
    is_compiling = _COMPILER.search(seen.text)
    if (is_compiling or _LINKER.search(seen.text)) and _ABSENT.search(seen.text):
        return replace(_not_found(seen), id="missing-headers", fault=Fault.MACHINE)
    if not is_compiling:
        return None
    advice = (
        "Most often the code was written for another release of TensorRT or CUDA than the "
        f"headers that it finds: use the branch for your release, or install its own. If the "
        f"error is inside NVIDIA's own header, reinstall that. {ENV}"
    )
    if not _OF_NVIDIA.search(" ".join(text for _, text in seen.context)):
        advice = (
            "The first error has the reason. See which releases of its libraries and which compiler "
            "the code was written for, or take a later release of it."
        )
    if re.search(r"\bcv::|'CV_|\"CV_", seen.text):
        advice = "The code was written for another OpenCV: use its cv:: names, or that release."
    elif re.search(r"of 'std'|namespace .std.|std=(?:c|gnu)\+\+", seen.text):
        advice = (
            "Include the standard header that declares it, or compile for a later C++ standard."
        )
    elif "is protected" in seen.text:
        advice = "Before 8.0 an object is freed with destroy(), and not delete: use that, or 8.0 or later."
    return worded("compile-failed", Fault.PROGRAM, "The program does not compile", parts, advice)


SIGNATURES = [
    Signature(
        "compiling-cuda",
        ("Building NVCC (Device) object", "Building CUDA object"),
        role=Role.CONTEXT,
    ),
    of_machine(
        "missing-headers",
        (
            "fatal error: <name>: No such file",
            "NvInfer.h: No such file",
            "cannot stat '<>NvInfer<>.h'",
            "NvOnnxParser.h: No such file",
            "cuda_runtime_api.h: No such file",
            "Cannot open include file: <name>",
            'cannot open source file "<name>"',
            "ld: cannot find <name>",
            "cannot find -lnvinfer",
            "cannot find -lnvonnxparser",
            "cannot find -lnvparsers",
            "cannot find -lnvcaffe_parser",
            "cannot find -lcudart",
            "cannot find -lcudnn",
            "Could NOT find <name> (missing",
            "Cannot find TensorRT lib",
            "tensorrt libraries are not found",
            'By not providing "<name>.cmake"',
            'package configuration file provided by "<name>"',
            "but they are set to NOTFOUND",
            "TENSORRT_LIBRARY<>NOTFOUND",
            "TENSORRT_INCLUDE_DIR<>NOTFOUND",
            "Library that was found <name>_LIB_PATH-NOTFOUND",
            "missing input file '<name>'",
            "input file(s) do not exist",
            "cannot open input file '<name>.lib",
            "cannot open file '<name>.lib",
        ),
        # CMake also tells of optional packages, on lines that start with dashes.
        when=lambda line: (
            "cuda.h:" not in line
            and (not line.startswith("-- ") or re.search("(?i)tensorrt|LIB_PATH", line))
        ),
        read=_not_found,
        stage=Stage.START,
    ),
    of_machine(
        "host-compiler",
        (
            "unsupported GNU version",
            "unsupported Microsoft Visual Studio version",
            "Cannot find compiler 'cl.exe'",
            "parameter packs not expanded with",
            "Unexpected compiler version, expected CUDA",
            'incompatible with that of previous function "cospi"',
        ),
        "nvcc does not find a host compiler that it supports: {gist}.",
        "Install a GCC or a Visual Studio that this CUDA lists, and name it with -ccbin or "
        "CMAKE_CUDA_HOST_COMPILER; or update CUDA.",
        stage=Stage.START,
    ),
    of_machine(
        "unknown-architecture",
        ("Unsupported gpu architecture <name>", "Unknown CUDA arch <name>"),
        "The build asks for a GPU architecture[[ ({name})]] that this CUDA toolkit is too old or too "
        "new to know.",
        "Name only your GPU's in -gencode or CMAKE_CUDA_ARCHITECTURES. If it is that one, update "
        f"CUDA: 8.6 needs 11.1, 8.9 needs 11.8 and 12.0 needs 12.8. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "no-cuda-toolkit",
        (
            "cuda.h: No such file",
            "nvcc not in path",
            "nvcc: not found",
            "nvcc: command not found",
            "nvcc: No such file",
            "No such file or directory: 'nvcc'",
            "CMAKE_CUDA_ARCHITECTURES must be non-empty",
            "Failed to detect a default CUDA architecture",
            "Specify CUDA_TOOLKIT_ROOT_DIR",
            "No CMAKE_CUDA_COMPILER could be found",
            "CUDA_HOME environment variable is not set",
        ),
        "Something is compiled against CUDA, and the toolkit is not found: {gist}.",
        "Install the CUDA toolkit, put its bin folder on PATH, and set CUDA_HOME (for CMake, "
        "CMAKE_CUDA_COMPILER; for "
        f"DeepStream's makefiles, CUDA_VER). {ENV}",
        stage=Stage.START,
    ),
    Signature(
        "compile-failed",
        (
            "Error compiling objects for extension",
            "ld returned 1",
            "Configuring incomplete, errors occurred",
            "recipe for target <> failed",
            "ninja: build stopped",
            "make: *** <> Error",
        ),
        "A program or a plugin does not compile or link, and the log does not show the first "
        "error.",
        "Most often its paths or its release do not fit the installed TensorRT and CUDA. Build "
        f"with one job, and read the first line that says 'error'. {ENV}",
        Role.CONSEQUENCE,
        stage=Stage.START,
    ),
    of_machine(
        "host-compiler",
        ("Microsoft Visual C++ <> or greater is required",),
        "A package must be compiled, and Microsoft's C++ compiler is not installed.",
        "Install the C++ Build Tools, or a wheel that is already compiled.",
        stage=Stage.START,
    ),
    of_config(
        "no-cuda-toolkit",
        ("CUDA_VER is not set",),
        "DeepStream's makefile was not told the CUDA version.",
        "Set CUDA_VER to the installed one, such as 12.2.",
        stage=Stage.START,
    ),
    of_machine(
        "parser-mismatch",
        ("This file was generated by <> version of protoc",),
        "The generated sources are from another protoc than the protobuf headers.",
        "Generate them again with the protoc of those headers; conda often hides the system's.",
        stage=Stage.START,
    ),
    of_program(
        "link-failed",
        ("multiple definition of <name>",),
        "The linker finds {name} twice, as when a header defines it.",
        "Define it in one source file, or make it inline or static.",
        stage=Stage.START,
    ),
    of_machine(
        "link-failed",
        ("recompile with -fPIC",),
        "A static library that was not compiled for it is linked into a shared one.",
        "Compile that library again with -fPIC, or link its shared form.",
        stage=Stage.START,
    ),
    of_config(
        "link-failed",
        ("relocation truncated to fit",),
        "The linked code is over 2 GB, as TensorRT's static libraries make it.",
        "Link the shared libraries, or prune the static ones with nvprune.",
        stage=Stage.START,
    ),
    of_config(
        "link-failed",
        ("error LNK2038",),
        "Parts of the program were compiled with different runtimes.",
        "Build all in Release or all in Debug, and link the libraries for that.",
        stage=Stage.START,
    ),
]

LOG_CLUES = [
    nearby(
        "missing-headers",
        r"skipping incompatible",
        "The library that is there was built for another processor: compile or install it on this "
        "machine.",
    ),
    nearby(
        "missing-headers",
        r"BUILD\.bazel|WORKSPACE",
        "Correct the paths in Bazel's WORKSPACE and in that library's BUILD file, to the folders "
        "that hold it.",
    ),
    Clue(
        "missing-headers",
        r'FindTensorRT\.cmake|provided by "TensorRT"',
        "TensorRT has no CMake package: add the project's FindTensorRT.cmake to "
        "CMAKE_MODULE_PATH, or use find_path and find_library.",
    ),
    Clue(
        "missing-headers",
        r"crt/host_",
        "A runtime image lacks CUDA's headers: compile in a devel image, or install the cuda-nvcc "
        "package.",
    ),
    Clue(
        "unknown-architecture",
        r"compute_(?!\d)",
        "That is no number, so the script that detects the GPU has failed: give the compute "
        "capability by hand.",
    ),
    nearby(
        "compile-failed",
        r"error C2589",
        "The macros min and max of windows.h clash with C++'s: define NOMINMAX.",
    ),
    nearby(
        "compile-failed",
        r"Dims64|(?:max|min)\(.*int64_t",
        "From TensorRT 10 the sizes in Dims are int64_t: cast them.",
    ),
    Clue(
        "compile-failed",
        r"(?i)plugin.*(?:incomplete type|not a class or struct name)",
        "The plugin derives from a class that this TensorRT lacks, as 8 dropped IPlugin: use the "
        "project's branch for this release.",
    ),
    Clue(
        "no-cuda-toolkit",
        r"/cuda-[\d.]+/bin/nvcc",
        "That CUDA is not installed: set CUDA_VER, or the path in the build, to the one that is.",
    ),
    Clue(
        "missing-headers",
        r"'(?:Release|Debug)\\\w+\.lib",
        "The project's own DLL exports nothing, so it has no .lib: build it as STATIC, or set "
        "CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS.",
    ),
    nearby(
        "compile-failed",
        r"C4819",
        "The source is read in the system's code page: compile with /utf-8.",
    ),
    Clue(
        "compile-failed",
        r"-Werror=",
        "It is only a warning: drop -Werror.",
    ),
    nearby(
        "compile-failed",
        r"only available with -std|C\+\+\d\d or later|#error.*C\+\+\d\d",
        "Compile for a later C++ standard (CMAKE_CXX_STANDARD).",
    ),
    nearby(
        "compile-failed",
        r"did you forget to .#include",
        "Add the header that the compiler names.",
    ),
    Clue(
        "compile-failed",
        r"google::protobuf",
        "The code is for another protobuf, or for its full library and not the lite one: use the "
        "release that the project pins.",
    ),
    Clue(
        "compile-failed",
        r'identifier "__h\w+" is undefined',
        "FP16 needs compute capability 5.3: name your GPU's with -arch or "
        "CMAKE_CUDA_ARCHITECTURES.",
    ),
    nearby(
        "compile-failed",
        r"Compatibility with CMake <",
        "Pass -DCMAKE_POLICY_VERSION_MINIMUM=3.5, or use CMake 3.",
    ),
    nearby(
        "compile-failed",
        r"Found unsuitable version",
        "A package was built for another version of it: rebuild that package, or point CMake to "
        "that version.",
    ),
]
