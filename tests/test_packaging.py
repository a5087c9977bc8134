"""The project as users get it: installed outside the checkout, with no TensorRT."""

import os
import shutil
import subprocess
import sys

import pytest

from support import MODELS, ROOT

pytestmark = pytest.mark.packaging

USER_RULE = '''
from onnxdoc.kit import Rule

class NoRelu(Rule):
    """A house rule."""
    id, ops = "no-relu", ("Relu",)

    def check(self, node, context):
        yield self.note(node, "Relu.", "Avoid it.", "taste")
'''


def call(*command, cwd, status=0, **variables):
    # A hook that runs the tests sets GIT_ variables that point at the real repository.
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def commit_all(folder):
    call("git", "init", "-q", cwd=folder)
    call("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call("git", *identity, "commit", "-q", "--no-gpg-sign", "-m", "test", cwd=folder)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    for name in ("onnxdoc", "rules"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    commit_all(folder)
    return folder


def test_a_wheel_and_a_git_url_give_the_command_and_the_api(tmp_path, source):
    call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=source)
    call(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    pip, demo = [scripts / "python", "-m", "pip", "-q"], MODELS / "demo.onnx"

    for requirement in (*(tmp_path / "dist").glob("*.whl"), f"git+{source.as_uri()}"):
        call(*pip, "uninstall", "-y", "onnxdoc", cwd=tmp_path)
        call(*pip, "install", "--no-compile", requirement, cwd=tmp_path)
        report = call(scripts / "onnxdoc", "fix", demo, "-o", "fixed.onnx", cwd=tmp_path)
        assert "trt-11, TensorRT 11 (the default" in report
        assert "parity passed" in report
        assert "not run: no TensorRT is installed" in report
        code = "import onnxdoc; print(onnxdoc.check('fixed.onnx').ok)"
        assert call(scripts / "python", "-c", code, cwd=tmp_path).strip() == "True"


def test_the_pre_commit_hook(tmp_path, source):
    project = tmp_path / "project"
    project.mkdir()
    for name in ("demo.onnx", "encoder_decoder.onnx"):
        shutil.copy(MODELS / name, project)
    (project / "notes.txt").write_text("not a model")
    commit_all(project)
    hook = [sys.executable, "-m", "pre_commit", "try-repo", source, "onnxdoc", "--all-files"]
    report = call(*hook, cwd=project, status=1, PRE_COMMIT_HOME=str(tmp_path / "cache"))
    assert "error[uint8-before-cast]" in report
    assert "in 2 models" in report


def test_a_user_s_rule_is_found_through_the_entry_point(tmp_path):
    (tmp_path / "house_rules.py").write_text(USER_RULE)
    metadata = tmp_path / "house_rules-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: house-rules\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[onnxdoc.rules]\nhouse = house_rules\n")
    command = [sys.executable, "-m", "onnxdoc", "check", MODELS / "encoder_decoder.onnx"]
    assert "note[no-relu]" in call(*command, cwd=tmp_path)
