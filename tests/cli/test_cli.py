import contextlib
import inspect
import json
import shlex
import subprocess
import sys

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnxdoc
from onnxdoc.cli.commands import cli as command_group
from onnxdoc.config.profiles import parse_dims
from onnxdoc.graph.profile import make_profile, parse_shapes, shapes_text
from support import MODELS, examples, parse

DEMO, RESNET = MODELS / "demo.onnx", MODELS / "nhwc_resnet.onnx"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["check", RESNET], 0),
        (["check", RESNET, "--fail-on", "warning"], 1),
        (["check", RESNET, "--fail-on", "warning", "--ignore", "layout"], 0),
        (["check", RESNET, "--require", "build"], 1),
        (["check", RESNET, DEMO], 1),
        (["check", DEMO, "--select", "int64-*,foldable-pad"], 0),
        (["fix", DEMO, "--dry-run", "--no-build", "--require", "parity"], 0),
        (["fix", DEMO, "--dry-run", "--no-build", "--require", "build"], 1),
        (["verify", RESNET, RESNET], 0),
        (["verify", RESNET, DEMO], 1),
    ],
)
def test_exit_status(cli, arguments, status):
    actual, stdout, _ = cli(*arguments, "--target", "rtx")
    assert actual == status
    assert stdout.startswith("FAILED for rtx: " if status else "OK for rtx: ")
    assert "Target: rtx, TensorRT-RTX 1.7 (--target)" in stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", DEMO, "--target", "ttr-8.6"], "did you mean 'trt-8.6'"),
        (["check", DEMO, "--select", "foldable-pads"], "did you mean 'foldable-pad'"),
        (["check", DEMO, "--shapes", "image:1x-1"], "is not a shape"),
        (["check", DEMO, "--format", "xml"], "'xml' is not one of"),
        (["check", DEMO, "--nonsense"], "--nonsense"),
        (["fix", DEMO], "-o OUT"),
        (["fix", DEMO, "--dry-run", "--input-channels", "2"], "must be 1, not 2"),
        (["fix", DEMO, "--dry-run", "--workspace", "0"], "must be a positive number"),
        (["fix", DEMO, "--dry-run", "--dynamic-batch", "--static-shapes"], "contradict"),
        (["fix", DEMO, "-o", "no/such/folder.onnx"], "does not exist"),
        (["fix", DEMO, "--dry-run", "--engine", DEMO], "would overwrite"),
        (["verify", RESNET, RESNET, "--shapes", "nope:1"], "not an input"),
        (["rules", "nope"], "Unknown rule"),
    ],
)
def test_wrong_usage_gets_one_sentence(cli, arguments, cause):
    status, stdout, stderr = cli(*arguments)
    assert (status, stdout, len(stderr.splitlines())) == (2, "", 1)
    assert cause in stderr


