"""The set-up of a machine, as JSON."""

from dataclasses import asdict

from onnxdoc.environment.result import EnvResult
from onnxdoc.report.json_report import _document, _finding


def environment_json(result: EnvResult) -> str:
    body = {
        "ok": result.ok,
        "exit_code": result.exit_code,
        "platform": result.platform,
        "python": result.python,
        "components": [asdict(each) for each in result.components],
        "findings": [_finding(each) for each in result.findings],
    }
    return _document("env", body)
