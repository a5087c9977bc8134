import importlib
import re

import pytest

import onnxdoc
from onnxdoc.diagnosis import discovery
from support import ROOT

RULE = "from onnxdoc.kit import Rule\nclass Slow(Rule):\n    id = 'slow'\n"


def found_in(tmp_path, monkeypatch, files, on_demand=False):
    for name, text in {"__init__.py": "", **files}.items():
        path = tmp_path / tmp_path.name / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    modules = discovery._within(importlib.import_module(tmp_path.name), on_demand)
    return [rule.id for module in modules for rule in discovery._rules_in(module)]


@pytest.mark.parametrize("files", [{}, {"performance/__init__.py": ""}], ids=["bare", "package"])
def test_a_new_family_is_found(tmp_path, monkeypatch, files):
    assert found_in(tmp_path, monkeypatch, {**files, "performance/slow.py": RULE}) == ["slow"]


def test_a_rule_among_the_log_messages_is_refused(tmp_path, monkeypatch):
    files = {"logs/__init__.py": "ON_DEMAND = True", "logs/slow.py": RULE}
    with pytest.raises(onnxdoc.InputError, match="does not import it"):
        found_in(tmp_path, monkeypatch, files, on_demand=True)


def test_every_rule_in_the_source_is_loaded():
    texts = (path.read_text("utf-8") for path in (ROOT / "rules").rglob("*.py"))
    written = {name for text in texts for name in re.findall(r'^    id = "(.*)"', text, re.M)}
    assert len(written) > 50
    assert written <= discovery.all_rules().keys()
