"""The keys that tell nvinfer how to build the engine."""

import re

from onnxdoc.kit import Context, Findings, Nvinfer, Severity, Versions, listing, suggestion

from ._nvinfer import BUILDER, FROM_9_1, IMAGE, NvinferRule, example

_CACHE = "TRT-%d-EntropyCalibration2\nx: 3c010204\ny: 3c010204"
_QUANTIZED = """
    net (float[N,3,8,8] x) => (y) <float scale = {0.1}, int8 zero = {0}> {
        levels = QuantizeLinear(x, scale, zero)
        y = DequantizeLinear(levels, scale, zero)
    }"""
_NAMED = IMAGE.replace("y = ", '["stem"] y = ')


class NvinferPrecision(NvinferRule):
    """The engine will not have the precision that was meant.

    `network-mode` 1 is INT8 and 2 is FP16. nvinfer never calibrates: with no `int8-calib-file` it
    falls back to FP16, even if the model has Q/DQ nodes. A cache from TensorRT 8 must be made again
    for TensorRT 10.
    """

    id = "nvinfer-precision"
    source = f"{BUILDER}; DeepStream's migration guide"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        mode, cache = config["network-mode"], config["int8-calib-file"]
        is_quantized = bool(config.model and config.model.nodes_of("DequantizeLinear"))
        if config["strongly-typed"].value:
            if mode.value:
                message = f"With strongly-typed the graph's types decide, and {mode} sets flags that clash."
                yield self.config_warning(mode, message, expected=0)
        elif mode.value not in (1, 3):
            if is_quantized and not context.target.strongly_typed:
                message = "The model has Q/DQ nodes, and network-mode does not allow INT8."
                yield self.config_warning(mode, message, "Name an int8-calib-file too.", 1)
        elif config.mode == "fp16":
            message = f"{mode} is INT8, and with no int8-calib-file nvinfer falls back to FP16."
            yield self.config_warning(mode, message, "Or name a cache in int8-calib-file.", 2)
        elif cache.value and not config.has_file("int8-calib-file"):
            if not config.has_custom_builder:  # which may calibrate, and write it
                message = (
                    f"int8-calib-file names {config.file(cache.key)}, which does not exist here."
                )
                yield self.config_warning(cache, message, "Without it nvinfer falls back to FP16.")
        elif fault := config.cache_fault:
            advice = "Name a cache that TensorRT wrote."
            yield self.config_warning(cache, f"int8-calib-file is of no use: {fault}", advice)
        elif context.target in Versions("10.0") and not is_quantized:
            header = config.head_of("int8-calib-file") or b""
            if re.match(rb"TRT-[5-8][0-9]{3}-", header):
                yield self.config_warning(
                    cache,
                    f"int8-calib-file is from before TensorRT 10, and may not suit {context.target.title}.",
                    "Calibrate again, or write its scales into the graph with 'onnxdoc fix --precision int8'.",
                )

    flagged = (
        example("network-mode=1"),
        example("network-mode=2", _QUANTIZED),
        example("network-mode=2 strongly-typed=1"),
        example("network-mode=1 int8-calib-file=a.cache", files={"a.cache": _CACHE % 8601}),
        example("network-mode=1 int8-calib-file=a.cache", files={"a.cache": "a model"}),
    )
    near_misses = (
        example("network-mode=1 int8-calib-file=a.cache", files={"a.cache": _CACHE % 101600}),
    )


class NvinferDla(NvinferRule):
    """The DLA keys do not do what they seem to.

    No board has more than two cores. On a DLA, FP32 becomes FP16, the engine takes only full
    batches, and layers that do not fit fall back to the GPU.
    """

    id = "nvinfer-dla"
    source = BUILDER

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        core, mode = config["use-dla-core"], config["network-mode"]
        if config.dla_core is None:
            if core.value is not None and core.value >= 0 and not config["enable-dla"].is_set:
                message = "use-dla-core has no effect without enable-dla."
                yield self.config_warning(config["enable-dla"], message, expected=1)
            return
        if config.dla_core > 1:
            yield self.config_error(core, f"{core} names a DLA core that no board has.", expected=0)
        if not mode.value:
            message = "network-mode is FP32, which a DLA lacks, so nvinfer builds in FP16."
            yield self.config_warning(mode, message, expected=2)

    flagged = (
        example("enable-dla=1 use-dla-core=2 network-mode=2"),
        example("enable-dla=1"),
        example("use-dla-core=1"),
    )
    near_misses = (example("enable-dla=1 use-dla-core=1 network-mode=2"),)


