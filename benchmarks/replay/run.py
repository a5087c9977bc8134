"""Replays ONNX's operator tests, or measures the replay beside the build on real models.

python -m benchmarks.replay.run            # the operator tests
python -m benchmarks.replay.run FOLDER     # the sound models of benchmarks.real_models
"""

import os
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import onnxdoc
from benchmarks.conformance.cases import Case, collect
from benchmarks.real_models.cases import SOUND
from benchmarks.real_models.sources import UnavailableError


def _operator_test(case: Case) -> str:
    result = onnxdoc.build(case.model, target="rtx", inputs=case.feeds or None)
    rung = result.evidence.replay
    rules = {each.id for each in onnxdoc.rules()}
    is_known = any(each.rule in rules for each in result.errors)
    if rung.status in ("failed", "inconclusive") and not is_known:
        print(f"{case.name}: {rung}", file=sys.stderr)
    return f"{rung.status}{', as a rule says' * (rung.status == 'failed' and is_known)}"


def operator_tests() -> int:
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        statuses = Counter(pool.map(_operator_test, collect(), chunksize=8))
    print(dict(statuses))
    return int(statuses["failed"] > 0)


def _megabytes(pid: int) -> float:
    """What a process and its descendants have allocated, on Linux."""
    total = 0.0
    with suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        total += sum(map(int, re.findall(r"Pss_Anon: +(\d+)", rollup))) * 1024 / 1e6
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_megabytes(int(child)) for child in children.read_text().split())
    return total


def _timed(path: Path, shapes: str | None) -> tuple[onnxdoc.Rung, float, float, float]:
    """The replay's seconds and megabytes include onnxruntime's."""
    marks: list[tuple[float, str]] = []
    sizes, done = [_megabytes(os.getpid())], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            if marks and marks[-1][1].startswith("Replaying"):
                sizes.append(_megabytes(os.getpid()))

    threading.Thread(target=watch, daemon=True).start()
    result = onnxdoc.build(
        path,
        target="rtx",
        shapes=shapes,
        progress=lambda line: marks.append((time.monotonic(), line)),
    )
    done.set()
    spans = [
        (line, end - start)
        for (start, line), (end, _) in pairwise([*marks, (time.monotonic(), "")])
    ]
    build, replay = (
        sum(took for line, took in spans if line.startswith(word))
        for word in ("Building", "Replaying")
    )
    return result.evidence.replay, build, replay, max(sizes) - sizes[0]


def real_models(folder: Path) -> int:
    print("| Model | MB | Replay | Its seconds | The build's | Its MB |\n|---|---|---|---|---|---|")
    _timed(SOUND[-1].source(folder), None)  # starts the worker
    failures = 0
    for case in SOUND:
        try:
            path = case.source(folder)
        except (UnavailableError, OSError) as error:
            print(f"| {case.name} | | not run: {str(error)[:60]} | | | |")
            continue
        rung, build, replay, memory = _timed(path, case.shapes)
        failures += rung.status == "failed"
        print(
            f"| {case.name} | {path.stat().st_size / 1e6:.0f} | {rung} |",
            f"{replay:.1f} | {build:.1f} | {memory:.0f} |",
            flush=True,
        )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(real_models(Path(sys.argv[1]).resolve()) if sys.argv[1:] else operator_tests())
