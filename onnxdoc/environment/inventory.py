"""Everything that was found, before it is judged."""

import mmap
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnxdoc.environment.host import Host, entries, real, size_of, text_in
from onnxdoc.environment.libraries import (
    LIBRARY_NAME,
    Library,
    find_libraries,
    find_programs,
)
from onnxdoc.environment.packages import Package, installed_packages
from onnxdoc.environment.probing import Outcome, Request, run_probes
from onnxdoc.environment.releases import EDITIONS, Edition, numbers, unpacked
from onnxdoc.environment.system import System, read_system

REQUIRED_MODULES = ("numpy", "onnx", "onnxruntime")
_DRIVER: Request = ("driver",)
_NOT_PROBED = Outcome()
_ONNXRUNTIMES = re.compile(r"onnxruntime(-(gpu|directml|openvino|training|rocm|migraphx))?")


@dataclass(frozen=True)
class Bindings:
    edition: Edition
    module: str
    folder: Path
    version: str | None
    is_visible: bool
    """False for those of the system's Python, which this one does not search."""


@dataclass(frozen=True)
class Inventory:
    host: Host
    system: System
    packages: list[Package]
    libraries: list[Library]
    bindings: list[Bindings]
    programs: dict[Path, bool]
    outcomes: Mapping[Request, Outcome] = field(default_factory=dict)

    @property
    def driver(self) -> Outcome:
        return self.outcomes.get(_DRIVER, _NOT_PROBED)

    def outcome(self, kind: str, subject: object) -> Outcome:
        key = (kind, str(subject))
        return next(
            (each for asked, each in self.outcomes.items() if asked[:2] == key), _NOT_PROBED
        )

    def wheels(self, pattern: str | re.Pattern[str]) -> list[Package]:
        return [p for p in self.packages if p.manager == "pip" and re.fullmatch(pattern, p.name)]

    def wheels_of(self, edition: Edition, part: str = "(-libs|-bindings)?") -> list[Package]:
        return self.wheels(rf"{edition.module.replace('_', '-')}(-cu\d+)?{part}")

    @property
    def onnxruntimes(self) -> list[Package]:
        return self.wheels(_ONNXRUNTIMES)

    def bindings_in_use(self, edition: Edition) -> Bindings | None:
        return next((b for b in self.bindings if b.edition == edition and b.is_visible), None)

    def copies(self, stem: str) -> list[Library]:
        """Each sound file once, under the name that programs ask for."""
        sound = [each for each in self.libraries if each.stem == stem and not each.damage]
        first: dict[tuple[Path, tuple[int, ...]], Library] = {}
        for library in sound:
            key = (real(library.path).parent, numbers(library.version))
            if key not in first or first[key].path.suffix == ".so":
                first[key] = library
        return list(first.values())

    def version_of(self, library: Library) -> str | None:
        """What the library itself said, if it was loaded."""
        for request, outcome in self.outcomes.items():
            path = request[1] if request[0] == "library" else outcome.library
            if path and outcome.library_version and real(Path(path)) == real(library.path):
                return unpacked(outcome.library_version)
        return library.version

    def provider_needs(self) -> list[str]:
        """NVIDIA's libraries that onnxruntime's TensorRT provider names. Loading it would crash."""
        site = next((each.folder for each in self.onnxruntimes), None)
        files = entries(site, "onnxruntime/capi/*onnxruntime_providers_tensorrt.*") if site else []
        if not files or not size_of(files[0]):
            return []
        pattern = re.compile(rb"\0(?:" + LIBRARY_NAME.pattern.encode() + rb")(?=\0)")
        try:
            with (
                files[0].open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                names = [found[0][1:].decode() for found in pattern.finditer(data)]
        except OSError:
            return []
        return [name for name in dict.fromkeys(names) if re.search(r"\d", name)]


def survey(host: Host) -> Inventory:
    """Reads files, and runs nothing."""
    packages = installed_packages(host)
    libraries = list(find_libraries(host, packages))
    bindings, programs = list(_bindings(host)), find_programs(host, libraries)
    return Inventory(host, read_system(host, packages), packages, libraries, bindings, programs)


def probed(found: Inventory) -> Inventory:
    requests = [_DRIVER, *(("module", name) for name in REQUIRED_MODULES)]
    for edition in EDITIONS:
        bindings = found.bindings_in_use(edition)
        requests.append(
            ("module", bindings.module if bindings else edition.module, edition.library)
        )
        copies = found.copies(edition.library)
        requests += [("library", str(each.path)) for each in copies if each.is_on_path]
    requests += [("program", str(path)) for path in found.programs]
    return replace(found, outcomes=run_probes(found.host, requests))


def _bindings(host: Host) -> Iterator[Bindings]:
    system_sites = entries(host.root, "usr/lib/python3*/dist-packages")
    for edition in EDITIONS:
        for site in dict.fromkeys([*host.python_path, *system_sites]):
            # The wheels' `tensorrt` only re-exports `tensorrt_bindings`, which has the version.
            names = [edition.module, f"{edition.module}_bindings"]
            present = [name for name in names if size_of(site / name / "__init__.py") is not None]
            if present:
                source = text_in(site / present[-1] / "__init__.py")
                stated = re.search(r"""^__version__ = ["']([^"']+)""", source, re.MULTILINE)
                version = stated[1] if stated else None
                is_visible = site in host.python_path
                yield Bindings(edition, present[0], site / present[-1], version, is_visible)
