"""What the user asked for, as rules see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onnxdoc.model.profile import Profile
from onnxdoc.target.target import Target


@dataclass(frozen=True)
class NmsRequest:
    """What `--attach-nms` is to do. None leaves a choice to the rule."""

    score_threshold: float = 0.25
    iou_threshold: float = 0.45
    max_detections: int = 100
    class_agnostic: bool = False
    box_format: str | None = None
    objectness: bool | None = None


@dataclass(frozen=True)
class Context:
    target: Target
    profile: Profile = field(default_factory=dict)
    """The sizes that the engine is meant for, by input; often incomplete or empty."""
    precision: str = "fp32"
    input_layout: str | None = None
    output_layout: str | None = None
    input_channels: int | None = None
    dynamic_batch: bool = False
    static_shapes: bool = False
    pins: Mapping[str, Any] = field(default_factory=dict)
    """Arrays, already of each input's type and shape."""
    allow_lossy: bool = False
    """For a rule that has both an exact fix and a faster, lossy one."""
    attach_nms: NmsRequest | None = None
    fp16_io: bool = False
    align_channels: bool = False
    scales: Mapping[str, float] | None = None
    """The calibration cache: the INT8 scale of each tensor that it names."""
