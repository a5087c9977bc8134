"""The config as a file, and its place in the model repository."""

import re

from onnxdoc.kit import Context, Findings, Severity, Triton, listing, suggestion

from .._shared.configs import unconfirmed
from ._triton import BACKEND, CORE, PLAN, TritonRule, example

_OTHER_PLATFORMS = (
    "ensemble",
    "pytorch_libtorch",
    "tensorflow_graphdef",
    "tensorflow_savedmodel",
    "torch_aoti",
)


def _engine(major: int, minor: int) -> bytes:
    return b"ftrt" + bytes(20) + bytes([major, minor, 0, 1])


class TritonSyntax(TritonRule):
    """Triton cannot parse the file.

    It is protobuf's text format. An unknown field, a field that is given twice and a byte-order mark
    are all refused.
    """

    id = "triton-syntax"
    source = "Triton's model_config.proto; protobuf's text format"
    reads_syntax = True

    def check_config(self, config: Triton, context: Context) -> Findings:
        for at, reason, advice, expected in config.syntax_faults:
            message = f"Triton cannot parse the file: {reason}."
            yield self.config_error(at, message, advice if expected is None else "", expected)

    flagged = (
        example(PLAN, "max_batchsize: 8"),
        example(PLAN, 'input { name: "x" data_type: TYPE_FLOAT32 }'),
        example("platform: tensorrt_plan"),
    )
    near_misses = (example(PLAN, "input: < name: 'x', dims: -1 dims: 4 >;  # a comment"),)


class TritonBackend(TritonRule):
    """`platform` and `backend` name no backend, or two.

    An engine needs `platform: "tensorrt_plan"` or `backend: "tensorrt"`. With neither, Triton looks
    for a `model.plan`.
    """

    id = "triton-backend"
    source = CORE

    def check_config(self, config: Triton, context: Context) -> Findings:
        platform, backend = config["platform"], config["backend"]
        known = config.platforms
        if platform.value and backend.value in known and platform.value != known[backend.value]:
            message = f"{platform} does not go with {backend}."
            yield self.config_error(platform, message, expected=known[backend.value])
        elif not backend.value and platform.value not in (
            None,
            "",
            *known.values(),
            *_OTHER_PLATFORMS,
        ):
            close = [each for each in known.values() if each[:4] == platform.value[:4].lower()]
            hint = suggestion(platform.value, _OTHER_PLATFORMS) * (not close)
            yield self.config_finding(
                Severity.ERROR if close else Severity.WARNING,
                platform,
                f"{platform} is not a platform{hint}.",
                "" if close else "Name the backend in 'backend'.",
                close[0] if close else None,
            )
        elif meant := {each: name for name, each in known.items()}.get(backend.value):
            yield self.config_error(backend, f"{backend} names a platform.", expected=meant)
        elif config.backend == "tensorrt" and config.model_filename.endswith(".onnx"):
            yield self.config_error(
                config["default_model_filename"],
                "default_model_filename names an ONNX model, and the TensorRT backend loads an engine.",
                "Build that with trtexec.",
                "model.plan",
            )
        elif config.backend is None and "." not in config.folder_name:
            message = "There is no platform or backend, and no model file here that shows it."
            yield self.config_warning(platform, message, expected=known["tensorrt"])

    flagged = (
        example('platform: "tensorrt"'),
        example('backend: "tensorrt_plan"'),
        example('platform: "onnxruntime_onnx"', 'backend: "tensorrt"'),
        example(PLAN, 'default_model_filename: "model.onnx"'),
    )
    near_misses = (example(PLAN, 'backend: "tensorrt"'),)


class TritonName(TritonRule):
    """`name` is not the name of the config's folder.

    It may be left out. Where the folder holds no version yet, and so may be on its way elsewhere,
    this is a warning.
    """

    id = "triton-name"
    source = "Triton's core, model_repository_manager.cc"

    def check_config(self, config: Triton, context: Context) -> Findings:
        setting, folder = config["name"], config.folder_name
        if config.path.name == "config.pbtxt" and setting.value and setting.value != folder:
            severity = Severity.ERROR if config.versions else Severity.WARNING
            message = f"{setting} is not the name of the model's folder, '{folder}'."
            yield self.config_finding(severity, setting, message, "Or leave it out.", folder)

    flagged = (example('name: "yolo"', PLAN),)
    near_misses = (example('name: "model"', PLAN),)


