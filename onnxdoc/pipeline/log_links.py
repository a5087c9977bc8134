"""Ties what a log says to a model's nodes and to the rules."""

import re
from dataclasses import replace
from pathlib import Path

from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.evidence import Status
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.index import Node
from onnxdoc.graph.profile import Profile, corners, shapes_text
from onnxdoc.pipeline.reading import open_model
from onnxdoc.results import ExplainResult
from onnxdoc.target.catalog import nearest_version
from onnxdoc.target.target import Target
from onnxdoc.text import listing, shell_command

# TensorRT names a fused layer after its nodes.
_JOINTS = re.compile(r" \+ | \|\| |\.\.\.|\{ForeignNode\[|\]\}|PWN\(|[(),] ?")


def linked(result: ExplainResult, model: ModelSource, fallback: Target | None) -> ExplainResult:
    """`fallback` is the target if the log gives no version."""
    logged = result.target
    target = fallback or nearest_version(logged.version, logged.is_rtx)
    index, target = open_model(model, target)
    names = {value.name for value in index.inputs}
    profile = {name: sizes for name, sizes in result.facts.profile.items() if name in names}
    precision = result.facts.precision if result.facts.precision in ("fp16", "int8") else "fp32"
    known = [
        each.detached()
        for each in diagnose(index, all_rules().values(), Context(target, profile, precision))
    ]
    findings, used = [], []
    for finding in result.findings:
        nodes = _nodes_named(finding, index)
        matches = _matches(finding, nodes, known)
        findings.append(_tied(finding, nodes, matches))
        used += matches
    if mismatch := _other_model(result, index):
        findings.append(mismatch)
    # What the build never reached would be its next failure.
    waiting = [each for each in known if each.severity is Severity.ERROR and each not in used]
    waiting = waiting if result.evidence.build.status is Status.FAILED else []
    serious = [each for each in result.findings if each.severity is not Severity.NOTE]
    flags = [flag for each in serious for flag in each.values.get("flags", ())]
    fixes = [each.fix for each in (*used, *waiting) if each.severity is Severity.ERROR]
    flags += [fix.flag for fix in fixes if fix and fix.flag]
    return replace(
        result,
        target=result.target if fallback is None else target,
        files=[*result.files, index.model.name],
        findings=findings + waiting,
        fix_command=_fix_command(index.model.path or Path("model.onnx"), target, profile, flags),
    )


def _nodes_named(finding: Finding, index: Index) -> list[Node]:
    words = {word for name in finding.nodes for word in (name, *_JOINTS.split(name))} - {""}
    output = finding.values.get("output")

    def is_named(node: Node) -> bool:
        return any(name == output or f"node_of_{name}" in words for name in node.proto.output)

    return [node for node in index.nodes if node.proto.name in words or is_named(node)]


def _matches(finding: Finding, nodes: list[Node], known: list[Finding]) -> list[Finding]:
    """Those of the rules that it points to, at its nodes if there are any; or else any at its nodes."""
    labels, op = {node.label for node in nodes}, finding.values.get("op")
    pointed = [each for each in known if each.rule in finding.values.get("rules", ())]
    here = [f for f in known if labels.intersection(f.nodes) and f.severity is not Severity.NOTE]
    same_op = [
        f for f in pointed if op and op in str(f.values.get("operator") or f.values.get("plugin"))
    ]
    unexplained = here if finding.severity is Severity.ERROR else []
    return [each for each in pointed if each in here] + same_op or pointed or unexplained


def _tied(finding: Finding, nodes: list[Node], matches: list[Finding]) -> Finding:
    labels = [*(node.label for node in nodes), *(name for each in matches for name in each.nodes)]
    finding = replace(finding, nodes=tuple(dict.fromkeys(labels)) or finding.nodes)
    if not matches:
        return finding
    first = matches[0]
    return replace(
        finding,
        help=f"In the model, the rule {first.rule} says: {first.message} {first.help}"
        if finding.rule == "unknown-error" or first.fix is None
        else finding.help,
        subgraph=first.subgraph,
        tensors=first.tensors,
        fix=first.fix,
        no_fix=first.no_fix,
        values={**finding.values, "rules": list(dict.fromkeys(each.rule for each in matches))},
    )


def _other_model(result: ExplainResult, index: Index) -> Finding | None:
    logged = set(result.facts.inputs) - {"input"}
    if not logged or not logged.isdisjoint(value.name for value in index.inputs):
        return None
    message = f"The log's inputs ({listing(sorted(logged))}) are not this model's."
    advice = "Give the model that the log was made with."
    return Finding("other-model", Severity.WARNING, message, advice, file=index.model.name)


def _fix_command(path: Path, target: Target, profile: Profile, flags: list[str]) -> str:
    fixed = path.with_suffix(".fixed.onnx")
    words = ["onnxdoc", "fix", str(path), "-o", str(fixed), "--target", target.name]
    for corner, sizes in corners(profile).items() if profile else ():
        words += [f"--{corner}-shapes", shapes_text(sizes)]
    return shell_command(
        [*words, *(word for flag in dict.fromkeys(flags) for word in flag.split(" ", 1))]
    )
