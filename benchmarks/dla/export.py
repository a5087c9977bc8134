"""Exports one model, with random weights, as its published log had it: export.py NAME OUT."""

import sys
from itertools import pairwise
from typing import Any

import torch
from torch import nn


def _small_cnn(name: str) -> Any:
    """The architecture of NVIDIA's jetson_dla_tutorial, in its three variants."""
    layers, widths = [], [3, 64, 128, 256, 512]
    for before, width in pairwise(widths):
        norm = nn.GroupNorm(8, width) if name == "cnn-groupnorm" else nn.BatchNorm2d(width)
        layers += [nn.Conv2d(before, width, 3, 2, 1), norm, nn.ReLU()]
    pool = nn.AvgPool2d(2) if name == "cnn-averagepool" else nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, pool, nn.Flatten(), nn.Linear(512, 10))


def _detr() -> Any:
    import transformers

    config = transformers.DetrConfig(use_pretrained_backbone=False, num_labels=91)
    model = transformers.DetrForObjectDetection(config)
    whole = model.forward
    model.forward = lambda image: whole(image).to_tuple()[:2]
    return model


def _yolo(name: str) -> Any:
    from ultralytics import YOLO

    model = YOLO(f"{name}.yaml").model.fuse().eval()
    model.model[-1].export, model.model[-1].format = True, "onnx"
    return model


def _made(name: str) -> tuple[Any, tuple[int, ...]]:
    if name.startswith("cnn"):
        return _small_cnn(name), (32, 3, 32, 32)
    if name == "detr":
        return _detr(), (1, 3, 800, 1066)
    if name.startswith("yolo"):
        return _yolo(name), (1, 3, 640, 640)
    from torchvision import models

    return models.get_model(name), (1, 3, 224, 224)


def export(name: str, path: str) -> None:
    torch.manual_seed(0)
    model, shape = _made(name)
    # The logs name nodes as the TorchScript exporter does.
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            (torch.randn(shape),),
            path,
            input_names=["input"],
            opset_version=17,
            dynamo=False,
        )


if __name__ == "__main__":
    export(*sys.argv[1:])
