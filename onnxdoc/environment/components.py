"""The list of what is here, and where each comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onnxdoc.environment.host import real
from onnxdoc.environment.inventory import REQUIRED_MODULES, Inventory
from onnxdoc.environment.libraries import WHEEL, Library
from onnxdoc.environment.packages import owns
from onnxdoc.environment.releases import EDITIONS, Edition, dotted, unpacked


@dataclass(frozen=True)
class Component:
    name: str
    version: str | None = None
    source: str | None = None
    """Its package, or the variable or setting by which it is found."""
    path: str | None = None
    detail: str | None = None


def components(found: Inventory) -> Iterator[Component]:
    for edition in EDITIONS:
        yield from _tensorrt(found, edition)
    for path, is_on_path in found.programs.items():
        number = found.outcome("program", path).library_version
        source = _package_of(found, path) or ("PATH" if is_on_path else None)
        detail = None if is_on_path else "not on PATH"
        yield Component(path.stem, unpacked(number) if number else None, source, str(path), detail)
    for stem, name in (("cudart", "CUDA runtime"), ("cudnn", "cuDNN")):
        yield from (_library(name, each, each.version) for each in found.copies(stem))
    yield from _hardware(found)
    for name in REQUIRED_MODULES:
        outcome = found.outcome("module", name)
        if outcome.file and not outcome.error:
            file = Path(outcome.file)
            providers = [each.removesuffix("ExecutionProvider") for each in outcome.providers]
            detail = f"providers: {', '.join(providers)}" if providers else None
            yield Component(
                name, outcome.version, _package_of(found, file), str(file.parent), detail
            )


def _tensorrt(found: Inventory, edition: Edition) -> Iterator[Component]:
    in_use = found.bindings_in_use(edition)
    outcome = found.outcome("module", in_use.module if in_use else edition.module)
    name = f"{edition.title} bindings"
    if not in_use and outcome.version:  # as from an editable install
        yield Component(name, outcome.version, None, outcome.file)
    for bindings in (each for each in found.bindings if each.edition == edition):
        hidden = "hidden by the above" if bindings.is_visible else "of another Python"
        detail = None if bindings is in_use else hidden
        source = _package_of(found, bindings.folder / "__init__.py")
        yield Component(name, bindings.version, source, str(bindings.folder), detail)
    loaded = real(Path(outcome.library)) if outcome.library else None
    copies = found.copies(edition.library)
    for library in copies:
        detail = "loaded by the bindings" if real(library.path) == loaded else None
        yield _library(edition.title, library, found.version_of(library), detail)
    if loaded and loaded not in [real(each.path) for each in copies]:
        version = unpacked(outcome.library_version) if outcome.library_version else None
        yield Component(edition.title, version, None, str(loaded), "loaded by the bindings")


def _library(
    name: str, library: Library, version: str | None, detail: str | None = None
) -> Component:
    owners = " and ".join(f"{each.manager}: {each.name}" for each in library.owners)
    via = None if owners and library.via == WHEEL else library.via
    return Component(
        name, version, ", ".join(filter(None, [owners, via])), str(library.path), detail
    )


def _package_of(found: Inventory, path: Path) -> str | None:
    owners = [each for each in found.packages if owns(each, path, found.host)]
    return " and ".join(f"{each.manager}: {each.name}" for each in owners) or None


def _hardware(found: Inventory) -> Iterator[Component]:
    driver, system = found.driver, found.system
    if driver.file:
        version = driver.version or driver_library_version(found)
        detail = f"for CUDA up to {dotted(tuple(driver.cuda))}" if driver.cuda else "not usable"
        yield Component(
            "driver", version, _package_of(found, Path(driver.file)), driver.file, detail
        )
    if system.kernel_driver:
        yield Component("kernel module", system.kernel_driver, "/proc/driver/nvidia/version")
    for gpu in driver.gpus:
        facts = f"compute capability {dotted(gpu.capability)}, {gpu.memory / 2**30:.1f} GiB"
        yield Component("GPU", None, "the driver", None, f"{gpu.name}, {facts}")
    if jetson := system.jetson:
        detail = ", ".join(filter(None, [jetson.board, jetson.l4t and f"L4T {jetson.l4t}"]))
        yield Component("JetPack", jetson.jetpack, jetson.source, None, detail)


def driver_library_version(found: Inventory) -> str | None:
    loaded = real(Path(found.driver.file)) if found.driver.file else None
    return next((each.version for each in found.libraries if real(each.path) == loaded), None)
