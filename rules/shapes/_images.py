"""Finds the image among a model's inputs."""

from onnxdoc.kit import Index, Value, inputs

from .._shared.layout import entry_transposes, feeds_channels_first


def channel_axis(value: Value, channels: int) -> int | None:
    shape = value.shape or ()
    # tf2onnx leaves a mean or a variance as an input of shape 1x1x1x3.
    if len(shape) not in (4, 5) or not value.uses or value.size == 3:
        return None
    last = len(shape) - 1
    axes = [last] if entry_transposes(value) else [1] if feeds_channels_first(value) else [1, last]
    required = inputs.required_sizes(value.graph.index)
    return next((a for a in axes if required.get(str(shape[a]), shape[a]) == channels), None)


def images_of(model: Index) -> dict[Value, tuple[int, int]]:
    """Each input of rank 4 that has colour channels, or else one or four: their axis and number."""
    for sizes in ((3,), (1, 4)):
        axes = (
            (v, channel_axis(v, size), size) for v in model.inputs if v.rank == 4 for size in sizes
        )
        if found := {value: (axis, size) for value, axis, size in axes if axis}:
            return found
    return {}
