"""What `onnxdoc.env` returns."""

from dataclasses import dataclass

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.environment.components import Component


@dataclass(frozen=True)
class EnvResult:
    platform: str
    python: str
    """The interpreter whose packages were inspected."""
    components: tuple[Component, ...]
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return all(finding.severity is not Severity.ERROR for finding in self.findings)

    @property
    def exit_code(self) -> int:
        return int(not self.ok)
