"""The installations of TensorRT, against each other and against the board."""

import re
from collections.abc import Iterator
from itertools import combinations

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.environment.host import size_of
from onnxdoc.environment.inventory import Inventory
from onnxdoc.environment.libraries import OFF_PATH
from onnxdoc.environment.releases import CLASSIC, EDITIONS, RTX, differ, numbers, unpacked
from onnxdoc.target.platforms import ALIASES
from onnxdoc.text import listing, shell_command

_FIRST_L4T_WITH_SERVER_BUILDS = (38,)


def is_installed(found: Inventory) -> Iterator[Finding]:
    if any(found.bindings_in_use(e) or found.outcome("module", e.module).version for e in EDITIONS):
        return
    copies = [each for edition in EDITIONS for each in found.copies(edition.library)]
    if other := next(iter(found.bindings), None):
        python = other.folder.parent.parent.name
        message = f"TensorRT's bindings are installed for the system's {python}, and not seen here."
        help = f"Make the environment with '{python} -m venv --system-site-packages'."
        yield Finding("no-bindings", Severity.WARNING, message, help, str(other.folder))
    elif copies:
        is_debian = any(owner.manager == "apt" for owner in copies[0].owners)
        help = (
            "Install python3-libnvinfer with apt, and let this environment see the system's packages."
            if is_debian or found.system.jetson
            else "Install the wheel of the same version; a tar or zip file has it in its python folder."
        )
        message = "TensorRT's libraries are here, but this Python has no bindings to build with."
        yield Finding("no-bindings", Severity.WARNING, message, help, str(copies[0].path))
    else:
        install = "apt install tensorrt" if found.system.jetson else "pip install tensorrt-rtx"
        message = "No TensorRT was found, so onnxdoc can check and fix models, but not build them."
        yield Finding("no-tensorrt", Severity.NOTE, message, f"To build, run '{install}'.")


def is_installed_once(found: Inventory) -> Iterator[Finding]:
    for edition in (CLASSIC, RTX):
        places = [
            (found.version_of(each), each.path.parent)
            for each in found.copies(edition.library)
            if each.via != OFF_PATH
        ]
        program = "trtexec" if edition == CLASSIC else "tensorrt_rtx"
        for path, is_on_path in found.programs.items():
            number = found.outcome("program", path).library_version
            if is_on_path and number and path.stem == program:
                places.append((unpacked(number), path))
        if any(differ(one, other) for (one, _), (other, _) in combinations(places, 2)):
            first = {version: place for version, place in reversed(places) if version}
            named = listing(f"{version} in {place}" for version, place in reversed(first.items()))
            help = (
                "An engine loads only in the version that built it. Remove one, or see that "
                "the same one builds and runs your engines."
            )
            message = f"There is more than one {edition.title}: {named}."
            yield Finding("two-tensorrts", Severity.WARNING, message, help)


def bindings_fit_libraries(found: Inventory) -> Iterator[Finding]:
    for edition in EDITIONS:
        if not (bindings := found.bindings_in_use(edition)):
            continue
        outcome = found.outcome("module", bindings.module)
        if outcome.library_version:
            version, path = unpacked(outcome.library_version), outcome.library or ""
        elif len(wheels := found.wheels_of(edition, "-libs")) == 1 and not outcome.version:
            version, path = wheels[0].version, str(wheels[0].folder)
        else:
            continue
        if differ(bindings.version, version):
            severity = Severity.ERROR if differ(bindings.version, version, 2) else Severity.WARNING
            message = (
                f"{edition.title}'s bindings are version {bindings.version}, "
                f"and the library that they get is {version}."
            )
            help = "Install both from one release, and take any other off the search path."
            values = {"bindings": bindings.version, "library": version}
            yield Finding("bindings-mismatch", severity, message, help, path, values=values)


