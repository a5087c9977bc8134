"""Ties what a log says to a model's nodes and to the rules."""

import re
from dataclasses import replace
from pathlib import Path

from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.diagnosis.log import Stage
from onnxdoc.diagnosis.signature import Fault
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
        findings.append(_tied(finding, nodes, matches, target))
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
    # A rewritten model does not cure a fault that lies elsewhere.
    is_elsewhere = bool(result.errors) and all(map(_lies_elsewhere, result.errors))
    command = _fix_command(index.model.path or Path("model.onnx"), target, profile, flags)
    return replace(
        result,
        target=result.target if fallback is None else target,
        files=[*result.files, index.model.name],
        findings=findings + waiting,
        fix_command=None if is_elsewhere and not (fixes or flags) else command,
    )


def _lies_elsewhere(finding: Finding) -> bool:
    return finding.values.get("fault") in (Fault.PROGRAM, Fault.MACHINE, Fault.ENGINE, Fault.CONFIG)


def _nodes_named(finding: Finding, index: Index) -> list[Node]:
    names = (*finding.nodes, finding.values.get("layer", ""))
    words = {word for name in names for word in (name, *_JOINTS.split(name))} - {""}
    output = finding.values.get("output")

    def is_named(node: Node) -> bool:
        return any(name == output or f"node_of_{name}" in words for name in node.proto.output)

    named = [node for node in index.nodes if node.proto.name in words or is_named(node)]
    # A node with no name is told by its operator, if there is no other.
    alike = [node for node in index.nodes if node.op == finding.values.get("op")]
    return named or alike * (len(alike) == 1 and not alike[0].proto.name)


def _matches(finding: Finding, nodes: list[Node], known: list[Finding]) -> list[Finding]:
    """The best evidence first: the rules that it points to at its nodes, then any error there."""
    labels, op = {node.label for node in nodes}, finding.values.get("op")
    pointed = [each for each in known if each.rule in finding.values.get("rules", ())]
    here = [f for f in known if labels.intersection(f.nodes) and f.severity is not Severity.NOTE]
    same_op = [
        f for f in pointed if op and op in str(f.values.get("operator") or f.values.get("plugin"))
    ]
    sure = [each for each in pointed if each in here] + same_op
    if sure or finding.severity is not Severity.ERROR or _lies_elsewhere(finding):
        return sure or pointed
    errors = [each for each in known if each.severity is Severity.ERROR]
    # Where the log names no fault, the first that would stop the build is the likely one.
    is_open = finding.values.get("fault") in (None, Fault.TENSORRT) or not finding.values.get(
        "is_known"
    )
    is_open = is_open and finding.values.get("stage") in (None, Stage.PARSE, Stage.BUILD)
    return [each for each in here if each in errors] or pointed or errors[:1] * is_open or here


def _tied(finding: Finding, nodes: list[Node], matches: list[Finding], target: Target) -> Finding:
    labels = [*(node.label for node in nodes), *(name for each in matches for name in each.nodes)]
    finding = replace(finding, nodes=tuple(dict.fromkeys(labels)) or finding.nodes)
    rules = list(dict.fromkeys(each.rule for each in matches))
    claimed = all_rules().get(finding.rule) if finding.severity is Severity.ERROR else None
    if not matches:
        if claimed is None or not claimed.applies(target):
            return finding
        doubt = (
            f"The model does not confirm this: the rule {claimed.id} finds nothing in it. See that "
            "it is the model of the log, with the same shapes."
        )
        values = {**finding.values, "confirmed": False}
        return replace(finding, help=f"{doubt} Otherwise: {finding.help}", values=values)
    first = matches[0]
    if claimed and claimed.id not in rules:
        finding = replace(finding, rule=first.rule, message=first.message, help=first.help)
    elif first.fix is None or (finding.severity is Severity.ERROR and not claimed):
        says = f"In the model, the rule {first.rule} says: {first.message} {first.help}"
        finding = replace(
            finding, help=f"{finding.help} {says}" if _lies_elsewhere(finding) else says
        )
    return replace(
        finding,
        subgraph=first.subgraph,
        tensors=first.tensors,
        fix=first.fix,
        no_fix=first.no_fix,
        values={**finding.values, "rules": rules, "confirmed": True},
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
