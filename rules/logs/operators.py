import re
from dataclasses import replace

from onnxdoc.kit import (
    Log,
    Reading,
    Role,
    Sighting,
    Signature,
    Versions,
    first_versions,
    lowered_operators,
    operators,
    stock_plugins,
)
from onnxdoc.kit.logs import Clue, Fault, Stage

from .._shared.operator_kinds import MAKERS, READERS
from ._advice import NEWEST_OPSET, mentions, nearby

_REGISTER = (
    "Before loading it, call trt.init_libnvinfer_plugins(logger, '') and load a custom plugin's "
    "library, with ctypes.CDLL, LD_PRELOAD or trtexec's --plugins. In C++, see that the linker "
    "does not drop it. If it is loaded, another release of it built the engine: build again."
)
_PRELOAD = "The file that LD_PRELOAD names was not loaded: correct that path. "
_HOLDERS = ("If", "Loop", "Scan")
_FIX = "No plugin is needed: 'onnxdoc fix' can express it in other operators."


def _stock(op: str, log: Log, is_loading: bool) -> Reading:
    plugins, target = stock_plugins()[op], log.target
    advice = "'onnxdoc fix' replaces it by standard operators."
    if log.has_version and op not in target.plugins:
        is_early = target in Versions(before=plugins[0].added)
        change = (
            f"came with {plugins[0].added}" if is_early else f"was removed in {plugins[-1].removed}"
        )
        why = f"it {change}"
        why = "it has no stock plugins" if target.is_rtx else why
        return Reading(
            f"{target.title} lacks the stock plugin {op}: {why}.", advice, id="missing-plugin"
        )
    added, removed = plugins[0].added, plugins[-1].removed
    # trtexec registers the stock plugins itself, and from 8.0 no error has this prefix.
    is_before_8 = mentions(log, "invalid_argument: getplugincreator")
    if (
        not log.has_version
        and (log.facts.tool == "trtexec" or is_before_8)
        and int(added.split(".")[0]) >= 8
    ):
        return Reading(
            f"The stock plugin {op}, which came with {added}, is not found.",
            f"This TensorRT is probably older than that. Use {added} or later, or export without "
            f"it; {advice}",
            id="missing-plugin",
        )
    span = f"{added} to before {removed}" if removed else f"{added} on"
    doubt = f" If it is still not found, this version lacks it: it exists from {span}; {advice}"
    return Reading(
        f"The stock plugin {op} is not found in this process.",
        "Call trt.init_libnvinfer_plugins(logger, '') before "
        f"{'loading the engine' if is_loading else 'parsing'}, "
        "or in a server preload its library (LD_PRELOAD); and check plugin_version and "
        f"plugin_namespace.{doubt * (not log.has_version)}",
        id="plugin-not-registered",
        fault=Fault.PROGRAM,
        rules=("missing-plugin", "plugin-namespace", "plugin-attribute"),
    )


def _named_elsewhere(seen: Sighting) -> str:
    """By the importer that failed, or on the next line."""
    importer = re.search(r"\(import(\w+)\)", seen.text)
    if importer and importer[1] in first_versions():
        return importer[1]
    node = re.search(r"While parsing node number \d+ \[(\w+)", "".join(seen.after[:1]))
    return node[1] if node and node[1] not in _HOLDERS else ""


def _registered_otherwise(op: str, seen: Sighting) -> Reading | None:
    """A verbose log lists each plugin as it is registered."""
    pattern = rf"Registered plugin creator - (\w*::{re.escape(op)} version \S+)"
    found = re.search(pattern, "\n".join(seen.earlier))
    if found is None:
        return None
    return Reading(
        f"The plugin is registered as {found[1]}, and is asked for in another namespace or version.",
        "Set plugin_namespace and plugin_version on the node, or change those of the creator.",
        id="plugin-namespace",
    )


def unregistered() -> Reading:
    return Reading(
        "The engine uses a plugin that is not registered in the process that loads it.",
        _REGISTER,
        id="plugin-not-registered",
        fault=Fault.PROGRAM,
        stage=Stage.LOAD,
    )


