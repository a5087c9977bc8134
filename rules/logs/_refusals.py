"""Reads an unlisted parameter check from the call that failed it."""

import re

from onnxdoc.kit import Reading
from onnxdoc.kit.logs import ErrorParts, Fault, Stage

from ._advice import ENV, REDUCE, worded

_SETTINGS = re.compile(
    r"builderconfig|optimizationprofile|config\.|builderflag|profile", re.IGNORECASE
)
OF_THE_NETWORK = re.compile(
    r"layer|tensor|node|weights|network|dimension|shape|input types", re.IGNORECASE
)


def refused_call(parts: ErrorParts, stage: Stage | None, is_at_node: bool) -> Reading:
    name = parts.call or parts.function.rpartition("::")[2] or "a call"
    place = f"{parts.call} {parts.source} {parts.function}"
    if not is_at_node and re.match(r"add[A-Z]", name.rpartition("::")[2]) and "Profile" not in name:
        advice = (
            "If the program writes the network layer by layer, its weights file is probably for "
            "another size, version or class count of the model. If a parser made the call, "
            "'onnxdoc check' names the node."
        )
        return worded("layer-refused", None, f"TensorRT refuses a layer in {name}", parts, advice)
    if "plugin" in place.lower() and not is_at_node:
        advice = (
            "Compile the plugin against this TensorRT, and check its name, version and namespace "
            "and how its library is loaded."
        )
        return worded("plugin-failed", Fault.PROGRAM, f"TensorRT refuses {name}", parts, advice)
    if is_at_node or parts.layer or stage is Stage.PARSE:
        return refused_model(parts)
    if stage in (Stage.RUN, Stage.LOAD, Stage.EXIT):
        advice = (
            "Correct the call in the program: take names, shapes and types from the engine, and "
            "set every input's shape and every buffer before it runs. The model is not at fault."
        )
        return worded("api-misuse", Fault.PROGRAM, f"TensorRT refuses {name}", parts, advice)
    if re.fullmatch(r"\(?\w+\)? != nullptr", parts.condition):
        advice = (
            "An earlier call failed and its result was not checked; or the program was compiled "
            f"against the headers of another release than the library that it loads. {ENV}"
        )
        return worded("api-misuse", Fault.PROGRAM, f"{name} was given a null", parts, advice)
    if _SETTINGS.search(f"{place} {parts.condition}") or not OF_THE_NETWORK.search(parts.reason):
        advice = "Change or drop the builder's flag, profile or option that the message names."
        start = f"TensorRT refuses the settings in {name}"
        return worded("builder-setting", Fault.CONFIG, start, parts, advice)
    return refused_model(parts)


def refused_model(parts: ErrorParts) -> Reading:
    advice = f"Change that part of the model, or try a later TensorRT. {REDUCE}"
    return worded("model-refused", Fault.MODEL, "TensorRT refuses the model", parts, advice)
