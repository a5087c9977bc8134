"""The files that a config names."""

import os
import re
from pathlib import PurePath

from onnxdoc.kit import Context, Findings, Nvinfer, Severity, Versions

from ._nvinfer import BUILDER, CONTEXT, NvinferRule, example, written

_OLD_FORMATS = {"model-file": "Caffe", "uff-file": "UFF"}
_CAFFE = "[property]\nmodel-file=net.caffemodel\nproto-file=net.prototxt\nnetwork-type=100"
_ENGINE = "model.onnx_b1_gpu0_fp32.engine"


def _is_elsewhere(config: Nvinfer, key: str) -> bool:
    """Whether the file may well be there on the device, though not here."""
    return config.is_model_given or config[key].value.startswith("/")


class NvinferModelFile(NvinferRule):
    """nvinfer has no model to build an engine from.

    It needs `onnx-file`, unless the engine loads or a custom library builds it. Paths start at the
    config's folder. To check a config that is kept apart from its model, give `--model`, or ignore
    this rule.
    """

    id = "nvinfer-model-file"
    source = BUILDER

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        onnx, engine = config["onnx-file"], config["model-engine-file"]
        others = (*_OLD_FORMATS, "tlt-encoded-model", "custom-network-config")
        is_built_otherwise = any(config[key].value for key in others)
        if config.has_file("model-engine-file") or config.has_file("onnx-file"):
            return
        if onnx.value and not config.is_model_given:
            is_error = not (_is_elsewhere(config, "onnx-file") or is_built_otherwise)
            yield self.config_finding(
                Severity.ERROR if is_error else Severity.WARNING,
                onnx,
                f"onnx-file names {config.file('onnx-file')}, which does not exist.",
                "Paths start at the config's folder. If the model lies elsewhere, give --model.",
            )
        elif not (onnx.value or is_built_otherwise or config.has_custom_builder):
            is_error = not (engine.value or config["custom-lib-path"].value)
            yield self.config_finding(
                Severity.ERROR if is_error else Severity.WARNING,
                onnx,
                "There is no onnx-file, and no engine here to load.",
                "Name the model in onnx-file, so that nvinfer can build the engine.",
            )

    flagged = (example("onnx-file=other.onnx"), written("[property]\nnetwork-type=100"))
    near_misses = (
        example("onnx-file=gone.onnx model-engine-file=a.engine", files={"a.engine": b""}),
    )


class NvinferOldFormat(NvinferRule):
    """The model is in a format that TensorRT 10 no longer parses: Caffe, UFF or an old TAO file.

    nvinfer still takes the keys in silence, and then finds "no model file matched".
    """

    id = "nvinfer-old-format"
    versions = Versions("10.0")
    source = f"{BUILDER}; NVIDIA's guide to custom models in DeepStream"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        advice = "Export the model to ONNX and name it in onnx-file, or aim at DeepStream 7.0 or earlier."
        if config.has_custom_builder or config["custom-network-config"].value:
            return
        if config["tlt-encoded-model"].value:
            message = "tlt-encoded-model cannot be built if it holds UFF, as older TAO models do."
            yield self.config_warning(config["tlt-encoded-model"], message, advice)
        for key, name in _OLD_FORMATS.items():
            if config[key].value:
                has_other = config["onnx-file"].value or config["tlt-encoded-model"].value
                yield self.config_finding(
                    Severity.NOTE
                    if has_other or config.has_file("model-engine-file")
                    else Severity.ERROR,
                    config[key],
                    f"{key} names a {name} model, which {context.target.title} cannot parse.",
                    advice,
                )

    flagged = (written(_CAFFE), example("tlt-encoded-model=net.etlt"))
    near_misses = (written(_CAFFE, target="deepstream-6.2"),)


class NvinferImplicitBatch(NvinferRule):
    """`force-implicit-batch-dim` is set for an ONNX model, or on TensorRT 10.

    The ONNX parser needs an explicit batch axis. TensorRT 10 has no other kind, and nvinfer then
    skips the precision, the DLA and the profile.
    """

    id = "nvinfer-implicit-batch"
    source = BUILDER

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, is_gone = config["force-implicit-batch-dim"], context.target in Versions("10.0")
        is_custom = config.has_custom_builder or config["tlt-encoded-model"].value
        if setting.value and not is_custom and (is_gone or config["onnx-file"].value):
            lacking = context.target.title if is_gone else "an ONNX model"
            message = f"{setting} asks for an implicit batch, which {lacking} does not have."
            yield self.config_error(setting, message, expected=0)

    flagged = (example("force-implicit-batch-dim=1"),)
    near_misses = (written(f"{_CAFFE}\nforce-implicit-batch-dim=1", target="deepstream-6.2"),)


