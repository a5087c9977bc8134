import json
import tracemalloc

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper
from PIL import Image

import onnxdoc
from onnxdoc.files.calibration import parse_cache, read_cache
from onnxdoc.precision.histogram import METHODS, Histogram
from onnxdoc.report.html_report import report_html
from support import examples, fix, needs_rtx, ops, parse, rule_ids, run

CLASSIFIER = """
    net (float[N,3,8,8] x) => (y) <
        float[12,3,3,3] w1, float[12,12,3,3] w2, float[12,12,1,1] w3, float[10,12] w4> {
        c1 = Conv<pads=[1,1,1,1]>(x, w1)
        r1 = Relu(c1)
        c2 = Conv<pads=[1,1,1,1]>(r1, w2)
        r2 = Relu(c2)
        c3 = Conv(r2, w3)
        sum = Add(c3, r1)
        r3 = Relu(sum)
        mean = GlobalAveragePool(r3)
        flat = Flatten(mean)
        y = Gemm<transB=1>(flat, w4)
    }"""


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def quantized(model, data=None, **options):
    data = {"x": noise(24, 3, 8, 8)} if data is None else data
    return fix(model, precision="int8", calibrate=data, **options)


def scales(model):
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    pairs = (node for node in model.graph.node if node.op_type == "QuantizeLinear")
    return {node.input[0]: stored[node.input[1]] for node in pairs}


def error(original, changed, x):
    wanted, got = (run(model, {"x": x})[0] for model in (original, changed))
    return np.linalg.norm(wanted - got) / np.linalg.norm(wanted)


@needs_rtx
@pytest.mark.parametrize(("opset", "method"), list(zip([11, 13, 17, 21], METHODS, strict=True)))
def test_data_becomes_qdq_nodes_that_build(opset, method):
    original = parse(CLASSIFIER, opset)
    result = quantized(original, build=True, calibration_method=method)
    assert result.ok and result.evidence.build.status == "passed"
    onnx.checker.check_model(result.model, full_check=True)
    found = scales(result.model)
    assert " ".join(sorted(found)) == "flat mean r1 r2 r3 w1 w2 w3 w4 x"
    assert found["mean"] == found["flat"] and found["w4"].shape == (10,)
    assert error(original, result.model, noise(16, 3, 8, 8, seed=5)) < 0.05
    assert (result.calibration.samples, result.calibration.held_out) == (21, 3)
    assert "top-1 agreement" in result.evidence.parity.detail


def test_held_out_samples_set_no_scale_and_give_the_error():
    x = noise(16, 3, 8, 8)
    x[[7, 15]] *= 1.5
    original = parse(CLASSIFIER)
    result = quantized(original, {"x": x}, calibration_method="max")
    assert scales(result.model)["x"] * 127 == pytest.approx(abs(np.delete(x, [7, 15], 0)).max())
    assert result.calibration.errors["y"] == pytest.approx(
        error(original, result.model, x[[7, 15]]), 0.1
    )


@pytest.mark.parametrize(
    "form", ["npz", "compressed", "stacked", "unnamed", "npy", "fortran", "double"]
)
def test_each_way_to_save_the_data_gives_the_same_model(form, tmp_path):
    x, path = noise(24, 3, 8, 8), tmp_path / f"data.{'npy' if form == 'npy' else 'npz'}"
    {
        "npz": lambda: np.savez(path, x=x),
        "compressed": lambda: np.savez_compressed(path, x=x),
        "stacked": lambda: np.savez(path, x=x[:, None]),
        "unnamed": lambda: np.savez(path, x),
        "npy": lambda: np.save(path, x),
        "fortran": lambda: np.savez(path, x=np.asfortranarray(x)),
        "double": lambda: np.savez(path, x=x.astype(">f8")),
    }[form]()
    assert quantized(parse(CLASSIFIER), path).model == quantized(parse(CLASSIFIER)).model


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"images": noise(4, 3, 8, 8)}, "no input 'images'"),
        ({"x": noise(4, 8, 8, 3)}, "1x8x8x3"),
        ({"x": noise(0, 3, 8, 8)}, "0 rows"),
        ({"x": noise(4, 3, 8, 8) * np.nan}, "NaN"),
        ({"x": np.array([{}])}, "pickled"),
        (None, "readable .npz"),
    ],
)
def test_bad_data_is_refused(arrays, words, tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, **arrays or {"x": noise(4, 3, 8, 8)})
    if arrays is None:
        path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(onnxdoc.InputError, match=words):
        quantized(parse(CLASSIFIER), path)


