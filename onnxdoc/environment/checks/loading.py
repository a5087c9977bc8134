"""Modules, libraries and programs that do not load, and where the missing piece is."""

import os
import re
from collections.abc import Iterator

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.environment.inventory import REQUIRED_MODULES, Inventory
from onnxdoc.environment.libraries import LOADER_CONFIG, OFF_PATH, WHEEL, Library, stem_of
from onnxdoc.environment.releases import EDITIONS
from onnxdoc.text import first_line, listing, shell_command

_MISSING = re.compile(r"([^\s:/]+): cannot open shared object|Could not find: (\S+\.dll)")
_PRODUCTS = {
    "nvdla": "JetPack's DLA compiler (nvidia-l4t-dla-compiler), which a container gets from its host",
    "cudnn": "cuDNN",
    "cu": "CUDA",
    "": "TensorRT",
}
_REMEDIES = {
    r"GLIBCXX_|CXXABI_": "The libstdc++ in use is too old. Upgrade it, with conda as libstdcxx-ng.",
    r"GLIBC_": "It was built for a newer system. Use an older release of it, or a newer system.",
    r"undefined symbol|procedure could not": (
        "It got a library of another version. Install both from one release, and take any other "
        "off the search path."
    ),
    r"ELF (class|header)|Exec format|not a valid Win32|file too short": (
        "The file is damaged, or was built for another processor. Install it again."
    ),
    r"multiarray|_ARRAY_API|numpy\.dtype size": (
        "It was built for another major version of NumPy. Upgrade it, or install 'numpy<2'."
    ),
    r"did not finish": "Try again, in case the disk was slow. If it still hangs, install it again.",
    r"DLL load failed|find a DLL|Could not find module": (
        "A DLL that it needs is missing. Put the folders of TensorRT and CUDA on PATH, and install "
        "Microsoft's Visual C++ runtime."
    ),
}


def things_load(found: Inventory) -> Iterator[Finding]:
    said: set[str] = set()
    for subject, path, error, severity, remedy in _failures(found):
        missing = _MISSING.search(error)
        if missing and (name := missing[1] or missing[2]):
            if name not in said:
                said.add(name)
                message = f"{subject}, because {name} is not found."
                help, values = _how_to_get(found, name), {"library": name}
                yield Finding("missing-library", severity, message, help, path, values=values)
        else:
            help = next(
                (text for sign, text in _REMEDIES.items() if re.search(sign, error)), remedy
            )
            reason = first_line(" ".join(error.split())).rstrip(".")
            yield Finding("load-fails", severity, f"{subject}: {reason}.", help, path)


def _failures(found: Inventory) -> Iterator[tuple[str, str, str, Severity, str]]:
    for edition in EDITIONS:
        bindings = found.bindings_in_use(edition)
        module = bindings.module if bindings else edition.module
        outcome = found.outcome("module", module)
        if outcome.error and (not outcome.is_absent or found.wheels_of(edition, "")):
            path = str(bindings.folder) if bindings else outcome.file or ""
            remedy = f"Uninstall every package of {edition.title}, and install it again."
            yield f"'import {module}' fails", path, outcome.error, Severity.ERROR, remedy
        for library in found.copies(edition.library):
            if error := found.outcome("library", library.path).error:
                # Python may have a sound one of its own, which other programs do not find.
                severity = Severity.WARNING if outcome.version else Severity.ERROR
                subject = f"{library.path.name} does not load"
                yield subject, str(library.path), error, severity, "Install it again."
    for name in REQUIRED_MODULES:
        if error := found.outcome("module", name).error:
            wheels = found.onnxruntimes if name == "onnxruntime" else []
            package = wheels[0].name if len(wheels) == 1 else name
            remedy = f"Run 'pip install --force-reinstall {package}'."
            yield f"'import {name}' fails", "", error, Severity.ERROR, remedy
    for program, is_on_path in found.programs.items():
        if is_on_path and (error := found.outcome("program", program).error):
            remedy = "Install it again, or take its folder off PATH."
            yield f"{program.name} does not start", str(program), error, Severity.ERROR, remedy


def _named(found: Inventory, name: str) -> list[Library]:
    same = [each for each in found.libraries if each.path.name.lower() == name.lower()]
    return [each for each in same if not each.damage]


