"""Turns bytes into text."""

from onnxdoc.errors import InputError

# What Linux, PowerShell and Windows editors write. Latin-1 takes a log with stray bytes.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def encoding_of(data: bytes) -> str | None:
    """None if the data is not text."""
    from charset_normalizer import from_bytes  # not at the top, since most checks read no text

    # A log has more punctuation and control codes than the default threshold allows.
    matches = from_bytes(data, threshold=0.5, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    # Short UTF-8 also reads well as Windows-1252, and is far likelier.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    return None if match is None else match.encoding


def text_of(data: bytes, name: str) -> str:
    encoding = encoding_of(data)
    if encoding is None:
        raise InputError(f"{name} is not a text file.")
    return data.decode(encoding).removeprefix("\ufeff")
