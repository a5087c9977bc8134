"""One TensorRT version and its abilities."""

import json
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

Version = tuple[int, ...]

# The highest opset that NVIDIA documents, by the first version to document it.
_MAX_OPSETS = {"7.2": 11, "8.0": 13, "8.4": 17, "10.0": 20, "10.15": 24}
# No TensorRT has these, for inputs or inside the network.
MISSING_TYPES = frozenset({"object", "uint32", "uint64"})


@cache
def parse_version(text: str) -> Version:
    return tuple(int(part) for part in text.split(".")[:2])


@cache
def _data(name: str) -> Any:
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text(encoding="utf-8"))


class PluginKey(NamedTuple):
    """What the registry finds a plugin by."""

    name: str
    version: str
    namespace: str = ""


class PluginAttribute(NamedTuple):
    kind: str
    """'int', 'float' or 'any'."""
    is_required: bool
    since: str


@dataclass(frozen=True)
class Plugin:
    """One version of a plugin in NVIDIA's stock library."""

    name: str
    version: str
    added: str
    deprecated: str | None
    removed: str | None
    checks_since: str | None = None
    """From this version on it refuses a node that lacks a required attribute."""
    attribute_text: str | None = None

    @cached_property
    def attributes(self) -> dict[str, PluginAttribute] | None:
        """Those that it advertises, if they are known. The parser drops any other."""
        if self.attribute_text is None:
            return None
        entries = (entry.split() for entry in self.attribute_text.split(",") if entry)
        return {
            name: PluginAttribute(
                kind, "required" in rest, next((w for w in rest if w != "required"), self.added)
            )
            for name, kind, *rest in entries
        }


@cache
def stock_plugins() -> dict[str, list[Plugin]]:
    plugins: dict[str, list[Plugin]] = {}
    for entry in _data("plugins")["plugins"]:
        plugins.setdefault(entry["name"], []).append(Plugin(*entry.values()))
    return plugins


@cache
def first_versions() -> dict[str, str]:
    """For each operator with an importer, the first classic version that has it."""
    tables = (_data("operators")["added_in"], _data("operators")["private_added_in"])
    return {op: version for table in tables for version, ops in table.items() for op in ops}


@dataclass(frozen=True)
class Target:
    name: str
    version: Version
    is_rtx: bool = False
    origin: str = ""
    """How this target was chosen, for the report."""
    libraries: tuple[Path, ...] = ()
    """The user's plugin libraries."""
    loaded: frozenset[PluginKey] = frozenset()
    """The plugins that those were seen to register."""
    assumed: frozenset[str] = frozenset()
    """The plugins that the user promises."""
    registered: frozenset[PluginKey] | None = None
    """The stock plugins in the installed TensorRT's registry, if it is the target and was asked."""
    stands_for: str | None = None
    """The version that was asked for, if that is newer than any known."""
    platform: str | None = field(default=None, compare=False)
    """The alias that named it, such as 'jetpack-6'."""

    def __str__(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        number = "11" if self.name == "trt-11" else ".".join(map(str, self.version))
        return f"TensorRT{'-RTX' if self.is_rtx else ''} {number}"

    def _since(self, version: str) -> bool:
        """Whether the parser is at least as new as this classic version's. That of RTX always is."""
        return self.is_rtx or self.version >= parse_version(version)

    @cached_property
    def operators(self) -> frozenset[str]:
        """The operators that have an importer. The parser matches them whatever their domain."""
        gaps = _data("operators")["rtx_lacks"].items() if self.is_rtx else ()
        lacking = {op for op, until in gaps if until is None or self.version < parse_version(until)}
        return (
            frozenset(op for op, first in first_versions().items() if self._since(first)) - lacking
        )

    @cached_property
    def plugins(self) -> dict[str, list[Plugin]]:
        """The stock plugins that this version registers. TensorRT-RTX has none."""
        available = {
            name: list(filter(self._has, versions)) for name, versions in stock_plugins().items()
        }
        return {name: found for name, found in available.items() if found}

    def _has(self, plugin: Plugin) -> bool:
        if self.registered is not None:
            return PluginKey(plugin.name, plugin.version) in self.registered
        is_current = self._since(plugin.added) and (
            not plugin.removed or not self._since(plugin.removed)
        )
        return is_current and not self.is_rtx

    @property
    def max_opset(self) -> int:
        return max(opset for version, opset in _MAX_OPSETS.items() if self._since(version))

    @property
    def has_int64(self) -> bool:
        return self._since("9.0")

    @property
    def has_uint8_io(self) -> bool:
        return self._since("8.5")

    @property
    def strongly_typed(self) -> bool:
        return self._since("11.0")

    @property
    def default_workspace_mib(self) -> int | None:
        """trtexec's default, where it is not all of the device's memory."""
        return 16 if not self._since("8.4") else None