class TritonModelFile(TritonRule):
    """Triton will not find a file where it looks.

    The engine is `VERSION/model.plan` beside the config, unless `default_model_filename` or
    `cc_model_filenames` names another. A version is a number with no leading 0. An engine that is yet
    to be built is only a note.
    """

    id = "triton-model-file"
    source = "Triton's guide to the model repository"

    def check_config(self, config: Triton, context: Context) -> Findings:
        setting, name = config["default_model_filename"], config.model_filename
        for each in config.root.all("output") if config.versions else ():
            label = each["label_filename"]
            if label.value and not config.has_file(label.value):
                message = f"{label} names a file that is not beside the config."
                yield self.config_error(
                    label, message, "Put it there, with one label on each line."
                )
        if config.path.name != "config.pbtxt" or not config.uses_onnx:
            return
        names = [name, *config.root.get("cc_model_filenames", {}).values()]
        if not config.versions:
            misnamed = [
                each.name for each in config.folders if re.fullmatch(r"[vV]?[0-9.]+", each.name)
            ]
            ignored = f", and ignores {listing(map(repr, misnamed))}" * bool(misnamed)
            yield self.config_finding(
                Severity.WARNING if misnamed or config.has_file(name) else Severity.NOTE,
                setting,
                f"Triton finds no version folder to load{ignored}.",
                f"Put the model at 1/{name}, beside the config.",
            )
        for folder in config.versions:
            # onnxruntime also takes a folder of that name.
            if not any(
                config.has_file(f"{folder.name}/{n}{rest}")
                for n in names
                for rest in ("", "/model.onnx")
            ):
                others = sorted(
                    f.name for f in folder.glob("*") if f.suffix in (".engine", ".plan", ".trt")
                )
                if others and config.uses_tensorrt:
                    message = (
                        f"Triton looks for {folder.name}/{name}, "
                        f"and default_model_filename does not name {others[0]}."
                    )
                    yield self.config_error(setting, message, "Or rename the engine.", others[0])
                else:
                    message = f"{folder.name}/{name} is not there yet."
                    severity = Severity.NOTE if config.uses_tensorrt else Severity.WARNING
                    yield self.config_finding(
                        severity, setting, message, "Make it before Triton starts."
                    )

    flagged = (
        example(PLAN, files={"1/model.engine": _engine(10, 13)}),
        example(PLAN, files={"01/model.plan": _engine(10, 13)}),
    )
    near_misses = (example(PLAN, files={"1/model.plan": _engine(10, 13)}),)


class TritonEngineVersion(TritonRule):
    """The engine is not one that the target's TensorRT loads.

    It must be built by exactly the container's TensorRT, unless it is version-compatible and the
    backend's `version-compatible` option is on. Ultralytics' own .engine files start with metadata
    that Triton does not expect.
    """

    id = "triton-engine-version"
    source = f"{BACKEND}; trtexec's reader of an engine's header"

    def check_config(self, config: Triton, context: Context) -> Findings:
        setting, target = config["default_model_filename"], context.target
        advice = "Build it with the trtexec of the container that serves it."
        for path, header in config.plans() if config.uses_tensorrt else ():
            name = f"{path.parent.name}/{path.name}"
            if header is None:
                yield self.config_warning(
                    setting, f"{name} does not start as an engine does.", advice
                )
            elif header.prefix_bytes:
                message = f"{name} starts with Ultralytics' metadata, which Triton cannot load."
                yield self.config_error(setting, message, advice)
            elif header.version and not header.version.startswith("{}.{}.".format(*target.version)):
                built = f"TensorRT{'-RTX' * header.is_rtx} {header.version}"
                message = f"{name} was built by {built}, and the target is {target.title}."
                yield self.config_warning(
                    setting, message, f"{advice} --target names that container."
                )

    flagged = (
        example(PLAN, files={"1/model.plan": _engine(8, 6)}),
        example(PLAN, files={"1/model.plan": b"\2\0\0\0{}" + _engine(10, 13)}),
    )
    near_misses = (example(PLAN, files={"1/model.plan": _engine(10, 13)}),)


class TritonStaleEngine(TritonRule):
    """The engine is older than the model, and Triton serves it all the same."""

    id = "triton-stale-engine"
    source = BACKEND

    def check_config(self, config: Triton, context: Context) -> Findings:
        model = config.model and config.model.model.path
        for path, _ in config.plans() if config.uses_tensorrt else ():
            if model and path.stat().st_mtime < model.stat().st_mtime:
                message = f"{path.parent.name}/{path.name} is older than {model}."
                yield self.config_warning(
                    config["default_model_filename"], message, "Build it again."
                )

    flagged = (example(PLAN, files={"1/model.plan": _engine(10, 13)}),)
    near_misses = (example(PLAN),)


class TritonUnconfirmed(TritonRule):
    """`onnxdoc package` marked a setting whose value the model could not tell.

    Delete the mark once the value is right.
    """

    id = "triton-unconfirmed"
    source = "onnxdoc package"

    def check_config(self, config: Triton, context: Context) -> Findings:
        return unconfirmed(self, config)

    flagged = (example(PLAN, "# TO CONFIRM: 8 is a guess.", "max_batch_size: 8"),)
    near_misses = (example(PLAN, "# 8 fits the GPU.", "max_batch_size: 8"),)