def test_memory_does_not_grow_with_the_data(tmp_path):
    model = parse("g (float[1,3,64,64] x) => (y) <float[2,3,1,1] w> { y = Conv(x, w) }")
    peaks = []
    for size in (16, 16, 256):
        np.savez(tmp_path / "data.npz", x=noise(size, 3, 64, 64))
        tracemalloc.start()
        quantized(model, tmp_path / "data.npz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + (tmp_path / "data.npz").stat().st_size / 5


def test_a_concat_shares_its_scale_with_its_parts():
    model = parse("""g (float[N,3,8,8] x) => (y, z) <float[4,3,1,1] w, float[2,7,1,1] v> {
        a = Conv(x, w)  both = Concat<axis=1>(a, x)  y = Conv(both, v)  z = Relu(a) }""")
    found = scales(quantized(model).model)
    assert found["both"] == found["x"]


def test_a_layer_that_reads_boxes_beside_scores_stays_in_float(tmp_path):
    model = parse("""g (float[N,3,8,8] x) => (y) <float[4,3,1,1] w, float[2,8,1,1] v, float k = {640}> {
        a = Conv(x, w)  scores = Sigmoid(a)  boxes = Mul(scores, k)
        table = Concat<axis=1>(boxes, scores)  y = Conv(table, v) }""")
    result = quantized(model, write_cache=tmp_path / "c")
    assert "table" not in scales(result.model) and "table" not in read_cache(tmp_path / "c")
    assert "'scores' beside the far larger 'boxes'" in result.calibration.float_layers["Conv->y"]


def fragile():
    """The second layer takes the small difference of two large channels."""
    model = parse("""g (float[N,3,8,8] x) => (y) <float[3,3,1,1] a, float[3,3,1,1] b, float[3,3,1,1] c> {
        h = Conv(x, a)  g = Conv(h, b)  y = Conv(g, c) }""")
    first = np.diag(np.float32([400, 1, 1]))
    for tensor, weights in zip(
        model.graph.initializer, (first, np.linalg.inv(first)), strict=False
    ):
        tensor.CopyFrom(numpy_helper.from_array(weights.reshape(3, 3, 1, 1), tensor.name))
    return model


@needs_rtx
def test_max_drift_leaves_only_the_sensitive_layer_in_float():
    result = quantized(fragile(), max_drift=0.03, build=True)
    assert list(result.calibration.float_layers) == ["Conv->g"]
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    assert error(fragile(), result.model, noise(8, 3, 8, 8, seed=3)) < 0.03
    page = report_html(result)
    assert "Drift by layer" in page and "left in float" in page


@pytest.mark.parametrize(
    ("options", "words"), [({}, "stays in float"), ({"max_drift": 1e-6}, "no layer")]
)
def test_a_ruined_model_is_not_written(options, words):
    result = quantized(fragile(), **options)
    assert words in result.errors[0].no_fix
    assert result.model == fragile()


def test_keep_fp32_leaves_layers_out():
    result = quantized(parse(CLASSIFIER), keep_fp32="c1,Gemm")
    assert " ".join(sorted(scales(result.model))) == "r1 r2 w2 w3"
    with pytest.raises(onnxdoc.InputError, match="matches no node"):
        quantized(parse(CLASSIFIER), keep_fp32="absent*")


def test_the_written_cache_gives_the_same_scales(tmp_path):
    path = tmp_path / "model.cache"
    result = quantized(parse(CLASSIFIER), target="jetpack-5", write_cache=path)
    assert path.read_text().startswith("TRT-8500-EntropyCalibration2\n")
    assert {"x", "c1", "sum", "y"} <= read_cache(path).keys()
    again = fix(parse(CLASSIFIER), "jetpack-5", precision="int8", calibration_cache=path)
    np.testing.assert_equal(scales(again.model), scales(result.model))


def test_a_target_with_no_qdq_gets_a_cache_and_a_float_model(tmp_path):
    model = parse(CLASSIFIER, 11)
    with pytest.raises(onnxdoc.InputError, match="--write-cache"):
        quantized(model, target="trt-7.2")
    result = quantized(model, target="trt-7.2", write_cache=tmp_path / "c", shapes="x:1x3x8x8")
    assert result.ok and "QuantizeLinear" not in ops(result.model) and read_cache(tmp_path / "c")
    assert "--int8 --calib=" in result.build_command


def test_a_cache_replaces_no_other_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(onnxdoc.InputError, match="not overwritten"):
        quantized(parse(CLASSIFIER), write_cache=tmp_path / "notes")


@pytest.mark.parametrize("name", ["calibration.cache", "calibration.json"])
def test_the_tables_of_onnxruntime_are_read(name, tmp_path):
    from onnxruntime import quantization

    onnx.save(parse(CLASSIFIER), tmp_path / "float.onnx")
    samples = iter([{"x": abs(noise(2, 3, 8, 8))}])
    reader = type("Reader", (), {"get_next": lambda self: next(samples, None)})()
    calibrator = quantization.create_calibrator(
        tmp_path / "float.onnx", None, tmp_path / "more.onnx"
    )
    calibrator.collect_data(reader)
    quantization.write_calibration_table(calibrator.compute_data(), str(tmp_path))
    result = fix(parse(CLASSIFIER), precision="int8", calibration_cache=tmp_path / name)
    assert scales(result.model)["x"] * 127 == pytest.approx(abs(noise(2, 3, 8, 8)).max()), (
        ort.__version__
    )


def test_an_old_table_holds_pairs():
    assert parse_cache(b'{"a b": [-254.0, 3.9]}', "table") == {"a b": 2}
    with pytest.raises(onnxdoc.InputError, match="neither"):
        parse_cache(b'{"a": "text"}', "table")


IMAGE_NET = "g (float[1,3,8,8] x) => (y) <float[4,3,3,3] w> { y = Conv(x, w) }"


def test_images_of_every_kind_are_read(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 200, (20, 12, 4), np.uint8)
    (tmp_path / "sub").mkdir()
    for name, mode in {"a.png": "L", "b.PNG": "RGBA", "c.jpg": "CMYK", "sub/d.gif": "P"}.items():
        Image.fromarray(pixels).convert("RGB").convert(mode).save(tmp_path / name)
    Image.fromarray(pixels[:9, :, 0].astype(np.uint16) << 8).save(tmp_path / "deep.png")
    (tmp_path / "labels.txt").write_text("cat")
    (tmp_path / "._a.png").write_text("a resource fork")
    result = quantized(parse(IMAGE_NET), tmp_path, std=255, calibration_method="max")
    assert result.calibration.samples + result.calibration.held_out == 5
    assert "labels.txt" in result.calibration.preparation
    assert 0.4 < scales(result.model)["x"] * 127 < 0.9
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "c.jpg").read_bytes()[:200])
    with pytest.raises(onnxdoc.InputError, match=r"cut\.jpg cannot be read"):
        quantized(parse(IMAGE_NET), tmp_path)


