"""The command that builds the model with the target's own tool."""

from collections.abc import Sequence
from pathlib import Path

from onnxdoc.builder.flags import Flags
from onnxdoc.graph.profile import Profile, corners, shapes_text
from onnxdoc.target.target import Target
from onnxdoc.target.versions import Versions
from onnxdoc.text import shell_command

# The versions with a 16 MiB default run on boards with as little as 2 GiB.
RAISED_WORKSPACE_MIB = 1024


def build_command(
    model: Path | None,
    target: Target,
    profiles: Sequence[Profile],
    flags: Flags,
    workspace_mib: int | None = None,
    engine: Path | None = None,
) -> str:
    model = model or Path("model.onnx")
    tool, engine = (
        "tensorrt_rtx" if target.is_rtx else "trtexec",
        engine or model.with_suffix(".engine"),
    )
    words = [tool, f"--onnx={model}", f"--saveEngine={engine}"]
    # Before 10.0 trtexec builds one profile, and the first covers every size.
    profiles = profiles if target in Versions("10.0") else profiles[:1]
    for number, profile in enumerate(filter(None, profiles)):
        words += [f"--profile={number}"] * (len(profiles) > 1)
        words += [f"--{corner}Shapes={shapes_text(s)}" for corner, s in corners(profile).items()]
    words += ["--useDLACore=0", "--allowGPUFallback"] * flags.on_dla
    words += [f"--{name}" for name in flags.precisions]
    if flags.calibration_cache:
        words.append(f"--calib={flags.calibration_cache}")
    if flags.fp32_layers:
        words += ["--precisionConstraints=obey", f"--layerPrecisions={_in_fp32(flags.fp32_layers)}"]
    if flags.fp32_outputs:
        words.append(f"--layerOutputTypes={_in_fp32(flags.fp32_outputs)}")
    if flags.input_types:
        words.append("--inputIOFormats=" + ",".join(f"{name}:chw" for name in flags.input_types))
    if not target.is_rtx:
        # TF32 rounds products to 10 bits, which is not what was verified.
        words.append("--noTF32")
    if workspace_mib is None and target.default_workspace_mib:
        workspace_mib = RAISED_WORKSPACE_MIB
    if workspace_mib:
        # A bare number means MiB in every version; a suffix does not.
        flag = "--workspace=" if target in Versions(before="8.4") else "--memPoolSize=workspace:"
        words.append(f"{flag}{workspace_mib}")
    flag = "--staticPlugins" if target in Versions("8.6") else "--plugins"
    words += [f"{flag}={library}" for library in target.libraries]
    return shell_command(words)


def _in_fp32(layers: Sequence[str]) -> str:
    return ",".join(f"{name}:fp32" for name in layers)
