"""Puts a message together again that was broken over lines."""

import re
from collections.abc import Sequence

# How a message starts: a time, a level, or the name of what reports it.
_START = re.compile(
    r"\[\d\d[/:-]\d|\[?\d{4}-\d\d-\d\d|\d+:\d\d:\d\d|[IWEF]\d{4} |&&&& |Traceback |\s*File \""
    r"|\[(?:[EFWIV!]|TRT|TensorRT|(?i:error|warn|warning|info))\]|(?:\*\* )?(?:ERROR|WARNING|INFO)\b"
    r"|[\w.]{1,120}(?:Error|Exception|Warning): |In node -?\d|\[\d\] Assertion|I[A-Z]\w+::\w+: Error"
    r"|Killed|Segmentation fault|Aborted|terminate called|Parameter check failed"
    r"|\S{1,200}:\d+:\d+: (?:fatal )?error"
)
_UNFINISHED = re.compile(
    r"(?:Error Code(?: \d+:[\w ]{0,25})?|condition:(?: \(?\w+\)?)?(?: [!=<>]=)?"
    r"|(?:[Ee]rror|Exception|initialization|\(\w+\)):|\.cc:\d+|but got false)$"
)
_WIDTHS = range(40, 400)
_USUAL_WIDTHS = (80, 120)
_NARROWEST = 70
_SAMPLE = 500
_MOST_LINES = 8
_LONGEST = 1000


def unwrap(lines: list[str]) -> bool:
    """Join the lines that a terminal cut at its width, and leave empty ones so that numbers hold."""
    is_worth_trying = len(lines) <= _SAMPLE or _unwrapped(lines[:_SAMPLE])
    return is_worth_trying and _unwrapped(lines)


def _unwrapped(lines: list[str]) -> bool:
    width = max(map(len, lines), default=0)
    if width not in _WIDTHS:
        return False

    def is_cut(at: int) -> bool:
        return _goes_on(lines[at + 1]) and bool(_START.match(lines[at]))

    full = [at for at, line in enumerate(lines[:-1]) if len(line) == width]
    heads = list(filter(is_cut, full))
    if not heads:
        return False
    # Any log has a longest line, so one alone counts only at a terminal's usual width.
    is_alone = len({lines[at] for at in full}) < 2
    if is_alone and (width not in _USUAL_WIDTHS or lines[heads[0]].endswith((".", ")"))):
        return False
    for head in heads:
        parts = [lines[head]]
        for at in range(head + 1, min(head + _LONGEST, len(lines))):
            if len(parts[-1]) < width - 1 or not _goes_on(lines[at]):
                break
            parts[-1] = parts[-1].ljust(width)  # copying drops a space at the end
            parts.append(lines[at])
            lines[at] = ""
        lines[head] = "".join(parts)
    return True


def _goes_on(line: str) -> bool:
    return bool(line) and not _START.match(line)


def following(lines: Sequence[str], at: int) -> list[str]:
    """The lines after this one that may be the rest of its message."""
    rest = []
    for line in lines[at + 1 : at + _MOST_LINES]:
        if len(line) > _LONGEST or _START.match(line):
            break
        rest.append(line)
    return rest


def joinings(parts: Sequence[str]) -> list[str]:
    """The message if it was broken between words, and if its longest lines were cut anywhere."""
    width = max(map(len, parts[:-1]))
    return [" ".join(parts), "".join(f"{each} " if len(each) < width else each for each in parts)]


def runs_on(text: str, rest: str) -> bool:
    """Whether a message is unfinished, so that `rest` is more of it."""
    if len(text) >= _NARROWEST and text[-1] not in ".!?)]'\"" and rest[:1].islower():
        return True
    if _UNFINISHED.search(text[-60:]):
        return True
    return text.count("(") > text.count(")") or text.count('"') % 2 == 1 or text.endswith("&&")
