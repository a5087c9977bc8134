"""Exports one pretrained model with PyTorch: export_torch.py NAME OUT."""

import sys
from typing import Any

import torch
import transformers

IMAGE, TOKENS = torch.randn(1, 3, 224, 224), torch.randint(1000, (1, 16))
MODELS = {
    "resnet-50": ("microsoft/resnet-50", IMAGE),
    "resnet-50-classifier": ("microsoft/resnet-50", IMAGE),
    "dinov2": ("facebook/dinov2-small", IMAGE),
    "detr": ("facebook/detr-resnet-50", IMAGE),
    "whisper-encoder": ("openai/whisper-tiny", torch.randn(1, 80, 3000)),
    "distilgpt2": ("distilbert/distilgpt2", TOKENS),
    "distilbert": ("distilbert/distilbert-base-uncased", TOKENS),
    "wav2vec2": ("facebook/wav2vec2-base-960h", torch.randn(1, 16000)),
}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        return self.model(x)[0]


def export(name: str, path: str) -> None:
    repository, sample = MODELS[name]
    if name == "detr":  # its published weights need timm, so these are random
        backbone = transformers.ResNetConfig(out_features=["stage4"])
        model = transformers.DetrModel(transformers.DetrConfig(backbone_config=backbone))
    elif name.endswith("classifier"):
        model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    else:
        model = transformers.AutoModel.from_pretrained(repository)
    model.config.use_cache = False
    wrapped = FirstOutput(model.encoder if name.endswith("encoder") else model).eval()
    torch.onnx.export(wrapped, (sample,), path, input_names=["x"], external_data=False)


if __name__ == "__main__":
    export(*sys.argv[1:])
