"""Whether nvinfer, or the parser that the config names, can read the model's outputs."""

from onnxdoc.kit import Context, Findings, Nvinfer, Severity, Versions, dims_text, listing

from ._nvinfer import (
    BUILDER,
    CONTEXT,
    DETECTNET,
    FROM_9_1,
    HEAD,
    IMAGE,
    LOGITS,
    OUTPUTS,
    PARSER,
    PROBABILITIES,
    UP_TO_6_3,
    NvinferRule,
    example,
)

_ALWAYS_BOUND = ("float32", "float16", "int32", "int8", "unknown")
_BOUND_LATER = ("int64", "uint8", "bool")
_FORMATS = {"fp32": "float32", "fp16": "float16"}
_INDICES = "net (float[N,3,8,8] x) => (y) { y = ArgMax<axis=1>(x) }"
_MASK = "net (float[N,3,8,8] x) => (y) <float half = {0.5}> { y = Greater(x, half) }"
_YOLO_PARSER = PARSER.replace("=Parse", "=NvDsInferParseYolo")
_YAML_NAME_LENGTH = 63


class NvinferOutputNames(NvinferRule):
    """`output-blob-names` names something that is not an output.

    For an ONNX model the key selects and orders nothing, and nvinfer only warns. But it is a sign
    that the config, and so the parser, was written for another model.
    """

    id = "nvinfer-output-names"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, names = config["output-blob-names"], [each.name for each in config.outputs]
        given = (setting.value or []) if names else []
        if unknown := [name for name in given if name not in names]:
            message = f"output-blob-names has {listing(map(repr, unknown))}, which the model does not return."
            yield self.config_warning(setting, message, expected=names)
        elif setting.syntax == "yaml" and any(len(name) > _YAML_NAME_LENGTH for name in given):
            message = f"In YAML nvinfer cuts output-blob-names at {_YAML_NAME_LENGTH} characters."
            yield self.config_warning(setting, message, "Delete the key; an ONNX model needs none.")

    flagged = (example("output-blob-names=output0"),)
    near_misses = (example("output-blob-names=cov", DETECTNET),)


class NvinferOutputType(NvinferRule):
    """An output has a type that nvinfer cannot bind, or that its parser misreads.

    DeepStream 6.3 binds FP32, FP16, INT32 and INT8, and 9.1 also INT64, UINT8 and BOOL. The built-in
    parsers read FP32. An output that was INT32 on TensorRT 8 is INT64 on TensorRT 10, and a custom
    parser that reads it as `int` goes wrong in silence.
    """

    id = "nvinfer-output-type"
    source = f"{BUILDER} and nvdsinfer_context_impl_output_parsing.cpp"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        entries = (each.rsplit(":", 2) for each in config["output-io-formats"].value or [])
        set_to = {e[0]: _FORMATS.get(e[1], e[1]) for e in entries if len(e) == 3}
        is_built_in = config.parser is not None and not config.parser.value
        is_built_in &= config.network_type in ("classifier", "segmentation") or bool(
            config.vision and config.vision.coverage
        )
        at, advice = config["onnx-file"], "Cast it to float32 or int32 at export."
        for each in config.outputs:
            kind = set_to.get(each.name, each.type)
            start = f"The output '{each.name}' of onnx-file is {kind}"
            is_new = kind in _BOUND_LATER
            if kind not in _ALWAYS_BOUND and (not is_new or context.target in UP_TO_6_3):
                yield self.config_error(at, f"{start}, which nvinfer cannot bind.", advice)
            elif is_built_in and config.parser and kind not in ("float32", "unknown"):
                yield self.config_error(
                    config["network-type"],
                    f"{start}, and the built-in parser of this network-type reads float32.",
                    f"Return float32 scores, or name your own parser in {config.parser.key}.",
                )
            elif is_new and context.target not in FROM_9_1:
                message = (
                    f"{start}, which DeepStream 9.1 binds and 6.3 does not; this release may not."
                )
                yield self.config_warning(at, message, advice)
            elif kind == "int64" and config.parser and config.has_custom_parser:
                message = f"{start} on {context.target.title}, and was int32 on TensorRT 8."
                advice = f"See that {config.parser.value} reads 8 bytes for each value."
                yield self.config_warning(config.parser, message, advice)

    flagged = (
        example(model=_MASK, target="deepstream-6.3"),
        example("network-type=2", _INDICES),
        example(PARSER, _INDICES),
    )
    near_misses = (
        example(f"{PARSER} num-detected-classes=3", _INDICES, "deepstream-6.3"),
        example(model=_MASK),
    )


