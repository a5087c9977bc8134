import re
from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature, dims_text, listing
from onnxdoc.kit.logs import Clue, Fault, Stage, gist

from ._advice import LOADS_WTS, nearby, number, of_config
from ._stages import stage_of
from .input_shapes import shapes_at_run_time

_SMALLEST_IMAGE = 16
_GIVE_SHAPES = (
    "Give --minShapes, --optShapes and --maxShapes for each dynamic input, under its real name; in "
    "code, add an optimization profile to the config. Or export with static shapes."
)
# Layers that no ONNX node has named.
_UNPARSED = re.compile(r"ERROR: (?:\(Unnamed Layer\* \d+\) \[Shuffle\]:|\[SHUFFLE #)")


def _profile_without_effect(log: Log) -> Iterator[Reading]:
    for name, sizes in log.facts.profile.items():
        given = log.facts.inputs.get(name)
        is_comparable = given and all(len(each) == len(given.shape) for each in sizes)
        if not (given and is_comparable) or log.seen("profile-mismatch"):
            continue
        axes = [at for at, n in enumerate(given.shape) if n >= 0 and any(s[at] != n for s in sizes)]
        channels = [
            at for at in axes if at and given.shape[at] == 3 and {s[at] for s in sizes} == {1}
        ]
        asked = ["1 channel"] * bool(channels) + [f"batches up to {sizes.max[0]}"] * (0 in axes)
        asked += [f"{sizes.max[at]} on axis {at}" for at in axes if at and at not in channels]
        flags = ["--input-channels 1"] * bool(channels) + ["--dynamic-batch"] * (0 in axes)
        if asked:
            yield Reading(
                f"The profile asks for {listing(asked)}, but '{name}' is fixed at "
                f"{dims_text(given.dims)}, so the "
                "profile had no effect.",
                f"A profile cannot change the model; use 'onnxdoc fix {' '.join(flags)}' on its "
                "ONNX file."
                if flags
                else "A profile cannot change the model; export it with that axis dynamic.",
                Role.RISK,
                "profile-mismatch",
                flags=flags,
                lines=[line for line in (log.fact_lines.get("command"), given.line) if line],
            )


def _no_profile(log: Log) -> Iterator[Reading]:
    # Only a log that shows its command would show a profile.
    if not log.facts.command or log.seen("profile-missing", "profile-assumed"):
        return
    for name, given in log.facts.inputs.items():
        if -1 in given.shape and name not in log.facts.profile:
            what = "The batch" if -1 not in given.shape[1:] else "A size"
            yield Reading(
                f"{what} of '{name}' is dynamic and no profile was given, so the engine takes only "
                "a size of 1 there.",
                _GIVE_SHAPES,
                Role.RISK,
                "profile-missing",
                lines=[given.line],
            )


def sizes_assumed(seen: Sighting) -> Reading | None:
    """trtexec takes 1 for every dynamic axis, which few models can take beyond the batch."""
    assumed = seen.before.get("profile-assumed")
    shape = assumed.fields.get("shape", "") if assumed else ""
    if not assumed or not shape.endswith("x1"):
        return None
    return Reading(
        f"No shapes were given for '{assumed.fields.get('tensor')}', so trtexec took {shape}, which "
        f"the model cannot take: {gist(seen.text)}.",
        _GIVE_SHAPES,
        id="profile-missing",
        rules=("profile-missing", "shape-mismatch", "frozen-size"),
        fault=Fault.CONFIG,
    )


def _converted(seen: Sighting, log: Log) -> Reading | None:
    """PyTorch has run the model on the same input, so the converter's layers are at fault."""
    if " = aten::" in seen.text:
        return Reading(
            f"The layers that Torch-TensorRT wrote do not fit each other: {gist(seen.text)}.",
            "If PyTorch runs these shapes, an operation before it was converted wrongly: write it "
            "more plainly, with explicit slices and sizes, leave it to PyTorch, or use a later release.",
        )
    if not (
        log.seen("in-torch2trt", "in-torch-converter") or re.search(r"#\d+\] torch\.", seen.text)
    ):
        return None
    return Reading(
        f"The layers that the converter wrote do not fit each other: {gist(seen.text)}.",
        "Most often an operation works on the batch axis, or has no converter. Update "
        "torch2trt, pass use_onnx=True, or export to ONNX.",
    )


