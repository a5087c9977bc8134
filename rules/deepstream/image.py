"""The image that nvinfer prepares, against the one that the model takes."""

import math

from onnxdoc.kit import Context, Findings, Nvinfer, Severity, dims_text, listing

from ._nvinfer import BUILDER, CONTEXT, GRAY, IMAGE, NHWC, NvinferRule, example

_ANY_SIZE = IMAGE.replace("8,8", "H,W")
_TWO_INPUTS = "net (float[N,3,8,8] x, float[N,1,1,1] gain) => (y) { y = Mul(x, gain) }"
_YOLO = f"""<ir_version: 8, opset_import: ["": 17], metadata_props: ["author": "Ultralytics"]>
    {IMAGE}"""


def _has_image(config: Nvinfer) -> bool:
    return config.takes_frames and bool(config.inputs) and len(config.inputs[0].shape or ()) == 4


def _channels(config: Nvinfer) -> int | None:
    """The model's, or failing that the config's."""
    own = config.vision.image_size[0] if config.vision and _has_image(config) else None
    return own or (config.image_size[0] if config.image_size and not config.model else None)


class NvinferInput(NvinferRule):
    """The model's inputs are not the one float32 image that nvinfer fills.

    It writes floats into the first input whatever its type, so an FP16 or UINT8 input gets noise.
    Further inputs are filled once, by `NvDsInferInitializeInputLayers` in the custom library.
    """

    id = "nvinfer-input"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        if not (config.takes_frames and config.inputs):
            return
        (first, *others), at = config.inputs, config["onnx-file"]
        prepared = "or prepare it in nvdspreprocess and set input-tensor-from-meta=1."
        if first.shape is not None and len(first.shape) != 4:
            yield self.config_error(
                at,
                f"The first input of onnx-file, '{first.name}', is {dims_text(first.shape)}, and "
                "nvinfer fills it with a batch of images.",
                f"Export the model with an image of rank 4 as its first input, {prepared}",
            )
        elif first.type not in ("float32", "unknown"):
            yield self.config_error(
                at,
                f"The input '{first.name}' of onnx-file is {first.type}, and nvinfer writes float32.",
                f"Run 'onnxdoc fix --request float-image', {prepared}",
            )
        if others:
            library = config["custom-lib-path"]
            yield self.config_finding(
                Severity.NOTE if library.value else Severity.ERROR,
                library,
                f"nvinfer does not fill {listing(repr(each.name) for each in others)}; "
                "NvDsInferInitializeInputLayers in custom-lib-path must.",
                "Or make them constants, with 'onnxdoc fix --pin NAME=VALUE'.",
            )

    flagged = (
        example(model="net (float[N,10] x) => (y) { y = Relu(x) }"),
        example(model=IMAGE.replace("float", "float16")),
        example(model=_TWO_INPUTS),
    )
    near_misses = (
        example("input-tensor-from-meta=1", "net (float[N,10] x) => (y) { y = Relu(x) }"),
    )


class NvinferInferDims(NvinferRule):
    """`infer-dims` is missing, or is not the model's size.

    It is always channels, height and width, even for an NHWC model. It is needed if a size is
    dynamic or the channels come last, and it must equal the sizes that are static.
    """

    id = "nvinfer-infer-dims"
    source = f"{BUILDER} and nvdsinfer_context_impl.cpp"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, given = config.dims, config.image_size
        is_image = config.vision and config.inputs and len(config.inputs[0].shape or ()) == 4
        own = config.vision.image_size if config.vision and is_image else (None, None, None)
        fallback = given or [size for size in setting.value or () if size][-3:]
        right = [size or other for size, other in zip(own, [*fallback, 0, 0, 0], strict=False)]
        expected = right if min(right) > 0 and setting.key == "infer-dims" else None
        form = ";".join(str(size or axis) for size, axis in zip(own, "CHW", strict=True))
        advice = "" if expected else f"Give infer-dims as {form}, with the sizes to run at."
        if setting.value is not None and not given and any(setting.value):
            message = f"{setting} is read as {setting.value}, not as channels, height and width."
            yield self.config_error(setting, message, advice, expected)
        elif not (config.model and config.vision and config.inputs):
            return
        elif is_image:
            name, shape = config.inputs[0].name, dims_text(config.inputs[0].value.declared_shape)
            is_last = config.vision.channel_axis == 3 and config.takes_frames
            is_dynamic = not all(isinstance(n, int) for n in (config.inputs[0].shape or ())[1:])
            if given and list(given) != right:
                message = f"{setting} does not fit the input '{name}', which is {shape}."
                advice = "The order is C;H;W, even for NHWC." if is_last else advice
                # A tensor from nvdspreprocess may be laid out as the config says, not as the graph suggests.
                if config.takes_frames or sorted(given) != sorted(right):
                    yield self.config_error(setting, message, advice, expected)
            elif not given and (is_last or is_dynamic):
                why = "is dynamic" if is_dynamic else "has its channels last"
                is_built = is_dynamic and config.has_file("model-engine-file")
                yield self.config_finding(
                    Severity.WARNING if is_built else Severity.ERROR,
                    setting,
                    f"infer-dims is needed, as the input '{name}' ({shape}) {why}.",
                    advice,
                    expected,
                )
        elif given and config.inputs[0].shape and not config.takes_frames:
            message = f"{setting} is for an input of rank 4, and '{config.inputs[0].name}' is none."
            yield self.config_warning(setting, message, "Delete it, or nvinfer cannot build.")

    flagged = (
        example("infer-dims=3;16;16"),
        example("infer-dims=1;3;8;8"),
        example(model=_ANY_SIZE),
        example("network-input-order=1", NHWC),
        example("network-input-order=1 infer-dims=8;6;3", NHWC),
    )
    near_misses = (
        example("infer-dims=3;16;32", _ANY_SIZE),
        example("network-input-order=1 infer-dims=3;8;6", NHWC),
    )


