"""The classes of a model: their number, their labels, and the clustering of their boxes."""

import codecs
import re

from onnxdoc.kit import Context, Findings, Nvinfer, Severity, count

from ._nvinfer import (
    CONTEXT,
    DETECTNET,
    FROM_9_1,
    HEAD,
    KEYS,
    OUTPUTS,
    PARSER,
    PROBABILITIES,
    NvinferRule,
    example,
)

_DETECTORS = ("detector", "instance-segmentation")
_MOST_QUERIES = 1000  # a DETR has fewer boxes, and a dense head more
_THREE = "network-type=0 num-detected-classes=3"
_FINAL = f"""<ir_version: 8, opset_import: ["": 17], metadata_props: ["end2end": "True"]>{HEAD}"""


def _head_classes(config: Nvinfer) -> list[int]:
    """What a raw YOLO head's columns allow: with no objectness, and with it."""
    head = config.vision.raw_head if config.vision and len(config.outputs) == 1 else None
    # Six columns are as likely a box, a score and a class.
    return [head[0] - 4, head[0] - 5] if head and head[0] > 6 else []


class NvinferClassCount(NvinferRule):
    """`num-detected-classes` is not the model's, or leaves out a class that has a group.

    Boxes of a higher class are dropped in silence. The number comes from DetectNet's outputs or the
    exporter's metadata. From the shape of a YOLO head it is only likely, and so a warning.
    """

    id = "nvinfer-class-count"
    source = f"{KEYS}; {OUTPUTS}"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting = config["num-detected-classes"]
        given = setting.value or 0
        if config.network_type == "segmentation" and not config.has_custom_parser:
            yield from self._of_segmenter(config, context)
        if config.network_type not in _DETECTORS or given < 0:
            return
        own, likely = config.vision and config.vision.classes, _head_classes(config)
        if own and own != given:
            lost = ", so boxes of the others are dropped" * (given < own)
            yield self.config_finding(
                Severity.ERROR if lost else Severity.WARNING,
                setting,
                f"num-detected-classes is {given}, and the model has {count(own, 'class', 'classes')}{lost}.",
                expected=own,
            )
        elif not given:
            yield self.config_finding(
                Severity.WARNING if config["output-tensor-meta"].value else Severity.ERROR,
                setting,
                "num-detected-classes is 0, so every box is dropped.",
                "" if likely else "Set it to the model's number of classes.",
                likely[0] if likely else None,
            )
        elif not own and likely and given not in likely:
            message = f"num-detected-classes is {given}, and a YOLO head of this shape has {likely[0]} classes."
            yield self.config_warning(
                setting, message, f"With objectness it has {likely[1]}.", likely[0]
            )
        for group in config.root.children:
            if not group.key.startswith("class-attrs-") or group.key == "class-attrs-all":
                continue
            number = re.match(r"[0-9]{1,18}", group.key.removeprefix("class-attrs-"))
            if not number:
                advice = "Write class-attrs-all, or a class's number as in class-attrs-0."
                yield self.config_error(group, f"The group '{group.key}' names no class.", advice)
            elif int(number[0]) >= given and (setting.value is not None or not setting.is_set):
                message = f"The group '{group.key}' is for a class beyond num-detected-classes, which is {given}."
                yield self.config_error(
                    group, message, "Classes count from 0. Delete the group, or raise that."
                )

    def _of_segmenter(self, config: Nvinfer, context: Context) -> Findings:
        setting, shape = config["num-detected-classes"], config.outputs and config.outputs[0].shape
        sizes = [shape[1], shape[3]] if shape and len(shape) == 4 else []
        own = sizes[config["segmentation-output-order"].value == 1] if sizes else None
        if isinstance(own, int) and setting.value not in sizes and context.target in FROM_9_1:
            message = (
                f"num-detected-classes is {setting.value or 0}, and the output has {own} channels."
            )
            yield self.config_error(setting, message, expected=own)

    flagged = (
        example("network-type=0 num-detected-classes=2", DETECTNET),
        example(f"{PARSER} num-detected-classes=80", HEAD),
        example(PARSER, HEAD),
        example(f"{_THREE} [class-attrs-3] topk=5", DETECTNET),
        example("network-type=2 num-detected-classes=21"),
    )
    near_misses = (example(f"{_THREE} [class-attrs-2] topk=5", DETECTNET),)


