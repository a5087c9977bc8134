"""`onnxdoc rules` and `onnxdoc targets`."""

from dataclasses import dataclass

from onnxdoc.diagnosis.discovery import family_of
from onnxdoc.diagnosis.rule import Rule
from onnxdoc.target.catalog import TARGETS, aliases_of, resolve_target
from onnxdoc.target.installed import installed_builders


@dataclass(frozen=True)
class RuleInfo:
    id: str
    family: str
    summary: str
    explanation: str
    versions: str
    source: str
    example: str | None


@dataclass(frozen=True)
class TargetInfo:
    name: str
    title: str
    aliases: list[str]
    max_opset: int
    operators: int
    plugins: int
    installed: bool
    is_default: bool


def rules(id: str | None = None) -> list[RuleInfo]:
    """Every rule, or the one with this id."""
    # Imported here so that `targets` does not pay for onnx.
    from onnxdoc.diagnosis.discovery import all_rules, unknown_rule

    if id is not None and id not in all_rules():
        raise unknown_rule(id)
    found = [_rule_info(rule) for rule in all_rules().values() if id in (None, rule.id)]
    return sorted(found, key=lambda rule: rule.family)


def targets() -> list[TargetInfo]:
    """Every target, with its aliases."""
    builders, default = installed_builders(), resolve_target(None)
    return [
        TargetInfo(
            target.name,
            target.title,
            aliases_of(target),
            target.max_opset,
            len(target.operators),
            len(target.plugins),
            any(builder.matches(target) for builder in builders),
            target.name == default.name,
        )
        for target in TARGETS.values()
    ]


def _rule_info(rule: Rule) -> RuleInfo:
    text, example = rule.explanation, rule.flagged[0].source if rule.flagged else None
    summary, versions = text.splitlines()[0], str(rule.versions)
    return RuleInfo(rule.id, family_of(rule), summary, text, versions, rule.source, example)