class NvinferParser(NvinferRule):
    """Nothing can parse the model's outputs as this `network-type`.

    The built-in detector reads only DetectNet's outputs, whose names hold `bbox` and `cov`. The
    built-in classifier applies no softmax, and the built-in segmenter reads one score for each class
    and each pixel of the input. A parser's name is ignored without `custom-lib-path`.
    """

    id = "nvinfer-parser"
    source = f"{OUTPUTS}; DeepStream-Yolo, nvdsparsebbox_Yolo.cpp"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        parser, kind = config.parser, config.network_type
        for setting in filter(None, [parser, config["engine-create-func-name"]]):
            if setting.value and not config["custom-lib-path"].value:
                yield self.config_error(
                    config["custom-lib-path"],
                    f"{setting.key} is ignored without custom-lib-path.",
                    f"Name the library that holds {setting.value} in custom-lib-path.",
                )
        if parser is None:
            if kind and not config["output-tensor-meta"].value:
                message = "network-type 100 parses nothing, and output-tensor-meta is off."
                advice = "Or set it on the element, so that the results reach the application."
                yield self.config_note(config["output-tensor-meta"], message, advice, 1)
        elif parser.value:
            yield from self._yolo(config)
        elif kind == "instance-segmentation" or (
            kind == "detector" and config.vision and not config.vision.coverage
        ):
            is_raw = kind == "detector" and config["output-tensor-meta"].value
            yield self.config_finding(
                Severity.WARNING if is_raw else Severity.ERROR,
                parser,
                f"There is no {parser.key}, and nvinfer has no parser of its own for these outputs.",
                "Name a parser there and its library in custom-lib-path, or set network-type to "
                "what the model is: 1 for a classifier, 2 for segmentation, 100 for raw tensors.",
            )
        elif kind == "classifier":
            yield from self._classifier(config)
        elif kind == "segmentation" and config.outputs:
            yield from self._segmenter(config, context)

    def _yolo(self, config: Nvinfer) -> Findings:
        setting = config["parse-bbox-func-name"]
        is_yolo = setting.value in ("NvDsInferParseYolo", "NvDsInferParseYoloCuda")
        shape = (config.outputs[0].shape or ()) if len(config.outputs) == 1 else ()
        if is_yolo and setting is config.parser and len(shape) == 3:
            columns = shape[2]
            if isinstance(columns, int) and columns != 6:
                # Forks keep the name, and read other layouts.
                yield self.config_finding(
                    Severity.ERROR if config.has_custom_builder else Severity.WARNING,
                    setting,
                    f"DeepStream-Yolo's {setting.value} in parse-bbox-func-name reads rows of 6 values, "
                    f"and the output '{config.outputs[0].name}' is {dims_text(shape)}.",
                    "Export the model with that project's script, or name a parser for this head.",
                )

    def _classifier(self, config: Nvinfer) -> Findings:
        for each in config.outputs:
            if each.type == "float32" and not config.is_probability(each.value):
                yield self.config_warning(
                    config["network-type"],
                    f"The classifier of this network-type takes '{each.name}' for probabilities, and "
                    "no Softmax or Sigmoid makes it.",
                    "Add one at export, or name a parser in parse-classifier-func-name.",
                )

    def _segmenter(self, config: Nvinfer, context: Context) -> Findings:
        first, order = config.outputs[0], config["segmentation-output-order"]
        shape = first.value.shape_at(config.input_sizes(1)) or ()
        area = tuple((config.image_size or (config.vision and config.vision.image_size) or ())[1:])
        if len(shape) != 4 or not all(isinstance(size, int) for size in (*shape[1:], *area)):
            return
        fitting = [number for number, part in enumerate((shape[2:], shape[1:3])) if part == area]
        described = f"the output '{first.name}' is {dims_text(shape)}"
        if fitting and (order.value or 0) not in fitting:
            message = f"segmentation-output-order says {'NHWC' if order.value else 'NCHW'}, and {described}."
            yield self.config_error(order, message, expected=fitting[0])
        elif not fitting and context.target in Versions("8.6"):
            yield self.config_finding(
                Severity.ERROR if context.target in FROM_9_1 else Severity.WARNING,
                config["network-type"],
                f"The segmenter of this network-type reads a map of the input's size, {dims_text(area)}, "
                f"and {described}.",
                "Resize the output in the model, or name a parser in parse-segmentation-func-name.",
            )

    flagged = (
        example("network-type=0", HEAD),
        example("network-type=0 parse-bbox-func-name=Parse", HEAD),
        example(_YOLO_PARSER, HEAD),
        example("network-type=1", LOGITS),
        example("network-type=2 num-detected-classes=4 segmentation-output-order=1", IMAGE),
    )
    near_misses = (
        example("network-type=0 num-detected-classes=3", DETECTNET),
        example(f"{PARSER} num-detected-classes=3", HEAD),
        example("network-type=1", PROBABILITIES),
        example("network-type=2 num-detected-classes=4", IMAGE),
    )
