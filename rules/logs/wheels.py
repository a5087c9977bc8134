"""A package that pip or uv cannot install."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Stage

from ._advice import ENV, nearby, of_machine

_OF_ANOTHER = re.compile(
    r"build tensorrt (?!tensorrt|nvidia)\w|extra == |requirement (?!\S*(?: \(from )?tensorrt)",
    re.IGNORECASE,
)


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


def _no_wheel(seen: Sighting, log: Log) -> Reading:
    name = seen.fields.get("name", "")
    offered = re.search(r"\(from versions: (?:.*, )?(\d[^\s,)]{0,30})\)", seen.text)
    if offered:
        return Reading(
            f"The index has no {name} for this Python and platform; its latest is {offered[1]}.",
            "Drop the pin or take a version that is listed. Or add the index that has this one "
            "with --extra-index-url, such as NVIDIA's, or use a Python that it was made for.",
        )
    return Reading(
        f"pip has no wheel{f' of {name}' * bool(name)} for this platform and Python, and cannot build one.",
        "Update pip, and choose a release that has a wheel for this Python; on a Jetson, take the one "
        "for that JetPack. To compile it, install cmake and the headers that the log asks for.",
    )


SIGNATURES = [
    of_machine(
        "install-failed",
        (
            "Failed building wheel for tensorrt",
            "Failed to build tensorrt",
            "Failed to build 'tensorrt",
            "No matching distribution found for tensorrt",
            "No matching distribution found for nvidia-tensorrt",
            "TensorRT does not currently build wheels for Tegra",
            "TensorRT currently only builds wheels for",
            "is not a supported wheel on this platform",
            "Could not find a version that satisfies the requirement <>tensorrt",
            "Could not build wheels for tensorrt",
            "Failed building wheel for nvidia",
            "pip<>install<>tensorrt<> returned non-zero exit status",
            "Failed to build installable wheels for some pyproject.toml based projects (tensorrt",
        ),
        read=_not_installed,
        when=lambda line: not _OF_ANOTHER.search(line),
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
        "no-wheel",
        (
            "Could not find a version that satisfies the requirement <name>",
            "No matching distribution found for <name>",
            "Failed building wheel for <name>",
            "Could not build wheels for <name>",
        ),
        read=_no_wheel,
        is_symptom=True,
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
    of_machine(
        "install-failed",
        (
            "is only a placeholder project on PyPI",
            "This package is hosted on NVIDIA Python Package Index",
            "is a special placeholder package",
            "Didn't find wheel for",
            "This package can be installed as",
        ),
        "pip got only a placeholder, and not the real wheel of that package.",
        "Install it with --extra-index-url from the index or the page that the log names. If that "
        "was done, there is no wheel for this platform and Python: use a later release, another "
        "Python or a container. A Jetson has TensorRT from JetPack; on Windows before 10.0, its "
        "wheel is in the zip.",
        stage=Stage.START,
    ),
    of_machine(
        "install-failed",
        ("externally-managed-environment",),
        "This system does not let pip install into its own Python.",
        "Install into a virtual environment; on a Jetson, make it with --system-site-packages.",
        stage=Stage.START,
    ),
    Signature(
        "version-conflict",
        ("requires <wanted>, but you have <found...> which is incompatible",),
        "A package needs {wanted}, and {found} is installed.",
        "Install a version in that range, or a release of that package for this one.",
        Role.RISK,
    ),
    Signature(
        "index-unreachable",
        ("Retrying (Retry(<>after connection broken",),
        "pip cannot reach a package index.",
        "Check the network and the proxy, and remove an index that is gone from 'pip config "
        "list', such as the one that nvidia-pyindex adds.",
        Role.RISK,
    ),
]

LOG_CLUES = [
    nearby(
        "install-failed",
        r"for Tegra systems",
        "On a Jetson, do not install it: JetPack has it for the system's Python, so make the "
        "environment with --system-site-packages.",
    ),
    nearby(
        "install-failed",
        r"(?i)darwin|macosx|/Users/(?<!:/Users/)",
        "There is no TensorRT for macOS: leave it out, or use Linux or Windows.",
    ),
    nearby(
        "install-failed",
        r"nvidia[-_]ammo",
        "AMMO has become Model Optimizer: install nvidia-modelopt.",
    ),
    nearby(
        "missing-package",
        r"Getting requirements to build|Building wheels? for|Preparing metadata",
        "pip builds in an empty environment: update pip, install wheel and what is missing, and "
        "pass --no-build-isolation.",
    ),
    nearby(
        "install-failed no-wheel",
        r"after connection broken",
        "The index could not be reached: correct its address, or the proxy.",
    ),
    nearby(
        "install-failed no-wheel",
        r"invalid command 'bdist_wheel'",
        "Install wheel first.",
    ),
    nearby(
        "no-wheel",
        r"Protobuf compiler not found",
        "Install protobuf-compiler and libprotoc-dev.",
    ),
]
