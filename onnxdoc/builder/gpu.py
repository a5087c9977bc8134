"""Whether an engine can be run here."""

import ctypes
import os
import subprocess
import sys
from functools import cache

_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_PROBE = f"""
import ctypes
cuda, devices = ctypes.CDLL({_DRIVER!r}), ctypes.c_int()
failed = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(devices))
raise SystemExit(1 if failed or not devices.value else 0)
"""


@cache
def has_gpu() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
        # In a child, because a process that has started CUDA can no longer fork safely.
        probe = subprocess.run(
            [sys.executable, "-I", "-c", _PROBE], capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return probe.returncode == 0
