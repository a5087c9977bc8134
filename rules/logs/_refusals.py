"""Reads an unlisted parameter check from the call that failed it."""

import re

from onnxdoc.kit import Reading
from onnxdoc.kit.logs import ErrorParts, Fault, Stage

from ._advice import ENV, REBUILD, REDUCE, by_words, without_names, worded
from ._topics import TOPICS

_SETTINGS = re.compile(
    r"builderconfig|optimizationprofile|config\.|builderflag|profile", re.IGNORECASE
)
OF_THE_NETWORK = re.compile(
    r"layer|tensor(?!rt)|node|weights|network|dimension|shape|input types", re.IGNORECASE
)


# A name may hold any word, as PluginV2DynamicExt and /head/pad do.
_NAMES = re.compile(r"\[[A-Z]\w{0,40}\]|(?<!\S)/\S{1,300}")
# What a call needs, by its name.
_NEEDS = {
    r"set(?:input)?shapebinding|setshapevalues": (
        "That call is only for an input that holds sizes; any other takes set_input_shape."
    ),
    r"setbindingdimensions|setinputshape": (
        "Give the input's full shape, within the profile and equal to the engine's on each "
        "fixed axis."
    ),
    r"tensoraddress|outputallocator": "Give a device pointer under a name that get_tensor_name lists.",
    r"getbinding|getprofile|gettensor|getiotensor": (
        "Ask only for an index or a name that the engine has, and for the profile only of an input."
    ),
    r"optimizationprofile(?:async|internal)?$": (
        "Each context needs a profile of its own, counted from 0, and each profile must cover "
        "every dynamic input."
    ),
    r"devicememory": "Give an aligned buffer of the engine's device_memory_size.",
    r"memorypool": "Give the size in bytes; the DLA's pools must be powers of two.",
    r"setdimensions": "Give every axis, with no -1, and with min <= opt <= max.",
    r"dynamicrange": "Give a finite range that is not empty.",
    r"weightstreaming": "The engine must be built strongly typed and with weight streaming.",
    r"setflag|setpreview|tacticsource": (
        "This release may not have that value: use headers and bindings of the library's own "
        "version."
    ),
}
# The way round a limit, by the words of its message.
_WAYS_ROUND = {
    r"batch_dim|implicit batch|batch (?:dim|axis)": (
        "It works on the batch axis, so create the network with an explicit batch, from "
        "TensorRT 7 on."
    ),
    r"loop body|within a loop": "Move that operation out of the loop, or unroll the loop.",
    r"data.dependent": (
        "A size there depends on data: pad it to a fixed size, or cut the model before that node."
    ),
    r"an? initializer|be initializers|kernel_tensor|\b(?:be|a) constant|time constant|is_weights": (
        "It needs a constant there, and the graph computes one: fold the constants, with static "
        "shapes if the value follows a size."
    ),
    r"dynamic": "Give that tensor a static shape.",
    r"::k(?:bool|int32)\b|isbool|validunarytype|elementwisecheck": (
        "It does not take that type there: cast its operands to float32."
    ),
    r"dtype|\b(?:types?|u?int\d+|bool|double|float|half)\b": "Cast its operands to float32 or INT32.",
    r"output_padding": (
        "Fold output_padding into the pads, as 'onnxdoc fix' does, or export without it."
    ),
    r"branches": "Make both branches return the same outputs, or build each as its own engine.",
    r"pad": "Write the padding as constant pads on the last two axes, and a negative one as a Slice.",
    r"resize|upsample|interpolat": (
        "Resize only the height and the width, by constant scales, in nearest or linear mode."
    ),
    r"nbdims|\brank\b|number of dim|\b\dD\b": "Check the rank of its inputs, and add or merge axes around it.",
    r"shape|volume|dimension": (
        "Check the input shapes and the profile against the sizes that the model was exported for."
    ),
    r"tensors(?:\(\))?(?:\.|->)count": (
        "A name in the graph is undefined or used twice: export again, or clean up after an edit."
    ),
    r"weights has count|weights count|number of \w+ weights": (
        "Its weights do not fit the layer's sizes. Check the sizes that reach it and, in a network that is "
        "written layer by layer, that the code and the weights file are for one model."
    ),
}


