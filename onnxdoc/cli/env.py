"""The `env` command."""

import sys

import click

from onnxdoc.cli import options
from onnxdoc.cli.output import progress_display
from onnxdoc.report.lines import print_lines


@click.command("env", cls=options.Command)
@options.listing_format
def env_command(output_format: str) -> int:
    """Show this machine's set-up, and what does not fit.

    Lists TensorRT, CUDA, cuDNN, the driver, the GPU and JetPack, and where each comes from.
    """
    # Not at the top, since every other command would wait for them.
    from onnxdoc.api.env import env
    from onnxdoc.report.json_report import environment_json
    from onnxdoc.report.text_environment import environment_lines

    with progress_display() as progress:
        progress("Trying the libraries and the driver")
        result = env()
    if output_format == "json":
        print(environment_json(result))
    else:
        print_lines(environment_lines(result), sys.stdout)
    return result.exit_code
