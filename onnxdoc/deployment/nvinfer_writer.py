"""Writes a key file for nvinfer, and the files that it names."""

from collections.abc import Sequence

from onnxdoc.deployment.config import HEADING
from onnxdoc.deployment.description import (
    CACHE,
    LABELS,
    MODEL,
    Description,
    Lines,
    Package,
    label_lines,
)
from onnxdoc.deployment.key_file import escaped
from onnxdoc.deployment.nvinfer import MODES, NETWORK_TYPES, PARSER_KEYS, Nvinfer, engine_name
from onnxdoc.deployment.vision import Vision, is_probability
from onnxdoc.errors import InputError
from onnxdoc.files.calibration import cache_text
from onnxdoc.target.versions import Versions
from onnxdoc.text import count

CONFIG = "config_infer.txt"
_BY_TASK = {
    "detect": "detector",
    "classify": "classifier",
    "segment": "instance-segmentation",
    "pose": "other",
    "obb": "other",
}
_BOXES = ("detector", "instance-segmentation")


def write_nvinfer(given: Description) -> Package:
    vision, lines = Vision(given.model), Lines(Nvinfer.unconfirmed_mark)
    files: dict[str, str] = {}
    lines.add(HEADING + given.target.name)
    lines.add("[property]")
    lines.add("gie-unique-id=1")
    lines.add("process-mode=1")
    engine = _engine(given, lines, files)
    lines.add("")
    _image(given, vision, lines)
    lines.add("")
    _outputs(given, vision, lines, files)
    return Package(CONFIG, engine, {CONFIG: str(lines), **files})


def _joined(names: Sequence[str]) -> str:
    return ";".join(escaped(name, in_list=True) for name in names if name.isprintable())


def _engine(given: Description, lines: Lines, files: dict[str, str]) -> str:
    flags, first = given.build_flags, given.model.inputs[0]
    sizes = given.profile[first.name].max if first.name in given.profile else first.shape
    batch = sizes[0] if sizes and isinstance(sizes[0], int) else 1
    has_int8, has_fp16 = "--int8" in flags, "--fp16" in flags
    is_typed = given.target.strongly_typed or "--bf16" in flags
    mode = 2 * has_fp16
    if has_int8:
        mode = 3 if has_fp16 and given.target in Versions("10.0") else 1
    mode = 0 if is_typed else mode
    core = next((f.partition("=")[2] for f in flags if f.startswith("--useDLACore=")), None)
    engine = engine_name(MODEL, batch, f"dla{core}" if core else "gpu0", MODES[mode])
    lines.add("gpu-id=0")
    lines.add(f"onnx-file={MODEL}")
    lines.add(f"model-engine-file={engine}")
    lines.add(f"batch-size={batch}")
    lines.add(f"network-mode={mode}")
    if is_typed:
        lines.add("strongly-typed=1")
    if any(flag.startswith("--calib=") for flag in flags):
        lines.add(f"int8-calib-file={CACHE}")
    elif mode in (1, 3):
        lines.add("# nvinfer allows INT8 only with a cache. The model's Q/DQ nodes set the scales.")
        lines.add(f"int8-calib-file={CACHE}")
        files[CACHE] = _cache(given)
    if core:
        lines.add("enable-dla=1")
        lines.add(f"use-dla-core={core}")
    if mode and (kept := _joined([f"{name}:fp32:gpu" for name in given.fp32_layers])):
        lines.add(f"layer-device-precision={kept}")
    return engine


def _cache(given: Description) -> str:
    scales = {}
    for node in given.model.nodes_of("QuantizeLinear", "DequantizeLinear"):
        if (scale := node.input(1).constant) is not None and scale.size:
            scales[node.input().name] = float(abs(scale).max())
    return cache_text(scales, given.target.version)


