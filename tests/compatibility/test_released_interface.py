"""Every name, argument, flag, rule and target that was released is still there.

`released.json` lists them. To add those of a new release, run this file as a script.
"""

import ast
import dataclasses
import enum
import inspect
import json
from pathlib import Path

import click
import pytest

import onnxdoc
from onnxdoc import kit
from onnxdoc.cli.commands import cli

RECORD = Path(__file__).with_name("released.json")
RELEASED = json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else {}
PLAIN = (type(None), bool, int, float, str)


def parameters(function):
    """Such as 'model', 'output=None', '*', 'build=True'. Other defaults are written '...'."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in words):
            words.append("*")
        word = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "") + each.name
        if each.default is not each.empty:
            word += f"={each.default!r}" if type(each.default) in PLAIN else "=..."
        words.append(word)
    return words


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("onnxdoc")


def members(owner):
    if inspect.ismodule(owner):
        statements = ast.parse(inspect.getsource(owner)).body
        imports = (
            each for top in statements for each in ast.walk(top) if isinstance(each, ast.alias)
        )
        return sorted(
            vars(owner).keys() - {each.asname or each.name.partition(".")[0] for each in imports}
        )
    fields = (
        [each.name for each in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    )
    return [*fields, *(name for base in owner.__mro__ if is_ours(base) for name in vars(base))]


def described(path, thing):
    """The path of each public name, with its parameters if it is called."""
    is_class = inspect.isclass(thing) and is_ours(thing)
    is_made = is_class and not issubclass(thing, enum.Enum | Exception)
    found = {path: " ".join(parameters(thing)) if is_made or inspect.isfunction(thing) else None}
    is_module = inspect.ismodule(thing) and thing.__name__.startswith("onnxdoc")
    for name in members(thing) if is_class or is_module else ():
        if not name.startswith("_"):
            found |= described(f"{path}.{name}", getattr(thing, name, None))
    return found


def interface():
    names = {}
    for root in (onnxdoc, kit):
        for name in root.__all__:
            names |= described(f"{root.__name__}.{name}", getattr(root, name))
    return {
        "names": names,
        "commands": {name: flags(command) for name, command in cli.commands.items()},
        "rules": {rule.id: rule.family for rule in onnxdoc.rules()},
        "targets": {
            name: target.name
            for target in onnxdoc.targets()
            for name in (target.name, *target.aliases)
        },
    }


def flags(command):
    options = [each for each in command.params if isinstance(each, click.Option)]
    return [
        word
        for each in options
        for flag in (*each.opts, *each.secondary_opts)
        for word in (flag, *(f"{flag}={choice}" for choice in getattr(each.type, "choices", ())))
    ]


def looked_up(path):
    thing = onnxdoc
    for name in path.split(".")[1:]:
        is_field = dataclasses.is_dataclass(thing) and name in thing.__dataclass_fields__
        thing = getattr(thing, name, None) if is_field else getattr(thing, name)
    return thing


def accepts(now, then):
    """Whether every call that fitted the old parameters fits the new, with the same defaults."""

    def split(words):
        end = next((at for at, word in enumerate(words) if word[0] == "*"), len(words))
        return words[:end], set(words[end:]) - {"*"}

    (positional, named), (old_positional, old_named) = split(now), split(then)
    added = {*positional, *named} - {*then}
    is_optional = all("=" in word or word[0] == "*" for word in added)
    in_order = positional[: len(old_positional)] == old_positional
    return is_optional and in_order and old_named <= {*positional, *named}


def test_names_and_their_parameters():
    broken = []
    for path, then in RELEASED["names"].items():
        try:
            thing = looked_up(path)
        except AttributeError:
            broken.append(path)
            continue
        if path == "onnxdoc.kit.Context":  # it takes any arguments; test_released_kit.py gives them
            continue
        if then is not None and not accepts(parameters(thing), then.split()):
            broken.append(f"{path}({' '.join(parameters(thing))})")
    assert broken == []


@pytest.mark.parametrize("command", RELEASED.get("commands", ()))
def test_flags(command):
    assert set(RELEASED["commands"][command]) <= set(flags(cli.commands[command]))


def test_rule_ids_and_families():
    assert RELEASED["rules"].items() <= {rule.id: rule.family for rule in onnxdoc.rules()}.items()


def test_targets_and_aliases():
    assert RELEASED["targets"].items() <= interface()["targets"].items()


if __name__ == "__main__":
    merged = {part: RELEASED.get(part, {}) | found for part, found in interface().items()}
    RECORD.write_text(json.dumps(merged, indent=0) + "\n", encoding="utf-8")
