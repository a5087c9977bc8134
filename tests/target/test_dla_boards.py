import pytest

import onnxdoc
from support import parse

MODEL = parse("g (float[1,4,2,2] x) => (y) { y = Relu(x) }")


@pytest.mark.parametrize(
    ("typed", "board", "target"),
    [
        ("orin", "orin", "jetpack-5.0"),
        ("Jetson AGX Orin 64GB", "orin", "10.7"),
        (" Orin-NX", "orin", "jetpack-7"),
        ("orin", "orin", "deepstream-7.1-jetson"),
        ("XAVIER_NX", "xavier", "jetpack-4.6"),
    ],
)
def test_a_board_as_people_type_it(typed, board, target):
    assert onnxdoc.check(MODEL, dla=typed, target=target).dla.board == board


@pytest.mark.parametrize("command", [onnxdoc.check, onnxdoc.fix])
@pytest.mark.parametrize(
    ("board", "target", "words"),
    [
        ("Orin Nano", "jetpack-6", "has no DLA"),
        ("thor", "jetpack-7", "has no DLA"),
        ("0", "jetpack-6", "takes the board"),
        (True, "jetpack-6", "takes the board"),
        ("", "jetpack-6", "takes the board"),
        ("orin", "rtx", "does not support DLA"),
        ("orin", "10.8", "does not support DLA"),
        ("orin", "jetpack-7.2", "does not support DLA"),
        ("orin", "11.3", "does not support DLA"),
        ("orin", "trt-11", "No JetPack for Orin"),
        ("orin", "jetpack-4", "No JetPack for Orin"),
        ("xavier", "jetpack-6", "No JetPack for Xavier"),
        ("orin", "deepstream-7.1", "deepstream-7.1-jetson"),
        ("orin", "all", "--target all"),
    ],
)
def test_no_dla_is_refused(command, board, target, words):
    with pytest.raises(onnxdoc.InputError, match=words):
        command(MODEL, dla=board, target=target)


def test_the_config_file_names_the_board(tmp_path):
    config = tmp_path / "onnxdoc.toml"
    config.write_text('target = "jetpack-6"\ndla = "Orin"\nselect = ["int64-narrowed"]\n')
    assert onnxdoc.check(MODEL, config=config).dla.subgraphs == 1
    assert "--useDLACore=0" in onnxdoc.fix(MODEL, config=config, build=False).build_command
    assert onnxdoc.check(MODEL, config=config, target="rtx", dla="none").dla is None
    assert onnxdoc.check(MODEL, config=config, target="all").dla is None
    config.write_text('dla = "nano"\n')
    with pytest.raises(onnxdoc.InputError, match="'dla' is wrong"):
        onnxdoc.check(MODEL, config=config)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"engine": "model.engine"}, "builds for the GPU"),
        ({"request": "dla=orin"}, "flag of its own"),
        ({"precision": "int8", "calibration_cache": {"x": 0.1}}, "--write-cache"),
    ],
)
def test_what_cannot_be_done_for_dla_is_refused(options, words):
    with pytest.raises(onnxdoc.InputError, match=words):
        onnxdoc.fix(MODEL, dla="orin", target="jetpack-6", **options)