def _image(given: Description, vision: Vision, lines: Lines) -> None:
    first, is_last = given.model.inputs[0], vision.channel_axis == 3
    sizes = given.profile[first.name].opt if first.name in given.profile else first.shape
    if not sizes or len(sizes) != 4:
        return
    channels, height, width = (sizes[3], *sizes[1:3]) if is_last else sizes[1:]
    is_guess = not given.guessed_axes.isdisjoint((first.shape or ())[1:])
    doubt = "The model takes any size, and this is a guess. Package again with --shapes."
    lines.add(f"infer-dims={channels};{height};{width}", doubt if is_guess else None)
    lines.add(f"network-input-order={int(is_last)}")
    is_known = vision.is_ultralytics
    if channels == 1 and given.bgr:
        raise InputError("--bgr needs an image of three channels, and the model takes one.")
    is_open = not (channels == 1 or given.bgr or is_known)
    lines.add(
        f"model-color-format={2 if channels == 1 else int(given.bgr)}",
        "0 is RGB and 1 is BGR (--bgr)." if is_open else None,
    )
    is_open = given.std is None and given.mean is None and not is_known
    lines.add(
        f"net-scale-factor={1 / (given.std or (1 if given.mean else 255))!r}",
        "The model gets factor * (pixel - offset), and 1/255 is a guess (--mean, --std)."
        if is_open
        else None,
    )
    if given.mean and any(given.mean) and isinstance(channels, int):
        if len(given.mean) not in (1, channels):
            raise InputError(
                f"--mean has {len(given.mean)} numbers, for {count(channels, 'channel')}."
            )
        offsets = [*given.mean] * (channels // len(given.mean))
        lines.add(f"offsets={';'.join(map(repr, offsets))}")
    is_boxed = (
        (is_known and vision.task != "classify") if given.letterbox is None else given.letterbox
    )
    is_open = given.letterbox is None and not (is_known and is_boxed)
    doubt = "1 pads the frame to the model's shape, and 0 stretches it (--letterbox)."
    lines.add(f"maintain-aspect-ratio={int(is_boxed)}", doubt if is_open else None)
    if is_boxed and given.target in Versions("8.0"):
        lines.add("symmetric-padding=1")


def _guessed_type(given: Description, vision: Vision) -> str:
    outputs = given.model.outputs
    if vision.coverage or vision.has_final_boxes or vision.raw_head:
        return "detector"
    is_flat = all(value.rank in (2, 4) and set((value.shape or ())[2:]) <= {1} for value in outputs)
    if is_flat and (given.labels or all(map(is_probability, outputs))):
        return "classifier"
    return "detector" if given.parser_function else "other"


def _outputs(given: Description, vision: Vision, lines: Lines, files: dict[str, str]) -> None:
    stated = given.network_type or _BY_TASK.get(vision.task or "")
    kind = stated or _guessed_type(given, vision)
    if given.parser_function and kind not in PARSER_KEYS:
        raise InputError(
            "--parser-function needs a --network-type that is parsed, such as detector."
        )
    is_parsed = (
        kind not in _BOXES or given.parser_function or (kind == "detector" and vision.coverage)
    )
    if not is_parsed:
        doubt = (
            "nvinfer has no parser for these boxes, so the application gets raw tensors. For boxes, set "
            f"{NETWORK_TYPES[kind]}, custom-lib-path and {PARSER_KEYS[kind]} (--parser-lib, --parser-function)."
        )
        lines.add("network-type=100", doubt)
    else:
        is_open = not stated and not vision.coverage
        doubt = "0 detects, 1 classifies, 2 segments, and 100 gives raw tensors (--network-type)."
        lines.add(f"network-type={NETWORK_TYPES[kind]}", doubt if is_open else None)
    if not is_parsed or kind == "other":
        lines.add("output-tensor-meta=1")
    if names := _joined([value.name for value in given.model.outputs]):
        lines.add(f"output-blob-names={names}")
    if given.parser_lib:
        lines.add(f"custom-lib-path={escaped(given.parser_lib)}")
    if given.parser_function:
        lines.add(f"{PARSER_KEYS[kind]}={escaped(given.parser_function)}")
    labels = label_lines(given.labels or vision.labels or ())
    if labels:
        files[LABELS] = (";" if kind == "classifier" else "\n").join(labels) + "\n"
        lines.add(f"labelfile-path={LABELS}")
    if kind == "segmentation":
        _segments(given, lines)
    elif kind in _BOXES:
        _boxes(vision, lines, len(labels), is_final=kind != "detector" or vision.has_final_boxes)
    elif kind == "classifier":
        doubt = "There are no labels, so results carry only a number (--labels)."
        lines.add("classifier-threshold=0.5", None if labels else doubt)


def _segments(given: Description, lines: Lines) -> None:
    sizes = {name: each.opt for name, each in given.profile.items()}
    shape = given.model.outputs[0].shape_at(sizes) or ()
    if len(shape) == 4 and isinstance(shape[1], int) and isinstance(shape[3], int):
        is_last = shape[3] < shape[1]
        lines.add(f"segmentation-output-order={int(is_last)}")
        lines.add(f"num-detected-classes={shape[3 if is_last else 1]}")


def _boxes(vision: Vision, lines: Lines, labels: int, is_final: bool) -> None:
    known, head = labels or vision.classes, vision.raw_head
    guess = head[0] - 4 if head and head[0] > 6 else 80
    doubt = (
        "This is a guess, and there are no labels (--labels). Boxes of a higher class are dropped."
    )
    lines.add(f"num-detected-classes={known or guess}", None if known else doubt)
    lines.add(f"cluster-mode={4 if is_final else 2}")
    lines.add("")
    lines.add("[class-attrs-all]")
    lines.add("pre-cluster-threshold=0.25")
    if not is_final:
        lines.add("nms-iou-threshold=0.45")
        lines.add("topk=300")
