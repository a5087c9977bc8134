"""Lines that name no cause: what each tool says after a failure."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Fault, Stage

from . import engines
from ._advice import ENV, TRY_TRTEXEC, as_listed, lines_before

_WHOLE_LOG = "Give the whole log, with standard error; --verbose shows more."
_NO_ENGINE = (
    "The program got no engine, because of an earlier error that the log does not show.",
    "Most often the model could not be parsed; next, a dynamic input has no profile. Print the "
    "parser's errors and the builder's log, and check each result for None. If the model "
    "parses, memory may be short, or this TensorRT may not support the GPU.",
)
_LOADS = re.compile(r"with .{0,200}(?:load_?\w{0,20}engine|deserialize)", re.IGNORECASE)


def _no_engine(seen: Sighting, log: Log) -> Reading:
    """A with statement fails alike on an engine that was not built and one that was not loaded."""
    code = " ".join(lines_before(seen))
    if _LOADS.search(code) and "build" not in code.rpartition("with ")[2]:
        return as_listed("engine-not-loaded", engines.SIGNATURES)
    return Reading(*_NO_ENGINE)


def _node_refused(seen: Sighting, log: Log) -> Reading:
    dumped = [each.fields["op"] for each in log.seen("node-dumped")]
    op = seen.fields.get("op") or next(iter(dumped), "")
    if log.seen("newer-ir") and seen.fields.get("position") == "0":
        return Reading(
            "The parser is older than the model, and fails at its first node.",
            "Use TensorRT 7 or later, or export with keep_initializers_as_inputs=True and a low "
            "opset.",
            id="model-too-new",
            fault=Fault.MODEL,
        )
    return Reading(
        f"The parser refuses a node{f' ({op})' * bool(op)}, and the log does not show its reason.",
        "Most often this TensorRT is too old for that operator, its types or its dynamic inputs. "
        "Fold the constants, or use a later TensorRT. 'onnxdoc check' on the model gives the "
        "reason, as do the lines after this one.",
        fault=Fault.MODEL,
    )


def _closing(id: str, stage: Stage, phrases: tuple[str, ...], message: str, help: str) -> Signature:
    return Signature(id, phrases, message, help, Role.CONSEQUENCE, stage=stage)


SIGNATURES = [
    Signature(
        "no-output",
        (
            "Network must have at least one output",
            "Network must have at least one input",
        ),
        "The network has no output or no input.",
        "Nearly always parsing failed and the program went on to build. Print the parser's "
        "errors, and up to TensorRT 8 create the network with the EXPLICIT_BATCH flag. A network that "
        "is written layer by layer, or parsed from Caffe or UFF, needs its outputs marked.",
        Role.CONSEQUENCE,
        stage=Stage.PARSE,
    ),
    Signature(
        "no-engine",
        (
            "Assertion enginePtr != nullptr failed",
            "Assertion engine != nullptr failed",
            "engine != nullptr' failed",
            "Assertion `engine' failed",
            "Assertion 'engine' failed",
            "Assertion failed: engine != nullptr",
            "a bytes-like object is required, not 'NoneType'",
            "'NoneType' object does not support the context manager",
            "AttributeError: __enter__",
            "export failure<>: __enter__",
            "assert engine",
            "assert cuda_engine",
            "assert serialized_engine",
            "'NoneType' object has no attribute 'serialize'",
        ),
        *_NO_ENGINE,
        Role.CONSEQUENCE,
        read=_no_engine,
    ),
    Signature(
        "start-failed",
        (
            "Builder creation failed",
            "Cannot create infer builder",
            "runtime creation failed",
            "unable to create TensorRT runtime",
        ),
        "TensorRT cannot start. No model was read yet, so the installation is at fault.",
        ENV,
        Role.CONSEQUENCE,
        fault=Fault.MACHINE,
        stage=Stage.START,
    ),
    _closing(
        "parse-failed",
        Stage.PARSE,
        (
            "Invalid Node -",
            "Failed to parse onnx file",
            "Failed to parse the ONNX file",
            "Failure while parsing ONNX file",
            "Parsing model failed",
            "Failed to parse the ONNX model",
            "Could not parse ONNX model",
            "Could not parse the ONNX",
            "Could not parse ONNX correctly",
            "failed to load ONNX file",
            "failed to build network since parsing model errors",
            "Failed to parse onnx,",
        ),
        "The model could not be parsed, and the log does not show the parser's reason.",
        "Most often this TensorRT is too old for an operator or the opset; next, the path is "
        "wrong or the file is damaged. 'onnxdoc check' on the model gives it; or print "
        "parser.get_error(i).",
    ),
    _closing(
        "build-failed",
        Stage.BUILD,
        (
            "Engine could not be created from network",
            "Network validation failed",
            "Assertion engine failed",
            "buildSerializedNetwork<>Assertion engine != nullptr failed",
            "buildSerializedNetwork<>Assertion enginePtr != nullptr failed",
            "Invalid Engine. Please ensure the engine was built correctly",
            "Build engine failed from config file",
            "TensorRT EP could not build engine",
            "TensorRT EP failed to create engine",
            "Building serialized network failed in TensorRT",
            "Building TensorRT engine failed",
            "Engine building failed",
            "Attempting to access an empty engine",
            "failed to build CUDA engine",
            "Engine creation failed",
            "Building engine failed",
            "Failed to build engine",
            "failed to build trt engine",
            "Network And Config setup failed",
            "Failed to create TensorRT engine",
            "Failed to create the engine",
            "Failed to build TensorRT engine",
            "Engine generation failed with backend strategy",
        ),
        "The engine could not be built, and the log does not show the builder's reason.",
        "The usual reasons are too little memory or workspace, a missing or unfit profile, a node "
        "that this TensorRT lacks, and a GPU or CUDA libraries that it does not support, in "
        f"which case a stock model fails too. {_WHOLE_LOG} 'onnxdoc check' tells whether the "
        "model is at fault.",
    ),
    _closing(
        "run-failed",
        Stage.RUN,
        (
            "FAILED_EXECUTION",
            "Error occurred during inference",
            "Inference enqueue failed",
            "Failed to enqueue trt inference batch",
            "Failed to enqueue inference batch",
            "Failed to queue input batch for inferencing",
            "Failed to dequeue output from inferencing",
            "execution context enqueue failed",
            "unable to enqueue for inference",
            "execute_async_v3()' failed",
            "Infer operation failed",
        ),
        "The engine failed as it ran, and the log does not show TensorRT's reason.",
        f"Check the input shapes and the buffers. {TRY_TRTEXEC}",
    ),
    Signature(
        "follow-up",
        (
            "In function <>:",
            "failed to build network",
            "Failed to create engine from model",
            "Engine set up failed",
            "Network creation failed",
            "Inference set up failed",
            "Unable to create engine",
            "build engine file failed",
            "build backend context failed",
            "generate backend failed",
            "Failed to set pipeline to PAUSED",
            "Internal data stream error",
            "App run failed",
            "INVALID_STATE: std::exception",
            "FAILED | Runtime:",
            "Buffer conversion failed",
            "Layer <> failed validation",
            "which has no loaded version",
            "error setting the binding dimension",
        ),
        role=Role.CONSEQUENCE,
    ),
    Signature(
        "no-layer",
        (
            "'NoneType' object has no attribute 'get_output'",
            "'NoneType' object has no attribute 'num_outputs'",
            "'NoneType' object has no attribute 'set_input'",
            "'NoneType' object has no attribute 'set_output_type'",
        ),
        "The program got no layer.",
        "Most often the model could not be parsed, so the network is empty; or a call that adds "
        "a layer was refused. Check the result of parse and print parser.get_error(i); 'onnxdoc "
        "check' on the model also gives the reason.",
        Role.CONSEQUENCE,
    ),
    Signature(
        "parse-failed",
        (
            "While parsing node number <position> [<op> ->",
            "While parsing node number <position> [<op>]",
            "While parsing node number",
            "--- Begin node ---",
            "--- End node ---",
        ),
        role=Role.CONSEQUENCE,
        read=_node_refused,
        stage=Stage.PARSE,
    ),
    Signature(
        "shape-unknown",
        (
            "Could not compute dimensions for",
            "Could not compute output dimensions",
            "Output shape can not be computed",
            "Builder failed while analyzing shapes",
        ),
        "A layer's size cannot be worked out, because its inputs do not fit it or an earlier layer "
        "was refused.",
        "The first error in the log names that layer. Check the input shapes, and the weights "
        "against the model's size and class count.",
        Role.CONSEQUENCE,
    ),
    Signature("follow-up", ('.cpp:<>: input: "', "CUDA Error: File:"), role=Role.CONSEQUENCE),
    Signature("node-dumped", ('op_type: "<op>"',), role=Role.CONTEXT, is_general=True),
    Signature(
        "parse-failed",
        ("Failed to parse onnx<>(importFallbackPluginImporter)",),
        "The parser has no importer for a node, and could not make a plugin for it.",
        "'onnxdoc check' names the operator. Build and load its plugin library, or use a later "
        "TensorRT for a standard operator.",
        Role.CONSEQUENCE,
        stage=Stage.PARSE,
    ),
    Signature("empty-engine", ("Created engine with size: 0 MiB",), role=Role.CONTEXT),
]
