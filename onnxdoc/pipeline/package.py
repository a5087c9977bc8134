"""The whole of `package`: fix the model, write its config, check that, and only then publish both."""

import filecmp
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from onnxdoc.analysis import int8
from onnxdoc.analysis.index import Index
from onnxdoc.config.options import Options
from onnxdoc.config.serving import ServingOptions
from onnxdoc.config.settings import Settings, settings_for
from onnxdoc.deployment import nvinfer_writer, triton_writer
from onnxdoc.deployment.config import ServerConfig
from onnxdoc.deployment.description import CACHE, LABELS, MODEL, Description, Package
from onnxdoc.deployment.reader import read_config
from onnxdoc.deployment.results import BUILD_SCRIPT, PackageResult
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import by_severity, diagnose_config, static_rung
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.errors import InputError
from onnxdoc.files.atomic import same_file
from onnxdoc.files.reader import ModelSource, read_model
from onnxdoc.pipeline.destinations import model_loader
from onnxdoc.pipeline.package_options import Guesses, Pixels, with_pixels, with_sizes
from onnxdoc.pipeline.reading import read_index
from onnxdoc.pipeline.server_config import target_for
from onnxdoc.results import FixResult
from onnxdoc.target.dla import NO_BOARD

_WRITERS = {"deepstream": nvinfer_writer.write_nvinfer, "triton": triton_writer.write_triton}
_CONFIGS = {"deepstream": nvinfer_writer.CONFIG, "triton": triton_writer.CONFIG}
_MODELS = {"deepstream": MODEL, "triton": f"{triton_writer.VERSION}/{MODEL}"}


def package_model(
    model: ModelSource,
    folder: Path,
    serving: ServingOptions,
    options: Mapping[str, Any],
    fix: Callable[..., FixResult],
) -> PackageResult:
    """`fix` takes an output and `options`."""
    settings = settings_for(model, Options.among(options))
    serving = serving.completed_by(settings.stored_serving)
    target, server = target_for(serving.server, settings.target), serving.server
    labels, index = serving.label_names(), read_index(model, target)
    _require_room(folder, [_CONFIGS[server], _MODELS[server], BUILD_SCRIPT], serving)
    for path in index.model.weights.paths:
        if same_file(path, folder / _MODELS[server]):
            raise InputError(f"Packaging into {folder} would overwrite {path}, the model itself.")
    options, guesses = with_sizes(options, serving, index, settings)
    options, pixels = (
        with_pixels(options, index, settings) if server == "deepstream" else (options, Pixels())
    )
    if target is not settings.target:
        options["target"] = target.name
    stored, on_dla = settings.stored_requests, settings.board != NO_BOARD
    if on_dla and server != "deepstream":
        raise InputError("package takes --dla only for DeepStream.")
    has_scales = settings.requests or options.get("calibrate") is not None or "calibrate" in stored
    needs_cache = (
        settings.precision == "int8" and has_scales and int8.needs_cache(target, ["dla"] * on_dla)
    )
    with _staging(folder) as stage:
        staged = stage / _MODELS[server]
        staged.parent.mkdir(parents=True, exist_ok=True)
        if needs_cache and not (options.get("write_cache") or "write_cache" in stored):
            options["write_cache"] = stage / CACHE
        fixed = replace(fix(staged, **options), target=target)
        if needs_cache and fixed.cache and fixed.cache != stage / CACHE:
            shutil.copy(fixed.cache, stage / CACHE)
        fixed = replace(fixed, cache=None) if fixed.cache == stage / CACHE else fixed
        unwritten = PackageResult(**_fields(fixed), server=server)
        if not fixed.ok:
            return unwritten
        described = _described(fixed, read_index(staged, target), guesses, serving, stage.name)
        described = replace(described, labels=labels, **vars(pixels))
        package, command = _write(described, serving, stage)
        checked = _checked(unwritten, stage / package.config, described, settings, folder)
        if not checked.ok:
            return checked
        written = _publish(stage, folder, serving)
    # In place, the config may meet an engine of an earlier run.
    checked = _checked(unwritten, folder / package.config, described, settings, folder)
    saved = folder / _MODELS[server]
    return replace(
        checked,
        output=saved,
        config_file=folder / package.config,
        written=written,
        unconfirmed=_unconfirmed(read_config(folder / package.config)),
        build_command=command,
        load_model=model_loader(read_model(saved), saved),
    )


def _described(
    fixed: FixResult, index: Index, guesses: Guesses, serving: ServingOptions, name: str
) -> Description:
    return Description(
        name=name,
        model=index,
        target=fixed.target,
        profile=fixed.profile,
        guessed_axes=guesses.axes_of(index),
        build_flags=shlex.split(fixed.build_command or ""),
        fp32_layers=fixed.fp32_layers,
        batch_size=serving.batch_size,
        network_type=serving.network_type,
        parser_lib=os.fspath(serving.parser_lib) if serving.parser_lib else None,
        parser_function=serving.parser_function,
        letterbox=serving.letterbox,
    )


