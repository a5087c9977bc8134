"""The base class of every rule."""

import inspect
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.example import Example
from onnxdoc.diagnosis.finding import Finding, Fix, Severity
from onnxdoc.graph.index import Node, Value
from onnxdoc.target.target import Target
from onnxdoc.target.versions import Versions

Subjects: TypeAlias = Node | Value | Sequence[Node | Value]
Findings: TypeAlias = Iterable[Finding]


class Rule:
    """One kind of problem. The subclass's docstring is its explanation, summary line first.

    Rules hold no state. Give `ops` and `check`, or `check_model`, or both.
    """

    id: str
    versions: Versions | str = Versions()
    """The targets that it runs for."""
    source: str = ""
    ops: Collection[str] = ()
    serves: Collection[str] = ()
    """The requests that it carries out. If the user makes one, the rule runs whatever is selected."""
    flagged: Sequence[Example] = ()
    near_misses: Sequence[Example] = ()

    def applies(self, target: Target) -> bool:
        return isinstance(self.versions, str) or target in self.versions

    def check(self, node: Node, context: Context) -> Findings:
        """Called for each node whose operator is in `ops`, in every subgraph and function."""
        return ()

    def check_model(self, model: Index, context: Context) -> Findings:
        """Called once for each model."""
        return ()

    def unmet(self, model: Index, context: Context) -> str | None:
        """Called with the result of `fix`, if it serves a request: why that was not carried out."""
        return None

    @property
    def explanation(self) -> str:
        return inspect.cleandoc(self.__doc__ or self.id)

    def error(
        self, at: Subjects, message: str, help: str, fix: Fix | str, **values: Any
    ) -> Finding:
        """The target refuses the model, or silently computes something else."""
        return self.finding(Severity.ERROR, at, message, help, fix, **values)

    def warning(
        self, at: Subjects, message: str, help: str, fix: Fix | str, **values: Any
    ) -> Finding:
        """The model builds, at a real cost or risk."""
        return self.finding(Severity.WARNING, at, message, help, fix, **values)

    def note(self, at: Subjects, message: str, help: str, fix: Fix | str, **values: Any) -> Finding:
        """Worth knowing."""
        return self.finding(Severity.NOTE, at, message, help, fix, **values)

    def finding(
        self,
        severity: Severity,
        at: Subjects,
        message: str,
        help: str,
        fix: Fix | str,
        *,
        invalid: bool = False,
        **values: Any,
    ) -> Finding:
        """`fix` is the repair, or the reason that there is none."""
        subjects = (at,) if isinstance(at, Node | Value) else tuple(at)
        return Finding(
            self.id,
            severity,
            message,
            help,
            nodes=tuple(each.label for each in subjects if isinstance(each, Node)),
            subgraph=_place(subjects[0]) if subjects else "",
            tensors=tuple(each.name for each in subjects if isinstance(each, Value)),
            values=values,
            fix=fix if isinstance(fix, Fix) else None,
            no_fix=fix if isinstance(fix, str) else None,
            invalid=invalid,
            subjects=subjects,
        )


def _place(subject: Node | Value) -> str:
    node = subject if isinstance(subject, Node) else subject.producer
    call = node.call if node else None
    function = f"function {call.node.op_type}" if call else ""
    return ", ".join(filter(None, [subject.graph.path, function]))
