"""The commands."""

import sys
from collections.abc import Callable
from typing import Any

import click

import onnxdoc
from onnxdoc.cli import options
from onnxdoc.cli.env import env_command
from onnxdoc.cli.options import BUILDING, OUTPUT, TARGET, option
from onnxdoc.cli.output import complain, notify, progress_display
from onnxdoc.errors import InputError
from onnxdoc.report.formats import write_report
from onnxdoc.report.lines import print_lines
from onnxdoc.results import Report

_SERVING, _DEEPSTREAM = "Serving", "DeepStream"
_no_build = option(BUILDING, "--no-build", "Do not run TensorRT.")
_trial_budget = option(
    BUILDING,
    "--trial-budget SECONDS",
    "The time for repair by trial (default 300; 0 for none).",
    type=float,
)


def _call(function: Callable[..., Report], *models: Any, output_format: str, **given: Any) -> int:
    if given.pop("no_config", False):
        if given["config"]:
            raise click.UsageError("--config and --no-config contradict each other.")
        given["config"] = False
    arguments = {name: value for name, value in given.items() if value is not None}
    with progress_display() as progress:
        report = function(*models, progress=progress, **arguments)
    for sentence in report.unreadable.values():
        complain(sentence)
    for sentence in report.skipped.values():
        notify(sentence)
    write_report(report, output_format, sys.stdout)
    return report.exit_code


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(onnxdoc.__version__, message="onnxdoc %(version)s")
def cli() -> None:
    """A doctor for ONNX models on their way to TensorRT.

    Exit status: 0 if no error is left and no rung of evidence failed, 1 otherwise, and 2 for
    wrong usage, unreadable input or a failure of the machine.
    """


cli.command_class = options.Command
cli.add_command(env_command)


@cli.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@option(_SERVING, "--model served_model MODEL", "Compare a config with this model, not its own.")
@option(_SERVING, "--configs", "Search folders for configs too, and pass over other text files.")
@options.model
@options.dla
@options.diagnosis
@options.calibration_cache
@options.fail_on
@options.skip_lfs_pointers
@options.reporting
def check(models: tuple[str, ...], **given: Any) -> int:
    """Name every blocker. Needs no TensorRT.

    MODEL is a file or a folder, or a config of DeepStream's nvinfer or of Triton.
    '--target all' gives a table of every target.
    """
    return _call(onnxdoc.check, models, **given)


@cli.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@option(OUTPUT, "-o --output OUT", "Write the fixed model here.")
@option(OUTPUT, "--in-place", "Overwrite the model with the fixed one.")
@option(OUTPUT, "--dry-run", "Write no file.")
@options.model
@options.dla
@options.diagnosis
@options.tolerance
@options.calibration_cache
@options.changes
@_no_build
@_trial_budget
@options.building
@options.fail_on
@options.skip_lfs_pointers
@options.reporting
def fix(models: tuple[str, ...], no_build: bool, skip_lfs_pointers: bool, **given: Any) -> int:
    """Repair a model, verify the result and build it.

    With --in-place or --dry-run it takes several models, one after the other.
    """
    if not (given["output"] or given["in_place"] or given["dry_run"]):
        raise click.UsageError("Say where the fixed model goes: -o OUT, --in-place or --dry-run.")
    is_one_document = given["output_format"] not in ("text", "github")
    if len(models) > 1 and (given["output"] or given["engine"] or is_one_document):
        raise click.UsageError("Several models cannot share one output, engine or report file.")
    from onnxdoc.pipeline.folders import lfs_notice

    statuses = [0]
    for model in models:
        try:
            if skip_lfs_pointers and (notice := lfs_notice(model)):
                notify(notice)
            else:
                statuses.append(_call(onnxdoc.fix, model, build=not no_build, **given))
        except InputError as error:
            complain(str(error))
            statuses.append(2)
    return max(statuses)


