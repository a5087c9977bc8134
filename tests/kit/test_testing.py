"""The contract fails the rules that it should."""

import sys

import numpy as np
import pytest

from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.kit import Example, Fix, Rule, testing
from support import needs_rtx

NEG = Example("g (float[3] x) => (y) { y = Neg(x) }")
ABS = Example("g (float[3] x) => (y) { y = Abs(x) }")


@needs_rtx
@pytest.mark.parametrize(
    ("factor", "severity", "examples", "failing"),
    [
        (-1, "warning", (NEG, ABS), None),
        (1, "warning", (NEG, ABS), "flagged"),
        (-1, "error", (NEG, ABS), "flagged"),
        (-1, "warning", (ABS, ABS), "flagged"),
        (-1, "warning", (NEG, NEG), "near-miss"),
    ],
    ids=["right", "wrong fix", "false alarm", "not flagged", "too eager"],
)
def test_a_faulty_rule_fails_its_case(monkeypatch, factor, severity, examples, failing):
    class NoNeg(Rule):
        """Neg."""

        id, ops, source = "no-neg", ("Neg",), "a test"
        flagged, near_misses = examples[:1], examples[1:]

        def check(self, node, context):
            def rewrite(patch):
                patch.replace(node.output, patch.expr(node.input()) * factor)

            yield getattr(self, severity)(node, "Neg.", "Avoid it.", Fix.exact("multiply", rewrite))

    monkeypatch.setitem(all_rules(), "no-neg", NoNeg())
    failed = []
    for case in testing.cases(sys.modules[__name__]):
        try:
            case.run()
        except AssertionError:
            failed.append(case.name)
    assert failed == ([f"no-neg-{failing}-0"] if failing else [])


@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_an_infinity_does_not_widen_the_tolerance(odd):
    testing.assert_close([np.float32([odd, 1])], [np.float32([odd, 1.000001])])
    with pytest.raises(AssertionError):
        testing.assert_close([np.float32([odd, 1])], [np.float32([odd, 2])])