def _product(stem: str) -> str:
    return next(text for start, text in _PRODUCTS.items() if stem.startswith(start))


def _how_to_get(found: Inventory, name: str) -> str:
    variable = found.host.library_variable
    for library in _named(found, name):
        if library.via == LOADER_CONFIG:
            return f"It is in {library.path.parent}. Run 'sudo ldconfig', whose cache is stale."
        return f"Add {library.path.parent}, which has it, to {variable}."
    if not (stem := stem_of(name)):
        return f"Install the package that has it, or add its folder to {variable}."
    if stem in ("cuda", "nvcuda"):
        return "It is part of NVIDIA's driver. Install that, or pass the GPU into the container."
    for edition in EDITIONS:
        if edition.library == stem and (wheels := found.wheels_of(edition, "-bindings")):
            wheel = f"{wheels[0].name.removesuffix('bindings')}libs=={wheels[0].version}"
            command = shell_command(["pip", "install", "--force-reinstall", wheel])
            return f"Run '{command}', or add the library's folder to {variable}."
    others = dict.fromkeys(each.path.name for each in found.copies(stem))
    instead = f" Only {listing(others)} is here, which does not stand in for it." if others else ""
    return f"Install {name} with {_product(stem)}, or add its folder to {variable}.{instead}"


def files_are_sound(found: Inventory) -> Iterator[Finding]:
    for library in found.libraries:
        # Programs ask for libx.so.1, and the linker for libx.so. A container runtime leaves
        # empty files under longer names, and they do no harm.
        suffixes = library.path.suffixes
        if library.via == OFF_PATH or len(suffixes) > 2 or not (damage := library.damage):
            continue
        is_needed = suffixes != [".so"] and not _named(found, library.path.name)
        is_needed &= library.stem not in ("cuda", "nvdla_compiler") or not found.system.is_container
        help = "Install its package again, or delete it if it is left from an old one."
        if found.system.is_container and damage == "an empty file":
            help = "It stands for a file of the host. Start the container with NVIDIA's runtime."
        severity = Severity.ERROR if is_needed else Severity.WARNING
        message = f"{library.path} is {damage}."
        yield Finding("broken-library", severity, message, help, str(library.path))


def search_path_exists(found: Inventory) -> Iterator[Finding]:
    for variable in dict.fromkeys([found.host.library_variable, "PATH"]):
        for entry in found.host.environ.get(variable, "").split(
            ";" if found.host.is_windows else ":"
        ):
            is_ours = re.search(r"\b(tensorrt-|cudnn)", entry, re.IGNORECASE)
            if is_ours and not os.path.isdir(entry.strip('"')):  # noqa: PTH112 (never raises)
                message = f"{variable} names {entry}, which is not a folder."
                help = "Correct the entry, or remove it. A '~' in quotes is not expanded."
                yield Finding("missing-folder", Severity.WARNING, message, help)


def providers_find_libraries(found: Inventory) -> Iterator[Finding]:
    missing: list[str] = []
    in_wheels: list[str] = []
    for name in found.provider_needs():
        copies = _named(found, name)
        if not any(each.is_on_path for each in copies):
            (in_wheels if any(each.via == WHEEL for each in copies) else missing).append(name)
    if missing:
        message = (
            f"onnxruntime's TensorRT provider lacks {listing(missing, 8)}, so a session "
            "falls back to another provider."
        )
        steps = [_how_to_get(found, name) for name in missing if _named(found, name)][:1]
        if absent := [name for name in missing if not _named(found, name)]:
            products = listing(dict.fromkeys(_product(stem_of(name) or "") for name in absent))
            steps.append(f"Install those versions of {products}, or another onnxruntime-gpu.")
        help = " ".join(steps)
        yield Finding(
            "provider-libraries", Severity.WARNING, message, help, values={"missing": missing}
        )
    if in_wheels:
        message = f"onnxruntime does not look for {listing(in_wheels, 8)} inside wheels."
        help = "Before making a session, import tensorrt and call onnxruntime.preload_dlls()."
        yield Finding("provider-libraries", Severity.NOTE, message, help)


CHECKS = (things_load, files_are_sound, search_path_exists, providers_find_libraries)
