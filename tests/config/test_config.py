import json
import shutil

import onnx
import pytest

import onnxdoc
from support import MODELS, parse, rule_ids

PROJECT = """
[tool.onnxdoc]
target = "jetpack-5"
ignore = ["layout"]
shapes = "image:1x48x64x3"
exclude = ["old"]

[[tool.onnxdoc.overrides]]
files = ["desktop/*.onnx"]
target = "rtx"
shapes = { image = [2, 32, 32, 3] }
"""
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    for folder in ("jetson", "desktop", "old", ".venv"):
        (tmp_path / folder).mkdir()
        shutil.copy(MODELS / "demo.onnx", tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_file_gives_the_target_rules_and_shapes(project):
    report = onnxdoc.check("jetson/demo.onnx")
    assert (report.target.name, report.target.origin) == ("trt-8.5", "jetpack-5 in pyproject.toml")
    assert not {"redundant-transposes", "profile-missing"} & set(rule_ids(report.findings))
    assert onnxdoc.check(onnx.load("desktop/demo.onnx")).target.name == "trt-8.5"


def test_an_override_holds_for_its_paths_from_anywhere(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    result = onnxdoc.fix(project / "jetson/../desktop/demo.onnx", build=False)
    assert result.target.name == "rtx"
    assert result.profile["image"].opt == (2, 32, 32, 3)


def test_arguments_win_and_the_file_can_be_switched_off(project, cli):
    assert onnxdoc.check("desktop/demo.onnx", target="trt-8.2").target.name == "trt-8.2"
    assert onnxdoc.check("jetson/demo.onnx", select="redundant-transposes").findings
    assert "pyproject.toml" not in cli("check", "jetson", "--no-config")[1]
    (project / "other.toml").write_text('target = "trt-8.0"')
    assert "trt-8.0 in other.toml" in cli("check", "jetson", "--config", "other.toml")[1]


def test_the_nearest_file_counts(project):
    (project / "jetson/onnxdoc.toml").write_text('target = "trt-8.6"\nfail_on = "note"')
    report = onnxdoc.check("jetson/demo.onnx", select="layout")
    assert report.target.name == "trt-8.6"
    assert not report.errors and not report.ok


def test_shapes_for_every_model_do_not_trouble_one_without_that_input(project):
    assert onnxdoc.check(parse("g (float[2] x) => (y) { y = Relu(x) }")).findings == []


def test_the_tolerance_comes_from_the_file(project):
    one, other = (
        parse(f"g (float[9] x) => (y) <float k = {{{k}}}> {{ y = Mul(x, k) }}") for k in (1, 1.01)
    )
    assert not onnxdoc.verify(one, other).ok
    (project / "onnxdoc.toml").write_text("tolerance = 0.05")
    assert onnxdoc.verify(one, other).evidence.parity.status == "passed"


def test_a_folder_is_searched_and_each_file_has_its_target(project, cli):
    status, stdout, _ = cli("check", ".", "jetson/demo.onnx", "--format", "json")
    report = json.loads(stdout)
    assert status == 1
    assert [target["name"] for target in report["file_targets"].values()] == ["rtx", "trt-8.5"]
    assert len(report["files"]) == 2
    (project / "empty").mkdir()
    assert cli("check", "empty")[0] == 2


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('taget = "rtx"', "unknown key 'taget' (did you mean 'target'?)"),
        ('[[overrides]]\nfiles = "x"\nshape = "a:1"', "did you mean 'shapes'"),
        ('[[overrides]]\ntarget = "rtx"', "needs 'files'"),
        ('target = "jetpak-5"', "jetpack-5"),
        ("target = 8.6", "must be a string"),
        ('ignore = ["no-such-rule"]', "Unknown rule"),
        ("tolerance = true", "positive number"),
        ("shapes = { x = [1.5] }", "whole numbers"),
        ("overrides = 3", "list of tables"),
        ('plugin-lib = "evil.so"', "only --plugin-lib"),
        ("target = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_gets_one_sentence(project, cli, text, complaint):
    (project / "onnxdoc.toml").write_text(text)
    status, _, stderr = cli("check", "jetson/demo.onnx")
    assert status == 2
    assert complaint in stderr
    assert "onnxdoc.toml" in stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(project, encoding):
    (project / "onnxdoc.toml").write_text('target = "trt-8.0"\r\n', encoding)
    assert onnxdoc.check("jetson/demo.onnx").target.name == "trt-8.0"


def test_a_git_lfs_pointer_is_skipped_only_on_request(tmp_path, cli):
    pointer = tmp_path / "large.onnx"
    pointer.write_text(LFS_POINTER)
    assert cli("check", pointer)[0] == 2
    for command in (["check"], ["fix", "--in-place"]):
        status, _, stderr = cli(*command, "--skip-lfs-pointers", pointer)
        assert status == 0
        assert "Git LFS pointer" in stderr
    assert onnxdoc.check(pointer, skip_lfs_pointers=True).evidence.static.status == "not run"


def test_several_models_are_fixed_in_place_past_a_bad_one(project, cli):
    models = ["jetson/demo.onnx", "missing.onnx", "desktop/demo.onnx"]
    assert cli("fix", *models, "-o", "out.onnx")[0] == 2
    assert cli("fix", *models, "--in-place", "--no-build")[0] == 2
    assert onnxdoc.check(["jetson", "desktop"]).ok
