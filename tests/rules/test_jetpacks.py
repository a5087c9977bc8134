"""Whatever `fix` writes for a JetPack, in FP32 or FP16, holds no error that the model did not bring."""

import numpy as np
import pytest

import onnxdoc
from lowering_cases import MAKERS
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.evidence import Rung, Status
from onnxdoc.pipeline import fix_loop
from onnxdoc.target.platforms import ALIASES
from random_nodes import Draft

pytestmark = pytest.mark.jetpacks

JETPACKS = list(dict.fromkeys(name for alias, name in ALIASES.items() if "jetpack" in alias))
EXAMPLES = {(e.text, e.opset): (rule.id, e) for rule in all_rules().values() for e in rule.flagged}
_SHAPES = ("shapes", "min_shapes", "max_shapes")


@pytest.fixture(autouse=True)
def _without_parity(monkeypatch):
    """The contract tests compare the results. Here only the form counts."""
    monkeypatch.setattr(fix_loop, "compare", lambda *_: Rung(Status.PASSED, "not compared"))


def assert_clean(model, **options):
    for target in JETPACKS:
        brought = None
        for precision in ("fp32", "fp16"):
            result = onnxdoc.fix(model, target=target, precision=precision, build=False, **options)
            assert not result.rolled_back, (target, precision, result.rolled_back[0].no_fix)
            if left := [each for each in result.errors if "fp16" not in each.rule]:
                brought = brought or onnxdoc.check(model, target=target, **options).errors
                unfixable = [each for each in brought if not each.fix or each.fix.kind != "exact"]
                assert unfixable, (target, precision, [(each.rule, each.no_fix) for each in left])
                break


@pytest.mark.parametrize(
    ("rule", "example"), EXAMPLES.values(), ids=[r for r, _ in EXAMPLES.values()]
)
def test_an_example_ends_clean(rule, example):
    assert_clean(example.model(), **{k: v for k, v in example.options.items() if k in _SHAPES})


@pytest.mark.parametrize("make", MAKERS)
def test_a_lowering_ends_clean(make):
    draft = Draft(np.random.default_rng(1), True)
    assert_clean(make(draft)[0], inputs=draft.feeds)
