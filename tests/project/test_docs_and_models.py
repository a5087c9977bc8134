import io
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from PIL import Image

import onnxdoc
from benchmarks.precision.calibration import cache_text
from onnxdoc.diagnosis.discovery import all_rules
from support import MODELS, ROOT, needs_rtx, parse, random_feeds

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
    # The last three rungs depend on the installed version and on the hardware.
    lines = [line for line in shown.splitlines() if not re.match("  (replay|build|engine)", line)]
    assert set(lines) <= set(stdout.splitlines())


@needs_rtx
def test_the_tutorial_shows_what_its_commands_print(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, copy), *parts = re.findall(
        r"```(sh|text)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL
    )
    shutil.copy(ROOT / copy.split()[1], copy.split()[2])
    statuses = []
    for (_, command), (_, shown) in zip(parts[::2], parts[1::2], strict=True):
        status, stdout, _ = cli(*shlex.split(command)[1:])
        statuses.append(status)
        assert set(shown.splitlines()) <= set(stdout.splitlines()), stdout
    assert statuses == [1, 1, 0, 0]
    assert Path("fixed.engine").stat().st_size


TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    texts = (page.read_text(encoding="utf-8") for page in PAGES if page != TUTORIAL)
    return [
        block for text in texts for block in re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
    ]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the manual's examples speak of."""
    shutil.copytree(MODELS, tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    model = onnx.load(MODELS / "encoder_decoder.onnx")
    onnx.save(model, "model.onnx")
    Path("model.cache").write_text(cache_text(model, [random_feeds(model)]))
    head = """head (float[1,3,8,8] x) => (y) <float[7,3,1,1] w, int64[3] flat = {1,7,64}> {
        map = Conv(x, w)  columns = Reshape(map, flat)  y = Sigmoid(columns) }"""
    onnx.save(parse(head), "yolo.onnx")
    images = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8)
    np.savez("samples.npz", x=images.transpose(0, 3, 1, 2) / 255)
    Path("photos").mkdir()
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(f"photos/{number}.png")
    log = "[I] TensorRT version: 8.6.1\n&&&& PASSED TensorRT.trtexec\n"
    Path("build.log").write_text(log)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log.encode())))


@needs_rtx
@pytest.mark.parametrize(
    "line", re.findall(r"(?:^|\| )onnxdoc ([^#>\n]+)", "".join(blocks("sh")), re.M)
)
def test_the_commands_in_the_docs_run(line, readers_folder, cli):
    status, stdout, stderr = cli(*shlex.split(line))
    assert status == int("demo.onnx --target all" in line), stdout + stderr


def test_the_config_file_in_the_docs_is_read(readers_folder):
    [config] = [block for block in blocks("toml") if "[tool.onnxdoc]" in block]
    Path("pyproject.toml").write_text(config)
    shutil.copytree("models", "desktop")
    report = onnxdoc.check(["models/demo.onnx", "desktop/demo.onnx"])
    assert [target.name for target in report.targets.values()] == ["trt-8.5", "rtx"]


def test_the_yaml_in_the_docs_names_what_exists():
    hooks, workflow = map(yaml.safe_load, blocks("yaml"))
    offered = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert {hook["id"] for hook in hooks["repos"][0]["hooks"]} == {hook["id"] for hook in offered}
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    assert workflow["steps"][-1]["with"].keys() <= inputs.keys()


def test_the_signature_in_the_docs_is_valid():
    [code] = [block for block in blocks("python") if "SIGNATURES" in block]
    names = {}
    exec(code, names)
    assert names["SIGNATURES"][0].id in all_rules()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        goal = page.parent / path if path else page
        assert goal.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", goal.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
