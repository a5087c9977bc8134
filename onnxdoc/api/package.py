"""`onnxdoc package`."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

from onnxdoc.api.fix import fix
from onnxdoc.config.arguments import PathArg
from onnxdoc.config.serving import LabelsArg, ServingOptions
from onnxdoc.deployment.results import PackageResult
from onnxdoc.errors import InputError
from onnxdoc.files.reader import ModelSource
from onnxdoc.pipeline.package import package_model

_NOT_PASSED = {"dry_run", "engine", "in_place"}


def package(
    model: ModelSource,
    output: PathArg,
    *,
    server: str,
    batch_size: int | None = None,
    labels: LabelsArg = None,
    network_type: str | None = None,
    parser_lib: PathArg | None = None,
    parser_function: str | None = None,
    letterbox: bool | None = None,
    overwrite: bool = False,
    **options: Any,
) -> PackageResult:
    """Fix a model, and write a folder with it, a config and a script that builds the engine.

    `server`, the command's `--for`, is "deepstream" or "triton". `options` are those of `fix`. For
    DeepStream, `mean`, `std` and `bgr` go into the config. If an error is left, nothing is written.
    """
    serving = ServingOptions.among(locals())
    for name in sorted(options.keys() & _NOT_PASSED):
        raise InputError(f"package writes a folder, and does not take '{name}'.")
    inspect.signature(fix).bind(model, output, **options)
    return package_model(model, Path(output), serving, options, partial(fix, model))


def _with_options_of_fix() -> inspect.Signature:
    """So that `help` lists them, and a new one needs no change here."""
    own, passed = inspect.signature(package), inspect.signature(fix).parameters
    names = (name for name in passed if name not in {*own.parameters, *_NOT_PASSED})
    return own.replace(
        parameters=[*list(own.parameters.values())[:-1], *map(passed.__getitem__, names)]
    )


package.__signature__ = _with_options_of_fix()  # type: ignore[attr-defined]
