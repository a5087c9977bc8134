"""Options, by the heading that `--help` puts them under. Each fills the API argument of its name."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import click

from onnxdoc.evidence import RUNGS
from onnxdoc.report.formats import FORMATS

_Decorator = Callable[[Any], Any]


class _Option(click.Option):
    def __init__(self, *names: Any, heading: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "heading", "Help"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def option(heading: str, usage: str, help: str, **settings: Any) -> _Decorator:
    """`usage` is the flags, then the placeholder for a value if the option takes one."""
    names = [word for word in usage.split() if not word[0].isupper()]
    if (last := usage.split()[-1]) not in names:
        settings["metavar"] = last
    elif "type" not in settings:
        settings["is_flag"] = True
    return click.option(*names, cls=_Option, heading=heading, help=help, **settings)


def _group(*options: _Decorator) -> _Decorator:
    return lambda command: reduce(lambda made, each: each(made), reversed(options), command)


_REPEATED: dict[str, Any] = {"multiple": True, "callback": lambda _, __, given: given or None}
OUTPUT, TARGET, RULES, SHAPES = "Output", "Target", "Rules", "Shapes and samples"
PRECISION, CHANGES, NMS = "Precision", "Changes to the model", "Non-maximum suppression"
PIXELS = "Preprocessing"
BUILDING, REPORT, CONFIG = "Building", "Report and exit status", "Config file"


def _shapes(usage: str, help: str) -> _Decorator:
    # As in trtexec, repeats add up.
    joined = {"multiple": True, "callback": lambda _, __, specs: ",".join(specs) or None}
    return option(SHAPES, f"{usage} SPEC", help, **joined)


def _format(choices: Sequence[str]) -> _Decorator:
    usage, kind = "--format output_format", click.Choice(choices)
    return option(REPORT, usage, "The form of the report.", type=kind, default="text")


output_format, listing_format = _format(FORMATS), _format(FORMATS[:2])
skip_lfs_pointers = option(
    REPORT, "--skip-lfs-pointers", "Skip a Git LFS pointer with a notice, not an error."
)
fail_on = option(
    REPORT,
    "--fail-on",
    "The least severity that fails the run.",
    type=click.Choice(["error", "warning", "note"]),
)
timeout = option(
    BUILDING, "--timeout SECONDS", "The time limit for one build (default 1800).", type=float
)
workspace = option(BUILDING, "--workspace MIB", "Limit the builder's workspace.", type=int)
building = _group(option(BUILDING, "--engine PATH", "Save the engine here."), workspace, timeout)
tolerance = option(
    PRECISION, "--tolerance X", "The relative error to accept in a comparison.", type=float
)
dla = option(TARGET, "--dla BOARD", "Aim at the DLA of a Jetson: orin or xavier.")
calibration_cache = option(
    PRECISION,
    "--calibration-cache FILE",
    "INT8 scales, from TensorRT or onnxruntime, for --precision int8.",
)

model = _group(
    option(TARGET, "--target T", "The TensorRT to aim at; see 'onnxdoc targets'."),
    option(TARGET, "--plugin-lib PATH", "Load this plugin library.", multiple=True),
    _shapes("--shapes", "Input sizes by name or pattern, as in a:1x3x8x8,past.*:1x10."),
    _shapes("--min-shapes --minShapes min_shapes", "The profile's smallest input sizes."),
    _shapes("--opt-shapes --optShapes opt_shapes", "The profile's usual input sizes."),
    _shapes("--max-shapes --maxShapes max_shapes", "The profile's largest input sizes."),
    _shapes("--dims", "Sizes by axis name, as in batch=1:4:8,length=128."),
    option(
        SHAPES,
        "--inputs FILE",
        "Real samples: .npz, .npy or Polygraphy JSON. May be repeated.",
        **_REPEATED,
    ),
    option(
        PRECISION,
        "--precision",
        "The precision that the engine is meant for.",
        type=click.Choice(["fp32", "fp16", "bf16", "int8"]),
    ),
)
diagnosis = _group(
    option(
        TARGET, "--assume-plugin NAME", "Take it that the target has this plugin.", multiple=True
    ),
    option(
        RULES, "--select RULES", "Run only these rules: ids, patterns or families.", multiple=True
    ),
    option(
        RULES, "--ignore RULES", "Do not run these rules: ids, patterns or families.", multiple=True
    ),
)
reporting = _group(
    output_format,
    option(
        REPORT,
        "--require",
        "Fail unless this rung of evidence passes.",
        type=click.Choice(RUNGS),
        multiple=True,
    ),
    option(CONFIG, "--config FILE", "Read settings from this TOML file."),
    option(CONFIG, "--no-config", "Read no settings from a file."),
)
changes = _group(
    option(PRECISION, "--calibrate NPZ|FOLDER", "Measure INT8 scales on these arrays or images."),
    option(
        PRECISION,
        "--calibration-method",
        "How a tensor's INT8 range is chosen (default percentile).",
        type=click.Choice(["percentile", "max", "entropy", "mse"]),
    ),
    option(
        PRECISION,
        "--max-drift X",
        "Leave layers in float until the relative error is under X.",
        type=float,
    ),
    option(PRECISION, "--write-cache FILE", "Also write TensorRT's calibration cache."),
    option(
        PRECISION,
        "--keep-fp32 PATTERN",
        "Leave these nodes in FP32, by name or operator.",
        **_REPEATED,
    ),
    option(PRECISION, "--fp16-io", "With --precision fp16, make the inputs and outputs FP16 too."),
    option(PRECISION, "--align-channels", "Pad inner channels for Tensor Cores."),
    option(CHANGES, "--allow-lossy", "Let fixes move the results measurably."),
    option(CHANGES, "--allow-interface-change", "Let fixes change inputs or outputs."),
    option(CHANGES, "--input-layout", "Take images channels-first.", type=click.Choice(["nchw"])),
    option(
        CHANGES, "--output-layout", "Return images channels-first.", type=click.Choice(["nchw"])
    ),
    option(
        CHANGES, "--input-channels N", "With 1, take grayscale images instead of RGB.", type=int
    ),
    option(CHANGES, "--dynamic-batch", "Make a fixed batch size dynamic."),
    option(CHANGES, "--static-shapes", "Fix the input sizes to those of --shapes."),
    option(CHANGES, "--resolution HxW", "Change the image size that was frozen at export."),
    option(
        CHANGES,
        "--outputs NAME,...",
        "Cut the model: these tensors become its only outputs.",
        **_REPEATED,
    ),
    option(CHANGES, "--pin NAME=VALUE", "Make an input a constant.", multiple=True),
    option(
        CHANGES,
        "--request NAME[=VALUE]",
        "Ask for a change that another package's rule makes.",
        multiple=True,
    ),
    option(PIXELS, "--bake-preprocessing", "Take camera frames: UINT8, channels last."),
    option(PIXELS, "--mean A[,B,C]", "Subtract this from each pixel, of 0 to 255 (default 0)."),
    option(PIXELS, "--std A[,B,C]", "Divide each pixel by this, after the mean (default 1)."),
    option(PIXELS, "--bgr", "A frame's channel order is the reverse of the model's."),
    option(NMS, "--attach-nms", "Add an NMS to a YOLO-style detection head."),
    option(
        NMS, "--score-threshold X", "The least score that the NMS keeps (default 0.25).", type=float
    ),
    option(
        NMS,
        "--iou-threshold X",
        "The overlap above which the NMS drops a box (default 0.45).",
        type=float,
    ),
    option(
        NMS,
        "--max-detections N",
        "The most rows to return where the graph sets no limit (100 for --attach-nms).",
        type=int,
    ),
    option(NMS, "--class-agnostic", "Let the NMS suppress boxes across classes."),
    option(
        NMS,
        "--box-format",
        "The form of the detection head's boxes.",
        type=click.Choice(["xywh", "xyxy"]),
    ),
    option(
        NMS,
        "--objectness/--no-objectness",
        "Whether the detection head's fifth column is objectness.",
        default=None,
    ),
)