def _misfit(seen: Sighting, log: Log) -> Reading:
    if stage_of(seen, log) is Stage.RUN:
        return shapes_at_run_time(gist(seen.text))
    if reading := sizes_assumed(seen) or _converted(seen, log):
        return reading
    node = f" ({seen.fields['node']})" if seen.fields.get("node") else ""
    return Reading(
        f"The shapes that reach a node{node} do not fit it, at some sizes of the profile or at "
        f"all: {gist(seen.text)}.",
        "Check min, opt and max against the sizes that the model takes; with no profile, trtexec "
        "takes 1 for each dynamic axis. Sizes that differ by one call for a height and a width that "
        "are multiples of the stride. 'onnxdoc check' with the same shapes names the node.",
    )


def _shared_name(seen: Sighting, log: Log) -> Reading:
    name = f" ({seen.fields['name']})" if seen.fields.get("name") else ""
    start = f"Input axes share a name{name}, so TensorRT holds them equal, and"
    unrelated = "if the axes are unrelated, 'onnxdoc fix' renames them."
    if stage_of(seen, log) is Stage.RUN:
        return Reading(
            f"{start} they were given different sizes.",
            f"Set the shape of every input before the run, each within its profile; {unrelated}",
            fault=Fault.PROGRAM,
        )
    return Reading(
        f"{start} the profile makes them differ.",
        f"Give every input a consistent range; {unrelated}",
    )


def _is_first(seen: Sighting, channels: int) -> bool:
    """Whether a convolution may be the first one, given an image's height as its channels."""
    position = re.search(r"Layer\*? (\d{1,9})\)|Conv_(\d{1,9})", seen.text)
    return channels >= _SMALLEST_IMAGE and not (position and int(position[1] or position[2]) > 10)


def _channels(seen: Sighting, log: Log) -> Reading:
    if converted := _converted(seen, log):
        return converted
    fields = seen.fields
    has, wanted, groups = (number(fields.get(key)) for key in ("has", "wanted", "groups"))
    node = f" ({fields['node']})" if fields.get("node") else ""
    message = f"The channels that reach a convolution{node} do not fit its weights"
    message += f": it has {has} of them, and the input needs {wanted}." if has and wanted else "."
    if groups and groups > 1:
        is_one_group = bool(has and wanted and has == wanted * groups)
        return Reading(
            f"{message} It is grouped, in {groups} groups"
            + (
                ", and the counts differ by just that, so it gets the channels of one group."
                if is_one_group
                else "."
            ),
            "Check its group attribute, and the channels that the layer before gives.",
        )
    # Only the first convolution has weights for the 1, 3 or 4 channels of an image.
    given = number(fields.get("channels"))
    if has and wanted and given and has * given / wanted in (1, 3, 4) and _is_first(seen, given):
        return Reading(
            f"{message} The weights are for {has * given // wanted} channels, and it gets {given}.",
            "The input is probably NHWC where the model takes NCHW. Check its shape and the "
            "profile.",
        )
    if "(Unnamed Layer" in seen.text and not seen.fields.get("op"):
        return Reading(
            "A layer is defined with other channel counts than its weights have"
            + (f": they hold {has} values, and it needs {wanted}." if has and wanted else "."),
            "The program's network is not the trained model's. Set its class count and its model "
            "size (width and depth) to those of the weights, and use the code for that release of "
            "the model. If a parser wrote the layer, check the input's channels.",
        )
    return Reading(
        message,
        "Check the input's channels, the class count and the model's size against the weights.",
    )


def _changed_volume(seen: Sighting, log: Log) -> Reading:
    if stage_of(seen, log) is Stage.RUN:
        return shapes_at_run_time(gist(seen.text))
    if assumed := sizes_assumed(seen):
        return assumed
    before, after = (seen.fields.get(key, "") for key in ("before", "after"))
    sizes = f" ({before} to {after})" if before and after else ""
    if sizes and all(
        text.isascii() and text.isdecimal() and len(text) < 19 and int(text)
        for text in (before, after)
    ):
        low, high = sorted((int(before), int(after)))
        sizes = f" ({before} elements to {after}, a factor of {high / low:g})"
    written = (
        "If a converter such as torch2trt wrote the network, it may have dropped the batch axis or "
        "an operation: update it, or export to ONNX. From ONNX, it"
        if _UNPARSED.search(seen.text) and not seen.fields.get("op")
        else "It"
    )
    return Reading(
        f"A Reshape{' (' + seen.fields['node'] + ')' if seen.fields.get('node') else ''} cannot "
        f"take the sizes that reach it{sizes}.",
        f"{written} probably holds a size that was frozen at export. Build for the size that "
        "was traced, or try 'onnxdoc fix --dynamic-batch'. If the shapes are static, check the "
        "class count and the input size that it was exported with.",
    )


