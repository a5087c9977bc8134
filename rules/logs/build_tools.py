"""CMake, make and MSBuild, before or beside a compiler's own errors."""

from itertools import takewhile

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Stage, gist

from ._advice import ENV, of_config, of_machine

_MOST_LINES = 8
_NEXT = ("--", "CMake Error", "CMake Warning", "Call Stack")


def _cmake(seen: Sighting, log: Log) -> Reading:
    """Its reason is in the lines under the heading."""
    below = takewhile(lambda line: not line.startswith(_NEXT), seen.after[:_MOST_LINES])
    is_heading = "):" in seen.text
    reason = " ".join(" ".join(below).split()) if is_heading else ""
    return Reading(
        f"CMake failed: {gist(reason or seen.text)}.",
        "Act on those words. Check the paths to TensorRT and CUDA in CMakeLists.txt and CMake's "
        f"version, and configure in an empty folder. {ENV}",
        id="compile-failed",
    )


SIGNATURES = [
    Signature(
        "cmake-failed", ("CMake Error",), role=Role.CONSEQUENCE, read=_cmake, stage=Stage.START
    ),
    of_machine(
        "large-files-missing",
        (
            "file format not recognized; treating as linker script",
            "file SIZE requested of path that is not readable",
            "is truncated or incomplete",
        ),
        "A prebuilt library is missing, or is only a small text file: {gist}.",
        "In a Git checkout, run 'git lfs install' and 'git lfs pull', and see that this branch "
        "has the library for this platform. Unpack an archive on Linux, which keeps its links.",
        stage=Stage.START,
    ),
    of_machine(
        "missing-headers",
        ("does not contain a CMakeLists.txt file",),
        "A folder of the sources is empty.",
        "Run 'git submodule update --init --recursive'.",
        stage=Stage.START,
    ),
    of_machine(
        "old-cmake",
        ("or higher is required. You are running version <version>",),
        "CMake {version} is too old for this project.",
        "Install a later one, such as pip's cmake package.",
        stage=Stage.START,
    ),
    of_config(
        "no-makefile",
        ("No targets specified and no makefile found",),
        "make was run in a folder that has no Makefile.",
        "Run cmake on the project's root first, and make in its build folder; if cmake failed, "
        "read its errors.",
        stage=Stage.START,
    ),
    of_machine(
        "no-cuda-toolkit",
        ("No CUDA toolset found", "BuildCustomizations\\CUDA <>.props"),
        "Visual Studio lacks the integration of the CUDA version that the project asks for.",
        "Name the installed version in the .vcxproj. If it is that one, copy CUDA's "
        "MSBuildExtensions to Visual Studio's BuildCustomizations, or install CUDA again after "
        "it.",
        stage=Stage.START,
    ),
    of_config(
        "compile-failed",
        ("error D8021", "error: unrecognized command<>line option"),
        "The compiler was given an option of another compiler or processor: {gist}.",
        "Take it out of the build's flags, as GCC's -W options on Windows and -m64 on a Jetson.",
        stage=Stage.START,
    ),
    of_machine(
        "killed",
        ("Killed (program cc1plus)", "Killed signal terminated program"),
        "The compiler was killed, as happens when memory runs out.",
        "Compile with fewer jobs (-j1), or add swap.",
        stage=Stage.START,
    ),
]