def _fields(fixed: FixResult) -> dict[str, Any]:
    """Without what points into the staging folder."""
    kept = {each.name: getattr(fixed, each.name) for each in fields(fixed)}
    return kept | {"command": "package", "output": None, "build_command": None}


def _require_room(folder: Path, names: list[str], serving: ServingOptions) -> None:
    for path in (folder / name for name in names):
        parent = next(each for each in path.absolute().parents if os.path.lexists(each))
        if not parent.is_dir():
            raise InputError(f"{path} cannot be written: {parent} is not a folder.")
        if path.is_dir():
            raise InputError(f"{path} cannot be written: it is a folder.")
        if os.path.lexists(path) and not serving.overwrite:
            raise InputError(f"{path} exists; give --overwrite to replace it, or another folder.")


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A folder of the same name on the same disk, so that publishing is only renaming."""
    goal = Path(os.path.abspath(folder))  # noqa: PTH100 (links stay as they are)
    near = next(each for each in (goal, *goal.parents) if each.is_dir())
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".onnxdoc-", dir=near)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
    with scratch as root:
        yield Path(root, goal.name or "model")


def _write(described: Description, serving: ServingOptions, stage: Path) -> tuple[Package, str]:
    """Returns the command that builds the engine too."""
    first = described.model.inputs[0]
    sizes = described.profile[first.name].max if first.name in described.profile else first.shape
    if serving.batch_size and (not sizes or sizes[0] != serving.batch_size):
        largest = f"ends at {sizes[0]}" if sizes else "has no batch axis"
        raise InputError(f"--batch-size is {serving.batch_size}, and '{first.name}' {largest}.")
    if serving.parser_lib and Path(serving.parser_lib).is_file():
        library = Path(serving.parser_lib)
        if not library.is_absolute():  # which would mean another file, from the config's folder
            (stage / "lib").mkdir()
            shutil.copy(library, stage / "lib" / library.name)
            described = replace(described, parser_lib=f"lib/{library.name}")
    package = _WRITERS[serving.server](described)
    paths = {"--onnx": _MODELS[serving.server], "--saveEngine": package.engine, "--calib": CACHE}
    words = (word.partition("=") for word in described.build_flags)
    tool, *flags = [flag + sign + paths.get(flag, value) for flag, sign, value in words]
    script = _script(tool, flags)
    for name, text in {**package.files, BUILD_SCRIPT: script}.items():
        (stage / name).write_bytes(text.encode(errors="replace"))
    (stage / BUILD_SCRIPT).chmod(0o755)
    return package, shlex.join([tool, *flags])


def _script(tool: str, flags: list[str]) -> str:
    lines = [
        "#!/bin/sh",
        "# Builds the engine. Run it on the GPU and with the TensorRT that will serve it.",
        "set -e",
        'cd "$(dirname "$0")"',
        'PATH="$PATH:/usr/src/tensorrt/bin"',
        f'{shlex.join([tool, *flags])} "$@"',
    ]
    return "\n".join([*lines, ""])


def _checked(
    result: PackageResult, path: Path, described: Description, settings: Settings, folder: Path
) -> PackageResult:
    """With the findings of the config, as they will read in the final folder."""
    config = read_config(path)
    target, model = described.target, config.named_model()
    config = replace(config, model=read_index(model, target) if model else None, target=target)
    context = Context(target, described.profile, settings.precision)

    def placed(finding: Finding) -> Finding:
        message = finding.message.replace(str(path.parent), str(folder))
        return replace(finding.detached(), file=str(folder / path.name), message=message)

    found = map(placed, diagnose_config(config, settings.selection.rules, context))
    findings = by_severity([*result.findings, *found])
    static = static_rung(findings, target, settings.selection.left_out)
    return replace(result, findings=findings, evidence=replace(result.evidence, static=static))


def _unconfirmed(config: ServerConfig) -> list[str]:
    return list(dict.fromkeys(setting.key for setting, _ in config.unconfirmed()))


def _publish(stage: Path, folder: Path, serving: ServingOptions) -> list[Path]:
    names = sorted(str(path.relative_to(stage)) for path in stage.rglob("*") if path.is_file())
    # A file that is there already with the same contents, as the user's labels may be, loses nothing.
    changed = [n for n in names if not (n == LABELS and _is_same(stage / n, folder / n))]
    _require_room(folder, changed, serving)
    # The config goes last, so that a server that watches the folder finds the rest.
    for name in sorted(changed, key=lambda name: name == _CONFIGS[serving.server]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    return [folder / name for name in names]


def _is_same(new: Path, old: Path) -> bool:
    return old.is_file() and filecmp.cmp(new, old, shallow=False)
