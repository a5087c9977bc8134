"""The lists of rules and targets, for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from onnxdoc.report.lines import Line

if TYPE_CHECKING:
    from onnxdoc import RuleInfo, TargetInfo


def rule_list_lines(rules: Sequence[RuleInfo]) -> Iterator[Line]:
    width = max(len(rule.id) for rule in rules) + 2
    for family, members in groupby(rules, key=lambda rule: rule.family):
        yield [(family, "bold")]
        for rule in members:
            yield [(f"  {rule.id:<{width}}", "cyan"), rule.summary]


def rule_lines(rule: RuleInfo) -> Iterator[Line]:
    yield from [[(rule.id, "bold cyan")], []]
    yield from ([line] for line in rule.explanation.splitlines())
    yield []
    yield [("Versions: ", "bold"), rule.versions]
    yield [("Source:   ", "bold"), rule.source]
    if rule.example:
        yield from [[], [("Example", "bold")]]
        yield from ([f"  {line}"] for line in rule.example.splitlines())


def target_lines(targets: Sequence[TargetInfo]) -> Iterator[Line]:
    yield [(f"{'target':<11}{'opset':<7}{'operators':<11}{'plugins':<9}also known as", "bold")]
    for target in targets:
        marks = ["(installed)"] * target.installed + ["(default)"] * target.is_default
        yield [
            (f"{target.name:<11}", "cyan"),
            f"{target.max_opset:<7}{target.operators:<11}{target.plugins:<9}",
            " ".join([*target.aliases, *marks]),
        ]
