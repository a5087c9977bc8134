"""Takes off what a CI system, a container or a launcher put before every line."""

import re

_PREFIX = re.compile(
    r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?\]?"
    r"(?: std(?:out|err) [FP])?"
    r"|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \S{1,64} [^\s:]{1,64}:"  # the system's journal
    r"|[\w.-]{1,80} {1,40}\|"  # docker compose
    r"|#\d{1,4} \d{1,6}\.\d{1,3}"  # docker build
    r"|\[(?:[a-z][\w.]{0,60}-\d{1,3}|pod/[\w./-]{1,200})\]|\[rank\d{1,5}\]:"
    r"|\([\w.]{0,60} ?pid=\d{1,9}(?:, ip=[\d.]{7,15})?\)"
    r"|>"
)
_LARGEST = 500_000  # characters; a longer block would be read too slowly
_MOST_LAYERS = 3


def strip_prefixes(lines: list[str], size: int) -> bool:
    """Only if every line has one: otherwise it tells where a program's own messages begin."""
    layers = 0
    while size <= _LARGEST and layers < _MOST_LAYERS and _stripped(lines):
        layers += 1
    return layers > 0


def _stripped(lines: list[str]) -> bool:
    bare = []
    for line in lines:
        prefix = _PREFIX.match(line)
        if line and not (prefix and line[prefix.end() : prefix.end() + 1] in ("", " ")):
            return False
        bare.append(line[prefix.end() + 1 :] if prefix else line)
    is_changed = bare != lines
    lines[:] = bare
    return is_changed


def is_prefixed(line: str) -> bool:
    prefix = _PREFIX.match(line)
    return bool(prefix and line[prefix.end() : prefix.end() + 1] in ("", " "))
