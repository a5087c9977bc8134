"""Wheels that do not belong in one environment."""

from collections import defaultdict
from collections.abc import Iterator

from onnxdoc.diagnosis.finding import Finding, Severity
from onnxdoc.environment.inventory import Inventory
from onnxdoc.text import listing


def has_one_onnxruntime(found: Inventory) -> Iterator[Finding]:
    if not found.onnxruntimes:
        return
    first = found.onnxruntimes[0]
    others = [each for each in found.onnxruntimes if each.name != first.name]
    names = [first.name, *dict.fromkeys(p.name for p in others if p.folder == first.folder)]
    if len(names) > 1:
        providers = found.outcome("module", "onnxruntime").providers
        is_lost = (
            "onnxruntime-gpu" in names and providers and "CUDAExecutionProvider" not in providers
        )
        message = f"{listing(names)} are installed together, and overwrite each other"
        message += "; the GPU's providers are lost." if is_lost else "."
        kept = "onnxruntime-gpu" if "onnxruntime-gpu" in names else names[-1]
        help = f"Run 'pip uninstall {' '.join(names)}', and then 'pip install {kept}'."
        severity = Severity.ERROR if is_lost else Severity.WARNING
        yield Finding("two-onnxruntimes", severity, message, help, str(first.folder))
    elif others and first.name == "onnxruntime":
        message = f"onnxruntime, for the CPU, hides {others[0]} from this Python."
        help = "That suits onnxdoc. To use the other one here, run 'pip uninstall onnxruntime'."
        yield Finding("two-onnxruntimes", Severity.NOTE, message, help, str(first.folder))


def has_one_cuda(found: Inventory) -> Iterator[Finding]:
    by_major = defaultdict(list)
    for wheel in found.wheels(r"tensorrt.*-(libs|bindings)|nvidia-.*|torch"):
        if wheel.cuda:
            by_major[wheel.cuda].append(wheel.name)
    if len(by_major) > 1:
        majors = sorted(by_major.items())
        sides = [f"CUDA {major} ({listing(names, 3)})" for major, names in majors]
        message = f"Wheels for {listing(sides)} are mixed."
        help = (
            "Keep to one, by naming it as in tensorrt-cu12. The plain names bring the newest CUDA, "
            "which needs the newest driver."
        )
        values = {f"cuda_{major}": names for major, names in majors}
        yield Finding("mixed-cuda", Severity.WARNING, message, help, values=values)


CHECKS = (has_one_onnxruntime, has_one_cuda)
