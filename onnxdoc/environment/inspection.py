"""The order of the work: read the files, try what they hold, and judge both."""

import platform

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.environment.checks import driver, loading, python, tensorrt
from onnxdoc.environment.components import components
from onnxdoc.environment.host import Host
from onnxdoc.environment.inventory import Inventory, probed, survey
from onnxdoc.environment.result import EnvResult

_CHECKS = (*driver.CHECKS, *tensorrt.CHECKS, *loading.CHECKS, *python.CHECKS)


def inspect(host: Host) -> EnvResult:
    found = probed(survey(host))
    traits = {"container": found.system.is_container, "WSL": found.system.is_wsl}
    words = [f"{host.system} {platform.machine()}", *(word for word in traits if traits[word])]
    return EnvResult(", ".join(words), host.python, tuple(components(found)), judge(found))


def judge(found: Inventory) -> tuple[Finding, ...]:
    findings = {each.message: each for check in _CHECKS for each in check(found)}
    return tuple(sorted(findings.values(), key=lambda each: list(Severity).index(each.severity)))
