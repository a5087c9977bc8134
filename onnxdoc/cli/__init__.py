"""The command line: arguments in, one API call, a report out."""

from onnxdoc.cli.entry import main

__all__ = ["main"]
