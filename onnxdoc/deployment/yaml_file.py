"""nvinfer's YAML: PyYAML reads the structure, and values are converted as nvinfer's C++ does."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from onnxdoc import limits
from onnxdoc.deployment import key_file
from onnxdoc.deployment.setting import Fault, Setting
from onnxdoc.errors import InputError

_INDENT_OR_TAB = re.compile(r"^([ \t]*)(?=[^\s#])|\t", re.MULTILINE)
# Even on an empty line, as a value with no quotes might go on there.
_TAB_AFTER_A_VALUE = re.compile(r"^ +[\w-]+: +[^\s#\"'][^#\n]*\n(?: *\r?\n)*\t", re.MULTILINE)


def parse(text: str) -> tuple[Setting, list[Fault]]:
    root = Setting("", 1, "yaml")
    if tab := _TAB_AFTER_A_VALUE.search(text):
        at = Setting("", text.count("\n", 0, tab.end()) + 1, root.syntax)
        return root, [Fault(at, "the line starts with a tab", "Indent with spaces.")]
    # PyYAML refuses a tab after a key or a value, which YAML and yaml-cpp allow.
    text = _INDENT_OR_TAB.sub(lambda match: " " if match[1] is None else match[1], text)
    try:
        document = next(yaml.compose_all(text, yaml.SafeLoader), None)
    except (yaml.YAMLError, RecursionError) as error:
        return root, [_refusal(error, text)]
    faults, total = [], 0
    for name, members in _pairs(document):
        # yaml-cpp finds the first group of a name.
        if not re.match("property$|class", name.value) or root[name.value].is_set:
            continue
        group = root.add(name.value, name.start_mark.line + 1)
        total += 1 + len(_pairs(members))
        if total > limits.CONFIG_SETTINGS:  # aliases repeat a group at no cost
            raise InputError(f"it has more than {limits.CONFIG_SETTINGS:,} settings")
        if isinstance(members, yaml.ScalarNode) and members.value and name.value == "property":
            advice = "Write 'key: value', with a space after the colon."
            faults.append(Fault(group, "'property' holds text, not keys", advice))
        for key, value in _pairs(members):
            setting = group.add(key.value, key.start_mark.line + 1)
            if isinstance(value, yaml.ScalarNode):
                setting.text = value.value
                continue
            items = value.value[:100] if isinstance(value, yaml.SequenceNode) else []
            setting.text = ";".join(e.value for e in items if isinstance(e, yaml.ScalarNode))
            reason = f"'{key.value}' must be one value, and a list is one string joined by ';'"
            faults.append(
                Fault(setting, reason, "Put the value on its line.", setting.text or None)
            )
    return root, faults


def _pairs(node: yaml.Node | None) -> list[tuple[yaml.ScalarNode, yaml.Node]]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]


def _refusal(error: Exception, text: str) -> Fault:
    line, reason = 1, "it is nested too deeply"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        is_keyless = "simple key" in (error.context or "")
        mark = (error.context_mark if is_keyless else None) or error.problem_mark
        line, reason = mark.line + 1, str(error.problem)
    elif isinstance(error, yaml.reader.ReaderError):
        line, reason = text.count("\n", 0, error.position) + 1, "it holds a control character"
    advice = "Write 'key: value', indented with spaces under 'property:'."
    if re.search(r"^\[property\]", text, re.MULTILINE):
        advice = "This is a key file, so end its name in .txt."
    elif "\u00a0" in text:
        advice = "Replace each no-break space (U+00A0) with a plain one."
    return Fault(Setting("", line, "yaml"), f"it is not YAML ({reason})", advice)


def _integer(text: str) -> int:
    if not (match := re.fullmatch(r"([+-]?)(?:(0[0-7]*)|([1-9][0-9]*|0[xX][0-9a-fA-F]+)) *", text)):
        raise ValueError("it is not a whole number")
    value = int(match[1] + match[2], 8) if match[2] else int(match[1] + match[3][:20], 0)
    if not -(2**31) <= value < 2**32:
        raise ValueError("it is too large")
    return value


def _boolean(text: str) -> bool:
    if not re.fullmatch(r"[+-]?[0-9]+ *", text):
        raise ValueError("nvinfer reads a YAML boolean as a number, 0 or 1")
    return bool(float(text))


def _number(text: str) -> float:
    if not re.fullmatch(rf"{key_file.DECIMAL} *", text):
        raise ValueError("it is not a decimal number")
    return float(text)


def _leading(pattern: str, text: str) -> float:
    """As `std::stoi` and `std::stod`, which drop what follows. Here that must change nothing."""
    if not text.strip():
        raise ValueError("in YAML a final ';' adds an empty item")
    if not (match := re.fullmatch(rf"\s*({pattern})\s*", text)):
        raise ValueError(f"'{text}' is not one number, and only ';' divides a list")
    return float(match[1])


READERS: dict[str, Callable[[str], Any]] = {
    "integer": _integer,
    "number": _number,
    "boolean": _boolean,
    "string": str,
    "strings": lambda text: text.split(";"),
    "integers": lambda text: [
        int(_leading(r"[+-]?[0-9]{1,9}(?:\.0*)?", e)) for e in text.split(";")
    ],
    "numbers": lambda text: [_leading(key_file.DECIMAL, e.rstrip("f")) for e in text.split(";")],
}
