"""Reads an unlisted error of TensorRT's own from its code, its class and its source file."""

import re
from dataclasses import replace

from onnxdoc.kit import Log, Reading, Sighting
from onnxdoc.kit.logs import ErrorParts, Fault, Stage

from ._advice import ENV, REBUILD, REDUCE, TRY_TRTEXEC, by_words, without_names, worded
from ._refusals import OF_THE_NETWORK, engine_refused, plugin_refused, refused_call, refused_model
from ._tactics import no_implementation
from ._tools import converter_refused
from ._topics import TOPICS
from .cuda import at_teardown
from .input_shapes import shapes_at_run_time
from .operators import unregistered

_GPU_LIBRARIES = re.compile(r"cuda|cudnn|cublas|cask|cutensor|myelin|nvrtc", re.IGNORECASE)
_NAMES_LIBRARY = re.compile(r"cuda|cudnn|cublas|nvrtc", re.IGNORECASE)
_OWN_CHECK = re.compile(
    r"what\(\): Assertion|INTERNAL[ _]ERROR: Assertion|DCHECK\(|myelin::|/myelin/|MyelinCheck|Assertion Error in"
    r"|^nvinfer1::[^/]{1,300}: Assertion|\[F\] \[TRT\] Assertion"
)
_OF_A_STATUS = re.compile(r"CU(?:BLAS|DNN)_STATUS|cudaSuccess|CUDA_SUCCESS")
# A wrong model or profile fails these checks as often as a defect does.
_OF_WHAT_IT_WAS_GIVEN = re.compile(r"shapes?analyzer|dims|dynamic shape|formats", re.IGNORECASE)
_A_LIMIT = re.compile(r"does not support|not supported|only supports?\b", re.IGNORECASE)
_A_MAXIMUM = re.compile(r"(?<=<= )k?MAX_(?!DIMS|TENSOR|BATCH|NAME)[A-Z_]+")
_PARSER_CHECK = re.compile(r"\s*(?:\[[4-8]\] )?Assertion failed")
_MARKED = re.compile(r"\[(?:TRT|TensorRT)\]")
# The way round a defect, by the part of TensorRT that reports it.
_AREAS = {
    r"qdq|quantiz|int8|scale": "It arose in the code for INT8: leave that layer unquantized.",
    r"refit": "It arose in the code for refitting: build with one profile, or without that flag.",
    r"byhandle|tactic": "It concerns a chosen kernel: first delete any timing cache.",
    r"\bdds|data.?dependent|nonzero|\bnms": (
        "It concerns a size that depends on data: cut the model before its NMS or mask."
    ),
    r"loop|recurrence|conditional|\bscope": (
        "It concerns control flow: remove or unroll the If or the Loop."
    ),
    r"shape|symbolic|extent|volume|dims": (
        "It arose as sizes were worked out: check that min, opt and max all suit the model."
    ),
    r"format|region|stride": "It concerns memory layouts: drop any I/O formats, and mark fewer outputs.",
    r"myelin|foreign|fus(?:e|ion)|pointwise": (
        "It arose in a fused region: a lower optimization level, or an output marked inside "
        "it, may avoid it."
    ),
}
DOING = {
    Stage.START: " at start-up",
    Stage.PARSE: " while the model was parsed",
    Stage.BUILD: " while the engine was built",
    Stage.CALIBRATE: " during INT8 calibration",
    Stage.LOAD: " while the engine was loaded",
    Stage.RUN: " while the engine ran",
    Stage.EXIT: " while the program shut down",
}


def _gpu_failure(parts: ErrorParts, stage: Stage | None, during: str, is_cut: bool) -> Reading:
    start = f"{parts.kind} failed{during}"
    if stage is Stage.EXIT:
        return at_teardown()
    is_of_library = (
        parts.kind.lower().startswith(("cudnn", "cublas")) or "initiali" in parts.function
    )
    if stage is Stage.RUN and not is_of_library:
        advice = (
            "Most often a buffer is too small, missing or not on the GPU; next, the engine is used "
            f"under another CUDA context or thread than its own. {TRY_TRTEXEC}"
        )
        return worded("gpu-call-failed", Fault.PROGRAM, start, parts, advice)
    if is_cut:
        advice = "The line is cut short: give the whole of it, with the lines before it."
        return worded("gpu-call-failed", None, start, parts, advice)
    if (
        parts.kind == "Myelin"
        and stage not in (Stage.LOAD, Stage.RUN)
        and not _NAMES_LIBRARY.search(parts.reason)
    ):
        return refused_model(parts) if _A_LIMIT.search(parts.reason) else _defect(parts, during)
    if stage in (None, Stage.RUN) and not re.search("version|initiali", parts.reason):
        advice = (
            "If the engine was running, check the buffers, and that it runs in the thread and "
            f"the CUDA context that made it. {TRY_TRTEXEC} If not, or if it was being built, "
            "the CUDA libraries may not fit this TensorRT or the GPU, or memory is short."
        )
        return worded("gpu-call-failed", None, start, parts, advice)
    advice = (
        "Most often the CUDA libraries do not fit this TensorRT, the driver or the GPU; next, "
        f"memory is short; else try a later TensorRT. {ENV}"
    )
    return worded("gpu-call-failed", Fault.MACHINE, start, parts, advice)


