"""Runs as a script in a child process, and writes what loading one thing came to.

It imports only the standard library, since anything else may be what is broken.
"""

import contextlib
import ctypes
import importlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Answer = dict[str, Any]
_CAPABILITY_ATTRIBUTES = (75, 76)


def _loaded_files() -> list[str]:
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        handles, size = (ctypes.c_void_p * 2048)(), ctypes.c_ulong()
        this_process = ctypes.c_void_p(-1)
        kernel.K32EnumProcessModules(
            this_process, handles, ctypes.sizeof(handles), ctypes.byref(size)
        )
        name, files = ctypes.create_unicode_buffer(32768), []
        for handle in filter(None, handles):
            kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name))
            files.append(name.value)
        return files
    try:
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except OSError:
        return []
    return list(dict.fromkeys(line[line.index("/") :] for line in lines if "/" in line))


def _loaded(stem: str) -> str | None:
    for file in _loaded_files():
        name = Path(file).name.lower()
        if name.startswith(f"lib{stem}.so"):
            return file
        if name.endswith(".dll") and name[:-4].rstrip("_0123456789") == stem:
            return file
    return None


def _load(path: str) -> ctypes.CDLL:
    # On Windows, winmode=0 searches PATH for what the library needs, as other programs do.
    return ctypes.CDLL(path, winmode=0)


def library(answer: Answer, path: str) -> None:
    loaded = _load(path)
    if hasattr(loaded, "getInferLibVersion"):
        answer["library_version"] = loaded.getInferLibVersion()


def module(answer: Answer, name: str, stem: str = "") -> None:
    try:
        imported = importlib.import_module(name)
    except ModuleNotFoundError as error:
        answer["is_absent"] = error.name == name
        raise
    else:
        answer["file"] = imported.__file__ or next(iter(imported.__path__), None)
        if not imported.__file__:
            raise ImportError("its folder is left, but its __init__.py is gone")
        answer["version"] = str(imported.__version__)
        if name == "onnxruntime":
            answer["providers"] = imported.get_available_providers()
    finally:
        # Also after a failure, which another version's library is a common cause of.
        if stem and (path := _loaded(stem)):
            answer["library"] = path
            library(answer, path)


def driver(answer: Answer) -> None:
    stem = "nvcuda" if os.name == "nt" else "cuda"
    cuda = _load("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    answer["file"] = _loaded(stem)
    number = ctypes.c_int()
    if not cuda.cuDriverGetVersion(ctypes.byref(number)) and number.value:
        answer["cuda"] = [number.value // 1000, number.value % 1000 // 10]
    answer["status"] = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(number))
    if answer["status"]:
        return
    answer["gpus"] = [_gpu(cuda, ordinal) for ordinal in range(number.value)]
    with contextlib.suppress(OSError, AttributeError):
        nvml = _load("nvml.dll" if os.name == "nt" else "libnvidia-ml.so.1")
        text = ctypes.create_string_buffer(96)
        if not (nvml.nvmlInit_v2() or nvml.nvmlSystemGetDriverVersion(text, len(text))):
            answer["version"] = text.value.decode(errors="replace")


def _gpu(cuda: ctypes.CDLL, ordinal: int) -> Answer:
    device, part, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name, capability = ctypes.create_string_buffer(256), []
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    for attribute in _CAPABILITY_ATTRIBUTES:
        cuda.cuDeviceGetAttribute(ctypes.byref(part), attribute, device)
        capability.append(part.value)
    text = name.value.decode(errors="replace")
    return {"name": text, "capability": capability, "memory": memory.value}


def main() -> None:
    output, request = Path(sys.argv[1]), json.loads(sys.argv[2])
    sys.path[:] = json.loads(output.with_name("path.json").read_text())
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetErrorMode(0x8003)  # a dialog box would wait for a click
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    probes: dict[str, Callable[..., None]] = {
        "module": module,
        "library": library,
        "driver": driver,
    }
    answer: Answer = {}
    try:
        probes[request[0]](answer, *request[1:])
    except BaseException as error:
        answer["error"] = f"{type(error).__name__}: {error}"
    output.write_text(json.dumps(answer))
    os._exit(0)  # a library's own clean-up may crash or hang


if __name__ == "__main__":
    main()
