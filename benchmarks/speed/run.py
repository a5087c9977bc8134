"""Times whole commands side by side: python -m benchmarks.speed.run [PART...]. Linux only.

The parts are large, residual, nodes, families, folder and external. The last writes 10 GB to the temporary folder.
The first three also time the first release, which they take from the git history.
"""

import compileall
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
_FIRST_RELEASE = "f34b7b3"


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


def _first_release(folder: Path) -> Path:
    """A folder in which `python -m onnxdoc` finds that release, compiled."""
    (source := folder / "first-release").mkdir()
    archive = subprocess.check_output(["git", "archive", _FIRST_RELEASE, "onnxdoc", "rules"])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    (source / "rules").rename(source / "onnxdoc_rules")
    compileall.compile_dir(source, quiet=1)
    return source


def _with_first(name: str, command: Command, source: Path) -> dict[str, Command]:
    words, status = command
    return {
        name: (["env", "-C", str(source.parent), *words], status),
        f"{name}, first release": (["env", "-C", str(source), *words], status),
    }


def _beside_peers(model: str, folder: Path, repeats: int) -> tuple[Cost, Cost, Cost, Cost, Cost]:
    """check, the first release's check, trtcheck, fix and onnxslim."""
    tools = Path(sys.executable).parent
    checks: dict[str, Command] = {
        "`import onnx`": _IMPORT,
        **_with_first("`check`", _check(model), _first_release(folder)),
        "`trtcheck`": ([str(tools / "trtcheck"), model], None),
    }
    sanitize = [str(tools / "polygraphy"), "surgeon", "sanitize", "--fold-constants"]
    fixes: dict[str, Command] = {
        "`fix --no-build`": _fix(model),
        "`onnxslim`": ([str(tools / "onnxslim"), model, f"{model}.slim"], 0),
        "`polygraphy surgeon sanitize`": ([*sanitize, model, "-o", f"{model}.sane.onnx"], 0),
    }
    _, check, first, trtcheck = _compared(checks, repeats**2).values()
    fix, onnxslim, _ = _compared(fixes, repeats).values()
    return check, first, trtcheck, fix, onnxslim


def large(folder: Path) -> dict[str, bool]:
    check, first, trtcheck, fix, onnxslim = _beside_peers(_model("single", 30, folder), folder, 5)
    share, lead = check.seconds / first.seconds, trtcheck.seconds / check.seconds
    speedup = onnxslim.seconds / fix.seconds
    return {
        f"500 MB: check takes {share:.2f} of the first release's time": share <= 1,
        f"500 MB: check is {lead:.1f} times as fast as trtcheck": lead >= 2,
        f"500 MB: check peaks at {check.mebibytes} MiB": check.mebibytes <= 64,
        f"500 MB: fix is {speedup:.1f} times as fast as onnxslim": speedup >= 3,
        f"500 MB: fix peaks at {fix.mebibytes} MiB": fix.mebibytes <= 700,
    }


def residual(folder: Path) -> dict[str, bool]:
    check, first, _, fix, onnxslim = _beside_peers(_model("residual", 10_000, folder), folder, 3)
    share, speedup = check.seconds / first.seconds, onnxslim.seconds / fix.seconds
    return {
        f"residuals: check takes {share:.2f} of the first release's time": share <= 0.43,
        f"residuals: fix is {speedup:.1f} times as fast as onnxslim": speedup > 1,
    }


def nodes(folder: Path) -> dict[str, bool]:
    model, source = _model("blocked", 100_000, folder), _first_release(folder)
    goals = {}
    for name, command in (("check", _check(model)), ("fix", _fix(model))):
        now, first = _compared(_with_first(f"`{name}`", command, source), 3).values()
        share = now.seconds / first.seconds
        goals[f"100,000 nodes: {name} takes {share:.2f} of the first release's time"] = share <= 0.5
    return goals | {f"100,000 nodes: fix peaks at {now.mebibytes} MiB": now.mebibytes <= 1202}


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