class NvinferLabels(NvinferRule):
    """The file of labels has the wrong layout, or too few of them.

    A detector takes one label on each line. A classifier takes one line for each output, with the
    labels joined by `;`. Otherwise objects get no label, or the wrong one, in silence.
    """

    id = "nvinfer-labels"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, data = config["labelfile-path"], config.head_of("labelfile-path")
        if data is None or config.network_type not in (*_DETECTORS, "classifier"):
            return
        rows = [line.rstrip(b";\r").split(b";") for line in data.split(b"\n") if line]
        if config.network_type == "classifier":
            yield from self._of_classifier(config, rows)
        elif len(rows) != (wanted := config["num-detected-classes"].value or len(rows)):
            is_joined = len(rows) == 1 and len(rows[0]) > 1
            yield self.config_warning(
                setting,
                f"labelfile-path has {count(len(rows), 'line')}, and num-detected-classes is {wanted}.",
                f"Give a detector one label on each line{', not joined by semicolons' * is_joined}.",
            )
        if b"\r" in data or data.startswith(codecs.BOM_UTF8):
            message = "nvinfer keeps the carriage returns or the byte-order mark of labelfile-path in the labels."
            yield self.config_note(setting, message, "Save it as plain UTF-8, with LF line ends.")

    def _of_classifier(self, config: Nvinfer, rows: list[list[bytes]]) -> Findings:
        setting, advice = (
            config["labelfile-path"],
            "Give a classifier one line for each output, with the labels joined by ';'.",
        )
        if config.has_custom_parser:
            return
        for at, each in enumerate(config.outputs):
            classes, found = (
                (*(each.shape or ()), None, None)[1],
                len(rows[at]) if at < len(rows) else 0,
            )
            if isinstance(classes, int) and found < classes:
                message = (
                    f"labelfile-path has {count(found, 'label')} on line {at + 1}, "
                    f"and '{each.name}' has {classes} classes."
                )
                yield self.config_warning(setting, message, advice)

    flagged = (
        example(f"{_THREE} labelfile-path=a.txt", DETECTNET, files={"a.txt": "car;bus;van"}),
        example("network-type=1 labelfile-path=a.txt", PROBABILITIES, files={"a.txt": "a\nb\nc"}),
    )
    near_misses = (
        example(f"{_THREE} labelfile-path=a.txt", DETECTNET, files={"a.txt": "car\n\nbus\nvan"}),
        example("network-type=1 labelfile-path=a.txt", PROBABILITIES, files={"a.txt": "a;b;c"}),
    )


class NvinferClusterMode(NvinferRule):
    """`cluster-mode` does not suit the model's boxes.

    Raw boxes need 2, an NMS. A model that has an NMS of its own, or needs none, takes 4, and so must
    instance segmentation. Without OpenCV the default, 0, becomes an NMS that keeps 20 boxes for each
    class at an IoU of 0.5, whatever the config says.
    """

    id = "nvinfer-cluster-mode"
    source = f"{CONTEXT} and nvdsinfer_context_impl_output_parsing.cpp"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, vision = config["cluster-mode"], config.vision
        mode = setting.value if setting.is_set else int(config["enable-dbscan"].value or 0)
        if config.network_type not in _DETECTORS or mode not in range(5):
            return
        if config.network_type == "instance-segmentation":
            if mode != 4:
                message = f"cluster-mode is {mode}, and instance segmentation takes only 4."
                yield self.config_error(setting, message, expected=4)
        elif vision and vision.has_final_boxes:
            if mode != 4:
                message = f"The model's boxes are final, and cluster-mode {mode} thins them again."
                yield self.config_warning(setting, message, expected=4)
        elif mode == 4 and config.model and not config.model.nodes_of("TopK", "LayerNormalization"):
            head = vision and vision.raw_head
            if (vision and vision.coverage) or (head and head[1] > _MOST_QUERIES):
                message = (
                    "The model has no NMS, and with cluster-mode 4 each object gets many boxes."
                )
                yield self.config_warning(setting, message, expected=2)
        elif mode == 0:
            groups = config.root.children
            is_tuned = any(g[key].is_set for g in groups for key in ("topk", "nms-iou-threshold"))
            yield self.config_finding(
                Severity.WARNING if is_tuned else Severity.NOTE,
                setting,
                "cluster-mode 0 needs OpenCV. Without it, topk is 20 and nms-iou-threshold 0.5.",
                expected=2,
            )

    flagged = (
        example("network-type=3 cluster-mode=2"),
        example(f"{PARSER} num-detected-classes=3 cluster-mode=2", _FINAL),
        example(f"{_THREE} cluster-mode=4", DETECTNET),
        example(f"{_THREE} [class-attrs-all] topk=300", DETECTNET),
    )
    near_misses = (
        example(f"{PARSER} num-detected-classes=3 cluster-mode=4", _FINAL),
        example(f"{_THREE} cluster-mode=2", DETECTNET),
    )
