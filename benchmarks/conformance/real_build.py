"""Builds with TensorRT-RTX directly, in a forked process, so that onnxdoc is not its own judge."""

import importlib
import os
import signal
from typing import Any

from benchmarks.conformance.cases import Array

_TIME_LIMIT = 120


def build_error(
    model: bytes, feeds: dict[str, Array], largest: dict[str, Array] | None = None
) -> str | None:
    """None if the model builds. `feeds` gives the sizes, and with `largest` a range of them."""
    trt = importlib.import_module("tensorrt_rtx")
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(_TIME_LIMIT)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            os.write(writer, _attempt(trt, model, feeds, largest or feeds).encode()[:2000])
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        outcome = pipe.read().decode(errors="replace")
    os.waitpid(child, 0)
    return None if outcome == "built" else outcome or "crashed"


def _attempt(trt: Any, model: bytes, feeds: dict[str, Array], largest: dict[str, Array]) -> str:
    errors: list[str] = []

    def log(_: object, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.ERROR) and "cuda" not in message.lower():
            errors.append(message)

    logger = type("Logger", (trt.ILogger,), {"log": log})()
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model):
        return "parse: " + (parser.get_error(0).desc() if parser.num_errors else "no reason")
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if -1 not in tensor.shape and not tensor.is_shape_tensor:
            continue
        if tensor.is_shape_tensor:
            profile.set_shape_input(
                tensor.name, *[feeds[tensor.name].astype(int).ravel().tolist()] * 3
            )
        else:
            profile.set_shape(
                tensor.name, *[feeds[tensor.name].shape] * 2, largest[tensor.name].shape
            )
    config.add_optimization_profile(profile)
    if builder.build_serialized_network(network, config):
        return "built"
    return "build: " + next(iter(errors), "no reason")
