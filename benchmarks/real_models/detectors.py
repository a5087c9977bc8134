"""Fixes whole detectors, and holds each result to the original on images that `fix` never saw.

    python -m benchmarks.real_models.detectors FOLDER [PATTERN]

TORCH_PYTHON may name an interpreter that has torchvision, Ultralytics and transformers.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from benchmarks.conformance.cases import Array
from benchmarks.conformance.real_build import build_error
from benchmarks.real_models.command import fixed
from benchmarks.real_models.run import outputs
from benchmarks.real_models.sources import UnavailableError, exported

WHOLE = [
    "yolo11n,nms",
    "yolo11n-seg,nms",
    "retinanet",
    "fcos",
    "ssd",
    "faster-rcnn",
    "faster-rcnn-fpn",
    "mask-rcnn",
    "faster-rcnn-fpn,batch=2,opset=11",
]
TARGETS = ("rtx", "jetpack-5", "jetpack-4.6.1")
REQUESTS = [
    ("yolo11n,size=640", "--attach-nms --dynamic-batch --precision fp16"),
    ("yolo11n-pose", "--attach-nms"),
    ("yolo11n-seg", "--attach-nms"),
    ("yolo11n-obb", "--attach-nms"),
    ("swin", "--dynamic-batch"),
    ("rt-detr", "--dynamic-batch"),
]


def images(path: Path) -> Iterator[dict[str, Array]]:
    [value] = onnx.load(path, load_external_data=False).graph.input
    shape, random = (
        [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim],
        np.random.default_rng(2026),
    )
    for brightness in (1, 1, 0.95, 0):
        yield {value.name: random.random(shape, np.float32) * np.float32(brightness)}


def rows(results: list[Array]) -> int:
    """Of the first image."""
    return int((results[0][0, :, 4] > 0).sum()) if results[0].ndim == 3 else len(results[0])


def has_same_rows(expected: list[Array], actual: list[Array]) -> bool:
    counts = {int(each[0]) for each in actual[len(expected) :]}
    return all(
        (old.shape == new.shape or len(old) in counts)
        and np.allclose(new[: len(old)], old, 1e-4, 1e-4)
        and not new[len(old) :].any()
        for old, new in zip(expected, actual, strict=False)
    )


def builds(path: Path) -> str:
    error = build_error(onnx.load(path).SerializeToString(), next(images(path)))
    return "fails" if error else "builds"


def whole(path: Path, output: Path) -> Iterator[tuple[str, bool]]:
    samples = list(images(path))
    expected = [outputs(path, feeds) for feeds in samples]
    yield ", ".join(str(rows(each)) for each in expected), True
    for target in TARGETS:
        _, is_ok, cost = fixed(
            path, output, ["--no-build", "--target", target, "--allow-interface-change"]
        )
        actual = (outputs(output, feeds) for feeds in samples)
        is_same = all(map(has_same_rows, expected, actual))
        built = builds(output) if target == "rtx" else "clean" if is_ok else "errors left"
        yield (
            f"{built}, {'same' if is_same else 'DIFFERENT'}; {cost}",
            is_ok and is_same and built != "fails",
        )


def requested(path: Path, output: Path, flags: str) -> Iterator[tuple[str, bool]]:
    rungs, is_ok, cost = fixed(path, output, ["--no-build", "--target", "rtx", *flags.split()])
    built = builds(output)
    yield f"`{flags}` | {rungs['parity']['status']} | {built}; {cost}", is_ok and built == "builds"


def main(folder: Path, pattern: str = "") -> int:
    folder.mkdir(exist_ok=True)
    output, failures = folder / "fixed.onnx", 0
    for name, flags in [*((each, "") for each in WHOLE), *REQUESTS]:
        if not re.search(pattern, name):
            continue
        try:
            path = exported("torch", name, folder.resolve(), script="detector")
        except UnavailableError as error:
            print(f"| `{name}` | not run: {error} |")
            continue
        cells = list(requested(path, output, flags) if flags else whole(path, output))
        failures += not all(is_right for _, is_right in cells)
        print(f"| `{name}` | {' | '.join(text for text, _ in cells)} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
