"""Times `check` and `fix` on a 500 MB single-file model with one blocker. Linux only.

python benchmarks/speed/run.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 5
LAYERS, WIDTH = 30, 2048


def write_model(path: str) -> None:
    import numpy as np
    import onnx

    layers = "\n".join(f"v{n + 1} = MatMul(v{n}, w{n})" for n in range(LAYERS))
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        large (uint8[{WIDTH},4] x) => (float[4,{WIDTH}] v{LAYERS}) {{
            rows = Transpose(x)
            v0 = Cast<to=1>(rows)
            {layers}
        }}""")
    random = np.random.default_rng(0)
    for n in range(LAYERS):
        weights = random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{n}"))
    onnx.save(model, path)


def measure(arguments: list[str], status: int) -> tuple[float, int]:
    """Seconds, and peak MiB."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet)
    _, outcome, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(outcome) != status:
        raise SystemExit(f"{arguments} did not exit with {status}")
    return time.perf_counter() - started, usage.ru_maxrss >> 10


def main(folder: Path) -> None:
    model, fixed = str(folder / "large.onnx"), str(folder / "fixed.onnx")
    # In a child, because a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, __file__, model], check=True)
    commands = {
        "`import onnx`": (["-c", "import onnx"], 0),
        "`check`": (["-m", "onnxdoc", "check", model], 1),
        "`fix --no-build`": (["-m", "onnxdoc", "fix", model, "-o", fixed, "--no-build"], 0),
    }
    rounds = [[measure(*command) for command in commands.values()] for _ in range(REPEATS)]
    print("| Command | Seconds | Peak MiB |\n|---|---|---|")
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, peaks = zip(*runs, strict=True)
        print(f"| {name} | {statistics.median(seconds):.2f} | {max(peaks)} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_model(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
