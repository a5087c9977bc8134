"""Models with a key-value cache: their sizes, their samples and their profiles."""

import shlex
import shutil

import numpy as np
import onnx
import pytest

import onnxdoc
from onnxdoc.graph.profile import corners
from support import FIXTURES, assert_close, fix, needs_rtx, parse, rule_ids, run

FOLDER = FIXTURES / "language"
DECODER = FOLDER / "decoder.onnx"
DIMS = "batch_size=1:2:4,sequence_length=1:8:16,past_sequence_length=0:8:32"


def renamed(total):
    model = onnx.load(DECODER)
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = total
    return model


def step(model, batch, new, past):
    random, feeds = np.random.default_rng(1), {}
    for value in model.graph.input:
        sizes = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        feeds[value.name] = random.normal(size=(batch, *sizes[1:2], past, *sizes[3:])).astype("f")
    return feeds | {
        "input_ids": random.integers(0, 96, (batch, new)),
        "attention_mask": np.ones((batch, past + new), np.int64),
        "position_ids": np.tile(np.arange(past, past + new), (batch, 1)),
    }


NAMES = ["past_sequence_length + sequence_length", "total", "past_sequence_length + 1", "?"]


@pytest.mark.parametrize("total", NAMES)
def test_the_suggested_profile_runs_whatever_the_masks_axis_is_called(total):
    model = renamed(total)
    [note] = [
        each
        for each in onnxdoc.check(model, target="rtx").findings
        if each.rule == "profile-missing"
    ]
    assert "--dims batch_size=1:1:8,sequence_length=1:" in note.help
    for shapes in note.values["suggested"].values():
        feeds = step(model, *shapes["input_ids"], shapes["past_key_values.0.key"][2])
        assert {name: x.shape for name, x in feeds.items()} == shapes
        assert np.isfinite(run(model, feeds)[0]).all()


@pytest.mark.parametrize("total", NAMES)
def test_a_profile_that_breaks_the_relation_is_an_error(total):
    shapes = "input_ids:1x4,position_ids:1x4,past_key_values.*:1x1x8x16,attention_mask:1x%d"
    [error] = (
        e
        for e in onnxdoc.check(renamed(total), target="rtx", shapes=shapes % 4).errors
        if "4 is" in e.message
    )
    assert (error.rule, error.values["expected"]) == ("profile-mismatch", 12)
    assert "4 is not 8 + 4" in error.message
    assert onnxdoc.check(renamed(total), target="rtx", shapes=shapes % 12).ok


@needs_rtx
def test_dims_give_every_input_its_range_and_the_engine_two_profiles():
    result = fix(DECODER, dims=DIMS, build=True)
    assert not result.findings
    assert result.profile["attention_mask"] == ((1, 1), (2, 16), (4, 48))
    assert "1 for decoding" in result.evidence.build.detail
    prefill, decode = result.build_command.split("--profile=")[1:]
    assert "--maxShapes=input_ids:4x16,attention_mask:4x48" in prefill
    assert "--maxShapes=input_ids:4x1,attention_mask:4x33" in decode
    assert "--profile" not in fix(DECODER, "jetpack-5", dims=DIMS).build_command


def test_dims_as_a_mapping_in_the_config_file_and_in_part(tmp_path):
    path = shutil.copy(DECODER, tmp_path)
    (tmp_path / "onnxdoc.toml").write_text(
        "dims = { sequence_length = [1, 2, 3], of_another_model = 4 }\n"
    )
    result = fix(path)
    assert [sizes["input_ids"][1] for sizes in corners(result.profile).values()] == [1, 2, 3]
    assert "'batch_size' and 'past_sequence_length'" in result.findings[0].message
    assert fix(path, dims={"sequence_length": 5}).profile["input_ids"].max[1] == 5


def test_dims_name_a_batch_that_is_yet_to_be_freed():
    model = parse("g (float[1,4] x) => (y) { y = Relu(x) }")
    assert fix(model, dynamic_batch=True, dims="batch=1:2:6").profile["x"].max == (6, 4)


