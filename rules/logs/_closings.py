"""Reads a program's own closing line, which says what failed and not why."""

import re
from dataclasses import replace

from onnxdoc.kit import Reading
from onnxdoc.kit.logs import ErrorParts

from . import aftermath, engines, running
from ._advice import as_listed, without_names

_FAILS = re.compile(r"\b(?:fail\w*|unable|could ?n[o']t|can ?not|can't|error)\b")
_ENGINE = r"engine|\bplan\b|\.trt\b|(?:tensorrt|trt) model"
# What was being done, and to what. The first that fits is taken.
_DEEDS = {
    "parse-failed": (r"\bpars|\bload|\bimport", r"onnx|\bpars\w+ (?:the )?(?:model|network)"),
    "no-context": (r"\bcreat", r"execution ?context|(?:tensorrt|trt) context"),
    "start-failed": (r"\bcreat|\binit", r"\bbuilder\b|\bruntime\b|initiali[sz]e tensorrt(?:\.|$)"),
    "engine-not-loaded": (r"deserializ|\binit|\bload|\bread|\bopen(?!cv)", _ENGINE),
    "build-failed": (
        r"\bbuil[dt]|generat|\bconver|\bexport|\bserializ|\bcreat(?!or)",
        f"{_ENGINE}|tensorrt|\\btrt\\b|network",
    ),
    "run-failed": (
        r"\binference\b|\binfer(?= with|\W*$| fail)|\bexecut|enqueue|\brun",
        f"{_ENGINE}|infer|context|enqueue|\\btrt\\b",
    ),
}
# What failed is one of these, and not the engine.
_OF_A_PART = re.compile(
    r"\b(?:buffers?|images?|directory|labels?|constant|json|device|container)\b"
)
_GIVES_REASON = re.compile(
    r"fail\w*: (?:unexpected|invalid|unsupported|wrong|missing|expected) |: .* must "
)
_MOST_WORDS = 14  # a longer line gives a reason


def closing(id: str) -> Reading:
    return replace(
        as_listed(id, aftermath.SIGNATURES, engines.SIGNATURES, running.SIGNATURES), rules=()
    )


def from_closing(parts: ErrorParts) -> Reading | None:
    reason = parts.reason.removeprefix(parts.exception.rpartition(".")[2])
    words = without_names(reason).lower().replace("_", " ")
    if parts.code or parts.kind or parts.condition or len(words.split()) > _MOST_WORDS:
        return None
    if (
        re.search("import (?:module|name)", words)
        or _OF_A_PART.search(words)
        or _GIVES_REASON.search(words)
    ):
        return None
    fitting = (id for id, needs in _DEEDS.items() if all(re.search(n, words) for n in needs))
    id = next(fitting, None) if _FAILS.search(words) else None
    if id == "engine-not-loaded" and not re.search("deserializ|init|creat", words):
        reading = closing(id)
        return replace(
            reading,
            fault=None,
            help=f"Check first that the file is there and is not empty. {reading.help}",
        )
    return closing(id) if id else None