def packages_agree(found: Inventory) -> Iterator[Finding]:
    for edition in EDITIONS:
        for part in ("-libs", "-bindings"):
            for one, other in combinations(found.wheels_of(edition, part), 2):
                if one.folder == other.folder:
                    names = sorted({each.name for each in found.wheels_of(edition)})
                    command = shell_command(["pip", "uninstall", *names])
                    message = f"{one} and {other} install the same files, and overwrite each other."
                    help = f"Run '{command}', and install one of them again."
                    yield Finding(
                        "wheels-overlap", Severity.WARNING, message, help, str(one.folder)
                    )
    pattern = re.compile(r"libnvinfer(-plugin)?\d+|libnvonnxparsers\d+|python3-libnvinfer")
    debian = [p for p in found.packages if p.manager == "apt" and pattern.fullmatch(p.name)]
    for one, other in combinations(debian, 2):
        if not differ(one.version, other.version, 1) and one.version != other.version:
            message = f"The Debian packages {one} and {other} are of different releases."
            help = (
                "Install every TensorRT package at one version, and pin them with 'apt-mark hold'."
            )
            yield Finding("packages-mismatch", Severity.WARNING, message, help)
            break


def is_complete(found: Inventory) -> Iterator[Finding]:
    """These two are loaded only when a model is built, so a successful import proves nothing."""
    for core in found.copies(CLASSIC.library):
        version = found.version_of(core)
        if core.via == OFF_PATH:
            continue
        near = [
            each.stem
            for each in found.libraries
            if (each.is_on_path or each.path.parent == core.path.parent)
            and not differ(each.version, version, 1)
        ]
        needed = ["nvonnxparser", *["nvinfer_builder_resource"] * (numbers(version) >= (8, 5))]
        if missing := [stem for stem in needed if not any(s.startswith(stem) for s in near)]:
            message = f"TensorRT {version} lacks {listing(missing)}, so it cannot build from ONNX."
            help = "Install the whole of TensorRT, or put its own folder on the search path, not copies."
            yield Finding("incomplete-tensorrt", Severity.WARNING, message, help, str(core.path))


def fits_the_jetson(found: Inventory) -> Iterator[Finding]:
    if not (jetson := found.system.jetson):
        return
    if wheels := found.wheels_of(CLASSIC, "-libs"):
        is_wrong = () < numbers(jetson.l4t) < _FIRST_L4T_WITH_SERVER_BUILDS
        names = sorted({p.name for p in found.wheels_of(CLASSIC) if p.folder == wheels[0].folder})
        help = (
            f"Run '{shell_command(['pip', 'uninstall', *names])}', and use JetPack's TensorRT "
            "from an environment made with --system-site-packages."
        )
        message = f"{wheels[0]} is a wheel for servers, and takes the place of JetPack's TensorRT."
        severity = Severity.ERROR if is_wrong else Severity.WARNING
        yield Finding("wheel-on-jetson", severity, message, help, str(wheels[0].folder))
    shipped = ALIASES.get(f"jetpack-{jetson.jetpack}", "").removeprefix("trt-")
    for library in found.copies(CLASSIC.library):
        if library.is_on_path and differ(shipped, version := found.version_of(library)):
            message = (
                f"JetPack {jetson.jetpack} comes with TensorRT {shipped}, but this is {version}."
            )
            help = "If it fails, use JetPack's own, or an image made for this JetPack."
            yield Finding("jetpack-mismatch", Severity.WARNING, message, help, str(library.path))


def is_not_shadowed(found: Inventory) -> Iterator[Finding]:
    for edition in EDITIONS:
        if (
            found.host.folder
            and size_of(script := found.host.folder / f"{edition.module}.py") is not None
        ):
            message = f"Scripts in this folder import {script.name} in place of {edition.title}."
            yield Finding("shadowed-module", Severity.WARNING, message, "Rename it.", str(script))


CHECKS = (
    is_installed, is_installed_once, bindings_fit_libraries, packages_agree, is_complete,
    fits_the_jetson, is_not_shadowed,
)  # fmt: skip
