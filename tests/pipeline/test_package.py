"""What `package` writes must pass `check`, GLib and Triton's own schema, and compute the same."""

import inspect
import json
import os
import shlex
import subprocess

import jsonschema
import numpy as np
import onnx
import pytest
from PIL import Image

import onnxdoc
from glib import GLib, needs_glib
from onnxdoc.cli.commands import cli as commands
from onnxdoc.deployment.nvinfer_keys import PROPERTY_KEYS
from onnxdoc.files.calibration import read_cache
from support import ROOT, assert_close, needs_rtx, parse, rule_ids, run
from triton_client import needs_tritonclient, parsed

HEAD = """head (float[1,3,8,8] images) => (output0) <float[7,3,1,1] w, int64[3] flat = {1,7,64}> {
    map = Conv(images, w)  columns = Reshape(map, flat)  output0 = Sigmoid(columns) }"""
CLASSIFIER = """net (float[N,3,8,8] x) => (scores, best) <float[4,3,8,8] w> {
    map = Conv(x, w)  flat = Flatten(map)  scores = Softmax(flat)
    best = ArgMax<axis=1, keepdims=0>(scores) }"""
CAMERA = """net (uint8[1,8,6,3] x) => (y) <float[4,3,1,1] w> {
    image = Cast<to=1>(x)  nchw = Transpose<perm=[0,3,1,2]>(image)  y = Conv(nchw, w) }"""


def yolo(text=HEAD, names="{0: 'car', 1: 'bus', 2: 'van'}"):
    model = parse(text)
    entries = {"author": "Ultralytics", "task": "detect", "names": names, "imgsz": "[16, 24]"}
    onnx.helper.set_model_props(model, entries)
    return model


def packaged(model, folder, server, **options):
    result = onnxdoc.package(model, folder, server=server, **{"build": False, **options})
    assert result.ok, result.reasons
    checked = onnxdoc.check(result.config_file, require="static")
    assert checked.target.name == result.target.name
    assert checked.ok, checked.reasons
    assert not [each for each in checked.findings if each.severity == "warning" and each.lines]
    assert sorted(result.written) == sorted(path for path in folder.rglob("*") if path.is_file())
    return result


def keys_of(result):
    """As GLib reads them."""
    text = result.config_file.read_bytes()
    with GLib(text) as real:
        assert real.is_loaded
        written = [key for key in PROPERTY_KEYS if real.get("text", "property", key) is not None]
        values = {key: real.get(PROPERTY_KEYS[key], "property", key) for key in written}
    assert None not in values.values()
    return values


@needs_rtx
@needs_glib
def test_a_yolo_export_for_deepstream(tmp_path):
    parser = {"parser_lib": "/opt/parser.so", "parser_function": "ParseHead"}
    result = onnxdoc.package(
        yolo(), tmp_path / "a", server="deepstream", batch_size=4, precision="fp16", **parser
    )
    assert (result.ok, result.evidence.build.status, result.unconfirmed) == (True, "passed", [])
    keys, engine = keys_of(result), "model.onnx_b4_gpu0_fp16.engine"
    wanted = {
        "batch-size": 4,
        "network-mode": 2,
        "infer-dims": [3, 8, 8],
        "net-scale-factor": 1 / 255,
    }
    wanted |= {
        "network-type": 0,
        "num-detected-classes": 3,
        "cluster-mode": 2,
        "model-engine-file": engine,
    }
    assert wanted.items() <= keys.items()
    assert (tmp_path / "a/labels.txt").read_text() == "car\nbus\nvan\n"
    assert {f"--saveEngine={engine}", "--maxShapes=images:4x3x8x8", "--fp16"} <= set(
        result.build_command.split()
    )
    frames = np.random.default_rng(0).random((4, 3, 8, 8), np.float32)
    expected = np.concatenate([run(yolo(), {"images": each[None]})[0] for each in frames])
    np.testing.assert_allclose(run(result.output, {"images": frames})[0], expected, atol=5e-3)


@needs_glib
def test_what_the_model_cannot_tell_is_marked_and_listed(tmp_path, cli):
    onnx.save(parse(HEAD), tmp_path / "head.onnx")
    words = [
        "package",
        tmp_path / "head.onnx",
        "--for",
        "deepstream",
        "-o",
        tmp_path / "a",
        "--no-build",
    ]
    document = json.loads(cli(*words, "--format", "json")[1])
    jsonschema.validate(
        document, json.loads((ROOT / "onnxdoc/report/report.schema.json").read_text())
    )
    marked = [
        "model-color-format",
        "net-scale-factor",
        "maintain-aspect-ratio",
        "network-type",
        "num-detected-classes",
    ]
    assert document["unconfirmed"] == marked
    assert (tmp_path / "a/config_infer.txt").read_text().count("# TO CONFIRM:") == len(marked)
    assert all(key in cli(*words, "--overwrite")[1].splitlines()[0] for key in marked)


