"""A package of Python that is missing, or is not the build that is needed."""

import re

from onnxdoc.kit import Log, Reading, Sighting, Signature
from onnxdoc.kit.logs import Clue, Stage

from ._advice import ENV, by_words, lines_before, of_machine, of_program

# Where a module comes from, if not from pip's package of the same name.
_PORT_FROM_4 = "The script is for TensorRT 4 or before: port it to trt.Builder and trt.OnnxParser."
_SOURCES = {
    r"^(?:uff|graphsurgeon)$": (
        "Up to TensorRT 8.6, its wheel is in the archive. Later ones have no UFF: export to ONNX."
    ),
    r"^pycuda": "Install pycuda into this Python; it is compiled, so nvcc must be on PATH.",
    r"^(?:modelopt|ammo)\b": "Install nvidia-modelopt, which was once called nvidia-ammo.",
    r"^pytorch_quantization": (
        "Install pytorch-quantization from NVIDIA's index, or move to nvidia-modelopt."
    ),
    r"^pyds": (
        "Install the wheel for this DeepStream from the releases of deepstream_python_apps."
    ),
    r"^jetson": (
        "Install python3-dev, and then build and install jetson-inference again, for this Python."
    ),
    r"^torch2trt\.plugins": "Install torch2trt again with its plugins (--plugins, or its CMake build).",
    r"^trtorch": "It has become Torch-TensorRT: install that, and import torch_tensorrt.",
    r"^torch2trt": "Install it from its repository, into this Python.",
    r"^tensorflow\.contrib": (
        "Only TensorFlow 1 has it. In 2, import trt_convert from "
        "tensorflow.python.compiler.tensorrt."
    ),
    r"^tensorflow\.python\.compiler\.": "This build of TensorFlow lacks TF-TRT: use one for Linux and the GPU.",
    r"^tensorflow\.python\.compiler": (
        "Update TensorFlow; before 1.14, TF-TRT is in tensorflow.contrib.tensorrt."
    ),
    r"^onnx\.optimizer": "onnx 1.9 dropped it: import onnxoptimizer, or install onnx 1.8.",
    r"^torch\._C\._distributed": (
        "This PyTorch was built without torch.distributed, as some for Jetson are: install a "
        "build that has it."
    ),
    r"^(?:utils|models|common|nets)\b": (
        "That is a file or a folder of the project that the script or the checkpoint comes from: "
        "run it from there, or put that folder on PYTHONPATH."
    ),
    r"^cv2$": "Install opencv-python; a Jetson has it from JetPack, for the system's Python.",
}


