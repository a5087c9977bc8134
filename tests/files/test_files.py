"""Reading and writing models."""

import errno
import os
import pickle
import threading
import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import onnxdoc
from onnxdoc.files import atomic, writer
from onnxdoc.files.atomic import write_atomically
from onnxdoc.files.reader import read_model
from support import MODELS, assert_close, examples, fix, parse, random_feeds, run

# `first` is large enough to stay on disk, and the ConvTranspose needs a fix on rtx.
HEAVY = """
    g (float[1,32,5,6] x) => (float[1,2,9,11] y) <float[32,32,3,3] first, float[32,2,3,3] w, float[2] b> {
        a = Conv(x, first)
        y = ConvTranspose<strides=[2,2], dilations=[2,2]>(a, w, b)
    }"""


def save_external(folder, location="weights.bin"):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(parse(HEAVY), path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def assert_is_fixed_heavy(path):
    feeds = random_feeds(parse(HEAVY))
    assert_close(run(parse(HEAVY), feeds), run(path, feeds))
    assert onnxdoc.check(path, target="rtx").ok


@examples(40)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 5, 1024, 1025, 5000]), st.booleans(), st.integers(0, 2)),
        max_size=5,
    )
)
def test_reading_then_saving_restores_the_model(tensors):
    model = parse("""g (bool c) => (bool y) { y = If(c) <
        then_branch = a () => (bool r) { r = Not(c) }, else_branch = b () => (bool r) { r = Not(c) }> }""")
    for number, (size, raw, place) in enumerate(tensors):
        values = np.arange(size, dtype="f") + number
        tensor = helper.make_tensor(
            f"t{number}", 1, [size], values.tobytes() if raw else values, raw
        )
        tensor.doc_string = "kept"
        if place == 0:
            model.graph.initializer.append(tensor)
        elif place == 1:
            model.graph.node[0].attribute[0].g.initializer.append(tensor)
        else:
            model.graph.node.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
    read = read_model(model.SerializeToString())
    assert read.proto.ByteSize() < 500 + 4200 * len(tensors)
    assert read.to_proto() == model


@examples(300)
@given(st.integers(0, 700), st.binary(min_size=1, max_size=3), st.booleans())
def test_a_damaged_model_is_checked_or_refused_cleanly(place, noise, at_end):
    data = bytearray((MODELS / "demo.onnx").read_bytes())
    start = len(data) - 1 - place // 3 if at_end else place
    data[start : start + len(noise)] = noise
    try:
        report = onnxdoc.check(bytes(data), target="rtx")
    except onnxdoc.InputError as error:
        assert str(error).startswith(("<model>", "The data of tensor"))
    else:
        assert report.exit_code in (0, 1)


def test_checking_reads_no_large_weights(tmp_path, monkeypatch):
    from onnxdoc.files.weights import Weights

    onnx.save(parse(HEAVY), tmp_path / "model.onnx")
    monkeypatch.setattr(Weights, "load", lambda *_: pytest.fail("a weight was read"))
    assert len(onnxdoc.check(tmp_path / "model.onnx", target="rtx").errors) == 1


def test_with_nothing_to_fix_the_output_is_the_input(tmp_path):
    source = MODELS / "encoder_decoder.onnx"
    assert not fix(source, output=tmp_path / "out.onnx").applied
    assert (tmp_path / "out.onnx").read_bytes() == source.read_bytes()


def test_the_output_of_a_model_with_external_data_stands_alone(tmp_path):
    source = save_external(tmp_path / "in")
    for _ in range(2):
        assert fix(source, output=tmp_path / "out.onnx").evidence.parity.status == "passed"
    (source.parent / "weights.bin").unlink()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.onnx", "out.onnx.data"]
    assert_is_fixed_heavy(tmp_path / "out.onnx")


def test_a_data_file_is_never_overwritten(tmp_path):
    source = save_external(tmp_path, "out.onnx.data")
    before = (tmp_path / "out.onnx.data").read_bytes()
    fix(source, output=tmp_path / "out.onnx")
    with pytest.raises(onnxdoc.InputError, match="would overwrite"):
        fix(source, output=tmp_path / "out.onnx.data")
    assert (tmp_path / "out.onnx.data").read_bytes() == before
    assert_is_fixed_heavy(tmp_path / "out.onnx")