class NvinferMissingFile(NvinferRule):
    """A file that nvinfer must open is not there: the labels, the mean image or the custom library.

    It is an error only if the model does lie where the config says. A library is often compiled on
    the device, and an absolute path is often the device's.
    """

    id = "nvinfer-missing-file"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        keys = ["custom-lib-path", *["mean-file"] * config.takes_frames]
        keys += ["labelfile-path"] * (config.network_type != "other")
        for key in (key for key in keys if config[key].value and not config.has_file(key)):
            is_sure = config.has_file("onnx-file") and not _is_elsewhere(config, key)
            yield self.config_finding(
                Severity.ERROR if is_sure and key != "custom-lib-path" else Severity.WARNING,
                config[key],
                f"{key} names {config.file(key)}, which does not exist here.",
                "nvinfer does not start without it. Paths start at the config's folder.",
            )

    flagged = (example("network-type=1 labelfile-path=labels.txt"), example("custom-lib-path=a.so"))
    near_misses = (example("custom-lib-path=a.so", files={"a.so": b""}),)


class NvinferEngineName(NvinferRule):
    """nvinfer will build the engine again at every start.

    It only reads `model-engine-file`. An engine that it builds is saved beside the model, under a
    name that holds the batch size, the device and the precision. With `engine-create-func-name`
    the name starts with `model`, in the working folder.
    """

    id = "nvinfer-engine-name"
    source = BUILDER

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, built = config["model-engine-file"], config.built_engine
        if built is None or config.has_file("model-engine-file"):
            return
        model = config.named_model()
        if not setting.value:
            message = "With no model-engine-file, nvinfer builds the engine at every start."
            advice = "The application may set it instead."
            yield self.config_note(setting, message, advice, built)
        elif not self._is_same(config, setting.value, built):
            yield self.config_warning(
                setting,
                f"model-engine-file does not exist here, and nvinfer saves its engine as {built}, "
                "so it would build at every start.",
                "Or build the engine yourself, under the name given.",
                built,
            )
        elif model and not config.has_custom_builder and not os.access(model.parent, os.W_OK):
            message = f"nvinfer cannot save model-engine-file, as {model.parent} is read-only."
            yield self.config_warning(setting, message, "Build it beforehand, or allow writing.")

    def _is_same(self, config: Nvinfer, named: str, built: str) -> bool:
        if config.has_custom_builder or named.startswith("/") != built.startswith("/"):
            return PurePath(named).name == PurePath(built).name
        return os.path.normpath(named) == os.path.normpath(built)

    flagged = (
        example("model-engine-file=model.engine"),
        example(f"batch-size=4 model-engine-file={_ENGINE}"),
    )
    near_misses = (example(f"model-engine-file=./{_ENGINE}"),)


class NvinferStaleEngine(NvinferRule):
    """The engine is older than the model, or its name gives another precision than the config.

    nvinfer compares only the batch size and `infer-dims` of an engine that loads, and uses it.
    """

    id = "nvinfer-stale-engine"
    source = CONTEXT

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        setting, engine = config["model-engine-file"], config.file("model-engine-file")
        if engine is None or not config.has_file("model-engine-file"):
            return
        model = config.model and config.model.model.path
        named = re.search(r"_(?:gpu|dla)\d+_(fp32|fp16|int8|best)\.engine$", engine.name)
        advice = "Delete the engine, so that it is built again."
        if model and engine.stat().st_mtime < model.stat().st_mtime:
            message = f"model-engine-file is older than {model}, and is used all the same."
            yield self.config_warning(setting, message, advice)
        elif named and named[1] != config.mode and config["network-mode"].value != 1:
            message = f"model-engine-file is in {named[1]}, whatever network-mode says."
            yield self.config_warning(setting, message, advice)

    flagged = (example(f"model-engine-file={_ENGINE}", files={_ENGINE: b""}),)
    near_misses = (example(f"model-engine-file={_ENGINE}"),)