def plugin_refused(what: str, parts: ErrorParts) -> Reading:
    advice = (
        "Compile the plugin against this TensorRT, and check its name, version and namespace "
        "and how its library is loaded."
    )
    return worded("plugin-failed", Fault.PROGRAM, f"TensorRT refuses {what}", parts, advice)


def engine_refused(parts: ErrorParts) -> Reading:
    advice = (
        "Check that the file is there, is not empty and is read whole, in binary mode. If "
        f"'trtexec --loadEngine' refuses it too, it is damaged or from elsewhere. {REBUILD}"
    )
    return worded("engine-unreadable", None, "TensorRT refuses to load the engine", parts, advice)


def refused_call(parts: ErrorParts, stage: Stage | None, is_at_node: bool) -> Reading:
    name = parts.call or parts.function.rpartition("::")[2] or "a call"
    place = f"{parts.call} {parts.source} {parts.function}"
    is_adding = re.match(r"add[A-Z]", name.rpartition("::")[2]) and "Profile" not in name
    if not is_at_node and is_adding and re.fullmatch(r"\w+ >=? [01]", parts.condition):
        advice = (
            "Give a positive number there. A dynamic size is -1; and in a network that is written "
            "layer by layer, 0 may come from weights that its file lacks."
        )
        start = f"{name} was given a size that is not positive"
        return worded("layer-refused", None, start, parts, advice)
    if not is_at_node and (is_adding or re.search(r"Layer::set(?!Precision|OutputType)", place)):
        advice = (
            "Check that parsing and the calls before it succeeded. If the program writes the "
            "network layer by layer, its weights file is probably for "
            "another size, version or class count of the model. If a parser made the call, "
            "'onnxdoc check' names the node."
        )
        return worded("layer-refused", None, f"TensorRT refuses a layer in {name}", parts, advice)
    if "refit" in place.lower():
        advice = next(each.help for each in TOPICS if each.id == "refit-refused")
        return worded("refit-refused", Fault.CONFIG, f"TensorRT refuses {name}", parts, advice)
    needs = by_words(_NEEDS, name)
    if "plugin" in place.lower() and not is_at_node:
        return plugin_refused(name, parts)
    if "deserializ" in place.lower():
        return engine_refused(parts)
    if is_at_node or parts.layer or stage is Stage.PARSE:
        return refused_model(parts)
    if stage in (Stage.RUN, Stage.LOAD, Stage.EXIT):
        advice = (
            f"{needs}Correct the call in the program: take names, shapes and types from the engine, and "
            "set every input's shape and every buffer before it runs. The model is not at fault."
        )
        return worded("api-misuse", Fault.PROGRAM, f"TensorRT refuses {name}", parts, advice)
    if re.fullmatch(r"\(?\w+\)? != nullptr", parts.condition):
        advice = (
            "An earlier call failed and its result was not checked; or the program was compiled "
            f"against the headers of another release than the library that it loads. {ENV}"
        )
        return worded("api-misuse", Fault.PROGRAM, f"{name} was given a null", parts, advice)
    if _SETTINGS.search(f"{place} {parts.condition}"):
        advice = (
            f"{needs}Change or drop the builder's flag, profile or option that the message names."
        )
        start = f"TensorRT refuses the settings in {name}"
        return worded("builder-setting", Fault.CONFIG, start, parts, advice)
    if OF_THE_NETWORK.search(without_names(parts.reason)):
        return refused_model(parts)
    advice = (
        f"{needs}Check what the program passes against that condition, and drop any option that "
        "it names. If trtexec fails in the same way with no options, the model or the machine "
        "is the cause."
    )
    return worded("api-misuse", None, f"TensorRT refuses {name}", parts, advice)


def refused_model(parts: ErrorParts) -> Reading:
    way = by_words(_WAYS_ROUND, _NAMES.sub("", parts.reason.removeprefix(parts.layer)))
    first = (
        f"{way}A later TensorRT may take it as it is."
        if way
        else "Fold the constants, try a later TensorRT, or change that part of the model."
    )
    advice = f"{first} {REDUCE}"
    return worded("model-refused", Fault.MODEL, "TensorRT refuses the model", parts, advice)
