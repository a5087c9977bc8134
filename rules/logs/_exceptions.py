"""Reads an unlisted exception of Python, from its class and the frames of its traceback."""

import re

from onnxdoc.kit import Log, Reading, Role, Sighting
from onnxdoc.kit.logs import ErrorParts, Fault, parts_of

from ._advice import ENV, TORCH_CONVERTER, lines_before, worded
from ._closings import closing
from .libraries import library_not_loaded

MISTAKES = (
    "Type",
    "Attribute",
    "Name",
    "Index",
    "Key",
    "Value",
    "UnboundLocal",
    "Syntax",
    "Overflow",
)
_OF_TENSORRT = re.compile(r"TRT|TensorRT|\[[EF]\] ")
_IN_THE_GRAPH = re.compile(r"graph\.(?:node|output|input)s?\[|unpack.{0,60}ITensor")
_PACKAGE = re.compile(r"-packages[/\\](\w+)")
_SAME_FAILURE = 3
OF_IMPORTS = ("Import", "ModuleNotFound")
OF_FILES = ("FileNotFound", "Permission", "IsADirectory", "NotADirectory")
# What an exception means, by the code that its traceback passes through last.
_FRAMES = {
    "in-exporter": (
        "export-failed",
        Fault.MODEL,
        "The export to ONNX failed, before TensorRT was reached",
        "Export at a later opset or with a later exporter, or replace the operation that it names.",
    ),
    "in-torch-converter": (
        "torch-conversion",
        None,
        "The PyTorch converter failed",
        TORCH_CONVERTER,
    ),
    "in-checkpoint": (
        "checkpoint-unreadable",
        Fault.CONFIG,
        "PyTorch cannot load the checkpoint, before TensorRT is reached",
        "Check that the file is whole, and load it with the code and the release that saved it. An "
        "engine is no checkpoint: load that with TensorRT's runtime.",
    ),
    "in-onnx-tool": (
        "graph-tool-failed",
        Fault.MODEL,
        "A tool that checks or edits the ONNX graph failed, before TensorRT was reached",
        "Check the names of the nodes and tensors that it is given, and update it and onnx "
        "together. 'onnxdoc check' tells whether the graph is valid; a simplifier can be skipped.",
    ),
    "in-uff": (
        "old-format",
        Fault.MODEL,
        "The conversion to UFF failed",
        "UFF takes only frozen graphs of TensorFlow 1, with few operations. Export to ONNX with "
        "tf2onnx.",
    ),
    "in-tensorflow-converter": (
        "tensorflow-conversion",
        None,
        "TF-TRT's conversion failed",
        "Use a TensorFlow that was built for this TensorRT, as in NVIDIA's container, and check "
        "the signature and the inputs; or export to ONNX with tf2onnx.",
    ),
    "in-download": (
        "download-failed",
        Fault.MACHINE,
        "A download failed, and TensorRT is not at fault",
        "Check the network, the proxy and the address, or fetch the file by hand.",
    ),
    "in-postprocessing": (
        "unexpected-outputs",
        Fault.PROGRAM,
        "The program fails as it reads the engine's outputs, which are not those that it expects",
        "Compare their number, order and shapes with the code's. Export with that project's own "
        "script, with or without NMS as it expects, and give it the task and the class count.",
    ),
}


def _is_noise(earlier: Sighting, seen: Sighting) -> bool:
    """Some library's unlisted error, after which the program went on."""
    parts = parts_of(earlier.text)
    is_ours = parts.code or parts.kind or parts.exception or _OF_TENSORRT.search(earlier.text)
    is_far = earlier.last_line < seen.lines[0] - _SAME_FAILURE
    return earlier.signature.id == "unknown-error" and is_far and not is_ours


def _import_failed(parts: ErrorParts, seen: Sighting, log: Log) -> Reading:
    # A package warns that its library does not load, and then lacks the names that it would hold.
    frames = set(_PACKAGE.findall(" ".join(lines_before(seen))))
    for warning in log.seen("optional-library"):
        if frames & set(_PACKAGE.findall(warning.text)) and "cannot open shared" in warning.text:
            return library_not_loaded(warning.text)
    advice = "Install the package into this Python, in the version that the program expects."
    if "cannot import name" in parts.reason:
        advice = (
            "The package is there, in a release that lacks that name. Install the one that its "
            "caller was written for (for UFF, TensorFlow 1), or update the caller."
        )
    return worded("import-failed", Fault.MACHINE, "An import failed", parts, f"{advice} {ENV}")


