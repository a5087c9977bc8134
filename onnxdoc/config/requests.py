"""The changes to a model that a user can ask for. Rules declare which of them they serve."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NmsRequest:
    """What `--attach-nms` is to do. None leaves a choice to the rule."""

    score_threshold: float = 0.25
    iou_threshold: float = 0.45
    max_detections: int = 100
    class_agnostic: bool = False
    box_format: str | None = None
    objectness: bool | None = None
