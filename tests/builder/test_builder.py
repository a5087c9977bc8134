import json
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import onnxdoc
from onnxdoc.analysis.index import Index
from onnxdoc.builder import process
from onnxdoc.builder.failure import failure_of
from onnxdoc.builder.gpu import has_gpu
from onnxdoc.builder.process import Transcript
from onnxdoc.files.reader import read_model
from onnxdoc.graph.profile import Range
from onnxdoc.pipeline import engine as engine_step
from onnxdoc.target.catalog import resolve_target
from onnxdoc.verification.engine import compare_engine
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.stage import Stage
from support import FIXTURES, MODELS, fix, needs_rtx, parse, rule_ids, run

pytestmark = needs_rtx

RELU = "g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }"
DEMO_SHAPES = "image:1x48x64x3"


def build(model, **options):
    return onnxdoc.build(model, **{"target": "rtx", **options})


@pytest.mark.parametrize(
    ("path", "shapes"),
    [(MODELS / "demo.onnx", DEMO_SHAPES), (FIXTURES / "torch-legacy-uint8-nhwc-input.onnx", None)],
    ids=["demo", "torch-uint8"],
)
def test_a_refused_model_ends_as_an_engine(tmp_path, path, shapes):
    engine = tmp_path / "model.engine"
    before = build(path, shapes=shapes, engine=engine)
    assert (before.evidence.build.status, engine.exists()) == ("failed", False)
    assert "CUDA" not in before.errors[-1].message.upper()
    result = fix(path, build=True, output=tmp_path / "out.onnx", engine=engine, shapes=shapes)
    assert [rung.status for rung in result.evidence.values()][:3] == ["passed"] * 3
    with pytest.raises(onnxdoc.InputError, match="is a TensorRT engine"):
        onnxdoc.check(result.engine)


@pytest.mark.parametrize(
    "rule",
    [
        "convtranspose-strided-dilation",
        "mixed-integer-types",
        "shared-dimension-name",
        "uint8-before-cast",
    ],
)
def test_each_of_the_demo_s_errors_fails_the_build_alone(rule):
    result = fix(MODELS / "demo.onnx", build=True, shapes=DEMO_SHAPES, ignore=rule)
    assert result.evidence.build.status == "failed"


@pytest.mark.parametrize(
    "name",
    [
        "tf2onnx-unet-op13",
        "torch-dynamo-stft",
        "torch-legacy-convtranspose-outpad",
        "torch-legacy-float64-leak",
    ],
)
def test_sound_exports_get_no_error_and_build(name):
    result = build(FIXTURES / f"{name}.onnx", fail_on="warning", require="build")
    assert result.ok


def test_a_stand_in_s_failure_is_only_a_note():
    result = fix(MODELS / "nhwc_detector.onnx", "trt-8.6", build=True)
    assert (result.ok, result.evidence.build.status) == (True, "inconclusive")
    assert "stand-in" in result.evidence.build.detail
    [note] = [finding for finding in result.findings if finding.rule == "build-failed"]
    assert (note.severity, note.nodes[0].startswith("EfficientNMS_TRT")) == ("note", True)


def test_a_build_that_fails_for_workspace_says_so():
    model = parse("""g (float[1,64,180,320] x) => (float[1,64,361,641] y) <float[64,64,3,3] w> {
        y = ConvTranspose<strides=[2,2]>(x, w) }""")
    assert rule_ids(build(model, workspace=16).errors) == ["workspace-too-small"]
    assert build(model, workspace=1024).ok


def test_an_output_that_is_parsed_with_another_shape_fails():
    model = parse("""g (float[2,5,3] x) => (float[2,5,1,4] y) <float[1,16,3] w, float[1,16,4] r> {
        y = LSTM<hidden_size=4, layout=1>(x, w, r) }""")
    error = build(model, select="shapes").errors[0]
    assert (error.rule, "where ONNX gives 2x5x1x4" in error.message) == ("output-mismatch", True)


