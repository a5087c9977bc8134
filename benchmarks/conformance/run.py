"""Holds `check` and `fix` to real TensorRT-RTX builds of ONNX's operator tests. Needs fork.

python -m benchmarks.conformance.run [NAME-PATTERN]    # uses the installed TensorRT-RTX
"""

import multiprocessing
import sys
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np
import onnx

import onnxdoc
from benchmarks.conformance.cases import Array, Case, agree, collect, run
from benchmarks.conformance.real_build import build_error
from onnxdoc.diagnosis.discovery import all_rules, family_of

AGREEMENT_BAR = 0.98
OTHER_INPUTS = 3


@dataclass(frozen=True)
class Outcome:
    name: str
    build_error: str | None
    verdict: str
    """agrees, misread, missed or false alarm."""
    repair: str
    """untouched, rescued, kept (it built before and after), left, or wrong."""
    detail: str


def other_inputs(case: Case) -> list[dict[str, Array]]:
    """The case's own values in other orders and, for floats, at other scales."""
    random = np.random.default_rng(7)

    def varied(x: Array) -> Array:
        shuffled = random.permutation(x.ravel()).reshape(x.shape)
        scale = random.uniform(0.5, 1.5, x.shape) if x.dtype.kind == "f" else 1
        return shuffled if x.dtype.kind != "f" else np.asarray(shuffled * scale).astype(x.dtype)

    return [{name: varied(x) for name, x in case.feeds.items()} for _ in range(OTHER_INPUTS)]


def is_equivalent(case: Case, fixed: onnx.ModelProto) -> bool:
    original = onnx.load_from_string(case.model).graph
    if fixed.graph.input != original.input or fixed.graph.output != original.output:
        return False
    for feeds in (case.feeds, *other_inputs(case)):
        expected = run(case.model, feeds)
        if expected is not None:
            tolerance = 1e-2 if any(x.dtype == np.float16 for x in expected) else 1e-4
            floats = [np.abs(x[np.isfinite(x)]) for x in expected if x.dtype.kind == "f"]
            scale = max((float(x.mean(dtype=float)) for x in floats if x.size), default=0)
            actual = run(fixed.SerializeToString(), feeds)
            if not agree(expected, actual, tolerance, tolerance * min(scale, 100)):
                return False
    return True


def judge(case: Case) -> Outcome:
    error = build_error(case.model, case.feeds)
    errors = onnxdoc.check(case.model).errors
    if bool(errors) == bool(error):
        verdict = "agrees"
    elif not errors:
        verdict = "missed"
    else:
        verdict = "misread" if all(map(is_misread, errors)) else "false alarm"

    result = onnxdoc.fix(case.model, build=False)
    detail = "; ".join(f"{each.rule}: {each.no_fix or 'fix not applied'}" for each in result.errors)
    repair = "left" if error else "untouched"
    if result.applied and result.model is not None:
        error_after = build_error(result.model.SerializeToString(), case.feeds)
        detail = detail or error_after or ""
        if not is_equivalent(case, result.model) or (error_after and not error):
            repair = "wrong"
        elif not error_after:
            repair = "rescued" if error else "kept"
    if verdict in ("missed", "false alarm"):
        detail = error or errors[0].message
    return Outcome(case.name, error, verdict, repair, detail)


def is_misread(finding: onnxdoc.Finding) -> bool:
    rule = all_rules()[finding.rule]
    return family_of(rule) == "misreads" or any(example.misread for example in rule.flagged)


def main(pattern: str) -> int:
    cases = [case for case in collect() if fnmatch(case.name, pattern)]
    target = onnxdoc.check(cases[0].model).target
    with multiprocessing.get_context("fork").Pool() as pool:
        outcomes = pool.map(judge, cases, chunksize=8)
    for each in outcomes:
        if each.verdict not in ("agrees", "misread") or each.repair in ("left", "wrong"):
            line = " ".join(each.detail.split())[:200]
            print(f"{each.name}: {each.verdict}, {each.repair}: {line}", file=sys.stderr)
    verdicts = Counter(each.verdict for each in outcomes)
    repairs = Counter(each.repair for each in outcomes)
    agreement = (verdicts["agrees"] + verdicts["misread"]) / len(outcomes)
    print(f"{target.title}: {len(outcomes)} cases")
    print(f"fail to build: {sum(bool(each.build_error) for each in outcomes)}")
    print(f"check agrees: {agreement:.1%} {dict(verdicts)}")
    print(f"fix: {dict(repairs)}")
    return int(agreement < AGREEMENT_BAR or repairs["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else "*"))
