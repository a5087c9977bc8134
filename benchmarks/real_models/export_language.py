"""Exports one language, speech, graph or tabular model: export_language.py NAME OUT.

All have tiny configs and random or toy weights, except those named after a published model.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

SMALL = {"vocab_size": 96, "max_position_embeddings": 128, "pad_token_id": 0}
DECODER = SMALL | {
    "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.2,
}  # fmt: skip
WHISPER = {
    "vocab_size": 96, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 2,
    "decoder_attention_heads": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "pad_token_id": 0,
    "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1,
}  # fmt: skip
CONFIGS: dict[str, dict[str, Any]] = {
    "llama": DECODER,
    "qwen2": DECODER,
    "mistral": DECODER | {"sliding_window": 4},
    "gemma2": DECODER
    | {"sliding_window": 4, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 16},
    "qwen3_moe": DECODER
    | {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gpt2": {"vocab_size": 96, "n_positions": 64, "n_embd": 32, "n_layer": 2, "n_head": 2},
    "t5": {
        "vocab_size": 96,
        "d_model": 32,
        "d_kv": 16,
        "d_ff": 16,
        "num_layers": 1,
        "num_heads": 2,
    },
    "whisper": WHISPER,
}
PUBLISHED = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}


def _saved(name: str, folder: Path) -> str:
    import torch
    import transformers

    if name in PUBLISHED:
        model = transformers.AutoModelForCausalLM.from_pretrained(PUBLISHED[name])
    else:
        torch.manual_seed(0)
        kinds = {"t5": "AutoModelForSeq2SeqLM", "whisper": "AutoModelForSpeechSeq2Seq"}
        config = transformers.AutoConfig.for_model(name, **CONFIGS[name])
        model = getattr(transformers, kinds.get(name, "AutoModelForCausalLM")).from_config(config)
    model.save_pretrained(folder / "source")
    return str(folder / "source")


def optimum(name: str, folder: Path) -> Path:
    from optimum.exporters.onnx import main_export

    tasks = {"t5": "text2text-generation", "whisper": "automatic-speech-recognition"}
    task = f"{tasks.get(name, 'text-generation')}-with-past"
    main_export(_saved(name, folder), folder, task=task, do_validation=False)
    return folder / ("decoder_model_merged.onnx" if name in tasks else "model.onnx")


def genai(text: str, folder: Path) -> Path:
    import transformers

    name, precision = text.split("-")
    source = _saved(name, folder)
    # The builder wants a tokenizer, and any will do.
    transformers.AutoTokenizer.from_pretrained(PUBLISHED["smollm2"]).save_pretrained(source)
    flags = ["-i", source, "-o", str(folder), "-c", str(folder / "cache"), "-p", precision]
    flags += ["-e", "cuda" if precision == "fp16" else "cpu"]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *flags], check=True)
    return folder / "model.onnx"


def bags(text: str, folder: Path) -> Path:
    import torch

    exporter, mode = text.split("-")

    class Bags(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.table = torch.nn.EmbeddingBag(96, 8, mode="sum" if mode == "weighted" else mode)

        def forward(self, indices: Any, offsets: Any) -> Any:
            weights = indices.float() / 9 if mode == "weighted" else None
            return self.table(indices, offsets, weights)

    torch.manual_seed(0)
    sample = torch.arange(9), torch.tensor([0, 2, 5])
    axes = {"indices": {0: "n"}, "offsets": {0: "batch"}}
    options = {"dynamic_shapes" if exporter == "dynamo" else "dynamic_axes": axes}
    path, names = folder / "model.onnx", list(axes)
    torch.onnx.export(
        Bags().eval(), sample, path, input_names=names, dynamo=exporter == "dynamo", **options
    )
    return path


def tabular(name: str, folder: Path) -> Path:
    import onnxmltools
    import skl2onnx
    from lightgbm import LGBMClassifier, LGBMRegressor
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn import compose, ensemble, linear_model, pipeline, preprocessing, svm
    from xgboost import XGBClassifier, XGBRegressor

    random = np.random.default_rng(0)
    x = random.normal(size=(20000 if name == "xgboost-large" else 300, 6)).astype(np.float32)
    x[:, 5] = random.integers(0, 4, len(x))
    value = x[:, 0] * x[:, 1] + x[:, 2] + x[:, 5] % 2 + random.normal(0, 0.5, len(x))
    two, three = (value > 0).astype(int), np.digitize(value, [-0.5, 1])
    encoded = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), [5]), remainder="passthrough"
    )
    model, y = {
        "forest": (ensemble.RandomForestClassifier(20), three),
        "boosting": (ensemble.GradientBoostingClassifier(n_estimators=20), two),
        "isolation": (ensemble.IsolationForest(n_estimators=3), two),
        "svc": (svm.SVC(probability=True), three),
        "svr": (svm.SVR(kernel="poly"), value),
        "onehot": (pipeline.make_pipeline(encoded, linear_model.LogisticRegression()), two),
        "lightgbm": (LGBMClassifier(n_estimators=20, verbose=-1), two),
        "lightgbm-regressor": (LGBMRegressor(n_estimators=20, verbose=-1), value),
        "xgboost": (XGBClassifier(n_estimators=20), three),
        "xgboost-large": (XGBRegressor(n_estimators=500, max_depth=8), value),
    }[name]
    if name.startswith(("lightgbm", "xgboost")):
        x[random.random(x.shape) < 0.1] = np.nan
        convert = getattr(onnxmltools, f"convert_{name.split('-')[0]}")
        proto = convert(model.fit(x, y), initial_types=[("X", FloatTensorType([None, 6]))])
    else:
        proto = skl2onnx.to_onnx(model.fit(x, y), x[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    onnx.save(proto, folder / "model.onnx")
    return folder / "model.onnx"


def main(text: str, path: str) -> None:
    kind, _, name = text.partition("-")
    folder = Path(tempfile.mkdtemp())
    try:
        export = {"optimum": optimum, "genai": genai, "bags": bags, "tabular": tabular}[kind]
        onnx.save(onnx.load(export(name, folder)), path)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
