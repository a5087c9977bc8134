"""Triton's config.pbtxt. protobuf reads the values, and a second pass over its tokens finds their lines."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import text_format

from onnxdoc.deployment import triton_schema
from onnxdoc.deployment.setting import Fault, Setting, Word
from onnxdoc.text import first_line

_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|#.*""")
_OPENING, _CLOSING = ("{", "<"), ("}", ">")
_FORM = (
    "Write 'field: value', with quotes around a string and commas in a list, as in 'dims: [3, 8]'."
)


def parse(text: str) -> tuple[Setting, list[Fault]]:
    root, message = Setting("", 1, "pbtxt"), triton_schema.model_config()()
    code = _STRING_OR_COMMENT.sub('""', text)
    # Python's tokenizer takes any Unicode space, and that of C++ none.
    if stray := re.search(r"[^\t-\r -~]", code):
        at = Setting("", code.count("\n", 0, stray.start()) + 1, root.syntax)
        reason = f"the character U+{ord(stray[0]):04X} stands outside a string"
        return root, [Fault(at, reason, "Use plain spaces and straight quotes.")]
    try:
        text_format.Parse(text, message)
    except (text_format.ParseError, ValueError) as error:
        return root, [_refusal(error, text)]
    _Locator(text).read(message, root)
    return root, []


def _refusal(error: Exception, text: str) -> Fault:
    lines = text.rstrip().split("\n")
    is_placed = isinstance(error, text_format.ParseError)
    number = min((error.GetLine() if is_placed else None) or len(lines), len(lines))  # type: ignore[attr-defined]
    written = lines[number - 1]
    reason = re.sub(r"^\d+:\d+ : ", "", str(error)).removeprefix(f"'{written}': ")
    reason = first_line(reason.rpartition("': ")[2], 200).rstrip(".")
    column = (error.GetColumn() if is_placed else None) or len(written)  # type: ignore[attr-defined]
    keys = re.findall(r"\b([a-z_0-9]+)\s*:", written[:column][-200:])
    at = Setting(keys[-1] if keys else "", number, "pbtxt")
    if unknown := re.match(r'Message type "(\w+)" has no field named "(\w+)"', reason):
        at.key, fields = unknown[2], triton_schema.words().get(unknown[1], [])
        if close := difflib.get_close_matches(at.key, fields, 1):
            return Fault(at, f"there is no field '{at.key}'", f"Write '{close[0]}'.")
        return Fault(
            at, f"there is no field '{at.key}'", f"The fields here are {', '.join(fields)}."
        )
    if unknown := re.match(r'Enum type "(\w+)" has no value named (.*)', reason):
        names, word = triton_schema.words()[unknown[1]], unknown[2].strip("\"'").upper()
        close = difflib.get_close_matches(
            re.sub("FLOAT$", "FP32", word).replace("FLOAT", "FP"), names, 1, 0.5
        )
        advice = f"Give one of {', '.join(names)}."
        return Fault(
            at, f"{at.key} cannot be {unknown[2]}", advice, Word(close[0]) if close else None
        )
    if twice := re.search(r'should not have multiple "(?:\w+\.)?(\w+)" fields', reason):
        at.key = twice[1]
        return Fault(at, f"'{at.key}' is given twice", "Keep one of them.")
    return Fault(at, f"{at.key}: {reason}" if at.key else reason, _FORM)


class _Locator:
    """Walks a text that protobuf has accepted, beside the message that it made of it."""

    def __init__(self, text: str) -> None:
        self._line = 0
        self._tokens = text_format.Tokenizer(self._counted(text))

    def _counted(self, text: str) -> Iterator[str]:
        for line in text.split("\n"):
            self._line += 1
            yield line

    def read(self, message: Any, parent: Setting) -> None:
        tokens, seen = self._tokens, dict[str, int]()
        while not tokens.AtEnd() and tokens.token not in _CLOSING:
            line, name = self._line, tokens.ConsumeIdentifier()
            tokens.TryConsume(":")
            field, value = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
            if field.message_type is None or field.message_type.GetOptions().map_entry:
                self._skip_value()
                if not parent[name].is_set:
                    parent.add(name, line).value = _plain(field, value)
            else:
                is_list = tokens.TryConsume("[")
                while tokens.token in _OPENING:
                    child = parent.add(name, self._line if is_list else line)
                    at = seen[name] = seen.get(name, -1) + 1
                    tokens.NextToken()
                    self.read(value if hasattr(value, "DESCRIPTOR") else value[at], child)
                    tokens.NextToken()
                    if is_list:
                        tokens.TryConsume(",")
                if is_list:
                    tokens.NextToken()
            _ = tokens.TryConsume(",") or tokens.TryConsume(";")

    def _skip_value(self) -> None:
        tokens, depth = self._tokens, 0
        while not tokens.AtEnd():
            depth += (tokens.token in (*_OPENING, "[")) - (tokens.token in (*_CLOSING, "]"))
            tokens.NextToken()
            if not depth and not tokens.token.startswith(("'", '"')):  # neighbouring strings join
                return


def _plain(field: Any, value: Any) -> Any:
    if field.message_type:
        is_text = field.message_type.fields_by_name["value"].message_type is None
        return {
            key: each if is_text else getattr(each, "string_value", None)
            for key, each in value.items()
        }
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return Word(known.name if known else value)
    return value if isinstance(value, str | int | float) else list(value)
