import re

from onnxdoc.kit import Log, Reading, Sighting, Signature
from onnxdoc.kit.logs import Clue, Stage, gist

from .._shared.ssd import solutions
from ._advice import mentions, nearby, of_machine, of_program

_CONFIDENCES = ("numClasses", "C2 ==", ",249")
_LOCATIONS = ("numLocClasses", "C1 ==", ",246")


def _ssd(seen: Sighting, log: Log) -> Reading:
    what = "the number or the sizes of its inputs"
    if any(mark in seen.text for mark in _LOCATIONS):
        what = "the size of its location input"
    elif any(mark in seen.text for mark in _CONFIDENCES):
        what = "the size of its confidence input"
    message = f"The SSD DetectionOutput plugin (NMS_TRT) failed its assertion on {what}."
    for layer in (each for each in log.layers if each.op != "Transpose" and len(each.inputs) == 3):
        shapes = [shape for _, shape in layer.inputs]
        if found := [len(each) for each in shapes] == [4] * 3 and next(solutions(shapes, 1), None):
            classes, order = found.attributes["numClasses"], found.attributes["inputOrder"]
            return Reading(
                f"{message} The layer shapes imply {found.priors} priors and {classes} classes.",
                f"Check numClasses ({classes}, with the background) and inputOrder ({order}) "
                "against them. The log does not show the parameters.",
                lines=[layer.line],
                nodes=[layer.name],
                values={"priors": found.priors, "classes": classes},
            )
    return Reading(
        message,
        "With P priors it needs 4P locations and P x numClasses confidences. Check numClasses, "
        "which counts the background, and inputOrder; 'onnxdoc check' solves for them.",
    )


def _refused_tensors(seen: Sighting, log: Log) -> Reading:
    message = f"A plugin refuses its inputs or attributes: {gist(seen.text)}."
    if "yolo" in seen.text.lower() and not mentions(log, "nms"):
        advice = (
            "Make the input size, the class count and the anchors the same in the program, the cfg "
            "and the model."
        )
        return Reading(message, advice)
    advice = (
        "BatchedNMS wants boxes [N, B, 1 or classes, 4] and scores [N, B, classes]; EfficientNMS "
        "also takes [N, B, 4]. 'onnxdoc check' says what is wrong."
    )
    if "inputs[" in seen.text or "nbDims" in seen.text:
        return Reading(message, advice)
    return Reading(
        f"The NMS plugin failed a check: {gist(seen.text)}. Its inputs or attributes are wrong, or "
        "its kernel did not run.",
        f"{advice} If they are right, keep topK to 4096, and compile the plugin for this GPU.",
    )