def _defect(parts: ErrorParts, during: str) -> Reading:
    words = f"{parts.source.rpartition('/')[2]} {parts.function} {parts.reason}"
    start, area = f"An internal check of TensorRT failed{during}", by_words(_AREAS, words)
    if _OF_A_STATUS.search(parts.reason):
        advice = (
            "A CUDA library returned an error. See that its version fits this TensorRT, that it "
            f"has its patches, and that memory is not short. {ENV}"
        )
        return worded("gpu-call-failed", Fault.MACHINE, start, parts, advice)
    if "timingcache" in words.lower():
        advice = (
            "Delete the timing cache, which may be damaged or from another GPU or release. If it "
            "fails with none, try a later release."
        )
        return worded("internal-error", None, start, parts, advice)
    if "myelin" in parts.source:
        area = by_words(_AREAS, "myelin")
    elif _OF_WHAT_IT_WAS_GIVEN.search(words):
        advice = (
            f"{area}If the model runs in onnxruntime at those shapes and types, this is a limit or "
            f"a defect of TensorRT: try a later release, static shapes or folded constants. {REDUCE}"
        )
        return worded("internal-error", None, start, parts, advice)
    advice = (
        f"This is probably a defect of TensorRT that the model sets off. {area}Try a later release, FP32, "
        f"static shapes or folded constants. {REDUCE} If a small stock model fails too, libraries "
        "of different releases are mixed."
    )
    return worded("internal-error", Fault.TENSORRT, start, parts, advice)


def _by_torch2trt(seen: Sighting) -> bool:
    return any("torch2trt/converters" in line for line in (*seen.earlier, *seen.after))