def _missing_package(seen: Sighting, log: Log) -> Reading:
    name = seen.fields.get("name", "")
    if ("install-failed-step" in seen.before or name.endswith("_stub")) and name != "torch":
        return Reading(
            f"pip could not build a package, whose setup script cannot import {name}.",
            "Update pip, setuptools and wheel. Install that package's real wheel first, with "
            "--no-cache-dir and from NVIDIA's index if it is NVIDIA's, or use "
            f"--no-build-isolation. If that release has no wheel for this system, pin an earlier one. {ENV}",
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
    elif name == "tensorrt.tensorrt":
        advice = (
            "The package is there without its compiled module, or has one for another Python. Install "
            "the wheel for this Python; if you compiled the bindings, look at that build's errors."
        )
    elif name != "tensorrt" and name.lower() == "tensorrt":
        advice = "Write it in lower case."
    elif re.fullmatch(r"(?:tensorrt\.)?(?:parsers|lite|infer)|tensorrt\.utils", name):
        advice = _PORT_FROM_4
    elif name.startswith("tensorrt") and not name.startswith("tensorrt_llm"):
        advice = (
            "Install tensorrt into this Python, with its bindings and libs packages in one "
            "version. On a Jetson it comes with JetPack, for the system's Python only: make the "
            "environment with --system-site-packages, or compile the bindings for another."
        )
    elif source := by_words(_SOURCES, name):
        advice = source.strip()
    elif re.search(r"\.\w*(?:bindings|_C|_version)\b", name):
        advice = (
            "That is the package's compiled part. Run from outside its sources, which hide the "
            "installed package. Otherwise it was not built, or was built for another Python."
        )
    elif "." in name and name.partition(".")[0] in " ".join(lines_before(seen)):
        advice = (
            "The package is there, and this part of it is not. Install it again with the option that "
            "builds that part, or in another release."
        )
    elif name == "cuda" and "import name" in seen.text:
        advice = (
            "cuda-python 13 dropped those modules: pin it below 13, or import from cuda.bindings."
        )
    elif name.startswith("cuda"):
        advice = "Install cuda-python. From 13 on, import from cuda.bindings."
    what = f"what the program asks of {name}" if "import name" in seen.text else name
    return Reading(f"Python cannot import {what}.", f"{advice} {ENV}")


SIGNATURES = [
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
        "missing-tool",
        (
            "trtexec: command not found",
            "trtexec: not found",
            "Could not find the 'trtexec' executable",
            "trtexec: No such file",
            "trtexec command not found",
            "command not found: trtexec",
            "trtexec' is not recognized",
            "No such file or directory: 'trtexec'",
        ),
        "trtexec is not installed, or not on PATH.",
        "TensorRT's packages and images have it in /usr/src/tensorrt/bin, and its archive in bin; pip's "
        f"wheel lacks it. Install one of those. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "cpu-only-package",
        (
            "Torch not compiled with CUDA enabled",
            "Invalid CUDA 'device",
            "export running on CPU but must be on GPU",
            "on a CUDA device but torch.cuda.is_available() is False",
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
            "didn't compile with TrtBackend",
            "compiled without TensorRT",
            "built without TensorRT",
            "Please compile with TENSORRT",
            "tensorrt_subgraph_pass has not been registered",
        ),
        "This build of the framework has no TensorRT support.",
        "Install a build that has it, such as NVIDIA's container, with the TensorRT that it "
        "was made for on the library path; or export to ONNX.",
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
    Signature(
        "import-skipped",
        ("NameError: name 'tensorrt' is not",),
        "The program uses the name tensorrt, which it never imported.",
        "If it has 'import tensorrt as trt', write trt. Otherwise it passes over an import that "
        "fails: import tensorrt by hand in that Python, to see why.",
    ),
    of_machine(
        "import-skipped",
        (
            "NameError: name 'trt' is not",
            "NameError: name 'cuda' is not",
            "NameError: name 'cudart' is not",
        ),
        "The program uses a module that it never imported.",
        "Most often it passes over an import that fails. Import tensorrt and the CUDA bindings "
        f"by hand in that Python, to see why. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "missing-package",
        (
            "TensorRT is not available, please install",
            "TensorRT libraries not found",
            "TensorRT Python API not available",
            "Could not import the 'tensorrt' python package",
        ),
        "The program cannot import TensorRT.",
        "Install tensorrt into this Python and put its lib folder on the library path, or use the "
        f"project's image for TensorRT. {ENV}",
        stage=Stage.START,
    ),
    of_machine(
        "other-python",
        ("module 'collections' has no attribute '<name>'",),
        "Python 3.10 moved {name} from collections to collections.abc.",
        "Update the package that uses it, or write collections.abc.{name}.",
    ),
    of_machine(
        "other-python",
        ("'type' object is not subscriptable", "unsupported operand type(s) for |: 'type'"),
        "A package uses a form of type hints that this Python is too old for.",
        "Install an older release of the package at the traceback's end, or a later Python.",
    ),
    of_machine(
        "missing-tool",
        ("convert-to-uff: command not found",),
        "The UFF converter is not installed.",
        "Up to TensorRT 8.6, install uff-converter-tf and graphsurgeon-tf, or the wheels in the "
        "archive. Later ones have no UFF: export to ONNX.",
        stage=Stage.START,
    ),
]

LOG_CLUES = [
    Clue(
        "import-failed",
        r"torch2trt' \(unknown location|tensorrt\w*' \(unknown location",
        "A folder of that name, such as its repository, hides the package: run from another "
        "folder.",
    ),
    Clue(
        "import-failed",
        r"onnxparser|tensorrt\.(?:parsers|utils|infer|legacy)",
        _PORT_FROM_4,
    ),
]
