"""GLib's key files, as nvinfer reads them. Python's configparser differs on most of their syntax."""

import re
from collections.abc import Callable
from typing import Any

from onnxdoc.deployment.setting import Fault, Setting

SPACE = " \t\n\r\f"
_GROUP = re.compile(r"\[([^\]]*)\][ \t]*")
_KEY = re.compile(r"[^\[\]]*[^\[\] ](\[[\w.@-]*\])?")
_AS_IN_YAML = re.compile(r"([\w-]+)[ \t]*:[ \t]*(.*)")
_INTEGER = re.compile(rf"[{SPACE}\v]*([+-]?[0-9]+)(?:[{SPACE}].*)?", re.DOTALL)
DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER = re.compile(rf"[{SPACE}\v]*({DECIMAL}|[+-]?(?i:inf|infinity|nan))")
_HEXADECIMAL = re.compile(
    rf"[{SPACE}\v]*[+-]?0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(?:p[+-]?[0-9]{{1,2}})?", re.I
)
_ESCAPES = {"s": " ", "n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


def parse(text: str) -> tuple[Setting, list[Fault]]:
    """The groups, with values as text. GLib stops at the first fault; this reads on."""
    root, faults = Setting("", 1, "key file"), []
    groups: dict[str, Setting] = {}
    group = None
    for number, written in enumerate(re.split(r"\r?\n", text), start=1):
        line, here = written.lstrip(SPACE), Setting("", number, root.syntax, group)
        if not line or line[0] == "#":
            continue
        if line[0] == "[" and (header := _GROUP.match(line)):
            name = header[1]
            if name not in groups:
                groups[name] = root.add(name, number)
            group = groups[name]
            if header.end() < len(line):
                faults.append(
                    Fault(here, "text follows the group's name", f"Write [{name}] alone.")
                )
            elif not name or re.search(r"[\[\x00-\x1f\x7f]", name):
                faults.append(Fault(here, "the group's name is not valid", "Write [property]."))
            continue
        key, sign, value = line.partition("=")
        key = key.rstrip(SPACE)
        if not (sign and key):
            faults.append(_stray_line(line, here))
        elif group is None:
            reason = f"'{key}' comes before any group"
            faults.append(Fault(here, reason, "Start the file with [property]."))
        elif not _KEY.fullmatch(key):
            faults.append(Fault(here, f"'{key}' is not a valid key", "Leave the brackets out."))
        else:
            group.add(key, number, value.lstrip(SPACE))
    return root, faults


def _stray_line(line: str, here: Setting) -> Fault:
    if line.startswith((";", "//")):
        return Fault(here, "only '#' starts a comment", "Start the line with '#'.")
    if not (pair := _AS_IN_YAML.fullmatch(line)):
        advice = "Write key=value, or start the line with '#'."
        return Fault(here, "the line is no key=value, group or comment", advice)
    if here.parent is None or not pair[2]:
        advice = "Write [property] and key=value, or end the file's name in .yml, in lower case."
        return Fault(here, f"'{pair[1]}:' is YAML, and this is a key file", advice)
    setting = here.parent.add(pair[1], here.line, pair[2])
    return Fault(setting, f"'{pair[1]}' is followed by ':', not '='", expected=pair[2])


def integer(text: str) -> int:
    """Whatever follows a space is ignored."""
    if not (match := _INTEGER.fullmatch(text)):
        if re.match(rf"[{SPACE}]", text) and not re.match(rf"[{SPACE}\v]*[+-]?[0-9]", text):
            return 0  # as for a space or a comment after the final ';' of a list
        raise ValueError("it is not a whole number")
    if len(match[1].lstrip("+-0")) > 10 or not -(2**31) <= float(match[1]) < 2**31:
        raise ValueError("it is too large")
    return int(float(match[1]))


def number(text: str) -> float:
    if _HEXADECIMAL.fullmatch(text) and len(text) < 100:
        return float.fromhex(text)
    if not (match := _NUMBER.fullmatch(text)):
        is_followed = re.match(rf"{DECIMAL}[{SPACE}#]", text)
        raise ValueError(
            "nothing may follow a decimal number, not even a space or a comment"
            if is_followed
            else "it is not a decimal number"
        )
    return float(match[1])


def boolean(text: str) -> bool:
    if (word := text.rstrip(SPACE)) not in ("0", "1", "false", "true"):
        raise ValueError("a boolean is 0, 1, false or true, with nothing after it")
    return word in ("1", "true")


def string(text: str) -> str:
    return _pieces(text, None)[0]


def strings(text: str) -> list[str]:
    pieces = _pieces(text, ";")
    return pieces if pieces[-1] else pieces[:-1]


def _pieces(text: str, separator: str | None) -> list[str]:
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("it is not UTF-8")
    pieces: list[list[str]] = [[]]
    for part in re.findall(r"\\.?|;|[^\\;]+", text, re.DOTALL):
        if part == separator:
            pieces.append([])
        elif part[0] != "\\":
            pieces[-1].append(part)
        elif part[1:] in (*_ESCAPES, separator):
            pieces[-1].append(_ESCAPES.get(part[1:], ";"))
        else:
            raise ValueError(f"'{part}' is not an escape")
    return ["".join(each) for each in pieces]


def escaped(value: str, in_list: bool = False) -> str:
    """The text that is read as this string."""
    table = {ord(char): f"\\{letter}" for letter, char in _ESCAPES.items() if char != " "}
    text = value.translate(table | ({ord(";"): "\\;"} if in_list else {}))
    return re.sub(r"^ | $", r"\\s", text)


READERS: dict[str, Callable[[str], Any]] = {
    "integer": integer,
    "number": number,
    "boolean": boolean,
    "string": string,
    "strings": strings,
    "integers": lambda text: [*map(integer, strings(text))],
    "numbers": lambda text: [*map(number, strings(text))],
}
