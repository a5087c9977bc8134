"""The logs of Python programs that really fail."""

import io
import random
import subprocess
import sys

import onnx
import pytest

import onnxdoc
from support import needs_rtx, parse

START = """\
import pathlib
import numpy as np
import tensorrt_rtx as trt
logger = trt.Logger()
builder = trt.Builder(logger)
network, config = builder.create_network(0), builder.create_builder_config()
parser = trt.OnnxParser(network, logger)
x = network.add_input("x", trt.float32, (2, 3))
layer = network.add_identity(x)
"""
MISTAKES = {
    "parser.parse('a.onnx')": "argument model of parse is a path",
    "parser.parse_from_file(pathlib.Path('a.onnx'))": "str(path)",
    "trt.Runtime(logger).deserialize_cuda_engine('a.engine')": "takes the bytes",
    "config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 4096 << 60)": "out of range",
    "network.mark_output(None)": "tensor of mark_output is None",
    "trt.Runtime(logger).deserialize_cuda_engine(None)": "got no engine",
    "network.add_identity(layer)": "layer.get_output(0)",
    "network.add_constant((3, 4), np.ones((4, 3), np.float32).T)": "ascontiguousarray",
    "network.add_constant((3,), np.ones(3))": "float64",
    "builder.create_optimization_profile().set_shape('x', (1, 0.5), (1, 1), (1, 1))": "argument min",
    "trt.Runtime()": "it takes logger",
    "network.add_softmax(x).axes = 3": "1 << axis",
    "builder.create_network(0).add_identity(x)": "another network",
    "network.get_input(3)": "that the network lacks",
    "for _ in 'ab': network.mark_output(layer.get_output(0))": "leave out mark_output",
}


def output_of(script, folder):
    (folder / "app.py").write_text(script)
    command = [sys.executable, "-u", "app.py"]
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout


@needs_rtx
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistaken_call_is_the_programs_fault(mistake, tmp_path):
    [cause] = onnxdoc.explain(output_of(START + mistake, tmp_path)).errors
    assert cause.values["fault"] == "program"
    assert MISTAKES[mistake] in f"{cause.message} {cause.help}"
    assert "reduce" not in cause.help
    assert "probably" not in cause.message


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("raise Exception('no paws')", "no paws"),
        ("next(iter([]))", "StopIteration"),
        ("class Unsupported(Exception): ...\nraise Unsupported('no paws')", "no paws"),
        ("import queue\nqueue.Queue().get_nowait()", "Empty"),
        ("raise KeyboardInterrupt", "by hand"),
    ],
)
def test_an_exception_of_any_name_is_a_failure(script, words, tmp_path):
    [cause] = onnxdoc.explain(output_of(script, tmp_path)).errors
    assert words in cause.message


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ("empty.onnx", "unreadable-model"),
        ("relu.onnx --providers tensorrt", "provider-missing"),
        ("relu.onnx --onnx-outputs paws", "polygraphy-refused"),
        ("relu.onnx --paws", "polygraphy-refused"),
    ],
)
def test_a_mistaken_run_of_polygraphy(options, rule, tmp_path):
    (tmp_path / "empty.onnx").touch()
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "relu.onnx")
    words = ["run", *options.split(), "--onnxrt"]
    script = f"import sys, polygraphy.tools\nsys.argv[1:] = {words}\npolygraphy.tools.main()"
    [cause] = onnxdoc.explain(output_of(script, tmp_path)).errors
    assert cause.rule == rule
    assert cause.values["stage"] != "run"


CUT_SHORT = 'Traceback (most recent call last):\n  File "app.py", line 3, in run\n    step()\n'


def test_a_traceback_that_is_cut_short_is_a_failure():
    assert not onnxdoc.explain(io.StringIO(f"[I] Engine built in 4 sec.\n{CUT_SHORT}")).ok


def test_a_build_that_passes_after_a_traceback_stands():
    assert onnxdoc.explain(io.StringIO(f"{CUT_SHORT}[I] Engine built in 4 sec.\n")).ok


def test_a_bare_abort_is_a_failure():
    assert not onnxdoc.explain(io.StringIO("[TRT] [I] Loaded engine size: 4 MiB\nAborted\n")).ok


@pytest.mark.parametrize("seed", range(20))
def test_the_refused_argument_is_found_among_any_that_fit(seed):
    fitting = [
        ("int", "7"),
        ("str", "'a, (b)'"),
        ("tensorrt.Dims", "(1, 3)"),
        (
            "List[tensorrt.ITensor]",
            "[<tensorrt.ITensor object at 0x1>, <tensorrt.ITensor object at 0x2>]",
        ),
        ("tensorrt.DataType", "<DataType.FLOAT: 0>"),
        ("numpy.ndarray", "array([[1., 2.],\n       [3., 4.]])"),
    ]
    rng = random.Random(seed)
    pairs = rng.choices(fitting, k=rng.randrange(5))
    pairs.insert(wrong := rng.randint(0, len(pairs)), ("int", "0.5"))
    form = ", ".join(f"p{at}: {declared}" for at, (declared, _) in enumerate(pairs))
    by_position = rng.randint(1, len(pairs))
    given = ", ".join(value for _, value in pairs[:by_position])
    named = ", ".join(f"p{at}={value}" for at, (_, value) in enumerate(pairs) if at >= by_position)
    log = (
        "TypeError: feed(): incompatible function arguments. The following argument types are supported:\n"
        f"    1. ({form}) -> None\n\nInvoked with: {given}{f'; kwargs: {named}' * bool(named)}\n"
    )
    [cause] = onnxdoc.explain(io.StringIO(log)).errors
    assert f"p{wrong} of feed is a float" in cause.message, log