LOG_CHECKS = [_profile_without_effect, _no_profile]
SIGNATURES = [
    of_config(
        "profile-missing",
        (
            "no optimization profile has been defined",
            "<tensor>: dynamic input is missing dimensions in profile",
            "dynamic input is missing dimensions in profile",
            "Please provide an optimization profile",
            "Dynamic input tensor <tensor> is missing dimensions in profile",
        ),
        "A dynamic input[[ ({tensor})]] has no range of sizes.",
        _GIVE_SHAPES,
        follows=("profile-order", "profile-invalid"),
    ),
    Signature(
        "profile-assumed",
        (
            "Dynamic dimensions required for input: <tensor>, but no shapes were provided. "
            "Automatically overriding shape to: <shape>",
        ),
        "'{tensor}' is dynamic and no profile was given, so the engine takes only {shape}.",
        _GIVE_SHAPES,
        Role.RISK,
        rules=("profile-missing", "profile-unknown-input"),
        by="tensor",
    ),
    of_config(
        "profile-unknown-input",
        (
            'Cannot find input tensor with name "<tensor>"',
            "Invalid inputs were provided to the optimization profile: {<tensor>}",
            "Invalid inputs were provided to the optimization profile: <tensor>",
        ),
        "The profile names '{tensor}', which is not an input of the model.",
        "Use the input's real name; for trtexec, put one that holds a colon in quotes.",
    ),
    of_config(
        "profile-mismatch",
        (
            "for dimension number <axis> in profile <> does not match network definition (got "
            "min=<least>, <>max=<most>), expected min=opt=max=<fixed>)",
            "for dimension number <axis> in profile <> does not match network definition (got "
            "min=<least>, <>max=<most>, expected min=opt=max=<fixed>)",
            "Dimension mismatch for tensor <tensor> and profile <>. At dimension axis <axis>, "
            "profile has min=<least>, <>max=<most> but tensor has <fixed>",
            "does not match network definition",
            "Dimension mismatch for tensor <tensor> and profile",
            "dimensions in profile <> are <asked> but input has static dimensions <declared>",
            "dimensions in profile <> but input has static dimensions",
            "has static dimensions that don't match <>Input dimensions are <declared> but "
            "profile dimensions are <asked>",
        ),
        "The profile tries to change a size that the model fixes[[: axis {axis} is {fixed}, and "
        "the profile has {least} to {most}]][[: the input is {declared}, and the profile has {asked}]].",
        "Match the model or drop the shapes; or export with that axis dynamic. 'onnxdoc fix "
        "--dynamic-batch' frees a batch size.",
    ),
    Signature(
        "frozen-size",
        (
            "IShuffleLayer <node>: reshaping failed for tensor: <> reshape would change volume "
            "<before> to <after>",
            "IShuffleLayer <node>: reshape <>Reshaping <before> to <after>",
            "reshape would change volume <before> to <after>",
            "reshape would change volume",
            "reshape changes volume",
            "reshape wildcard -1 has infinite number of solutions",
            "reshape wildcard -1 has no integer solution",
            "uninferred dimensions are not an exact divisor",
            "volume mismatch. Input dimensions",
            "input and output volume mismatch",
            "Reshape dimension of -1 has no solution",
            "reshape dimension of -1 has indeterminate solution",
        ),
        rules=("frozen-batch", "invalid-branch", "vector-times-batch"),
        read=_changed_volume,
        follows=("torch-unsupported",),
    ),
    Signature(
        "shape-mismatch",
        (
            "broadcast dimensions must be conformable",
            "dimensions not compatible for elementwise",
            "violate shape constraints",
            "are not self-consistent",
            "all concat input tensors must have the same dimensions",
            "all concat input tensors must have the same number of dimensions",
            "dimensions must be equal for concat",
            "Failed to broadcast tensors elementwise",
            "incompatible shapes for tensors that need to be broadcastable",
            "elementwise inputs must have same dimensions",
            "last dimension of input0 = <> and second to last dimension of input1",
            "ISliceLayer has out of bounds access",
            "broadcast with incompatible dimensions",
            "mismatched inputs : <> and <> in",
            "aMatrix.second == bMatrix.first",
            "out of bounds slice, input dimensions",
            "not consistent with axis <> of length",
            "dimensions not compatible for",
            "Attempt to multiply two matrices with mismatching dimensions",
            "slice is out of input range",
            "slice size must be positive",
            "Out of bounds access for slice",
            "image size is smaller than filter size",
            "is smaller than the filter",
            "has negative dimension",
            "has nonpositive",
            "Assertion !never(dims.d[i] >= 0)",
            "Division by 0 detected in the shape graph",
        ),
        read=_misfit,
        rules=("frozen-size", "invalid-branch"),
        follows=("frozen-size", "shared-dimension-name", "torch-unsupported"),
    ),
    Signature(
        "shared-dimension-name",
        (
            "all named dimensions that share the same name must be equal",
            "Dimensions with name <name> must be equal",
            "Input dimensions with this name have different",
        ),
        read=_shared_name,
    ),
    Signature(
        "channel-mismatch",
        (
            "kernel weights has count <has> but <wanted> was expected",
            "count of <has> weights in kernel, but kernel dimensions <> with <channels> input "
            "channels, <> output channels and <groups> groups were specified. Expected Weights "
            "count is <> = <wanted>",
            "weights in kernel, but kernel dimensions",
            "group and the kernel shape misalign with the channel size",
            "group count must divide",
            "number of kernel weights does not match tensor dimensions",
            "Kernel weight dimension failed to broadcast to input",
            "bias weights has count <has> but <wanted> was expected",
        ),
        read=_channels,
    ),
    Signature(
        "dynamic-channels",
        (
            "number of channels in <> must not be dynamic",
            "must be built-time constant",
            "channel dimension must be build-time constant",
            "channel dimension cannot be dynamic",
        ),
        "The channel axis is dynamic at a convolution[[ ({node})]].",
        "'onnxdoc fix' fixes it at the only size that the weights allow.",
    ),
    Signature(
        "shape-mismatch",
        ("length of reduction axis (<length>) is smaller than K (<k>)",),
        "A TopK asks for {k} items of an axis that has {length} at these shapes.",
        "Build for the input size that the model was exported at, raise the profile's minimum, or "
        "export with a lower K.",
    ),
    Signature(
        "dynamic-size-refused",
        ("at most one dimension may be inferred",),
        "A reshape has more than one size that is unknown when the engine is built.",
        "Old parsers write one themselves, around a normalization of a dynamic tensor. Export with "
        "static shapes, or use another TensorRT release.",
        fault=Fault.MODEL,
    ),
    Signature(
        "shape-mismatch",
        ("slope tensor must be unidirectional broadcastable",),
        "The slope of a PRelu does not broadcast to its input.",
        "MXNet exports it with one axis, which lines up with the width. Reshape it to (1, C, 1, 1).",
    ),
    of_config(
        "profile-mismatch",
        ("Static model does not take explicit shapes",),
        "Shapes were given for a model whose inputs are all fixed.",
        "Drop the shape options; or export with dynamic axes, or use 'onnxdoc fix --dynamic-batch'.",
    ),
]

