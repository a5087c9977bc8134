"""Puts a message together again that was broken over lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from onnxdoc.logs.prefixes import is_prefixed
from onnxdoc.logs.wording import is_underline

# How a message starts: a time, a level, or the name of what reports it.
_START = re.compile(
    r"\[\d\d[/:-]\d|\[?\d{4}-\d\d-\d\d|\d+:\d\d:\d\d|[IWEF]\d{4} |&&&& |Traceback |\s*File \""
    r"|\[(?:[EFWIV!]|TRT|TensorRT|(?i:error|warn|warning|info))\]|(?:\*\* )?(?:ERROR|WARNING|INFO)\b"
    r"|(?:[\w.]{1,120}\.)?(?:[A-Z]\w{0,60})?(?:Error|Exception|Warning): |In node -?\d"
    r"|\[\d\] Assertion|I[A-Z]\w+::\w+: Error"
    r"|Killed|Segmentation fault|Aborted|terminate called|\s*what ?\(\)|Parameter check failed"
    r"|\S{1,200}:\d+:\d+: (?:fatal )?error|\S{1,200}:\d+: \w{1,40}Warning: "
)
# A function's name and its status, cut so that the rest looks like an exception.
_END_OF_A_NAME = re.compile(r"(?!KeyError)[A-Za-z]{0,60}Error: \d{1,3}(?: \(|$)")
_UNFINISHED = re.compile(
    r"(?:Error Code(?: \d+:[\w ]{0,25})?|condition:(?: \(?\w+\)?)?(?: [!=<>]=)?"
    r"|(?:[Ee]rror|Exception|initialization|Assertion failed|symbol|\(\w+\)):"
    r"|\.cc:\d+|but got false| [<>=]=| [<>])$"
)
_TAGGED = re.compile(r".{0,60}?(?:- (?:INFO|WARNING|ERROR) - |\[(?:[EWIV]|TRT|info|error)\] )")
_RULED = re.compile(r"\|.*\|$|[-+=*#~^_ ]+$")  # a table's rows are all of one length
_NO_DIGITS = str.maketrans("", "", "0123456789")
_MOST_TRIED = 8
_WIDTHS = range(40, 400)
_USUAL_WIDTHS = (80, 100, 120)
_NARROWEST = 70
_SAMPLE = 500
_MOST_LINES = 8
_LONGEST = 1000


# What a line says, and the weight of each part.
_Telling = Callable[[str], dict[str, int]]


def unwrap(lines: list[str], telling: _Telling) -> bool:
    """Join the lines that a terminal cut at its width, and leave empty ones so that numbers hold."""
    is_worth_trying = len(lines) <= _SAMPLE or _unwrapped(lines[:_SAMPLE], telling)
    return is_worth_trying and _unwrapped(lines, telling)


def _unwrapped(lines: list[str], telling: _Telling) -> bool:
    longest = max(map(len, lines), default=0)
    if longest not in _WIDTHS:
        return False
    # Copying drops a space at the end of a row, so every full row may be one short.
    widths = [width for width in (longest, longest + 1) if _is_width(lines, width, telling)]
    width = max(widths, key=lambda each: _gain(lines, each, telling), default=0)
    if not width:
        return False
    for head in _heads(lines, width):
        parts = _rows(lines, head, width)
        lines[head : head + len(parts)] = ["".join(parts), *[""] * (len(parts) - 1)]
    return True


def _heads(lines: Sequence[str], width: int) -> Iterator[int]:
    """The rows that reach the edge and have more after them."""
    for at in range(len(lines) - 1):
        line = lines[at]
        if len(line) >= width - 1 and _goes_on(line, lines[at + 1]) and not _RULED.match(line):
            yield at


def _rows(lines: Sequence[str], head: int, width: int) -> list[str]:
    parts = [lines[head]]
    for at in range(head + 1, min(head + _LONGEST, len(lines))):
        if len(parts[-1]) < width - 1 or not _goes_on(parts[-1], lines[at]):
            break
        parts[-1] = parts[-1].ljust(width)
        parts.append(lines[at])
    return parts


def _is_width(lines: Sequence[str], width: int, telling: _Telling) -> bool:
    """Any log has a longest line, so that alone proves nothing."""
    heads = list(islice(_heads(lines, width), _MOST_TRIED))
    cut = [at for at in heads if len(lines[at]) == width]
    full = {line for line in lines if len(line) == width}
    started = [at for at in cut if _starts(lines[at])]
    if started and len(full) > 1:
        return True
    if started and width in _USUAL_WIDTHS and not _ends(*lines[started[0] : started[0] + 2]):
        return True
    if width < _NARROWEST:
        return False
    if len({lines[at].translate(_NO_DIGITS) for at in cut}) > 2:
        return True
    return _gain(lines, width, telling) > 0


def _gain(lines: Sequence[str], width: int, telling: _Telling) -> int:
    """How much the joined lines say that none of their rows does."""
    gain = 0
    for head in islice(_heads(lines, width), _MOST_TRIED):
        rows = _rows(lines, head, width)[:_MOST_LINES]
        said = {key for row in rows for key in telling(row).items()}
        gain += sum(weight for _, weight in telling("".join(rows)).items() - said)
    return gain


def _ends(line: str, after: str) -> bool:
    return line.endswith(")") or (line.endswith(".") and not re.match(r"[\da-z]", after))


def _starts(line: str) -> bool:
    return bool(_START.match(line)) or is_prefixed(line)


def _goes_on(row: str, line: str) -> bool:
    is_cut_name = row[-1:].isalpha() and bool(_END_OF_A_NAME.match(line))
    return bool(line) and (is_cut_name or not _starts(line))


def following(lines: Sequence[str], at: int) -> list[str]:
    """The lines after this one that may be the rest of its message."""
    rest = []
    for number, line in enumerate(lines[at + 1 : at + _MOST_LINES], at + 1):
        if len(line) > _LONGEST or _starts(line) or _TAGGED.match(line) or is_quoted(lines, number):
            break
        rest.append(line)
    return rest


def is_quoted(lines: Sequence[str], at: int) -> bool:
    """Whether the line is code that the next one underlines."""
    return at + 1 < len(lines) and is_underline(lines[at + 1])


def joinings(parts: Sequence[str]) -> list[str]:
    """The message if it was broken between words, and if its longest lines were cut anywhere."""
    width = max(map(len, parts[:-1]))
    return [" ".join(parts), "".join(f"{each} " if len(each) < width else each for each in parts)]


def is_sentence_on(text: str, rest: str) -> bool:
    """A sentence goes on in lower case, or ends in a few words on a line of their own."""
    return rest[:1].islower() or (
        text[-1].isalpha() and rest.endswith(".") and rest.count(" ") < 3 and ".." not in rest
    )


def runs_on(text: str, rest: str) -> bool:
    """Whether a message is unfinished, so that `rest` is more of it."""
    if "] Error Code " in rest and "[" not in rest.partition("]")[0] and "[" not in text[-60:]:
        return False  # an error that lost its start in the copying
    if len(text) >= _NARROWEST and text[-1] not in ".!?)]'\"" and is_sentence_on(text, rest):
        return True
    if _UNFINISHED.search(text[-60:]):
        return True
    return text.count("(") > text.count(")") or text.count('"') % 2 == 1 or text.endswith("&&")