@needs_glib
@pytest.mark.parametrize(
    "text", [HEAD, CAMERA, HEAD.replace("float", "float16")], ids=["nchw", "uint8", "fp16"]
)
def test_nvinfer_s_pixels_give_the_original_s_results(text, tmp_path):
    original, is_camera = parse(text), text is CAMERA
    mean, std = ([0] * 3, [1] * 3) if is_camera else ([120, 110, 100], [50, 60, 70])
    said = {} if is_camera else {"mean": mean, "std": std}
    result = packaged(original, tmp_path, "deepstream", bgr=True, **said)
    keys = keys_of(result)
    assert (keys["model-color-format"], keys["network-input-order"]) == (1, is_camera)
    pixels = np.random.default_rng(0).integers(0, 256, (1, *keys["infer-dims"][1:], 3))
    axes, [image] = (0, 1, 2, 3) if is_camera else (0, 3, 1, 2), original.graph.input
    written = keys["net-scale-factor"] * (pixels - keys.get("offsets", 0))
    meant = ((pixels - mean) / std).astype(
        onnx.helper.tensor_dtype_to_np_dtype(image.type.tensor_type.elem_type)
    )
    assert_close(
        run(original, {image.name: meant.transpose(axes)}),
        run(result.output, {image.name: written.astype(np.float32).transpose(axes)}),
    )


@needs_glib
def test_a_dynamic_size_comes_from_the_exporter_or_is_marked(tmp_path):
    text = "net (float[N,3,H,W] x) => (y) <float[4,3,1,1] w> { y = Conv(x, w) }"
    assert keys_of(packaged(yolo(text), tmp_path / "a", "deepstream"))["infer-dims"] == [3, 16, 24]
    assert "infer-dims" in packaged(parse(text), tmp_path / "b", "deepstream").unconfirmed
    result = packaged(
        parse(text), tmp_path / "c", "deepstream", min_shapes="x:1x3x8x4", max_shapes="x:2x3x8x4"
    )
    assert (keys_of(result)["infer-dims"], keys_of(result)["batch-size"]) == ([3, 8, 4], 2)
    assert "infer-dims" not in result.unconfirmed


@needs_glib
def test_int8_gets_the_cache_without_which_nvinfer_falls_back(tmp_path):
    text = "net (float[1,3,8,8] x) => (y) <float[32,3,1,1] w> { y = Conv(x, w) }"
    cache = {"x": 0.03, "y": 0.2}
    result = packaged(
        parse(text),
        tmp_path,
        "deepstream",
        precision="int8",
        calibration_cache=cache,
        target="deepstream-6.3",
    )
    keys = keys_of(result)
    assert (keys["network-mode"], keys["model-engine-file"]) == (
        1,
        "model.onnx_b1_gpu0_int8.engine",
    )
    assert read_cache(tmp_path / keys["int8-calib-file"])["x"] == pytest.approx(0.03)


@needs_glib
def test_a_classifier_s_labels_go_on_one_line(tmp_path):
    (tmp_path / "names").write_bytes("a\r\nb;c\r\n\r\né\r\nd".encode("utf-16"))
    result = packaged(
        parse(CLASSIFIER), tmp_path / "a", "deepstream", outputs="scores", labels=tmp_path / "names"
    )
    assert keys_of(result)["network-type"] == 1
    assert (tmp_path / "a/labels.txt").read_text("utf-8") == "a;b,c;é;d\n"


@needs_tritonclient
@pytest.mark.parametrize(
    ("target", "kind"), [("triton-24.04", "TYPE_INT32"), ("triton-24.05", "TYPE_INT64")]
)
def test_a_classifier_for_triton(target, kind, tmp_path):
    result = packaged(
        parse(CLASSIFIER),
        tmp_path / "net",
        "triton",
        target=target,
        batch_size=16,
        labels=list("abcd"),
    )
    config = parsed(result.config_file.read_text())
    [image], (scores, best) = config.input, config.output
    assert (config.name, config.max_batch_size, image.dims, scores.label_filename) == (
        "net",
        16,
        [3, 8, 8],
        "labels.txt",
    )
    assert (best.dims, best.HasField("reshape"), kind in str(best)) == ([1], True, True)
    assert {"--saveEngine=1/model.plan", "--minShapes=x:1x3x8x8", "--maxShapes=x:16x3x8x8"} <= set(
        result.build_command.split()
    )
    assert not result.unconfirmed


