from dataclasses import replace

import pytest

import onnxdoc
from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.target import catalog, installed
from onnxdoc.target.catalog import resolve_target
from onnxdoc.target.installed import Installed
from support import MODELS, parse, rule_ids

RTX, CLASSIC = Installed("tensorrt_rtx", "1.5.0.114"), Installed("tensorrt", "10.3.0")


@pytest.mark.parametrize(
    ("name", "resolved"),
    [
        ("jetpack-4.6", "trt-8.0"),
        ("jetpack-5", "trt-8.5"),
        ("JetPack-6", "trt-10.3"),
        ("deepstream-6.0", "trt-8.0"),
        ("trt-8.5.2", "trt-8.5"),
        ("trt-10.10", "trt-10.10"),
    ],
)
def test_aliases(name, resolved):
    assert resolve_target(name).name == resolved


@pytest.mark.parametrize(
    ("builders", "name"),
    [
        ([], "trt-11"),
        ([RTX], "rtx-1.5"),
        ([CLASSIC, RTX], "trt-10.3"),
        ([Installed("tensorrt", "11.4.0")], "trt-11.4"),
        ([Installed("tensorrt", "12.1.0")], "trt-11"),
    ],
)
def test_the_default_target_is_the_installed_one(monkeypatch, builders, name):
    monkeypatch.setattr(catalog, "installed_builders", lambda: builders)
    assert resolve_target(None).name == name


@pytest.mark.parametrize(
    ("target", "chosen"), [("rtx-1.5", RTX), ("rtx", RTX), ("trt-8.6", CLASSIC)]
)
def test_the_builder_nearest_to_the_target_is_chosen(monkeypatch, target, chosen):
    monkeypatch.setattr(installed, "installed_builders", lambda: [CLASSIC, RTX])
    assert installed.builder_for(resolve_target(target)) == chosen


@pytest.mark.parametrize(
    ("op", "last_without", "first_with"),
    [
        ("Round", "trt-8.0", "trt-8.2"),
        ("Mish", "trt-8.6", "trt-10.0"),
        ("Swish", "trt-10.16", "trt-11"),
        ("Swish", "rtx-1.4", "rtx-1.5"),
    ],
)
def test_an_operator_is_an_error_until_its_first_version(op, last_without, first_with):
    model = parse(f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}", opset=24)
    assert rule_ids(onnxdoc.check(model, target=last_without).errors) == ["unsupported-operator"]
    assert onnxdoc.check(model, target=first_with).ok


@pytest.mark.parametrize(
    ("model", "target", "rule", "words"),
    [
        ("ssd_wrong_classes", "trt-10.16", "stock-plugin", "removed in 11.0"),
        ("ssd_wrong_classes", "trt-11", "missing-plugin", "was removed in 11.0"),
        ("nhwc_detector", "trt-7.2", "missing-plugin", "came with 8.0"),
        ("nhwc_detector", "trt-11", "stock-plugin", "deprecated since 10.12"),
        ("nhwc_detector", "rtx", "missing-plugin", "no stock plugins"),
    ],
)
def test_plugins_are_told_apart(model, target, rule, words):
    [finding] = onnxdoc.check(MODELS / f"{model}.onnx", target=target, select="*-plugin").findings
    assert finding.rule == rule
    assert words in finding.message


def test_a_branch_that_a_literal_rules_out_is_not_checked():
    model = parse("""g (float[1,1] x) => (float y) <bool yes = {1}> { y = If(yes) <
        then_branch = a () => (float r) { r = Squeeze(x) }, else_branch = b () => (float r) { r = Det(x) }> }""")
    assert onnxdoc.check(model, target="trt-11").ok


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("8.6", "trt-8.6"),
        ("10.3.0.30", "trt-10.3"),
        ("TensorRT 8.5.2", "trt-8.5"),
        ("TensorRT v8.5.2-1+cuda11.4", "trt-8.5"),
        ("JetPack 5.1.2", "trt-8.5"),
        (" jp4.6.1 ", "trt-8.2"),
        ("TensorRT-RTX 1.4", "rtx-1.4"),
        ("DeepStream 6.3", "trt-8.5"),
        ("deepstream-8.0", "trt-10.9"),
        ("DeepStream 8.0 on Jetson", "trt-10.13"),
        ("deepstream-9-jetson", "trt-10.16"),
        ("JetPack 5.1.3", "trt-8.5"),
        ("jetpack-7.2", "trt-10.16"),
        ("jetpack-7.2.2", "trt-11.4"),
        ("11.4.1", "trt-11.4"),
        ("triton-24.08", "trt-10.3"),
        ("nvcr.io/nvidia/tritonserver:24.05-py3", "trt-10.0"),
        ("nvcr.io/nvidia/tensorrt:23.01-py3", "trt-8.5"),
    ],
)
def test_targets_as_people_type_them(typed, name):
    assert resolve_target(typed).name == name


@pytest.mark.parametrize(
    "typed",
    [
        "6.0",
        "9.2",
        "JetPack 3",
        "jetpack-6.2.3",
        "jetpack-7.2.1",
        "triton-26.11",
        "triton-24.04-trtllm-python-py3",
        "deepstream-5.1-jetson",
        "cuda 11.4",
        "8,6",
        "",
    ],
)
def test_a_target_that_is_not_known_is_refused(typed):
    with pytest.raises(onnxdoc.InputError, match="Unknown target"):
        resolve_target(typed)


@pytest.mark.parametrize(("newest", "version"), [("trt-11", (12, 0)), ("rtx", (2, 0))])
def test_a_newer_target_switches_no_rule_off(newest, version):
    known = resolve_target(newest)
    future = replace(known, name="future", version=version)
    assert [r.id for r in all_rules().values() if r.applies(known) and not r.applies(future)] == []


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        ("12.0", "TensorRT 11"),
        ("10.17", "TensorRT 10.16"),
        ("rtx-2.0", "TensorRT-RTX 1.7"),
        ("jetpack-7.3", "TensorRT 11.4"),
    ],
)
def test_a_newer_version_gets_the_newest_facts_and_a_note(typed, title):
    report = onnxdoc.check(parse("g (float[3] x) => (y) { y = Relu(x) }"), target=typed)
    [note] = report.findings
    assert (report.ok, note.rule, report.target.title.startswith(title)) == (
        True,
        "unknown-version",
        True,
    )


def test_what_came_with_11_2_is_no_error_there():
    model = parse("g (float[1,8,1] x) => (y) { y = DFT(x) }")
    assert [onnxdoc.check(model, target=t).ok for t in ("11.1", "11.2", "rtx")] == [
        False,
        True,
        False,
    ]


def test_a_tensorrt_without_package_metadata_is_seen(tmp_path, monkeypatch):
    (tmp_path / "tensorrt").mkdir()
    (tmp_path / "tensorrt" / "__init__.py").write_text('import ctypes\n__version__ = "10.3.0"\n')
    monkeypatch.syspath_prepend(tmp_path)
    installed._version_of.cache_clear()
    try:
        assert installed.installed_builders()[0] == Installed("tensorrt", "10.3.0")
    finally:
        installed._version_of.cache_clear()


def test_two_onnxruntimes_are_noticed(tmp_path, monkeypatch):
    assert not installed.has_two_onnxruntimes()
    (folder := tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert installed.has_two_onnxruntimes()
