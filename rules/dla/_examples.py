from typing import Any

from onnxdoc.kit import Example

SOURCE = "NvInfer.h; NVIDIA's DLA layer restrictions and Deep-Learning-Accelerator-SW; build logs"


def on_orin(text: str, opset: int = 17, **options: Any) -> Example:
    return Example(text, "jetpack-6", opset, {"dla": "orin", **options})
