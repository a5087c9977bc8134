"""Rules that are one row of a table: a condition on a node, and the versions that it holds for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Node,
    Patch,
    Rule,
    Severity,
    Target,
    Value,
    first_versions,
    parse_version,
    protos,
)

from ._lowering import lowering_fix

Offer = Callable[[Node, Target], Fix | str]

# The parsers whose source was read. Those between and after them are inferred.
_READ = ("7.2", "8.0", "8.2", "8.4", "8.5", "8.6", "10.0", "10.1", "11.0")
PARSER = "the importers and checkers of onnx-tensorrt"
TABLES = "the operator tables of onnx-tensorrt"
HEADERS = "NvInfer.h"


@dataclass(frozen=True)
class Versions:
    """'8.5-11.0' is a closed range. With a '+' it was last confirmed there, but not lifted."""

    classic: str
    rtx: bool | Literal["inferred"]
    """What real builds show. A misread cannot always be seen without a GPU."""
    rtx_lifted: str | None = None

    @cached_property
    def bounds(self) -> tuple[str, str]:
        first, _, last = self.classic.rstrip("+").partition("-")
        return first, last or first

    def cover(self, target: Target) -> bool:
        if target.is_rtx:
            return bool(self.rtx) and (not self.rtx_lifted or target.rtx_before(self.rtx_lifted))
        if not self.classic or target.before(self.bounds[0]):
            return False
        if target.version <= parse_version(self.bounds[1]):
            return True
        # What TensorRT-RTX accepts was lifted by 11, whose parser it shares.
        return self.classic.endswith("+") and (bool(self.rtx) or target.before("11.0"))

    def are_inferred(self, target: Target) -> bool:
        if target.is_rtx:
            return self.rtx == "inferred"
        known = target.version in map(parse_version, (*_READ, *self.bounds))
        return not known or target.version > parse_version(self.bounds[1])

    def are_doubtful(self, target: Target) -> bool:
        """It was lifted at some unknown point after the last version that confirms it."""
        return not self.rtx and not target.is_rtx and target.version > parse_version(self.bounds[1])

    def text(self, with_rtx: bool) -> str:
        parts = [" to ".join(dict.fromkeys(self.bounds))] if self.classic else []
        if self.classic.endswith("+"):
            parts.append("later (inferred)" if self.rtx else "later 10.x (inferred, a warning)")
        if self.rtx and with_rtx:
            lifted = f" before {self.rtx_lifted}" if self.rtx_lifted else ""
            parts.append(f"TensorRT-RTX{lifted}{' (inferred)' * (self.rtx == 'inferred')}")
        return ", ".join(parts)


@dataclass(eq=False)
class Row(Rule):
    id: str
    operators: str
    span: Versions
    claim: str
    """Completes 'TensorRT ...'. {op} stands for the operator."""
    when: Callable[[Node], object]
    example: str
    """'inputs [<constants>] : body'. The outputs are y, and y2 and y3 if the body makes them."""
    fix: Offer | str = lowering_fix
    """The repair, or else advice to the user."""
    fine: tuple[str, str] | None = None
    """A substitution that makes the example acceptable."""
    opset: int = 17
    severity: Severity = Severity.ERROR
    source: str = PARSER
    on_rtx: Callable[[Node], object] = bool
    """A further condition, for TensorRT-RTX alone."""
    lifted_in: str = "rtx"
    """Where the example is acceptable as it stands, if there is no substitution."""
    is_misread: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.ops = self.operators.split()
        self.versions = self.span.text(with_rtx=not _NOT_ON_RTX.issuperset(self.ops))
        if self.span.rtx is True:
            self.source = (
                f"{self.source}; real TensorRT-RTX builds" if self.span.classic else "real builds"
            )
        named = self.ops[0] if len(self.ops) == 1 else "an operator"
        self.__doc__ = f"TensorRT {self.claim.format(op=named)}."
        if len(self.ops) > 1:
            self.__doc__ += f"\n\nOperators: {', '.join(sorted(self.ops))}."
        self._make_examples()

    def _make_examples(self) -> None:
        def made(text: str, target: str) -> Example:
            head, body = re.split(r"\s:\s", text, maxsplit=1)
            inputs, bracket, constants = head.partition(" <")
            outputs = ", ".join(
                name for name in ("y", "y2", "y3") if re.search(rf"\b{name}\b", body)
            )
            graph = f"g ({inputs}) => ({outputs}){bracket}{constants} {{ {body} }}"
            return Example(graph, target, self.opset, misread=self.is_misread)

        used = re.findall(r"= ([A-Z]\w+)", self.example)
        since = max(parse_version(first_versions().get(op, "0")) for op in used)
        classic = [each for each in self.span.bounds if each and parse_version(each) >= since]
        targets = ["rtx-1.4" if self.span.rtx_lifted else "rtx"] * bool(self.span.rtx)
        targets += [f"trt-{version}" for version in dict.fromkeys(classic)]
        if _NOT_ON_RTX.intersection(used):
            targets = [target for target in targets if not target.startswith("rtx")]
        self.flagged = [made(self.example, target) for target in targets]
        self.near_misses = [made(self.example.replace(*self.fine), targets[0])] if self.fine else []
        if not self.fine:
            self.near_misses.append(made(self.example, self.lifted_in))

    def applies(self, target: Target) -> bool:
        return self.span.cover(target)

    def check(self, node: Node, context: Context) -> Findings:
        target = context.target
        imported = node.op in target.operators or node.op in target.plugins
        if not imported or not self.when(node) or (target.is_rtx and not self.on_rtx(node)):
            return
        inferred = self.span.are_inferred(target)
        doubtful = self.severity is Severity.ERROR and self.span.are_doubtful(target)
        caveat = " (inferred from other versions)" if inferred else ""
        fix: Fix | str
        if isinstance(self.fix, str):
            advice, fix = self.fix, "no rule rewrites this form"
        else:
            fix = self.fix(node, target)
            advice = "Avoid this form at export." if isinstance(fix, str) else "Run 'onnxdoc fix'."
        yield self.finding(
            Severity.WARNING if doubtful else self.severity,
            node,
            f"{target.title} {self.claim.format(op=node.op)}{caveat}.",
            advice,
            fix,
            operator=node.op,
            inferred=inferred,
        )


_NOT_ON_RTX = frozenset({"DeformConv", "NonMaxSuppression", "RoiAlign"})


def updating(description: str, **attributes: Any) -> Offer:
    """A fix that only sets or removes attributes."""

    def offer(node: Node, target: Target) -> Fix:
        def rewrite(patch: Patch) -> None:
            patch.update(node, **attributes)

        return Fix.exact(description, rewrite)

    return offer


def has_type(value: Value | None, *names: str) -> bool:
    return value is not None and protos.type_name(value.dtype) in names


def is_integer(node: Node, slot: int = 0) -> bool:
    return has_type(node.optional_input(slot), "int32", "int64")


def is_used(value: Value | None) -> bool:
    return value is not None and bool(value.uses or value.is_output)


def is_dynamic(value: Value, axis: int | None = None) -> bool:
    """Whether a size follows a dynamic input. One that inference lost may well be static."""
    symbols = {dim for each in value.graph.index.inputs for dim in each.shape or ()}
    dims = value.shape or ()
    chosen = dims if axis is None else dims[axis:][:1]
    return any(isinstance(dim, str) and dim in symbols for dim in chosen)


def inputs_behind(start: Value) -> list[Value]:
    """The inputs whose contents, as opposed to sizes, the value follows."""
    seen, pending = {start}, [start]
    while pending:
        node = pending.pop().producer
        if node and node.op not in ("Shape", "Size"):
            fresh = set(filter(None, node.inputs)) - seen
            seen |= fresh
            pending += fresh
    return [value for value in seen if value.is_input]
