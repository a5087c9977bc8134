"""The child process. It reads each request from a folder, and reports in JSON lines.

Only this module imports TensorRT, so that a crash or a hang costs the caller nothing. Each request
runs in a fork, and so starts clean. Where there is no fork, the process serves one request.
"""

import ctypes
import errno
import glob
import importlib
import json
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from onnxdoc.replay.evaluator import Evaluator, loop_bodies
from onnxdoc.replay.network import Network

Emit = Callable[..., None]
_EXHAUSTED = (errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EMFILE, errno.ENOMEM, errno.ENOSPC)


def main(module: str) -> None:
    events = os.fdopen(os.dup(1), "w", encoding="utf-8")
    # On Windows a library hangs as it loads while a thread reads standard input, so that moves.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # TensorRT and Polygraphy print; only events may reach the parent's pipe

    def emit(event: str, **fields: Any) -> None:
        print(json.dumps({"event": event, **fields}), file=events, flush=True)

    os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = str(int(module == "tensorrt_rtx"))
    os.environ["POLYGRAPHY_AUTOINSTALL_DEPS"] = "0"
    with suppress(Exception):  # `_serve` reports it
        _libraries(module)
    for line in requests:
        if hasattr(os, "fork") and (child := os.fork()):
            emit("exited", status=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        try:
            threading.Thread(
                target=_exit_with_parent, args=[requests.fileno()], daemon=True
            ).start()
            _serve(module, Path(json.loads(line)), emit)
        finally:
            os._exit(0)  # TensorRT's destructors may crash at exit


def _libraries(module: str) -> tuple[Any, Any]:
    return importlib.import_module(module), importlib.import_module("polygraphy.backend.trt")


def _serve(module: str, folder: Path, emit: Emit) -> None:
    os.chdir(folder)
    log = os.open("worker.log", os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    try:
        trt, backend = _libraries(module)
    except Exception as error:
        emit("unavailable", message=str(error))
    else:
        try:
            _TASKS[request["task"]](trt, backend, request, folder, emit)
        except OSError as error:
            emit("machine" if error.errno in _EXHAUSTED else "exception", message=str(error))
        except MemoryError:
            emit("exception", message="std::bad_alloc")
        except Exception as error:
            emit("exception", message=str(error))
    emit("finished")


def _exit_with_parent(pipe: int) -> None:
    os.read(pipe, 1)  # returns when the parent closes the pipe, or dies
    os._exit(1)


def _load_libraries(trt: Any, request: Any, emit: Emit) -> None:
    for path in request["libraries"]:
        emit("loading", message=path)
        # Most register their plugins as they load; the newer kind waits to be asked.
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        if hasattr(library, "getCreators") or hasattr(library, "getPluginCreators"):
            trt.get_plugin_registry().load_library(path)
        emit("loaded")


def _list(trt: Any, backend: Any, request: Any, folder: Path, emit: Emit) -> None:
    def report() -> None:
        registry = trt.get_plugin_registry()
        is_new = hasattr(registry, "all_creators")
        creators = registry.all_creators if is_new else registry.plugin_creator_list
        emit("plugins", keys=[(c.name, c.plugin_version, c.plugin_namespace) for c in creators])

    trt.init_libnvinfer_plugins(backend.get_trt_logger(), "")
    report()
    _load_libraries(trt, request, emit)
    report()


def _path(text: str) -> str | bytes:
    """The bindings refuse a name that is not UTF-8, but take its bytes."""
    return text if text.isprintable() else os.fsencode(text)


def _parsed(trt: Any, request: Any, emit: Emit) -> tuple[Any, Any, Any] | None:
    """The builder, the network and the parser."""

    def log(_: object, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.WARNING) or "workspace" in message:
            emit("log", is_error=int(severity) <= int(trt.ILogger.ERROR), message=message)

    logger = type("Logger", (trt.ILogger,), {"log": log})()
    trt.init_libnvinfer_plugins(logger, "")
    _load_libraries(trt, request, emit)
    try:
        builder = trt.Builder(logger)
    except TypeError:
        emit("unavailable", message="it cannot start without a working GPU and driver")
        return None
    explicit_batch = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if explicit_batch is None else 1 << int(explicit_batch))
    # Polygraphy's loader would only say that parsing failed; the parser knows the node.
    parser = trt.OnnxParser(network, logger)
    emit("progress", message="parsing")
    if not parser.parse_from_file(_path(request["model"])) or parser.num_errors:
        for error in map(parser.get_error, range(parser.num_errors)):
            name, op = (getattr(error, each, str)() for each in ("node_name", "node_operator"))
            details = {"function": error.func(), "code": error.code().name}
            emit("parse_error", message=error.desc(), node=name, op=op, **details)
        return None
    return builder, network, parser


def _replay(trt: Any, backend: Any, request: Any, folder: Path, emit: Emit) -> None:
    if not (parsed := _parsed(trt, request, emit)):
        return
    network = Network(trt, parsed[1])
    bodies = loop_bodies(network)
    for number in range(request["samples"]):
        emit("progress", message=f"sample {number + 1}")
        inputs, known, wanted = pickle.loads((path := folder / f"replay-{number}").read_bytes())
        evaluator = Evaluator(network, bodies, known, request["is_wide"])
        path.write_bytes(pickle.dumps(evaluator.run(network.ordered(inputs), wanted)))
        emit("replayed")


def _build(trt: Any, backend: Any, request: Any, folder: Path, emit: Emit) -> None:
    if not (parsed := _parsed(trt, request, emit)):
        return
    builder, network, parser = parsed
    for tensor in map(network.get_output, range(network.num_outputs)):
        emit("output", name=tensor.name, shape=list(tensor.shape), dtype=tensor.dtype.name)

    if request["parse_only"]:
        return
    limits = {trt.MemoryPoolType.WORKSPACE: request["workspace"]} if request["workspace"] else None
    kept, float_outputs = set(request["fp32_layers"]), set(request["fp32_outputs"])
    for layer in (layer for layer in network if layer.name in kept):
        layer.precision = trt.float32
        for slot in range(layer.num_outputs) if layer.name in float_outputs else ():
            layer.set_output_type(slot, trt.float32)
    profiles = [_profile(backend, network, each, emit) for each in request["profiles"]]
    settings = {"memory_pool_limits": limits, "precision_constraints": "obey" if kept else None}
    config = backend.create_config(builder, network, tf32=False, profiles=profiles, **settings)
    for name in request["precisions"]:
        config.set_flag(getattr(trt.BuilderFlag, name.upper()))
    emit("progress", message="optimizing")
    engine = backend.engine_bytes_from_network((builder, network, parser), config)
    (folder / "engine").write_bytes(engine)
    emit("built")


def _profile(backend: Any, network: Any, ranges: Any, emit: Emit) -> Any:
    """Name every input, since Polygraphy would silently fix a missing one at size 1."""
    profile = backend.Profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        sizes = ranges.get(tensor.name) or [list(tensor.shape)] * 3
        if tensor.is_shape_tensor and tensor.name not in ranges:
            sizes = [[1] * max([1, *tensor.shape])] * 3
            emit("assumed", name=tensor.name, sizes=sizes)
        profile.add(glob.escape(tensor.name), *map(tuple, sizes))  # its keys are patterns
    return profile


def _why_no_device() -> str | None:
    """Through Polygraphy's own CUDA runtime, which is what runs the engine."""
    try:
        runtime = importlib.import_module("polygraphy.cuda").wrapper().handle
    except Exception:
        return "no CUDA runtime was found (pip install nvidia-cuda-runtime)"
    devices = ctypes.c_int()
    if status := runtime.cudaGetDeviceCount(ctypes.byref(devices)):
        runtime.cudaGetErrorString.restype = ctypes.c_char_p
        return f"CUDA cannot start ({runtime.cudaGetErrorString(status).decode()})"
    return None if devices.value else "CUDA finds no GPU"


def _loaded(trt: Any, backend: Any, request: Any, emit: Emit) -> Any:
    if reason := _why_no_device():
        emit("unavailable", message=reason)
        return None
    trt.init_libnvinfer_plugins(backend.get_trt_logger(), "")
    _load_libraries(trt, request, emit)
    with Path(request["engine"]).open("rb") as stream:
        stream.seek(request["start"])
        return backend.engine_from_bytes(stream.read())


def _read_profile(trt: Any, backend: Any, request: Any, folder: Path, emit: Emit) -> None:
    if (engine := _loaded(trt, backend, request, emit)) is None:
        return
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        if engine.get_tensor_mode(name) != trt.TensorIOMode.INPUT:
            continue
        if engine.is_shape_inference_io(name) and hasattr(engine, "get_tensor_profile_values"):
            emit(
                "range", name=name, sizes=list(map(list, engine.get_tensor_profile_values(0, name)))
            )
        elif -1 in engine.get_tensor_shape(name):
            emit(
                "range", name=name, sizes=list(map(list, engine.get_tensor_profile_shape(name, 0)))
            )


def _run(trt: Any, backend: Any, request: Any, folder: Path, emit: Emit) -> None:
    if (engine := _loaded(trt, backend, request, emit)) is None:
        return
    with backend.TrtRunner(engine) as runner:
        wanted = runner.get_input_metadata(use_numpy_dtypes=True)
        for number in range(request["samples"]):
            emit("progress", message=f"sample {number + 1}")
            with np.load(folder / f"inputs-{number}.npz") as stored:
                given = dict(zip(request["inputs"], stored.values(), strict=True))
            # Old versions bind INT64 as INT32, and all bind float64 as float32.
            feeds = {name: given[name].astype(meta.dtype) for name, meta in wanted.items()}
            results = runner.infer(feeds, check_inputs=False)
            np.savez(folder / f"outputs-{number}.npz", *results.values())
            emit("ran", outputs=list(results))


_TASKS = {"build": _build, "list": _list, "profile": _read_profile, "replay": _replay, "run": _run}

if __name__ == "__main__":
    main(sys.argv[1])
