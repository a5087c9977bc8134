"""Has TensorRT-RTX write the log of a build, as a user's script would. Needs fork."""

import importlib
import os
import signal
from typing import Any

from benchmarks.conformance.cases import Array

_TIME_LIMIT = 60
_FAILED = 1


def failure_log(model: bytes, feeds: dict[str, Array], largest: dict[str, Array]) -> bytes | None:
    """None if the model builds. `feeds` and `largest` give the range of sizes."""
    trt = importlib.import_module("tensorrt_rtx")
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        status = _FAILED
        try:
            signal.alarm(_TIME_LIMIT)
            os.dup2(writer, 1)
            os.dup2(writer, 2)
            status = 0 if _builds(trt, model, feeds, largest) else _FAILED
        finally:
            os._exit(status)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        log = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        log += f"{signal.strsignal(-status)}\n".encode()  # as a shell reports it
    return f"TensorRT-RTX version: {trt.__version__}\n".encode() + log if status else None


def _builds(trt: Any, model: bytes, feeds: dict[str, Array], largest: dict[str, Array]) -> bool:
    logger = trt.Logger(trt.Logger.WARNING)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model):
        for at in range(parser.num_errors):
            os.write(1, f"{parser.get_error(at)}\n".encode())
        return False
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        least = feeds[tensor.name]
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *[least.astype(int).ravel().tolist()] * 3)
        elif -1 in tensor.shape:
            profile.set_shape(tensor.name, least.shape, least.shape, largest[tensor.name].shape)
    config.add_optimization_profile(profile)
    return bool(builder.build_serialized_network(network, config))
