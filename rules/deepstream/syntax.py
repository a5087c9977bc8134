"""What nvinfer's parsers refuse, or pass over in silence."""

import re
from collections.abc import Container

from onnxdoc.kit import Context, Findings, Nvinfer, Setting, Severity, Versions, suggestion

from .._shared.configs import unconfirmed
from ._nvinfer import FROM_9_1, KEYS, UP_TO_6_3, NvinferRule, example, written

_START = "[property]\nonnx-file=model.onnx\nnetwork-type=100\n"
_YAML = "property:\n  onnx-file: model.onnx\n  network-type: 100\n"


class NvinferSyntax(NvinferRule):
    """nvinfer cannot parse the file.

    A name that ends in .yml or .yaml is read as YAML, and any other by GLib as a key file. That has
    `key=value` lines under `[property]`, comments only on lines that start with `#`, and no
    byte-order mark.
    """

    id = "nvinfer-syntax"
    source = f"{KEYS}; GLib 2.74"
    reads_syntax = True

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        for at, reason, advice, expected in config.syntax_faults:
            message = f"nvinfer cannot parse the file: {reason}."
            yield self.config_error(at, message, advice if expected is None else "", expected)
        if not (config.is_readable or config.syntax_faults):
            header = "[property]" if config.root.syntax == "key file" else "'property:', indented"
            yield self.config_error(
                config.root["property"],
                "There is no group 'property' with keys in it.",
                f"Put the keys under {header}.",
            )

    flagged = (
        written(f"{_START}batch-size: 2"),
        written(f"{_START}; a comment"),
        written(f"\ufeff{_START}"),
        written(_START.replace("property", "Property")),
        written(f"{_YAML}  infer-dims: [3, 8, 8]", "config.yml"),
    )
    near_misses = (
        written(f"# a comment\n{_START}\n  infer-dims = 3;8;8;"),
        written(_YAML, "a.yml"),
    )


class NvinferValue(NvinferRule):
    """nvinfer cannot read a value, or takes a comment or quotes for a part of it.

    Numbers are plain decimals, a list is joined by `;`, and a boolean is 0 or 1. In a key file a
    comment may follow a whole number and nothing else.
    """

    id = "nvinfer-value"
    source = f"{KEYS}; GLib 2.74"
    reads_syntax = True

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        for at, reason, advice, expected in config.value_faults:
            message = f"{at.key} cannot be read from '{at.text[:80]}': {reason}."
            if all(at is not each.at for each in config.syntax_faults):
                yield self.config_error(at, message, advice if expected is None else "", expected)
        for setting in config.root["property"].children if config.root.syntax == "key file" else ():
            if not isinstance(setting.value, str) or config.has_file(setting.key):
                continue
            meant = re.split(r"\s#", setting.value)[0].strip().strip("\"'")
            if meant and meant != setting.value:
                yield self.config_finding(
                    Severity.ERROR if self._is_needed(config, setting) else Severity.WARNING,
                    setting,
                    f"{setting.key} is read as '{setting.value}': a key file keeps quotes, and "
                    "spaces or a comment after a text.",
                    expected=meant,
                )

    def _is_needed(self, config: Nvinfer, setting: Setting) -> bool:
        needed = ("onnx-file", "labelfile-path", "custom-lib-path", "engine-create-func-name")
        return setting.key in (*needed, "mean-file") or setting is config.parser

    flagged = (
        example("net-scale-factor=1/255"),
        example("maintain-aspect-ratio=True"),
        example("infer-dims=3,8,8"),
        written(f"{_START}labelfile-path=labels.txt # COCO"),
        written(f"{_YAML}  symmetric-padding: true", "config.yml"),
        written(f"{_YAML}  offsets: 1;2;3;", "config.yml"),
    )
    near_misses = (written(f"{_START}batch-size=2 # two cameras\nsymmetric-padding=true"),)


_CHOICES = {
    "network-mode": {0: "FP32", 1: "INT8", 2: "FP16", 3: "INT8 and FP16"},
    "network-type": {
        0: "detector",
        1: "classifier",
        2: "segmentation",
        3: "instance segmentation",
        100: "other",
    },
    "model-color-format": {0: "RGB", 1: "BGR", 2: "gray"},
    "cluster-mode": {0: "group rectangles", 1: "DBSCAN", 2: "NMS", 3: "DBSCAN and NMS", 4: "none"},
    "process-mode": {1: "whole frames", 2: "objects"},
    "network-input-order": {0: "NCHW", 1: "NHWC"},
    "segmentation-output-order": {0: "NCHW", 1: "NHWC"},
    "uff-input-order": {0: "NCHW", 1: "NHWC", 2: "NC"},
    "scaling-compute-hw": {0: "default", 1: "GPU", 2: "VIC, on Jetson"},
}
_RANGES = {
    "batch-size": (1, 1024),
    "gie-unique-id": (1, None),
    "nms-iou-threshold": (0, 1),
    "scaling-filter": (0, 6),
    "tensor-meta-pool-size": (2, None),
}
_NOT_NEGATIVE = re.compile(
    r".*threshold|.*-offset|detected-.*|input-object-.*|interval|num-detected-classes|eps|minBoxes"
    r"|dbscan-min-score|topk"
)


