"""Rules that are one row of a table: a condition on a node, and the versions that it holds for."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from onnxdoc.analysis.dynamic import Answer
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.example import Example
from onnxdoc.diagnosis.finding import Fix, Severity
from onnxdoc.diagnosis.rewrite import Offer
from onnxdoc.diagnosis.rule import Findings, Rule
from onnxdoc.graph.index import Node
from onnxdoc.surgery.lowering import lowering_fix
from onnxdoc.target.catalog import CLASSIC_VERSIONS, TARGETS
from onnxdoc.target.target import first_versions, parse_version
from onnxdoc.target.versions import Versions


class _Row(Rule):
    is_misread: ClassVar[bool] = False
    versions: Versions

    def __init__(
        self,
        id: str,
        ops: str,
        versions: Versions,
        claim: str,
        when: Callable[[Node], object],
        example: str,
        fix: Offer | str = lowering_fix,
        fine: tuple[str, str] | None = None,
        *,
        opset: int = 17,
        severity: Severity = Severity.ERROR,
        source: str = "the importers and checkers of onnx-tensorrt",
        on_rtx: Callable[[Node], object] = bool,
        lifted_in: str = "rtx",
    ) -> None:
        """`claim` completes 'TensorRT ...', and {op} in it stands for the operator.

        `example` is 'inputs [<constants>] : body', whose outputs are y, y2 and y3. `fine` is a
        substitution that makes it acceptable; without one it is acceptable on `lifted_in`. `fix`
        may be advice in place of a repair. `on_rtx` is a further condition for TensorRT-RTX alone.
        """
        self.id, self.ops, self.versions, self.source = id, ops.split(), versions, source
        self._claim, self._when, self._on_rtx = claim, when, on_rtx
        self._fix, self._severity = fix, severity
        self._example, self._fine, self._opset, self._lifted_in = example, fine, opset, lifted_in
        if _RTX_LACKS.issuperset(self.ops):
            self.versions = replace(versions, rtx=False)
        elif TARGETS["rtx-1.4"] in versions and versions.inferred != "rtx":
            self.source = f"{source}; real TensorRT-RTX builds" if versions.since else "real builds"
        named = self.ops[0] if len(self.ops) == 1 else "an operator"
        self.__doc__ = f"TensorRT {claim.format(op=named)}."
        if len(self.ops) > 1:
            self.__doc__ += f"\n\nOperators: {', '.join(sorted(self.ops))}."

    def check(self, node: Node, context: Context) -> Findings:
        target = context.target
        is_imported = node.op in target.operators or node.op in target.plugins or "." in node.op
        holds = is_imported and self._when(node)
        if not holds or (target.is_rtx and not self._on_rtx(node)):
            return
        inferred = self.versions.are_inferred(target)
        caveat = " (inferred from other versions)" * inferred
        caveat += "; the shapes here could not be worked out" * (holds is Answer.MAYBE)
        is_doubtful = holds is Answer.MAYBE or self.versions.are_doubtful(target)
        fix: Fix | str
        if isinstance(self._fix, str):
            advice, fix = self._fix, "no rule rewrites this form"
        else:
            fix = self._fix(node, target)
            advice = "Avoid this form at export." if isinstance(fix, str) else "Run 'onnxdoc fix'."
        yield self.finding(
            Severity.WARNING if is_doubtful and self._severity == "error" else self._severity,
            node,
            f"{target.title} {self._claim.format(op=node.op)}{caveat}.",
            advice,
            fix,
            operator=node.op,
            inferred=inferred,
        )

    @cached_property
    def flagged(self) -> list[Example]:  # type: ignore[override]
        """On TensorRT-RTX, and at both ends of the classic range."""
        versions, used = self.versions, re.findall(r"= ([A-Z]\w+)", self._example)
        oldest = max(parse_version(first_versions().get(op, CLASSIC_VERSIONS[0])) for op in used)
        ends = dict.fromkeys([versions.since, versions.last_confirmed] if versions.since else [])
        targets = [f"trt-{each}" for each in ends if parse_version(each) >= oldest]
        rtx = [name for name in ("rtx", "rtx-1.4") if TARGETS[name] in versions][:1]
        targets = rtx * _RTX_LACKS.isdisjoint(used) + targets
        return [self._made(self._example, target) for target in targets]

    @cached_property
    def near_misses(self) -> list[Example]:  # type: ignore[override]
        if self._fine:
            return [self._made(self._example.replace(*self._fine), self.flagged[0].target)]
        return [self._made(self._example, self._lifted_in)]

    def _made(self, text: str, target: str) -> Example:
        head, body = re.split(r"\s:\s", text, maxsplit=1)
        inputs, bracket, constants = head.partition(" <")
        outputs = ", ".join(name for name in ("y", "y2", "y3") if re.search(rf"\b{name}\b", body))
        graph = f"g ({inputs}) => ({outputs}){bracket}{constants} {{ {body} }}"
        return Example(graph, target, self._opset, misread=self.is_misread)


_RTX_LACKS = set(first_versions()) - TARGETS["rtx"].operators


class Restriction(_Row):
    """A form of an operator that the target refuses."""


class Misread(_Row):
    """A form of an operator that the target builds, and computes differently."""

    is_misread = True


def updating(description: str, **attributes: Any) -> Offer:
    """A fix that only sets or removes attributes."""
    return lambda node, target: Fix.exact(description, lambda p: p.update(node, **attributes))
