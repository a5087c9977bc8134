"""Shared libraries that load, and do not fit each other."""

import re

from onnxdoc.kit import Log, Reading, Sighting
from onnxdoc.kit.logs import gist

from ._advice import ENV, by_words, nearby, of_machine
from .libraries import OF_JETSON

_UNDEFINED = re.compile(r"([\w.+-]{1,100}): undefined symbol: (\w{1,200})")
# What to link, by a symbol that the linker misses.
_OWNERS = {
    r"vtable for": "That class's own source file is not in the build, or lacks a virtual method.",
    r"\bcv::": "Link OpenCV's module that has it, in the release of the headers and with the same C++ ABI.",
    r"\bsample::|\bgLog|\bcreate(?:Runtime|Builder)\(": (
        "It is in the sources of TensorRT's samples, such as logger.cpp: compile those too."
    ),
    r"\bcudnn[A-Z]|\bcublas[A-Z]": (
        "Link the cuDNN and cuBLAS (with cuBLASLt) that TensorRT needs, after it, and install them "
        "if they are missing."
    ),
    r"nvrtc\w+@libnvrtc": "This TensorRT needs the NVRTC of the CUDA that the symbol names: install that.",
    r"_static\.a\(": "A static TensorRT needs nvrtc, cudart and dl linked too; or link the shared one.",
    r"pwgen::": "The stub libnvinfer is linked: take lib/stubs off the link path.",
    r"protobuf": "Link the protobuf whose protoc and headers were used, with the same C++ ABI.",
    r"\b(?:c10|torch|at|torch_tensorrt|trtorch)::": (
        "Link Torch-TensorRT and the libtorch that it was built for, with the same C++ ABI."
    ),
    r"std::(?:experimental::)?filesystem": "Link stdc++fs, as GCC 8 needs.",
    r"@LIB(?:TIFF|UUID|FFI)_": "conda's copy of that library is found first: deactivate conda.",
    r"AppendExecutionProvider": "That is the CPU build of onnxruntime: link its GPU package.",
    r"(?:reference to|symbol) ?\W?_*(?:createInfer|createNv|initLib|get(?:Plugin|Infer)|nv|cu[A-Zd])": (
        "Link the library that has this symbol (nvinfer, nvinfer_plugin, nvonnxparser or cudart), in "
        "the release of the headers and after the sources, and remove other copies from the link path."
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
    r"symbol: getPluginRegistry": "Link that plugin with -lnvinfer, or import tensorrt before loading it.",
    r"symbol: (?:createInfer|get(?:Infer|Builder))": (
        "The symbol is TensorRT's, so an older TensorRT is loaded than it was built for. Install "
        "that release, and put it first on the library path."
    ),
    r"symbol: \S*(?:nvinfer|nvonnx|tensorrt|triton|_INTERNAL|get(?:Infer|Builder|Plugin)|cud[an]|cublas)": (
        "Two libraries are of different releases. Put those of one release first on the library "
        "path, or use the image or the package that goes with them."
    ),
}


def _mismatch(seen: Sighting, log: Log) -> Reading:
    advice = (
        "Install or compile both for the same versions, and remove the other copy from the "
        "library path."
    )
    if any(part in seen.text for part in OF_JETSON):
        advice = (
            "The container or wheel is for another JetPack than the host's. Use one for the same "
            "L4T release, with --runtime nvidia."
        )
        if "undefined reference" in seen.text:
            advice = (
                "The Jetson's own libraries are missing, as in docker build: make nvidia Docker's "
                f"default runtime. If they are there: {advice}"
            )
    elif re.search("undefined reference|unresolved external", seen.text):
        advice = by_words(_OWNERS, re.split(r"referenced in|\(\?", seen.text)[0]).strip() or (
            "If the symbol is the project's own, add its source file to the build. Otherwise link "
            "the library that has it, in the release of the headers."
        )
    elif re.search(r"WinError 127|error 127|procedure|(?i:entry point)", seen.text):
        advice = (
            "Windows found a DLL of the right name and another version first, often the cuDNN or "
            "cuBLAS in PyTorch's lib folder. Use builds for the same CUDA, keep one version of "
            "each on PATH, or swap the imports of torch and tensorrt."
        )
    elif re.search("(?i)numpy|_ARRAY_API", seen.text):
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
    if missing := _UNDEFINED.search(seen.text):
        library, symbol = missing.groups()
        return Reading(f"{library} needs {symbol}, which no loaded library has.", f"{advice} {ENV}")
    if "undefined symbol" in seen.text:
        start = "A library needs a symbol that no loaded library has"
    if re.search("undefined reference|unresolved external", seen.text):
        start = "The linker lacks a library, or finds another version of it"
    return Reading(f"{start}: {gist(seen.text)}.", f"{advice} {ENV}")


SIGNATURES = [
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
            "could not be located in the dynamic link library",
            "Cannot load symbol",
            "Could not load symbol",
            "DLL initialization routine failed",
            "compiled against <> but is linked against",
            "TensorRT version mismatch, built with",
            "Loaded runtime CuDNN library",
            "cuDNN version incompatibility",
            "CUDNN_STATUS_SUBLIBRARY",
            "CUDNN_STATUS_VERSION_MISMATCH",
            "Loaded TensorRT <> but linked TensorFlow against",
            "compiled using NumPy 1.x cannot be run in",
            "numpy.dtype size changed",
            "numpy.core.multiarray failed to import",
            "_ARRAY_API not found",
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
        "parser-mismatch",
        (
            "EnumMax",
            "libprotobuf FATAL<>version",
            "libprotobuf FATAL<>GeneratedDatabase",
            "File already exists in database",
            "requires version <> of the Protocol Buffer runtime",
        ),
        "The parser, TensorRT or protobuf are of versions that do not fit: {gist}.",
        "Use the parser and the headers of the very TensorRT release that is installed, and the "
        f"protobuf that they were made for. {ENV}",
    ),
    of_machine(
        "parser-mismatch",
        ("Descriptors cannot not be created directly", "Descriptors cannot be created directly"),
        "A package was made for an older protobuf than the one that is installed.",
        "Update the package at the traceback's end, such as onnx, or install protobuf 3.20.",
    ),
]

LOG_CLUES = [
    nearby(
        "library-mismatch",
        r"nvidia\\cudnn\\bin",
        "pip's nvidia-cudnn package clashes with the cuDNN in PyTorch: uninstall it.",
    ),
    nearby(
        "library-mismatch",
        r"LNK4272",
        "The project is built for x86: switch it to x64.",
    ),
    nearby(
        "library-mismatch",
        r"import torch_tensorrt|torch_tensorrt[\\/]",
        "Install the torch and the tensorrt that this Torch-TensorRT was built for, from one "
        "index.",
    ),
]
