from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Signature, dims_text

_IMAGE_CHANNELS = (1, 3, 4)


def _channels_last(log: Log) -> Iterator[Reading]:
    for name, given in log.facts.inputs.items():
        sizes = given.shape
        if len(sizes) != 4 or sizes[3] not in _IMAGE_CHANNELS or sizes[1] in _IMAGE_CHANNELS:
            continue
        users = [
            each for each in log.layers if each.op == "Transpose" and name in dict(each.inputs)
        ]
        shape = dims_text(given.dims)
        yield Reading(
            f"'{name}' ({shape}) is NHWC{', and is transposed first' * bool(users)}.",
            "Feed it channels-last, or use 'onnxdoc fix --input-layout nchw'.",
            Role.REMARK,
            "channels-last-input",
            lines=[given.line, *(each.line for each in users)],
            nodes=[each.name for each in users],
        )


LOG_CHECKS = [_channels_last]
SIGNATURES = [
    Signature(
        "channels-last-input",
        (
            "RGB/BGR input format specified but network input channels is not 3",
            "GRAY input format specified but network input channels is not 1",
        ),
        "The input's channels, which DeepStream takes from axis 1, do not fit model-color-format.",
        "If the input is NHWC, use 'onnxdoc fix --input-layout nchw', or set "
        "network-input-order=1 together with infer-dims. Otherwise set model-color-format: 2 is "
        "for one channel.",
        flags=("--input-layout nchw",),
    ),
]