@pytest.mark.parametrize("baked", [False, True])
def test_an_image_is_turned_upright_and_prepared(baked, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    turned = Image.fromarray(np.rot90(pixels))
    exif = turned.getexif()
    exif[0x0112] = 6
    turned.save(tmp_path / "a.png", exif=exif)
    model = parse(IMAGE_NET.replace("{ y = Conv(x, w) }", "{ h = Conv(x, w) y = MatMul(h, h) }"))
    options = {"mean": "10,20,30", "std": "50,60,70", "bgr": True, "bake_preprocessing": baked}
    result = quantized(model, tmp_path, **options)
    x = ((pixels[..., ::-1] - np.float32([10, 20, 30])) / np.float32([50, 60, 70])).transpose(
        2, 0, 1
    )
    assert scales(result.model)["h"] == pytest.approx(
        scales(quantized(model, {"x": x[None]}).model)["h"], 0.02
    )


@pytest.mark.parametrize(
    ("ending", "name"),
    [
        ("y = Softmax<axis=1>(h)", "mask_overlap"),
        ("y = ArgMax<axis=1>(h)", "mask_overlap"),
        ("r = Reshape(h, rows) s = Sigmoid(r) y = Mul(s, k)", "matched_detections"),
        ("m = GlobalMaxPool(h) f = Flatten(m) y = ArgMax<axis=1>(f)", "top1_agreement"),
    ],
)
def test_the_loss_is_given_in_the_terms_of_the_task(ending, name, tmp_path, cli):
    model = parse(f"""g (float[1,3,8,8] x) => (y) <float[7,3,1,1] w, int64[3] rows = {{1,7,64}},
        float[7,1] k = {{640,640,90,90,1,1,1}}> {{ h = Conv(x, w) {ending} }}""")
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "d.npz", x=noise(24, 3, 8, 8))
    flags = ["--precision", "int8", "--calibrate", tmp_path / "d.npz", "--format", "json"]
    status, stdout, _ = cli("fix", tmp_path / "m.onnx", "--dry-run", "--no-build", *flags)
    calibration = json.loads(stdout)["calibration"]
    [agreement] = calibration["agreements"]
    assert not status and agreement["name"] == name and 0.8 < agreement["share"] <= 1
    assert 0 < max(calibration["errors"].values()) < 0.05


