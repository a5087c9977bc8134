"""The project as users get it: installed outside the checkout, with no TensorRT."""

import json
import os
import shutil
import subprocess
import sys

import onnx
import pytest

from support import MODELS, ROOT, needs_rtx, ops, parse

pytestmark = pytest.mark.packaging

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def call(*command, cwd, status=0, **variables):
    # A hook that runs the tests sets GIT_ variables that point at the real repository.
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    # Compiling all of the dependencies would take most of the time, so only those in use are.
    env |= {"PIP_COMPILE": "false", "PYTHONDONTWRITEBYTECODE": ""}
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
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", cwd=source)
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    pip, demo = (
        [sys.executable, "-m", "pip", "-q", "--python", scripts / "python"],
        MODELS / "demo.onnx",
    )

    for requirement in (*(tmp_path / "dist").glob("*.whl"), f"git+{source.as_uri()}"):
        call(*pip, "uninstall", "-y", "onnxdoc", cwd=tmp_path)
        call(*pip, "install", requirement, cwd=tmp_path)
        report = call(scripts / "onnxdoc", "fix", demo, "-o", "fixed.onnx", cwd=tmp_path)
        assert "trt-11, TensorRT 11 (the default" in report
        assert "parity passed" in report
        assert "not run: no TensorRT is installed" in report
        page = call(scripts / "onnxdoc", "check", "fixed.onnx", "--format", "html", cwd=tmp_path)
        assert "<style>" in page
        code = "import onnxdoc; print(onnxdoc.check('fixed.onnx').ok)"
        assert call(scripts / "python", "-c", code, cwd=tmp_path).strip() == "True"


def test_the_pre_commit_hooks(tmp_path, source):
    project = tmp_path / "project"
    project.mkdir()
    for name in ("demo.onnx", "encoder_decoder.onnx"):
        shutil.copy(MODELS / name, project)
    (project / "notes.txt").write_text("not a model")
    (project / "large.onnx").write_text(LFS_POINTER)
    revision = call("git", "rev-parse", "HEAD", cwd=source).strip()
    hooks = [{"id": "onnxdoc"}, {"id": "onnxdoc-fix"}]
    config = {"repos": [{"repo": str(source), "rev": revision, "hooks": hooks}]}
    (project / ".pre-commit-config.yaml").write_text(json.dumps(config))
    commit_all(project)

    def hook(name, status):
        command = [sys.executable, "-m", "pre_commit", "run", name, "--all-files"]
        return call(*command, cwd=project, status=status, PRE_COMMIT_HOME=str(tmp_path / "cache"))

    report = hook("onnxdoc", 1)
    assert "error[uint8-before-cast]" in report
    assert "in 2 models" in report
    assert "files were modified" in hook("onnxdoc-fix", 1)
    assert "Skipped large.onnx" in hook("onnxdoc", 0)
    hook("onnxdoc-fix", 0)


@needs_rtx
def test_the_example_package_is_found_and_passes_the_contract(tmp_path):
    package = shutil.copytree(ROOT / "docs/examples/house_rules", tmp_path / "package")
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-build-isolation",
        "--target",
        "site",
        package,
        cwd=tmp_path,
    )
    site = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    onnx.save(parse("g (float[2] x) => (y) { d = Dropout(x)  y = Relu(d) }"), tmp_path / "m.onnx")
    command = [sys.executable, "-m", "onnxdoc", "fix", "m.onnx", "--in-place", "--no-build"]
    assert "leftover-dropout" in call(*command, **site)
    assert ops(onnx.load(tmp_path / "m.onnx")) == ["Relu"]
    report = call(sys.executable, "-m", "pytest", "-q", package / "test_rules.py", **site)
    assert " passed in" in report
    assert "skipped" not in report