SIGNATURES = [
    Signature(
        "ssd-sizes",
        (
            "== inputDims[param",
            "DetectionOutputLegacy::configure<>Assertion",
            "DetectionOutput::configure<>Assertion",
            "#assertion<>nmsPlugin.cpp",
            "#assertionnmsPlugin.cpp",
            "nmsPlugin.cpp<>nbInputDims == 3",
            "nbInputDims == 3",
        ),
        read=_ssd,
    ),
    Signature(
        "plugin-tensors",
        (
            "inputs[<>].nbDims ==",
            "inputs[<>].d[<>] ==",
            "batchedNMSPlugin.cpp",
            "#assertionbatchedNMSPlugin.cpp",
            "efficientNMSPlugin.cpp",
        ),
        when=lambda line: not re.search(r"\.cpp:\d+:\d+: ", line),  # a compiler's
        read=_refused_tensors,
        rules=("plugin-attribute",),
    ),
    Signature(
        "plugin-attribute",
        (
            "missing required field<>",
            "missing required fields",
            "Could not create plugin",
            "Could not create the plugin",
        ),
        "A plugin[[ ({op})]] was found, and could not be created.",
        "Most often one of its attributes is missing, misspelt or of the wrong type; 'onnxdoc "
        "check' says which. Otherwise read what the plugin printed before it: it may lack this "
        "GPU, or be of another release than the model.",
        follows=("plugin-tensors", "ssd-sizes", "plugin-not-found", "missing-library"),
    ),
    Signature(
        "static-plugin",
        ("must be V2DynamicExt when there are runtime input dimensions",),
        "A plugin[[ ({op})]] that takes only fixed sizes gets a dynamic one.",
        "Use its dynamic form or static shapes; 'onnxdoc fix' does the first for stock plugins.",
    ),
    Signature(
        "plugin-formats",
        (
            "could not find any supported formats consistent with input/output data types",
            "format not recognized or not supported",
            "doesn't report any supported format",
        ),
        "A plugin takes none of the types that the graph gives it.",
        "Cast its inputs and outputs to the types that it has, or correct its "
        "supportsFormatCombination; from 9.0 INT64 is not narrowed, and calibration runs it in FP32. "
        "If it worked before an update, take its source for this TensorRT and compile it again. A "
        "plugin with no kernel for this GPU, such as fused attention on an old one, also refuses "
        "every type: export without it.",
        rules=("plugin-tensors", "mixed-integer-types"),
    ),
    of_machine(
        "plugin-library",
        (
            "Could not load the library of tensorrt plugins",
            "failed to load <>libyolo_layer.so",
            "Could not load plugin library",
            "TensorRT EP could not open shared library from",
            "TensorRT plugin should be compiled",
            "Could not load plugin",
        ),
        "The library of custom plugins cannot be loaded.",
        "Compile it for this TensorRT, and check its path. If the file is there, ldd shows what "
        "it lacks.",
    ),
    of_program(
        "plugin-entry-point",
        ("SymbolAddress for <name> could not be loaded",),
        "The plugin library lacks the function[[ {name}]] that the registry's loadLibrary calls.",
        'Export getCreators (before 10, getPluginCreators) and setLoggerFinder as extern "C". A '
        "library that registers its plugins itself is loaded with dlopen, or --staticPlugins.",
    ),
    Signature(
        "no-formats",
        ("candidateRequirements.empty() failed", "in getSupportedFormats"),
        "A layer has no format that fits its neighbours. It is a plugin that lacks the types it is "
        "given, a layer with forced or quantized types, or a defect of TensorRT.",
        "With --verbose, the last node that is timed is the one. Cast a plugin's inputs to the "
        "types that it has, and put one that takes INT8 between Q and DQ; else drop I/O "
        "formats and INT8 there, or try a later TensorRT.",
        rules=("plugin-tensors", "mixed-integer-types"),
        is_symptom=True,
    ),
    of_machine(
        "plugin-library",
        ("UffParser: Validator error: <>Unsupported operation <op>_TRT",),
        "The UFF graph needs a plugin that the installed plugin library lacks, or that is not "
        "registered.",
        "Call init_libnvinfer_plugins. For a TAO model, compile libnvinfer_plugin from TensorRT's "
        "open sources and replace the installed one, or use a later TensorRT.",
        stage=Stage.PARSE,
    ),
    Signature(
        "plugin-attribute",
        (
            "[F] [TRT] Validation failed: <>",
            "[TRT] [F] Validation failed: <>",
        ),
        "A plugin refuses its attributes or its inputs: {gist}.",
        "Give its node every attribute that it needs, in the right size and type; a warning before "
        "this line names one that is missing, and so does 'onnxdoc check'.",
        is_symptom=True,
    ),
]

LOG_CLUES = [
    nearby(
        "plugin-attribute",
        r"Attribute \w+ not found in plugin node",
        "Add to the node the attribute that the warning before it names.",
    ),
    Clue(
        "plugin-failed",
        r"isFormatSet",
        "It is given a type that plugins cannot take here, such as BOOL: cast around it, or use a "
        "later TensorRT.",
    ),
]