def missing_operator(seen: Sighting, log: Log) -> Reading:
    """The parser asks for a plugin whenever it has no importer, so the name tells what is wrong."""
    op, target = seen.fields.get("op", ""), log.target
    is_loading = (
        any(
            "deserializ" in s.text.lower()
            for s in log.sightings
            if s.signature.role is not Role.HARMLESS
        )
        and "node" not in seen.fields
    )
    is_loading = is_loading or seen.stage is Stage.LOAD
    title = target.title if log.has_version else "this TensorRT"
    # The parser names the node that holds a subgraph, and not the one inside.
    if op in _HOLDERS and "UNSUPPORTED_NODE" not in seen.text and op not in seen.text:
        op = ""
    op = op or _named_elsewhere(seen)
    if not op and is_loading:
        others = log.seen(seen.signature.id)
        is_named = any(each.fields.get("op") for each in others)
        return replace(unregistered(), role=Role.CONSEQUENCE if is_named else None)
    if not op:
        return Reading(
            "An operator has neither an importer nor a registered plugin; the log does not say "
            "which.",
            "'onnxdoc check' names it. For a custom plugin, such as mmdeploy's, build its library and "
            "load it first; for a stock one, call init_libnvinfer_plugins; a standard operator needs "
            "a later TensorRT, or 'onnxdoc fix'.",
            Role.CONSEQUENCE
            if any(each.fields.get("op") for each in log.seen(seen.signature.id, "no-importer"))
            else None,
            rules=("unsupported-operator", "missing-plugin", "third-party-plugin"),
        )
    if is_loading and (op not in stock_plugins() or operators.schema_of(op, NEWEST_OPSET)):
        return Reading(
            f"The engine uses the plugin {op}, which is not registered in the process that loads "
            "it.",
            _PRELOAD * mentions(log, "cannot be preloaded") + _REGISTER,
            id="plugin-not-registered",
            fault=Fault.PROGRAM,
        )
    if op in ("NonZero", "NonMaxSuppression", "Compress", "Unique"):
        first = first_versions().get(op)
        since = f" Classic TensorRT has it from {first}." if first else ""
        return Reading(
            f"{op} has a size that depends on data, and {title} cannot build it.{since}",
            "'onnxdoc fix' rewrites masks and pads an NMS; otherwise do this step outside the "
            "engine.",
            id="unpadded-nms" if op == "NonMaxSuppression" else "data-dependent-shape",
        )
    if op in MAKERS | READERS:
        message = f"The model uses sequences ({op}), which no TensorRT has."
        return Reading(message, "'onnxdoc fix' turns them into tensors.", id="sequence-operators")
    if op in first_versions() or operators.schema_of(op, NEWEST_OPSET):
        first = first_versions().get(op)
        # From 10 on, and only for its own plugins, the parser asks for a version above 1.
        is_plugin = bool(re.search(r"in the plugin registry|version: [2-9],", seen.text))
        is_plugin &= not target.is_rtx
        if first and (log.has_version or is_plugin) and op in target.operators:
            message = (
                f"The standard operator {op} runs as a plugin, and the stock plugins are not "
                "registered."
            )
            return Reading(
                message,
                "Call init_libnvinfer_plugins first.",
                id="plugin-not-registered",
                fault=Fault.PROGRAM,
            )
        when = "classic TensorRT has it" if target.is_rtx else f"it came with {first}"
        message = (
            f"{op} is a standard operator that {title} lacks; "
            f"{when if first else 'no version has it'}."
        )
        later = f" Or use {first} or later." if first and not target.is_rtx else ""
        return Reading(message, _FIX + later, id="unsupported-operator")
    if op.startswith(("TensorList", "TensorArray", "LookupTable", "HashTable", "ReadVariable")):
        return Reading(
            f"tf2onnx left TensorFlow's {op} as it was, and it is no part of ONNX.",
            "Convert at a later opset or with a later tf2onnx, or take that step out of the model.",
            id="unsupported-operator",
        )
    if op in ("ATen", "PythonOp") or op.startswith(("aten::", "prim::")):
        return Reading(
            f"PyTorch's exporter left an operation as {op}, which is no part of ONNX.",
            "Export without the ATen fallback, at a later opset, or replace that operation.",
            id="unsupported-operator",
        )
    if op in stock_plugins():
        return _stock(op, log, is_loading)
    if op == "ZipMap" or op in lowered_operators():
        return Reading(
            f"{op} is an operator of onnxruntime or of classical ML, which TensorRT lacks.",
            _FIX,
            id="unsupported-operator",
            rules=("unsupported-operator", "map-output"),
        )
    if op.startswith(("aten_", "_aten_", "prims_", "torch_nn_")) and (
        not log.has_version or target in Versions(before="9.0")
    ):
        message = f"{op} is a local function, which TensorRT parses only from 9.0."
        return Reading(message, "'onnxdoc fix' inlines it.", id="local-function")
    if registered := _registered_otherwise(op, seen):
        return registered
    if f"{op}_TRT" in stock_plugins():
        return Reading(
            f"No plugin is called {op}; the stock one is {op}_TRT.",
            "Give the node that name, or load the library of your own plugin.",
            id="third-party-plugin",
        )
    flag = "--staticPlugins" if target in Versions("8.6") else "--plugins"
    return Reading(
        f"{op} is no standard operator or stock plugin, and no plugin of that name is loaded.",
        "If it is a third-party plugin, load its library both to build and to run; trtexec takes "
        f"{flag}=LIBRARY. If it is loaded, see that the library itself registers that name "
        "(REGISTER_TENSORRT_PLUGIN). If the exporter made the operator up, export without it.",
        id="third-party-plugin",
    )


