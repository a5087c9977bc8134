"""Hostile files, huge graphs, awkward folders, and runs that are cut short."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

import onnxdoc
from benchmarks.speed import models as large
from onnxdoc import limits
from onnxdoc.files.reader import read_model
from onnxdoc.verification.runtime import parts
from support import FIXTURES, MODELS, assert_same_results, examples, fix, needs_rtx, parse

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and /proc")
BLOCKED = """
    g (uint8[64,4] x) => (float[4,64] y) <float[64,64] w> {
        rows = Transpose(x)  wide = Cast<to=1>(rows)  y = MatMul(wide, w) }"""
SEEDS = [
    parse(BLOCKED).SerializeToString(),
    (FIXTURES / "torch-legacy-list-append-loop.onnx").read_bytes(),
]


@st.composite
def mutants(draw, seeds):
    data = bytearray(draw(st.sampled_from(seeds)))
    for _ in range(draw(st.integers(1, 4))):
        # The structure lies at the ends, and the weights in between.
        at = draw(st.integers(-300, 300) | st.integers(0, len(data))) % max(len(data), 1)
        data[at : at + draw(st.integers(0, 3))] = draw(st.binary(max_size=3))
    return bytes(data)


@examples(750)
@given(mutants(SEEDS) | st.tuples(*[st.sampled_from(SEEDS)] * 2).map(b"".join))
def test_the_reader_agrees_with_onnx_or_refuses(data):
    try:
        model = read_model(data).to_proto()
    except onnxdoc.InputError:
        return
    expected = onnx.load_from_string(data)
    for each in (model, expected):
        each.graph.node.sort(key=lambda node: node.SerializeToString())
    assert model == expected


LOG = b"""&&&& RUNNING TensorRT.trtexec [TensorRT v8001] # trtexec --onnx=m.onnx --minShapes=x:1x3 --workspace=16
[I] Workspace: 16 MiB
[V] [TRT] Tactic: 0 skipped. Scratch requested: 297795584, available: 16777216
[E] [TRT] 10: Could not find any implementation for node ConvTranspose_37.
[I] Latency: min = 1 ms, max = 2 ms, mean = 1.5 ms, median = 1.4 ms
&&&& FAILED TensorRT.trtexec
"""


@examples(150)
@given(
    mutants([LOG, LOG.decode().encode("utf-16"), b'[{"count": 2}, {"name": "a", "timeMs": 1.5}]'])
)
def test_a_damaged_log_is_explained_or_refused(data):
    with contextlib.suppress(onnxdoc.InputError):
        assert onnxdoc.explain(data).exit_code in (0, 1)


def nested(depth):
    def value(name, kind=1):
        return helper.make_tensor_value_info(name, kind, [])

    def leaf(name):
        return helper.make_graph([helper.make_node("Relu", ["x"], [name])], name, [], [value(name)])

    model = helper.make_model(leaf("v0"), ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    model.graph.input.extend([value("x"), value("c", 9)])
    graph = model.graph
    for level in range(1, depth + 1):
        node = helper.make_node(
            "If",
            ["c"],
            graph.node[0].output,
            then_branch=leaf(f"v{level}"),
            else_branch=leaf(f"e{level}"),
        )
        graph.node[0].CopyFrom(node)
        graph = graph.node[0].attribute[1].g
    return model


def test_nesting_is_limited():
    assert read_model(nested(limits.SUBGRAPH_DEPTH)).proto.graph.node
    for depth in (limits.SUBGRAPH_DEPTH + 1, 60):
        with pytest.raises(onnxdoc.InputError, match="nested more than 30 deep"):
            onnxdoc.check(nested(depth))


def test_the_node_count_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "NODES", 2)
    with pytest.raises(onnxdoc.InputError, match="more than 2 nodes"):
        onnxdoc.check(parse(BLOCKED))


def doubling_functions():
    header = '<domain: "own", opset_import: ["": 17, "own": 1]>'
    levels = (
        f"{header} F{n} (a) => (c) {{ b = own.F{n + 1}(a) c = own.F{n + 1}(b) }}" for n in range(40)
    )
    return parse(f"g (float[2] x) => (float[2] y) {{ y = own.F0(x) }} {' '.join(levels)}")


def hollow_weights():
    model = parse(BLOCKED)
    model.graph.initializer[0].dims[:] = [64, 10**10]
    return model


HUGE = "int64[3] size = {64, 100000, 100000}"
BOMBS = {
    "functions": (doubling_functions, 2, "expand to more than"),
    "weights": (hollow_weights, 2, "holds less data"),
    "input": (
        lambda: parse("g (uint8[16000,60000] x) => (y) { t = Transpose(x) y = Cast<to=1>(t) }"),
        0,
        "would be too large",
    ),
    "result": (
        lambda: parse(
            f"g (uint8[1,1] x) => (y) <{HUGE}> {{ t = Transpose(x) c = Cast<to=1>(t) "
            "z = ConstantOfShape(size) a = Add(c, z) y = ReduceSum(a) }"
        ),
        0,
        "would be too large",
    ),
    "triangle": (
        lambda: parse(
            "g (float[16000,16000] x) => (y) { t = Trilu(x) y = com.microsoft.QuickGelu(t) }"
        ),
        0,
        "would be too large",
    ),
    "dilation": (
        lambda: parse(
            "g (float[1,1,2,2] x) => (y) <float[1,1,2,2] w> "
            "{ y = ConvTranspose<strides=[2,2], dilations=[20000,20000]>(x, w) }"
        ),
        1,
        "needs a constant of",
    ),
    "filled": (
        lambda: parse(
            "g (float[1] x) => (y) <int64[2] size = {30000, 30000}> { z = ConstantOfShape(size) "
            "g = com.microsoft.QuickGelu(x) a = Add(g, z) y = ReduceSum(a) }"
        ),
        0,
        "would be too large",
    ),
}


def command(*arguments):
    return [sys.executable, "-m", "onnxdoc", *map(str, arguments)]


def limited(kind, size, *arguments):
    import resource

    def limit():
        resource.setrlimit(getattr(resource, kind), (size, size))

    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread takes address space
    return subprocess.run(
        command(*arguments), preexec_fn=limit, env=env, capture_output=True, text=True
    )


@on_linux
@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_cannot_exhaust_memory(name, tmp_path):
    make, status, words = BOMBS[name]
    onnx.save(make(), tmp_path / "m.onnx")
    done = limited("RLIMIT_AS", 1 << 30, "fix", tmp_path / "m.onnx", "--dry-run", "--no-build")
    assert done.returncode == status, done.stderr
    assert words in done.stdout + done.stderr


def test_an_endless_loop_leaves_parity_inconclusive(monkeypatch):
    monkeypatch.setattr(limits, "LOOP_SECONDS", 0.2)
    model = parse("""
        g (float[2] x) => (float[2] y) <int64 n = {4000000000000}, bool go = {1}> {
            y = Loop(n, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
                d = Identity(c)  w = Tanh(v) }> }""")
    parity = onnxdoc.verify(model, model).evidence.parity
    assert parity.status == "inconclusive"
    assert "did not finish" in parity.detail


def test_a_long_reversed_chain_is_fixed_and_verified_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "HUGE_NODES", 800)
    large.chain(3000, tmp_path / "m.onnx", every=10)
    model = onnx.load(tmp_path / "m.onnx")
    model.graph.node.reverse()
    result = fix(model)
    assert (len(result.applied), result.evidence.parity.status) == (300, "passed")
    assert_same_results(model, result.model)
    model.graph.node[1].op_type = "Sigmoid"
    assert not onnxdoc.verify(model, result.model).ok


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def external(tmp_path):
    folder = tmp_path / "modèles d'été 模型"
    folder.mkdir()
    path = folder / "a model.onnx"
    onnx.save(parse(BLOCKED), path, save_as_external_data=True, location="poids é.bin")
    return path


@needs_rtx
@pytest.mark.parametrize("link", [None, os.link, os.symlink], ids=["plain", "hard", "symbolic"])
@pytest.mark.parametrize("is_single", [False, True], ids=["external", "single"])
def test_nothing_is_written_beside_the_input_or_in_the_working_folder(
    external, link, is_single, tmp_path, monkeypatch
):
    builds = parse("g (float[4,64] x) => (y) <float[64,64] w> { y = MatMul(x, w) }")
    external.with_name("poids é.bin").unlink()
    onnx.save(builds, external, save_as_external_data=not is_single, location="poids é.bin")
    model, work, out = external, tmp_path / "work", tmp_path / "oü t"
    work.mkdir(), out.mkdir()
    if link:
        (tmp_path / "links").mkdir()
        for path in external.parent.iterdir():
            link(path, tmp_path / "links" / path.name)
        model = tmp_path / "links" / external.name
    monkeypatch.chdir(work)
    before = contents(tmp_path)
    model.parent.chmod(0o555), work.chmod(0o555)
    try:
        result = fix(model, output=out / "fixed é.onnx", build=True, precision="fp16")
        assert onnxdoc.verify(model, result.output).ok
        sound = onnxdoc.build(model, target="rtx")
    finally:
        model.parent.chmod(0o755), work.chmod(0o755)
    assert (result.evidence.parity.status, result.evidence.build.status) == ("passed", "passed")
    assert sound.evidence.build.status == "passed"
    assert {path: data for path, data in contents(tmp_path).items() if path.parent != out} == before


@on_linux
@pytest.mark.parametrize("in_place", [False, True])
def test_a_full_disk_leaves_every_file_whole(external, in_place):
    output = external.with_name("out.onnx")
    output.write_bytes(b"an earlier output")
    before = contents(external.parent)
    where = ["--in-place"] if in_place else ["-o", output]
    done = limited("RLIMIT_FSIZE", 100, "fix", external, "--no-build", *where)
    assert done.returncode == 2
    assert "cannot be written" in done.stderr
    assert contents(external.parent) == before


@on_linux
@needs_rtx
def test_a_limit_that_stops_the_builder_is_not_blamed_on_the_model(external):
    done = limited("RLIMIT_FSIZE", 100 << 10, "fix", external, "--dry-run")
    assert done.returncode == 2
    assert "through this machine, not the model" in done.stderr


@on_linux
@needs_rtx
@pytest.mark.parametrize("odd", ["out", "folder", "single"])
def test_file_names_need_not_be_utf8(external, odd):
    name, output = os.fsdecode(b"caf\xe9"), external.with_name("out.onnx")
    if odd == "out":
        output = external.with_name(name)
    elif odd == "folder":
        external = external.parent.rename(external.parent.with_name(name)) / external.name
        output = external.with_name(output.name)
    else:
        (external := external.with_name(name)).write_bytes(parse(BLOCKED).SerializeToString())
    result = fix(external, output=output, build=True)
    assert (result.evidence.parity.status, result.evidence.build.status) == ("passed", "passed")
    assert_same_results(result.model, read_model(output).to_proto())


def test_a_pointer_in_place_of_the_data_file_gets_its_hint(external):
    external.with_name("poids é.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(onnxdoc.InputError, match="git lfs pull"):
        onnxdoc.check(external)


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


@on_linux
@needs_rtx
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_during_the_build_leaves_no_child_and_no_damage(external, name, tmp_path):
    engine, scratch = external.with_name("a.engine"), tmp_path / "scratch"
    engine.write_bytes(b"an earlier engine")
    scratch.mkdir()
    before = contents(external.parent)
    process = subprocess.Popen(
        command("fix", external, "--in-place", "--engine", engine),
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [
            signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)
        ],
    )

    def workers():
        for path in Path("/proc").glob("[0-9]*/cwd"):
            with contextlib.suppress(OSError):
                if path.readlink().is_relative_to(scratch):
                    return path.parent.name
        return None

    worker = wait_for(workers)
    process.send_signal(getattr(signal, name))
    assert b"Traceback" not in process.communicate()[1]
    wait_for(lambda: not is_running(worker))
    assert contents(external.parent) == before
    if name != "SIGKILL":
        assert process.returncode == 130
        assert not list(scratch.glob("onnxdoc-*"))


def test_samples_are_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.savez(tmp_path / "samples.npz", image=np.array([Trap()], object))
    with pytest.raises(onnxdoc.InputError, match="pickled"):
        onnxdoc.check(MODELS / "demo.onnx", inputs=tmp_path / "samples.npz")
    assert not (tmp_path / "sprung").exists()
