import json
from xml.etree import ElementTree

import jsonschema
import onnx
import pytest

from support import ROOT, parse

SCHEMA = json.loads((ROOT / "onnxdoc" / "report" / "report.schema.json").read_text())
NAME = "<script>\x1b[31m&"
FLAGS = "--dla", "orin", "--target", "jetpack-6"


@pytest.fixture
def path(tmp_path):
    model = parse(
        "g (float[1,4,8,8] x) => (y) { a = Relu(x) b = GlobalAveragePool(a) y = Tanh(b) }"
    )
    model.graph.node[1].name = NAME
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def as_json(cli, *arguments):
    status, stdout, _ = cli(*arguments, "--format", "json")
    jsonschema.validate(report := json.loads(stdout), SCHEMA)
    assert status == 0
    return report


def test_json_has_the_placement_before_and_after_the_fix(cli, path):
    before = as_json(cli, "check", path, *FLAGS)["dla"]
    assert (before["gpu_nodes"], before["subgraphs"]) == ([NAME], 2)
    after = as_json(cli, "fix", path, "--dry-run", "--no-build", *FLAGS)["dla"]
    assert (after["gpu_nodes"], after["subgraphs"]) == ([], 1)
    assert "dla" not in as_json(cli, "check", path, *FLAGS[2:])


def test_json_has_a_placement_for_each_of_several_files(cli, path):
    onnx.save(parse("g (float[1,4,8,8] x) => (y) { y = Relu(x) }"), path.with_name("other.onnx"))
    report = as_json(cli, "check", path.parent, *FLAGS)
    assert report["dla"] is None
    assert [each["subgraphs"] for each in report["file_dla"].values()] == [2, 1]


def test_the_page_draws_a_box_for_each_turn_and_names_stay_text(cli, path):
    page = cli("check", path, *FLAGS, "--format", "html")[1]
    drawing = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
    first, gpu, second = (int(each.get("x")) for each in drawing.iter("rect"))
    assert first == second < gpu and len(drawing.findall("path")) == 2
    assert "prediction" in page and "<script>" not in page and "\x1b" not in page


def test_the_suggested_fix_keeps_the_board(cli, path):
    assert "--dla orin" in cli("check", path, *FLAGS)[1].splitlines()[-1]