def _no_importer(seen: Sighting, log: Log) -> Reading:
    op = seen.fields["op"]
    if any(each.fields["op"] == op for each in log.seen("plugin-not-found") if "op" in each.fields):
        return Reading("", "", Role.CONTEXT)
    is_created = any(each.fields["op"] == op for each in log.seen("plugin-created"))
    causes = {each.signature.id for each in log.sightings if each.signature.role is Role.CAUSE}
    has_other_cause = causes - {"no-importer", "plugin-not-found", "unknown-error"}
    is_expected = op in log.target.plugins and not log.seen("plugin-not-found")
    is_incidental = has_other_cause and not operators.schema_of(op, NEWEST_OPSET)
    if is_created or log.passed or is_expected or is_incidental:
        message = f"'No importer registered' only says that {op} is imported as a plugin."
        return Reading(message, "Nothing need be done.", Role.HARMLESS)
    return missing_operator(seen, log)


SIGNATURES = [
    Signature(
        "no-importer",
        ("No importer registered for op: <op>", "No converter registered for op type: <op>"),
        by="op",
        read=_no_importer,
    ),
    Signature("plugin-created", ("Successfully created plugin: <op>",), role=Role.CONTEXT, by="op"),
    Signature(
        "plugin-not-found",
        (
            "getPluginCreator could not find plugin: <op>",
            "getPluginCreator could not find plugin <op>",
            "Cannot find plugin: <op>,",
            "No plugin registered for op: <op>",
            "Plugin not found, are the plugin name",
            "IPluginCreator not found in Plugin Registry",
            "Cannot deserialize plugin",
            "<op> plugin creator version <> was not found in plugin registry",
            "failed to load <op> plugin",
            "plugin was not found in the plugin registry",
            "and operator: <op> (<>): UNSUPPORTED_NODE: false",
            "UNSUPPORTED_NODE: false",
            "Assertion failed: creator",
            "[8] false",
        ),
        by="op",
        read=missing_operator,
        when=lambda line: (
            not re.search(r"(?i)load (?:\S{0,40}gst\w* plugin|'\S+' version|lib\w+\.so)", line)
        ),
    ),
    Signature(
        "local-function",
        ("Output name is not unique", "Failed to sort the model topologically"),
        "The parser cannot order the graph: two nodes write the same name, or there is a cycle. "
        "Empty optional outputs of fused operators, local functions and edits by hand do this.",
        "After an edit, give each output its own name. Or start from the unoptimized export; "
        "'onnxdoc fix' decomposes fused operators and inlines "
        "functions.",
        rules=("unsupported-operator",),
    ),
]

LOG_CLUES = [
    Clue(
        "third-party-plugin plugin-not-registered",
        r"plugin:? \w+[^\x00-\x7f]",
        "The stray characters are a namespace that the plugin's clone() does not copy: correct "
        "that or use a later plugin library, and build again.",
    ),
    nearby(
        "third-party-plugin plugin-not-registered",
        r"NvDsInfer|Trying to create engine from model files",
        "In DeepStream, compile its library and name that .so file in LD_PRELOAD.",
    ),
]
