"""Holds every rule to its own examples."""

import pytest

import onnxdoc_rules
from onnxdoc.kit import testing
from support import OLD_ONNXRUNTIME


@pytest.mark.parametrize("case", testing.cases(onnxdoc_rules), ids=str)
def test_contract(case):
    if OLD_ONNXRUNTIME and case.name.startswith("stft-form-flagged"):
        pytest.skip("onnxruntime 1.23 gives other results on each run for a complex STFT")
    case.run()
