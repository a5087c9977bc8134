"""NVIDIA's shared libraries and programs, on the search path and in their usual places."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onnxdoc.environment.host import Host, entries, real, size_of, text_in
from onnxdoc.environment.packages import Package, owns
from onnxdoc.environment.releases import dotted, numbers

WHEEL, LOADER_CONFIG, OFF_PATH = "wheel", "ld.so.conf", "not on the search path"
_STEMS = (
    r"nvinfer(?:_[a-z]+)*?(?:_sm\d+)?|nvonnxparser|tensorrt(?:_onnxparser)?_rtx|nvdla_compiler"
    r"|cudart|cublas(?:Lt)?|cudnn|cuda|nvcuda"
)
LIBRARY_NAME = re.compile(
    rf"lib({_STEMS})\.so((?:\.\d+)*)|({_STEMS})(?:64)?((?:_\d+)*)\.dll", re.IGNORECASE
)
_LINUX_SYSTEM = "usr/lib/*-linux-gnu lib/*-linux-gnu usr/lib64 usr/lib"
_LINUX_USUAL = """
    usr/local/cuda*/lib64 usr/lib/*-linux-gnu/nvidia usr/lib/*-linux-gnu/tegra
    opt/[Tt]ensor[Rr][Tt]*/lib usr/local/[Tt]ensor[Rr][Tt]*/lib usr/TensorRT*/lib
"""
_WINDOWS_USUAL = (
    "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*/bin",
    "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*/bin/x64",
    "Program Files/NVIDIA/CUDNN/v*/bin/*",
    "Program Files/TensorRT*/[bl]i[nb]",
    "TensorRT*/[bl]i[nb]",
)
_IN_WHEELS = "tensorrt*libs nvidia/*/lib nvidia/*/bin nvidia/*/bin/x86_64 torch/lib"
_FOLDERS = {"cudart": "(?:cuda-|CUDA/v)", "cudnn": "CUDNN/v"}
_PREFIXES = "CUDA_HOME CUDA_PATH CONDA_PREFIX TENSORRT_DIR TENSORRT_ROOT TRT_ROOT TRT_LIBPATH"


@dataclass(frozen=True)
class Library:
    path: Path
    stem: str
    version: str | None
    via: str
    """What makes programs find its folder: a variable, the system's settings, a wheel or nothing."""
    owners: tuple[Package, ...]
    """Two, where one package has overwritten another."""

    @property
    def is_on_path(self) -> bool:
        return self.via not in (WHEEL, OFF_PATH)

    @property
    def damage(self) -> str | None:
        size = size_of(self.path)
        return {None: "a link that leads to no file", 0: "an empty file"}.get(size)


def library_folders(host: Host) -> dict[Path, str]:
    """In the loader's order, and each only once, however many links lead to it."""
    variable = host.library_variable
    folders = [(folder, variable) for folder in host.folders_in(variable)]
    if host.is_windows:
        folders.insert(0, (host.root / "Windows/System32", "the system's folder"))
    else:
        for file in [*entries(host.root, "etc/ld.so.conf.d/*.conf"), host.root / "etc/ld.so.conf"]:
            listed = re.findall(r"^\s*/([^\s#\0]+)", text_in(file), re.MULTILINE)
            folders += [(host.root / folder, LOADER_CONFIG) for folder in listed]
        folders += _matching(host.root, _LINUX_SYSTEM.split(), "the system's folder")
    for site in host.python_path:
        folders += _matching(site, _IN_WHEELS.split(), WHEEL)
    usual = list(_WINDOWS_USUAL) if host.is_windows else _LINUX_USUAL.split()
    folders += _matching(host.root, usual, OFF_PATH)
    for home in host.folders_in("USERPROFILE" if host.is_windows else "HOME"):
        folders += _matching(home, ["TensorRT*/[bl]i[nb]"], OFF_PATH)
    for prefix in (each for name in _PREFIXES.split() for each in host.folders_in(name)):
        folders += [(prefix / below, OFF_PATH) for below in ("", "lib", "lib64", "bin")]
    first: dict[Path, tuple[Path, str]] = {}
    for folder, via in folders:
        first.setdefault(real(folder), (folder, via))
    return dict(first.values())


def _matching(folder: Path, patterns: list[str], via: str) -> list[tuple[Path, str]]:
    return [(each, via) for pattern in patterns for each in entries(folder, pattern)]


def stem_of(name: str) -> str | None:
    found = LIBRARY_NAME.fullmatch(name)
    return found and (found[1] or found[3]).lower()


def find_libraries(host: Host, packages: list[Package]) -> Iterator[Library]:
    for folder, via in library_folders(host).items():
        for path in entries(folder):
            if stem := stem_of(path.name):
                owners = _owners(path, host, packages)
                yield Library(path, stem, _version(path, stem, owners), via, owners)


def _owners(path: Path, host: Host, packages: list[Package]) -> tuple[Package, ...]:
    paths = {path, real(path)}
    return tuple(each for each in packages if any(owns(each, one, host) for one in paths))


def _version(path: Path, stem: str, owners: tuple[Package, ...]) -> str | None:
    """The fullest of what the file's name, its package and its folder say."""
    named = LIBRARY_NAME.fullmatch(real(path).name) or LIBRARY_NAME.fullmatch(path.name)
    assert named
    in_name = (named[2] or named[4] or "").replace("_", ".").lstrip(".")
    if stem in ("cuda", "nvcuda"):
        return in_name if in_name.count(".") and numbers(in_name) > (100,) else None
    if named[3] and stem == "cudart" and len(in_name) == 3:  # cudart64_110.dll
        in_name = in_name[:2]
    stated = [in_name]
    if len(owners) == 1 and owners[0].name != "torch":
        stated.append(owners[0].version)
    # Only the product's own folder counts: people copy TensorRT's DLLs into CUDA's.
    folder = _FOLDERS.get(stem, r"TensorRT(?:-RTX)?-")
    stated += re.findall(folder + r"(\d+\.[\d.]*\d)", real(path).parent.as_posix())[-1:]
    major = numbers(in_name)[:1]
    agreeing = [numbers(each) for each in stated if not major or numbers(each)[:1] == major]
    return dotted(max(agreeing, key=len)) or None


def find_programs(host: Host, libraries: list[Library]) -> dict[Path, bool]:
    """Each trtexec and tensorrt_rtx, and whether it is on PATH."""
    on_path = host.folders_in("PATH")
    beside = [each.path.parent.parent / "bin" for each in libraries if each.via != WHEEL]
    usual = [host.root / "usr/src/tensorrt/bin", host.root / "opt/tensorrt/bin"]
    first: dict[Path, tuple[Path, bool]] = {}
    for folder in dict.fromkeys([*on_path, *beside, *usual]):
        for name in ("trtexec", "tensorrt_rtx"):
            if size_of(path := folder / (name + ".exe" * host.is_windows)) is not None:
                first.setdefault(real(path), (path, folder in on_path))
    return dict(first.values())