class NvinferInputOrder(NvinferRule):
    """`network-input-order` is not the layout of the model's image.

    For an NHWC model nvinfer otherwise takes the height for the channels, and stops with "RGB/BGR
    input format specified but network input channels is not 3".
    """

    id = "nvinfer-input-order"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, axis = config["network-input-order"], config.vision and config.vision.channel_axis
        # A UFF model has a key of its own for this.
        is_read = (
            setting.is_set or config["onnx-file"].value or not config["uff-input-order"].is_set
        )
        if axis and _has_image(config) and is_read and (setting.value or 0) == int(axis == 1):
            own, said = ("NCHW", "NHWC") if axis == 1 else ("NHWC", "NCHW")
            image = config.inputs[0]
            yield self.config_error(
                setting,
                f"The input '{image.name}' is {own} ({dims_text(image.value.declared_shape)}), and "
                f"network-input-order says {said}.",
                "Or run 'onnxdoc fix --input-layout nchw'." if axis == 3 else "",
                int(axis == 3),
            )

    flagged = (example("infer-dims=3;8;6", NHWC), example("network-input-order=1"))
    near_misses = (example("infer-dims=3;8;6 network-input-order=1", NHWC),)


class NvinferColorFormat(NvinferRule):
    """`model-color-format` does not give the model's channels.

    RGB and BGR need three, and gray one. The wrong one of RGB and BGR is silent, and is seen only
    where the exporter is known.
    """

    id = "nvinfer-color-format"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, channels = config["model-color-format"], _channels(config)
        name, made = {0: ("RGB", 3), 1: ("BGR", 3), 2: ("gray", 1)}.get(setting.value or 0, ("", 0))
        if not (made and channels and config.takes_frames):
            return
        if channels != made:
            expected = {1: 2, 3: 0}.get(channels)
            advice = "For BGR, set 1." if channels == 3 else ""
            yield self.config_error(
                setting,
                f"model-color-format gives {name}, and the model takes {channels} channel{'s' * (channels > 1)}.",
                advice
                if expected is not None
                else "nvinfer makes only 1 or 3; use nvdspreprocess.",
                expected,
            )
        elif name == "BGR" and config.vision and config.vision.is_ultralytics:
            message = f"{setting} gives BGR, and Ultralytics' models take RGB."
            yield self.config_warning(setting, message, expected=0)

    flagged = (
        example(model=GRAY),
        example("model-color-format=2"),
        example("model-color-format=1", _YOLO),
    )
    near_misses = (example("model-color-format=2", GRAY), example("model-color-format=1"))


class NvinferNormalization(NvinferRule):
    """The scale or the offsets do not suit the model.

    nvinfer computes `net-scale-factor * (pixel - offset)` on pixels from 0 to 255, with one factor
    for all channels, and one offset for each channel or none. `mean-file` overrides the offsets.
    """

    id = "nvinfer-normalization"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        if not config.takes_frames:
            return
        scale, setting = config["net-scale-factor"], config["offsets"]
        factor, offsets = 1 if scale.value is None else scale.value, setting.value or []
        channels = _channels(config) or (1 if config["model-color-format"].value == 2 else 3)
        if offsets and len(offsets) != channels:
            yield self.config_error(
                setting,
                f"offsets has {len(offsets)} value{'s' * (len(offsets) > 1)}, and needs one for each "
                f"of {channels} channel{'s' * (channels > 1)}.",
                "" if len(set(offsets)) == 1 else f"Give {channels}.",
                offsets[:1] * channels if len(set(offsets)) == 1 else None,
            )
        elif offsets and config["mean-file"].value:
            yield self.config_warning(setting, "mean-file overrides offsets.", "Keep one of them.")
        elif offsets and min(offsets) > 0 and max(offsets) < 1:
            message = f"{setting} is subtracted from pixels of 0 to 255, not of 0 to 1."
            yield self.config_warning(
                setting, message, expected=[round(n * 255, 3) for n in offsets]
            )
        if not 0 < factor < math.inf:
            message = f"nvinfer ignores {scale}, and the offsets with it."
            yield self.config_warning(scale, message, "Give a factor above 0.")
        elif config.vision and config.vision.is_ultralytics and abs(factor * 255 - 1) > 0.01:
            message = (
                f"net-scale-factor is {factor:g}, and Ultralytics' models take pixels from 0 to 1."
            )
            yield self.config_warning(scale, message, expected=1 / 255)

    flagged = (
        example("offsets=127.5"),
        example("offsets=0.485;0.456;0.406"),
        example(model=_YOLO),
    )
    near_misses = (example("offsets=124;116;104"), example("net-scale-factor=0.00392", _YOLO))
