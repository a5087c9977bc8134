"""Converts real models to FP16 and INT8: python -m benchmarks.precision.run FOLDER.

The similarity is measured on a sample that `fix` has not seen. For FP16 the converted model runs in
ONNX's reference evaluator, which computes in NumPy's float16 and shares no code with onnxdoc.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

import onnxdoc
from benchmarks.precision.calibration import cache_text
from benchmarks.real_models.sources import exported, from_hub
from onnxdoc.kit import Tensors
from onnxdoc.verification.difference import similarity


def sentence(seed: int) -> Tensors:
    tokens = np.random.default_rng(seed).integers(1000, 20000, (2, 24))
    mask = (np.arange(24) < np.array([[24], [15]])).astype(np.int64)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}


def image(seed: int) -> Tensors:
    """Noise with the spectrum of a photograph: strong at low frequencies."""
    noise = np.fft.rfft2(np.random.default_rng(seed).standard_normal((1, 3, 224, 224)))
    frequency = np.hypot(np.fft.fftfreq(224)[:, None], np.fft.rfftfreq(224)).clip(1 / 224)
    pixels = np.fft.irfft2(noise / frequency)
    return {"x": (pixels / pixels.std()).astype(np.float32)}


def row(name: str, path: Path, unseen: Tensors, folder: Path, **options: Any) -> str:
    output, started = folder / "converted.onnx", time.perf_counter()
    result = onnxdoc.fix(path, output, target="rtx", **options)
    seconds = time.perf_counter() - started
    result.raise_for_errors()
    is_half = options["precision"] == "fp16"
    plain = ort.SessionOptions()
    plain.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    converted: Any = (
        ReferenceEvaluator(str(output)) if is_half else ort.InferenceSession(output, plain)
    )
    with np.errstate(all="ignore"):
        cosine = similarity(
            ort.InferenceSession(path).run(None, unseen)[0], converted.run(None, unseen)[0]
        )
    cells = [
        name,
        options["precision"].upper(),
        f"{output.stat().st_size / path.stat().st_size:.1%}",
        str(len(result.fp32_layers)) if is_half else "",
        f"{cosine:.6f}",
        str(result.evidence.build.status),
        f"{seconds:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    minilm = from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", folder).resolve()
    resnet, cache = exported("torch", "resnet-50", folder), folder / "resnet-50.cache"
    cache.write_text(cache_text(onnx.load(resnet), [image(seed) for seed in range(1, 9)]))
    print("| Model | To | Size | Nodes kept in FP32 | Cosine similarity | Build | Seconds |")
    print("|---" * 7 + "|")
    print(row("MiniLM-L6", minilm, sentence(0), folder, precision="fp16"), flush=True)
    print(row("ResNet-50", resnet, image(0), folder, precision="fp16"), flush=True)
    print(row("ResNet-50", resnet, image(0), folder, precision="int8", calibration_cache=cache))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
