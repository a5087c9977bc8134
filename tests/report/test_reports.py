import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import onnx
import pytest

import onnxdoc
from support import MODELS, ROOT, needs_rtx, parse

DEMO = MODELS / "demo.onnx"
SCHEMA = json.loads((ROOT / "onnxdoc/report/report.schema.json").read_text())
HOSTILE = "</text></svg><script>alert(1)</script>\n::error::x\x1b[31m $(touch owned) %0A [a](b) é"


@pytest.fixture
def hostile(tmp_path, monkeypatch):
    """A model whose every name tries to be markup, a command or a colour."""
    model = parse("g (uint8[N,3] x) => (float[3,N] y) { t = Transpose(x)  y = Cast<to=1>(t) }")
    graph = model.graph
    graph.node[0].name = HOSTILE
    graph.input[0].name = graph.node[0].input[0] = f"in {HOSTILE}"
    graph.output[0].name = graph.node[1].output[0] = f"out {HOSTILE}"
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "a b,é.onnx")
    return "a b,é.onnx"


def test_the_verdict_comes_first_and_one_step_last(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DEMO, "my model.onnx")
    stdout = cli("check", "my model.onnx", "--target", "rtx", "--shapes", "image:1x48x64x3")[1]
    lines = stdout.splitlines()
    assert lines[0].startswith("FAILED for rtx: 4 errors")
    assert [line for line in lines if line.startswith("Next:")] == [lines[-2]]
    assert "--shapes image:1x48x64x3" in lines[-1]
    assert cli(*shlex.split(lines[-1])[1:], "--no-build")[0] == 0
    assert onnxdoc.check("my model.fixed.onnx", target="rtx").ok


def test_a_rule_with_much_to_say_is_cut_short(cli, tmp_path):
    nodes = " ".join(f"v{n + 1} = own.Op{n}(v{n})" for n in range(30))
    onnx.save(parse(f"g (float[2] v0) => (float[2] v30) {{ {nodes} }}"), tmp_path / "m.onnx")
    assert "and 22 more" in cli("check", tmp_path / "m.onnx", "--target", "rtx")[1]


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, is_coloured):
    terminal, child = os.openpty()
    env = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([sys.executable, "-m", "onnxdoc", "targets"], stdout=child, env=env, check=True)
    assert (b"\x1b[" in os.read(terminal, 1 << 16)) == is_coloured
    os.close(child), os.close(terminal)


def test_the_table_of_targets_names_the_jetpack(cli, tmp_path):
    model = parse("g (uint8[2,3] x) => (y) { y = Cast<to=1>(x) }", 13)
    onnx.save(model, tmp_path / "m.onnx")
    status, stdout, _ = cli("check", tmp_path / "m.onnx", "--target", "all")
    assert status == 0
    assert "JetPack 5.1 is the oldest with no error" in stdout
    verdicts = onnxdoc.check(DEMO, target="all").verdicts
    assert [each.target for each in verdicts] == [each.name for each in onnxdoc.targets()]
    for each in verdicts:
        assert each.errors == len(onnxdoc.check(DEMO, target=each.target).errors)
    assert cli("fix", DEMO, "--dry-run", "--target", "all")[0] == 2


COMMANDS = [
    ["check", MODELS, "--target", "all"],
    ["check", DEMO, "missing.onnx"],
    ["fix", DEMO, "--dry-run", "--no-build", "--precision", "fp16"],
    ["verify", DEMO, MODELS / "nhwc_resnet.onnx"],
    ["explain", "build.log"],
    pytest.param(["build", DEMO], marks=needs_rtx),
    pytest.param(["reduce", MODELS / "encoder_decoder.onnx", "-o", "small.onnx"], marks=needs_rtx),
]


