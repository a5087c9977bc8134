"""The faults in a stock plugin's attributes."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from onnxdoc.kit import Node, Target, Versions

from ._settings import FULLY_KNOWN, LIMITS, Settings
from ._stock import Fault, plugin_of, setting

_FOR_THE_PARSER = ("plugin_namespace", "plugin_version", "tensorrt_plugin_shape_input_indices")
_UNKNOWABLE = "only the model's author knows the value"


def attribute_faults(node: Node, target: Target | None = None) -> Iterator[Fault]:
    """`target` is given where it runs the plugin itself, and so makes its own checks."""
    plugin, name = plugin_of(node), node.proto.op_type
    if (version := node.attr("plugin_version")) is not None and not isinstance(version, str):
        yield Fault(
            f"{name} has plugin_version as a number, which the parser reads as an empty string.",
            "Write it as a string.",
            setting(node, "write plugin_version as a string", plugin_version=f"{version:g}")
            if isinstance(version, int | float)
            else _UNKNOWABLE,
        )
    if plugin.attributes is None:
        return
    given = [each.name for each in node.proto.attribute if each.name not in _FOR_THE_PARSER]
    absent = [key for key in plugin.attributes if key not in given]
    for key in given:
        if key in plugin.attributes:
            yield from _type_faults(node, key, plugin.attributes[key].kind)
        elif meant := _meant(key, absent):
            absent.remove(meant)
            yield Fault(
                f"{name} has no attribute '{key}', so the parser drops it; it has '{meant}'.",
                "Correct the name.",
                setting(node, f"rename it to {meant}", **{key: None, meant: _plain(node, key)}),
                values={"attribute": key, "meant": meant},
            )
        else:
            message = f"{name} has no attribute '{key}', so the parser drops it."
            advice = "Check that nothing depends on it."
            yield Fault(message, advice, "it has no effect", False, {"attribute": key})
    for key in absent:
        is_checked = bool(
            target and plugin.checks_since and target in Versions(plugin.checks_since)
        )
        yield from _absence_faults(node, key, plugin.attributes[key].is_required, is_checked)
    yield from _value_faults(node)


def _meant(key: str, absent: list[str]) -> str | None:
    def bare(text: str) -> str:
        return text.lower().replace("_", "")

    spellings = {bare(each): each for each in absent}
    close = difflib.get_close_matches(bare(key), spellings, n=1, cutoff=0.85)
    return spellings[close[0]] if close else None


def _plain(node: Node, key: str) -> Any:
    values = Settings(node).each(key)
    return values if len(values) != 1 or isinstance(node.attr(key), list) else values[0]


def _type_faults(node: Node, key: str, kind: str) -> Iterator[Fault]:
    wanted, values = {"int": int, "float": float}.get(kind), Settings(node).each(key)
    if wanted is None or all(isinstance(each, wanted) for each in values):
        return
    fix: Any = "its value does not fit that type"
    with suppress(ValueError, TypeError, OverflowError):
        if all(wanted(float(each)) == float(each) for each in values):
            converted = [wanted(float(each)) for each in values]
            new = converted if isinstance(_plain(node, key), list) else converted[0]
            fix = setting(node, f"write {key} as {kind.upper()}", **{key: new})
    actual = "STRING" if isinstance(values[0], str | bytes) else type(values[0]).__name__.upper()
    yield Fault(
        f"{node.proto.op_type} wants {key} as {kind.upper()}, and the node has it as {actual}.",
        "The plugin refuses it or misreads its bits. In Python, write 0.0 for a float and 0 for an integer.",
        fix,
        values={"attribute": key},
    )


def _absence_faults(node: Node, key: str, is_required: bool, is_checked: bool) -> Iterator[Fault]:
    settings, name = Settings(node), node.proto.op_type
    if key in settings.defaults or not (is_required or name in FULLY_KNOWN):
        return
    if key in settings.usual:
        refused = is_required and is_checked
        yield Fault(
            f"{name} {'requires' if refused else 'has no default for'} {key}, which the node lacks.",
            f"Set it. It is usually {settings.usual[key]}, which is what a replacement takes it for.",
            _UNKNOWABLE,
            refused,
            {"attribute": key},
        )
    else:
        message = f"{name} requires {key}, which the node lacks."
        yield Fault(
            message, "Set it.", _UNKNOWABLE, is_checked or name in FULLY_KNOWN, {"attribute": key}
        )


def _value_faults(node: Node) -> Iterator[Fault]:
    settings = Settings(node)
    for key, words, holds in LIMITS.get(settings.family, ()):
        # An attribute that is absent or of the wrong type has been reported.
        with suppress(LookupError, TypeError, ValueError):
            if not isinstance(node.attr(key), str) and not holds(settings):
                value = _plain(node, key)
                message = f"{node.proto.op_type} needs {key} to be {words}, and it is {value}."
                yield Fault(
                    message, "Correct it.", _UNKNOWABLE, values={"attribute": key, key: value}
                )