@cli.command()
@click.argument("model")
@option(OUTPUT, "-o --output DIR", "Write the folder here.", required=True)
@option(OUTPUT, "--overwrite", "Replace the files of an earlier package.")
@option(
    _SERVING,
    "--for server",
    "The server.",
    type=click.Choice(["deepstream", "triton"]),
    required=True,
)
@option(_SERVING, "--batch-size N", "The largest batch. A fixed one is freed.", type=int)
@option(_SERVING, "--labels FILE", "The names of the classes, one on each line.")
@option(
    _DEEPSTREAM,
    "--network-type",
    "What nvinfer makes of the outputs.",
    type=click.Choice(["detector", "classifier", "segmentation", "instance-segmentation", "other"]),
)
@option(_DEEPSTREAM, "--parser-lib PATH", "The library that holds the parser of the outputs.")
@option(_DEEPSTREAM, "--parser-function NAME", "The parser's function.")
@option(_DEEPSTREAM, "--letterbox/--no-letterbox", "Pad frames, or stretch them.", default=None)
@options.model
@options.dla
@options.diagnosis
@options.tolerance
@options.calibration_cache
@options.changes
@_no_build
@_trial_budget
@options.workspace
@options.timeout
@options.fail_on
@options.reporting
def package(model: str, no_build: bool, **given: Any) -> int:
    """Fix a model, and write a folder for DeepStream or Triton.

    It holds the model, a config and a script that builds the engine. For DeepStream, --mean, --std
    and --bgr go into the config.
    """
    return _call(onnxdoc.package, model, build=not no_build, **given)


@cli.command()
@click.argument("original", metavar="A")
@click.argument("other", metavar="B")
@options.model
@options.tolerance
@options.timeout
@options.reporting
def verify(original: str, other: str, **given: Any) -> int:
    """Compare two models, or a model and an engine."""
    return _call(onnxdoc.verify, original, other, **given)


@cli.command()
@click.argument("model")
@options.building
@options.model
@options.diagnosis
@options.tolerance
@options.fail_on
@options.reporting
def build(model: str, **given: Any) -> int:
    """Build an engine and, on a GPU, verify it."""
    return _call(onnxdoc.build, model, **given)


@cli.command()
@click.argument("log")
@option(TARGET, "--model MODEL", "Tie the log's messages to this model's nodes.")
@option(TARGET, "--target T", "The TensorRT that wrote the log, if the log does not say.")
@options.fail_on
@options.output_format
def explain(log: str, **given: Any) -> int:
    """Find the cause in a build log ('-' for standard input)."""
    return _call(onnxdoc.explain, log, **given)


@cli.command()
@click.argument("model")
@option(OUTPUT, "-o --output OUT", "Write the reduced model here.", required=True)
@option(OUTPUT, "--random-weights", "Replace the weights with noise.")
@option(BUILDING, "--budget SECONDS", "The time for the search (default 600).", type=float)
@options.workspace
@options.timeout
@options.model
@options.diagnosis
@options.fail_on
@options.reporting
def reduce(model: str, **given: Any) -> int:
    """Find the smallest part that still fails to build."""
    return _call(onnxdoc.reduce, model, **given)


@cli.command()
@click.argument("rule_id", metavar="[ID]", required=False)
@options.listing_format
def rules(rule_id: str | None, output_format: str) -> None:
    """List the rules, or explain one."""
    from onnxdoc.report import text_listings
    from onnxdoc.report.json_report import listing_json

    found = onnxdoc.rules(rule_id)
    if output_format == "json":
        print(listing_json("rules", found))
    elif rule_id:
        print_lines(text_listings.rule_lines(found[0]), sys.stdout)
    else:
        print_lines(text_listings.rule_list_lines(found), sys.stdout)


@cli.command()
@options.listing_format
def targets(output_format: str) -> None:
    """List the targets and their aliases."""
    from onnxdoc.report import text_listings
    from onnxdoc.report.json_report import listing_json

    if output_format == "json":
        print(listing_json("targets", onnxdoc.targets()))
    else:
        print_lines(text_listings.target_lines(onnxdoc.targets()), sys.stdout)
