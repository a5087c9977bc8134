"""Repair by trial, and builds over a range of sizes."""

import onnxdoc
from support import assert_same_results, needs_rtx, ops, parse, rule_ids

pytestmark = needs_rtx
TWO_FAULTS = """g (float[8] x, float[1,2,6] z) => (y, p) {
    y = ArgMax(x)
    p = LpPool<kernel_shape=[2]>(z) }"""
GROWING = """g (float[1,2] x) => (float[?,2] y) <int64 n = {3}, bool on = {1}> {
    y = Loop(n, on, x) <body = b (int64 i, bool go, float[?,2] v) => (bool more, float[?,2] w) {
        more = Identity(go)
        w = Concat<axis=0>(v, v) }> }"""
DEPTH_FOLLOWS_A_SIZE = "g (float[2,N] x) => (y) { y = Hardmax(x) }"


def without_rules(model, **options):
    return onnxdoc.fix(model, target="rtx", ignore="restrictions", **options)


def test_one_fault_after_another_is_repaired_in_the_builder_s_words():
    result = without_rules(parse(TWO_FAULTS))
    assert (result.ok, rule_ids(result.applied)) == (True, ["repair-by-trial"] * 2)
    assert "at least 2 dimensions" in result.applied[0].fix.description
    assert (result.evidence.parity.status, result.evidence.build.status) == ("passed", "passed")
    assert_same_results(parse(TWO_FAULTS), result.model)


def test_the_repaired_model_is_the_one_that_is_written(tmp_path):
    assert without_rules(parse(TWO_FAULTS), output=tmp_path / "out.onnx").ok
    assert onnxdoc.build(tmp_path / "out.onnx", target="rtx").ok


def test_a_budget_of_nothing_tries_nothing():
    result = without_rules(parse(TWO_FAULTS), trial_budget=0)
    assert (result.applied, rule_ids(result.errors)) == ([], ["build-failed"])


def test_a_stand_in_s_refusal_causes_no_rewrite():
    result = onnxdoc.fix(parse(TWO_FAULTS), target="trt-10.3", ignore="restrictions")
    assert (result.applied, result.evidence.build.status) == ([], "inconclusive")


def test_an_error_that_its_rule_cannot_fix_is_tried_too():
    result = onnxdoc.fix(parse(GROWING), target="rtx")
    assert (result.ok, "Loop" in ops(result.model)) == (True, False)
    assert_same_results(parse(GROWING), result.model)


def test_help_does_not_promise_the_fix_that_has_just_failed():
    model = parse(DEPTH_FOLLOWS_A_SIZE.replace("Hardmax", "Det").replace("2,N", "2,2"))
    result = onnxdoc.fix(model, target="rtx")
    assert result.errors and not any("'onnxdoc fix'" in each.help for each in result.errors)


def test_a_model_that_builds_at_one_size_only_is_an_error_that_names_the_axis():
    [error] = onnxdoc.build(parse(DEPTH_FOLLOWS_A_SIZE), target="rtx", ignore="restrictions").errors
    assert (error.rule, "axis 1 of 'x'" in error.message) == ("frozen-profile-only", True)
    assert without_rules(parse(DEPTH_FOLLOWS_A_SIZE)).evidence.build.detail.endswith(
        "range of sizes"
    )


def test_one_given_shape_is_said_to_be_one():
    result = without_rules(parse(DEPTH_FOLLOWS_A_SIZE), shapes="x:2x5")
    assert (result.applied, result.evidence.build.detail.endswith("one shape only")) == ([], True)
