"""Finds rules through the `onnxdoc.rules` entry point, and chooses among them."""

import importlib
import importlib.metadata
import pkgutil
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from onnxdoc.diagnosis.rewrite import Offer
from onnxdoc.diagnosis.rule import Rule
from onnxdoc.errors import InputError
from onnxdoc.target.target import Target
from onnxdoc.text import first_line, suggestion

if TYPE_CHECKING:
    from onnxdoc.diagnosis.signature import Clue, LogCheck, Signature

ENTRY_POINT = "onnxdoc.rules"

RuleIds: TypeAlias = str | Iterable[str] | None


@cache
def _sources(on_demand: bool = False) -> list[ModuleType | type[Rule]]:
    """An entry point names a Rule subclass, a module of them, or a package of such modules."""
    sources: list[ModuleType | type[Rule]] = []
    entries = importlib.metadata.entry_points(group=ENTRY_POINT)
    for entry in {entry.value: entry for entry in entries}.values():
        try:
            sources += _within(entry.load(), on_demand)
        except Exception as error:
            raise InputError(
                f"The rules in '{entry.value}' cannot be loaded: {first_line(error)}."
            ) from error
    return sources


def _within(root: ModuleType | type[Rule], on_demand: bool) -> Iterator[ModuleType | type[Rule]]:
    """Every public module. A package that sets `ON_DEMAND` is not imported for a check."""
    yield root
    is_on_demand = getattr(root, "ON_DEMAND", False)
    folders = getattr(root, "__path__", []) if on_demand or not is_on_demand else []
    names = {module.name for module in pkgutil.iter_modules(folders)}
    # pkgutil passes over a folder that has no __init__.py.
    names |= {file.parent.name for folder in folders for file in Path(folder).glob("*/*.py")}
    for name in sorted(name for name in names if name.isidentifier() and name[0] != "_"):
        for source in _within(importlib.import_module(f"{root.__name__}.{name}"), on_demand):
            if is_on_demand and any(_rules_in(source)):
                raise InputError(f"{source.__name__} holds a rule, and a check does not import it")
            yield source


@cache
def all_rules() -> dict[str, Rule]:
    """A module may also list ready-made rules in `RULES`."""
    rules: dict[str, Rule] = {}
    for found in (rule for source in _sources() for rule in _rules_in(source)):
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", found.id):
            raise InputError(f"The rule id '{found.id}' is not in kebab case.")
        if rules.setdefault(found.id, found) is not found:
            raise InputError(f"Two rules have the id '{found.id}'.")
    if not rules:
        raise InputError("No rules were found; install onnxdoc with pip to register them.")
    return dict(sorted(rules.items()))


def _rules_in(source: ModuleType | type[Rule]) -> Iterator[Rule]:
    if not isinstance(source, ModuleType):
        yield source()
        return
    for member in vars(source).values():
        is_rule = isinstance(member, type) and issubclass(member, Rule) and hasattr(member, "id")
        if is_rule and member.__module__ == source.__name__:
            yield member()
    for rule in getattr(source, "RULES", ()):
        if type(rule).__module__.startswith("onnxdoc."):  # a row of a table belongs to the table
            rule.__module__ = source.__name__
        yield rule


class LogKnowledge(NamedTuple):
    signatures: list["Signature"]
    checks: list["LogCheck"]
    clues: list["Clue"]


def log_knowledge() -> LogKnowledge:
    sources = list(_sources(on_demand=True))
    return LogKnowledge(
        [each for source in sources for each in getattr(source, "SIGNATURES", ())],
        [each for source in sources for each in getattr(source, "LOG_CHECKS", ())],
        [each for source in sources for each in getattr(source, "LOG_CLUES", ())],
    )


def trial_rewrites() -> list[Offer]:
    return [each for source in _sources(on_demand=True) for each in getattr(source, "TRIALS", ())]


def family_of(rule: Rule) -> str:
    """The folder that holds the rule."""
    return rule.__module__.split(".")[-2:][0]


@dataclass(frozen=True)
class Selection:
    rules: tuple[Rule, ...]
    named: frozenset[str] = frozenset()
    """The ids that `--select` spelled out. Their exact fixes apply even to notes."""
    ignored: frozenset[str] = frozenset()
    """The ids that `--ignore` spelled out or matched, as opposed to whole families."""

    @property
    def left_out(self) -> int:
        return len(all_rules()) - len(self.rules)

    def serving(self, requests: Collection[str], precision: str, target: Target) -> "Selection":
        """With the rules that serve the requests, so that none is dropped.

        A precision also describes the engine, so a rule for it can be ignored by its id.
        """
        rules = all_rules().values()
        served = {name for rule in rules for name in rule.serves}
        for name in sorted(set(requests) - served):
            raise InputError(f"No rule serves the request '{name}'{suggestion(name, served)}.")
        for name in requests:
            if not any(name in rule.serves and rule.applies(target) for rule in rules):
                raise InputError(f"--{name.replace('_', '-')} cannot be met on {target.title}.")
        converting = {rule.id for rule in rules if precision in rule.serves} - self.ignored
        ids = converting | {r.id for r in rules if r in self.rules or set(r.serves) & set(requests)}
        needed = (rule for rule in rules if rule.id in ids)
        return replace(self, rules=tuple(needed))


def select_rules(select: RuleIds = None, ignore: RuleIds = None) -> Selection:
    """Each word is an id, a pattern such as 'int64-*', a family, or 'all'."""
    rules = all_rules()
    wanted = _words(select)
    chosen = _matching(wanted or ["all"]) - _matching(_words(ignore))
    return Selection(
        tuple(rule for rule in rules.values() if rule.id in chosen),
        frozenset(wanted) & chosen,
        frozenset(i for i in rules if any(fnmatchcase(i, word) for word in _words(ignore))),
    )


def _words(ids: RuleIds) -> list[str]:
    entries = [ids] if isinstance(ids, str) else ids or []
    return [word for entry in entries for word in entry.replace(",", " ").split()]


def _matching(words: list[str]) -> set[str]:
    ids = set()
    for word in words:
        rules = all_rules().values()
        found = {r.id for r in rules if word in ("all", family_of(r)) or fnmatchcase(r.id, word)}
        if not found:
            raise unknown_rule(word)
        ids |= found
    return ids


def unknown_rule(word: str) -> InputError:
    hint = suggestion(word, all_rules())
    return InputError(f"Unknown rule '{word}'{hint}; 'onnxdoc rules' lists them.")
