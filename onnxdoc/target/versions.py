"""The range of TensorRT versions that a claim holds for."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from onnxdoc.target.catalog import CLASSIC_VERSIONS
from onnxdoc.target.target import Target, parse_version

# The parsers whose source was read. Claims about the others are inferred.
_READ = ("7.2", "8.0", "8.2", "8.4", "8.5", "8.6", *(f"10.{n}" for n in range(11)), "11.0")
_OLDEST = CLASSIC_VERSIONS[0]


@dataclass(frozen=True)
class Versions:
    """Test a target with `target in versions`.

    A range is open at the top, so a new target inherits it. Give `before` only if the source
    shows where the fault ends.
    """

    RTX: ClassVar["Versions"]
    """TensorRT-RTX alone."""

    since: str | None = _OLDEST
    """The first classic version, or None if no classic version is affected."""
    before: str | None = None
    """The first classic version that is no longer affected."""
    rtx: bool | None = None
    """Whether TensorRT-RTX is affected. By default it is if the range is open."""
    rtx_before: str | None = None
    confirmed: str | None = None
    """The last classic version in whose source it was seen, if that is not the last one read."""
    inferred: Literal["classic", "rtx"] | None = None
    """The product for which there is neither a source nor a real build."""

    def __contains__(self, target: Target) -> bool:
        if target.is_rtx:
            is_lifted = self.rtx_before and target.version >= parse_version(self.rtx_before)
            return self._has_rtx and not is_lifted
        if self.since is None or (self.before and target.version >= parse_version(self.before)):
            return False
        return self.since == _OLDEST or target.version >= parse_version(self.since)

    @property
    def _has_rtx(self) -> bool:
        return self.before is None if self.rtx is None else self.rtx

    @property
    def last_confirmed(self) -> str:
        if self.confirmed or not self.before:
            return self.confirmed or _READ[-1]
        return [v for v in CLASSIC_VERSIONS if parse_version(v) < parse_version(self.before)][-1]

    def are_inferred(self, target: Target) -> bool:
        """Whether the claim rests on other versions than this one."""
        if target.is_rtx or self.inferred == "classic":
            return self.inferred == ("rtx" if target.is_rtx else "classic")
        known = map(parse_version, (*_READ, self.since or _OLDEST, self.last_confirmed))
        return target.version not in known or target.version > parse_version(self.last_confirmed)

    def are_doubtful(self, target: Target) -> bool:
        """Whether the fault ends somewhere between the last confirmed version and `before`."""
        is_closed = self.before is not None and not target.is_rtx
        return is_closed and target.version > parse_version(self.last_confirmed)

    def __str__(self) -> str:
        if self == Versions():
            return "all"
        parts = []
        if self.since and self.before:
            parts.append(" to ".join(dict.fromkeys([self.since, self.last_confirmed])))
            parts += [f"perhaps until {self.before} (a warning)"] * bool(self.confirmed)
        elif self.since:
            seen = f" (confirmed up to {self.confirmed})" if self.confirmed else ""
            parts.append(f"{self.since} and later{seen}")
        if self.inferred == "classic":
            parts[-1] += " (inferred)"
        if self._has_rtx:
            lifted = f" before {self.rtx_before}" if self.rtx_before else ""
            parts.append(f"TensorRT-RTX{lifted}{' (inferred)' * (self.inferred == 'rtx')}")
        return ", ".join(parts)


Versions.RTX = Versions(None)