@needs_tritonclient
@pytest.mark.parametrize(
    ("text", "options", "batch", "dims", "marked"),
    [
        (HEAD, {}, 0, [1, 3, 8, 8], []),
        (HEAD, {"batch_size": 4}, 4, [3, 8, 8], []),
        (HEAD.replace("float[1,", "float[N,"), {"batch_size": 4}, 4, [3, 8, 8], []),
        (HEAD, {"dynamic_batch": True}, 8, [3, 8, 8], ["max_batch_size"]),
        (CLASSIFIER, {"shapes": "x:4x3x8x8"}, 0, [-1, 3, 8, 8], []),
        ("net (float[N,L] x) => (y) { y = Relu(x) }", {"batch_size": 2}, 2, [-1], ["dims"]),
        ("net (float[N,4] x) => (y) { y = Transpose(x) }", {}, 0, [-1, 4], ["dims"]),
        (
            "net (int64[2] n, float[1,3] x) => (y) { y = Expand(x, n) }",
            {"shapes": "n:4x3"},
            0,
            [2],
            [],
        ),
    ],
)
def test_triton_batches_only_where_every_tensor_has_the_batch(
    text, options, batch, dims, marked, tmp_path
):
    result = packaged(parse(text), tmp_path, "triton", **options)
    config = parsed(result.config_file.read_text())
    assert (config.max_batch_size, config.input[0].dims, result.unconfirmed) == (
        batch,
        dims,
        marked,
    )


@needs_glib
@needs_tritonclient
@pytest.mark.skipif(os.name == "nt", reason="needs sh")
@pytest.mark.parametrize("server", ["deepstream", "triton"])
def test_names_from_the_model_stay_text(server, tmp_path):
    model = yolo("net (float[N,3,8,8] x) => (y) { y = Relu(x) }", repr(["a\nb", "", "[c]"]))
    image, output = "$(touch owned)'\" é", 'y\\;" } #\ncustom-lib-path=evil.so'
    model.graph.input[0].name, model.graph.node[0].input[0] = image, image
    model.graph.output[0].name, model.graph.node[0].output[0] = output, output
    result = packaged(model, tmp_path / "a b", server)
    if server == "triton":
        config = parsed(result.config_file.read_text())
        assert (config.name, config.input[0].name, config.output[0].name) == ("a b", image, output)
    else:
        assert "custom-lib-path" not in keys_of(result)
    assert (tmp_path / "a b/labels.txt").read_text() == "a b\n1\n[c]\n"
    tool = tmp_path / "trtexec"
    tool.write_text('#!/bin/sh\nls "${1#--onnx=}" > /dev/null && printf "%s\\n" "$@"\n')
    tool.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        [tmp_path / "a b/build.sh"], env=env, cwd=tmp_path, capture_output=True, check=True
    )
    assert done.stdout.decode().splitlines() == shlex.split(result.build_command)[1:]
    assert not list(tmp_path.rglob("owned"))


def test_nothing_is_overwritten_unasked(tmp_path):
    result = packaged(yolo(), tmp_path, "deepstream")
    result.config_file.write_text("mine")
    with pytest.raises(onnxdoc.InputError, match="--overwrite"):
        onnxdoc.package(yolo(), tmp_path, server="deepstream")
    with pytest.raises(onnxdoc.InputError, match="the model itself"):
        onnxdoc.package(result.output, tmp_path, server="deepstream", overwrite=True)
    assert result.config_file.read_text() == "mine"
    engine = tmp_path / "model.onnx_b1_gpu0_fp32.engine"
    engine.touch()
    os.utime(engine, (0, 0))
    again = onnxdoc.package(yolo(), tmp_path, server="deepstream", overwrite=True, build=False)
    assert "nvinfer-stale-engine" in rule_ids(again.findings)