@pytest.mark.parametrize("arguments", COMMANDS, ids=lambda arguments: arguments[0])
def test_every_command_in_every_format(cli, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("build.log").write_text(
        "[E] [TRT] something new went wrong\n&&&& FAILED TensorRT.trtexec\n"
    )
    status, stdout, _ = cli(*arguments, "--format", "json")
    jsonschema.validate(json.loads(stdout), SCHEMA)

    same, stdout, _ = cli(*arguments, "--format", "sarif")
    sarif = json.loads(stdout)
    # OASIS's schema is not ours to ship. Name a copy to hold the report to it.
    if schema := os.environ.get("SARIF_SCHEMA"):
        jsonschema.validate(sarif, json.loads(Path(schema).read_text(encoding="utf-8")))
    [run] = sarif["runs"]
    assert (same, sarif["version"]) == (status, "2.1.0")
    assert any(result["level"] == "error" for result in run["results"]) == bool(status)
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]

    assert ("::error " in cli(*arguments, "--format", "github")[1]) == bool(status)
    assert cli(*arguments, "--format", "html")[1].startswith("<!doctype html>")


@pytest.mark.parametrize("command", ["rules", "targets"])
def test_the_listings_fit_the_schema(cli, command):
    listing = json.loads(cli(command, "--format", "json")[1])
    jsonschema.validate(listing, SCHEMA)
    del listing[command]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(listing, SCHEMA)


def test_names_stay_text_in_annotations(cli, hostile):
    *annotations, summary = cli("check", hostile, "--target", "rtx", "--format", "github")[
        1
    ].splitlines()
    assert len(annotations) == 2
    assert all(" file=a b%2Cé.onnx,line=1," in line for line in annotations)
    assert "%250A" in annotations[0]
    assert all(line.isprintable() for line in (*annotations, summary))
    [run] = json.loads(cli("check", hostile, "--format", "sarif")[1])["runs"]
    location = run["results"][0]["locations"][0]
    assert location["physicalLocation"]["artifactLocation"]["uri"] == "a%20b%2C%C3%A9.onnx"
    assert "[a\\](b)" in run["results"][0]["message"]["text"]


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_a_suggested_command_runs_no_name_as_code(cli, hostile):
    command = cli("fix", hostile, "--dry-run", "--no-build")[1].splitlines()[-1]
    shown = subprocess.run(
        ["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True
    )
    assert len(shown.stdout.splitlines()) == 6
    assert not Path("owned").exists()


def test_a_picture_shows_what_went_and_what_came():
    model = parse("""
        g (float[1,3,4,5] x) => (y) {
            a = Sigmoid(x)  b = Transpose<perm=[0,2,3,1]>(a)  c = Relu(b)
            d = Transpose<perm=[0,3,1,2]>(c)  y = Softmax(d)
        }""")
    [picture] = onnxdoc.fix(model, target="rtx", build=False).pictures
    changed = [box.op for box in picture.before.boxes if box.role == "changed"]
    assert changed == ["Transpose", "Relu", "Transpose"]
    assert [box.op for box in picture.after.boxes] == ["Sigmoid", "Relu", "Softmax"]
    assert [link[:2] for link in picture.after.links] == [(0, 1), (1, 2)]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, html, width=1100):
    page, outside = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: outside.append(request.url))
    page.on("dialog", lambda dialog: (outside.append("a script ran"), dialog.dismiss()))
    page.set_content(html)
    assert outside == []
    return page


@pytest.mark.parametrize("width", [390, 1100])
def test_the_page_in_a_browser(cli, browser, width):
    page = opened(
        browser,
        cli("fix", DEMO, "--dry-run", "--no-build", "--target", "rtx", "--format", "html")[1],
        width,
    )
    assert page.locator("h1").inner_text().startswith("OK")
    assert page.locator(".ladder .status").all_inner_texts() == ["passed"] * 2 + ["not run"] * 3
    assert page.locator(".before svg").count() == page.locator(".after svg").count() == 5
    assert page.locator(".dot").count() == len(onnx.load(DEMO).graph.output)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for drawing in page.locator("figure svg").all():
        boxes = [box.bounding_box() for box in drawing.locator(".box rect").all()]
        for number, one in enumerate(boxes):
            for other in boxes[:number]:
                assert (
                    abs(one["x"] - other["x"]) >= one["width"]
                    or abs(one["y"] - other["y"]) >= one["height"]
                )


def test_names_stay_text_in_the_page(cli, browser, hostile):
    page = opened(browser, cli("fix", hostile, "--dry-run", "--no-build", "--format", "html")[1])
    assert page.locator("script").count() == 0
    assert "<script>alert(1)</script>" in page.locator("main").inner_text()
    assert page.locator("figure svg").count() == 2