def from_tensorrt(
    parts: ErrorParts, seen: Sighting, log: Log, stage: Stage | None
) -> Reading | None:
    during, is_at_node = DOING.get(stage, "") if stage else "", "op" in seen.fields
    kind, place = parts.kind.lower(), f"{parts.source} {parts.function}".lower()
    is_check = "Parameter check failed" in seen.text or kind == "api usage error" or parts.code == 3
    is_assertion = (
        "what(): Assertion" in seen.text
        or parts.code in (1, 2)
        or kind == "assertion"
        or (kind == "internal error" and "(Assertion" in seen.text)
        or "INTERNAL ERROR" in seen.text
    )
    is_of_gpu = bool(_GPU_LIBRARIES.match(kind))
    if (kind.startswith("seriali") and "plugin" in place) or "pluginv2runner.cpp load" in place:
        return unregistered()
    if (
        kind == "serialization"
        or "archive" in place
        or (stage is Stage.LOAD and is_assertion and not is_of_gpu)
    ):
        advice = (
            f"Usually it is damaged, or another TensorRT version or platform built it. {REBUILD} If "
            "this one has just built it, look at its plugins, or try a later release."
        )
        return worded("engine-unreadable", Fault.ENGINE, "The engine cannot be read", parts, advice)
    if is_of_gpu:
        is_cut = kind != "myelin" and seen.text.count("(") > seen.text.count(")")
        return _gpu_failure(parts, stage, during, is_cut)
    if stage is Stage.START and parts.code is not None:
        if "plugin" in parts.reason.lower():
            return plugin_refused("a library of plugins", parts)
        advice = f"No model was read yet, so the installation is at fault. {ENV}"
        return worded("start-failed", Fault.MACHINE, "TensorRT cannot start", parts, advice)
    # A stock plugin gives its source file on the line after its check.
    if "Assertion" in seen.text and re.search(
        r"/plugin/\w+/", " ".join([seen.text, *seen.after[:1]])
    ):
        advice = (
            "It takes only certain shapes and attributes: meet that condition, replace it by standard "
            "operators, or use a later TensorRT."
        )
        return worded("plugin-failed", None, f"A plugin's own check failed{during}", parts, advice)
    if (
        "plugin" in place
        and "import" not in place
        and (is_assertion or parts.condition or kind == "misc")
    ):
        advice = (
            "Check the shapes, types and attributes that the plugin is given, and that it was "
            "compiled for this TensorRT and GPU. Its initialize and enqueue must return 0."
        )
        if "status" not in parts.reason.lower() and "runner" in place:
            advice = (
                "The check is TensorRT's own, so it may be a defect: try a later release, or that "
                f"plugin in FP16 or FP32. {advice}"
            )
        return worded("plugin-failed", None, f"A plugin failed{during}", parts, advice)
    if is_check and "torch_tensorrt" in seen.text and "::add" in f"::{parts.call}{parts.function}":
        return converter_refused(parts)
    if is_check and _by_torch2trt(seen):
        advice = (
            "Most often an operation works on the batch axis, which torch2trt hides. Avoid that, "
            "update torch2trt, pass use_onnx=True, or export to ONNX."
        )
        start = "TensorRT refuses a layer that torch2trt wrote"
        return worded("torch-conversion", Fault.MODEL, start, parts, advice)
    if limit := _A_MAXIMUM.search(parts.condition):
        advice = (
            "Lower that number or split the operation, in the model or its export; a later TensorRT "
            "may allow more. 'onnxdoc check' knows the limits."
        )
        start = f"A layer is outside TensorRT's limit {limit[0]}"
        return worded("model-refused", Fault.MODEL, start, parts, advice)
    if is_check:
        return refused_call(parts, stage, is_at_node)
    has_cache = "calibration-cache-read" in seen.before and "Unexpected exception" in seen.text
    if (stage is Stage.CALIBRATE or has_cache) and (is_assertion or parts.code):
        advice = next(each.help for each in TOPICS if each.id == "calibration-failed")
        return worded("calibration-failed", None, "INT8 calibration failed", parts, advice)
    if stage is Stage.RUN and (parts.code == 7 or kind == "shape error"):
        return shapes_at_run_time(parts.reason)
    if stage is Stage.RUN and (is_assertion or parts.code):
        advice = f"Check the input shapes and the buffers that the program gives it. {TRY_TRTEXEC}"
        return worded("run-failed", None, "The engine failed as it ran", parts, advice)
    if parts.code == 10 and parts.reason.startswith("Could not find"):  # cut short
        reading = no_implementation(seen, log)
        return replace(reading, id=reading.id or "no-implementation")
    if _A_LIMIT.search(parts.reason) and (
        parts.code or _PARSER_CHECK.match(seen.text) or "Myelin Error" in seen.text
    ):
        return refused_model(parts)
    if parts.reason.strip() == "Unexpected exception":
        advice = (
            "It gives no reason; --verbose shows what it was doing. Try without the program's "
            "calibrator and plugins, and create the CUDA context before the builder. If trtexec "
            "fails too, try a later release."
        )
        return worded(
            "internal-error", None, f"TensorRT caught an exception{during}", parts, advice
        )
    is_own = bool(_OWN_CHECK.search(seen.text))
    is_assertion = is_assertion or is_own or (stage is Stage.BUILD and bool(parts.condition))
    if is_assertion and not parts.layer and (stage or parts.code or is_own or kind):
        return _defect(parts, during)
    if "INVALID_ARGUMENT: " in seen.text and not is_at_node and not parts.layer:
        advice = (
            "Check the names, shapes and values that the program passes against the engine's own."
        )
        if "deserializ" in parts.reason.lower():
            return engine_refused(parts)
        return worded("api-misuse", Fault.PROGRAM, "TensorRT refuses an argument", parts, advice)
    if parts.exception and not parts.code and "torch" in parts.exception:
        return None
    is_of_network = (parts.code or _MARKED.search(seen.text)) and OF_THE_NETWORK.search(
        without_names(parts.reason)
    )
    is_of_parser = "nbDims" in parts.reason or _PARSER_CHECK.match(seen.text)
    if is_at_node or is_of_network or is_of_parser or "_" in kind or (parts.layer and seen.errors):
        return refused_model(parts)
    return None