@pytest.mark.parametrize("external", [False, True])
def test_in_place(tmp_path, external):
    path = save_external(tmp_path) if external else tmp_path / "model.onnx"
    if not external:
        onnx.save(parse(HEAVY), path)
    files = sorted(path.name for path in tmp_path.iterdir())
    with pytest.raises(onnxdoc.InputError, match="--in-place"):
        fix(path, output=tmp_path / "." / "model.onnx")
    result = fix(path, in_place=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    assert_is_fixed_heavy(path)
    assert_is_fixed_heavy(result.model)


def test_a_model_of_links_as_in_the_hugging_face_cache(tmp_path):
    blobs = save_external(tmp_path / "blobs").parent
    (tmp_path / "snapshot").mkdir()
    for name, blob in (("model.onnx", "aa"), ("weights.bin", "bb")):
        (tmp_path / "snapshot" / name).symlink_to((blobs / name).rename(blobs / blob))
    result = fix(tmp_path / "snapshot" / "model.onnx", output=tmp_path / "out.onnx")
    assert result.evidence.parity.status == "passed"
    assert_is_fixed_heavy(tmp_path / "out.onnx")


def test_output_past_the_protobuf_limit_moves_to_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PROTOBUF_LIMIT", 20_000)
    fix(parse(HEAVY), output=tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 2000
    assert_is_fixed_heavy(tmp_path / "out.onnx")


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    def blocks():
        yield b"half"
        raise KeyboardInterrupt

    (tmp_path / "out").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "out", blocks())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_disk_error_that_only_an_early_sync_saw_keeps_the_old_file(tmp_path, monkeypatch):
    def sync(_):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(atomic, "_SYNC_BYTES", 4)
    write_atomically(tmp_path / "out", [b"earlier", b" file"])
    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(onnxdoc.InputError, match="cannot be written: Input/output error"):
        write_atomically(tmp_path / "out", [b"later", b" file"])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier file"]


def test_an_unsorted_graph_is_accepted():
    model = parse(HEAVY)
    model.graph.node.reverse()
    assert_is_fixed_heavy(fix(model).model)


def checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))


def holding(data):
    return lambda path: path.write_bytes(data)


def graph(body):
    return lambda path: onnx.save(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}"), path)


def external_at(location, prepare=lambda folder: None):
    def make(path):
        model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
        tensor = numpy_helper.from_array(np.ones(2, "f"), "w")
        onnx.external_data_helper.set_external_data(tensor, "w.bin", 0, 8)
        tensor.external_data[0].value = location.format(outside=path.parent.parent)
        tensor.ClearField("raw_data")
        model.graph.initializer.append(tensor)
        path.write_bytes(model.SerializeToString())
        (path.parent.parent / "w.bin").write_bytes(bytes(8))
        prepare(path.parent)

    return make


BAD_FILES = [
    ("is empty", holding(b"")),
    ("is truncated", holding((MODELS / "demo.onnx").read_bytes()[:5000])),
    (
        "Git LFS pointer",
        holding(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"),
    ),
    ("PyTorch checkpoint", checkpoint),
    ("PyTorch checkpoint", holding(pickle.dumps({}, protocol=2))),
    ("TensorRT engine", holding(b"ftrt" + bytes(60))),
    ("TensorRT engine", holding(b"\x02\0\0\0{}ftrt" + bytes(60))),
    ("not an ONNX model", holding(b"just some text\n")),
    ("does not exist", lambda path: None),
    ("is a folder", lambda path: path.mkdir()),
    ("has a cycle", graph("a = Add(x, y)\n y = Relu(a)")),
    ("'ghost', which nothing produces", graph("y = Add(x, ghost)")),
    ("defined twice", graph("y = Relu(x)\n y = Neg(x)")),
    ("'w.bin' is missing", external_at("w.bin")),
    (
        "is truncated or the wrong one",
        external_at("w.bin", lambda to: (to / "w.bin").write_bytes(b"1")),
    ),
    ("outside the model's folder", external_at("../w.bin")),
    ("outside the model's folder", external_at("{outside}/w.bin")),
    (
        "outside the model's folder",
        external_at("w.bin", lambda to: (to / "w.bin").symlink_to("../w.bin")),
    ),
]


@pytest.mark.parametrize(("cause", "make"), BAD_FILES, ids=[cause for cause, _ in BAD_FILES])
def test_bad_input_gets_one_sentence_and_no_output(tmp_path, cli, cause, make):
    (tmp_path / "in").mkdir()
    make(tmp_path / "in" / "bad.onnx")
    status, stdout, stderr = cli("fix", tmp_path / "in" / "bad.onnx", "-o", tmp_path / "out.onnx")
    assert (status, stdout, len(stderr.splitlines())) == (2, "", 1)
    assert cause in stderr.replace(str(tmp_path), "")
    assert not (tmp_path / "out.onnx").exists()


def test_a_recursive_function_is_refused():
    model = parse("""g (float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }""")
    with pytest.raises(onnxdoc.InputError, match="recursive"):
        onnxdoc.check(model)