def test_one_unreadable_file_does_not_hide_the_others(cli, tmp_path):
    status, stdout, stderr = cli("check", tmp_path / "absent.onnx", DEMO, "--target", "rtx")
    assert (status, "absent.onnx" in stderr, "uint8-before-cast" in stdout) == (2, True, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", DEMO, RESNET],
        ["fix", DEMO, "--dry-run", "--no-build"],
        ["verify", RESNET, DEMO],
        ["rules"],
        ["targets"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_every_json_report_has_the_same_frame(cli, arguments):
    report = json.loads(cli(*arguments, "--format", "json")[1], parse_constant=pytest.fail)
    assert (report["schema_version"], report["command"]) == (1, arguments[0])
    assert all(finding["file"] in map(str, arguments) for finding in report["findings"])


def test_a_finding_in_json(cli):
    report = json.loads(cli("check", DEMO, "--target", "rtx", "--format", "json")[1])
    assert report["findings"][0] == {
        "file": str(DEMO),
        "rule": "convtranspose-strided-dilation",
        "severity": "error",
        "message": "TensorRT-RTX 1.7 cannot build a ConvTranspose with both strides [2, 2] "
        "and dilations [2, 2].",
        "help": "Use a larger kernel with no dilation.",
        "nodes": ["ConvTranspose_9"],
        "subgraph": "",
        "tensors": [],
        "values": {"strides": [2, 2], "dilations": [2, 2]},
        "fix": {
            "kind": "exact",
            "description": "write the dilation into the kernel",
            "cost": "its weights and arithmetic grow 2.8 times",
            "flag": None,
        },
        "no_fix": None,
        "lines": [],
        "excerpt": [],
    }


def test_repeats_are_grouped(cli):
    stdout = cli("check", RESNET, "--target", "rtx")[1]
    assert stdout.count("[redundant-transposes]") == 1
    assert " times)" in stdout


def test_names_from_a_model_stay_text(cli, tmp_path):
    name = "$(touch x) [red]'; \x1b[2J"
    model = parse("g (float[N,2] x) => (float[N,2] y) { y = vendor.Thing(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    onnx.save(model, tmp_path / "odd.onnx")
    stdout = cli("fix", tmp_path / "odd.onnx", "--dry-run", "--no-build")[1]
    assert "\x1b" not in stdout
    assert "[red]'; \\x1b[2J" in stdout
    assert f"--minShapes={name}:1x2" in shlex.split(onnxdoc.fix(model, build=False).build_command)


@pytest.mark.parametrize(
    ("target", "ending"),
    [
        ("trt-8.2", "--fp16 --noTF32 --workspace=64"),
        ("trt-10.3", "--fp16 --noTF32 --memPoolSize=workspace:64"),
        ("trt-11", "--noTF32 --memPoolSize=workspace:64"),
    ],
)
def test_fix_ends_with_the_command_for_the_version(cli, tmp_path, monkeypatch, target, ending):
    monkeypatch.chdir(tmp_path)
    low, high = "input_layer:1x112x112x3", "input_layer:4x112x112x3"
    options = ["--no-build", "--target", target, "--precision", "fp16", "--workspace", 64]
    stdout = cli(
        "fix", RESNET, "-o", "a.onnx", f"--minShapes={low}", f"--maxShapes={high}", *options
    )[1]
    assert stdout.splitlines()[-1].strip() == (
        "trtexec --onnx=a.onnx --saveEngine=a.engine "
        f"--minShapes={low} --optShapes={high} --maxShapes={high} {ending}"
    )


@pytest.mark.parametrize("name", ["check", "fix", "verify", "build"])
def test_each_option_is_an_argument_of_the_function_of_the_same_name(name):
    options = {each.name for each in command_group.commands[name].params} - {"output_format"}
    # The function fixes one model, so it has none to skip.
    options -= {"skip_lfs_pointers"} if name == "fix" else set()
    renamed = {"models": "model", "no_build": "build", "no_config": "config"}
    arguments = set(inspect.signature(getattr(onnxdoc, name)).parameters) - {"progress"}
    assert {renamed.get(option, option) for option in options} == arguments


def test_the_library_is_silent_and_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        f"import onnxdoc\nonnxdoc.fix({str(DEMO)!r}).raise_for_errors()"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"onnx", "numpy", "rich"}),
        (["check", str(DEMO)], {"onnxruntime", "tensorrt_rtx", "polygraphy"}),
        (["check", str(DEMO)], {"onnxdoc.diagnosis.log", "onnxdoc_rules.plugins._raw_head"}),
    ],
)
def test_heavy_packages_are_imported_only_when_needed(arguments, unwanted):
    code = f"import sys; from onnxdoc.cli.entry import run; run({arguments}); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert unwanted.isdisjoint(done.stdout.splitlines()[-1].split())


def test_long_work_reports_progress_on_standard_error(capsys, monkeypatch):
    import time

    from onnxdoc.cli import output

    monkeypatch.setattr(output, "_QUIET_SECONDS", 0.01)
    seen = ""
    with output.progress_display() as progress:
        progress("Building")
        for _ in range(2000):
            time.sleep(0.01)
            if "Building" in (seen := seen + capsys.readouterr().err):
                break
    assert "s] Building" in seen


input_names = st.text("abc:/_.0", min_size=1)


@given(
    st.dictionaries(input_names, st.lists(st.integers(0, 10**6), max_size=5).map(tuple), min_size=1)
)
def test_shapes_survive_being_written_and_read(shapes):
    assert parse_shapes(shapes_text(shapes)) == shapes


@given(st.text("ax1:,'-? ", max_size=12))
def test_any_text_is_shapes_or_a_clear_error(text):
    try:
        assert all(size >= 0 for sizes in parse_shapes(text).values() for size in sizes)
    except onnxdoc.InputError as error:
        assert "shape" in str(error)


DIMS_WORDS = [
    "N",
    "a + b",
    "=",
    ":",
    ",",
    "1",
    "8",
    "-1",
    " ",
    "9" * 30,
    "9" * 5000,
    "\u00b2",
    "*",
    "\0",
]


@examples(200)
@given(st.lists(st.sampled_from(DIMS_WORDS), max_size=9).map("".join))
def test_any_text_is_dims_or_a_clear_error(text):
    with contextlib.suppress(onnxdoc.InputError):
        assert all(0 <= low <= best <= high for low, best, high in parse_dims(text).values())


@examples(200)
@given(st.lists(st.sampled_from([*DIMS_WORDS, "x", "'", "["]), max_size=9).map("".join))
def test_any_words_are_shapes_or_a_clear_error(text):
    with contextlib.suppress(onnxdoc.InputError):
        assert all(0 <= size < 2**63 for sizes in parse_shapes(text).values() for size in sizes)


def test_missing_corners_of_a_profile_are_filled_in():
    assert make_profile("'a:0':2x3", min_shapes="a:0:1x3,b:4") == {
        "a:0": ((1, 3), (2, 3), (2, 3)),
        "b": ((4,), (4,), (4,)),
    }


@pytest.mark.parametrize("command", ["check", "fix", "build", "verify", "reduce"])
def test_help_is_grouped_under_headings(cli, command):
    groups = [part for part in cli(command, "--help")[1].split("\n\n") if "\n  --" in part]
    assert len(groups) >= 3
    assert all(group.splitlines()[0].endswith(":") for group in groups)
    assert max(group.count("\n  -") for group in groups) <= 12
