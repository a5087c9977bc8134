"""The names of targets, their aliases, and the choice of a default."""

import re
from dataclasses import replace

from onnxdoc.errors import InputError
from onnxdoc.target.installed import Installed, installed_builders
from onnxdoc.target.target import Target, Version, parse_version
from onnxdoc.text import suggestion

CLASSIC_VERSIONS = [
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
        *(Target(f"trt-{version}", parse_version(version)) for version in CLASSIC_VERSIONS),
        Target("trt-11", parse_version(CLASSIC_VERSIONS[-1])),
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

_PRODUCTS = {
    **dict.fromkeys(["", "trt", "tensorrt"], "trt"),
    **dict.fromkeys(["rtx", "trtrtx", "tensorrtrtx", "tensorrtforrtx"], "rtx"),
    **dict.fromkeys(["jp", "jetpack"], "jetpack"),
    **dict.fromkeys(["ds", "deepstream"], "deepstream"),
}
_VERSION = r"[0-9]{1,4}(?:\.[0-9]{1,4}){0,3}"
# Package managers add a revision, as in 8.5.2-1+cuda11.4 and 10.3.0.post1.
_TYPED = re.compile(
    rf"(?P<product>[a-z _-]{{0,40}}?)[\s:=_-]{{0,4}}(?:v?(?P<version>{_VERSION})"
    r"(?:\.x|\.post[0-9]+|(?:-[0-9]+)?\+\S+|-b[0-9]+| ?(?:ga|ea|dp))?)?"
)


def resolve_target(name: str | None) -> Target:
    """The named target, or else the installed TensorRT, or else the newest."""
    if name is None:
        if builders := installed_builders():
            return replace(nearest_target(builders[0]), origin=f"{builders[0].title} is installed")
        return replace(TARGETS["trt-11"], origin="the default: no TensorRT is installed")
    if isinstance(name, float):
        raise InputError("Give the target as text: as a number, 10.10 would be read as 10.1.")
    text = str(name).strip().lower()
    if text == "all":
        raise InputError("Only 'onnxdoc check --target all' takes every target at once.")
    key = _normalized(text)
    found = _closest_name(key)
    if found is None:
        hint = suggestion(key, [*TARGETS, *ALIASES])
        raise InputError(f"Unknown target '{name}'{hint}; 'onnxdoc targets' lists them.")
    if found in ALIASES:
        return replace(TARGETS[ALIASES[found]], origin=f"--target {key}")
    return replace(TARGETS[found], origin="--target")


def _normalized(text: str) -> str:
    """'TensorRT v8.5.2-1+cuda11.4' becomes 'trt-8.5.2', and 'JP 5.1' becomes 'jetpack-5.1'."""
    typed = _TYPED.fullmatch(text)
    product = typed and _PRODUCTS.get(re.sub(r"nvidia|[^a-z]", "", typed["product"]))
    if not typed or not product:
        return text
    version = typed["version"] or ""
    # TensorRT-RTX counts from 1, and no classic target is that old.
    product = "rtx" if not typed["product"] and version.startswith("1.") else product
    return f"{product}-{version}" if version else product


def _closest_name(key: str) -> str | None:
    """A bare major version means its latest release, and a patch release the last one listed."""
    if key in TARGETS or key in ALIASES:
        return key
    product, _, version = key.partition("-")
    if not re.fullmatch(_VERSION, version):
        return None
    wanted = _numbers(key)
    own = [name for name in (*TARGETS, *ALIASES) if name.startswith(f"{product}-")]
    series = [name for name in own if _numbers(name)[: len(wanted[:2])] == wanted[:2]]
    earlier = (name for name in series if len(wanted) == 1 or _numbers(name) <= wanted)
    return max(earlier, key=_numbers, default=None)


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, name.partition("-")[2].split(".")))


def nearest_target(builder: Installed) -> Target:
    return nearest_version(parse_version(builder.version), builder.is_rtx)


def nearest_version(version: Version, is_rtx: bool) -> Target:
    family = [target for target in TARGETS.values() if target.is_rtx == is_rtx]
    return next((target for target in reversed(family) if target.version <= version), family[0])


def aliases_of(target: Target) -> list[str]:
    return [alias for alias, name in ALIASES.items() if name == target.name]