def test_labels_that_are_there_already_are_kept(tmp_path):
    (tmp_path / "labels.txt").write_text("mine")
    with pytest.raises(onnxdoc.InputError, match=r"labels\.txt exists"):
        onnxdoc.package(yolo(), tmp_path, server="deepstream", build=False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("server", "text", "rule"),
    [
        ("deepstream", "net (float[N,4] x) => (y) { y = Relu(x) }", "nvinfer-input"),
        ("triton", "net (float[2] x) => (y) { y = ReduceSum<keepdims=0>(x) }", "triton-dims"),
        ("triton", "net (float[2] x) => (y) { y = house.Unknown(x) }", "third-party-plugin"),
    ],
)
def test_with_an_error_nothing_is_written(server, text, rule, tmp_path, cli):
    onnx.save(parse(text), tmp_path / "net.onnx")
    status, stdout, _ = cli(
        "package", tmp_path / "net.onnx", "--for", server, "-o", tmp_path / "a/b", "--no-build"
    )
    assert (status, f"error[{rule}]" in stdout, "nothing was written" in stdout) == (1, True, True)
    assert ".onnxdoc-" not in stdout
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


@pytest.mark.parametrize(
    ("server", "options", "words"),
    [
        ("deepstream", {"precision": "fp16", "fp16_io": True}, "--fp16-io cannot be met"),
        ("deepstream", {"bake_preprocessing": True}, "cannot be met"),
        ("deepstream", {"parser_function": "Parse"}, "needs --parser-lib"),
        ("deepstream", {"mean": "1,2"}, "2 numbers"),
        ("triton", {"letterbox": True}, "only for DeepStream"),
        ("triton", {"batch_size": 4, "shapes": "x:2x3x8x8"}, "ends at 2"),
        ("triton", {"in_place": True}, "writes a folder"),
        ("torchserve", {}, "must be"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(server, options, words, tmp_path):
    with pytest.raises(onnxdoc.InputError, match=words):
        onnxdoc.package(parse(CLASSIFIER), tmp_path / "a", server=server, build=False, **options)
    assert not list(tmp_path.iterdir())


def test_every_flag_of_fix_is_one_of_package_and_an_argument():
    flags = {
        name: {each.name for each in commands.commands[name].params} for name in ("fix", "package")
    }
    assert flags["fix"] - flags["package"] == {
        "models",
        "dry_run",
        "engine",
        "in_place",
        "skip_lfs_pointers",
    }
    arguments = inspect.signature(onnxdoc.package).parameters
    assert flags["package"] - arguments.keys() == {"no_build", "no_config", "output_format"}


@pytest.mark.parametrize("server", ["deepstream", "triton"])
def test_external_data_goes_with_the_model(server, tmp_path):
    model = parse(CLASSIFIER.replace("4,3,8,8", "16,3,8,8"))
    feeds = {"x": np.ones((1, 3, 8, 8), np.float32)}
    expected = run(model, feeds)
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="weights")
    result = packaged(tmp_path / "net.onnx", tmp_path / "a", server, inputs=feeds, batch_size=2)
    (tmp_path / "weights").unlink()
    assert_close(expected, run(result.output, feeds))


@pytest.mark.parametrize("dla", [None, "orin"])
def test_images_are_calibrated_as_nvinfer_will_prepare_them(dla, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8)
    ):
        Image.fromarray(pixels).save(photos / f"{number}.png")
    model = parse("g (float[1,3,8,8] x) => (y) <float[4,3,3,3] w> { c = Conv(x, w) y = Relu(c) }")
    options = {"precision": "int8", "calibrate": photos, "calibration_method": "max", "dla": dla}
    out = tmp_path / "out"
    result = onnxdoc.package(
        model, out, server="deepstream", target="deepstream-7.1-jetson", build=False, **options
    )
    assert result.ok, result.reasons
    assert read_cache(out / "calibration.cache")["x"] * 127 == pytest.approx(1, 0.01)
    text = result.config_file.read_text()
    assert "int8-calib-file=calibration.cache" in text and ("enable-dla=1" in text) == bool(dla)
    assert ("--calib=calibration.cache" in result.build_command) == bool(dla)
    assert onnxdoc.check(result.config_file).ok


def test_the_config_file_gives_the_batch_and_the_model_of_a_config(tmp_path):
    onnx.save(parse("g (float[N,3] x) => (y) { y = Relu(x) }"), tmp_path / "m.onnx")
    (tmp_path / "onnxdoc.toml").write_text(
        'batch-size = 5\nletterbox = true\n[[overrides]]\nfiles = "*.pbtxt"\nmodel = "m.onnx"\n'
    )
    result = onnxdoc.package(tmp_path / "m.onnx", tmp_path / "out", server="triton", build=False)
    assert "max_batch_size: 5" in result.config_file.read_text()
    assert list(onnxdoc.check(result.config_file).configs.values()) == [str(tmp_path / "m.onnx")]