def _malformed(entry: str, *choices: tuple[str, ...]) -> bool:
    parts = entry.rstrip().rsplit(":", 2)
    return len(parts) < 3 or any(
        p not in known for p, known in zip(parts[1:], choices, strict=True)
    )


class NvinferLayerPrecision(NvinferRule):
    """An entry of `layer-device-precision` is malformed, or names no layer.

    Each is `layer:precision:device`. An unknown layer is ignored, and DeepStream 9.1 does not oblige
    the builder to obey the others.
    """

    id = "nvinfer-layer-precision"
    source = BUILDER

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting = config["layer-device-precision"]
        entries = setting.value or []
        if wrong := [e for e in entries if _malformed(e, ("fp32", "fp16", "int8"), ("gpu", "dla"))]:
            is_read = not (config.has_custom_builder or config["tlt-encoded-model"].value)
            yield self.config_finding(
                Severity.ERROR if is_read else Severity.WARNING,
                setting,
                f"layer-device-precision has the malformed {listing(map(repr, wrong))}.",
                "Write LAYER:PRECISION:DEVICE, with fp32, fp16 or int8, and gpu or dla.",
            )
        elif entries and config.model:
            layers = {node.layer_name for node in config.model.nodes}
            names = (entry.rsplit(":", 2)[0] for entry in entries)
            if unknown := [n for n in names if n not in layers and not n.startswith("(Unnamed")]:
                hint = suggestion(unknown[0], layers)
                message = f"layer-device-precision names no node with {listing(map(repr, unknown))}{hint}."
                yield self.config_warning(setting, message, "Use the names of the model's nodes.")
            elif context.target in FROM_9_1 and not config.has_file("model-engine-file"):
                message = "DeepStream 9.1 lets the builder overrule layer-device-precision."
                advice = "Build the engine with trtexec and --precisionConstraints=obey."
                yield self.config_note(setting, message, advice)

    flagged = (
        example("layer-device-precision=stem:fp32", _NAMED),
        example("layer-device-precision=stern:fp32:gpu", _NAMED),
    )
    near_misses = (example("layer-device-precision=stem:fp32:gpu", _NAMED, "deepstream-7.1"),)


class NvinferIoFormats(NvinferRule):
    """An entry of `output-io-formats` is malformed, or names no output.

    Each is `output:type:format`, and nvinfer refuses to build otherwise.
    """

    id = "nvinfer-io-formats"
    source = f"{BUILDER} and nvdsinfer_func_utils.cpp"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, names = config["output-io-formats"], [each.name for each in config.outputs]
        types = ("fp32", "fp16", "int32", "int8")
        formats = ("chw", "chw2", "chw4", "hwc8", "chw16", "chw32")
        is_read = not (config.has_custom_builder or config["tlt-encoded-model"].value)
        for entry in (setting.value or []) if is_read else ():
            if _malformed(entry, types, formats):
                advice = (
                    f"Write OUTPUT:TYPE:FORMAT, with {'|'.join(types)} and {'|'.join(formats)}."
                )
                yield self.config_error(
                    setting, f"output-io-formats has the malformed '{entry}'.", advice
                )
            elif names and (name := entry.rsplit(":", 2)[0]) not in names:
                message = f"output-io-formats names '{name}', which is not an output."
                yield self.config_error(
                    setting, message, f"The outputs are {listing(map(repr, names), 8)}."
                )

    flagged = (example("output-io-formats=y:float:chw"), example("output-io-formats=z:fp16:chw"))
    near_misses = (example("output-io-formats=y:fp16:chw"),)