@needs_rtx
def test_a_branch_is_calibrated_and_a_half_model_too():
    branch = parse("""g (float[1,3,8,8] x, bool c) => (y) <float[4,3,1,1] w> {
        y = If(c) <then_branch = t () => (float[1,4,8,8] a) { r = Relu(x) a = Conv(r, w) },
                   else_branch = e () => (float[1,4,8,8] b) { b = Conv(x, w) }> }""")
    result = quantized(branch, {"x": noise(8, 1, 3, 8, 8), "c": np.arange(8) % 3 == 0})
    assert result.calibration.int8_layers == 2 and result.calibration.worst_error < 0.03
    result = quantized(parse(CLASSIFIER.replace("float", "float16")), build=True)
    assert result.calibration.worst_error < 0.05 and result.evidence.build.status == "passed"
    assert "int8-conversion" in rule_ids(quantized(result.model).errors)


def test_the_config_file_gives_the_data(tmp_path):
    onnx.save(parse(CLASSIFIER), tmp_path / "m.onnx")
    np.savez(tmp_path / "d.npz", x=noise(8, 3, 8, 8))
    (tmp_path / "onnxdoc.toml").write_text('calibrate = "d.npz"\nmax-drift = 0.5\n')
    assert fix(tmp_path / "m.onnx", precision="int8").evidence.parity.status == "passed"
    assert not fix(tmp_path / "m.onnx").applied


@examples(25)
@given(st.integers(0, 2**32), st.floats(-20, 20), st.sampled_from(list(METHODS)))
def test_a_range_covers_the_bulk_whatever_the_order(seed, power, method):
    parts = [noise(3000, seed=seed + at) * np.float32(2**power) for at in range(3)]
    ranges = []
    for order in (parts, parts[::-1]):
        histogram = Histogram()
        for part in order:
            histogram.add(part)
        ranges.append(histogram.range(method))
    assert ranges[0] == ranges[1]
    assert np.quantile(np.abs(parts), 0.98) <= ranges[0] <= np.abs(parts).max()


@pytest.mark.parametrize("method", ["percentile", "entropy"])
def test_a_lone_outlier_is_clipped(method):
    histogram = Histogram()
    for seed in range(8):
        histogram.add(noise(50_000, seed=seed))
    histogram.add(np.float32([60, np.inf, 0]))
    assert histogram.peak == 60 and 3 < histogram.range(method) < 8


def test_dla_takes_the_written_cache_and_no_qdq_nodes(tmp_path):
    options = {"target": "jetpack-6", "dla": "orin", "shapes": "x:1x3x8x8"}
    result = quantized(parse(CLASSIFIER), write_cache=tmp_path / "c", **options)
    assert result.ok and "QuantizeLinear" not in ops(result.model)
    assert f"--fp16 --int8 --calib={tmp_path / 'c'}" in result.build_command
    layers = [node for node in result.model.graph.node if node.op_type == "Conv"]
    assert {node.input[0] for node in layers} <= read_cache(tmp_path / "c").keys()
    again = fix(parse(CLASSIFIER), precision="int8", calibration_cache=tmp_path / "c", **options)
    assert again.ok and "--calib=" in again.build_command and again.model == result.model


@pytest.mark.parametrize(
    "layer",
    ["Conv(x, w)", "Conv<group=3>(x, grouped, b)", "Gemm(flat, m, b)", "Gemm<transB=1>(flat, t)"],
)
def test_the_bias_makes_up_for_the_rounded_weights(layer):
    model = parse(f"""g (float[N,3,8,8] x) => (y) <float[6,3,3,3] w, float[6,1,3,3] grouped, float[6] b,
        float[192,6] m, float[6,192] t> {{ flat = Flatten(x)  y = {layer} }}""")
    x = np.full((8, 3, 8, 8), 2, np.float32)
    assert error(model, quantized(model, {"x": x}).model, x) < 1e-5


def test_a_sample_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2, 3, 50_000, 50_000)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(onnxdoc.InputError, match="the limit is 384"):
        quantized(parse(CLASSIFIER), tmp_path / "huge.npy")
