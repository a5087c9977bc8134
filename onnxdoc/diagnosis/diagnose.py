"""Runs rules over a model, or over a server's config."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.diagnosis.rule import ConfigRule, Findings, Rule
from onnxdoc.errors import InputError
from onnxdoc.evidence import Rung, Status
from onnxdoc.graph.index import Node
from onnxdoc.graph.operators import required_inputs
from onnxdoc.target.target import Target
from onnxdoc.text import count, first_line

if TYPE_CHECKING:
    from onnxdoc.deployment.config import ServerConfig

_T = TypeVar("_T")
RULE_CRASHED = "rule-crashed"
_EXCERPT_LENGTH = 200


def diagnose(index: Index, rules: Iterable[Rule], context: Context) -> list[Finding]:
    """The findings, most severe first."""
    nodes_of = cache(partial(_whole_nodes, index))
    applying = (rule for rule in rules if rule.applies(context.target))
    found = (each for rule in applying for each in _run(rule, index, context, nodes_of))
    findings = [finding.in_file(index.model.name) for finding in found]
    return by_severity(findings)


def diagnose_config(
    config: "ServerConfig", rules: Iterable[Rule], context: Context
) -> list[Finding]:
    """The findings, most severe first and then by line."""
    findings = []
    unread = [fault.at for fault in config.value_faults if fault.at.value is None]
    for rule in rules:
        if not (isinstance(rule, ConfigRule) and rule.server == config.server):
            continue
        if not rule.applies(context.target) or not (config.is_readable or rule.reads_syntax):
            continue
        for finding in _guarded(rule, (), rule.check_config, config, context):
            # A value that could not be read is not also missing or wrong.
            if rule.reads_syntax or not any(at in unread for at in finding.subjects):
                is_unplaced = any(not at.is_set and not at.section for at in finding.subjects)
                shown = [n for n in finding.lines if n <= len(config.lines) and not is_unplaced]
                excerpt = tuple((n, config.lines[n - 1][:_EXCERPT_LENGTH]) for n in shown)
                findings.append(replace(finding, file=str(config.path), excerpt=excerpt))
    return by_severity(sorted(findings, key=lambda finding: finding.lines))


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def _whole_nodes(index: Index, op: str) -> list[Node]:
    """Rules may count on a node's required inputs; a missing one is a finding of its own."""
    nodes = index.by_op.get(op, ())
    required = required_inputs(op, index.opset) if nodes else {}
    return [n for n in nodes if all(map(n.optional_input, required)) and n.graph.is_parsed]


def _run(
    rule: Rule, index: Index, context: Context, nodes_of: Callable[[str], list[Node]]
) -> Iterator[Finding]:
    yield from _guarded(rule, (), rule.check_model, index, context)
    for op in sorted(rule.ops):
        for node in nodes_of(op):
            yield from _guarded(rule, (node,), rule.check, node, context)


def _guarded(
    rule: Rule,
    at: Sequence[Node],
    check: Callable[[_T, Context], Findings],
    subject: _T,
    context: Context,
) -> Iterator[Finding]:
    try:
        yield from check(subject, context)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # The rule may have been about to find a blocker, so this fails the run.
        crash = rule.error(
            at,
            f"The rule {rule.id} could not finish ({type(error).__name__}: {first_line(error)}).",
            "Unless the node is malformed this is a bug in the rule, so please report it.",
            "the check did not finish",
        )
        yield replace(crash, rule=RULE_CRASHED)


def static_rung(
    findings: Sequence[Finding], target: Target | None, rules_left_out: int = 0
) -> Rung:
    title = target.title if target else "the files' targets"
    errors = sum(each.severity is Severity.ERROR and each.rule != RULE_CRASHED for each in findings)
    partly = f" ({count(rules_left_out, 'rule')} switched off)" if rules_left_out else ""
    if errors:
        return Rung(Status.FAILED, f"{count(errors, 'error')} for {title}{partly}")
    if any(finding.rule == RULE_CRASHED for finding in findings):
        return Rung(Status.INCONCLUSIVE, "a rule could not finish")
    return Rung(Status.PASSED, f"no error for {title}{partly}")