def test_the_profile_is_always_explicit():
    assert build(parse(RELU)).profile == {"x": ((1, 3), (1, 3), (8, 3))}


def needing_length(length):
    return parse(f"""g (float[1,L] x) => (float[{length}] y) <int64[1] s = {{{length}}}> {{
        y = Reshape(x, s) }}""")


def test_a_guessed_profile_that_fails_is_replaced_by_sizes_that_run():
    result = build(needing_length(512))
    assert (result.ok, result.profile) == (True, {"x": ((1, 512),) * 3})


def test_a_failure_on_guessed_sizes_is_not_blamed_on_the_model():
    assert build(needing_length(9973)).evidence.build.status == "inconclusive"
    assert build(needing_length(9973), shapes="x:1x9973").evidence.build.status == "passed"


def test_a_shape_input_takes_its_values_from_the_profile():
    model = parse("g (float[12] x, int64[2] size) => (float[?,?] y) { y = Reshape(x, size) }")
    result = build(model, shapes="size:3x4")
    assert (result.evidence.build.status, result.profile["size"].opt) == ("passed", (3, 4))


def test_input_names_are_not_patterns():
    model = parse(
        'g (float[N] "x[0]", float[M] "x*") => (float[?] y) { y = Concat<axis=0>("x[0]", "x*") }'
    )
    assert build(model, shapes="x[0]:2,x*:3").evidence.build.status == "passed"


def test_external_data_is_built(tmp_path):
    model = onnx.load(MODELS / "encoder_decoder.onnx")
    onnx.save(model, tmp_path / "my modèle.onnx", save_as_external_data=True, location="w.bin")
    assert build(tmp_path / "my modèle.onnx").evidence.build.status == "passed"


def test_a_hang_is_a_finding():
    assert rule_ids(build(parse(RELU), timeout=0.001).errors) == ["build-timeout"]


def test_a_crash_is_a_finding(monkeypatch):
    monkeypatch.setattr(process, "_WORKER", [sys.executable, "-c", "import os; os._exit(134)"])
    [error] = build(parse(RELU)).errors
    assert (error.rule, "134" in error.message) == ("build-crashed", True)


def test_without_tensorrt(monkeypatch, tmp_path):
    monkeypatch.setattr(engine_step, "builder_for", lambda target: None)
    result = fix(parse(RELU), build=True)
    assert (result.ok, result.evidence.build.status) == (True, "not run")
    with pytest.raises(onnxdoc.InputError, match="no TensorRT is installed"):
        fix(parse(RELU), build=True, output=tmp_path / "a.onnx", engine=tmp_path / "a.engine")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_without_a_gpu_the_engine_is_not_run(cli, tmp_path):
    model, engine = MODELS / "encoder_decoder.onnx", tmp_path / "a.engine"
    for arguments in (["build", model, "--engine", engine], ["verify", model, engine]):
        status, stdout, _ = cli(*arguments, "--format", "json")
        rung = json.loads(stdout)["evidence"]["engine"]
        assert (status, rung["status"], rung["detail"]) == (0, "not run", "no GPU")
    assert cli("verify", model, engine, "--require", "engine")[0] == 1


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_without_a_driver_the_engine_is_not_run_and_is_kept(monkeypatch, tmp_path):
    monkeypatch.setattr(engine_step, "has_gpu", lambda: True)
    result = build(parse(RELU), engine=tmp_path / "a.engine")
    assert (result.evidence.engine.status, "CUDA" in result.evidence.engine.detail) == (
        "not run",
        True,
    )
    assert (result.ok, list(tmp_path.iterdir())) == (True, [tmp_path / "a.engine"])


def with_ultralytics_header(engine):
    header = json.dumps({"version": "8.3.0", "names": {0: "person"}}).encode()
    engine.write_bytes(len(header).to_bytes(4, "little") + header + engine.read_bytes())
    return engine


