"""What is done in parts or in groups for a large graph gives what the whole would."""

import gc
import itertools
import math

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from benchmarks.speed.families import FAMILIES, model_of
from onnxdoc import cores, protos
from onnxdoc.analysis import inference
from onnxdoc.analysis.index import Index
from onnxdoc.files.reader import read_model
from onnxdoc.report.json_report import report_json
from onnxdoc.verification import comparison, parity
from onnxdoc.verification.runtime import parts, runner
from onnxdoc.verification.validity import checker_complaint
from onnxdoc_rules.layout._min_cut import min_cut
from support import assert_same_results, examples, fix, parse

COSTS = st.sampled_from([1, 1, 2, math.inf])


@examples(150)
@given(st.lists(st.tuples(st.frozensets(st.integers(0, 6), max_size=4), COSTS), max_size=10))
def test_the_cut_is_the_cheapest_and_the_smallest(edges):
    def cost(side):
        return sum(price for pins, price in edges if pins & side and pins - side)

    sides = [{0, *rest} for n in range(6) for rest in itertools.combinations(range(2, 7), n)]
    total, side = min_cut(edges, 0, 1)
    assert total == min(map(cost, sides))
    assert math.isinf(total) or side & {*range(7)} == min(sides, key=cost)


@pytest.fixture
def small_parts(monkeypatch):
    for module in (parts, runner):
        monkeypatch.setattr(module, "PART_NODES", 7)
    for module in (parts, parity):
        monkeypatch.setattr(module, "HUGE_NODES", 20)
    monkeypatch.setattr(inference, "_PART_NODES", 3)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_is_fixed_and_verified_in_parts(name, small_parts):
    original = model_of(FAMILIES[name], 60)
    result = fix(original, "jetpack-5")
    assert result.applied and result.evidence.parity.status == "passed"
    assert_same_results(original, result.model)


@pytest.mark.parametrize("core_count", [1, 2])
def test_a_huge_graph_that_differs_fails_on_any_number_of_cores(
    core_count, small_parts, monkeypatch
):
    monkeypatch.setattr(cores, "_cores", lambda: core_count)
    original = model_of(FAMILIES["residual"], 60)
    changed = protos.copy_of(original)
    assert onnxdoc.verify(original, changed).evidence.parity.status == "passed"
    [*_, last] = (each for each in changed.graph.node if each.op_type == "Tanh")
    last.op_type = "Sigmoid"
    assert onnxdoc.verify(original, changed).evidence.parity.status == "failed"


def test_a_huge_result_that_is_not_valid_onnx_is_rolled_back(small_parts, monkeypatch):
    def complaint(model):
        return "made up" if model.edited else None

    monkeypatch.setattr(parity, "checker_complaint", complaint)
    result = onnxdoc.fix(model_of(FAMILIES["residual"], 24), target="jetpack-5", build=False)
    assert not result.applied and "not valid ONNX (made up)" in result.rolled_back[0].no_fix


def test_the_api_leaves_the_collector_as_its_caller_set_it():
    before = gc.get_threshold()
    onnxdoc.check(model_of(FAMILIES["residual"], 24))
    assert gc.get_threshold() == before


def test_inference_in_parts_finds_the_same_shapes_and_faults(monkeypatch):
    def facts():
        model = model_of(FAMILIES["control"], 60)
        for node in protos.all_nodes(model.graph):
            if node.domain:
                node.op_type, node.domain = "Relu", ""
        found = {v.name: (v.dtype, v.shape) for v in Index(read_model(model)).values()}
        sound = checker_complaint(read_model(model))
        model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
        return found, sound, bool(checker_complaint(read_model(model)))

    whole = facts()
    monkeypatch.setattr(inference, "_PART_NODES", 4)
    assert facts() == whole and whole[1:] == (None, True)


def test_a_wrong_branch_among_many_is_named():
    original = model_of(FAMILIES["control"], 60)
    changed = fix(original, "jetpack-5").model
    [node] = [each for each in changed.graph.node if each.output[0] == "v8"]
    branch = next(each.g for each in node.attribute if each.name == "else_branch")
    next(each for each in branch.node if each.op_type == "Sigmoid").op_type = "Softsign"
    rung = onnxdoc.verify(original, changed).evidence.parity
    assert rung.status == "failed" or "v8/else_branch" in rung.detail


def test_a_large_original_is_closed_before_the_other_opens(monkeypatch):
    monkeypatch.setattr(comparison, "_WORTH_CLOSING", 0)
    opened, real = [], runner.Runner.__init__

    def watched(self, *arguments, **options):
        assert not any(each._session for each in opened)
        real(self, *arguments, **options)
        opened.append(self)

    monkeypatch.setattr(runner.Runner, "__init__", watched)
    model = parse(
        "g (float[2,64] x) => (y) <float[64,64] w> { h = MatMul(x, w) y = com.microsoft.QuickGelu(h) }"
    )
    assert fix(model).evidence.parity.status == "passed" and len(opened) == 2


@pytest.mark.parametrize("target", ["jetpack-5", "all"])
def test_a_folder_on_all_cores_gives_the_same_report(target, tmp_path, monkeypatch):
    for name, family in FAMILIES.items():
        onnx.save(model_of(family, 24), tmp_path / f"{name}.onnx")
    (tmp_path / "empty.onnx").touch()
    reports = []
    for seconds in (1e9, -1):
        monkeypatch.setattr(cores, "_WORTH_SECONDS", seconds)
        reports.append(report_json(onnxdoc.check(tmp_path, target=target)))
    assert reports[0] == reports[1] and "empty.onnx is empty" in reports[0]
