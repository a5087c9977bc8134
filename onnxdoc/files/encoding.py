"""Turns bytes into text."""

from onnxdoc.errors import InputError

UNICODE = ["utf_8", "utf_16", "utf_32"]


def encoding_of(data: bytes, candidates: list[str]) -> str | None:
    """None if the data is not text in any of them."""
    from charset_normalizer import from_bytes  # not at the top, since most checks read no text

    # A log has more punctuation and control codes than the default threshold allows.
    matches = from_bytes(data, threshold=0.5, cp_isolation=candidates, preemptive_behaviour=False)
    # Short UTF-8 also reads well as Windows-1252, and is far likelier.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    return None if match is None else match.encoding


def text_of(data: bytes, name: str) -> str:
    if not (encoding := encoding_of(data, UNICODE)):
        raise InputError(f"{name} is not text in UTF-8 or UTF-16.")
    return data.decode(encoding).removeprefix("\ufeff")
