"""The names of targets, their aliases, and the choice of a default."""

import re
from dataclasses import replace

from onnxdoc.errors import InputError
from onnxdoc.target.installed import Installed, installed_builders
from onnxdoc.target.platforms import ALIASES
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
    *(f"11.{n}" for n in range(6)),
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

_VERSION = r"[0-9]{1,4}(?:\.[0-9]{1,4}){0,3}"
# Package managers add a revision, as in 8.5.2-1+cuda11.4 and 10.3.0.post1.
_TYPED = re.compile(
    rf"(?:nvcr\.io/nvidia/)?(?P<product>[a-z _-]{{0,40}}?)[\s:=_-]{{0,4}}(?:v?(?P<version>{_VERSION})"
    r"(?:\.x|\.post[0-9]+|(?:-[0-9]+)?\+\S+|-b[0-9]+|-py3| ?(?:ga|ea|dp))?"
    r"(?P<jetson>(?:[ _-]| on )jetson)?)?"
)
_PRODUCTS = {
    **dict.fromkeys(["", "trt", "tensorrt"], "trt"),
    **dict.fromkeys(["rtx", "trtrtx", "tensorrtrtx", "tensorrtforrtx"], "rtx"),
    **dict.fromkeys(["jp", "jetpack"], "jetpack"),
    **dict.fromkeys(["ds", "deepstream"], "deepstream"),
    **dict.fromkeys(["triton", "tritonserver"], "triton"),
}
_UNCONFIRMED = "; which TensorRT it holds is not confirmed, so give that version"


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
    known = _known_name(key)
    found = known or _newest_before(key)
    if found is None:
        hint = _UNCONFIRMED if _is_platform(key) else suggestion(key, [*TARGETS, *ALIASES])
        raise InputError(f"Unknown target '{name}'{hint}; 'onnxdoc targets' lists them.")
    origin = f"--target {key}" if found in ALIASES or not known else "--target"
    return replace(
        TARGETS[ALIASES.get(found, found)],
        origin=origin,
        stands_for=None if known else key,
        platform=found if found in ALIASES else None,
    )


def _normalized(text: str) -> str:
    """'TensorRT v8.5.2-1+cuda11.4' becomes 'trt-8.5.2', and 'JP 5.1' becomes 'jetpack-5.1'."""
    typed = _TYPED.fullmatch(text)
    product = typed and _PRODUCTS.get(re.sub(r"nvidia|[^a-z]", "", typed["product"]))
    if not typed or not product:
        return text
    version = typed["version"] or ""
    # TensorRT-RTX counts from 1, and no classic target is that old.
    product = "rtx" if not typed["product"] and version.startswith("1.") else product
    # NVIDIA's TensorRT container is tagged like Triton's of the same month.
    product = "triton" if product == "trt" and re.fullmatch(r"2\d\.\d\d", version) else product
    return f"{product}-{version}{'-jetson' * bool(typed['jetson'])}" if version else product


def _is_platform(key: str) -> bool:
    return re.fullmatch(rf"(?:deepstream|jetpack|triton)-{_VERSION}(?:-jetson)?", key) is not None


def _releases(key: str) -> list[str]:
    """The names of the key's product, if the key has a version."""
    pattern = re.sub(_VERSION, lambda _: _VERSION, re.sub(r"[^a-z0-9.-]", "", key), count=1)
    is_versioned = re.fullmatch(rf"[a-z]+-{_VERSION}(?:-jetson)?", key)
    return [name for name in (*TARGETS, *ALIASES) if is_versioned and re.fullmatch(pattern, name)]


def _known_name(key: str) -> str | None:
    """A bare major version means its latest release. A platform's patch release may hold another
    TensorRT, so only TensorRT's own are read as the release before them."""
    if key in TARGETS or key in ALIASES:
        return key
    if not (releases := _releases(key)):
        return None
    wanted = _numbers(key)
    if _is_platform(key) and any(wanted[2:]):
        return None
    series = [name for name in releases if _numbers(name)[: len(wanted[:2])] == wanted[:2]]
    earlier = (name for name in series if len(wanted) == 1 or _numbers(name) <= wanted)
    return max(earlier, key=_numbers, default=None)


def _newest_before(key: str) -> str | None:
    """For a version that is newer than any known. A container's month says nothing of its contents."""
    releases = [] if key.startswith("triton") else _releases(key)
    major = [name for name in releases if _numbers(name)[0] == _numbers(key)[0]]
    newest = max((key.startswith("trt") and major) or releases, key=_numbers, default=None)
    return newest if newest and _numbers(newest) < _numbers(key) else None


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, name.split("-")[1].split(".")))


def nearest_target(builder: Installed) -> Target:
    version = parse_version(builder.version)
    nearest = nearest_version(version, builder.is_rtx)
    return replace(nearest, stands_for=builder.title) if version > nearest.version else nearest


def nearest_version(version: Version, is_rtx: bool) -> Target:
    family = [target for target in TARGETS.values() if target.is_rtx == is_rtx]
    return next((target for target in reversed(family) if target.version <= version), family[0])


def aliases_of(target: Target) -> list[str]:
    return [alias for alias, name in ALIASES.items() if name == target.name]