def test_an_ultralytics_engine_is_taken_for_an_engine(tmp_path):
    engine = with_ultralytics_header(build(parse(RELU), engine=tmp_path / "a.engine").engine)
    rung = onnxdoc.verify(parse(RELU), engine, target="rtx").evidence.engine
    assert rung.status == ("passed" if has_gpu() else "not run")


def test_a_foreign_engine_is_fed_the_sizes_of_its_own_profile(monkeypatch):
    """The step that needs a GPU is stood in for."""
    model = parse("g (float[1,3,H,W] x) => (y) { y = Relu(x) }")
    index, fed = Index(read_model(model)), []

    def run_engine(_, samples):
        fed.extend(sample["x"].shape for sample in samples)
        return [{"y": run(model, sample)[0] * np.float32(1.003)} for sample in samples]

    device = SimpleNamespace(
        profile_of=lambda _: {"x": Range(*[(1, 3, 32, 32)] * 3)}, run=run_engine
    )
    monkeypatch.setattr(engine_step, "has_gpu", lambda: True)
    rung = engine_step.engine_rung(device, None, Reference(index), Stage(index, {}), "fp32", True)
    assert set(fed) == {(1, 3, 32, 32)}
    assert (rung.status, "--noTF32" in rung.detail) == ("inconclusive", True)


@pytest.mark.gpu
def test_verify_reads_the_profile_from_the_engine(tmp_path):
    model = parse("g (float[1,3,H,W] x) => (y) { y = Relu(x) }")
    engine = build(model, shapes="x:1x3x32x32", engine=tmp_path / "a.engine").engine
    assert onnxdoc.verify(model, engine, target="rtx").evidence.engine.status == "passed"


def test_a_shape_input_with_no_values_is_named():
    result = build(parse("g (float[1,3] x, int64[2] n) => (y) { y = Expand(x, n) }"))
    assert "shape-input-unset" in rule_ids(result.findings)
    assert "the values of 'n' taken to be 1" in result.evidence.build.detail


@pytest.mark.parametrize(("scale", "status"), [(1, "passed"), (1.05, "failed")])
def test_results_are_held_to_onnxruntime_inside_the_profile(scale, status):
    model = parse(RELU)
    index = Index(read_model(model))

    def results(samples):
        assert {len(sample["x"]) for sample in samples} == {2, 4}
        return [{"y": run(model, sample)[0] * np.float32(scale)} for sample in samples]

    profile = onnxdoc.fix(model, build=False, min_shapes="x:2x3", max_shapes="x:4x3").profile
    assert compare_engine(Reference(index), Stage(index, profile), results).status == status


@pytest.mark.gpu
def test_the_demo_engine_matches_the_original(tmp_path):
    model, engine = tmp_path / "demo.onnx", tmp_path / "demo.engine"
    result = fix(MODELS / "demo.onnx", build=True, output=model, engine=engine, shapes=DEMO_SHAPES)
    assert result.evidence.engine.status == "passed"
    assert (
        onnxdoc.verify(model, engine, target="rtx", shapes=DEMO_SHAPES).evidence.engine.status
        == "passed"
    )


@pytest.mark.gpu
def test_an_engine_of_another_model_is_caught(tmp_path):
    engine = build(parse(RELU.replace("Relu", "Abs")), engine=tmp_path / "a.engine").engine
    assert onnxdoc.verify(parse(RELU), engine, target="rtx").evidence.engine.status == "failed"


def test_a_failure_that_only_names_cuda_is_not_blamed_on_the_model():
    noise = "IBuilder::buildSerializedNetwork: Error Code 1: Cuda Runtime (In generateForCurrent)"
    failure = failure_of(
        Transcript([{"event": "log", "is_error": True, "message": noise}]),
        None,
        resolve_target("rtx"),
    )
    assert (failure.is_sure, "GPU" in failure.message) == (False, True)
