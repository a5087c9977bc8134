"""Holds `check` and `fix` to random graphs. Needs fork, and TensorRT-RTX.

python -m benchmarks.random_graphs.run FIRST-SEED COUNT [--sweep] [--check-only] [--keep FOLDER]
"""

import argparse
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx

from benchmarks.random_graphs.generator import OPERATORS, Case, generate
from benchmarks.random_graphs.judge import Outcome, judge, judge_check
from benchmarks.random_graphs.shrink import shrink


def _gist(outcome: Outcome) -> tuple[str, str]:
    return outcome.verdict, re.sub(r"\S*\d\S*", "", outcome.detail)[:70]


def _outcome(options: argparse.Namespace, seed: int) -> Outcome | None:
    case = generate(seed, OPERATORS[seed % len(OPERATORS)] if options.sweep else None)
    if case is None:
        return None
    outcome = judge_check(case) if options.check_only else judge(case)
    if outcome.detail or outcome.trials:
        words = " ".join(f"{outcome.detail} {list(outcome.trials) or ''}".split())
        print(f"{seed}: {outcome.verdict}, {outcome.repair}: {words[:400]}", file=sys.stderr)
    if options.keep and options.check_only and outcome.verdict != "agrees":
        wanted = _gist(judge_check(case))
        _keep(
            shrink(case, lambda each: _gist(judge_check(each)) == wanted),
            options.keep / f"{seed}-check",
        )
    if options.keep and outcome.repair in ("left", "wrong"):
        _keep(case, options.keep / f"{seed}-{outcome.repair}")
    return outcome


def _keep(case: Case, stem: Path) -> None:
    stem.parent.mkdir(exist_ok=True)
    onnx.save(case.model, stem.with_suffix(".onnx"))
    for corner, sample in zip(("min", "max"), case.samples, strict=True):
        np.savez(stem.with_suffix(f".{corner}.npz"), **sample)  # type: ignore[arg-type]


def _outcomes(
    options: argparse.Namespace, seeds: list[int], workers: int | None = None
) -> list[Outcome | None]:
    """onnxruntime crashes on a few drawn nodes, so the pool is started anew after such a seed."""
    found: list[Outcome | None] = []
    try:
        with ProcessPoolExecutor(workers, get_context("fork")) as pool:
            found.extend(pool.map(partial(_outcome, options), seeds))
    except BrokenProcessPool:
        if workers == 1:
            print(f"{seeds[len(found)]}: the process crashed", file=sys.stderr)
            return [*found, None, *_outcomes(options, seeds[len(found) + 1 :], 1)]
        rest = seeds[len(found) :]
        return [*found, *_outcomes(options, rest[:8], 1), *_outcomes(options, rest[8:])]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--sweep", action="store_true", help="one operator in each model, in turn")
    parser.add_argument("--check-only", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the cases that went wrong")
    options = parser.parse_args()
    __import__("tensorrt_rtx")  # once, before the forks
    seeds = list(range(options.first, options.first + options.count))
    outcomes = list(filter(None, _outcomes(options, seeds)))
    verdicts, failing = (
        Counter(each.verdict for each in outcomes),
        [each for each in outcomes if each.build_error],
    )
    print(f"{len(outcomes)} models, of which {len(failing)} fail to build")
    print(f"check agrees: {verdicts['agrees'] / len(outcomes):.1%} {dict(verdicts)}")
    repairs = Counter(each.repair for each in outcomes)
    if not options.check_only:
        print(f"fix rescues: {repairs['rescued'] / max(len(failing), 1):.1%} {dict(repairs)}")
        print(f"repaired by trial: {sum(bool(each.trials) for each in outcomes)}")
        print(f"replay: {dict(Counter(each.replay for each in outcomes if each.repair != 'left'))}")
    return int(repairs["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
