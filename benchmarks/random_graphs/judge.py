"""Holds `check` and `fix` to a real build, to onnxruntime and to the replay."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

import onnxdoc
from benchmarks.conformance.real_build import build_error
from benchmarks.conformance.run import is_misread
from benchmarks.random_graphs.draft import Array, run
from benchmarks.random_graphs.generator import Case


@dataclass(frozen=True)
class Outcome:
    build_error: str | None
    verdict: str
    """Of `check`: agrees, missed or false alarm."""
    repair: str = ""
    """Of `fix`: untouched, rescued, kept (it built before and after), left, or wrong."""
    replay: str = ""
    """The status of that rung in `fix`."""
    trials: tuple[str, ...] = ()
    detail: str = ""


def _options(case: Case) -> dict[str, Any]:
    return {
        "target": "rtx",
        "min_shapes": case.shapes(0),
        "opt_shapes": case.shapes(0),
        "max_shapes": case.shapes(1),
    }


def judge_check(case: Case) -> Outcome:
    """An error about a misread is no claim about the build."""
    error = build_error(case.model.SerializeToString(), *case.samples)
    errors = [
        each for each in onnxdoc.check(case.model, **_options(case)).errors if not is_misread(each)
    ]
    if bool(errors) == bool(error):
        return Outcome(error, "agrees")
    if error:
        return Outcome(error, "missed", detail=error)
    return Outcome(error, "false alarm", detail=f"{errors[0].rule}: {errors[0].message}")


def judge(case: Case) -> Outcome:
    checked, result = judge_check(case), onnxdoc.fix(case.model, **_options(case), trial_budget=60)
    trials = tuple(
        f.fix.description for f in result.applied if f.fix and f.rule == "repair-by-trial"
    )
    replay, error = result.evidence.replay, checked.build_error
    if not result.ok:
        repair, detail = (
            "left",
            "; ".join(f"{f.rule}: {f.message} ({f.no_fix})" for f in result.errors),
        )
    elif detail := _fault(case, result):
        repair = "wrong"
    else:
        repair = "rescued" if error else "kept" if result.applied else "untouched"
        detail = checked.detail or (replay.detail if replay.status != "passed" else "")
    return Outcome(error, checked.verdict, repair, str(replay.status), trials, detail)


def _fault(case: Case, result: onnxdoc.FixResult) -> str:
    """On the generator's own samples, which `fix` has not seen."""
    assert result.model is not None
    if result.applied:
        if error := build_error(result.model.SerializeToString(), *case.samples):
            return f"it does not build: {error}"
        if not _same_results(case, result):
            return "it differs in onnxruntime"
    replay = onnxdoc.build(result.model, inputs=case.samples, **_options(case)).evidence.replay
    return f"it is misread: {replay.detail}" if replay.status == "failed" else ""


def _same_results(case: Case, result: onnxdoc.FixResult) -> bool:
    """Where the original is steady: a rounding that tips a Floor or an ArgMax is no fault."""
    assert result.model is not None
    is_half = re.search(r"float16|to: int = 10\b", onnx.printer.to_text(case.model))
    tolerance = 2e-2 if is_half else 1e-3
    try:
        actual = run(result.model, case.samples)
    except Exception:
        return False
    random, expected = np.random.default_rng(0), run(case.model, case.samples)
    for sample, wanted, got in zip(case.samples, expected, actual, strict=True):
        for at, (old, new) in enumerate(zip(wanted, got, strict=True)):
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                return False
            if (wrong := _apart(old, new, tolerance)).any():
                nearby = run(
                    case.model, [_moved(sample, tolerance / 10, random) for _ in range(16)]
                )
                if (
                    wrong & ~np.any([_apart(old, each[at], tolerance / 2) for each in nearby], 0)
                ).any():
                    return False
    return True


def _apart(expected: Array, actual: Array, tolerance: float) -> Any:
    if expected.dtype.kind != "f" or expected.shape != actual.shape:
        return (
            np.asarray(expected != actual)
            if expected.shape == actual.shape
            else np.ones(expected.shape, bool)
        )
    scale = max(float(abs(expected).mean(dtype=float)), 1e-2)
    return np.asarray(~np.isclose(actual, expected, tolerance, tolerance * scale))


def _moved(sample: dict[str, Array], share: float, random: np.random.Generator) -> dict[str, Array]:
    floats = {name: x for name, x in sample.items() if x.dtype.kind == "f"}
    return sample | {
        n: np.asarray(x * random.uniform(1 - share, 1 + share, x.shape), x.dtype)
        for n, x in floats.items()
    }
