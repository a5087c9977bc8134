"""The GitHub Action, and the examples for export pipelines."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import onnxdoc
from support import MODELS, ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_action_and_the_workflow(tmp_path):
    # actionlint reads an action's inputs but not its steps, so those go into a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = tmp_path / "steps.yml"
    steps.write_text(yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"job": job}}))
    linted = subprocess.run(
        ["actionlint", ".github/workflows/ci.yml", steps], cwd=ROOT, capture_output=True, text=True
    )
    assert (linted.returncode, linted.stdout) == (0, "")


@pytest.mark.skipif(os.name == "nt", reason="needs bash")
def test_the_action_s_script(tmp_path):
    (tmp_path / "onnxdoc").symlink_to(Path(sys.executable).parent.parent)
    names = ["$(touch owned) a.onnx", "-b.onnx"]
    for name in names:
        shutil.copy(MODELS / "demo.onnx", tmp_path / name)
    inputs = {"MODELS": "\n".join(names), "TARGET": "jetpack-5", "FAIL_ON": "", "SARIF": "a.sarif"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", ACTION["runs"]["steps"][2]["run"]],
        cwd=tmp_path,
        env=os.environ | inputs | {"RUNNER_TEMP": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert all(f"::error file={name}," in done.stdout for name in names)
    assert json.loads((tmp_path / "a.sarif").read_text())["runs"][0]["results"]
    assert not (tmp_path / "owned").exists()


@pytest.mark.parametrize(
    ("script", "needs", "target"),
    [
        ("export_pytorch.py", "onnxscript", "jetpack-4.6"),
        ("export_tf2onnx.py", "tf2onnx", "trt-11"),
    ],
)
def test_the_export_examples(script, needs, target, tmp_path):
    if importlib.util.find_spec(needs) is None:
        pytest.skip(f"{needs} is not installed")
    command = [sys.executable, ROOT / "docs/examples" / script, tmp_path / "out.onnx"]
    assert "parity passed" in subprocess.run(command, capture_output=True, text=True).stdout
    assert onnxdoc.check(tmp_path / "out.onnx", target=target, fail_on="warning").ok


def test_the_action_uploads_its_report_after_a_failed_check():
    upload = ACTION["runs"]["steps"][-1]
    assert ("upload-sarif" in upload["uses"], "always()" in upload["if"]) == (True, True)


def test_the_hook_for_configs_passes_over_other_text_files(cli, tmp_path, monkeypatch):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    [hook] = [each for each in hooks if each["id"] == "onnxdoc-config"]
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODELS / "encoder_decoder.onnx", "net.onnx")
    config = "[property]\nonnx-file=net.onnx\nnetwork-type=100\nmodel-color-format=2\n"
    for name, text in {
        "requirements.txt": "onnx\n",
        "ci.yml": "on: push\n",
        "pgie.txt": config,
    }.items():
        assert re.search(hook["files"], name)
        Path(name).write_text(text)
    command = hook["entry"].split()[1:]
    assert cli(*command, "requirements.txt", "ci.yml")[0] == 0
    status, stdout, _ = cli(*command, "requirements.txt", "pgie.txt")
    assert (status, "pgie.txt:4, model-color-format" in stdout) == (1, True)
