from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Signature, Versions, listing


def _uneven(log: Log) -> Iterator[Reading]:
    uneven = {name: each for name, each in log.paddings.items() if each[1] != each[2]}
    if uneven and log.target in Versions(before="8.5"):
        _, before, after = next(iter(uneven.values()))
        sizes = " against ".join(",".join(map(str, each)) for each in (before, after))
        same = [name for name, each in uneven.items() if each[1:] == (before, after)]
        others = f", and so has {listing(same[1:])}" if same[1:] else ""
        yield Reading(
            f"{same[0]} has uneven padding ({sizes}){others}. That leaves fewer tactics to choose "
            "from.",
            "'onnxdoc fix' can rewrite it with even padding.",
            Role.RISK,
            "convtranspose-uneven-padding",
            lines=[each[0] for each in uneven.values()],
            nodes=list(uneven),
        )


LOG_CHECKS = [_uneven]
SIGNATURES = [
    Signature(
        "convtranspose-uneven-padding",
        (
            "asymmetrical padding for 3D deconvolutions",
            "The given weights is not used in the network",
            "Parameter check failed at: <>setPostPadding",
        ),
        "The parser fails on a ConvTranspose[[ ({node})]] whose padding is uneven once "
        "output_padding is taken off.",
        "'onnxdoc fix' rewrites it; 8.5 and later take it as it is.",
    ),
    Signature(
        "convtranspose-misread-padding",
        ("negative pre-padding in the ConvTranspose operator",),
        "A ConvTranspose[[ ({node})]] has an output_shape or pads that need negative padding.",
        "'onnxdoc fix' rewrites it.",
    ),
    Signature(
        "convtranspose-strided-dilation",
        ("Strided & Dilated Deconv are currently not supported",),
        "A ConvTranspose has both a stride and a dilation above 1.",
        "'onnxdoc fix' writes the dilation into the kernel.",
    ),
]
