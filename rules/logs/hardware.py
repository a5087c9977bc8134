"""What a GPU or a board lacks."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature

from ._advice import ENV, number, of_machine

_JETSONS = (53, 62, 72, 87)


def _unsupported_gpu(seen: Sighting, log: Log) -> Reading:
    sm = seen.fields.get("sm", "")
    coded = re.fullmatch(r"0x([0-9a-f]{1,2})0(\d)", sm)
    level = int(coded[1], 16) * 10 + int(coded[2]) if coded else number(sm)
    newer = "Use a later TensorRT: RTX 30 needs 7.2.1, RTX 40 needs 8.5, and RTX 50 needs 10.8."
    older = (
        "Use an older TensorRT or a newer GPU: Kepler and Maxwell end with 8.5.3, Pascal before "
        "10.0, and Volta with 10.4."
    )
    advice = f"{newer} {older}" if level is None or level == 75 else older if level < 75 else newer
    if level in _JETSONS:
        advice = "On a Jetson, use the TensorRT of its JetPack, and an image for that JetPack."
    if "container" in seen.text:
        message = "This release of the container does not support the GPU."
        return Reading(
            message,
            "On a Jetson, use an l4t or igpu image for its JetPack. For a new GPU use a later image, "
            "and for an old one an earlier image.",
        )
    which = f" (compute capability {level // 10}.{level % 10})" if level else ""
    return Reading(f"This TensorRT release does not support the GPU{which}.", f"{advice} {ENV}")


SIGNATURES = [
    of_machine(
        "unsupported-gpu",
        (
            "Unsupported SM: <sm>",
            "Unsupported SM",
            "Assertion major >= 0 && major < 10",
            "SM version not supported",
            "KTM assertion failure<>smVersion",
            "KTM assertion failure<>.smVer",
            "Target GPU SM <sm> is not supported",
            "is not yet supported in this version of the container",
            "Unsupported compute capability",
            "GPU, which is not supported by this container",
        ),
        read=_unsupported_gpu,
    ),
    of_machine(
        "gpu-lacks-type",
        (
            "require hardware with <type> support",
            "requires hardware with <type> support",
            "with <type> precision require hardware",
            "<type> is not supported on this platform",
            "<type> precision require<>Ampere",
            "only supported on Turing",
            "Unsupported SM version for <type...>",
            "ptxas <> requires .target",
            "platformHasFastInt8()' failed",
            "platformHasFastFp16()' failed",
            "not compatible with GPU arch",
            "type <type> not supported in this architecture",
        ),
        "TensorRT finds no hardware in the GPU for what is asked[[ ({type})]]: {gist}.",
        "Use a precision that it has, such as FP16, or another GPU. INT8 needs compute "
        "capability 6.1, BF16 8.0 (Ampere), FP8 8.9 (Ada or Hopper) and FP4 10.0 (Blackwell). If the GPU "
        "has it, this TensorRT is too old to know the GPU, so update it.",
    ),
    Signature(
        "slow-precision",
        (
            "without native <type> support",
            "<type> not supported by platform",
            "hardware do not support <type> speed up",
        ),
        "The GPU has no fast {type}, or this TensorRT is too old to know the GPU.",
        "The build goes on in another precision, and gains nothing from the flag. If the GPU is "
        "later than this TensorRT, update TensorRT.",
        Role.RISK,
    ),
    of_machine(
        "unknown-board",
        ("Unknown embedded device detected. Please update", "Assertion upperBound != 0"),
        "This TensorRT does not know the Jetson module, or the size of its memory.",
        f"Update JetPack to a release that supports the module. {ENV}",
    ),
    of_machine(
        "no-driver",
        ("No supported GPU(s) detected to run this container",),
        "The container finds no GPU that it can use.",
        "If nvidia-smi in it lists none, start it with --gpus all, and see that nothing on the host "
        "holds the GPU, such as an MPS server. If it lists one, use an image of that GPU's time.",
        is_symptom=True,
    ),
    of_machine(
        "peer-access",
        ("peer access is not supported between these two devices",),
        "These two GPUs cannot reach each other's memory.",
        "Turn off what needs that, such as TensorRT-LLM's custom all-reduce "
        "(--use_custom_all_reduce disable) or NCCL's P2P, or use one GPU.",
        quotes=True,
    ),
    of_machine(
        "gpu-mismatch",
        ("There are no <> kernels for <name>",),
        "A plugin has no kernel for this GPU ({name}) at these sizes.",
        "Export without that plugin, or use a later GPU.",
    ),
]
