"""Options, flags and profiles that the builder or trtexec refuses."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, Stage

from ._advice import TORCH_CONVERTER, of_config, of_model, of_program

_NOT_TRTEXEC = re.compile(r"\[(?:TRT|TensorRT)\]|Error Code \d|[a-z]Error: ")


def _not_a_number(seen: Sighting, log: Log) -> Reading:
    if log.facts.tool == "trtexec":
        return Reading(
            "trtexec cannot read a number in one of its options.",
            "Shapes are written NAME:1x3x224x224, with a name that holds a colon in quotes.",
            id="bad-option",
            fault=Fault.CONFIG,
            stage=Stage.START,
        )
    if log.facts.tool == "Torch-TensorRT":
        return Reading(
            "Torch-TensorRT cannot read a number out of a name.",
            TORCH_CONVERTER,
            id="torch-conversion",
        )
    return Reading(
        "The program met text where it expects a number.",
        "Check the order and the form of its arguments, and the numbers in its config file.",
        fault=Fault.CONFIG,
    )


SIGNATURES = [
    of_program(
        "implicit-batch",
        (
            "only supports TensorRT INetworkDefinitions with an explicit batch",
            "network()->hasImplicitBatchDimension()",
            "created using the EXPLICIT_BATCH",
            "ONNX Parser only supports networks with an explicit batch",
        ),
        "The network was created in implicit batch mode, which the ONNX parser does not take.",
        "Call create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)), or "
        "createNetworkV2 with that flag; trtexec 7 takes --explicitBatch.",
        stage=Stage.PARSE,
    ),
    of_program(
        "network-reused",
        ("Parse was called with a non-empty network definition",),
        "The program parses into a network that already has layers.",
        "Create a new network for each model, and parse it once.",
        stage=Stage.PARSE,
    ),
    of_config(
        "precision-flag-refused",
        (
            "!config.getFlag(BuilderFlag::<flag>)",
            "when network is strongly typed",
            "not allowed in strongly typed",
            "if graph is strongly typed",
            "condition: !<>isStronglyTyped",
            "Precision flags (<>) are not supported",
        ),
        "The network is strongly typed, as every one is in TensorRT-RTX and from 11, so "
        "precision flags[[ ({flag})]] are refused.",
        "Drop the flag, and put the precision into the graph with 'onnxdoc fix --precision'; or, "
        "up to 10, build without strong typing.",
        when=lambda line: "||" not in line or "strongly" in line.lower(),
    ),
    of_config(
        "precision-flag-missing",
        (
            "but <type> is not configured in the builder",
            "Int8 or FP8 is not enabled",
            "but INT8 is not enabled",
            "Int8 precision has been set for a layer",
            "Int8 precision is not set",
            "but int8 is not configured",
            "fp16 precision has been set for a layer",
        ),
        "A layer or a Q/DQ node asks for a precision[[ ({type})]] that the builder was not "
        "allowed.",
        "Set that flag too: --int8 for a quantized model, and --fp16 for FP16 layers; or build "
        "with --stronglyTyped.",
    ),
    of_config(
        "precision-constraints",
        (
            "No implementation <>obeys the requested constraints",
            "no implementation <>conforms with the requested",
            "cannot be set if kOBEY_PRECISION_CONSTRAINTS",
        ),
        "The precision constraints cannot be met: {gist}.",
        "Use --precisionConstraints=prefer, or drop the constraint on that layer.",
        is_symptom=True,
    ),
    of_config(
        "profile-order",
        (
            "MIN<=OPT<=MAX",
            "minDims.d[i] <= optDims.d[i]",
            "optDims.d[i] <= maxDims.d[i]",
        ),
        "The profile is out of order: on some axis opt lies outside min and max.",
        "Put opt between min and max on every axis of every input.",
        stage=Stage.BUILD,
    ),
    of_config(
        "profile-rank",
        (
            "input tensor <tensor> has <rank> dimensions but profile <> has <given> dimensions",
            "number of dimensions in profile <> is <given>, but the number of dimensions in "
            "network definition is <rank>",
            "dimensions but profile",
            "does not match network definition (got <given> dimensions",
        ),
        "The profile has another number of axes[[ ({given})]] than the input[[ '{tensor}']][[, "
        "which has {rank}]].",
        "Give every axis, with the batch.",
        rules=("profile-mismatch",),
    ),
    of_config(
        "profile-invalid",
        (
            "profile->isValid()",
            "Profile is not valid",
            "optimization profile is invalid",
            "Calibration profile is invalid",
            "is inconsistent with other shapes",
            "Error in set dimensions to profile",
            "dims.d + dims.nbDims, [](<>x >= 0",
        ),
        "The optimization profile is not valid.",
        "Give min, opt and max for each dynamic input: all of its rank, with no -1, and with opt "
        "between the other two.",
        is_symptom=True,
        stage=Stage.BUILD,
    ),
    of_config(
        "shape-input-unset",
        (
            "is missing values for shape tensor",
            "missing shape values",
            "shape input<> is missing",
            "Error in set shape values",
            "is missing values for shape input",
            "missing values for shape",
        ),
        "An input sets a size, so the profile needs its values and not its shape.",
        "Use profile.set_shape_input, or make it a constant with 'onnxdoc fix --pin NAME=VALUE'.",
    ),
    of_config(
        "batch-option",
        (
            "--batch and --maxBatch flags should not be used",
            "Explicit batch or dynamic shapes enabled with implicit batch",
            "is less than inference batch",
        ),
        "--batch and --maxBatch are for implicit-batch models, and an ONNX model is not one.",
        "Drop them. Export with a dynamic batch, and give --minShapes, --optShapes, --maxShapes "
        "or --shapes.",
        stage=Stage.START,
    ),
    of_config(
        "no-model-given",
        ("Model missing or format not recognized",),
        "trtexec was given no model.",
        "Write --onnx=FILE or --loadEngine=FILE, with two plain hyphens and no space around the "
        "sign.",
        stage=Stage.START,
    ),
    of_config(
        "bad-option",
        (
            "conversion failure: failed to parse",
            "Unknown memory pool",
            "Unknown tactic source",
            "Tactic source must be prefixed",
            "Unknown preview feature",
            "Unknown hardwareCompatibilityLevel",
            "Unknown profilingVerbosity",
            "Unknown precision constraints",
            "Invalid TensorFormat",
            "Invalid DataType",
            "Must specify only --optShapes",
            "Incompatible load and save engine options",
            "IOFormats must match network",
            "inputIOFormats must match network",
            "outputIOFormats must match network",
            "flag should not be used with ONNX models",
            "aren't allowed to be enabled together",
            "Found invalid number of",
            "Invalid tensor names found in",
        ),
        "trtexec refuses an option: {gist}.",
        "Correct it by trtexec --help. Shapes are written NAME:1x3x224x224, with a name that "
        "holds a colon in quotes.",
        when=lambda line: not _NOT_TRTEXEC.search(line),
        stage=Stage.START,
    ),
    of_config(
        "timing-cache",
        (
            "The timing cache will not be used",
            "Timing cache header mismatch",
            "Failed to create timingCache",
        ),
        "The timing cache is from another TensorRT or GPU, or is damaged.",
        "The build goes on without it. Delete it, so that it is made again, and read and write "
        "it as binary.",
    ),
    of_config(
        "refit-refused",
        (
            "condition: <>isRefittable",
            "Failed to refit all the weights",
            "Engine refit failed",
            "Engine refit from ONNX model failed",
            "Failed to create a refitter",
            "newWeights.count == original.count",
            "Refitting is not enabled",
            "is either not refittable",
        ),
        "The engine cannot be refitted with these weights.",
        "Build it with --refit (BuilderFlag.REFIT; immutable_weights=False in Torch-TensorRT), "
        "and give every weight that "
        "get_missing_weights lists, in its original name, size and type.",
    ),
    of_program(
        "weights-missing",
        (
            "weights has count 0",
            "kernel weights has count 0 but <> was expected",
            "values != nullptr) == (count > 0",
            "shift.count > 0 ? (shift.values != nullptr)",
            "weightMap.find(",
            "Invalid weight map file",
            "Number of unused weights left",
            "Assertion 'scale_1' failed",
            "Assertion 'conv1' failed",
            "please check gen_wts.py",
            "buffer is too small for requested array",
        ),
        "A layer's weights are missing, or are not those that the program expects.",
        "If the program writes the network layer by layer, make its weights file (.wts) with the "
        "script, the release and the model size that it is for, and set its class count to the "
        "model's. From ONNX, 'onnxdoc check' finds an empty weight.",
        stage=Stage.BUILD,
    ),
    of_program(
        "input-is-output",
        (
            "can't be both input and output",
            "cannot be both input and output",
            "is both an input and an output",
        ),
        "A tensor is both an input and an output of the network.",
        "Put an Identity between the two.",
    ),
    of_config(
        "io-format",
        (
            "has invalid TensorFormat",
            "no formats are supported for",
            "must have dynamic range",
            "Int8 I/O requires",
        ),
        "The type or the format asked for an input or an output cannot be used: {gist}.",
        "Drop or change --inputIOFormats and --outputIOFormats; INT8 there needs a scale.",
        is_symptom=True,
    ),
    of_program(
        "duplicate-name",
        (
            "Repeated layer name",
            "Repeated tensor name",
            "duplicate layer name",
            "duplicate tensor name",
            "inName != knownInput->getName()",
        ),
        "Two layers or tensors have the same name: {gist}.",
        "If you wrote the network or edited the graph, give each a name of its own. If a "
        "converter or an old ONNX parser made up the names, that is its defect: update it.",
    ),
    of_config(
        "bad-path",
        (
            "UffParser: Unsupported number of graph 0",
            "UffParser: Could not open",
            "UffParser: Could not read buffer",
            "CaffeParser: Could not open file",
        ),
        "The parser read no model: the file is missing or empty, or an .etlt file has another key.",
        "Check the path, the working folder, the file's size and the key.",
        stage=Stage.PARSE,
    ),
    Signature(
        "old-format",
        (
            "UffParser:",
            "UFFParser:",
            "Failed to parse uff file",
            "Failed to parse caffe model",
            "CaffeParser:",
            "could not parse layer type",
            "Failed to parse UFF model",
            "Unsupported operation _",
        ),
        "The UFF or Caffe parser refuses the model: {gist}.",
        "Those parsers know few layers, and were removed in 10.0: export to ONNX. For an .etlt "
        "file, check the key and the path first.",
        when=lambda line: (
            not re.search(r"Parser: (?:[Pp]arsing|Applying|Convolution:)| -> \[", line)
        ),
        stage=Stage.PARSE,
    ),
    Signature("deprecated", ("DeprecationWarning",), role=Role.CONTEXT, quotes=True),
    of_config(
        "input-file",
        ("Unexpected file size for input file", "Cannot open file <> for input"),
        "A file given to --loadInputs is missing, or is not of the input's size: {gist}.",
        "Write the raw values in the input's type and shape, with NumPy's tofile and not save.",
        stage=Stage.RUN,
    ),
    of_model(
        "input-cut-off",
        ("ERROR: Unused Input: <tensor>",),
        "Nothing reads the input[[ {tensor}]], which this TensorRT refuses. After torch2trt, an "
        "operation with no converter has cut it off; after an export, it became a constant.",
        "Replace that operation or write its converter, or export to ONNX; drop an input that is "
        "not needed.",
        follows=("torch-unsupported",),
    ),
    Signature(
        "unused-input",
        ("Unused Input: <tensor>",),
        "Nothing reads the input[[ {tensor}]].",
        "That is harmless if it is meant. Otherwise the export made it a constant, or a layer that "
        "reads it was not converted.",
        Role.RISK,
    ),
    Signature(
        "kernel-not-found",
        ("findConvShaderByHandle", "findShaderByHandle", "getCaskHandle"),
        "TensorRT looks up a kernel that was chosen earlier, and does not have it.",
        "If a timing cache is in use, it is probably from another GPU or release: delete it, and "
        "keep one for each. If an engine was being loaded, rebuild it here. With neither, this is "
        "a defect of TensorRT: try a later release.",
        is_symptom=True,
    ),
    Signature(
        "input-refused",
        ("addInput<>isValidDims(",),
        "TensorRT refuses the shape of an input.",
        "Most often an axis is dynamic, and the network has an implicit batch: create it with "
        "the EXPLICIT_BATCH flag, in TensorRT 7 or later, or export with static shapes. "
        "Otherwise an axis is 0, or there are more than 8.",
        is_symptom=True,
        stage=Stage.PARSE,
    ),
    of_config(
        "flags-refused",
        ("condition: <>config.getFlag(BuilderFlag::<>||",),
        "A builder flag does not go with another, or with this GPU: {gist}.",
        "Drop that flag, or meet the rest of the condition.",
        when=lambda line: "stronglytyped" not in line.lower(),
        stage=Stage.BUILD,
    ),
    Signature(
        "not-a-number",
        ("what(): stoi", "what(): stof", "what (): stoi", "[E] stoi"),
        read=_not_a_number,
        is_symptom=True,
    ),
    of_config(
        "bad-path",
        ("Unable to load weight file", "please check if the .wts file path is right"),
        "The program cannot open its weights file.",
        "Make the file (.wts) with that project's script, and put it where the program looks, "
        "which is often the parent of the working folder.",
    ),
    of_program(
        "wrong-device",
        ("Builder was created on device different than current device",),
        "The builder was made on one GPU, and another was current for the build.",
        "Select the GPU before the builder is made, or show the process only that one with "
        "CUDA_VISIBLE_DEVICES.",
    ),
    Signature(
        "ignored-option",
        ("--layerPrecisions and --layerOutputTypes flags are ignored",),
        "The precisions of single layers have no effect.",
        "Add --precisionConstraints=obey.",
        Role.RISK,
    ),
]

LOG_CLUES = [
    Clue(
        "weights-missing",
        r"unused weights left|requested array",
        "The Darknet cfg is not the one that the weights were trained with: use that one.",
    ),
]
