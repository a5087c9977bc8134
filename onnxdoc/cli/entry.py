"""Turns every outcome into an exit status, and none into a traceback."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import click

from onnxdoc import garbage
from onnxdoc.cli.commands import cli
from onnxdoc.cli.output import complain, notify
from onnxdoc.errors import OnnxdocError
from onnxdoc.target.installed import has_two_onnxruntimes
from onnxdoc.text import first_line

_INTERRUPTED = 130
_TWO_ONNXRUNTIMES = (
    "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other, so CUDA may be lost. "
    "Run 'pip uninstall onnxruntime' and then 'pip install --force-reinstall --no-deps onnxruntime-gpu'."
)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # As an exception, a kill still removes partial files and stops the builder.
    for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    garbage.collect_rarely()
    if {"fix", "package", "verify", "build"} & set(sys.argv[1:2]) and has_two_onnxruntimes():
        notify(_TWO_ONNXRUNTIMES)
    status = run(sys.argv[1:])
    if sys.argv[1:2] == ["check"]:
        _exit_at_once(status)
    gc.freeze()
    sys.exit(status)


def _exit_at_once(status: int) -> NoReturn:
    """A check leaves nothing to clean up, and taking the interpreter apart is a tenth of its time."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)


def run(arguments: Sequence[str]) -> int:
    try:
        status = cli.main(list(arguments), "onnxdoc", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        complain(" ".join(error.format_message().split()))
    except (click.Abort, KeyboardInterrupt):
        with suppress(OSError):  # the terminal may be gone
            complain("Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OnnxdocError, OSError) as error:
        complain(str(error))
    except MemoryError:
        complain("This machine ran out of memory, which says nothing against the model.")
    except Exception as error:
        if os.environ.get("ONNXDOC_DEBUG"):
            raise
        complain(
            f"Internal error ({type(error).__name__}: {first_line(error)}); "
            "please report it, with the output of ONNXDOC_DEBUG=1."
        )
    return 2