LOG_CLUES = [
    Clue(
        "channel-mismatch",
        r"\[Fully Connected\]",
        "A fully connected layer follows the class count and the input's height and width: use those "
        "of the training.",
    ),
    nearby(
        "shape-mismatch frozen-size channel-mismatch",
        LOADS_WTS,
        "The program writes the network itself: set its class count, input size and model size to "
        "those of the weights, and compile it again.",
    ),
    Clue(
        "frozen-size",
        r"Reshaping \[0,",
        "The tensor is empty there, as after a mask or an NMS, so -1 has no value: write that "
        "size out, or do this step outside the engine.",
    ),
    Clue(
        "shape-mismatch",
        r"last dimension of input0",
        "The input has other features than the weights are for: export with the right input.",
    ),
    Clue(
        "shape-mismatch",
        r"same number of dimensions|were \[\d+(?:,\d+)+\] and \[\d+\]",
        "TensorRT broadcasts only between tensors of one rank: give the smaller one leading axes "
        "of 1.",
    ),
    nearby(
        "profile-missing",
        r"build_cuda_engine\(|buildCudaEngine\(",
        "That call ignores the config and its profile: build with the network and the config.",
    ),
    nearby(
        "profile-missing profile-invalid",
        r"nvdsinfer|NvDsInfer",
        "In DeepStream, set infer-dims (C;H;W) and batch-size.",
    ),
    nearby(
        "implicit-batch",
        r"nvdsinfer|NvDsInfer",
        "In DeepStream, remove force-implicit-batch-dim.",
    ),
    Clue(
        "profile-unknown-input",
        r"provided to the optimization profile",
        "List only the network's inputs in the profile, and none of its outputs.",
    ),
]
