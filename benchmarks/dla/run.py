"""Holds `--dla` to published placements, and says what `fix` gains: python -m benchmarks.dla.run FOLDER

The models are exported into FOLDER. TORCH_PYTHON may name an interpreter that has torch,
torchvision, transformers, timm and ultralytics. docs/dla.md names the logs that the figures are from.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

import onnxdoc
from onnxdoc.diagnosis.placement import Placement
from onnxdoc.kit import Example

Row = tuple[str, object, object]
"""What is compared, what the log has, and what is predicted."""

# The tutorial ran in 2022, on the first JetPack for Orin.
TUTORIAL = {"cnn-groupnorm": 5, "cnn-batchnorm": 2, "cnn-averagepool": 1}
FIXED = ["resnet50", "mobilenet_v3_small", "efficientnet_b0", "yolov8n", "yolo11n", *TUTORIAL]
ORIN: dict[str, Any] = {"target": "jetpack-6", "dla": "orin"}


def exported(name: str, folder: Path) -> Path:
    path = folder / f"torch-{name}.onnx"
    if not path.exists():
        python = os.environ.get("TORCH_PYTHON", sys.executable)
        subprocess.run([python, Path(__file__).with_name("export.py"), name, path], check=True)
    return path


def predicted(path: Path, target: str = "jetpack-6", **options: Any) -> Placement:
    placement = onnxdoc.check(path, target=target, dla="orin", **options).dla
    assert placement
    return placement


def _operators(path: Path) -> dict[str, str]:
    return {node.name: node.op_type for node in onnx.load(path).graph.node}


def _resnet(path: Path) -> Iterator[Row]:
    found, operators = predicted(path, precision="int8"), _operators(path)
    sizes = [len(each.nodes) for each in found.segments if each.device == "dla"]
    yield "layers of each subgraph", [119, 1], sizes
    yield "on the GPU", ["GlobalAveragePool", "Flatten"], [operators[n] for n in found.gpu_nodes]


def _detr(path: Path) -> Iterator[Row]:
    found, operators = predicted(path, precision="fp16"), _operators(path)
    yield "candidates", 162, found.candidates
    yield "subgraphs", 16, found.subgraphs
    firsts = [operators[each.nodes[0]] for each in found.segments if each.device == "dla"]
    yield "their first layers", {"Conv": 1, "MatMul": 11, "Mul": 4}, dict(Counter(firsts))
    refused = Counter(operators[n] for n, why in found.reasons.items() if "subgraphs" not in why)
    for op, number in {"MatMul": 34, "LayerNormalization": 30, "Where": 12, "IsNaN": 12}.items():
        yield f"refused {op}", number, refused.pop(op, 0)
    others = {op: n for op, n in refused.items() if op not in ("Reshape", "Transpose")}
    yield "other refused nodes, but for shuffles", {}, others


def _yolo(path: Path) -> Iterator[Row]:
    """The logs are partial, so they say little of what stays on DLA."""
    found, operators = predicted(path), _operators(path)
    on_gpu, layers = set(found.gpu_nodes), [name for each in found.segments for name in each.nodes]
    for part, ops in {"/attn/": "MatMul Reshape", "/model.23/": "Reshape Concat Slice"}.items():
        for op in ops.split():
            nodes = {name for name in layers if operators[name] == op and part in name}
            yield f"{op} in {part} on the GPU", len(nodes), len(nodes & on_gpu)


def comparisons(folder: Path) -> Iterator[tuple[str, Row]]:
    for name, compare in {"resnet50": _resnet, "detr": _detr, "yolo11n": _yolo}.items():
        yield from ((name, row) for row in compare(exported(name, folder)))
    for name, subgraphs in TUTORIAL.items():
        found = predicted(exported(name, folder), "jetpack-5.0", precision="int8")
        yield name, ("subgraphs", subgraphs, found.subgraphs)


def _seconds(blocks: int, **options: Any) -> float:
    steps = (
        f"c{n} = Conv(x{n}, w) p{n} = GlobalAveragePool(c{n}) e{n} = Erf(p{n}) x{n + 1} = Mul(c{n}, e{n})"
        for n in range(blocks)
    )
    text = f"g (float[1,4,8,8] x0) => (x{blocks}) <float[4,4,1,1] w> {{ {' '.join(steps)} }}"
    model, start = Example(text).model(), time.process_time()
    onnxdoc.check(model, **options)
    return time.process_time() - start


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Compared | Published | Predicted | |\n|---|---|---|---|---|")
    for name, (what, theirs, ours) in comparisons(folder):
        print(
            f"| {name} | {what} | {theirs} | {ours} | {'same' if theirs == ours else 'differs'} |"
        )
    print("\n| Model | Subgraphs | GPU nodes | Parity | Build |\n|---|---|---|---|---|")
    for name in FIXED:
        before = predicted(path := exported(name, folder))
        result = onnxdoc.fix(path, **ORIN)
        assert result.dla and not result.rolled_back
        print(
            f"| {name} | {before.candidates} to {result.dla.candidates} "
            f"| {len(before.gpu_nodes)} to {len(result.dla.gpu_nodes)} "
            f"| {result.evidence.parity.status} | {result.evidence.build.status} |"
        )
    print("\n| Nodes | check, CPU seconds | with --dla |\n|---|---|---|")
    for blocks in (500, 5000):
        plain, with_dla = _seconds(blocks, target="jetpack-6"), _seconds(blocks, **ORIN)
        print(f"| {4 * blocks} | {plain:.2f} | {with_dla:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
