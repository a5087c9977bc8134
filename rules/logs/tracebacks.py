"""Whose code a traceback passes through, and what an object that is None stands for."""

import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature
from onnxdoc.kit.logs import Fault, Stage, gist

from . import packages
from ._advice import as_listed, lines_before
from ._closings import closing

_OF_AN_ENGINE = re.compile(
    r"attribute '(?:create_exec|num_(?:bind|io|opt)|get_(?:binding|tensor)|max_batch)"
)
_IN_A_LOADER = re.compile(r"line \d+, ?in ?_?(?:load|deserializ)")
_IN_A_BUILDER = re.compile(r"line \d+, in _?(?:build|convert|export|onnx_?(?:2|to))")
_IMAGE = re.compile(r"\b(?:im|img\w*|image\w*|frame)\b")


def _is_not_namesake(line: str) -> bool:
    return not re.search(r"modelopt[/\\]torch[/\\]export", line)


def _frames(id: str, *places: str) -> Signature:
    places += tuple(each.replace("/", "\\") for each in places if "/" in each)
    # As Python prints a frame, and as old and new Jupyter do.
    forms = ('File "<>{}', "{}<>.py in <>", "File <>{}<>.py:<>, in <>")
    phrases = [form.format(each) for form in forms for each in places]
    return Signature(id, phrases, role=Role.CONTEXT, is_general=True, when=_is_not_namesake)


def _no_engine(seen: Sighting, log: Log) -> Reading:
    loading = closing("engine-not-loaded")
    frames = " ".join(lines_before(seen))
    if seen.stage is Stage.LOAD or _IN_A_LOADER.search(frames):
        return loading
    is_built = "in-torch2trt" in seen.before or _IN_A_BUILDER.search(frames)
    if is_built or seen.stage in (Stage.PARSE, Stage.BUILD):
        return closing("no-engine")
    built = "If the program builds it instead, that failed: print the parser's errors."
    return replace(
        loading,
        message="The program has no engine: loading it, or building it, returned None.",
        help=f"{loading.help} {built}",
    )


def _none(seen: Sighting, log: Log) -> Reading:
    # The error and the statement that raised it, which Python may have underlined.
    shown = [text for number, text in seen.context if number <= seen.lines[0] and text.strip("^~ ")]
    code = " ".join(shown[-2:])
    code = re.sub(r'File "[^"]*".{0,20}, in \S+', "", code).lower()
    if re.search("creator|create_plugin", code):
        return Reading(
            "The plugin registry has no creator of the name and the version that the program asks "
            "for.",
            "Call trt.init_libnvinfer_plugins(logger, '') and load the plugin's library with "
            "ctypes.CDLL first; plugin_creator_list shows what is registered.",
            id="plugin-not-registered",
            fault=Fault.PROGRAM,
        )
    if _OF_AN_ENGINE.search(seen.text) or ("engine" in code and "context." not in code):
        return _no_engine(seen, log)
    if "network.get_" in code:
        return closing("no-layer")
    for word in ("context", "layer"):
        if word in code:
            return closing(f"no-{word}")
    if re.search(r"attribute '(?:in|out)puts'", seen.text):
        return Reading(
            "The script looks for a node that the ONNX graph does not have.",
            "Export the model with the very releases and options that the script's README names, "
            "or change the node names that it searches for.",
            id="graph-tool-failed",
            fault=Fault.MODEL,
        )
    if "torch.version.cuda" in code:
        return as_listed("cpu-only-package", packages.SIGNATURES)
    if _IMAGE.search(code):
        return Reading(
            "No image was read, as OpenCV returns None for a bad path or camera.",
            "Check the path, the working folder and the camera. The engine is not at fault.",
            id="no-image",
            fault=Fault.CONFIG,
        )
    return Reading(
        f"An earlier call returned None, and the program went on: {gist(seen.text)}.",
        "Find the call that made this object. If it is TensorRT's, which returns None when it "
        "cannot parse, build or load, read what the logger printed then.",
        is_general=True,
    )


SIGNATURES = [
    _frames(
        "in-exporter",
        "torch/onnx/",
        "/tf2onnx/",
        "/paddle2onnx/",
        "torch/export/",
    ),
    _frames(
        "in-torch-converter",
        "torch_tensorrt",
        "torch2trt/converters",
        "trtorch/",
        "torch2trt_dynamic/",
    ),
    _frames("in-postprocessing", "postprocess", "post_process", "non_max_suppression"),
    _frames("in-torch2trt", "torch2trt/torch2trt"),
    _frames("in-checkpoint", "torch/serialization"),
    _frames(
        "in-onnx-tool",
        "onnx/checker",
        "onnx/shape_inference",
        "/onnxsim/",
        "/onnxslim/",
        "/onnx_graphsurgeon/",
    ),
    _frames("in-uff", "uff/converters/", "uff/model/"),
    _frames("in-tensorflow-converter", "compiler/tensorrt/", "contrib/tensorrt/"),
    _frames(
        "in-download",
        "urllib/request",
        "/urllib3/",
        "requests/adapters",
        "huggingface_hub/file_download",
    ),
    _frames("in-torch-module", "torch/nn/modules/"),
    # An object that failed to start lacks what its __del__ frees.
    Signature("in-destructor", ("Exception ignored in<>__del__",), role=Role.CONTEXT),
    Signature(
        "none-result",
        (
            "'NoneType' object has no attribute",
            "'NoneType' object is not iterable",
            "'NoneType' object is not subscriptable",
            "object of type 'NoneType' has no len",
        ),
        role=Role.CONSEQUENCE,
        read=_none,
    ),
]
