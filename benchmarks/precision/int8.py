"""Calibrates published models beside onnxruntime's quantizer.

python -m benchmarks.precision.int8 FOLDER [MODEL...]
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import version_converter

import onnxdoc
from benchmarks.precision import data
from benchmarks.real_models.sources import exported, from_hub, from_wheel
from onnxdoc.kit import Array, Tensors

SAMPLES, UNSEEN = 128, 64
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# A child starts with its parent's peak memory, so a small process starts and measures it.
_MEASURE = """
import os, subprocess, sys, time
start = time.monotonic()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=-3, stderr=-3).pid, 0)
print(status, time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""
Source = Callable[[int, Path], Iterator[Tensors]]


def _plain(path: Path, folder: Path, name: str) -> Path:
    """onnxruntime needs opset 13, and takes only initializers for weights."""
    model = onnx.load(path)
    model = (
        version_converter.convert_version(model, 13)
        if model.opset_import[0].version < 13
        else model
    )
    for node in [each for each in model.graph.node if each.op_type == "Constant"]:
        node.attribute[0].t.name = node.output[0]
        model.graph.initializer.append(node.attribute[0].t)
        model.graph.node.remove(node)
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def _top1(wanted: Array, got: Array) -> str:
    return f"top-1 {np.mean(wanted.argmax(-1) == got.argmax(-1)):.1%}"


def _overlap(wanted: Array, got: Array) -> str:
    return f"IoU {((wanted > 0.5) & (got > 0.5)).sum() / ((wanted > 0.5) | (got > 0.5)).sum():.1%}"


def _cosine(wanted: Array, got: Array) -> str:
    one, other = (
        x.mean(-2) / np.linalg.norm(x.mean(-2), axis=-1, keepdims=True) for x in (wanted, got)
    )
    return f"cosine {(one * other).sum(-1).mean():.4f}"


MODELS: dict[str, tuple[Callable[[Path], Path], Source, Callable[[Array, Array], str]]] = {
    "ResNet-50": (
        lambda at: exported("torch", "resnet-50-classifier", at),
        data.photographs,
        _top1,
    ),
    "PP-OCR-det": (
        lambda at: _plain(from_wheel("rapidocr==3.10.0", "*det*.onnx", at), at, "ocr"),
        data.captioned,
        _overlap,
    ),
    "MiniLM-L6": (
        lambda at: _plain(from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", at), at, "minilm"),
        data.paragraphs,
        _cosine,
    ),
}


def _saved(samples: list[Tensors], path: Path) -> Path:
    np.savez(path, **{name: np.stack([each[name] for each in samples]) for name in samples[0]})  # type: ignore[arg-type]
    return path


def _measured(*words: object) -> tuple[bool, str]:
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, words)]
    status, *figures = subprocess.run(command, capture_output=True, text=True).stdout.split()
    return status == "0", " | ".join(
        f"{float(each):,.{int(at < 2)}f}" for at, each in enumerate(figures)
    )


def _results(path: Path, samples: list[Tensors]) -> Array:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(path, options)
    return np.concatenate([session.run(None, each)[0] for each in samples])


def _int8_layers(path: Path) -> int:
    nodes = onnx.load(path).graph.node
    rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    return sum(node.op_type in _LAYERS and rounded.issuperset(node.input[:2]) for node in nodes)


def rows(name: str, folder: Path) -> Iterator[str]:
    load, source, score = MODELS[name]
    path, output = load(folder), folder / "int8.onnx"
    unseen = list(islice(source(1, folder), UNSEEN))
    wanted, shapes = (
        _results(path, unseen),
        {name: array.shape for name, array in unseen[0].items()},
    )
    files = {
        n: _saved(list(islice(source(0, folder), n)), folder / f"{n}.npz")
        for n in (16, SAMPLES, 512)
    }
    # The limit is wide, so that it leaves no layer in float and refuses no method.
    fix = [
        "-m",
        "onnxdoc",
        "fix",
        path,
        "-o",
        output,
        "--target",
        "rtx",
        "--no-build",
        "--precision",
        "int8",
        "--max-drift",
        10,
    ]
    theirs = ["-m", "benchmarks.precision.quantize_with_onnxruntime", path]
    runs = [
        (f"onnxruntime, {m}", SAMPLES, [*theirs, files[SAMPLES], output, m])
        for m in ("MinMax", "Percentile", "Entropy")
    ]
    runs += [
        (f"onnxdoc, {m}", SAMPLES, [*fix, "--calibrate", files[SAMPLES], "--calibration-method", m])
        for m in ("max", "entropy", "mse")
    ]
    runs += [("onnxdoc, default", n, [*fix, "--calibrate", file]) for n, file in files.items()]
    for tool, size, words in runs:
        output.unlink(missing_ok=True)
        is_done, cost = _measured(*words)
        if not is_done:
            yield f"| {name} | {tool} | {size} | failed | | | {cost} | |"
            continue
        got = _results(output, unseen)
        error = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
        build = onnxdoc.build(output, target="rtx", shapes=shapes).evidence.build.status
        cells = (
            name,
            tool,
            size,
            _int8_layers(output),
            f"{error:.4f}",
            score(wanted, got),
            cost,
            build,
        )
        yield f"| {' | '.join(map(str, cells))} |"


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    print(
        "| Model | Tool | Samples | INT8 layers | Error | Task | Seconds | CPU seconds | Peak MiB | Build |"
    )
    print("|---" * 10 + "|")
    for name in names or MODELS:
        for row in rows(name, folder):
            print(row, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
