"""Reads an assert() of the program's own, from the words of its condition and its function."""

import re
from dataclasses import replace

from onnxdoc.kit import Reading, Sighting
from onnxdoc.kit.logs import ErrorParts, Fault, gist

from . import engines, settings
from ._advice import as_listed, lines_before, worded
from ._closings import closing
from ._remedies import demand
from ._tools import parser_unfit

# As glibc and as Microsoft's runtime print it.
_ASSERT = re.compile(
    r"(?:^|: )Assertion '(?P<gnu>.{1,300}?)(?:' failed|$)|Assertion failed: (?P<windows>.{1,300}), file "
)
_NOT_NULL = re.compile(
    r"\(?\*?(?:\w+(?:->|\.))?(\w+)(?:\.get\(\))?\)?(?: != (?:nullptr|NULL))?(?: && \".*)?"
)
_OF_A_FILE = re.compile(r"exists|is_open|\.good\(|access\(|^!?\w*file\b", re.IGNORECASE)
_NOT_OPENED = re.compile(
    r"(?:unable to|failed to|can ?not|could not) (?:open|read|find) .*[/\\]", re.IGNORECASE
)
_OF_THE_INTERFACE = re.compile(r"binding|iotensors|(?:in|out)put_?index|gettensor", re.IGNORECASE)
_OF_WEIGHTS = re.compile(r"weight", re.IGNORECASE)
_WRITES_LAYERS = re.compile(r"INetworkDefinition|IBuilder\b|Layer ?\*")
_OF_TENSORRT = re.compile(r"\.\./(?:builder|rtSafe|rtExt)/|cudnnBuilder|/myelin/|myelin::|/gpgpu/")
_SAYS_WHY = re.compile(r'(?:0|false) && "(.+?)(?:\\n)?"')
_MADE = {
    "context": "no-context",
    "runtime|builder|network|config": "start-failed",
    "parser": "parse-failed",
    "engine|plan|serialized|modelstream": "no-engine",
}


def _of_plugin(parts: ErrorParts) -> Reading:
    advice = (
        "Compare the shapes, types and attributes that it is given with that line of its source. If "
        "that line checks a kernel's status, compile it for this GPU; if it was being loaded, "
        "rebuild the engine with this version of it. For one of NVIDIA's, try a later release."
    )
    return worded("plugin-failed", None, "A plugin's own check failed", parts, advice)


def _gave_up(parts: ErrorParts, seen: Sighting) -> Reading | None:
    """Such an assert only stops the program, which has said why on the line before."""
    said = lines_before(seen)[-1:]
    if not said:
        return None
    if re.search(r"^read \S+ error", said[0]):
        return replace(as_listed("engine-missing", engines.SIGNATURES), role=None)
    if not _NOT_OPENED.search(said[0]):
        step = demand(gist(said[0])) or "Act on the lines before the assertion."
        advice = f"{step} That line of its source shows what it tested."
        start = "The program stopped itself, after printing"
        return worded("program-error", None, start, replace(parts, reason=gist(said[0])), advice)
    advice = "Put that file there, or correct its path, the working folder and the mounts."
    start = "The program stopped as it cannot open a file"
    return worded("bad-path", Fault.CONFIG, start, replace(parts, reason=gist(said[0])), advice)


def from_assertion(parts: ErrorParts, seen: Sighting) -> Reading | None:
    if "#assertion" in seen.text:  # as TensorRT's own plugins print it
        return _of_plugin(parts)
    found = _ASSERT.search(seen.text)
    if not found:
        return None
    condition, place = found["gnu"] or found["windows"], seen.text[: found.start()]
    is_constant = condition in ("0", "false")
    if is_constant and (reading := _gave_up(parts, seen)):
        return reading
    if _OF_TENSORRT.search(place):
        return None
    if said := _SAYS_WHY.fullmatch(condition):
        advice = "Act on those words, or read that line of its source."
        return worded(
            "program-error",
            None,
            "The program stopped itself",
            replace(parts, reason=said[1]),
            advice,
        )
    if pointer := None if is_constant else _NOT_NULL.fullmatch(condition):
        id = next((id for names, id in _MADE.items() if re.search(names, pointer[1].lower())), None)
        if id:
            is_loading = id == "no-engine" and re.search("deserializ|load", place, re.IGNORECASE)
            return closing("engine-not-loaded" if is_loading else id)
    if re.search(r"(?i)batch.?size <=? \w*batch", condition):
        advice = "Raise the batch size in the program's settings and build the engine again, or send less."
        start = "The batch is larger than the engine's"
        return worded("batch-too-large", Fault.CONFIG, start, parts, advice)
    if _OF_A_FILE.search(condition):
        advice = "Check the path that the function is given, the working folder and the mounts."
        return worded("bad-path", Fault.CONFIG, "The program cannot open a file", parts, advice)
    if "inferDims" in condition or "NvDsInferParse" in place:
        return parser_unfit(parts)
    if _OF_THE_INTERFACE.search(condition):
        advice = (
            "Compare their number, names and types with the code's. Export or build the engine "
            "with that project's own tool; each further profile repeats the bindings."
        )
        start = "The engine's inputs and outputs are not those that the program expects"
        return worded("unexpected-outputs", Fault.PROGRAM, start, parts, advice)
    is_layer = pointer and (_WRITES_LAYERS.search(place) or re.search(r"[a-z]_?\d+$", pointer[1]))
    if is_layer or _OF_WEIGHTS.search(condition):
        return as_listed("weights-missing", settings.SIGNATURES)
    if re.search(r"plugin|::(?:enqueue|configure\w*|getOutput\w+)\(", seen.text, re.IGNORECASE):
        return _of_plugin(parts)
    if found["gnu"] and place.startswith("nvinfer1::"):
        return None
    advice = (
        "Look at that line of its source, and compare the sizes, the class count and the settings "
        "that it expects with the model's. Use the release of the program that goes with the model."
    )
    return worded("program-error", None, "The program's own check failed", parts, advice)
