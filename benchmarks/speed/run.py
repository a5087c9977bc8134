"""Times whole commands side by side: python -m benchmarks.speed.run [PART...]. Linux only.

The parts are large, residual, nodes, families, folder and external. The last writes 10 GB to the temporary folder.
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

Command = tuple[list[str], int | None]
_IMPORT: Command = [sys.executable, "-c", "import onnx"], 0


class Cost(NamedTuple):
    seconds: float
    mebibytes: int


def measure(command: list[str], status: int | None) -> Cost:
    """The memory is that of the largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, outcome, usage = os.wait4(process.pid, 0)
    if status not in (None, os.waitstatus_to_exitcode(outcome)):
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
    subprocess.run(
        [sys.executable, "-m", "benchmarks.speed.models", kind, str(size), path], check=True
    )
    return str(path)


def _check(model: str, *flags: str) -> Command:
    return [sys.executable, "-m", "onnxdoc", "check", model, "--target=jetpack-5", *flags], 1


def _fix(model: str, *flags: str) -> Command:
    options = ["-o", f"{model}.fixed", "--target=jetpack-5", "--no-build", "--require=parity"]
    return [sys.executable, "-m", "onnxdoc", "fix", model, *options, *flags], 0


def _beside_peers(model: str, repeats: int) -> tuple[Cost, Cost, Cost, Cost, Cost]:
    """The import of onnx, check, trtcheck, fix and onnxslim."""
    tools = Path(sys.executable).parent
    checks: dict[str, Command] = {
        "`import onnx`": _IMPORT,
        "`check`": _check(model),
        "`trtcheck`": ([str(tools / "trtcheck"), model], None),
    }
    sanitize = [str(tools / "polygraphy"), "surgeon", "sanitize", "--fold-constants"]
    fixes: dict[str, Command] = {
        "`fix --no-build`": _fix(model),
        "`onnxslim`": ([str(tools / "onnxslim"), model, f"{model}.slim"], 0),
        "`polygraphy surgeon sanitize`": ([*sanitize, model, "-o", f"{model}.sane.onnx"], 0),
    }
    baseline, check, trtcheck = _compared(checks, 3 * repeats).values()
    fix, onnxslim, _ = _compared(fixes, repeats).values()
    return baseline, check, trtcheck, fix, onnxslim


def large(folder: Path) -> dict[str, bool]:
    baseline, check, trtcheck, fix, onnxslim = _beside_peers(_model("single", 30, folder), 5)
    ratio, lead = check.seconds / baseline.seconds, trtcheck.seconds / check.seconds
    speedup = onnxslim.seconds / fix.seconds
    return {
        f"500 MB: check takes {ratio:.2f} times the import of onnx": round(ratio, 1) <= 1.1,
        f"500 MB: check is {lead:.1f} times as fast as trtcheck": lead >= 2,
        f"500 MB: check peaks at {check.mebibytes} MiB": check.mebibytes <= 64,
        f"500 MB: fix is {speedup:.1f} times as fast as onnxslim": speedup >= 3,
        f"500 MB: fix peaks at {fix.mebibytes} MiB": fix.mebibytes <= 700,
    }


def residual(folder: Path) -> dict[str, bool]:
    baseline, check, _, fix, onnxslim = _beside_peers(_model("residual", 10_000, folder), 3)
    ratio, speedup = check.seconds / baseline.seconds, onnxslim.seconds / fix.seconds
    return {
        f"residuals: check takes {ratio:.1f} times the import of onnx": ratio <= 4,
        f"residuals: fix is {speedup:.1f} times as fast as onnxslim": speedup > 1,
    }


def nodes(folder: Path) -> dict[str, bool]:
    model = _model("blocked", 100_000, folder)
    commands = {"`import onnx`": _IMPORT, "`check`": _check(model), "`fix`": _fix(model)}
    baseline, check, fix = _compared(commands, 3).values()
    checking, fixing = (each.seconds / baseline.seconds for each in (check, fix))
    return {
        f"100,000 nodes: check takes {checking:.1f} times the import of onnx": checking <= 10.5,
        f"100,000 nodes: fix takes {fixing:.1f} times the import of onnx": fixing <= 37.5,
        f"100,000 nodes: fix peaks at {fix.mebibytes} MiB": fix.mebibytes <= 1202,
    }


def families(folder: Path) -> dict[str, bool]:
    goals: dict[str, bool] = {}
    for kind in ("blocked", "residual", "fan", "control", "qdq", "decoder", "decoder-fp16"):
        flags = ["--dims=B=1:1:2,S=1:4:8"] * ("decoder" in kind) + ["--precision=fp16"] * (
            "fp16" in kind
        )
        models = {
            size: _model(kind.removesuffix("-fp16"), size, folder) for size in (2_000, 20_000)
        }
        for name, command in (("check", _check), ("fix", _fix)):
            commands = {f"`{name}`, {kind}, {n:,}": command(m, *flags) for n, m in models.items()}
            few, many = _compared(commands, 1).values()
            ratio = many.seconds / few.seconds
            goals[f"{kind}: {name} grows {ratio:.1f} times"] = ratio <= 12
    return goals


def folder(scratch: Path) -> dict[str, bool]:
    model = _model("decoder", 4_000, scratch)
    for number in range(15):
        shutil.copy(model, scratch / f"{number}.onnx")
    words, status = _check(str(scratch))
    commands = {"one core": (["taskset", "1", *words], status), "all cores": (words, status)}
    one, every = _compared(commands, 3).values()
    speedup, cores = one.seconds / every.seconds, os.cpu_count() or 1
    return {f"a folder is checked {speedup:.1f} times as fast on {cores} cores": speedup > 1}


def external(folder: Path) -> dict[str, bool]:
    model = _model("external", 300, folder)
    check, fix = _compared({"`check`, 5 GB": _check(model), "`fix`, 5 GB": _fix(model)}, 1).values()
    return {
        f"5 GB: check peaks at {check.mebibytes} MiB": check.mebibytes < 200,
        f"5 GB: fix peaks at {fix.mebibytes} MiB": fix.mebibytes < 5200,
    }


def main(names: list[str]) -> int:
    parts = {part.__name__: part for part in (large, residual, nodes, families, folder, external)}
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