@pytest.mark.parametrize(
    ("dims", "complaint"),
    [
        ("batch=2", "batch_size"),
        ("batch_size=3:2:4", "MIN <="),
        ("batch_size=1:4", "not a size"),
        ("4", "not a size"),
        ("batch_size=1,batch_size=2", "twice"),
        ("batch_size=-1", "not a size"),
        ({"batch_size": 1.5}, "not a size"),
    ],
)
def test_wrong_dims_are_refused(dims, complaint):
    with pytest.raises(onnxdoc.InputError, match=complaint):
        onnxdoc.check(DECODER, dims=dims)


def test_a_name_wins_over_a_pattern_and_a_pattern_must_match():
    model = parse(
        'g (float[A] "a[0]", float[B] a1, float[C] a2) => (y) { y = Concat<axis=0>("a[0]", a1, a2) }'
    )
    profile = fix(model, shapes="a1:2,a*:3,a[0]:4").profile
    assert {name: sizes.opt for name, sizes in profile.items()} == {
        "a[0]": (4,),
        "a1": (2,),
        "a2": (3,),
    }
    assert rule_ids(onnxdoc.check(model, shapes="a*:3,b*:2").errors) == ["profile-unknown-input"]


def test_made_up_samples_cover_prefill_and_decoding():
    parity = onnxdoc.verify(DECODER, DECODER).evidence.parity
    assert parity.status == "passed"
    assert "3 shapes" in parity.detail


def test_several_files_of_samples_add_up(cli, tmp_path):
    model, flags = onnx.load(DECODER), []
    for name, sizes in {"prefill": (1, 5, 0), "decode": (1, 1, 6)}.items():
        np.savez(tmp_path / name, **step(model, *sizes))
        flags += ["--inputs", tmp_path / f"{name}.npz"]
    assert "2 given samples" in cli("verify", DECODER, DECODER, *flags)[1]
    assert cli("check", DECODER, "--target", "rtx", *flags)[0] == 0


def test_bfloat16_that_numpy_saved_as_bytes_is_read(tmp_path):
    from onnxdoc.pipeline.reading import read_index
    from onnxdoc.target.catalog import TARGETS
    from onnxdoc.verification.samples.user_inputs import read_samples

    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    np.savez(tmp_path / "x", x=np.array([1.5, -2], bfloat16))
    for dtype in ("bfloat16", "float"):
        index = read_index(parse(f"g ({dtype}[2] x) => (y) {{ y = Identity(x) }}"), TARGETS["rtx"])
        assert read_samples(tmp_path / "x.npz", index)[0]["x"].astype("f").tolist() == [1.5, -2]


def test_a_tensor_that_requires_grad_is_detached():
    class Plain(np.ndarray):
        def cpu(self):
            return self

        def is_floating_point(self):
            return True

        def element_size(self):
            return self.itemsize

    class Tracked:
        def __array__(self, *_, **__):
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")

        def detach(self):
            return np.float32([1, 2]).view(Plain)

    model = parse("g (float[2] x) => (y) { y = Neg(x) }")
    assert onnxdoc.verify(model, model, inputs={"x": Tracked()}).evidence.parity.status == "passed"


@needs_rtx
def test_the_routing_of_experts_builds_for_a_range():
    original = onnx.load(FOLDER / "hf_moe.onnx")
    result = fix(original, dims=DIMS, build=True)
    assert result.evidence.parity.status == result.evidence.build.status == "passed"
    for sizes in ((4, 9, 0), (1, 1, 20)):
        feeds = step(original, *sizes)
        assert_close(run(original, feeds), run(result.model, feeds))


@needs_rtx
def test_a_merged_decoder_gets_two_commands_that_work(cli, tmp_path):
    path = shutil.copy(FOLDER / "merged_decoder.onnx", tmp_path)
    dims = "batch_size=1:2:2,decoder_sequence_length=1,encoder_sequence_length=7,"
    dims += "past_decoder_sequence_length=1:9:17"
    [error] = fix(path, dims=dims, build=True).errors
    commands = error.help.partition("--pin use_cache_branch: ")[2].split(" && ")
    assert [cli(*shlex.split(each)[1:], "--require", "build")[0] for each in commands] == [0, 0]


def test_fp16_holds_at_positions_that_no_sample_reached():
    original = onnx.load(DECODER)
    early = step(original, 1, 1, 6)
    half = fix(original, precision="fp16", inputs=early).model
    for position in (3001, 70001):
        late = early | {"position_ids": np.array([[position]])}
        assert onnxdoc.verify(original, half, inputs=late).evidence.parity.status == "passed"
