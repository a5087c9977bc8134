"""The models, with the shapes to build them for and other shapes to compare them on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.real_models import derived
from benchmarks.real_models.sources import exported, from_hub, from_wheel

Source = Callable[[Path], Path]

_FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"


@dataclass(frozen=True)
class Case:
    name: str
    source: Source
    shapes: str | None = None
    unseen: str | None = None
    """Shapes that `fix` is not told of."""
    options: Mapping[str, Any] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    """For inputs that noise does not suit: their contents, or a range of integers."""
    has_no_fix: bool = False


def _fixture(name: str, *shapes: Any, **details: Any) -> Case:
    return Case(name, lambda _: _FIXTURES / f"{name}.onnx", *shapes, **details)


def _derived(
    name: str, parent: Source, derive: derived.Derive, *shapes: Any, **details: Any
) -> Case:
    def source(folder: Path) -> Path:
        path = folder / f"{''.join(filter(str.isalnum, name))}.onnx"
        return path if path.exists() else derive(parent(folder).resolve(), path)

    return Case(name, source, *shapes, **details)


def _cnn(folder: Path) -> Path:
    return derived.network(derived.CNN, folder / "cnn.onnx")


def _ocr(folder: Path) -> Path:
    return derived.network(derived.OCR, folder / "ocr.onnx")


def _tokens(shape: str) -> str:
    return ",".join(f"{name}:{shape}" for name in ("input_ids", "attention_mask", "token_type_ids"))


def _quantized(**options: Any) -> derived.Derive:
    return partial(derived.statically_quantized, shape=(2, 3, 32, 32), **options)


def _export(framework: str, name: str, shapes: str | None = None) -> Case:
    return Case(f"{name} from {framework}", partial(exported, framework, name), shapes)


_MINILM = partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
_TEXT = (_tokens("2x32"), _tokens("3x21"))
_WORDS: dict[str, Any] = {
    "values": {
        "input_ids": range(1000, 20000),
        "attention_mask": range(2),
        "token_type_ids": range(2),
    }
}
_IMAGES = ("x:2x3x32x32", "x:3x3x20x28")
_AUDIO = "input:1x576,state:2x1x128"
_RAPIDOCR, _SILERO = partial(from_wheel, "rapidocr==3.10.0"), partial(from_wheel, "silero-vad==6.3")
_PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

FAILING = [
    Case(
        "MiniLM, published quantized",
        partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        *_TEXT,
        **_WORDS,
    ),
    Case("rapidocr cls", partial(_RAPIDOCR, "*cls*.onnx"), "x:1x3x48x192", "x:3x3x48x160"),
    Case(
        "silero-vad 5.1.2",
        partial(from_wheel, "silero-vad==5.1.2", "*silero_vad.onnx"),
        _AUDIO,
        "input:3x544,state:2x3x128",
        {"pin": "sr=16000"},
        {"sr": 16000},
    ),
    Case(
        "Piper",
        partial(from_hub, "rhasspy/piper-voices", _PIPER),
        "input:1x24,input_lengths:1",
        "input:1x17,input_lengths:1",
        values={"input": range(1, 100), "input_lengths": [17], "scales": [0, 1, 0]},
    ),
    _derived("CNN, symmetric Q/DQ", _cnn, _quantized(symmetric=True, per_channel=True), *_IMAGES),
    _derived("CNN, default Q/DQ", _cnn, _quantized(), *_IMAGES),
    _derived("CNN, UINT8 Q/DQ", _cnn, _quantized(levels="QUInt8"), *_IMAGES),
    _derived("CNN, default Q/DQ", _cnn, _quantized(), *_IMAGES, options={"allow_lossy": True}),
    _derived("CNN, QOperator", _cnn, _quantized(form="QOperator", levels="QUInt8"), *_IMAGES),
    _derived("OCR, dynamic", _ocr, derived.dynamically_quantized, "x:1x1x8x64", "x:2x1x8x41"),
    _derived("MiniLM, MatMulNBits", _MINILM, derived.four_bit, *_TEXT, **_WORDS),
    _derived("MiniLM, ORT_ENABLE_EXTENDED", _MINILM, derived.optimized, *_TEXT, **_WORDS),
    _derived("MiniLM, BERT optimizer", _MINILM, derived.fused_as_bert, *_TEXT, **_WORDS),
    _derived("CNN, ORT_ENABLE_EXTENDED", _cnn, derived.optimized, *_IMAGES),
    _derived(
        "CNN, ORT_ENABLE_ALL",
        _cnn,
        partial(derived.optimized, level="ALL"),
        *_IMAGES,
        has_no_fix=True,
    ),
    _fixture("tf2onnx-lstm-maskzero-op13", "x:2x20", "x:5x20", values={"x": range(100)}),
    _fixture("torch-legacy-list-append-loop", "x:6x2x8", "x:11x2x8"),
    _fixture("torch-legacy-masked-assign"),
    _fixture("torch-dynamo-index-add"),
    _fixture("torch-dynamo-interp-antialias"),
    _fixture("torch-dynamo-rfft2"),
    _fixture("torch-legacy-uint8-nhwc-input"),
    _fixture("skl2onnx-scaler-logreg", "X:50x4", "X:7x4", options={"allow_interface_change": True}),
]
SOUND = [
    Case("MiniLM", _MINILM, _TEXT[0]),
    Case("rapidocr det", partial(_RAPIDOCR, "*det*.onnx"), "x:1x3x320x320"),
    Case("nudenet", partial(from_wheel, "nudenet==3.4.2", "*320n.onnx"), "images:1x3x320x320"),
    Case("silero-vad 6.3", partial(_SILERO, "*silero_vad.onnx"), _AUDIO),
    Case("silero-vad 6.3, op15", partial(_SILERO, "*16k_op15.onnx"), _AUDIO),
    Case("silero-vad 6.3, sequence", partial(_SILERO, "*16k_sequence.onnx"), "input:4x576"),
    *(
        _export("torch", name)
        for name in (
            "resnet-50",
            "dinov2",
            "detr",
            "whisper-encoder",
            "distilgpt2",
            "distilbert",
            "wav2vec2",
        )
    ),
    *(
        _export("keras", name, "x:1x224x224x3")
        for name in ("ResNet50-9", "ResNet50-13", "EfficientNetB0-13")
    ),
    _fixture("torch-legacy-convtranspose-outpad"),
    _fixture("torch-legacy-float64-leak"),
    _fixture("torch-dynamo-stft"),
    _fixture("tf2onnx-unet-op13"),
]
