"""What the first bytes of an engine say."""

import json
from contextlib import suppress
from dataclasses import dataclass

from onnxdoc.files import sniff

_VERSION = slice(24, 28)


@dataclass(frozen=True)
class EngineHeader:
    version: str | None
    is_rtx: bool
    prefix_bytes: int = 0
    """Ultralytics puts a length and a JSON object ahead of the engine."""
    exporter: str | None = None


def engine_header(head: bytes) -> EngineHeader | None:
    start, exporter = 0, None
    if head[4:5] == b"{":
        with suppress(ValueError, AttributeError, RecursionError):
            end = 4 + int.from_bytes(head[:4], "little")
            start, exporter = end, str(json.loads(head[4:end]).get("version", ""))[:40]
    plan = head[start:]
    if not (start or sniff.is_engine(plan)):
        return None
    # Only this layout is known, from trtexec's own reader.
    is_known = (
        plan[:4] in (b"ftrt", b"vtrt") and plan[4:8] == bytes(4) and len(plan) >= _VERSION.stop
    )
    version = ".".join(map(str, plan[_VERSION])) if is_known and plan[_VERSION.start] else None
    return EngineHeader(version, plan[:4] == b"vtrt", start, exporter)
