import re
import runpy

import onnx
import pytest

import onnxdoc
from onnxdoc.diagnosis.discovery import all_rules
from support import MODELS, ROOT, needs_rtx

MAKERS = runpy.run_path(str(MODELS / "make_models.py"))["MODELS"]


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_the_example_models_are_what_their_script_makes(make):
    assert onnx.load(MODELS / f"{make.__name__}.onnx") == make()


def test_the_rules_page_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_rules_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run 'make docs'"


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/writing-a-rule.md"])
def test_the_python_in_the_docs_runs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    [code] = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    names = {}
    exec(code, names)
    if rule := names.get("SquareByPow"):
        monkeypatch.setitem(all_rules(), rule.id, rule())
        names["result"] = onnxdoc.fix(rule.flagged[0].model(), target="trt-8.6", build=False)
    assert names["result"].applied


@needs_rtx
def test_the_readme_shows_what_the_demo_prints(cli):
    stdout = cli("fix", MODELS / "demo.onnx", "--dry-run", "--shapes", "image:1x48x64x3")[1]
    [shown] = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    # The last two rungs depend on the installed version and on the hardware.
    lines = [line for line in shown.splitlines() if not line.startswith(("  build", "  engine"))]
    assert set(lines) <= set(stdout.splitlines())
