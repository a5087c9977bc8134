"""Times whole commands side by side: python -m benchmarks.speed.run [PART...]. Linux only.

The parts are large, nodes and external. The last writes 10 GB to the temporary folder.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

Command = tuple[list[str], int]


class Cost(NamedTuple):
    seconds: float
    mebibytes: int


def measure(command: list[str], status: int) -> Cost:
    """The memory is that of the largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, outcome, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(outcome) != status:
        raise SystemExit(f"{command} did not exit with {status}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss >> 10)


def _compared(commands: Mapping[str, Command], repeats: int) -> dict[str, Cost]:
    """The commands take turns, so that a busy spell slows them all."""
    rounds = [[measure(*command) for command in commands.values()] for _ in range(repeats)]
    costs = {}
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, peaks = zip(*runs, strict=True)
        costs[name] = Cost(statistics.median(seconds), max(peaks))
        print(f"| {name} | {costs[name].seconds:.2f} | {costs[name].mebibytes} |", flush=True)
    return costs


def _model(kind: str, size: int, folder: Path) -> str:
    # In a child, because a child's peak memory starts from its parent's.
    path = folder / f"{kind}-{size}.onnx"
    script = Path(__file__).with_name("models.py")
    subprocess.run([sys.executable, script, kind, str(size), path], check=True)
    return str(path)


def _check(model: str) -> Command:
    return [sys.executable, "-m", "onnxdoc", "check", model, "--target=rtx"], 1


def _fix(model: str) -> Command:
    options = ["-o", f"{model}.fixed", "--target=rtx", "--no-build", "--require=parity"]
    return [sys.executable, "-m", "onnxdoc", "fix", model, *options], 0


def large(folder: Path) -> dict[str, bool]:
    model = _model("single", 30, folder)
    commands = {
        "`import onnx`": ([sys.executable, "-c", "import onnx"], 0),
        "`check`": _check(model),
    }
    baseline, check = _compared(commands, 21).values()
    commands = {"`fix --no-build`": _fix(model)}
    if onnxslim := shutil.which("onnxslim"):
        commands["`onnxslim`"] = [onnxslim, model, f"{model}.slim"], 0
    fix, *peers = _compared(commands, 5).values()
    ratio = check.seconds / baseline.seconds
    speedup = peers[0].seconds / fix.seconds if peers else float("nan")
    return {
        f"check takes {ratio:.2f} times the import of onnx": ratio <= 1.4,
        f"check peaks at {check.mebibytes} MiB": check.mebibytes < 150,
        f"fix is {speedup:.2f} times faster than onnxslim (which must be on PATH)": speedup >= 1.5,
        f"fix peaks at {fix.mebibytes} MiB": fix.mebibytes <= 1200,
    }


def nodes(folder: Path) -> dict[str, bool]:
    goals: dict[str, bool] = {}
    for kind, blockers in (("plain", "one blocker"), ("blocked", "a tenth blocked")):
        models = {size: _model(kind, size, folder) for size in (10_000, 100_000)}
        for name, command in (("check", _check), ("fix", _fix)):
            commands = {f"`{name}`, {n:,} nodes, {blockers}": command(m) for n, m in models.items()}
            few, many = _compared(commands, 1).values()
            ratio = many.seconds / few.seconds
            goals[f"{name} with {blockers} grows {ratio:.1f} times"] = ratio <= 12
    return goals


def external(folder: Path) -> dict[str, bool]:
    model = _model("external", 300, folder)
    check, _ = _compared({"`check`, 5 GB": _check(model), "`fix`, 5 GB": _fix(model)}, 1).values()
    return {f"check of 5 GB peaks at {check.mebibytes} MiB": check.mebibytes < 200}


def main(names: list[str]) -> int:
    parts = {part.__name__: part for part in (large, nodes, external)}
    if not parts.keys() >= set(names):
        sys.exit(__doc__)
    print("| Command | Seconds | Peak MiB |\n|---|---|---|")
    goals: dict[str, bool] = {}
    for name in names or parts:
        with tempfile.TemporaryDirectory() as scratch:
            goals |= parts[name](Path(scratch))
    print("", *(f"{'met   ' if met else 'MISSED'} {goal}" for goal, met in goals.items()), sep="\n")
    return int(not all(goals.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
