"""Gives nvinfer's settings their values, and works out what an unreadable one was meant to be."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from onnxdoc.deployment import key_file
from onnxdoc.deployment.nvinfer_keys import CLASS_KEYS, DEPRECATED, PROPERTY_KEYS
from onnxdoc.deployment.setting import Fault, Setting

Readers = Mapping[str, Callable[[str], Any]]
_TRUTHS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}


def read_values(root: Setting, readers: Readers) -> list[Fault]:
    faults = list(_read(root["property"], PROPERTY_KEYS, readers))
    properties = root["property"]
    # Only detectors read the groups of the classes.
    if properties.get("network-type", int(properties.get("is-classifier", 0))) in (0, 3):
        for group in root.children:
            if group.key.startswith("class-attrs-"):
                faults += _read(group, CLASS_KEYS, readers)
    return faults


def _read(group: Setting, kinds: Mapping[str, str], readers: Readers) -> Iterator[Fault]:
    is_yaml, last = group.syntax == "yaml", {each.key: each for each in group.children}
    for setting in group.children if is_yaml else last.values():
        kind = kinds.get(setting.key)
        is_replaced = setting.key != "threshold" and DEPRECATED.get(setting.key) in last
        if kind is None or (setting.key in DEPRECATED and (is_yaml or is_replaced)):
            continue
        if is_yaml and setting.key == "max-gpu-mem-per":
            kind = "number"
        try:
            setting.value = readers[kind](setting.text)
        except ValueError as error:
            setting.value = _meant(setting.text, kind)
            yield Fault(setting, str(error), "Give it a value of that form.", setting.value)


def _meant(text: str, kind: str) -> Any:
    text = text.partition("#")[0].strip().strip("\"'")
    if kind.startswith("string"):
        with suppress(ValueError):
            return key_file.READERS[kind](text.replace("\\", "/"))
        return None
    if not kind.endswith("s"):
        return _meant_number(text.rstrip(";,"), kind)
    # With a semicolon in the list, a comma is a decimal one.
    words = re.split(";" if ";" in text else r"[,x\s]+", text.strip("[]() ;"))
    items = [_meant_number(word.strip(), kind[:-1]) for word in words]
    return None if None in items else items


def _meant_number(text: str, kind: str) -> float | None:
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()] if kind == "boolean" else None
    above, slash, below = text.replace(",", ".").removesuffix("f").partition("/")
    with suppress(ValueError, ArithmeticError):
        value = float(above) / (float(below) if slash else 1)
        if kind == "number":
            return value
        is_whole = value.is_integer() and abs(value) < 2**31 and "," not in text
        return int(value) if is_whole and (kind == "integer" or value in (0, 1)) else None
    return None