def from_exception(parts: ErrorParts, seen: Sighting, log: Log) -> Reading | None:
    """A script that goes on after a failure raises anything, so only a first error is read."""
    failures = (Role.CAUSE, Role.CONSEQUENCE)
    earlier = (s for s in log.sightings if s.lines[0] < seen.lines[0] and not s.is_mild)
    if any(each.signature.role in failures and not _is_noise(each, seen) for each in earlier):
        return None
    name = parts.exception.rpartition(".")[2].removesuffix("Error")
    if name in OF_IMPORTS:
        return _import_failed(parts, seen, log)
    if name in OF_FILES:
        advice = (
            "Check the path, the working folder and the permissions; in a container, the mounts."
        )
        return worded("bad-path", Fault.CONFIG, "A file cannot be used", parts, advice)
    code = " ".join(lines_before(seen))
    is_lookup = name == "Key" or "is not in list" in parts.reason
    if is_lookup and re.search(r"binding|(?:in|out)put(?:s?\[|_names)|tensors\[|buffers\[", code):
        advice = "List the real names with get_tensor_name, and use those or export with these."
        start = "The program asks for a tensor that is not among the engine's inputs and outputs"
        return worded("unknown-tensor", Fault.PROGRAM, start, parts, advice)
    if name == "Key" and re.search(r"weight\w*\[|state_dict\w*\[", code):
        advice = (
            "List the names in the weights file, and make it from the model that the code is for."
        )
        start = "The program asks for a weight that its file lacks"
        return worded("weights-missing", Fault.PROGRAM, start, parts, advice)
    is_absent = name == "Key" or (name == "Index" and "out of" in parts.reason)
    if is_absent and re.search(r"(?:categor|class|label|names|colou?r)\w*\[", code, re.IGNORECASE):
        advice = (
            "Give it the model's own labels. If the ids are absurd, it reads the output in another "
            "layout or length than the engine writes: compare the two."
        )
        start = "The program looks up a class id that its list of labels lacks"
        return worded("unexpected-outputs", Fault.PROGRAM, start, parts, advice)
    if re.search(r"engine.{0,120}\bNone", parts.reason, re.IGNORECASE):
        return closing("engine-not-loaded")
    if "IHostMemory" in parts.reason:
        advice = (
            "It is a buffer: write it to a file that is open with 'wb'. Its size is its nbytes."
        )
        return worded(
            "api-misuse",
            Fault.PROGRAM,
            "The program mistakes a built engine's bytes",
            parts,
            advice,
        )
    if re.search(r"of '(?:ITensor|I\w*Layer)' object has no setter", parts.reason):
        advice = (
            "A strongly typed network takes its types from the graph: put them there ('onnxdoc fix "
            "--precision'), or use the TensorRT that the program was written for."
        )
        return worded(
            "removed-api", Fault.PROGRAM, "The program sets what is now read-only", parts, advice
        )
    if name == "Name":
        advice = (
            "Import or define it. If it is a module's name, see whether its import failed silently."
        )
        return worded(
            "program-error", None, "The program uses a name that it has not defined", parts, advice
        )
    if name in ("Index", "Key", "Type", "Value") and _IN_THE_GRAPH.search(f"{code} {parts.reason}"):
        advice = (
            "Export the model with that project's own script, with or without NMS as it expects, and "
            "from the release of the model that it names."
        )
        start = "The program edits or reads a graph that has not the form that it expects"
        return worded("unexpected-outputs", Fault.PROGRAM, start, parts, advice)
    if "network.get_" in code or "num_layers" in code:
        return closing("no-layer")
    if "values to unpack" in parts.reason and re.search(r"boxes|scores|outputs?\b|preds?\b", code):
        id, fault, start, advice = _FRAMES["in-postprocessing"]
        return worded(id, fault, start, parts, advice)
    frames = [each for each in _FRAMES if each in seen.before]
    if "in-torch-converter" in frames:  # it calls the exporter itself
        frames = [each for each in frames if each != "in-exporter"]
    if frames:
        id, fault, start, advice = _FRAMES[max(frames, key=lambda each: seen.before[each].line)]
        return worded(id, fault, start, parts, advice)
    # A library may refuse what it was given.
    is_own = 'File "' in code and "-packages" not in code
    fault = Fault.PROGRAM if is_own else None
    if name in ("Value", "Assertion", "NotImplemented", "Exception"):
        advice = (
            "Look at the check in the traceback's last line: compare the names, shapes and types "
            "that it expects with the engine's, and the tool's version with the one it asks for."
        )
        start = "The program's own check failed, and TensorRT reported no error"
        return worded("program-error", fault, start, parts, advice)
    if name in MISTAKES:
        advice = (
            "Look at the last call in the traceback. Check its arguments, and that the code was "
            "written for the installed versions."
        )
        start = "The program raised an exception, and TensorRT reported no error"
        return worded("program-error", fault, start, parts, advice)
    if "in-torch-module" in seen.before:
        advice = (
            "Check the shape, the type and the device of what it is given, and that the "
            "checkpoint and the code are of one release. See that it runs with no conversion."
        )
        start = "A PyTorch module failed, and TensorRT reported no error"
        return worded("program-error", Fault.PROGRAM, start, parts, advice)
    return None
