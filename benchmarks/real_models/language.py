"""Fixes decoders, bags and tabular models, and holds each result to the original at new sizes.

    python -m benchmarks.real_models.language FOLDER [PATTERN]

TORCH_PYTHON may name an interpreter that has the exporters.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from benchmarks.conformance.cases import Array
from benchmarks.real_models.command import fixed
from benchmarks.real_models.run import outputs
from benchmarks.real_models.sources import UnavailableError, exported
from onnxdoc.verification.runtime.quantized import drop_shortcuts
from onnxdoc.verification.runtime.wide_floats import widened_feeds, with_fp16_widened

_STEPS = "batch_size=1:1:4,sequence_length=1:8:32,past_sequence_length=0:16:64"
_TABULAR = (
    "forest boosting isolation svc svr onehot lightgbm lightgbm-regressor xgboost xgboost-large"
)
MODELS = {
    **{f"optimum-{name}": _STEPS for name in ("llama", "gpt2", "qwen3_moe", "smollm2")},
    **{
        f"genai-{name}": _STEPS
        for name in ("llama-fp32", "mistral-fp16", "qwen2-int4", "smollm2-fp16")
    },
    "genai-gemma2-fp32": "batch_size=1:1:4,sequence_length=1:8:32",
    **{
        f"bags-{exporter}-{mode}": "n=1:32:512,batch=1:8:64"
        for exporter in ("legacy", "dynamo")
        for mode in ("sum", "mean", "max", "weighted")
    },
    **{f"tabular-{name}": "" for name in _TABULAR.split()},
}
TARGETS = ("rtx", "trt-11", "jetpack-6")


def _step(name: str, path: Path, batch: int, new: int, past: int) -> dict[str, Array]:
    random = np.random.default_rng(past)
    sizes = {
        "batch_size": batch,
        "past_sequence_length": past,
        "past_sliding_length": 32,
        "kv_cache_dim": 64 if "smollm2" in name else 16,
    }
    feeds: dict[str, Array] = {
        "input_ids": random.integers(0, 96, (batch, new)),
        "attention_mask": np.ones((batch, past + new), np.int64),
        "position_ids": np.tile(np.arange(past, past + new), (batch, 1)),
    }
    for value in onnx.load(path, load_external_data=False).graph.input:
        if value.name not in feeds:
            kind = value.type.tensor_type
            shape = [dim.dim_value or sizes[dim.dim_param] for dim in kind.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            feeds[value.name] = random.normal(size=shape).astype(dtype)
    return feeds


def samples(name: str, path: Path) -> Iterator[dict[str, Array]]:
    random = np.random.default_rng(2026)
    if name.startswith("tabular"):
        x = random.normal(size=(777, 6)).astype(np.float32)
        if "lightgbm" in name or "xgboost" in name:
            x[random.random(x.shape) < 0.1] = np.nan
        yield {"X": random.integers(0, 3, x.shape).astype(np.float32) if "onehot" in name else x}
    elif name.startswith("bags"):
        yield {"indices": random.integers(0, 96, 41), "offsets": np.array([0, 0, 7, 7, 7, 30, 40])}
    else:
        yield from (_step(name, path, *sizes) for sizes in ((3, 13, 0), (2, 1, 21)))


def largest_gap(expected: list[Array], actual: list[Array], name: str) -> float:
    """As a share of each output's largest value. Of a sliding cache, some rows are never written."""
    gaps = []
    for old, new in list(zip(expected, actual, strict=True))[: 1 if "gemma2" in name else None]:
        if old.shape != new.shape:
            return np.inf
        differs, largest = old != new, np.abs(old[np.isfinite(old)]).max()
        gaps.append(np.abs(old[differs].astype(float) - new[differs]).max(initial=0) / largest)
    return float(np.max(gaps))


def _results(path: Path, given: list[dict[str, Array]]) -> list[list[Array]]:
    """In float32, since FP16 and MatMulNBits' `accuracy_level` would hide a fault in their rounding."""
    model = with_fp16_widened(onnx.load(path))
    drop_shortcuts(model)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, copy := Path(folder) / "wide.onnx")
        return [outputs(copy, widened_feeds(feeds)) for feeds in given]


def measured(name: str, path: Path, output: Path) -> Iterator[tuple[str, bool]]:
    given = list(samples(name, path))
    expected = _results(path, given)
    flags = ["--allow-interface-change", *(["--dims", MODELS[name]] if MODELS[name] else [])]
    for target in TARGETS:
        more = ["--target", target, *["--no-build"] * (target != "rtx")]
        rungs, is_ok, cost = fixed(path, output, [*flags, *more])
        pairs = zip(expected, _results(output, given), strict=True)
        gap = max(largest_gap(old, new, name) for old, new in pairs)
        is_ok &= target != "rtx" or rungs["build"]["status"] == "passed"
        verdict = "FAILS" if not is_ok else "builds" if target == "rtx" else "clean"
        yield f"{verdict}, {gap:.1g}; {cost}", is_ok and gap < 1e-4


def main(folder: Path, pattern: str = "") -> int:
    folder.mkdir(exist_ok=True)
    failures = 0
    for name in (each for each in MODELS if re.search(pattern, each)):
        try:
            path = exported("torch", name, folder.resolve(), script="language")
        except UnavailableError as error:
            print(f"| `{name}` | not run: {error} |")
            continue
        cells = list(measured(name, path, folder / "fixed.onnx"))
        failures += not all(is_right for _, is_right in cells)
        print(f"| `{name}` | {' | '.join(text for text, _ in cells)} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
