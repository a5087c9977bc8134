"""One key of a config, with its place in the file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Word(str):
    """A value that protobuf's text format writes with no quotes, such as TYPE_FP32."""


class Fault(NamedTuple):
    """Something that the server's own parser refuses or misreads."""

    at: Setting
    reason: str
    help: str = ""
    expected: Any = None


@dataclass(eq=False)
class Setting:
    """A key and its value, or a group or message and the settings in it."""

    key: str
    line: int
    syntax: str
    """'key file', 'yaml' or 'pbtxt'."""
    parent: Setting | None = field(default=None, repr=False)
    value: Any = None
    """As the server reads it. Where it cannot, what was plainly meant, or else None."""
    text: str = ""
    """The value as it is written. Only nvinfer's settings have it."""
    is_set: bool = True
    children: list[Setting] = field(default_factory=list, repr=False)

    def add(self, key: str, line: int, text: str = "") -> Setting:
        self.children.append(Setting(key, line, self.syntax, self, text=text))
        return self.children[-1]

    def all(self, key: str) -> list[Setting]:
        return [each for each in self.children if each.key == key]

    def __getitem__(self, key: str) -> Setting:
        """The last of that name. One that is not set stands on this setting's line."""
        found = self.all(key)
        return found[-1] if found else Setting(key, self.line, self.syntax, self, is_set=False)

    def get(self, key: str, default: Any = None) -> Any:
        value = self[key].value
        return default if value is None else value

    def walk(self) -> Iterator[Setting]:
        for child in self.children:
            yield child
            yield from child.walk()

    @property
    def section(self) -> str:
        """The group or the messages that hold it, such as 'property' or 'input.reshape'."""
        parent = self.parent
        return ".".join(filter(None, [parent.section, parent.key])) if parent else ""

    def spelled(self, value: Any) -> str:
        """The line that gives this key that value."""
        if self.syntax == "pbtxt":
            return f"{self.key}: {_in_pbtxt(value)}"
        items = value if isinstance(value, list | tuple) else [value]
        text = ";".join(str(int(each) if isinstance(each, bool) else each) for each in items)
        return f"{self.key}{': ' if self.syntax == 'yaml' else '='}{text}"

    def __str__(self) -> str:
        if self.value is None and not self.text:
            return self.key
        return self.spelled(self.text.strip() if self.syntax != "pbtxt" else self.value)


def _in_pbtxt(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_in_pbtxt, value))}]"
    return value if isinstance(value, Word) else json.dumps(value, ensure_ascii=False, default=str)
