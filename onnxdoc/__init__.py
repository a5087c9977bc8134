"""A doctor for ONNX models on their way to TensorRT.

The public API is imported on first use, so that `onnxdoc --help` loads nothing heavy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from onnxdoc.errors import BlockedError, InputError, OnnxdocError

if TYPE_CHECKING:
    from onnxdoc.api.build import build
    from onnxdoc.api.check import check
    from onnxdoc.api.env import env
    from onnxdoc.api.explain import explain
    from onnxdoc.api.fix import fix
    from onnxdoc.api.listings import RuleInfo, TargetInfo, rules, targets
    from onnxdoc.api.package import package
    from onnxdoc.api.reduce import reduce
    from onnxdoc.api.verify import verify
    from onnxdoc.deployment.results import CheckResult, PackageResult
    from onnxdoc.diagnosis.finding import Finding, Fix, FixKind, Severity
    from onnxdoc.environment.result import EnvResult
    from onnxdoc.evidence import Evidence, Rung, Status
    from onnxdoc.results import (
        BuildResult,
        ExplainResult,
        FixResult,
        ReduceResult,
        Report,
        TargetVerdict,
    )

__version__ = "0.1.0"

__all__ = [
    "BlockedError", "BuildResult", "CheckResult", "EnvResult", "Evidence", "ExplainResult",
    "Finding", "Fix", "FixKind", "FixResult", "InputError", "OnnxdocError", "PackageResult",
    "ReduceResult", "Report", "RuleInfo", "Rung", "Severity", "Status", "TargetInfo",
    "TargetVerdict", "build", "check", "env", "explain", "fix", "package", "reduce", "rules",
    "targets", "verify",
]  # fmt: skip

_EXPORTS = {
    **{
        f"api.{name}": name
        for name in __all__
        if name.islower() and name not in ("rules", "targets")
    },
    "api.listings": "RuleInfo TargetInfo rules targets",
    "deployment.results": "CheckResult PackageResult",
    "diagnosis.finding": "Finding Fix FixKind Severity",
    "environment.result": "EnvResult",
    "evidence": "Evidence Rung Status",
    "results": "BuildResult ExplainResult FixResult ReduceResult Report TargetVerdict",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _EXPORTS.items():
            if name in names.split():
                return getattr(importlib.import_module(f"onnxdoc.{module}"), name)
        raise AttributeError(f"module 'onnxdoc' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
