"""`onnxdoc explain`."""

from onnxdoc.config.arguments import make_gates
from onnxdoc.files.reader import ModelSource
from onnxdoc.logs.source import LogSource
from onnxdoc.pipeline.explain import explain_log
from onnxdoc.pipeline.log_links import linked
from onnxdoc.progress import Progress, silent
from onnxdoc.results import ExplainResult
from onnxdoc.target.catalog import resolve_target


def explain(
    log: LogSource,
    *,
    model: ModelSource | None = None,
    target: str | None = None,
    fail_on: str = "error",
    progress: Progress = silent,
) -> ExplainResult:
    """Say whether a build passed, what made it fail, and which alarming lines are harmless.

    `log` is a path ('-' for standard input), bytes or an open file. It may also be a layer profile,
    a list of kernels, or an engine. `model` ties the messages to nodes and rules. `target`
    overrules the version that the log gives.
    """
    gates = make_gates(fail_on, None)
    progress("Reading the log")
    result, has_version = explain_log(log, resolve_target(target) if target else None, gates)
    if model is None:
        return result
    progress("Checking the model")
    return linked(result, model, None if has_version else resolve_target(target))
