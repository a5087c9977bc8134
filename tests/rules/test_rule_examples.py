"""Holds every rule to its own examples."""

import inspect

import onnx
import pytest

import onnxdoc
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.graph.profile import parse_shapes
from support import (
    OLD_ONNXRUNTIME,
    assert_close,
    fix,
    needs_rtx,
    ops,
    random_feeds,
    rule_ids,
    run,
    run_anyhow,
)

CHECK_OPTIONS = set(inspect.signature(onnxdoc.check).parameters)


def cases(kind):
    return [
        pytest.param(rule, example, id=f"{rule.id}-{number}")
        for rule in all_rules().values()
        for number, example in enumerate(getattr(rule, kind))
    ]


def check_options(example):
    return {key: value for key, value in example.options.items() if key in CHECK_OPTIONS}


def own_findings(rule, example):
    """What the rule reports: in `check`, or for a rule that waits for its flag, in `fix`."""
    report = onnxdoc.check(example.model(), target=example.target, **check_options(example))
    assert "rule-crashed" not in rule_ids(report.findings)
    found = [finding for finding in report.findings if finding.rule == rule.id]
    if not found:
        result = fix(example.model(), example.target, **example.options)
        found = [each for each in result.applied + result.remaining if each.rule == rule.id]
    return found


def rtx_build(model, example):
    options = {k: v for k, v in check_options(example).items() if k != "calibration_cache"}
    return onnxdoc.build(model, target="rtx", **options).evidence.build


@pytest.mark.parametrize("rule", all_rules().values(), ids=all_rules())
def test_rule_is_documented(rule):
    assert rule.explanation.splitlines()[0].endswith(".")
    assert rule.source
    assert rule.flagged
    assert rule.near_misses


@needs_rtx
@pytest.mark.parametrize(("rule", "example"), cases("flagged"))
def test_example_is_flagged_fixed_equal_and_built(rule, example):
    finding, *_ = own_findings(rule, example)
    assert finding.message.endswith(".")
    assert finding.help
    assert (finding.fix is None) == bool(finding.no_fix)

    original = example.model()
    if example.target == "rtx":
        refused = finding.severity == "error" and not example.misread
        assert rtx_build(original, example).status == ("failed" if refused else "passed")
    if finding.fix is None:
        return
    if OLD_ONNXRUNTIME and rule.id == "stft-form":
        pytest.skip("onnxruntime 1.23 gives other results on each run for a complex STFT")
    options = {"allow_lossy": finding.fix.kind == "lossy", **example.options}

    result = fix(original, example.target, build=True, **options)
    assert original == example.model()
    assert rule.id in rule_ids(result.applied)
    assert rule.id not in rule_ids(result.remaining)
    assert result.ok
    parity = result.evidence.parity
    assert parity.status == "passed" or (
        options["allow_lossy"] and "moved the outputs" in parity.detail
    )
    plugins = {op for op in ops(result.model) if op.endswith("_TRT")}
    stand_in_lacks = plugins or {"DeformConv", "NonMaxSuppression", "RoiAlign"} & set(
        ops(result.model)
    )
    assert result.evidence.build.status == ("inconclusive" if stand_in_lacks else "passed")
    if not plugins:
        onnx.checker.check_model(result.model, full_check=True)
    again = fix(result.model, example.target, **check_options(example))
    assert not again.applied
    # test_plugin_replacements.py holds replacements to the references.
    has_plugin = any(op.endswith("_TRT") for op in ops(original))
    if (
        not finding.invalid
        and not has_plugin
        and all(each.fix.kind == "exact" for each in result.applied)
    ):
        feeds = random_feeds(result.model, parse_shapes(example.options.get("shapes")))
        assert_close(
            run_anyhow(original, feeds),
            run_anyhow(result.model, feeds) if OLD_ONNXRUNTIME else run(result.model, feeds),
        )


@needs_rtx
@pytest.mark.parametrize(("rule", "example"), cases("near_misses"))
def test_near_miss_is_left_alone(rule, example):
    assert own_findings(rule, example) == []
    if example.target == "rtx":
        assert rtx_build(example.model(), example).status == "passed"
