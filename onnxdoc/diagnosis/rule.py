"""The base classes of every rule."""

import inspect
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.example import Example
from onnxdoc.diagnosis.finding import Finding, Fix, Severity
from onnxdoc.graph.index import Node, Value
from onnxdoc.target.target import Target
from onnxdoc.target.versions import Versions

if TYPE_CHECKING:
    from onnxdoc.deployment.setting import Setting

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


class ConfigRule(Rule):
    """One kind of problem in a server's config. Give `server` and `check_config`.

    A finding is placed at a setting. `expected` is the value that would be right, which the help
    then spells out in the file's own syntax.
    """

    server: str
    """'deepstream', whose configs are `Nvinfer`, or 'triton', whose configs are `Triton`."""
    reads_syntax: bool = False
    """Whether it also runs on a file that could not be parsed."""

    def check_config(self, config: Any, context: Context) -> Findings:
        """Called once for each config. `context.profile` is what the user says of the engine."""
        return ()

    def config_error(
        self, at: "Setting", message: str, help: str = "", expected: Any = None
    ) -> Finding:
        """The server refuses the config, or silently gives wrong results."""
        return self.config_finding(Severity.ERROR, at, message, help, expected)

    def config_warning(
        self, at: "Setting", message: str, help: str = "", expected: Any = None
    ) -> Finding:
        return self.config_finding(Severity.WARNING, at, message, help, expected)

    def config_note(
        self, at: "Setting", message: str, help: str = "", expected: Any = None
    ) -> Finding:
        return self.config_finding(Severity.NOTE, at, message, help, expected)

    def config_finding(
        self, severity: Severity, at: "Setting", message: str, help: str = "", expected: Any = None
    ) -> Finding:
        remedy = "" if expected is None else f"Set {at.spelled(expected)}"
        help = f"{remedy}. {help}" if remedy and help else remedy or help
        found = at.text if at.text else at.value
        values = {"key": at.key, "section": at.section, "found": found, "expected": expected}
        return Finding(
            self.id, severity, message, help, values=values, lines=(at.line,), subjects=(at,)
        )


def _place(subject: Node | Value) -> str:
    node = subject if isinstance(subject, Node) else subject.producer
    call = node.call if node else None
    function = f"function {call.node.op_type}" if call else ""
    return ", ".join(filter(None, [subject.graph.path, function]))
