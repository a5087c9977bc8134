"""The changes to a model that a user can ask for. Rules declare which of them they serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

from onnxdoc.analysis.index import Index
from onnxdoc.config.arguments import one_of, positive
from onnxdoc.config.options import Group
from onnxdoc.errors import InputError
from onnxdoc.verification.samples.user_inputs import PinsArg, read_pins

RequestsArg: TypeAlias = Mapping[str, Any] | Sequence[str] | str | None


@dataclass(frozen=True)
class NmsRequest:
    """What `--attach-nms` is to do. None leaves a choice to the rule."""

    score_threshold: float = 0.25
    iou_threshold: float = 0.45
    max_detections: int = 100
    class_agnostic: bool = False
    box_format: str | None = None
    objectness: bool | None = None

    def __post_init__(self) -> None:
        one_of("box_format", self.box_format, [None, "xywh", "xyxy"])
        if not isinstance(positive("max_detections", self.max_detections), int):
            raise InputError("max_detections must be a whole number.")
        if not (isinstance(self.score_threshold, int | float) and 0 <= self.score_threshold <= 1):
            raise InputError("score_threshold must lie between 0 and 1.")
        if positive("iou_threshold", self.iou_threshold) > 1:
            raise InputError("iou_threshold must lie above 0, and be at most 1.")


def nms_request(arguments: Mapping[str, Any]) -> NmsRequest | None:
    given = {each.name: arguments[each.name] for each in fields(NmsRequest)}
    given["class_agnostic"] = given["class_agnostic"] or None
    given = {name: value for name, value in given.items() if value is not None}
    if given and not arguments["attach_nms"]:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} needs --attach-nms.")
    return NmsRequest(**given) if arguments["attach_nms"] else None


@dataclass(frozen=True, kw_only=True)
class Requests(Group):
    """Those that have a flag of their own, and in `request` any others."""

    input_layout: str | None = None
    output_layout: str | None = None
    input_channels: int | None = None
    dynamic_batch: bool = False
    static_shapes: bool = False
    pin: PinsArg = None
    attach_nms: NmsRequest | None = None
    fp16_io: bool = False
    align_channels: bool = False
    request: RequestsArg = None

    def __post_init__(self) -> None:
        one_of("input_layout", self.input_layout, [None, "nchw"])
        one_of("output_layout", self.output_layout, [None, "nchw"])
        one_of("input_channels", self.input_channels, [None, 1])
        if self.dynamic_batch and self.static_shapes:
            raise InputError("--dynamic-batch and --static-shapes contradict each other.")

    def by_name(self, index: Index, precision: str) -> dict[str, Any]:
        """As rules see them in `Context.requests`."""
        if self.fp16_io and precision != "fp16":
            raise InputError("--fp16-io needs --precision fp16.")
        flagged = vars(self) | {"pin": read_pins(self.pin, index), "request": None}
        others = _parsed(self.request)
        for name in sorted(others.keys() & {*flagged, "calibration_cache", "fp16", "int8"}):
            raise InputError(f"The request '{name}' is built in, and has a flag of its own.")
        return {name: value for name, value in flagged.items() if value} | others


def _parsed(request: RequestsArg) -> dict[str, Any]:
    if isinstance(request, Mapping):
        return dict(request)
    entries = [request] if isinstance(request, str) else request or ()
    pairs = (entry.partition("=") for entry in entries)
    return {name.strip().replace("-", "_"): text if sign else True for name, sign, text in pairs}
