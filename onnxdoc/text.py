"""Small pieces of wording shared by messages."""

import difflib
import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], limit: int = 4) -> str:
    """Join as 'a, b and c', cutting a long list short."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def dims_text(shape: Iterable[object] | None) -> str:
    if shape is None:
        return "unknown shape"
    dims = ["?" if dim is None else str(dim) for dim in shape]
    return ("x" if all(len(dim) < 2 or dim.isdigit() for dim in dims) else " x ").join(
        dims
    ) or "scalar"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return ' (did you mean ...?)', or nothing when no choice is close."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" (did you mean '{close[0]}'?)" if close else ""


def first_line(error: object, limit: int = 300) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0] if len(lines[0]) <= limit else lines[0][: limit - 3] + "..."


def printable(text: str) -> str:
    """Escape control characters, so that names from a model cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shell_command(words: Sequence[str]) -> str:
    """Quoted, so that a name from a model or a log stays one word."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
