"""`onnxdoc.env`."""

from onnxdoc.environment.host import this_host
from onnxdoc.environment.inspection import inspect
from onnxdoc.environment.result import EnvResult


def env() -> EnvResult:
    """List the TensorRT, CUDA, driver and GPU that are here, and report what does not fit.

    Each is tried in a child process, so nothing is imported or started in this one.
    """
    return inspect(this_host())
