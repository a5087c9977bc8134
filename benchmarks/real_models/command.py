"""Runs `onnxdoc fix` as a user does, and measures it."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

# A child starts with its parent's peak memory, so a small process starts and measures it.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
print(usage.ru_maxrss, file=sys.stderr)
sys.exit(bool(status))
"""


def fixed(path: Path, output: Path, flags: list[str]) -> tuple[dict[str, Any], bool, str]:
    """The whole command: its rungs, its verdict, and its seconds and memory."""
    command = [
        sys.executable,
        "-m",
        "onnxdoc",
        "fix",
        str(path),
        "-o",
        str(output),
        "--format",
        "json",
    ]
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-c", _MEASURE, *command, *flags], capture_output=True)
    cost = f"{time.monotonic() - start:.0f} s, {int(done.stderr) / 2**20:.1f} GiB"
    return json.loads(done.stdout)["evidence"], not done.returncode, cost
