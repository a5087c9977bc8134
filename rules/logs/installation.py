"""The GPU, its driver and the libraries."""

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature


def _no_driver(seen: Sighting, log: Log) -> Reading:
    others = (s for s in log.sightings if s is not seen and s.signature.role is Role.CAUSE)
    if any(each.lines[0] <= seen.lines[0] for each in others):
        message = "With no GPU, TensorRT adds a CUDA driver error to other errors."
        return Reading(message, "It is not the cause.", Role.HARMLESS)
    if log.passed:
        message = "CUDA found no usable driver, and the build did not need one."
        return Reading(message, "Nothing need be done.", Role.HARMLESS)
    advice = "Check nvidia-smi, and that the container is given the GPU."
    return Reading("CUDA finds no GPU, or a driver that is too old.", advice)


SIGNATURES = [
    Signature(
        "unsupported-gpu",
        ("Unsupported SM: <sm>", "Target GPU SM <sm> is not supported by this TensorRT release"),
        "This TensorRT release does not support the GPU (SM {sm}).",
        "RTX 30 needs 7.2.1, RTX 40 needs 8.5, and RTX 50 later than 10.7. Pascal ends before 10.0, "
        "and Kepler and Maxwell with 8.5.3.",
    ),
    Signature(
        "cuda-start",
        ("CUDA initialization failure with error<code...>", "factory function returned nullptr"),
        "CUDA cannot start. The driver, CUDA and this TensorRT build do not fit together, or no GPU is visible.",
        "Error 35 is a driver that is too old, 100 is no GPU, and 2 is no memory. Use a supported "
        "set, or a container.",
        follows=("unsupported-gpu",),
    ),
    Signature(
        "no-driver",
        (
            "catchCudaError",
            "Cuda Runtime (In",
            "CUDA driver version is insufficient",
            "no CUDA-capable device is detected",
        ),
        read=_no_driver,
    ),
    Signature(
        "missing-library",
        (
            "<library>: cannot open shared object file",
            "Could not load library <library>",
            "Unable to open library: <library>",
        ),
        "The library {library} cannot be loaded.",
        "Install it, or add its folder to the library path.",
        is_general=True,
    ),
]
