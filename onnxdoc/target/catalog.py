"""The names of targets, their aliases, and the choice of a default."""

from dataclasses import replace

from onnxdoc.errors import InputError
from onnxdoc.target.installed import Installed, installed_builders
from onnxdoc.target.target import Target, Version, parse_version
from onnxdoc.text import suggestion

_CLASSIC = [
    "7.2",
    "8.0",
    "8.2",
    "8.4",
    "8.5",
    "8.6",
    *(f"10.{n}" for n in range(17)),
    "11.0",
    "11.1",
]
_RTX = ["1.4", "1.5", "1.6", "1.7"]

TARGETS = {
    target.name: target
    for target in (
        *(Target(f"trt-{version}", parse_version(version)) for version in _CLASSIC),
        Target("trt-11", parse_version(_CLASSIC[-1])),
        *(Target(f"rtx-{version}", parse_version(version), is_rtx=True) for version in _RTX),
        Target("rtx", parse_version(_RTX[-1]), is_rtx=True),
    )
}

# JetPack: the recipes of github.com/OE4T/meta-tegra. DeepStream on x86: the README of
# github.com/marcoslucianops/DeepStream-Yolo. A bare major version means its latest release.
_PLATFORMS = {
    "trt-7.2": "deepstream-5.1",
    "trt-8.0": "jetpack-4.6 deepstream-6.0 deepstream-6.0.1",
    "trt-8.2": "jetpack-4 jetpack-4.6.1 jetpack-4.6.2 jetpack-4.6.4 jetpack-4.6.6 deepstream-6.1",
    "trt-8.4": "jetpack-5.0 jetpack-5.0.2 deepstream-6.1.1",
    "trt-8.5": "jetpack-5 jetpack-5.1 jetpack-5.1.2 jetpack-5.1.6 deepstream-6.2 deepstream-6.3",
    "trt-8.6": "jetpack-6.0 deepstream-6.4 deepstream-7.0",
    "trt-10.3": "jetpack-6 jetpack-6.1 jetpack-6.2 jetpack-6.2.1 jetpack-6.2.2 deepstream-7.1",
    "trt-10.13": "jetpack-7.0 jetpack-7.1",
    "trt-10.14": "deepstream-9.0",
    "trt-10.16": "jetpack-7 jetpack-7.2",
}
ALIASES = {alias: name for name, aliases in _PLATFORMS.items() for alias in aliases.split()}


def resolve_target(name: str | None) -> Target:
    """The named target, or else the installed TensorRT, or else the newest."""
    if name is None:
        if builders := installed_builders():
            return replace(nearest_target(builders[0]), origin=f"{builders[0].title} is installed")
        return replace(TARGETS["trt-11"], origin="the default: no TensorRT is installed")
    key = str(name).strip().lower()
    if key in ALIASES:
        return replace(TARGETS[ALIASES[key]], origin=f"--target {key}")
    # A full version, such as trt-8.5.2, means its minor release.
    for candidate in (key, ".".join(key.split(".")[:2])):
        if candidate in TARGETS:
            return replace(TARGETS[candidate], origin="--target")
    if key == "all":
        raise InputError("Only 'onnxdoc check --target all' takes every target at once.")
    known = [*TARGETS, *ALIASES]
    hint = suggestion(f"trt-{key}" if key[:1].isdigit() else key, known)
    raise InputError(f"Unknown target '{name}'{hint}; 'onnxdoc targets' lists them.")


def nearest_target(builder: Installed) -> Target:
    return nearest_version(parse_version(builder.version), builder.is_rtx)


def nearest_version(version: Version, is_rtx: bool) -> Target:
    family = [target for target in TARGETS.values() if target.is_rtx == is_rtx]
    return next((target for target in reversed(family) if target.version <= version), family[0])
