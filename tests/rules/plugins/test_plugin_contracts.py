"""What `check` says of a plugin's attributes and tensors, and the repairs."""

import onnx
import pytest

import onnxdoc
from onnxdoc.kit import stock_plugins
from onnxdoc_rules.plugins._examples import BATCHED, EFFICIENT, SSD
from onnxdoc_rules.plugins._forms import FORMS
from support import MODELS, fix, needs_rtx, parse, rule_ids


def attributes(model):
    return {
        each.name: onnx.helper.get_attribute_value(each) for each in model.graph.node[-1].attribute
    }


def findings(text, target="trt-10.3", **options):
    report = onnxdoc.check(parse(text, 13), target=target, ignore="stock-plugin", **options)
    return report.findings


def test_the_ssd_model_is_solved():
    [error] = onnxdoc.check(MODELS / "ssd_wrong_classes.onnx", target="trt-8.6").errors
    for words in (
        "34,928 location",
        "87,320 confidence",
        "8,732 priors",
        "10 classes",
        "numClasses is 21",
    ):
        assert words in error.message
    result = fix(MODELS / "ssd_wrong_classes.onnx", "trt-8.6")
    assert result.ok
    assert attributes(result.model)["numClasses"] == 10
    assert "up to the inputs of NMS_TRT" in result.evidence.parity.detail


@needs_rtx
@pytest.mark.parametrize("name", ["ssd_wrong_classes", "nhwc_detector"])
def test_the_example_detectors_go_from_a_failed_build_to_an_engine(name):
    path = MODELS / f"{name}.onnx"
    assert onnxdoc.build(path, target="rtx").evidence.build.status == "failed"
    result = fix(path, build=True)
    assert result.evidence.build.status == result.evidence.parity.status == "passed"
    assert "follows NVIDIA's source, not as the plugin itself" in result.evidence.parity.detail
    assert result.model.graph.output == onnx.load(path).graph.output
    assert result.evidence.parity.errors.keys() == {each.name for each in result.model.graph.output}


@pytest.mark.parametrize(
    ("old", "new", "repair"),
    [
        ("numClasses=3", "numClasses=4", {"numClasses": 3}),
        ("inputOrder=[0,1,2]", "inputOrder=[1,0,2]", {"inputOrder": [0, 1, 2]}),
        ("shareLocation=1", "shareLocation=0", {"shareLocation": 1}),
        ("[1,80,1,1] locations", "[1,240,1,1] locations", {"shareLocation": 0}),
    ],
)
def test_the_attribute_that_disagrees_is_named_and_repaired(old, new, repair):
    [error] = findings(SSD.replace(old, new))
    assert error.values["repair"] == repair
    assert attributes(fix(parse(SSD.replace(old, new)), "trt-10.3").model).items() >= repair.items()


def test_two_repairs_that_fit_are_both_named_and_neither_is_made():
    # With 4 classes the locations and the confidences are of one size.
    text = (
        SSD.replace("[1,60,", "[1,80,")
        .replace("numClasses=3", "numClasses=4")
        .replace("[0,1,2]", "[0,2,1]")
    )
    [error] = findings(text)
    assert error.fix is None
    assert ", or inputOrder" in error.help


def test_data_that_is_not_flattened_into_axis_1_has_no_repair():
    [error] = findings(
        SSD.replace("[1,80,1,1] locations", "[1,20,4,1] locations").replace(
            "[1,60,1,1]", "[1,1,60,1]"
        )
    )
    assert (error.rule, error.fix) == ("ssd-sizes", None)


@pytest.mark.parametrize(
    ("text", "old", "new", "severity", "words"),
    [
        (EFFICIENT, "iou_threshold=0.5", "iou_treshold=0.5", "error", "it has 'iou_threshold'"),
        (EFFICIENT, "iou_threshold=0.5", "iou_threshold=0.0", "error", "above 0"),
        (EFFICIENT, "max_output_boxes=5", "max_output_boxes=5.0", "error", "as INT"),
        (EFFICIENT, "box_coding=0", 'box_coding="0"', "error", "has it as STRING"),
        (EFFICIENT, "box_coding=0", "box_coding=0, colour=1", "warning", "no attribute 'colour'"),
        (EFFICIENT, ", box_coding=0", "", "error", "requires box_coding"),
        (EFFICIENT, "[1,20,4] boxes", "[1,20,5] boxes", "error", "gets 1x20x5"),
        (EFFICIENT, "float[1,20,3] scores", "int32[1,20,3] scores", "error", "wants floats"),
        (EFFICIENT, "[1,5] confidence", "[1,9] confidence", "warning", "the file records 1x9"),
        (BATCHED, "topK=10", "topK=5000", "error", "from 1 to 4096"),
        (BATCHED, ", isNormalized=1", "", "warning", "no default for isNormalized"),
        (BATCHED, "shareLocation=1", "shareLocation=0", "error", "3 on axis 2"),
    ],
)
def test_a_breach_gives_one_finding(text, old, new, severity, words):
    [finding] = findings(text.replace(old, new))
    assert finding.severity == severity
    assert words in finding.message


def test_an_attribute_is_an_error_only_where_the_plugin_checks_for_it():
    text = EFFICIENT.replace(", box_coding=0", "")
    assert [[each.severity for each in findings(text, t)] for t in ("trt-8.4", "trt-8.5")] == [
        ["warning"],
        ["error"],
    ]


def test_a_broken_contract_is_not_replaced():
    result = fix(parse(EFFICIENT.replace("max_output_boxes=5,", "")))
    assert "meaning is not known" in next(
        e.no_fix for e in result.errors if e.rule == "missing-plugin"
    )


def test_sizes_that_only_the_profile_gives_are_checked():
    text = EFFICIENT.replace("[1,20,4]", "[1,A,4]").replace("[1,20,3]", "[1,B,3]")
    assert findings(text, shapes="boxes:1x9x4,scores:1x9x3") == []
    assert rule_ids(findings(text, shapes="boxes:1x9x4,scores:1x8x3")) == ["plugin-tensors"]


@pytest.mark.parametrize("domain", ["", "TRT."])
def test_checking_continues_after_a_plugin(domain):
    text = f"""g (float[1,8,4,4] x) => (float[?,?,?,?] y) <float[1,2,1,1] w> {{
        r = {domain}Reorg_TRT<stride=2>(x)
        y = InstanceNormalization_TRT<scales=[1.0,1.0], bias=[0.0,0.0]>(r) }}"""
    [error] = findings(text)
    assert "32 scales" in error.message


def test_each_form_belongs_to_a_stock_plugin_and_names_its_attributes():
    for name, form in FORMS.items():
        words = {
            w
            for slot in form.taken + form.returned
            for s in slot.shapes
            for t in s
            for w in t.split("*")
        }
        named = {word for word in words if len(word) > 1 and not word.isdigit()}
        assert named <= stock_plugins()[name][-1].attributes.keys()
