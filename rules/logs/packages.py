"""Packages of Python and apt that are missing, or cannot be installed."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Stage

from ._advice import ENV, lines_before, of_config, of_machine, of_program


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
    elif name.startswith("tensorrt") and not name.startswith("tensorrt_llm"):
        advice = (
            "Install tensorrt into this Python, with its bindings and libs packages in one "
            "version. On a Jetson it comes with JetPack, for the system's Python only: make the "
            "environment with --system-site-packages, or compile the bindings for another."
        )
    elif re.search(r"\.\w*(?:bindings|_C)\b", name):
        advice = (
            "That is the package's compiled part. It was not built, was built for another Python, or "
            "a folder of sources in the working directory hides the installed package."
        )
    elif "." in name and name.partition(".")[0] in " ".join(lines_before(seen)):
        advice = (
            "The package is there, and this part of it is not. Install it again with the option that "
            "builds that part, or in another release."
        )
    elif name in ("uff", "graphsurgeon"):
        advice = "Up to TensorRT 8.6, its wheel is in the archive. Later ones have no UFF: export to ONNX."
    elif name.startswith("pycuda"):
        advice = "Install pycuda into this Python; it is compiled, so nvcc must be on PATH."
    elif name == "cuda" and "import name" in seen.text:
        advice = (
            "cuda-python 13 dropped those modules: pin it below 13, or import from cuda.bindings."
        )
    elif name.startswith("cuda"):
        advice = "Install cuda-python. From 13 on, import from cuda.bindings."
    what = f"what the program asks of {name}" if "import name" in seen.text else name
    return Reading(f"Python cannot import {what}.", f"{advice} {ENV}")


def _not_installed(seen: Sighting, log: Log) -> Reading:
    if "Failed to build '" in seen.text:  # as uv words it
        return Reading(
            "uv cannot build the tensorrt package, whose setup script fetches the real wheels with pip.",
            "Install pip, setuptools and wheel first, and pass --no-build-isolation; or install its "
            "bindings and libs packages by name, from NVIDIA's index.",
        )
    if "not a supported wheel" in seen.text:
        return Reading(
            "The wheel is for another Python or platform.",
            "Take the one whose name has this Python's version (cp311 for 3.11) and this platform; "
            "'pip debug --verbose' lists what fits.",
        )
    if needed := re.search(r"requirement (\S{1,80}) \(from (tensorrt[^\s)]{0,40})", seen.text):
        return Reading(
            f"pip does not find {needed[1]}, which {needed[2]} needs.",
            "Let it search both PyPI and NVIDIA's index: give that with --extra-index-url, and not "
            "with -i. Otherwise that release has no wheel for this platform and Python.",
        )
    return Reading(
        "pip found no TensorRT wheel for this platform and Python, or could not fetch it.",
        "On a Jetson TensorRT comes with JetPack; on Windows before 10.0, install the wheel in its zip; "
        "macOS has none. "
        "Update pip and wheel, use a Python version that the release supports, and allow NVIDIA's "
        f"package index. {ENV}",
    )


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
        "install-failed",
        (
            "Failed building wheel for tensorrt",
            "Failed to build tensorrt",
            "Failed to build 'tensorrt",
            "No matching distribution found for <>tensorrt",
            "TensorRT does not currently build wheels for Tegra",
            "TensorRT currently only builds wheels for",
            "is only a placeholder project on PyPI",
            "is not a supported wheel on this platform",
            "Could not find a version that satisfies the requirement <>tensorrt",
            "Could not build wheels for tensorrt",
            "Failed building wheel for nvidia",
            "pip<>install<>tensorrt<> returned non-zero exit status",
            "Failed to build installable wheels for some pyproject.toml based projects (tensorrt",
        ),
        read=_not_installed,
        when=lambda line: (
            not re.search(r"build tensorrt (?!tensorrt|nvidia)\w|extra == ", line, re.IGNORECASE)
        ),
        stage=Stage.START,
    ),
    of_machine(
        "missing-tool",
        (
            "trtexec: command not found",
            "trtexec: not found",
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
        "install-failed-step",
        (
            "metadata-generation-failed",
            "subprocess-exited-with-error",
            "The build backend returned an error",
            "BackendUnavailable",
            "finished with status 'error'",
            "python setup.py egg_info did not run successfully",
        ),
        "pip could not build a package, and the log does not show which step failed.",
        "Update pip, setuptools and wheel, and try again with --no-cache-dir. See that the "
        f"release has a wheel for this Python. On a Jetson, use the TensorRT of JetPack. {ENV}",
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
        ),
        "apt cannot install a matching set of packages[[, because of {package}]]. It takes the "
        "newest of each, and TensorRT's need one exact version and its CUDA.",
        "Give the same =VERSION for every libnvinfer, libnvonnxparsers and tensorrt package, or "
        "pin the repository. CUDA must come from apt too; otherwise use the tar archive.",
        follows=("jetpack-conflict",),
        is_general=True,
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
        "no-wheel",
        (
            "Could not find a version that satisfies the requirement <name>",
            "No matching distribution found for <name>",
            "Failed building wheel for <name>",
            "Could not build wheels for <name>",
        ),
        "pip has no wheel[[ of {name}]] for this platform and Python, and cannot build one.",
        "Update pip, and choose a release that has a wheel for this Python; on a Jetson, take the one "
        "for that JetPack. To compile it, install cmake and the headers that the log asks for.",
        is_symptom=True,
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
        "no-wheel",
        (
            "Could not find a version that satisfies the requirement torch-tensorrt",
            "No matching distribution found for torch-tensorrt",
            "No matching distribution found for torch_tensorrt",
        ),
        "pip finds no such release of Torch-TensorRT for this platform and Python.",
        "Choose the one that goes with this PyTorch, and give pip PyTorch's index, or for an old one "
        "the project's page of releases (-f).",
        stage=Stage.START,
    ),
    of_machine(
        "package-conflict",
        (
            "Version <> for '<package>' was not found",
            "Unable to locate package <>nvinfer",
            "Unable to locate package <>tensorrt",
            "Package '<package>' has no installation candidate",
        ),
        "apt's repositories do not have that package[[ ({package})]] in that version.",
        "Add NVIDIA's repository for this system or JetPack, and run 'apt-get update'. Choose from "
        "what 'apt-cache madison' lists: each release exists for only some CUDAs, and its major "
        "version is in the package's name.",
        when=lambda line: not line.endswith(".deb"),
        is_general=True,
        stage=Stage.START,
    ),
    of_machine(
        "no-cuda-toolkit",
        ("Failed building wheel for pycuda", "Could not build wheels for pycuda"),
        "pycuda does not compile.",
        "Most often the CUDA toolkit is not found: install it, put its bin folder on PATH, and set "
        f"CUDA_HOME. Next, a C++ compiler or Python's headers are missing. {ENV}",
        is_symptom=True,
        stage=Stage.START,
    ),
    of_machine(
        "package-retired",
        ("THIS PROJECT '<name>' IS DEPRECATED",),
        "Something asks pip for {name}, a retired name that refuses to install.",
        "Install the package that the message names in its place. If TensorRT asks for it, use a "
        "later release, or tensorrt-cu12.",
        stage=Stage.START,
    ),
    of_config(
        "bad-path",
        ("Unable to locate package <>.deb",),
        "apt takes the name of a file for that of a package.",
        "Give it as a path, with ./ before it, or use 'dpkg -i'.",
        is_general=True,
        stage=Stage.START,
    ),
    of_machine(
        "jetpack-conflict",
        ("nvidia-jetpack : Depends: <package> (<>) but",),
        "apt cannot install JetPack's packages[[, because of {package}]].",
        "They need the very Ubuntu and L4T release that they were made for: check the system and "
        "NVIDIA's entry in apt's sources against it. 'apt-get install' on that package names what it lacks.",
        stage=Stage.START,
    ),
]