class NvinferValueRange(NvinferRule):
    """A value is none of those that nvinfer takes for its key."""

    id = "nvinfer-value-range"
    source = KEYS

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        for setting in (each for each in config.root.walk() if each.value is not None):
            key, value, choices = setting.key, setting.value, _CHOICES.get(setting.key)
            low, high = _RANGES.get(key, (0 if _NOT_NEGATIVE.fullmatch(key) else None, None))
            if key == "network-mode" and value == 3 and context.target in UP_TO_6_3:
                yield self.config_error(
                    setting, f"{setting} came after DeepStream 6.3.", expected=1
                )
            elif choices and value not in choices:
                named = ", ".join(f"{number} ({meaning})" for number, meaning in choices.items())
                yield self.config_error(
                    setting, f"{setting} is not valid.", f"Give one of {named}."
                )
            elif low is not None and not (low <= value and (high is None or value <= high)):
                span = f"at least {low}" if high is None else f"from {low} to {high}"
                yield self.config_error(setting, f"{setting} is out of range.", f"Make it {span}.")
            elif key.endswith("-color") and len(value) != 4:
                advice = "Give red, green, blue and alpha, as in 1;0;0;1."
                yield self.config_error(setting, f"{setting} does not have four numbers.", advice)

    flagged = (
        example("network-mode=16"),
        example("batch-size=0"),
        example("network-mode=3", target="deepstream-6.3"),
    )
    near_misses = (example("network-mode=3 batch-size=1024"),)


_SINCE: list[tuple[Container[str], Versions, str]] = [
    (
        ("input-tensor-from-meta", "network-input-order", "segmentation-output-order", "symmetric-padding"),
        Versions(before="8.0"),
        "came with DeepStream 6.0",
    ),
    (
        ("dynamic-properties", "parse-segmentation-func-name", "strongly-typed", "warmup-engine"),
        UP_TO_6_3,
        "came after DeepStream 6.3",
    ),
]  # fmt: skip


class NvinferIgnoredKey(NvinferRule):
    """nvinfer passes over a key or a group.

    It only prints "Unknown or legacy key specified" and goes on with the default. A key may be
    misspelt, in the wrong group, too new for the target, unknown to the YAML parser, or given again
    further down.
    """

    id = "nvinfer-ignored-key"
    source = KEYS

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        for group in config.root.children:
            known, last = config.keys_of(group.key), {each.key: each for each in group.children}
            if not known and (
                hint := suggestion(group.key.lower(), ["property", "class-attrs-all"])
            ):
                message = f"nvinfer ignores the group '{group.key}'{hint}."
                yield self.config_warning(group, message, "Correct its name.")
            for setting in group.children if known else ():
                if setting.key not in known:
                    yield from self._unknown(config, setting)
                elif last[setting.key].text != setting.text:
                    message = f"{setting} is overridden on line {last[setting.key].line}."
                    yield self.config_note(setting, message, "Delete one of them.")
                else:
                    yield from self._unread(config, setting, context)

    def _unknown(self, config: Nvinfer, setting: Setting) -> Findings:
        key, section = setting.key, setting.section
        other = "class-attrs-all" if section == "property" else "property"
        if key in config.keys_of(other):
            message = f"nvinfer ignores {key} in the group '{section}'."
            yield self.config_warning(setting, message, f"Move it to the group '{other}'.")
        elif key[0:1] in (";", "/"):
            message = f"nvinfer takes '{key}' for an unknown key."
            yield self.config_note(setting, message, "Start a comment with '#'.")
        else:
            hint = suggestion(key.lower(), config.keys_of(section))
            message = f"nvinfer has no key '{key}'{hint}, and ignores it."
            yield self.config_warning(setting, message, "Correct it, or delete it.")

    def _unread(self, config: Nvinfer, setting: Setting, context: Context) -> Findings:
        key = setting.key
        if newer := config.deprecated.get(key):
            is_ignored = setting.syntax == "yaml"
            yield self.config_finding(
                Severity.WARNING if is_ignored else Severity.NOTE,
                setting,
                f"{key} is deprecated{', and in YAML it is ignored' * is_ignored}.",
                f"Use {newer}.",
            )
        elif key == "workspace-size" and context.target in FROM_9_1:
            advice = "To limit it, build the engine with trtexec."
            yield self.config_note(setting, "DeepStream 9.1 does not apply workspace-size.", advice)
        for keys, versions, when in _SINCE:
            if key in keys and context.target in versions:
                advice = f"Use a newer release than the one with {context.target.title}."
                yield self.config_warning(setting, f"{key} {when}, and is ignored.", advice)

    flagged = (
        example("batch_size=2"),
        example("pre-cluster-threshold=0.3"),
        example("strongly-typed=1", target="deepstream-6.3"),
        written(f"{_YAML}  is-classifier: 1", "config.yml"),
        written(f"{_START}interval=1\ninterval=2"),
    )
    near_misses = (written(f"{_START}interval=1\ninterval=1\n[user]\nnote=mine"),)


class NvinferUnconfirmed(NvinferRule):
    """`onnxdoc package` marked a setting whose value the model could not tell.

    A wrong color order or scale gives no error, only worse results. Delete the mark once the value
    is right.
    """

    id = "nvinfer-unconfirmed"
    source = "onnxdoc package"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        return unconfirmed(self, config)

    flagged = (written(f"{_START}# TO CONFIRM: 0 is RGB.\nmodel-color-format=0"),)
    near_misses = (written(f"{_START}# 0 is RGB.\nmodel-color-format=0"),)
