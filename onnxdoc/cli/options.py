"""Groups of options. Each option has the name of the API argument that it fills."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from onnxdoc.evidence import RUNGS
from onnxdoc.report.formats import FORMATS

_Command = TypeVar("_Command", bound=Callable[..., Any])


def group(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _shapes(*names: str, help: str) -> Callable[[Any], Any]:
    # As in trtexec, repeats add up.
    return click.option(
        *names,
        metavar="SPEC",
        multiple=True,
        callback=lambda context, option, specs: ",".join(specs) if specs else None,
        help=help,
    )


def _format(choices: Sequence[str]) -> Callable[[Any], Any]:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(choices),
        default="text",
        help="The form of the report.",
    )


output_format, listing_format = _format(FORMATS), _format(FORMATS[:2])
skip_lfs_pointers = click.option(
    "--skip-lfs-pointers", is_flag=True, help="Pass over a Git LFS pointer, with a notice."
)
common = group(
    click.option("--target", metavar="T", help="The TensorRT to aim at; see 'onnxdoc targets'."),
    click.option("--plugin-lib", metavar="PATH", multiple=True, help="Load this plugin library."),
    _shapes("--shapes", help="Input sizes, as in a:1x3x8x8,b:1x10."),
    _shapes("--min-shapes", "--minShapes", "min_shapes", help="The profile's smallest sizes."),
    _shapes("--opt-shapes", "--optShapes", "opt_shapes", help="The profile's usual sizes."),
    _shapes("--max-shapes", "--maxShapes", "max_shapes", help="The profile's largest sizes."),
    click.option("--inputs", metavar="FILE", help="Real samples: .npz, .npy or Polygraphy JSON."),
    click.option(
        "--precision",
        type=click.Choice(["fp32", "fp16", "int8"]),
        help="The precision that the engine is meant for.",
    ),
    click.option(
        "--require", type=click.Choice(RUNGS), multiple=True, help="Fail unless this rung passes."
    ),
    click.option("--config", metavar="FILE", help="Read settings from this TOML file."),
    click.option("--no-config", is_flag=True, help="Read no settings from a file."),
    output_format,
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "note"]),
    help="The least severity that fails the run.",
)

diagnosis = group(
    click.option("--select", metavar="RULES", multiple=True, help="Run only these rules."),
    click.option("--ignore", metavar="RULES", multiple=True, help="Do not run these rules."),
    click.option(
        "--assume-plugin", metavar="NAME", multiple=True, help="The target will have this plugin."
    ),
    fail_on,
)
timeout = click.option(
    "--timeout", type=float, metavar="SECONDS", help="The time limit for TensorRT (default 1800)."
)
workspace = click.option(
    "--workspace", type=int, metavar="MIB", help="Limit the builder's workspace."
)

building = group(
    click.option("--engine", metavar="PATH", help="Save the engine here."),
    workspace,
    timeout,
)
interface = group(
    click.option("--input-layout", type=click.Choice(["nchw"]), help="Take images channels-first."),
    click.option(
        "--output-layout", type=click.Choice(["nchw"]), help="Return images channels-first."
    ),
    click.option("--input-channels", type=int, metavar="1", help="Take grayscale instead of RGB."),
    click.option("--dynamic-batch", is_flag=True, help="Free a frozen batch size."),
    click.option("--static-shapes", is_flag=True, help="Fix the input sizes to --shapes."),
    click.option("--pin", metavar="NAME=VALUE", multiple=True, help="Make an input a constant."),
    click.option(
        "--allow-interface-change", is_flag=True, help="Let fixes change inputs or outputs."
    ),
    click.option("--allow-lossy", is_flag=True, help="Let fixes move the results measurably."),
)

nms = group(
    click.option("--attach-nms", is_flag=True, help="End a YOLO-style head with an NMS."),
    click.option("--score-threshold", type=float, metavar="X", help="For it (default 0.25)."),
    click.option("--iou-threshold", type=float, metavar="X", help="For it (default 0.45)."),
    click.option("--max-detections", type=int, metavar="N", help="For it (default 100)."),
    click.option("--class-agnostic", is_flag=True, help="Let it suppress across classes."),
    click.option("--box-format", type=click.Choice(["xywh", "xyxy"]), help="The head's boxes."),
    click.option(
        "--objectness/--no-objectness", default=None, help="Whether its fifth column is objectness."
    ),
)
calibration_cache = click.option(
    "--calibration-cache", metavar="FILE", help="TensorRT's INT8 scales, with --precision int8."
)
tolerance = click.option(
    "--tolerance", type=float, metavar="X", help="The relative error to accept in a comparison."
)
conversion = group(
    calibration_cache,
    click.option("--fp16-io", is_flag=True, help="Make the inputs and outputs FP16 as well."),
    click.option("--align-channels", is_flag=True, help="Pad inner channels for Tensor Cores."),
)
