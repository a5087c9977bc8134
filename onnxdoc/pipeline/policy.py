"""Which fixes the user has allowed."""

from dataclasses import dataclass

from onnxdoc.diagnosis.finding import Finding, FixKind, Severity


@dataclass(frozen=True)
class Policy:
    allow_lossy: bool = False
    allow_interface_change: bool = False
    named_rules: frozenset[str] = frozenset()

    def permits(self, finding: Finding) -> bool:
        fix = finding.fix
        if fix is None or fix.precision:
            return False
        if fix.requested:
            return True
        if finding.severity is Severity.NOTE and finding.rule not in self.named_rules:
            return False
        opted = {FixKind.LOSSY: self.allow_lossy, FixKind.INTERFACE: self.allow_interface_change}
        return opted.get(fix.kind, True)
